"""Who has which chip. Derived afresh from the cache for each cycle, never kept as a counter."""

from collections import Counter
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence, Set
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, TypeVar, TypeVarTuple

from piton.api.base import Key
from piton.api.causes import Cause
from piton.api.gang import GangStatus, Incident, Seat
from piton.api.quantity import UNIT
from piton.cluster.actions import Plan, earliest
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.gang_index import is_active
from piton.cluster.cache.memo import Memo, Memos
from piton.cluster.hardware.families import Family
from piton.cluster.health.assessment import Health
from piton.cluster.objects.node import Node
from piton.cluster.objects.node_usage import NodeUsage
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.capacity import FOR_A_SERVICE, NodeCapacity
from piton.cluster.snapshot.leftovers import Leftover, leftovers_in
from piton.cluster.snapshot.reservations import NodeReservations, job_name

_LINK_SUSPICION_SECONDS = 20
_T = TypeVar("_T")
_Args = TypeVarTuple("_Args")


class SeatClaim(NamedTuple):
    """A seat that no bound pod fills yet."""

    gang: Key
    seat: Seat
    pod: Pod | None
    promised: bool = False
    service: str | None = None
    """Set if the gang is gone, and the seat is kept for another instance of its service."""


_UNFILLED = Memo[Key, tuple[GangStatus, int, list[SeatClaim]]]()
"""By group: its status, the version of its pods, and what follows from them."""


def suspect_until(incident: Incident) -> float | None:
    """Until when to trust ClusterD's blame of a node: the plugin reports a link down 20 s late."""
    blamed = incident.cause is Cause.RELATION_FAULT
    return incident.detected_at + _LINK_SUSPICION_SECONDS if blamed else None


def takes_spares(status: GangStatus | None) -> bool:
    """Whether the gang is recovering, or has to move off slow or faulty hardware."""
    must_move = status and status.seats and (status.unhandled_fault or status.switch)
    return bool(must_move or (status and status.is_interrupted))


