"""Who could be asked to make room for a waiting gang, in the order in which they would be."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase, Seat, Victim
from piton.api.settings import EvictionPolicy
from piton.api.terms import WORKER_ROLE
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.queue import Rules
from piton.cluster.objects.selectors import matches
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.after_eviction import remaining
from piton.queueing.fair_shares import FairShares
from piton.queueing.share_arithmetic import Pool, branch, rules_at
from piton.workloads.gang_info import GangInfo


@dataclass(frozen=True, eq=False)
class Candidate:
    """What one running gang could give up: a warm spare, some ranks, or else everything."""

    gang: GangInfo
    status: GangStatus
    frees: float
    spare: str | None = None
    ranks: tuple[int, ...] = ()

    @property
    def key(self) -> Key:
        return self.gang.key

    @property
    def queue(self) -> str:
        return self.gang.group.queue

    @cached_property
    def chips_by_node(self) -> Counter[str]:
        if self.spare:
            seats = [seat for seat in self.status.spares if seat.node == self.spare]
        else:
            seats = [s for s in self.status.claims if not self.ranks or s.rank in self.ranks]
        freed = Counter[str]()
        for seat in seats:
            freed[seat.node] += len(seat.chips)
        return freed

    @cached_property
    def pods(self) -> list[Pod]:
        pods = self.gang.members(self.ranks) if self.ranks else self.gang.pods.values()
        return [] if self.spare else [pod for pod in pods if pod.occupies_node]

    def as_victim(self, message: str, destination: tuple[Seat, ...] = ()) -> Victim:
        return Victim(
            namespace=self.key.namespace,
            name=self.key.name,
            attempt=self.status.attempt,
            message=message,
            spare=self.spare,
            ranks=self.ranks,
            destination=destination,
        )


def evictable(snapshot: Snapshot, fair_shares: FairShares, asking: GangInfo) -> Iterator[Candidate]:
    """Every candidate that no rule protects from the asking gang. The caller looks at shares."""
    standing = cache(partial(_standing, fair_shares.pools, asking.group.queue))
    for key, status in remaining(snapshot).items():
        gang = fair_shares.gangs.get(key)
        # A shared node is of no use to a job that may evict.
        if not gang or key not in fair_shares.claimants or gang.terms.shares_chips:
            continue
        is_open, outranked = standing(gang.group.queue)
        if not is_open or status.phase not in (Phase.BINDING, Phase.RUNNING):
            continue
        for seat in (each for each in status.spares if each.chips):
            yield Candidate(gang, status, len(seat.chips), seat.node)
        cools_until = (status.running_at or status.since) + gang.options.cooldown_seconds
        safe_until = max(cools_until, 0 if outranked else status.shielded_until or 0)
        snapshot.look_again_at(cools_until if cools_until > snapshot.now else safe_until)
        if not gang.options.preemptable or cools_until > snapshot.now:
            continue
        yield from _pods_above_minimum(gang, status)
        seated = status.changed(spares=()) if status.spares else status
        if safe_until <= snapshot.now and (frees := fair_shares.held(key, seated)):
            yield Candidate(gang, status, frees)


def rivals(pools: Mapping[str, Pool], own: str, other: str) -> tuple[Rules, Rules]:
    """The rules of the two queues at the level where their paths part."""
    if own == other:
        return pools[own].rules, pools[own].rules
    ours, theirs = branch(pools, own, other)[-1], branch(pools, other, own)[-1]
    return rules_at(pools, ours), rules_at(pools, theirs)


def _standing(pools: Mapping[str, Pool], own: str, other: str) -> tuple[bool, bool]:
    """Whether the other queue's jobs can be asked at all, and whether they are outranked."""
    ours, theirs = rivals(pools, own, other)
    reclaimable = all(rules_at(pools, each).reclaimable for each in branch(pools, other, own))
    is_open = pools[other].rules.is_fair and (reclaimable or ours.tier < theirs.tier)
    return is_open, ours.serving_order < theirs.serving_order


