"""Who could be asked to make room for a waiting gang, in the order in which they would be."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase
from piton.api.settings import EvictionPolicy
from piton.model.ledger import Ledger
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.model.selectors import matches
from piton.policy.sharing.standing import Standing, remaining


@dataclass(frozen=True, eq=False)
class Candidate:
    roster: Roster
    status: GangStatus
    frees: int
    spare: str | None = None
    """The warm spare that it would give up. Without one, the whole gang would stop."""

    @property
    def key(self) -> Key:
        return self.roster.key

    @property
    def queue(self) -> str:
        return self.roster.group.queue

    @cached_property
    def chips_by_node(self) -> Counter[str]:
        seats = self.status.spares if self.spare else self.status.claims
        freed = Counter[str]()
        for seat in (each for each in seats if self.spare in (None, each.node)):
            freed[seat.node] += len(seat.chips)
        return freed

    @cached_property
    def pods(self) -> list[Pod]:
        return [] if self.spare else [p for p in self.roster.pods.values() if p.occupies_node]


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
        if safe_until > ledger.now:
            ledger.look_again_at(safe_until)
        elif roster.options.preemptable and (frees := standing.held(key, _no_spares(status))):
            yield Candidate(roster, status, frees)


def in_order(
    ledger: Ledger, standing: Standing, candidates: Sequence[Candidate], policy: EvictionPolicy
) -> list[Candidate]:
    """Idle spares, then by tier, priority, the policy's key, and newest first."""

    def order(each: Candidate) -> tuple[object, ...]:
        claimant, tier = standing.claimants[each.key], standing.pools[each.queue].rules.tier
        by_machine = policy is EvictionPolicy.BY_MACHINE
        cost = _machine(ledger, each) if by_machine else investment(each, ledger.now)
        newest = -(each.status.running_at or ledger.now), *(-part for part in claimant.age)
        return not each.spare, -tier, claimant.priority, cost, newest, each.key, each.spare or ""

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
    for candidate in chosen:
        budgets = [
            (budget, sum(matches(budget.selector, pod.meta.labels) for pod in candidate.pods))
            for budget in ledger.view.disruption_budgets
            if budget.meta.namespace == candidate.key.namespace and budget.selector is not None
        ]
        if any(pods and spent[each.meta.key] + pods > each.allowed for each, pods in budgets):
            offenders.append(candidate)
        else:
            spent.update({budget.meta.key: pods for budget, pods in budgets})
    return offenders


def _no_spares(status: GangStatus) -> GangStatus:
    return status.model_copy(update={"spares": ()}) if status.spares else status


def _machine(ledger: Ledger, candidate: Candidate) -> tuple[int, int]:
    """Its best node: the largest, and of those the nearest to empty."""
    view = ledger.view
    names = [candidate.spare] if candidate.spare else [s.node for s in candidate.status.seats]

    def in_use(node: str) -> int:
        return len(view.pods.tenancy(node).used)

    nodes = filter(None, map(view.nodes.named, names))
    return min(((-len(node.inventory), in_use(node.name)) for node in nodes), default=(0, 0))
