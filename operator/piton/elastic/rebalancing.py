"""At a rebalance, an elastic job below its share takes pods from elastic jobs above theirs."""

from collections.abc import Sequence
from functools import partial

from piton.api.gang import Reclaim
from piton.cluster.snapshot.snapshot import Snapshot
from piton.elastic.placeholder_pods import PlaceholderPods
from piton.elastic.sizes import fair_size, seats_for
from piton.preemption.reclaim import build_reclaim, may_evict
from piton.preemption.simulator import PlacementGoal, PreemptionSimulator
from piton.preemption.victims import Candidate, below_due, evictable, in_order, over_budget
from piton.queueing.fair_shares import fair_shares_of
from piton.workloads.gang_info import GangInfo


def take_pods(snapshot: Snapshot, gang: GangInfo, fits_already: int) -> Reclaim | None:
    if not snapshot.rebalancing or not may_evict(snapshot, gang):
        return None
    fair_shares, due = fair_shares_of(snapshot, gang.terms.resource), fair_size(snapshot, gang)
    sizes = [size for size in gang.asked.sizes if fits_already < size <= due]
    candidates = evictable(snapshot, fair_shares, gang) if sizes else ()
    pods = [each for each in candidates if each.ranks and each.key != gang.key]
    pods = [each for each in pods if not below_due(fair_shares, [each])]
    pods = in_order(snapshot, fair_shares, pods, snapshot.settings.eviction_policy, gang)

    def veto(chosen: Sequence[Candidate]) -> list[Candidate]:
        return below_due(fair_shares, chosen) or over_budget(snapshot, chosen)

    # Try for the job's whole share, and then for the smallest gain.
    for size in dict.fromkeys((sizes[-1], sizes[0])) if pods else ():
        simulator = _simulator(snapshot, gang, size)
        if chosen := simulator.fewest(pods, veto):
            snapshot.rebalancing = False
            why = f"the chips go to job {gang.job}, which is below its share as this one was above"
            victims = [each.as_victim(why) for each in chosen]
            return build_reclaim(snapshot, gang, simulator.seats(chosen), victims)
    return None


def renew_reclaim(snapshot: Snapshot, gang: GangInfo) -> Reclaim | None:
    earlier = gang.status.reclaim
    if not earlier or not snapshot.settings.preemption or len(earlier.seats) > gang.asked.replicas:
        return None
    seats = _simulator(snapshot, gang, len(earlier.seats)).seats([])
    return earlier.changed(seats=seats) if seats else None


def _simulator(snapshot: Snapshot, gang: GangInfo, size: int) -> PreemptionSimulator:
    sized = PlaceholderPods(snapshot, gang).at_size(size)
    more = gang.asked.at_size(size).units - gang.terms.units
    goal = PlacementGoal(partial(seats_for, sized=sized), units=more, step=1)
    return PreemptionSimulator(snapshot, gang, goal)