def _pods_above_minimum(gang: GangInfo, status: GangStatus) -> Iterator[Candidate]:
    """An elastic job gives up its highest ranks first, a whole block at a time."""
    # `status` may be newer than `gang.status`.
    terms, size = gang.asked.at_size(status.size), len(status.seats)
    is_changing = status.replacing or status.switch or not all(s.pod_uid for s in status.seats)
    is_ending = any(pod.outcome for pod in gang.members()) or any(s.succeeded for s in status.seats)
    if not terms.elastic or not terms.step_units or is_changing or is_ending:
        return
    step, roles = terms.elastic.step, ((s.rank, terms.role_of(s.rank)) for s in status.seats)
    workers = [rank for rank, role in roles if role and role.name == WORKER_ROLE]
    spared = sorted(workers, reverse=True)[: max(size - terms.elastic.least, 0)]
    for first in range(0, len(spared) - step + 1, step):
        yield Candidate(gang, status, terms.step_units, ranks=tuple(spared[first : first + step]))


def below_due(fair_shares: FairShares, chosen: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that their elastic job cannot lose without falling below its own share."""
    held, offenders = {each.key: fair_shares.held(each.key, each.status) for each in chosen}, []
    for each in chosen:
        if held[each.key] - each.frees < fair_shares.due[each.key]:
            offenders.append(each)
        else:
            held[each.key] -= each.frees
    return offenders


def in_order(
    snapshot: Snapshot,
    fair_shares: FairShares,
    candidates: Sequence[Candidate],
    policy: EvictionPolicy,
    asking: GangInfo,
) -> list[Candidate]:
    """Sort by: idle spares, nearest relative, worse tier, elastic pods, lower priority, the
    policy's cost, newest."""
    pools = fair_shares.pools
    own = set(fair_shares.levels(asking.group.queue)[1:])

    @cache
    def of_queue(queue: str) -> tuple[int, int]:
        levels = fair_shares.levels(queue)
        apart = [each for each in levels if each not in own]
        return len(apart) - len(levels), -rules_at(pools, apart[-1]).tier

    def order(each: Candidate) -> tuple[object, ...]:
        claimant, queue = fair_shares.claimants[each.key], of_queue(each.queue)
        by_machine = policy is EvictionPolicy.BY_MACHINE
        cost = _machine_cost(snapshot, each) if by_machine else _investment(each, snapshot.now)
        newest = -(each.status.running_at or snapshot.now), *(-part for part in claimant.age)
        last = each.key, [-rank for rank in each.ranks], each.spare or ""
        return not each.spare, queue, not each.ranks, claimant.priority, cost, newest, last

    return sorted(candidates, key=order)


def _investment(candidate: Candidate, now: float) -> float:
    """The chip-seconds of work that would be lost."""
    running_at = candidate.status.running_at
    if candidate.spare or not running_at:
        return 0
    saved_at = min(max(running_at, candidate.gang.options.checkpoint_at or 0), now)
    return candidate.frees * (now - saved_at)


def over_budget(snapshot: Snapshot, chosen: Sequence[Candidate]) -> list[Candidate]:
    """The candidates that a PodDisruptionBudget protects. A delete does not check such budgets."""
    spent, offenders = Counter[Key](), []
    for candidate in {each.key: each for each in chosen if not each.spare}.values():
        # A resize restarts every pod.
        stopped = candidate.gang.members()
        budgets = [
            (budget, sum(matches(budget.selector, pod.meta.labels) for pod in stopped))
            for budget in snapshot.cache.disruption_budgets
            if budget.meta.namespace == candidate.key.namespace and budget.selector is not None
        ]
        if any(pods and spent[each.meta.key] + pods > each.allowed for each, pods in budgets):
            offenders += [each for each in chosen if each.key == candidate.key and not each.spare]
        else:
            spent.update({budget.meta.key: pods for budget, pods in budgets})
    return offenders


def _machine_cost(snapshot: Snapshot, candidate: Candidate) -> tuple[int, int]:
    """Judge a candidate by its best node: the largest, and of those the nearest to empty."""
    usage = snapshot.cache.pods.usage
    nodes = filter(None, map(snapshot.cache.nodes.named, candidate.chips_by_node))
    costs = ((-len(node.inventory), len(usage(node.name).used)) for node in nodes)
    return min(costs, default=(0, 0))
