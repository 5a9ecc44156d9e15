"""A job with no switch policy must still keep out of uplinks that another job has to itself."""

from collections.abc import Collection, Iterable, Iterator

from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Ledger
from piton.cluster.wording import first_few
from piton.placement.network.uplinks import position_of, reserved_switches
from piton.workloads.gang_info import Roster


def trespass(ledger: Ledger, roster: Roster, new: Collection[Seat]) -> str:
    """A sentence on the reserved switches that these seats would make the job cross through."""
    if not roster.terms.distributed or not (reserved := reserved_switches(ledger, roster.key)):
        return ""
    moving = {seat.rank for seat in new}
    staying = [seat for seat, _ in roster.seated if seat.rank not in moving]
    entered = (_crossed(ledger, (*staying, *new)) - _crossed(ledger, staying)) & reserved
    if not entered:
        return ""
    switches = first_few(sorted(entered))
    return f"It would cross through switch {switches}, which another job has to itself."


def lawful_scopes(ledger: Ledger, roster: Roster) -> Iterator[list[Node]]:
    """Everywhere else, or else wholly under one of those switches."""
    reserved = reserved_switches(ledger, roster.key)
    if not reserved:
        return
    scopes: dict[str, list[Node]] = {"": []}
    for node in ledger.view.our_nodes():
        at = position_of(ledger, node.name)
        scopes.setdefault(at.switch if at and at.switch in reserved else "", []).append(node)
    yield from (nodes for _, nodes in sorted(scopes.items()))


def _crossed(ledger: Ledger, seats: Iterable[Seat]) -> set[str]:
    switches = {
        at.switch for seat in seats if seat.chips and (at := position_of(ledger, seat.node))
    }
    return switches if len(switches) > 1 else set()