class Snapshot:
    def __init__(
        self,
        cache: ClusterCache,
        now: float,
        *,
        rebalancing: bool = False,
        healths: Mapping[str, Health] | None = None,
        lasting: Memos | None = None,
    ) -> None:
        """`healths` overrides what those nodes report, for a simulation."""
        self.cache = cache
        self.settings = cache.settings
        self.now = now
        self.rebalancing = rebalancing
        """Jobs may be moved to make room. The first plan that moves one turns this off."""
        self.actual = self
        """In a snapshot from `supposing`: the snapshot of the real cluster."""
        self.gone: Set[str] = frozenset()
        """In a snapshot from `supposing`: the UIDs of the pods that count as gone."""
        self.after_checks = False
        """In a snapshot of the far future: no node is closed for a check, and no seat is vacant."""
        self.valid_until: float | None = None
        """The first time at which a capacity that was read will change without an event."""
        self.lasting = lasting or Memos()
        """Derived values that the scheduler keeps up to date from one cycle to the next."""
        self.parked: set[Key] = set()
        """Waiting gangs that the scheduler knows cannot start, so that they need no search."""
        self.muted: set[Key] = set()
        """Waiting gangs whose turn to update the numbers in their message has not come."""
        self._health = dict(healths or {})
        self._decided: dict[Key, Plan] = {}
        self._supposed: Mapping[Key, GangStatus] = {}
        self._reserved: Mapping[str, str] | None = None
        self._for_the_cycle = Memos()
        self._until_changed = Memos()
        self._reservations: NodeReservations | None = None
        self._seat_claims: dict[str, list[SeatClaim]] | None = None
        self._active: dict[Key, GangStatus] | None = None
        self._binds_in_flight: set[tuple[str, int]] | None = None
        self._candidates: dict[tuple[int, frozenset[str]], list[Node]] = {}

    def once(self, derive: Callable[["Snapshot", *_Args], _T], *args: *_Args) -> _T:
        """Compute `derive` at most once in a cycle, whatever is decided in it."""
        return self._for_the_cycle.call(derive, self.actual, *args)

    def derived(self, derive: Callable[["Snapshot", *_Args], _T], *args: *_Args) -> _T:
        """Compute `derive` again only after a decision that takes or frees room."""
        return self._until_changed.call(derive, self, *args)

    def supposing(
        self, statuses: Mapping[Key, GangStatus], gone: Set[str], *, reserving_anew: bool = False
    ) -> "Snapshot":
        """The cluster as it would be with these Gangs, and without these pods."""
        other = Snapshot(self.cache, self.now)
        other.actual, other._health, other._decided = self.actual, self._health, self._decided
        other._for_the_cycle = self._for_the_cycle
        other._reserved = None if reserving_anew else self.reservations.reserved
        other._supposed, other.gone = {**self._supposed, **statuses}, self.gone | gone
        return other

    def close(self) -> None:
        """Break the reference cycles, which would otherwise wait for a full garbage collection."""
        self._for_the_cycle.clear()
        self._forget_capacity()
        del self.actual

    def look_again_at(self, when: float | None) -> None:
        if when is not None and when > self.now:
            self.valid_until = earliest(self.valid_until, when)

    def health(self, node: Node) -> Health:
        if node.name not in self._health:
            health = self.cache.health(node, self.now)
            if health.flickering_chips and node.name in self._blamed_for_links:
                unlinked = {**health.flickering_chips, **health.unlinked_chips}
                health = replace(health, unlinked_chips=unlinked)
            self._health[node.name] = health
        return self._health[node.name]

    def record(self, gang: Key, plan: Plan) -> None:
        """Make a plan count for the gangs that are decided after it."""
        before = self.status_of(gang)
        self._decided[gang] = plan
        if plan.binds:
            self._binds_in_flight = None
        if plan.stages and _footprint(before) != _footprint(plan.gang):
            self._forget_capacity()
            if self._active is not None and plan.gang and is_active(plan.gang):
                self._active = self._active | {gang: plan.gang}
            else:
                self._active = None

    def _forget_capacity(self) -> None:
        self._until_changed.clear()
        self._reservations = self._seat_claims = None

    def capacity(self, node: Node, gang: Key, leaving: Container[str] = ()) -> NodeCapacity:
        """The node without this gang's claims and `leaving` pods, which are the gang's to use."""
        whole, health = self.cache.pods.usage(node.name), self.health(node)
        staying = self._staying(whole, leaving)
        capacity = NodeCapacity(
            node,
            health,
            requested=staying.requested.copy(),
            ports=list(staying.ports),
            used=set(staying.used),
            slices={chip: list(parts) for chip, parts in staying.slices.items()},
            shares={chip: list(booked) for chip, booked in staying.shares.items()},
            pod_with_unknown_chips=staying.pod_with_unknown_chips,
        )
        overdue = self.now - self.settings.bind_timeout_seconds
        for pod in staying.awaiting_plugin:
            if pod.placed_at < overdue and pod.requirements.chips != len(node.inventory):
                capacity.stuck_pods[pod.requirements.units] = str(pod.meta.key)
        ours = set() if staying is whole else {*whole.used, *whole.slices, *whole.shares}
        ours -= staying.used
        promised_to = None
        for claim in self.claims_on(node.name):
            if self._is_for(claim, gang):
                ours.update(claim.seat.chips)
            elif claim.seat.rank == Seat.NO_RANK and self._overrides_spares(gang, node):
                continue
            elif claim.pod:
                capacity.seat(claim.pod.requirements, claim.seat)
            else:
                ranks_here = ((p.group, p.rank) for p in whole.pods if p.uid not in self.gone)
                still_there = (claim.gang, claim.seat.rank) in ranks_here
                if claim.service or ((theirs := self.active.get(claim.gang)) and theirs.service):
                    capacity.why_held = FOR_A_SERVICE
                capacity.hold(claim.seat, counted_already=still_there)
                promised_to = claim.gang if claim.promised else promised_to
        # A reservation keeps out newcomers, but not a gang that already has a seat on the node.
        if not (ours and self._sits_on(gang, node)):
            capacity.reservation = self.reservations.obstacle(node, gang)
        if promised_to and capacity.held >= node.inventory.keys():
            capacity.reservation = f"held for job {job_name(self.cache, promised_to)}"
        # A shared chip leaves the plugin's list when it is full, and the books know that sooner.
        listed = None if node.is_shared else health.listed_free
        if listed is not None and (
            unlisted := node.inventory.keys() - listed - capacity.used - ours
        ):
            excused = self.cache.pods.just_released(node.name, self.now)
            capacity.withheld = unlisted - excused.keys()
            self.valid_until = earliest(self.valid_until, *map(excused.get, unlisted))
        return capacity

    def nodes_with_idle(self, chips: int, leaving: Set[str] = frozenset()) -> list[Node]:
        """The nodes that may have this many idle chips, by name: a cheap first filter."""
        key = chips, frozenset(leaving)
        if key not in self._candidates:
            idle = self.cache.of_occupancy.call(_idle_chips, self)
            freed = self._nodes_under(self.gone | leaving)
            self._candidates[key] = [n for n, free in idle if free >= chips or n.name in freed]
        return self._candidates[key]

    def claimed_chips(self) -> dict[str, int]:
        """By node: how many chips belong to seats that no bound pod fills yet."""
        claims = self._claims_by_node().items()
        return {node: len({chip for c in each for chip in c.seat.chips}) for node, each in claims}

    def kept_by_node(self) -> dict[str, object]:
        """By node, what other gangs' records take from it, to compare with another snapshot."""
        claims, reservations = self._claims_by_node(), self.reservations
        suspect = dict.fromkeys(filter(None, self._blamed_for_links), True)
        kinds = claims, reservations.earmarked, reservations.reserved, suspect
        return {node: [kind.get(node) for kind in kinds] for each in kinds for node in each}

    def claims_on(self, node: str) -> Sequence[SeatClaim]:
        return self._claims_by_node().get(node, ())

    def _nodes_under(self, uids: Set[str]) -> set[str | None]:
        by_pod = self.cache.of_occupancy.call(_nodes_by_pod, self) if uids else {}
        return set(map(by_pod.get, uids))

    def _staying(self, usage: NodeUsage, leaving: Container[str]) -> NodeUsage:
        going = {uid for uid in usage.uids if uid in leaving or uid in self.gone}
        return NodeUsage(pod for pod in usage.pods if pod.uid not in going) if going else usage

    def occupants(
        self, gang: Key, leaving: Container[str] = (), nodes: Collection[str] | None = None
    ) -> Iterator[tuple[Pod, str]]:
        """Every pod that is on one of the nodes or, unless it is this gang's, has a seat on one."""
        pods, claims = self.cache.pods, self._claims_by_node()
        for pod in pods if nodes is None else (pod for n in nodes for pod in pods.on_node(n)):
            if pod.occupies_node and pod.uid not in leaving and pod.uid not in self.gone:
                yield pod, pod.node
        for node in claims if nodes is None else nodes:
            yield from ((c.pod, node) for c in claims.get(node, ()) if c.pod and c.gang != gang)

    def status_of(self, gang: Key) -> GangStatus | None:
        if gang in self._supposed:
            return self._supposed[gang]
        decided = self._decided.get(gang)
        return decided.gang if decided and decided.gang else self.cache.gang_status(gang)

    @property
    def statuses(self) -> dict[Key, GangStatus]:
        """Every gang that has not ended, for a report. A decision should read `active`."""
        return self.derived(_all_statuses)

    @property
    def active(self) -> dict[Key, GangStatus]:
        """The gangs that matter to others. Only their `_footprint` is sure to be current."""
        if self._active is None:
            self._active = self._read_active()
        return self._active

    def _read_active(self) -> dict[Key, GangStatus]:
        if self.actual is not self:
            supposed = self.actual.active | dict(self._supposed)
            return {key: status for key, status in supposed.items() if is_active(status)}
        cache = self.cache
        # A plan whose group was deleted under it may still have binds on their way.
        in_flight = cache.in_flight.items()
        keys = {
            *filter(cache.groups.get, cache.gangs.active | self._decided.keys()),
            *(key for key, plan in in_flight if not plan.gang or is_active(plan.gang)),
        }
        found = ((key, self.status_of(key)) for key in sorted(keys))
        return {
            key: status if cache.should_run(key) else _only_binds(status)
            for key, status in found
            if status and is_active(status)
        }

    @property
    def leftovers(self) -> list[Leftover]:
        every = self._for_the_cycle.call(leftovers_in, self.cache)
        return [each for each in every if each.pod.uid not in self.gone] if self.gone else every

    @property
    def reservations(self) -> NodeReservations:
        if self._reservations is None:
            self._reservations = NodeReservations(
                self.cache,
                self.active,
                self.health,
                self.gone,
                self._reserved,
                after_checks=self.after_checks,
            )
        return self._reservations

    def _is_for(self, claim: SeatClaim, gang: Key) -> bool:
        """Whether the gang may use the seat: its own, another revision's, or one lent to checks."""
        if claim.gang == gang:
            return True
        if claim.service:
            pod = next(iter(self.cache.pods.of_group(gang).values()), None)
            service = pod and pod.instance and pod.instance.service
            return (gang.namespace, service) == (claim.gang.namespace, claim.service)
        theirs = self.active.get(claim.gang)
        if theirs and theirs.is_checking:
            return self.reservations.is_check(gang)
        if claim.pod or not theirs or not theirs.vacated_at:
            return False
        own = self.status_of(gang) if claim.gang.namespace == gang.namespace else None
        return own is not None and own.workload == theirs.workload

    def _overrides_spares(self, gang: Key, node: Node) -> bool:
        """Any recovery beats another gang's idle spare. That gang then looks for a new one."""
        seats = (claim.seat for claim in self.claims_on(node.name) if claim.gang == gang)
        return takes_spares(self.status_of(gang)) or any(s.rank != Seat.NO_RANK for s in seats)

    def _sits_on(self, gang: Key, node: Node) -> bool:
        return any(self._is_for(claim, gang) for claim in self.claims_on(node.name))

    @cached_property
    def _blamed_for_links(self) -> set[str | None]:
        gangs = filter(None, map(self.cache.gangs.get, self.cache.gangs.active))
        incidents = (each for gang in gangs for each in gang.status.incidents[-1:])
        return {each.node for each in incidents if (suspect_until(each) or 0) > self.now}

    @property
    def total_chips(self) -> Counter[Family]:
        return self.cache.of_occupancy.call(_total_chips, self.cache)

    def bind_in_flight(self, node: str, size_class: int) -> bool:
        if self._binds_in_flight is None:
            plans = (self.cache.in_flight | self._decided).values()
            self._binds_in_flight = {
                (bind.node, bind.size_class) for plan in plans for bind in plan.binds
            }
        return (node, size_class) in self._binds_in_flight

    def _claims_by_node(self) -> dict[str, list[SeatClaim]]:
        if self._seat_claims is None:
            claims: dict[str, list[SeatClaim]] = {}
            for key, status in self.active.items():
                for claim in self._claims(key, status):
                    claims.setdefault(claim.seat.node, []).append(claim)
            for each in () if self.after_checks else self.cache.vacancies:
                for seat in each.seats:
                    vacant = SeatClaim(each.gang, seat, None, service=each.status.service)
                    claims.setdefault(seat.node, []).append(vacant)
            self._seat_claims = claims
        return self._seat_claims

    def _claims(self, gang: Key, status: GangStatus) -> Iterator[SeatClaim]:
        yield from _unfilled_seats(self.cache, gang, status)
        for victim in status.reclaim.victims if status.reclaim else ():
            # Hold the victim's destination until it has recorded those seats in its own Gang.
            if (theirs := self.active.get(victim.gang)) and theirs.attempt == victim.attempt:
                yield from (SeatClaim(victim.gang, seat, None) for seat in victim.destination)


