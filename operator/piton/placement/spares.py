"""Warm spares: idle nodes that a running job keeps, so that a fault finds it a place at once."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from piton.api.gang import Seat
from piton.api.network import Layout, Policy
from piton.api.quantity import UNIT
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import Demand
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.fit import usable_chips
from piton.placement.greedy import Trial
from piton.placement.needs import needs_of
from piton.placement.network import levels, super_pods
from piton.placement.network.uplinks import position_of, switches_of, uplinks
from piton.placement.single_kind import mixture
from piton.queueing.queue_limits import affordable, too_many_nodes
from piton.workloads.gang_info import Roster


def warm_spares(ledger: Ledger, roster: Roster) -> tuple[Seat, ...]:
    status, wanted = roster.status, roster.options.spare_nodes
    in_use = {seat.node for seat in status.claims if seat.rank != Seat.NO_RANK}
    held = [seat for seat in status.spares if seat.node not in in_use][:wanted]
    if not wanted or not roster.is_settled:
        return tuple(held)
    nodes = filter(None, (ledger.view.nodes.named(seat.node) for seat in held))
    spares = _of_use(ledger, roster, _fitting(ledger, roster, list(nodes)))
    if len(spares) < wanted:
        taken = in_use | {seat.node for seat in spares}
        others = _fitting(
            ledger, roster, [n for n in ledger.view.our_nodes() if n.name not in taken]
        )
        spares += _of_use(ledger, roster, [*spares, *others], keep=len(spares))[len(spares) :]
    return _within_limits(ledger, roster, spares[:wanted], {seat.node for seat in held})


def _within_limits(
    ledger: Ledger, roster: Roster, spares: Sequence[Seat], had: set[str]
) -> tuple[Seat, ...]:
    """A spare counts towards its queue as a pod that fills its node would."""
    kept = [seat for seat in spares if seat.node in had]
    new, resource = [seat for seat in spares if seat.node not in had], roster.terms.resource
    sizes = (len(seat.chips) for seat in new)
    like = (Pod(roster.group.meta, Demand(((resource, n * UNIT),), resource, n, n)) for n in sizes)
    new = new[: affordable(ledger, roster, list(like))[0]]
    while too_many_nodes(ledger, roster, new):
        new.pop()
    return (*kept, *new)


def _of_use(
    ledger: Ledger, roster: Roster, spares: list[Seat], keep: int | None = None
) -> list[Seat]:
    """Those that could replace a member. After the first `keep`, they are spread evenly."""
    spares = [seat for seat in spares if not mixture(ledger, roster, [seat])]
    if not (layout := roster.terms.layout):
        return spares

    home_of = homes(ledger, roster, layout)

    def home(seat: Seat) -> object:
        return home_of(seat.node)

    ours, seen = {home(seat) for seat in roster.status.seats if seat.chips}, Counter[object]()
    turns = []
    for number, seat in enumerate(each for each in spares if home(each) in ours):
        seen[home(seat)] += 1
        turns.append((0 if keep is None or number < keep else seen[home(seat)], number, seat))
    return [seat for *_, seat in sorted(turns)]


def _fitting(ledger: Ledger, roster: Roster, nodes: Sequence[Node]) -> list[Seat]:
    """The idle ones on which the job's largest pod would fit, by name."""
    largest = max(reversed(roster.members()), key=lambda pod: pod.demand.chips, default=None)
    if not largest or not largest.demand.chips or not nodes:
        return []
    needs = needs_of(roster)._replace(spans_nodes=roster.terms.distributed)
    trial = Trial(ledger, roster.key, [replace(largest, node="")], needs, nodes)
    objections = trial.objections(largest)
    return [
        Seat(rank=Seat.NO_RANK, node=name, chips=tuple(sorted(room.node.inventory))).holding(
            largest.demand.requests
        )
        for name, room in sorted(trial.rooms.items())
        if name not in objections and len(usable_chips(needs, room)) == len(room.node.inventory)
    ]


Home = Callable[[str], object]


def homes(ledger: Ledger, roster: Roster, layout: Layout) -> Home:
    """By node name, something that is equal for two nodes if one can replace the other."""
    view = ledger.view
    if layout.policy is Policy.SUPER_POD:
        return lambda name: super_pods.domain_of(ledger, view.nodes.named(name))
    if layout.policy is Policy.LEVELS:
        return lambda name: levels.domain_of(
            view.settings, view.nodes.named(name), len(layout.runs)
        )
    ours, crossed = switches_of(ledger, roster.status), uplinks(ledger, roster.key)

    def under_switches(name: str) -> object:
        at = position_of(ledger, name)
        if not at or len(ours) == 1:
            return at and at.switch
        if at.switch in crossed and at.switch not in ours:
            return None
        return at.slice if view.settings.nslb_version == "1.0" else "any"

    return under_switches
