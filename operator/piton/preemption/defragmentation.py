"""Moving gangs so that free chips come together, for a gang that is within its share."""

from collections.abc import Sequence

from piton.api.gang import GangStatus, Phase, Reclaim, Seat
from piton.api.settings import EvictionPolicy
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.initial_seats import next_units
from piton.placement.search import relocate
from piton.preemption.reclaim import as_victim, is_within_share, promise
from piton.preemption.simulator import Clearing
from piton.preemption.victims import Candidate, evictable, in_order, over_budget
from piton.queueing.fair_shares import standing_of
from piton.queueing.free_chips import free_units
from piton.recovery.holds import as_hold
from piton.workloads.ascendjob.acceptance import is_of_revision, usable_blueprint
from piton.workloads.external.sizing import is_replica
from piton.workloads.gang_info import Roster


def defragment(ledger: Ledger, roster: Roster) -> Reclaim | None:
    """Every gang that is moved has its new seats in the same plan."""
    resource = roster.terms.resource
    if not ledger.rebalancing or not is_within_share(ledger, roster):
        return None
    if free_units(ledger, roster.key, resource) < next_units(roster):
        return None
    standing, clearing = standing_of(ledger, resource), Clearing(ledger, roster)
    tier = standing.pools[roster.group.queue].rules.tier
    movable = [
        each
        for each in evictable(ledger, standing, roster)
        if standing.pools[each.queue].rules.tier >= tier and _can_move(ledger, each)
    ]
    destinations: dict[Candidate, list[Seat]] = {}

    def stranded(chosen: Sequence[Candidate]) -> list[Candidate]:
        taken = _holding(roster, clearing.seats(chosen))
        after = clearing.ledger_without(chosen).supposing({roster.key: taken}, set())
        for each in sorted(chosen, key=lambda candidate: -candidate.frees):
            members = each.roster.members()
            if len(seats := relocate(after, each.roster, members)) < len(members):
                return [each]
            destinations[each] = list((moved := _holding(each.roster, seats)).seats)
            after = after.supposing({each.key: moved}, set())
        return []

    movable = in_order(ledger, standing, movable, EvictionPolicy.BY_INVESTMENT)
    if not (chosen := clearing.fewest(movable, lambda c: over_budget(ledger, c) or stranded(c))):
        return None
    ledger.rebalancing = False
    why = f"it moves to other chips, so that job {roster.job} of Queue {roster.group.queue} fits"
    victims = [as_victim(each, why, destinations[each]) for each in chosen]
    return promise(ledger, roster, clearing.seats(chosen), victims)


def _can_move(ledger: Ledger, candidate: Candidate) -> bool:
    """Only if pods just like these are sure to be made again, and at no cost to the job."""
    roster = candidate.roster
    if candidate.spare or candidate.ranks or not roster.is_settled:
        return False
    if roster.guest:
        return all(map(is_replica, candidate.pods))
    unedited = all(is_of_revision(pod, roster) for pod in candidate.pods)
    return unedited and usable_blueprint(ledger.view, roster) is not None


def _holding(roster: Roster, seats: Sequence[Seat]) -> GangStatus:
    return GangStatus(phase=Phase.WAITING, seats=tuple(as_hold(roster, seat) for seat in seats))