def _unfilled_seats(cache: ClusterCache, gang: Key, status: GangStatus) -> list[SeatClaim]:
    """Remembered, as every cycle would otherwise read each seat of the cluster to find none."""
    version, known = cache.pods.version_of(gang), cache.by_group[_UNFILLED].get(gang)
    if known and known[0] is status and known[1] == version:
        return known[2]
    pods, claims = cache.pods.of_group(gang), []
    for seat in status.claims:
        if seat.pod_uid is None:
            claims.append(SeatClaim(gang, seat, None, bool(status.reclaim or status.check)))
        elif (pod := pods.get(seat.pod_uid)) and not pod.node:
            claims.append(SeatClaim(gang, seat, pod))
    # Only a change of the Gang drops the entry, so one that is gone must get none.
    if (stored := cache.gangs.get(gang)) and stored.status is status:
        cache.by_group[_UNFILLED][gang] = status, version, claims
    return claims


def _all_statuses(snapshot: Snapshot) -> dict[Key, GangStatus]:
    keys = sorted(group.meta.key for group in snapshot.cache.groups)
    found = ((key, snapshot.status_of(key)) for key in keys)
    return {key: status for key, status in found if status and not status.is_over} | snapshot.active


def _total_chips(cache: ClusterCache) -> Counter[Family]:
    totals: Counter[Family] = Counter()
    for node in cache.our_nodes():
        allocatable = node.allocatable.get(node.family.resource, 0) // UNIT
        totals[node.family] += max(len(node.inventory), allocatable)
    return totals


def _idle_chips(snapshot: Snapshot) -> list[tuple[Node, int]]:
    usage = snapshot.cache.pods.usage
    nodes = sorted(snapshot.cache.our_nodes(), key=lambda node: node.name)
    return [
        (node, 0 if node.is_shared else len(node.inventory.keys() - usage(node.name).used))
        for node in nodes
    ]


def _nodes_by_pod(snapshot: Snapshot) -> dict[str, str]:
    return {pod.uid: pod.node for pod in snapshot.cache.pods if pod.occupies_node}


def _only_binds(status: GangStatus) -> GangStatus:
    """For a gang that is no longer decided, whose holds and earmarks would otherwise never end."""
    seats = tuple(seat for seat in status.claims if seat.pod_uid)
    return GangStatus(phase=status.phase, attempt=status.attempt, seats=seats)


def _footprint(status: GangStatus | None) -> object:
    """Everything about a gang that the values in `Snapshot.derived` can depend on."""
    if not status or not is_active(status):
        return None
    held = status.claims, status.earmarks, status.reclaim, status.leftovers
    times = status.held, status.clear_at, status.earmarked_at
    return held, times, status.phase, status.attempt, status.rolling, status.vacated_at
