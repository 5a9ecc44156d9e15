"""Simulates evictions with the real placement code, and finds the fewest that are enough."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence, Set
from functools import cached_property, partial
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase, Seat
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.pod import given_up_at
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.initial_seats import minimum_seats, next_units
from piton.preemption.fewest import fewest_of
from piton.preemption.victims import Candidate
from piton.queueing.after_eviction import remaining, without
from piton.queueing.free_chips import common_size, free_chips
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import all_gangs

# Each retry does without the victims that broke a rule.
_MOST_RETRIES = 16

Veto = Callable[[Sequence[Candidate]], Collection[Candidate]]


class PlacementGoal(NamedTuple):
    place: Callable[[Snapshot], tuple[Seat, ...]]
    units: float
    """How many chips must be free for `place` to have a chance."""
    step: int
    """Each pod takes a multiple of this many chips from one node."""


class PreemptionSimulator:
    def __init__(
        self,
        snapshot: Snapshot,
        gang: GangInfo,
        goal: PlacementGoal | None = None,
        gone: Set[str] = frozenset(),
    ) -> None:
        """By default, the goal is to place a waiting gang's minimum. `gone` pods need no victim."""
        self._gang = gang
        least = partial(minimum_seats, gang=gang)
        self._goal = goal or PlacementGoal(least, next_units(gang), common_size(gang) or 1)
        self._snapshot = snapshot.derived(after_departures)
        if gone:
            self._snapshot = self._snapshot.supposing({}, gone)
        self._tried: dict[frozenset[Candidate], tuple[Seat, ...]] = {}

    def snapshot_without(self, victims: Sequence[Candidate]) -> Snapshot:
        statuses: dict[Key, GangStatus] = {}
        for each in victims:
            status = statuses.get(each.key, each.status)
            statuses[each.key] = without(status, each.spare, each.ranks)
        return self._snapshot.supposing(statuses, {pod.uid for v in victims for pod in v.pods})

    def seats(self, victims: Sequence[Candidate]) -> tuple[Seat, ...]:
        if (key := frozenset(victims)) not in self._tried:
            adds_up = self._adds_up(victims)
            self._tried[key] = self._goal.place(self.snapshot_without(victims)) if adds_up else ()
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
        """Whether enough chips would be free, by counting alone."""
        terms, freed = self._gang.terms, Counter[str]()
        if terms.resource not in BY_RESOURCE:
            return True
        for each in victims:
            freed.update(each.chips_by_node)
        free, step = self._free, self._goal.step
        gained = sum(
            (free[node] + chips) // step - free[node] // step
            for node, chips in freed.items()
            if node not in self._reserved_for_others
        )
        return (self._steps_free + gained) * step >= self._goal.units

    @cached_property
    def _free(self) -> Counter[str]:
        return free_chips(self._snapshot, self._gang.key, self._gang.terms.resource)

    @cached_property
    def _reserved_for_others(self) -> set[str]:
        reservations, named = self._snapshot.reservations, self._snapshot.cache.nodes.named
        nodes = filter(None, map(named, {*reservations.earmarked, *reservations.reserved}))
        return {node.name for node in nodes if reservations.blocked_reason(node, self._gang.key)}

    @cached_property
    def _steps_free(self) -> int:
        return sum(chips // self._goal.step for chips in self._free.values())


def after_departures(snapshot: Snapshot) -> Snapshot:
    """The cluster once the pods that are leaving have left. Their chips need no further victims."""
    gangs, after = snapshot.once(all_gangs), remaining(snapshot)
    changed = {key: each for key, each in after.items() if each is not snapshot.active[key]}
    gone = set(snapshot.once(_terminating))
    for key, status in after.items():
        if (gang := gangs.get(key)) and status.attempt != gang.status.attempt:
            gone.update(gang.pods)
        elif gang and key in changed:
            given_up = {seat.pod_uid for seat in snapshot.active[key].seats}
            gone.update(filter(None, given_up - {seat.pod_uid for seat in status.seats}))
        elif gang and status.phase is Phase.STOPPING:
            gone.update(pod.uid for pod in gang.outgoing if not pod.meta.terminating)
    return snapshot.supposing(changed, gone)


def _terminating(snapshot: Snapshot) -> set[str]:
    """A pod that is long overdue may never go."""
    leaving = set()
    for pod in snapshot.cache.pods:
        if not (pod.occupies_node and pod.meta.terminating):
            continue
        status = snapshot.cache.gang_status(pod.group) if pod.group else None
        if (until := given_up_at([pod], status)) and until > snapshot.now:
            leaving.add(pod.uid)
            snapshot.look_again_at(until)
    return leaving
