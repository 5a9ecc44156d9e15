"""Seats for a whole gang. Greed is nearly always enough; the known traps get a second try."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, permutations

from piton.api.base import Key
from piton.api.gang import Seat
from piton.model.ledger import Ledger
from piton.model.node import Node
from piton.model.pod import Pod
from piton.policy.placement.fit import usable_chips
from piton.policy.placement.needs import Needs
from piton.policy.placement.trial import Trial

_MOST_ORDERS = 6


def seat_gang(
    ledger: Ledger, gang: Key, pods: Sequence[Pod], needs: Needs, held: Sequence[Seat] = ()
) -> Trial:
    """Return a complete trial, or else the one that seated the most pods."""
    nodes = list(ledger.view.nodes)
    by_rank: Mapping[int | None, Seat] = {seat.rank: seat for seat in held}
    best = _best(ledger, gang, pods, needs, nodes, by_rank)
    if not best.complete:
        for scope, scoped_needs in _narrower_scopes(best):
            trial = _best(ledger, gang, pods, scoped_needs, scope, by_rank)
            if trial.complete:
                return trial
    return best


def _best(
    ledger: Ledger,
    gang: Key,
    pods: Sequence[Pod],
    needs: Needs,
    nodes: Sequence[Node],
    held: Mapping[int | None, Seat],
) -> Trial:
    """One role can take the only nodes that suit another, and so can a held seat."""
    trial = Trial(ledger, gang, pods, needs, nodes)
    orders = list(islice(permutations(trial.classes()), _MOST_ORDERS))
    tries = [(order, seats) for seats in ([held, {}] if held else [{}]) for order in orders]
    best = trial
    for number, (order, seats) in enumerate(tries):
        trial = Trial(ledger, gang, pods, needs, nodes) if number else trial
        for alike in order:
            trial.retake(alike, seats)
        for alike in order:
            trial.fill(alike)
        if trial.complete:
            return trial
        best = max(best, trial, key=lambda each: len(each.seats))
    return best


def _narrower_scopes(failed: Trial) -> Iterator[tuple[list[Node], Needs]]:
    chips = sum(pod.demand.chips for pod in failed.pods)
    needs, rooms = failed.needs, [room for _, room in sorted(failed.rooms.items())]
    ours = dict.fromkeys(failed.rooms, 0)
    for seat in failed.seats.values():
        ours[seat.node] += len(seat.chips)

    # Under pod affinity the first pod picks the domain for all, and may pick one too small.
    keys = sorted({term.topology_key for pod in failed.pods for term in pod.demand.affinity})
    domains: dict[object, list[Node]] = {}
    for room in rooms if keys else ():
        domains.setdefault(tuple(map(room.node.labels.get, keys)), []).append(room.node)
    for nodes in domains.values():
        free = (len(usable_chips(needs, failed.rooms[n.name])) + ours[n.name] for n in nodes)
        if sum(free) >= chips:
            yield nodes, needs

    # Chips that all sit in one node do not need addresses.
    for room in rooms if needs.spans_nodes and needs.may_share_one_node else ():
        if room.node.unaddressed and len(room.node.inventory) >= chips:
            yield [room.node], needs._replace(spans_nodes=False)
