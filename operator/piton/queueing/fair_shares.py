"""Each queue's demand, share and use in this cycle, and the order of the waiting gangs."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from itertools import islice

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase, chips_in
from piton.api.quantity import UNIT, Tally, tidy
from piton.api.reasons import Reason
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.memo import Memo
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.leftovers import Leftover
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.admission import age_of, has_its_minimum, priority_of
from piton.queueing.after_eviction import remaining
from piton.queueing.guarantees import guarantees_of
from piton.queueing.share_arithmetic import (
    Claimant,
    Pool,
    job_shares,
    levels,
    queue_shares,
    summed_up,
)
from piton.queueing.waiting_order import waiting_order
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import all_gangs

_ACTIVE = (Phase.STOPPING, Phase.BINDING, Phase.RUNNING)
_TRIED_WITHIN_SECONDS = 10
# Above any PriorityClass.
_FIRST = 2**31
_UNTRIED = ("", Reason.WAITING_FOR_PODS)
_CAPACITY = Memo[tuple[str, frozenset[str], frozenset[str]], Counter[bool]]()
_CLAIMANTS = Memo[Key, tuple[GangInfo, object, Claimant | None]]()


class FairShares:
    """The shares of one resource. They stay fixed for a cycle, whatever is decided in it."""

    def __init__(self, snapshot: Snapshot, resource: str) -> None:
        self._snapshot, self.resource = snapshot, resource
        every = snapshot.once(all_gangs).items()
        self.gangs = {key: each for key, each in every if each.terms.resource == resource}
        self.claimants = dict(self._claimants())
        self._leftovers = charged_leftovers(snapshot, resource)
        self._demanding = [*self.claimants.values(), *_as_claimants(self._leftovers)]

    @cached_property
    def shares(self) -> dict[str, int]:
        """A parent's includes its children's, and so do its demand and its use."""
        return queue_shares(self._capacity(), self.pools, self._demanding)

    @cached_property
    def demands(self) -> Tally[str]:
        demands = Tally[str]()
        for each in self._demanding:
            demands[each.queue] += each.full
        return summed_up(self.pools, demands)

    @cached_property
    def due(self) -> dict[Key, float]:
        """Each job's share, in the fair-share queues."""
        return job_shares(self.shares, self.pools, self._demanding)

    @cached_property
    def has_elastic_jobs(self) -> bool:
        return any(each.step for each in self.claimants.values())

    @cached_property
    def positions(self) -> dict[Key, int]:
        """Each waiting gang's place among those of all queues, from 0 and in that order."""
        waiting = {key for key in self.claimants if self.gangs[key].status.phase not in _ACTIVE}
        order = waiting_order(self.shares, self.pools, self._demanding, waiting)
        return {each.key: number for number, each in enumerate(order)}

    @cached_property
    def waiting_by_queue(self) -> dict[str, list[Key]]:
        waiting: dict[str, list[Key]] = {}
        for key in self.positions:
            waiting.setdefault(self.claimants[key].queue, []).append(key)
        return waiting

    @cached_property
    def lowest_priorities(self) -> dict[tuple[str, str], int]:
        """By queue and user."""
        highest_first = sorted(self.claimants.values(), key=lambda each: -each.priority)
        return {(each.queue, each.user): each.priority for each in highest_first}

    @cached_property
    def provisional_until(self) -> float:
        """Until then shares may shift: a new gang that proves unplaceable claims nothing."""
        new = (self.gangs[key] for key in self.claimants if _is_new(self.gangs[key]))
        made_at = (pod.meta.creation_timestamp for each in new for pod in each.candidates)
        return max(made_at, default=0) + _TRIED_WITHIN_SECONDS

    @cached_property
    def pools(self) -> dict[str, Pool]:
        cache, reserved = self._snapshot.cache, Counter[str]()
        for name, queue in self._snapshot.reservations.reserved.items():
            if node := cache.nodes.named(name):
                reserved[queue] += self._shareable(node)
        pools = {each.group.queue: Pool() for each in self.gangs.values()}
        for each in cache.queues:
            caps = (each.spec.capability.get(self.resource), self._process_cap(each.name))
            cap = min(
                (math.ceil(amount / UNIT) for amount in caps if amount is not None), default=None
            )
            guarantee = self._snapshot.once(guarantees_of, self.resource).get(each.name, 0)
            pools[each.name] = Pool(
                each.rules,
                cap,
                guarantee,
                reserved[each.name],
                deserved=max(each.spec.deserved.get(self.resource, 0), 0) // UNIT,
                above=cache.queues.lineage(each.name)[1:],
                is_parent=bool(cache.queues.children(each.name)),
            )
        return pools

    def levels(self, queue: str) -> tuple[str, ...]:
        return levels(self.pools, queue)

    def held(self, key: Key, status: GangStatus | None) -> float:
        """How much of the resource the gang uses, or has kept for it, with this status."""
        gang, written_off = self.gangs.get(key), self._snapshot.cache.liveness.written_off
        if not gang or not status:
            return 0
        seats = [s for s in status.claims if not s.succeeded and s.node not in written_off]
        if gang.terms.shares_chips:
            return chips_in(seats)
        if self.resource in BY_RESOURCE and not status.reclaim and not status.switch:
            return sum(len(seat.chips) for seat in seats)
        if self.resource in BY_RESOURCE:
            # A seat that a reclaim promises may be one that the gang holds already.
            return len({(seat.node, chip) for seat in seats for chip in seat.chips})
        pods = (gang.pods.get(seat.pod_uid or "") for seat in seats)
        holds = ((seat.requests or {}).get(self.resource, 0) // UNIT for seat in seats)
        return sum(pod.requirements.units for pod in pods if pod) + sum(holds)

    def _claimants(self) -> Iterator[tuple[Key, Claimant]]:
        """Few gangs change from one cycle to the next, so the others' figures are kept."""
        cache = self._snapshot.cache
        known = cache.by_group[_CLAIMANTS]
        rules: object = list(cache.priority_classes), frozenset(cache.liveness.written_off)
        # Compared once, and then by identity: in an outage, thousands of nodes are written off.
        rules = next((each[1] for each in islice(known.values(), 1) if each[1] == rules), rules)
        for key, gang in self.gangs.items():
            old_gang, old_rules, claimant = known.get(key, (None, None, None))
            if old_gang is not gang or old_rules is not rules:
                claimant = self._claimant(gang) if _has_demand(gang) else None
                known[key] = gang, rules, claimant
            if claimant:
                yield key, claimant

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
        """The most that the queue's largest pods could use, under its limit on bound pods."""
        found = self._snapshot.cache.queues.named(queue)
        if not found or (left := found.rules.max_processes) is None:
            return None
        lineage = self._snapshot.cache.queues.lineage
        jobs = (self.gangs[k].asked for k, c in self.claimants.items() if queue in lineage(c.queue))
        total: float = 0
        for terms in sorted(jobs, key=lambda each: -each.units / max(each.replicas, 1)):
            pods = min(terms.replicas, left)
            total += terms.units * pods / max(terms.replicas, 1)
            left -= pods
        return math.ceil(tidy(total)) * UNIT

    @cached_property
    def _our_pods(self) -> set[str]:
        leftovers = {each.pod.uid for each in self._leftovers}
        # A check is brief, and must not shrink the shares, which could evict a job.
        checks = (key for key, gang in self.gangs.items() if gang.group.is_check)
        return leftovers.union(*(self.gangs[key].pods for key in (*self.claimants, *checks)))

    def _capacity(self) -> int:
        """What the queues divide. In a burst of jobs that must wait, it stays the same."""
        cache = self._snapshot.cache
        bound = cache.of_occupancy.call(_bound_pods, cache) & self._our_pods
        known, key = (
            cache.of_occupancy[_CAPACITY],
            (self.resource, bound, frozenset(cache.liveness.written_off)),
        )
        if key not in known:
            known[key] = Counter()
            for node in cache.our_nodes():
                known[key][node.is_shared] += self._shareable(node)
        if not (chips := known[key])[True]:
            return chips[False]
        # Shared chips are of no use to the other jobs, and the reverse, so spare ones do not count.
        wanted = Tally[bool]()
        for each in self._demanding:
            gang = self.gangs.get(each.key)
            wanted[bool(gang and gang.terms.shares_chips)] += each.full
        return sum(min(chips[kind], math.ceil(tidy(wanted[kind]))) for kind in (False, True))

    def _shareable(self, node: Node) -> int:
        """How much of the resource the node adds to what the queues divide."""
        cache, whole, ours = self._snapshot.cache, self.resource in BY_RESOURCE, self._our_pods
        is_other_family = whole and node.family.resource != self.resource
        if is_other_family or node.name in cache.liveness.written_off:
            return 0
        health = self._snapshot.health(node)
        # A node that is silent, or whose data is bad, must not shrink shares and so evict.
        is_open = not node.ready or not (node.cordoned or (health.closed and not health.blind))
        usage = cache.pods.usage(node.name)
        if whole and is_open and not health.unfit_chips and usage.uids <= ours:
            return len(node.inventory)
        # The chips of a pod that is terminating count as free.
        others = [pod for pod in usage.pods if pod.uid not in ours and pod.is_live]
        if not whole:
            allocatable = node.allocatable.get(self.resource, 0) // UNIT if is_open else 0
            asked = (pod.requirements for pod in others)
            taken = sum(each.units for each in asked if each.resource == self.resource)
            return max(allocatable - int(taken), 0)
        chips = node.inventory.keys() - health.unfit_chips.keys() if is_open else set()
        chips.update(chip for pod in usage.pods if pod.uid in ours for chip in pod.chips)
        return len(chips.difference(*(pod.chips for pod in others)))


def fair_shares_of(snapshot: Snapshot, resource: str) -> FairShares:
    return snapshot.once(FairShares, resource)


def use_of(snapshot: Snapshot, resource: str) -> Mapping[str, float]:
    """Each queue's use after the cycle's decisions so far, less what victims are giving up."""
    return snapshot.derived(_use, resource)


def _use(snapshot: Snapshot, resource: str) -> Tally[str]:
    fair_shares, total = fair_shares_of(snapshot, resource), Tally[str]()
    for key, status in remaining(snapshot).items():
        if gang := fair_shares.gangs.get(key):
            known = fair_shares.claimants.get(key) if status is gang.status else None
            total[gang.group.queue] += known.used if known else fair_shares.held(key, status)
    for each in charged_leftovers(snapshot, resource):
        total[each.queue] += each.pod.requirements.units
    return summed_up(fair_shares.pools, total)


def charged_leftovers(snapshot: Snapshot, resource: str) -> list[Leftover]:
    """Those that count in a queue's use of the resource. A terminating pod is in no share."""
    known = (each for each in snapshot.leftovers if snapshot.cache.queues.named(each.queue))
    return [e for e in known if e.pod.is_live and e.pod.requirements.resource == resource]


def _as_claimants(leftovers: Iterable[Leftover]) -> list[Claimant]:
    """What has ended cannot be preempted, so it comes first in its user's part of the share."""
    held = Tally[tuple[Key, str]]()
    for each in leftovers:
        held[each.group, each.queue] += each.pod.requirements.units
    return [Claimant(key, queue, n, n, n, priority=_FIRST) for (key, queue), n in held.items()]


def _bound_pods(cache: ClusterCache) -> frozenset[str]:
    return frozenset(pod.uid for pod in cache.pods if pod.occupies_node)


def _has_demand(gang: GangInfo) -> bool:
    """A group with no pods claims nothing, unless it is elastic or between two attempts."""
    status = gang.status
    if gang.terms.suspended or gang.group.is_check:
        return False
    if status.phase is Phase.WAITING:
        if status.is_checking:
            return True
        if status.waiting_since:
            return not status.unplaceable
        if status.open_incident and status.reason in (*_UNTRIED, Reason.BACK_OFF):
            return True
    # An elastic job's share says how many pods to make, so it claims one before it has any.
    is_to_be_sized = _is_untried(status) and gang.terms.elastic is not None
    return status.phase in _ACTIVE or is_to_be_sized or _is_new(gang)


def _is_untried(status: GangStatus) -> bool:
    return status.is_unplaced and status.reason in _UNTRIED


def _is_new(gang: GangInfo) -> bool:
    """Whether the gang has its pods, and placing them has yet to be tried."""
    is_blocked = gang.status.open_incident or (gang.external and gang.external.problem)
    return _is_untried(gang.status) and not is_blocked and has_its_minimum(gang)
