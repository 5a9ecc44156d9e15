"""Seats on paper, and what Kubernetes' rules and the chips say to one more."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

from piton.api.base import Key
from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.storage import Label
from piton.cluster.snapshot.capacity import Room
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.constraints.pod_affinity import Company, Neighbours, neighbourhood
from piton.placement.constraints.topology_counts import Census
from piton.placement.fit import NOT_SELECTED, fit
from piton.placement.needs import Needs, Objection, Offer
from piton.placement.volumes.mounts import Mounts


class Draft:
    def __init__(
        self, ledger: Ledger, gang: Key, pods: Sequence[Pod], needs: Needs, nodes: Sequence[Node]
    ) -> None:
        self.pods = pods
        self.needs = needs
        # A pod that is bound already is being moved, so its place counts as free.
        leaving = {pod.uid for pod in pods if pod.node}
        self.rooms = {node.name: ledger.room(node, gang, leaving) for node in nodes}
        self.seats: dict[str, Seat] = {}
        """By pod UID."""
        self._origin = (ledger, gang, pods, needs, nodes)
        self._history: list[tuple[Pod, Seat]] = []
        near = ledger.occupants(gang, leaving, neighbourhood(ledger, pods, nodes))
        self._neighbours = Neighbours(ledger.view, pods, near)
        self._census = Census(ledger.view, pods, ledger.occupants(gang, leaving))
        self._mounts = Mounts(ledger, pods, ledger.occupants(gang, leaving))

    @property
    def complete(self) -> bool:
        return len(self.seats) == len(self.pods)

    def classes(self) -> list[list[Pod]]:
        """Pods that could swap places, those with the most chips first."""
        keys = self._neighbours.telling_labels()
        alike: dict[object, list[Pod]] = {}
        for pod in self.pods:
            demand: object = pod.demand
            if pod.demand.mounts:
                demand = pod.demand._replace(mounts=()), self._mounts.likeness(pod)
            likeness = (demand, self._census.likeness(pod), *map(pod.meta.labels.get, keys))
            alike.setdefault(likeness, []).append(pod)
        return sorted(alike.values(), key=lambda pods: -pods[0].demand.units)

    def objections(self, pod: Pod) -> dict[str, Objection]:
        company, terrain = self._neighbours.company_for(pod), self._census.terrain_for(pod)
        objections = {}
        for name, room in self.rooms.items():
            answer = self._ask(pod, company, room)
            if pod.demand.mounts and isinstance(answer, Objection) and answer is not NOT_SELECTED:
                # Freeing a node that its volume cannot reach would not help.
                volumes = self._mounts.choose(pod, room.node)
                answer = volumes if isinstance(volumes, Objection) else answer
            if objection := terrain.objection(room.node) if isinstance(answer, Offer) else answer:
                objections[name] = objection
        return objections

    def unready_claims(self) -> list[str]:
        """What keeps pods off every node."""
        found = self._mounts.unready.values()
        return list(dict.fromkeys(each.text for unready in found for each in unready))

    def _ask(
        self, pod: Pod, company: Company, room: Room, only: Sequence[int] | None = None
    ) -> Offer | Objection:
        """Every rule but spread, which alone can reopen a node."""
        answer = fit(pod.demand, self.needs, room, only)
        if not isinstance(answer, Offer):
            return answer
        return self._shut_out(pod, company, room.node) or answer

    def _shut_out(self, pod: Pod, company: Company, node: Node) -> Objection | None:
        """The rules by which a pod seated elsewhere can close this node."""
        objection = company.objection(node)
        if objection or not pod.demand.mounts:
            return objection
        volumes = self._mounts.choose(pod, node)
        return volumes if isinstance(volumes, Objection) else None

    def _seat(
        self, pod: Pod, room: Room, offer: Offer, annotations: dict[str, str] | None = None
    ) -> None:
        volumes = self._mounts.choose(pod, room.node) if pod.demand.mounts else None
        seat = Seat(
            rank=pod.rank or 0,
            node=room.node.name,
            chips=offer.chips,
            template=offer.template,
            annotations=annotations,
            volumes=volumes if volumes and isinstance(volumes, dict) else None,
            pod_uid=pod.uid,
        )
        self._enter(pod, seat)

    def _enter(self, pod: Pod, seat: Seat) -> None:
        room = self.rooms[seat.node]
        self.seats[pod.uid] = seat
        self._history.append((pod, seat))
        room.seat(pod.demand, seat)
        self._neighbours.add(pod, room.node)
        self._census.add(pod, seat.node)
        if pod.demand.mounts:
            self._mounts.add(pod, room.node, seat.volumes or {})

    def _copy(self) -> Self:
        copy = type(self)(*self._origin)
        copy._mounts.supply.hopeful = self._mounts.supply.hopeful
        for claim, pledge in self._mounts.supply.pledges.items():
            copy._mounts.supply.pledge(claim, pledge)
        for pod, seat in self._history:
            copy._enter(pod, seat)
        return copy

    def _rooms_for(self, pod: Pod) -> Collection[Room]:
        """Pods with a local volume each are a class each, and must not each try every node."""
        if pod.uid in self._mounts.unready:
            return ()
        if not (anchors := self._mounts.anchors(pod)):
            return self.rooms.values()
        return [room for anchor in anchors for room in self._rooms_by_label.get(anchor, ())]

    @cached_property
    def _rooms_by_label(self) -> dict[Label, list[Room]]:
        index: dict[Label, list[Room]] = {}
        for room in self.rooms.values():
            for label in room.node.labels.items():
                index.setdefault(label, []).append(room)
        return index
