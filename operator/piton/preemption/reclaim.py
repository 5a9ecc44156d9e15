"""Taking chips for a waiting gang: from queues above their share, or from its own lesser jobs."""

from collections import Counter
from collections.abc import Sequence

from piton.api.base import Key
from piton.api.gang import Reclaim, Seat, Victim
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Ledger
from piton.cluster.wording import first_few
from piton.placement.initial_seats import next_units
from piton.preemption.simulator import Clearing
from piton.preemption.victims import Candidate, below_due, evictable, in_order, over_budget
from piton.queueing.fair_shares import Standing, standing_of, use_of
from piton.queueing.queue_limits import use_besides_holds
from piton.recovery.holds import as_hold
from piton.workloads.gang_info import Roster
from piton.workloads.lookup import all_rosters


def may_evict(ledger: Ledger, roster: Roster) -> bool:
    view = ledger.view
    if not view.settings.preemption or not roster.terms.resource:
        return False
    if roster.guest and roster.guest.rolling:
        # The revision that it replaces is about to give back as many chips.
        return False
    named = view.priority_classes.named(roster.group.spec.priority_class_name)
    if (named and not named.preempts) or not all(pod.preempts for pod in roster.candidates):
        return False
    standing = standing_of(ledger, roster.terms.resource)
    if ledger.now < (calm_until := max(view.epochs.stable_at, standing.provisional_until)):
        ledger.look_again_at(calm_until)
        return False
    # While most nodes are silent, what we think is in use cannot be trusted.
    return not view.liveness.braking and roster.key in standing.claimants


def is_within_share(ledger: Ledger, roster: Roster) -> bool:
    """A gang that would itself be borrowing never evicts another queue's work."""
    standing, queue = standing_of(ledger, roster.terms.resource), roster.group.queue
    used = use_besides_holds(ledger, roster, use_of(ledger, standing.resource).get(queue, 0))
    return used + next_units(roster) <= standing.shares[queue]


def reclaim(ledger: Ledger, roster: Roster) -> Reclaim | None:
    standing = standing_of(ledger, roster.terms.resource)
    use, own = use_of(ledger, standing.resource), standing.claimants[roster.key]
    entitled = is_within_share(ledger, roster)

    # Inside a queue, the shares of users and jobs move only the pods of elastic jobs.
    is_due = standing.has_elastic_jobs and standing.due.get(own.key, 0) >= own.minimum

    def yields(each: Candidate) -> bool:
        if each.queue != own.queue:
            return entitled and use[each.queue] > standing.shares[each.queue]
        return is_outranked(each) or bool(each.ranks and is_due and not below_due(standing, [each]))

    def is_outranked(each: Candidate) -> bool:
        theirs = standing.claimants[each.key]
        return theirs.user == own.user and theirs.priority < own.priority

    def below_share(chosen: Sequence[Candidate]) -> list[Candidate]:
        """Each victim's queue must be above its share just before that victim goes."""
        left, offenders = Counter(use), []
        for each in chosen:
            if each.queue != own.queue and left[each.queue] <= standing.shares[each.queue]:
                offenders.append(each)
            else:
                left[each.queue] -= each.frees
        by_job_share = [v for v in chosen if v.queue == own.queue and not is_outranked(v)]
        return offenders + below_due(standing, by_job_share)

    above_share = any(amount > standing.shares[queue] for queue, amount in use.items())
    if not (is_due or (entitled and above_share)) and not _outranks_someone(standing, roster):
        return None
    policy = ledger.view.settings.eviction_policy
    candidates = list(filter(yields, evictable(ledger, standing, roster)))
    if not candidates:
        return None
    candidates, clearing = in_order(ledger, standing, candidates, policy), Clearing(ledger, roster)
    chosen = clearing.fewest(candidates, lambda c: below_share(c) or over_budget(ledger, c))
    if chosen is None and len(ledger.view.disruption_budgets):
        chosen = clearing.fewest(candidates, below_share)
    if chosen is None:
        return None
    victims = [as_victim(each, _why(ledger, standing, roster, each)) for each in chosen]
    return promise(ledger, roster, clearing.seats(chosen), victims)


def still_holds(ledger: Ledger, roster: Roster) -> Reclaim | None:
    """The gang's claim on chips that are being freed, if it would still fit once they are."""
    earlier = roster.status.reclaim
    seats = (
        earlier
        and _can_be_met(ledger, earlier)
        and ledger.view.settings.preemption
        and Clearing(ledger, roster).seats([])
    )
    if not earlier or not seats:
        return None
    return earlier.model_copy(update={"seats": tuple(as_hold(roster, seat) for seat in seats)})


def _can_be_met(ledger: Ledger, plan: Reclaim) -> bool:
    """A job that has raised its minimum, or is no longer elastic, will not give up single pods."""
    rosters, asked = ledger.once(all_rosters), Counter[Key]()
    for victim in plan.victims:
        if (roster := rosters.get(victim.gang)) and roster.status.attempt == victim.attempt:
            asked[victim.gang] += len(victim.ranks)
    left = (
        (rosters[key], len(rosters[key].status.seats) - pods) for key, pods in asked.items() if pods
    )
    return all(roster.asked.elastic and size in roster.asked.sizes for roster, size in left)


def as_victim(candidate: Candidate, message: str, destination: Sequence[Seat] = ()) -> Victim:
    return Victim(
        namespace=candidate.key.namespace,
        name=candidate.key.name,
        attempt=candidate.status.attempt,
        message=message,
        spare=candidate.spare,
        ranks=candidate.ranks,
        destination=tuple(destination),
    )


def promise(
    ledger: Ledger, roster: Roster, seats: Sequence[Seat], victims: Sequence[Victim]
) -> Reclaim:
    nodes = first_few(sorted({seat.node for seat in seats}))
    jobs = first_few(dict.fromkeys(job_name(ledger.view, each.gang) for each in victims))
    whom = f"job {jobs}" if victims else "pods that are stopping"
    message = f"Chips on {nodes} are held for it. It starts when they are given up by {whom}."
    holds = tuple(as_hold(roster, seat) for seat in seats)
    return Reclaim(seats=holds, victims=tuple(victims), message=message)


def _outranks_someone(standing: Standing, roster: Roster) -> bool:
    own = standing.claimants[roster.key]
    return own.priority > standing.lowest_priorities[own.queue, own.user]


def _why(ledger: Ledger, standing: Standing, roster: Roster, victim: Candidate) -> str:
    own, theirs = standing.claimants[roster.key], standing.claimants[victim.key]
    taker = f"{'the' if victim.ranks else 'its'} chips go to job {roster.job}"
    if victim.queue == own.queue and theirs.priority >= own.priority:
        return f"{taker}, which is within its share of Queue {own.queue} as this one was not"
    if victim.queue == own.queue:
        return f"{taker}, whose priority is {own.priority} against its own {theirs.priority}"
    used = use_of(ledger, standing.resource)[victim.queue]
    return (
        f"{taker} of Queue {own.queue}, which is within its share of {standing.shares[own.queue]};"
        f" Queue {victim.queue} used {used} with a share of {standing.shares[victim.queue]}"
    )
