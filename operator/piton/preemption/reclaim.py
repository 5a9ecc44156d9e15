"""Takes chips for a waiting gang: from queues above their share, or from jobs that it outranks."""

from collections import Counter
from collections.abc import Mapping, Sequence

from piton.api.base import Key
from piton.api.gang import Reclaim, Seat, Victim
from piton.api.quantity import Tally, tidy
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.placement.initial_seats import next_units
from piton.preemption.leftovers import stoppable_now
from piton.preemption.simulator import PreemptionSimulator
from piton.preemption.victims import Candidate, below_due, evictable, in_order, over_budget
from piton.queueing.fair_shares import FairShares, fair_shares_of, use_of
from piton.queueing.queue_limits import use_besides_holds
from piton.queueing.share_arithmetic import branch, own_part, queue_at
from piton.recovery.holds import as_hold
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import all_gangs


def may_evict(snapshot: Snapshot, gang: GangInfo) -> bool:
    cache = snapshot.cache
    if not cache.settings.preemption or not gang.terms.resource or gang.terms.shares_chips:
        return False
    if gang.external and gang.external.rolling:
        # The revision that it replaces is about to give back as many chips.
        return False
    named = cache.priority_classes.named(gang.group.spec.priority_class_name)
    if (named and not named.preempts) or not all(pod.preempts for pod in gang.candidates):
        return False
    fair_shares = fair_shares_of(snapshot, gang.terms.resource)
    if snapshot.now < (stable_at := max(cache.epochs.stable_at, fair_shares.provisional_until)):
        snapshot.look_again_at(stable_at)
        return False
    # While most nodes are silent, what we think is in use cannot be trusted.
    return not cache.liveness.braking and gang.key in fair_shares.claimants


def is_within_share(snapshot: Snapshot, gang: GangInfo) -> bool:
    """A gang that would itself be borrowing never evicts another queue's work."""
    return min(_share_left(snapshot, gang).values()) >= 0


def _share_left(snapshot: Snapshot, gang: GangInfo) -> dict[str, float]:
    """By level, from its own queue up: what would be left of the share once the gang starts."""
    fair_shares = fair_shares_of(snapshot, gang.terms.resource)
    use, levels = use_of(snapshot, fair_shares.resource), fair_shares.levels(gang.group.queue)
    more = use_besides_holds(snapshot, gang, 0) + next_units(gang)
    return {level: tidy(fair_shares.shares[level] - use.get(level, 0) - more) for level in levels}


def reclaim(snapshot: Snapshot, gang: GangInfo) -> Reclaim | None:
    """Choose the fewest victims whose chips let the gang start."""
    fair_shares = fair_shares_of(snapshot, gang.terms.resource)
    use, own = use_of(snapshot, fair_shares.resource), fair_shares.claimants[gang.key]
    entitled = _share_left(snapshot, gang)[own_part(fair_shares.pools, own.queue)] >= 0
    # Inside a queue, the shares of users and jobs move only the pods of elastic jobs.
    is_due = fair_shares.has_elastic_jobs and fair_shares.due.get(own.key, 0) >= own.minimum

    def must_yield(each: Candidate) -> bool:
        if each.queue != own.queue:
            return entitled and _is_above_share(fair_shares, use, each.queue, own.queue)
        if is_outranked(each):
            return True
        return bool(each.ranks and is_due and not below_due(fair_shares, [each]))

    def is_outranked(each: Candidate) -> bool:
        theirs = fair_shares.claimants[each.key]
        return theirs.user == own.user and theirs.priority < own.priority

    def below_share(chosen: Sequence[Candidate]) -> list[Candidate]:
        by_job_share = [v for v in chosen if v.queue == own.queue and not is_outranked(v)]
        return _unjust(snapshot, gang, chosen) + below_due(fair_shares, by_job_share)

    above_share = any(amount > fair_shares.shares[queue] for queue, amount in use.items())
    outranks_someone = own.priority > fair_shares.lowest_priorities[own.queue, own.user]
    if not (is_due or (entitled and above_share) or outranks_someone):
        return None
    candidates = list(filter(must_yield, evictable(snapshot, fair_shares, gang)))
    if not candidates:
        return None
    policy = snapshot.settings.eviction_policy
    candidates = in_order(snapshot, fair_shares, candidates, policy, gang)
    simulator = _simulator(snapshot, gang)
    chosen = simulator.fewest(candidates, lambda c: below_share(c) or over_budget(snapshot, c))
    if chosen is None and len(snapshot.cache.disruption_budgets):
        # As in kube-scheduler, a budget gives way at last. A served model's does not.
        chosen = simulator.fewest(candidates, lambda c: below_share(c) or _serving(snapshot, c))
    if chosen is None:
        return None
    victims = [each.as_victim(_why(snapshot, fair_shares, gang, each)) for each in chosen]
    return build_reclaim(snapshot, gang, simulator.seats(chosen), victims)


