"""Tries evictions on paper, with the real placement code, and finds the fewest that will do."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from functools import cached_property, partial
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase, Seat
from piton.cluster.hardware.chips import BY_RESOURCE
from piton.cluster.objects.pod import given_up_at
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.initial_seats import least_seats, next_units
from piton.preemption.fewest import fewest_of
from piton.preemption.victims import Candidate
from piton.queueing.after_eviction import remaining, without
from piton.queueing.free_chips import common_size, free_chips
from piton.workloads.gang_info import Roster
from piton.workloads.lookup import all_rosters

# Each retry does without the victims that broke a rule.
_MOST_RETRIES = 16

Veto = Callable[[Sequence[Candidate]], Collection[Candidate]]


class Ask(NamedTuple):
    seats: Callable[[Ledger], tuple[Seat, ...]]
    units: int
    """How much must be free for that to have a chance."""
    step: int
    """Each pod takes a multiple of this many chips from one node."""


class Clearing:
    def __init__(self, ledger: Ledger, roster: Roster, ask: Ask | None = None) -> None:
        """Without `ask`, for a waiting gang's minimum."""
        self._roster = roster
        least = partial(least_seats, roster=roster)
        self._ask = ask or Ask(least, next_units(roster), common_size(roster) or 1)
        self._settled = ledger.derived(settled)
        self._tried: dict[frozenset[Candidate], tuple[Seat, ...]] = {}

    def ledger_without(self, victims: Sequence[Candidate]) -> Ledger:
        statuses: dict[Key, GangStatus] = {}
        for each in victims:
            statuses[each.key] = without(
                statuses.get(each.key, each.status), each.spare, each.ranks
            )
        return self._settled.supposing(statuses, {pod.uid for v in victims for pod in v.pods})

    def seats(self, victims: Sequence[Candidate]) -> tuple[Seat, ...]:
        if (key := frozenset(victims)) not in self._tried:
            adds_up = self._adds_up(victims)
            self._tried[key] = self._ask.seats(self.ledger_without(victims)) if adds_up else ()
        return self._tried[key]

    def fewest(self, candidates: Sequence[Candidate], veto: Veto) -> list[Candidate] | None:
        """Add victims in order until the gang fits, then put back each that is not needed."""
        left = list(candidates)
        for _ in range(_MOST_RETRIES):
            # Counting is far quicker, and where its answer holds a search would give the same.
            chosen = fewest_of(left, self._adds_up)
            if chosen is not None and not self.seats(chosen):
                chosen = fewest_of(left, self.seats)
            if chosen is None or not (offenders := veto(chosen)):
                return chosen
            left = [each for each in left if each not in offenders]
        return None

    def _adds_up(self, victims: Sequence[Candidate]) -> bool:
        terms, freed = self._roster.terms, Counter[str]()
        if terms.resource not in BY_RESOURCE:
            return True
        for each in victims:
            freed.update(each.chips_by_node)
        free, step = self._free, self._ask.step
        gained = sum(
            (free[node] + chips) // step - free[node] // step
            for node, chips in freed.items()
            if node not in self._fenced
        )
        return (self._steps_free + gained) * step >= self._ask.units

    @cached_property
    def _free(self) -> Counter[str]:
        return free_chips(self._settled, self._roster.key, self._roster.terms.resource)

    @cached_property
    def _fenced(self) -> set[str]:
        ledger = self._settled
        nodes = map(ledger.view.nodes.named, {*ledger.fences.earmarked, *ledger.fences.reserved})
        return {
            node.name for node in nodes if node and ledger.fences.shuts_out(node, self._roster.key)
        }

    @cached_property
    def _steps_free(self) -> int:
        return sum(chips // self._ask.step for chips in self._free.values())


def settled(ledger: Ledger) -> Ledger:
    """As it will be once all that is leaving has left. That is no reason for further victims."""
    rosters, after = ledger.once(all_rosters), remaining(ledger)
    changed = {key: each for key, each in after.items() if each is not ledger.statuses[key]}
    gone = set(ledger.once(_terminating))
    for key, status in after.items():
        if (roster := rosters.get(key)) and status.attempt != roster.status.attempt:
            gone.update(roster.pods)
        elif roster and key in changed:
            given_up = {seat.pod_uid for seat in ledger.statuses[key].seats}
            gone.update(filter(None, given_up - {seat.pod_uid for seat in status.seats}))
        elif roster and status.phase is Phase.STOPPING:
            gone.update(pod.uid for pod in roster.outgoing if not pod.meta.terminating)
    return ledger.supposing(changed, gone)


def _terminating(ledger: Ledger) -> set[str]:
    """A pod that is long overdue may never go."""
    leaving = set()
    for pod in ledger.view.pods:
        if not (pod.occupies_node and pod.meta.terminating):
            continue
        status = ledger.view.gang_status(pod.group) if pod.group else None
        if (until := given_up_at([pod], status)) and until > ledger.now:
            leaving.add(pod.uid)
            ledger.look_again_at(until)
    return leaving
