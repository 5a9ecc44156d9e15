"""Who has which chip. Derived afresh for each round of decisions, never kept as a counter."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key
from piton.api.gang import GangStatus, Phase, Seat
from piton.api.quantity import UNIT
from piton.model.actions import Plan
from piton.model.demand import Demand, HostPort
from piton.model.health import Health
from piton.model.node import Node
from piton.model.pod import Pod
from piton.model.view import View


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
    held: set[int] = field(default_factory=set)
    """Kept for another gang through its restart."""
    withheld: set[int] = field(default_factory=set)
    """Not on the device plugin's free list, for no reason that we know."""
    opaque_pod: str = ""
    """A pod that has chips here and does not say which."""
    stuck_pods: dict[int, str] = field(default_factory=dict)
    """By chip count: a pod that the device plugin should have taken up long ago."""

    def take(self, demand: Demand, chips: Iterable[int]) -> None:
        self.requested.update(dict(demand.requests), pods=UNIT)
        self.ports.extend(demand.ports)
        self.used.update(chips)


class Ledger:
    def __init__(self, view: View, now: float) -> None:
        self.view = view
        self.now = now
        self._health: dict[str, Health] = {}
        self._decided: dict[Key, Plan] = {}

    def health(self, node: Node) -> Health:
        if node.name not in self._health:
            self._health[node.name] = self.view.health(node, self.now)
        return self._health[node.name]

    def record(self, gang: Key, plan: Plan) -> None:
        """Make a plan count for the gangs that are decided after it."""
        self._decided[gang] = plan
        if plan.stages:
            for derived in ("_claims_by_node", "_binds_in_flight"):
                self.__dict__.pop(derived, None)

    def room(self, node: Node, gang: Key) -> Room:
        """The node without this gang's own claims, which are the gang's to use."""
        room = Room(node, self.health(node))
        overdue = self.now - self.view.settings.bind_timeout_seconds
        for pod in self.view.pods.on_node(node.name):
            if pod.occupies_node:
                room.take(pod.demand, pod.chips)
                if len(pod.chips) < pod.demand.chips:
                    room.opaque_pod = str(pod.meta.key)
                whole_node = pod.demand.chips == len(node.inventory)
                if pod.awaits_device_plugin and not whole_node and pod.placed_at < overdue:
                    room.stuck_pods[pod.demand.chips] = str(pod.meta.key)
        ours: set[int] = set()
        for claim in self._claims_by_node.get(node.name, ()):
            if claim.gang == gang:
                ours.update(claim.seat.chips)
            elif claim.pod:
                room.take(claim.pod.demand, claim.seat.chips)
            else:
                room.held.update(claim.seat.chips)
        if room.health.listed_free is not None:
            explained = room.used | ours | self.view.pods.just_released(node.name, self.now)
            room.withheld = node.inventory.keys() - room.health.listed_free - explained
        return room

    def occupants(self, gang: Key) -> Iterator[tuple[Pod, str]]:
        """Every pod that is on a node or, unless it is this gang's, has a seat on one."""
        yield from ((pod, pod.node) for pod in self.view.pods if pod.occupies_node)
        for node, claims in self._claims_by_node.items():
            yield from ((claim.pod, node) for claim in claims if claim.pod and claim.gang != gang)

    @cached_property
    def total_chips(self) -> int:
        return sum(
            max(len(node.inventory), node.allocatable.get(names.ASCEND_910, 0) // UNIT)
            for node in self.view.nodes
        )

    def claimed_pods(self) -> Iterator[tuple[Key, Pod]]:
        """Pods that have a seat and are not bound yet, with their gang."""
        for claims in self._claims_by_node.values():
            yield from ((claim.gang, claim.pod) for claim in claims if claim.pod)

    def bind_in_flight(self, node: str, chips: int) -> bool:
        return (node, chips) in self._binds_in_flight

    @cached_property
    def _binds_in_flight(self) -> set[tuple[str, int]]:
        plans = (self.view.in_flight | self._decided).values()
        return {(bind.node, bind.chips) for plan in plans for bind in plan.binds}

    @cached_property
    def _claims_by_node(self) -> dict[str, list[Claim]]:
        claims: dict[str, list[Claim]] = {}
        for group in self.view.groups:
            key = group.meta.key
            decided = self._decided.get(key)
            status = decided.gang if decided and decided.gang else self.view.gang_status(key)
            for claim in self._claims(key, status) if status else ():
                claims.setdefault(claim.seat.node, []).append(claim)
        return claims

    def _claims(self, gang: Key, status: GangStatus) -> Iterator[Claim]:
        if status.phase in (Phase.SUCCEEDED, Phase.FAILED):
            return
        pods = self.view.pods.of_group(gang)
        for seat in status.seats:
            if seat.pod_uid is None:
                yield Claim(gang, seat, None)
            elif (pod := pods.get(seat.pod_uid)) and not pod.node:
                yield Claim(gang, seat, pod)
