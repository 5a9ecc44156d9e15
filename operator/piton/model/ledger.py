"""Who has which chip. Derived afresh for each round of decisions, never kept as a counter."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import Cause, GangStatus, Incident, Phase, Seat
from piton.api.quantity import UNIT
from piton.model.actions import Plan, earliest
from piton.model.chips import Family
from piton.model.demand import Demand, HostPort
from piton.model.health import Health
from piton.model.node import Node
from piton.model.pod import Pod
from piton.model.slices import TEMPLATES, Slice
from piton.model.view import View

_LINK_SUSPICION_SECONDS = 20


class Claim(NamedTuple):
    """A seat that no bound pod fills yet."""

    gang: Key
    seat: Seat
    pod: Pod | None


@dataclass
class Room:
    """One node as one gang sees it. Placement seats pods in it tentatively."""

    node: Node
    health: Health
    requested: Counter[str] = field(default_factory=Counter)
    ports: list[HostPort] = field(default_factory=list)
    used: set[int] = field(default_factory=set)
    slices: dict[int, list[Slice]] = field(default_factory=dict)
    held: set[int] = field(default_factory=set)
    """Kept for another gang through its restart, or as its warm spare."""
    is_spare: bool = False
    fence: str = ""
    """Why the gang's pods with devices may not land here. Completes "3 nodes ..."."""
    withheld: set[int] = field(default_factory=set)
    """Not on the device plugin's free list, for no reason that we know."""
    opaque_pod: str = ""
    """A pod that has chips here and does not say which."""
    stuck_pods: dict[int, str] = field(default_factory=dict)
    """By chip count: a pod that the device plugin should have taken up long ago."""

    def take(self, demand: Demand, chips: Iterable[int], part: Slice | None = None) -> None:
        self.requested.update(dict(demand.requests), pods=UNIT)
        self.ports.extend(demand.ports)
        for chip in chips:
            if part:
                self.slices.setdefault(chip, []).append(part)
            else:
                self.used.add(chip)

    def seat(self, demand: Demand, seat: Seat) -> None:
        self.take(demand, seat.chips, Slice(TEMPLATES[seat.template]) if seat.template else None)

    def admit(self, pod: Pod, overdue: float) -> None:
        self.take(pod.demand, pod.chips, pod.slice)
        if len(pod.chips) < (pod.demand.chips or bool(pod.demand.wish)):
            self.opaque_pod = str(pod.meta.key)
        whole_node = pod.demand.chips == len(self.node.inventory)
        if pod.awaits_device_plugin and not whole_node and pod.placed_at < overdue:
            self.stuck_pods[pod.demand.units] = str(pod.meta.key)

    def hold(self, seat: Seat, *, counted_already: bool) -> None:
        if not seat.template:
            self.held.update(seat.chips)
        elif not counted_already:
            self.slices.setdefault(seat.chips[0], []).append(Slice(TEMPLATES[seat.template]))
        self.is_spare |= seat.rank == Seat.NO_RANK
        if not counted_already:
            self.requested.update(seat.requests or {})


def suspect_until(incident: Incident) -> float | None:
    """The plugin takes 20 s to mind a link that is down. ClusterD's blame must bridge them."""
    blamed = incident.cause is Cause.RELATION_FAULT
    return incident.detected_at + _LINK_SUSPICION_SECONDS if blamed else None


