"""At a rebalance, an elastic job below its share takes pods from elastic jobs above theirs."""

from collections.abc import Sequence
from functools import partial

from piton.api.gang import Reclaim
from piton.cluster.snapshot.snapshot import Ledger
from piton.elastic.placeholder_pods import StandIns
from piton.elastic.sizes import fair_size, seats_for
from piton.preemption.reclaim import as_victim, may_evict, promise
from piton.preemption.simulator import Ask, Clearing
from piton.preemption.victims import Candidate, below_due, evictable, in_order, over_budget
from piton.queueing.fair_shares import standing_of
from piton.workloads.gang_info import Roster


def take_pods(ledger: Ledger, roster: Roster, fits_already: int) -> Reclaim | None:
    if not ledger.rebalancing or not may_evict(ledger, roster):
        return None
    standing, due = standing_of(ledger, roster.terms.resource), fair_size(ledger, roster)
    sizes = [size for size in roster.asked.sizes if fits_already < size <= due]
    offered = evictable(ledger, standing, roster) if sizes else ()
    pods = [each for each in offered if each.ranks and each.key != roster.key]
    pods = [each for each in pods if not below_due(standing, [each])]
    pods = in_order(ledger, standing, pods, ledger.view.settings.eviction_policy)

    def veto(chosen: Sequence[Candidate]) -> list[Candidate]:
        return below_due(standing, chosen) or over_budget(ledger, chosen)

    for size in dict.fromkeys((*sizes[-1:], *sizes[:1])) if pods else ():
        clearing = _clearing(ledger, roster, size)
        if chosen := clearing.fewest(pods, veto):
            ledger.rebalancing = False
            why = (
                f"the chips go to job {roster.job}, which is below its share as this one was above"
            )
            victims = [as_victim(each, why) for each in chosen]
            return promise(ledger, roster, clearing.seats(chosen), victims)
    return None


def still_holds(ledger: Ledger, roster: Roster) -> Reclaim | None:
    earlier = roster.status.reclaim
    if (
        not earlier
        or not ledger.view.settings.preemption
        or len(earlier.seats) > roster.asked.replicas
    ):
        return None
    seats = _clearing(ledger, roster, len(earlier.seats)).seats([])
    return earlier.model_copy(update={"seats": seats}) if seats else None


def _clearing(ledger: Ledger, roster: Roster, size: int) -> Clearing:
    sized = StandIns(ledger, roster).at_size(size)
    more = roster.asked.at_size(size).units - roster.terms.units
    return Clearing(ledger, roster, Ask(partial(seats_for, sized=sized), more, 1))