def _serving(snapshot: Snapshot, chosen: Sequence[Candidate]) -> list[Candidate]:
    """The instances of served models that a disruption budget protects."""
    return over_budget(snapshot, [each for each in chosen if each.status.service])


def _is_above_share(
    fair_shares: FairShares, use: Mapping[str, float], queue: str, own: str
) -> bool:
    """At every level, up to where its path parts from that of the queue `own`."""
    levels = branch(fair_shares.pools, queue, own)
    return all(use.get(level, 0) > fair_shares.shares[level] for level in levels)


def _unjust(snapshot: Snapshot, gang: GangInfo, chosen: Sequence[Candidate]) -> list[Candidate]:
    """Each victim's queue must be above its share just before that victim goes."""
    fair_shares, own = fair_shares_of(snapshot, gang.terms.resource), gang.group.queue
    use = use_of(snapshot, fair_shares.resource)
    left, offenders = Tally(use), []
    for each in chosen:
        if _is_above_share(fair_shares, left, each.queue, own):
            left |= {n: tidy(left[n] - each.frees) for n in fair_shares.levels(each.queue)}
        else:
            offenders.append(each)
    # A parent takes from its siblings only if the nearer victims leave it within its own share.
    over = {n for n, room in _share_left(snapshot, gang).items() if room + use.get(n, 0) < left[n]}
    return offenders + [v for v in chosen if over & set(branch(fair_shares.pools, own, v.queue))]


def renew_reclaim(snapshot: Snapshot, gang: GangInfo) -> Reclaim | None:
    """Keep the gang's reclaim if the gang would still fit once the chips are freed."""
    earlier = gang.status.reclaim
    if not (earlier and _can_be_met(snapshot, earlier) and snapshot.settings.preemption):
        return None
    seats = _simulator(snapshot, gang).seats([])
    return earlier.changed(seats=tuple(as_hold(gang, seat) for seat in seats)) if seats else None


def _simulator(snapshot: Snapshot, gang: GangInfo) -> PreemptionSimulator:
    return PreemptionSimulator(snapshot, gang, gone=stoppable_now(snapshot, gang))


def _can_be_met(snapshot: Snapshot, plan: Reclaim) -> bool:
    """A job that has raised its minimum, or is no longer elastic, will not give up single pods."""
    gangs, asked = snapshot.once(all_gangs), Counter[Key]()
    for victim in plan.victims:
        if (gang := gangs.get(victim.gang)) and gang.status.attempt == victim.attempt:
            asked[victim.gang] += len(victim.ranks)
    shrinking = ((gangs[key], pods) for key, pods in asked.items() if pods)
    sizes = ((gang.asked, len(gang.status.seats) - pods) for gang, pods in shrinking)
    return all(terms.elastic and size in terms.sizes for terms, size in sizes)


def build_reclaim(
    snapshot: Snapshot, gang: GangInfo, seats: Sequence[Seat], victims: Sequence[Victim]
) -> Reclaim:
    nodes = first_few(sorted({seat.node for seat in seats}))
    jobs = first_few(dict.fromkeys(job_name(snapshot.cache, each.gang) for each in victims))
    whom = f"job {jobs}" if victims else "pods that are stopping"
    message = f"Chips on {nodes} are held for it. It starts when they are given up by {whom}."
    holds = tuple(as_hold(gang, seat) for seat in seats)
    return Reclaim(seats=holds, victims=tuple(victims), message=message)


def _why(snapshot: Snapshot, fair_shares: FairShares, gang: GangInfo, victim: Candidate) -> str:
    own, theirs = fair_shares.claimants[gang.key], fair_shares.claimants[victim.key]
    taker = f"{'the' if victim.ranks else 'its'} chips go to job {gang.job}"
    if victim.queue == own.queue and theirs.priority >= own.priority:
        return f"{taker}, which is within its share of Queue {own.queue} as this one was not"
    if victim.queue == own.queue:
        return f"{taker}, whose priority is {own.priority} against its own {theirs.priority}"
    ours = branch(fair_shares.pools, own.queue, victim.queue)[-1]
    other = branch(fair_shares.pools, victim.queue, own.queue)[-1]
    used, shares = use_of(snapshot, fair_shares.resource)[other], fair_shares.shares
    return (
        f"{taker} of Queue {queue_at(ours)}, which is within its share of {shares[ours]};"
        f" Queue {queue_at(other)} used {used} with a share of {shares[other]}"
    )
