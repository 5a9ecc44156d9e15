"""Where every queue and gang stands in this round: what there is, who wants it, who has it."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase
from piton.api.quantity import UNIT
from piton.api.reasons import Reason
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.admission import age_of, has_its_minimum, priority_of
from piton.queueing.after_eviction import remaining
from piton.queueing.share_arithmetic import Claimant, Pool, job_shares, queue_shares
from piton.queueing.waiting_order import line_up
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import all_gangs

_ACTIVE = (Phase.STOPPING, Phase.BINDING, Phase.RUNNING)
_TRIED_WITHIN_SECONDS = 10
_UNTRIED = ("", Reason.WAITING_FOR_PODS)


class FairShares:
    """For one resource. Nothing that is decided in a round moves a share."""

    def __init__(self, snapshot: Snapshot, resource: str) -> None:
        self._snapshot, self.resource = snapshot, resource
        every = snapshot.once(all_gangs).items()
        self.gangs = {key: each for key, each in every if each.terms.resource == resource}
        self.claimants = {k: self._claimant(r) for k, r in self.gangs.items() if _requirements(r)}

    @cached_property
    def shares(self) -> dict[str, int]:
        return queue_shares(self._capacity(), self.pools, self.claimants.values())

    @cached_property
    def demands(self) -> Counter[str]:
        demands = Counter[str]()
        for each in self.claimants.values():
            demands[each.queue] += each.full
        return demands

    @cached_property
    def due(self) -> dict[Key, int]:
        """Each job's share, in the fair-share queues."""
        return job_shares(self.shares, self.pools, self.claimants.values())

    @cached_property
    def has_elastic_jobs(self) -> bool:
        return any(each.step for each in self.claimants.values())

    @cached_property
    def line(self) -> list[Claimant]:
        waiting = {key for key in self.claimants if self.gangs[key].status.phase not in _ACTIVE}
        return line_up(self.shares, self.pools, list(self.claimants.values()), waiting)

    @cached_property
    def by_seniority(self) -> list[Key]:
        """The waiting gangs by tier, priority and age, whatever their queues' shares."""
        waiting = (c for c in self.claimants.values() if self.gangs[c.key].status.waiting_since)
        ranked = sorted(
            waiting, key=lambda c: (self.pools[c.queue].rules.fair_shares, c.precedence)
        )
        return [each.key for each in ranked]

    @cached_property
    def positions(self) -> dict[Key, int]:
        return {each.key: number for number, each in enumerate(self.line)}

    @cached_property
    def lines_by_queue(self) -> dict[str, list[Key]]:
        lines: dict[str, list[Key]] = {}
        for each in self.line:
            lines.setdefault(each.queue, []).append(each.key)
        return lines

    @cached_property
    def lowest_priorities(self) -> dict[tuple[str, str], int]:
        """By queue and user."""
        highest_first = sorted(self.claimants.values(), key=lambda each: -each.priority)
        return {(each.queue, each.user): each.priority for each in highest_first}

    @cached_property
    def provisional_until(self) -> float:
        """A gang that has not been tried yet may turn out to fit no cluster, and claim nothing."""
        new = (self.gangs[key] for key in self.claimants if _is_new(self.gangs[key]))
        made_at = (pod.meta.creation_timestamp for each in new for pod in each.candidates)
        return max(made_at, default=0) + _TRIED_WITHIN_SECONDS

    @cached_property
    def pools(self) -> dict[str, Pool]:
        cache, reserved = self._snapshot.cache, Counter[str]()
        for name, queue in self._snapshot.reservations.reserved.items():
            if node := cache.nodes.named(name):
                reserved[queue] += self._offered(node)
        pools = {each.group.queue: Pool() for each in self.gangs.values()}
        for each in cache.queues:
            caps = (each.spec.capability.get(self.resource), self._process_cap(each.name))
            cap = min((amount // UNIT for amount in caps if amount is not None), default=None)
            guarantee = each.spec.guarantee.resource.get(self.resource, 0) // UNIT
            pools[each.name] = Pool(each.rules, cap, guarantee, reserved[each.name])
        return pools

    def held(self, key: Key, status: GangStatus | None) -> int:
        """What a gang has, or is being kept for it."""
        gang, written_off = self.gangs.get(key), self._snapshot.cache.liveness.written_off
        if not gang or not status:
            return 0
        seats = [s for s in status.claims if not s.succeeded and s.node not in written_off]
        if self.resource in BY_RESOURCE and not status.reclaim and not status.switch:
            return sum(len(seat.chips) for seat in seats)
        if self.resource in BY_RESOURCE:
            # A promised seat may be one that it holds already.
            return len({(seat.node, chip) for seat in seats for chip in seat.chips})
        pods = (gang.pods.get(seat.pod_uid or "") for seat in seats)
        holds = ((seat.requests or {}).get(self.resource, 0) // UNIT for seat in seats)
        return sum(pod.requirements.units for pod in pods if pod) + sum(holds)

    def _claimant(self, gang: GangInfo) -> Claimant:
        cache, terms, status = self._snapshot.cache, gang.asked, gang.status
        spares = sum(len(seat.chips) for seat in status.spares)
        done = sum(pod.requirements.units for pod in gang.current if pod.phase == "Succeeded")
        return Claimant(
            key=gang.key,
            queue=gang.group.queue,
            minimum=max(terms.least_units - done, 0),
            full=0 if done and done >= gang.terms.units else terms.units + spares - done,
            used=self.held(gang.key, status),
            priority=priority_of(cache, gang),
            age=age_of(cache, gang),
            step=terms.step_units,
        )

    def _process_cap(self, queue: str) -> int | None:
        """The most that the queue's largest pods could use, if only so many may be bound."""
        found = self._snapshot.cache.queues.named(queue)
        if not found or (left := found.rules.max_processes) is None:
            return None
        jobs = (self.gangs[key].asked for key, c in self.claimants.items() if c.queue == queue)
        total = 0
        for terms in sorted(jobs, key=lambda each: -each.units / max(each.replicas, 1)):
            pods = min(terms.replicas, left)
            total += terms.units * pods // max(terms.replicas, 1)
            left -= pods
        return total * UNIT

    def _capacity(self) -> int:
        return sum(map(self._offered, self._snapshot.cache.our_nodes()))

    @cached_property
    def _our_pods(self) -> set[str]:
        return set().union(*(self.gangs[key].pods for key in self.claimants))

    def _offered(self, node: Node) -> int:
        cache, whole, ours = self._snapshot.cache, self.resource in BY_RESOURCE, self._our_pods
        if node.name in cache.liveness.written_off or (
            whole and node.family.resource != self.resource
        ):
            return 0
        health = self._snapshot.health(node)
        # A node that is silent, or whose data is bad, must not shrink shares and so evict.
        is_open = not node.ready or not (node.cordoned or (health.closed and not health.blind))
        usage = cache.pods.usage(node.name)
        if whole and is_open and not health.unfit_chips and usage.uids <= ours:
            return len(node.inventory)
        pods = usage.pods
        # The chips of a pod that is on its way out are as good as ours.
        others = [pod for pod in pods if pod.uid not in ours and pod.is_live]
        if not whole:
            offered = node.allocatable.get(self.resource, 0) // UNIT if is_open else 0
            taken = sum(
                pod.requirements.units
                for pod in others
                if pod.requirements.resource == self.resource
            )
            return max(offered - taken, 0)
        chips = node.inventory.keys() - health.unfit_chips.keys() if is_open else set()
        chips.update(chip for pod in pods if pod.uid in ours for chip in pod.chips)
        return len(chips.difference(*(pod.chips for pod in others)))


def fair_shares_of(snapshot: Snapshot, resource: str) -> FairShares:
    return snapshot.once(FairShares, resource)


def use_of(snapshot: Snapshot, resource: str) -> Mapping[str, int]:
    """By queue, as the decisions so far leave it. What is being given up no longer counts."""
    return snapshot.derived(_use, resource)


def _use(snapshot: Snapshot, resource: str) -> Counter[str]:
    fair_shares, total = fair_shares_of(snapshot, resource), Counter[str]()
    for key, status in remaining(snapshot).items():
        if gang := fair_shares.gangs.get(key):
            total[gang.group.queue] += fair_shares.held(key, status)
    return total


def _requirements(gang: GangInfo) -> bool:
    """A group with no pods claims nothing, unless it is between two attempts."""
    status = gang.status
    if gang.terms.suspended:
        return False
    if status.phase is not Phase.WAITING:
        return status.phase in _ACTIVE or _is_new(gang) or _is_to_be_sized(gang)
    if status.waiting_since:
        return not status.unplaceable
    between = status.open_incident is not None
    return (
        _is_new(gang)
        or _is_to_be_sized(gang)
        or (between and status.reason in (*_UNTRIED, Reason.BACK_OFF))
    )


def _is_untried(status: GangStatus) -> bool:
    return status.is_unplaced and status.reason in _UNTRIED


def _is_to_be_sized(gang: GangInfo) -> bool:
    """An elastic job's share says how many pods to make, so it claims one before it has any."""
    return _is_untried(gang.status) and gang.terms.elastic is not None


def _is_new(gang: GangInfo) -> bool:
    status = gang.status
    ready = (
        _is_untried(status)
        and has_its_minimum(gang)
        and not (gang.external and gang.external.problem)
    )
    return ready and not status.open_incident
