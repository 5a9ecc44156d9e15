"""Seats for a whole gang. Greed is nearly always enough; the known traps get a second try."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, permutations, product
from typing import NamedTuple

from piton.api.gang import Cause, Seat
from piton.model.ledger import Ledger
from piton.model.node import Node
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.policy import admission
from piton.policy.placement.fit import usable_chips
from piton.policy.placement.needs import Needs, needs_of
from piton.policy.placement.trial import Trial

_MOST_ORDERS = 6
_NOT_THE_NODES_FAULT = (Cause.POD_FAILED, Cause.PROCESS_EXCEPTION, Cause.POD_DISRUPTED)


class _Habits(NamedTuple):
    """What a gang's past says about where it should go."""

    seats: Mapping[int | None, Seat]
    leanings: Mapping[str, int]
    """By node. Lower is better, and 0 is no opinion."""


def seat_gang(
    ledger: Ledger, roster: Roster, pods: Sequence[Pod], needs: Needs, blamed: Container[int] = ()
) -> Trial:
    """Return a complete trial, or else the one that seated the most pods."""

    def fresh(needs: Needs, nodes: Sequence[Node]) -> Callable[[], Trial]:
        return partial(Trial, ledger, roster.key, pods, needs, nodes)

    habits = _habits(ledger, roster, blamed)
    best = _best(fresh(needs, list(ledger.view.nodes)), habits)
    for scope, scoped_needs in () if best.complete else _narrower_scopes(best):
        if (trial := _best(fresh(scoped_needs, scope), habits)).complete:
            return trial
    return best


def relocate(
    ledger: Ledger, roster: Roster, members: Sequence[Pod], blamed: Container[int] = ()
) -> list[Seat]:
    """Where these members would go if they restarted now. Those that fit nowhere are left out."""
    if not members:
        return []
    needs = needs_of(roster)._replace(
        spans_nodes=roster.terms.distributed,
        may_share_one_node=len(members) == roster.terms.replicas,
    )
    return list(seat_gang(ledger, roster, members, needs, blamed).seats.values())


def spare_seat(ledger: Ledger, roster: Roster, like: Pod) -> Seat | None:
    """A seat for one more pod like this one, while every member stays where it is."""
    twin = replace(like, node="")
    if not admission.affordable(ledger, roster, [twin])[0]:
        return None
    return next(iter(relocate(ledger, roster, [twin], {like.rank or 0})), None)


def _habits(ledger: Ledger, roster: Roster, blamed: Container[int]) -> _Habits:
    """A `blamed` rank would rather be on any other node than on its own."""
    status = roster.status
    avoid = {seat.node for seat in status.seats if seat.rank in blamed}
    avoid.update(filter(None, [status.switch_failed_on]))
    if status.incidents and (last := status.incidents[-1]).is_open:
        avoid |= {each.node for each in last.pods if each.cause not in _NOT_THE_NODES_FAULT}
    previous = (seat for seat in status.previous if seat.node not in avoid)
    seats = (*previous, *status.seats) if ledger.view.settings.prefer_previous_node else ()
    leanings = dict.fromkeys((seat.node for seat in status.spares), -1) | dict.fromkeys(avoid, 1)
    return _Habits({seat.rank: seat for seat in seats if seat.rank not in blamed}, leanings)


def _best(fresh_trial: Callable[[], Trial], habits: _Habits) -> Trial:
    """One role can take the only nodes that suit another, and so can a held seat."""
    best = trial = fresh_trial()
    orders = list(islice(permutations(trial.classes()), _MOST_ORDERS))
    with_and_without = [habits.seats, {}] if habits.seats else [{}]
    for number, (seats, order) in enumerate(product(with_and_without, orders)):
        trial = fresh_trial() if number else trial
        for alike in order:
            trial.retake(alike, seats)
        for alike in order:
            trial.fill(alike, habits.leanings)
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
