"""Moving gangs so that free chips come together, for a gang that is within its share."""

from collections.abc import Sequence

from piton.api.gang import GangStatus, Phase, Reclaim, Seat
from piton.api.settings import EvictionPolicy
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.initial_seats import next_units
from piton.placement.search import relocate
from piton.preemption.reclaim import build_reclaim, is_within_share
from piton.preemption.simulator import PreemptionSimulator
from piton.preemption.victims import Candidate, evictable, in_order, over_budget, rivals
from piton.queueing.fair_shares import fair_shares_of
from piton.queueing.free_chips import free_units
from piton.recovery.holds import as_hold
from piton.workloads.ascendjob.acceptance import is_of_revision, usable_job
from piton.workloads.external.sizing import is_replica
from piton.workloads.gang_info import GangInfo


def defragment(snapshot: Snapshot, gang: GangInfo) -> Reclaim | None:
    """Every gang that is moved has its new seats in the same plan."""
    resource = gang.terms.resource
    if not snapshot.rebalancing or not is_within_share(snapshot, gang):
        return None
    if free_units(snapshot, gang) < next_units(gang):
        return None
    fair_shares, simulator = fair_shares_of(snapshot, resource), PreemptionSimulator(snapshot, gang)

    def may_move(each: Candidate) -> bool:
        ours, theirs = rivals(fair_shares.pools, gang.group.queue, each.queue)
        return theirs.tier >= ours.tier and _can_move(snapshot, each)

    movable = list(filter(may_move, evictable(snapshot, fair_shares, gang)))
    destinations: dict[Candidate, tuple[Seat, ...]] = {}

    def stranded(chosen: Sequence[Candidate]) -> list[Candidate]:
        """Find new seats for each victim in turn, and return the first one that gets none."""
        taken = _holding(gang, simulator.seats(chosen))
        after = simulator.snapshot_without(chosen).supposing({gang.key: taken}, set())
        for each in sorted(chosen, key=lambda candidate: -candidate.frees):
            members = each.gang.members()
            if len(seats := relocate(after, each.gang, members)) < len(members):
                return [each]
            moved = _holding(each.gang, seats)
            destinations[each] = moved.seats
            after = after.supposing({each.key: moved}, set())
        return []

    movable = in_order(snapshot, fair_shares, movable, EvictionPolicy.BY_INVESTMENT, gang)
    if not (chosen := simulator.fewest(movable, lambda c: over_budget(snapshot, c) or stranded(c))):
        return None
    snapshot.rebalancing = False
    why = f"it moves to other chips, so that job {gang.job} of Queue {gang.group.queue} fits"
    victims = [each.as_victim(why, destinations[each]) for each in chosen]
    return build_reclaim(snapshot, gang, simulator.seats(chosen), victims)


def _can_move(snapshot: Snapshot, candidate: Candidate) -> bool:
    """A job moves only if the same pods are sure to be made again, and at no cost to it."""
    gang = candidate.gang
    if candidate.spare or candidate.ranks or not gang.is_settled:
        return False
    if gang.external:
        return all(map(is_replica, candidate.pods))
    unedited = all(is_of_revision(pod, gang) for pod in candidate.pods)
    return unedited and usable_job(snapshot.cache, gang) is not None


def _holding(gang: GangInfo, seats: Sequence[Seat]) -> GangStatus:
    return GangStatus(phase=Phase.WAITING, seats=tuple(as_hold(gang, seat) for seat in seats))