class Ledger:
    def __init__(self, view: View, now: float) -> None:
        self.view = view
        self.now = now
        self.valid_until: float | None = None
        """When a room that was looked at will change with no event to say so."""
        self._health: dict[str, Health] = {}
        self._decided: dict[Key, Plan] = {}

    def health(self, node: Node) -> Health:
        if node.name not in self._health:
            health = self.view.health(node, self.now)
            if health.flickering_chips and node.name in self._blamed_for_links:
                unlinked = {**health.flickering_chips, **health.unlinked_chips}
                health = replace(health, unlinked_chips=unlinked)
            self._health[node.name] = health
        return self._health[node.name]

    def record(self, gang: Key, plan: Plan) -> None:
        """Make a plan count for the gangs that are decided after it."""
        self._decided[gang] = plan
        if plan.stages:
            for derived in ("_claims_by_node", "_binds_in_flight"):
                self.__dict__.pop(derived, None)

    def room(self, node: Node, gang: Key, leaving: Container[str] = ()) -> Room:
        """The node without this gang's claims and `leaving` pods, which are the gang's to use."""
        room = Room(node, self.health(node))
        overdue = self.now - self.view.settings.bind_timeout_seconds
        ours: set[int] = set()
        present = [pod for pod in self.view.pods.on_node(node.name) if pod.occupies_node]
        for pod in present:
            if pod.uid in leaving:
                ours.update(pod.chips)
            else:
                room.admit(pod, overdue)
        for claim in self._claims_by_node.get(node.name, ()):
            if claim.gang == gang:
                ours.update(claim.seat.chips)
            elif claim.pod:
                room.seat(claim.pod.demand, claim.seat)
            else:
                still_there = any(
                    (p.group, p.rank) == (claim.gang, claim.seat.rank) for p in present
                )
                room.hold(claim.seat, counted_already=still_there)
        if room.health.listed_free is not None:
            unlisted = node.inventory.keys() - room.health.listed_free - room.used - ours
            excused = self.view.pods.just_released(node.name, self.now)
            room.withheld = unlisted - excused.keys()
            self.valid_until = earliest(self.valid_until, *map(excused.get, unlisted))
        return room

    def occupants(self, gang: Key, leaving: Container[str] = ()) -> Iterator[tuple[Pod, str]]:
        """Every pod that is on a node or, unless it is this gang's, has a seat on one."""
        for pod in self.view.pods:
            if pod.occupies_node and pod.uid not in leaving:
                yield pod, pod.node
        for node, claims in self._claims_by_node.items():
            yield from ((claim.pod, node) for claim in claims if claim.pod and claim.gang != gang)

    def status_of(self, gang: Key) -> GangStatus | None:
        decided = self._decided.get(gang)
        return decided.gang if decided and decided.gang else self.view.gang_status(gang)

    @cached_property
    def _blamed_for_links(self) -> set[str | None]:
        incidents = (each for gang in self.view.gangs for each in gang.status.incidents[-1:])
        return {each.node for each in incidents if (suspect_until(each) or 0) > self.now}

    @cached_property
    def total_chips(self) -> Counter[Family]:
        totals: Counter[Family] = Counter()
        for node in self.view.nodes:
            offered = node.allocatable.get(node.family.resource, 0) // UNIT
            totals[node.family] += max(len(node.inventory), offered)
        return totals

    def claimed_pods(self) -> Iterator[tuple[Key, Pod]]:
        """Pods that have a seat and are not bound yet, with their gang."""
        for claims in self._claims_by_node.values():
            yield from ((claim.gang, claim.pod) for claim in claims if claim.pod)

    def bind_in_flight(self, node: str, line: int) -> bool:
        return (node, line) in self._binds_in_flight

    @cached_property
    def _binds_in_flight(self) -> set[tuple[str, int]]:
        plans = (self.view.in_flight | self._decided).values()
        return {(bind.node, bind.line) for plan in plans for bind in plan.binds}

    @cached_property
    def _claims_by_node(self) -> dict[str, list[Claim]]:
        claims: dict[str, list[Claim]] = {}
        # A plan whose group was deleted under it may still have binds on their way.
        for key in {group.meta.key for group in self.view.groups} | self.view.in_flight.keys():
            status = self.status_of(key)
            for claim in self._claims(key, status) if status else ():
                claims.setdefault(claim.seat.node, []).append(claim)
        return claims

    def _claims(self, gang: Key, status: GangStatus) -> Iterator[Claim]:
        if status.phase in (Phase.SUCCEEDED, Phase.FAILED):
            return
        pods = self.view.pods.of_group(gang)
        for seat in status.claims:
            if seat.pod_uid is None:
                yield Claim(gang, seat, None)
            elif (pod := pods.get(seat.pod_uid)) and not pod.node:
                yield Claim(gang, seat, pod)
