"""Who could be asked to make room for a waiting gang, in the order in which they would be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase, Seat
from piton.api.settings import EvictionPolicy
from piton.api.terms import WORKER_ROLE
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.selectors import matches
from piton.cluster.snapshot.snapshot import Ledger
from piton.queueing.after_eviction import remaining
from piton.queueing.fair_shares import Standing
from piton.workloads.gang_info import Roster


@dataclass(frozen=True, eq=False)
class Candidate:
    roster: Roster
    status: GangStatus
    frees: int
    spare: str | None = None
    """The warm spare that it would give up."""
    ranks: tuple[int, ...] = ()
    """The pods that an elastic job would give up. With neither, the whole gang would stop."""

    @cached_property
    def seats(self) -> list[Seat]:
        if self.spare:
            return [seat for seat in self.status.spares if seat.node == self.spare]
        return [seat for seat in self.status.claims if not self.ranks or seat.rank in self.ranks]

    @property
    def key(self) -> Key:
        return self.roster.key

    @property
    def queue(self) -> str:
        return self.roster.group.queue

    @cached_property
    def chips_by_node(self) -> Counter[str]:
        freed = Counter[str]()
        for seat in self.seats:
            freed[seat.node] += len(seat.chips)
        return freed

    @cached_property
    def pods(self) -> list[Pod]:
        """Those whose places it would give up."""
        pods = self.roster.members(self.ranks) if self.ranks else self.roster.pods.values()
        return [] if self.spare else [pod for pod in pods if pod.occupies_node]


def evictable(ledger: Ledger, standing: Standing, asking: Roster) -> Iterator[Candidate]:
    """Everything that nothing shields from this gang. Shares are not looked at here."""
    own = standing.pools[asking.group.queue].rules
    for key, status in remaining(ledger).items():
        roster = standing.rosters.get(key)
        if not roster or key not in standing.claimants:
            continue
        rules, foreign = (
            standing.pools[roster.group.queue].rules,
            roster.group.queue != asking.group.queue,
        )
        outranked = own.standing < rules.standing
        if not rules.is_fair or status.phase not in (Phase.BINDING, Phase.RUNNING):
            continue
        if foreign and not rules.reclaimable and own.tier >= rules.tier:
            continue
        for seat in status.spares:
            yield Candidate(roster, status, len(seat.chips), seat.node)
        cools_until = (status.running_at or status.since) + roster.options.cooldown_seconds
        safe_until = max(cools_until, 0 if outranked else status.shielded_until or 0)
        ledger.look_again_at(cools_until if cools_until > ledger.now else safe_until)
        if not roster.options.preemptable or cools_until > ledger.now:
            continue
        yield from _pods_above_minimum(roster, status)
        if safe_until <= ledger.now and (frees := standing.held(key, _no_spares(status))):
            yield Candidate(roster, status, frees)


def _pods_above_minimum(roster: Roster, status: GangStatus) -> Iterator[Candidate]:
    """The highest ranks first, a whole block at a time."""
    # By the status, which may be newer than the roster.
    terms, size = roster.asked.at_size(status.size), len(status.seats)
    is_whole = all(seat.pod_uid for seat in status.seats) and not (
        status.replacing or status.switch
    )
    is_ending = any(pod.outcome for pod in roster.members()) or any(
        s.succeeded for s in status.seats
    )
    if not terms.elastic or not terms.step_units or not is_whole or is_ending:
        return
    step, roles = terms.elastic.step, ((s.rank, terms.role_of(s.rank)) for s in status.seats)
    workers = [rank for rank, role in roles if role and role.name == WORKER_ROLE]
    spared = sorted(workers, reverse=True)[: max(size - terms.elastic.least, 0)]
    for first in range(0, len(spared) - step + 1, step):
        yield Candidate(roster, status, terms.step_units, ranks=tuple(spared[first : first + step]))


def below_due(standing: Standing, chosen: Sequence[Candidate]) -> list[Candidate]:
    """Elastic pods that their job cannot lose without falling below its own share."""
    held, offenders = {each.key: standing.held(each.key, each.status) for each in chosen}, []
    for each in chosen:
        if held[each.key] - each.frees < standing.due[each.key]:
            offenders.append(each)
        else:
            held[each.key] -= each.frees
    return offenders


def in_order(
    ledger: Ledger, standing: Standing, candidates: Sequence[Candidate], policy: EvictionPolicy
) -> list[Candidate]:
    """Idle spares, worse tier, elastic pods, lower priority, the policy's key, newest."""

    def order(each: Candidate) -> tuple[object, ...]:
        claimant, tier = standing.claimants[each.key], standing.pools[each.queue].rules.tier
        by_machine = policy is EvictionPolicy.BY_MACHINE
        cost = _machine(ledger, each) if by_machine else investment(each, ledger.now)
        newest = -(each.status.running_at or ledger.now), *(-part for part in claimant.age)
        last = each.key, [-rank for rank in each.ranks], each.spare or ""
        return not each.spare, -tier, not each.ranks, claimant.priority, cost, newest, last

    return sorted(candidates, key=order)


def investment(candidate: Candidate, now: float) -> float:
    """The chip-seconds of work that would be lost."""
    running_at = candidate.status.running_at
    if candidate.spare or not running_at:
        return 0
    saved_at = min(max(running_at, candidate.roster.options.checkpoint_at or 0), now)
    return candidate.frees * (now - saved_at)


def over_budget(ledger: Ledger, chosen: Sequence[Candidate]) -> list[Candidate]:
    """Those whose pods a disruption budget would not let go. A delete does not ask it."""
    spent, offenders = Counter[Key](), []
    for candidate in {each.key: each for each in chosen if not each.spare}.values():
        # A resize restarts every pod.
        stopped = candidate.roster.members()
        budgets = [
            (budget, sum(matches(budget.selector, pod.meta.labels) for pod in stopped))
            for budget in ledger.view.disruption_budgets
            if budget.meta.namespace == candidate.key.namespace and budget.selector is not None
        ]
        if any(pods and spent[each.meta.key] + pods > each.allowed for each, pods in budgets):
            offenders += [each for each in chosen if each.key == candidate.key and not each.spare]
        else:
            spent.update({budget.meta.key: pods for budget, pods in budgets})
    return offenders


def _no_spares(status: GangStatus) -> GangStatus:
    return status.model_copy(update={"spares": ()}) if status.spares else status


def _machine(ledger: Ledger, candidate: Candidate) -> tuple[int, int]:
    """Its best node: the largest, and of those the nearest to empty."""
    view = ledger.view

    def in_use(node: str) -> int:
        return len(view.pods.tenancy(node).used)

    nodes = filter(None, map(view.nodes.named, candidate.chips_by_node))
    return min(((-len(node.inventory), in_use(node.name)) for node in nodes), default=(0, 0))
