"""Tries evictions on paper, with the real placement code, and finds the fewest that will do."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cached_property

from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Phase, Seat
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.policy.placement.opening import opening_seats
from piton.policy.recovery.eviction import given_up_at
from piton.policy.rosters import all_rosters
from piton.policy.sharing.room import free_units
from piton.policy.sharing.standing import remaining, without
from piton.policy.sharing.victims import Candidate

# Each retry does without one victim that broke a rule.
_MOST_RETRIES = 32

Veto = Callable[[Sequence[Candidate]], Candidate | None]


class Clearing:
    def __init__(self, ledger: Ledger, roster: Roster) -> None:
        self._roster = roster
        self._settled = ledger.derived(settled)
        self._tried: dict[frozenset[Candidate], tuple[Seat, ...] | None] = {}

    def ledger_without(self, victims: Sequence[Candidate]) -> Ledger:
        statuses: dict[Key, GangStatus] = {}
        for each in victims:
            statuses[each.key] = without(statuses.get(each.key, each.status), each.spare)
        return self._settled.supposing(statuses, {pod.uid for v in victims for pod in v.pods})

    def seats(self, victims: Sequence[Candidate]) -> tuple[Seat, ...] | None:
        key = frozenset(victims)
        if key not in self._tried:
            spares = (seat for each in victims if not each.spare for seat in each.status.spares)
            freed = sum(each.frees for each in victims) + sum(len(seat.chips) for seat in spares)
            found = None
            if self._free + freed >= self._roster.terms.least_units:
                found = opening_seats(self.ledger_without(victims), self._roster, least=True)
            self._tried[key] = None if isinstance(found, Notice) else found
        return self._tried[key]

    def fewest(self, candidates: Sequence[Candidate], veto: Veto) -> list[Candidate] | None:
        """Add victims in order until the gang fits, then put back each that is not needed."""
        left = list(candidates)
        for _ in range(_MOST_RETRIES):
            if not left or not self.seats(left):
                break
            enough = bisect_left(range(len(left)), True, key=lambda n: bool(self.seats(left[:n])))
            chosen = self._needed(left[:enough], left[:enough])
            if not (offender := veto(chosen)):
                return chosen
            left.remove(offender)
        return None

    def _needed(self, chosen: list[Candidate], doubtful: Sequence[Candidate]) -> list[Candidate]:
        """Last first. Many at a time come to the same, and take far fewer searches."""
        spared = set(doubtful)
        if self.seats(rest := [each for each in chosen if each not in spared]):
            return rest
        if len(doubtful) <= 1:
            return chosen
        middle = len(doubtful) // 2
        return self._needed(self._needed(chosen, doubtful[middle:]), doubtful[:middle])

    @cached_property
    def _free(self) -> int:
        return free_units(self._settled, self._roster.key, self._roster.terms.resource)


def settled(ledger: Ledger) -> Ledger:
    """As it will be once all that is leaving has left. That is no reason for further victims."""
    rosters, after = ledger.once(all_rosters), remaining(ledger)
    changed = {key: each for key, each in after.items() if each is not ledger.statuses[key]}
    gone = set(ledger.once(_terminating))
    for key, status in after.items():
        if (roster := rosters.get(key)) and status.attempt != roster.status.attempt:
            gone.update(roster.pods)
        elif roster and status.phase is Phase.STOPPING:
            gone.update(pod.uid for pod in roster.outgoing if not pod.meta.terminating)
    return ledger.supposing(changed, gone)


def _terminating(ledger: Ledger) -> set[str]:
    """A pod that is long overdue may never go."""
    leaving = set()
    for pod in ledger.view.pods:
        if pod.occupies_node and (until := given_up_at([pod])) and until > ledger.now:
            leaving.add(pod.uid)
            ledger.look_again_at(until)
    return leaving
