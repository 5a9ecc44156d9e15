"""One greedy try at seating a gang, on paper."""

import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import Seat
from piton.model.ledger import Ledger, Room
from piton.model.node import Node
from piton.model.pod import Pod
from piton.policy.placement.fit import fit
from piton.policy.placement.needs import Needs, Objection, Offer
from piton.policy.placement.neighbours import Company, Neighbours


class Habits(NamedTuple):
    """What a gang's past says about where it should go."""

    seats: Mapping[int | None, Seat]
    leanings: Mapping[str, int]
    """By node. Lower is better, and 0 is no opinion."""


class Place(NamedTuple):
    node: str
    annotations: dict[str, str] | None = None


class Trial:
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
        self.obstacle = ""
        """Why the network leaves no way, where the nodes themselves would do."""
        self._neighbours = Neighbours(ledger.view, pods, ledger.occupants(gang, leaving))

    @property
    def complete(self) -> bool:
        return len(self.seats) == len(self.pods)

    def classes(self) -> list[list[Pod]]:
        """Pods that could swap places, those with the most chips first."""
        keys = self._neighbours.telling_labels()
        alike: dict[object, list[Pod]] = {}
        for pod in self.pods:
            alike.setdefault((pod.demand, *map(pod.meta.labels.get, keys)), []).append(pod)
        return sorted(alike.values(), key=lambda pods: -pods[0].demand.units)

    def retake(self, pods: Sequence[Pod], held: Mapping[int | None, Seat]) -> None:
        """Put pods of one class back on the seats that were held for their ranks."""
        company = self._neighbours.company_for(pods[0])
        for pod in pods:
            seat = held.get(pod.rank)
            if seat and pod.uid not in self.seats and (room := self.rooms.get(seat.node)):
                offer = self._ask(pod, company, room, seat.chips)
                if isinstance(offer, Offer):
                    self._seat(pod, room, offer)

    def pin(self, places: Mapping[str, Place]) -> str | None:
        """Seat pods, by UID, on exactly these nodes. Return the first node that will not do."""
        for alike in self.classes():
            company = self._neighbours.company_for(alike[0])
            for pod in (each for each in alike if each.uid in places):
                room = self.rooms[places[pod.uid].node]
                if not isinstance(offer := self._ask(pod, company, room), Offer):
                    return room.node.name
                self._seat(pod, room, offer, places[pod.uid].annotations)
        return None

    def fill(self, pods: Sequence[Pod], leanings: Mapping[str, int]) -> None:
        """Seat as many pods of one class as fit, each on the best node that is left."""
        waiting = [pod for pod in reversed(pods) if pod.uid not in self.seats]
        if not waiting:
            return
        company = self._neighbours.company_for(pods[0])
        ours = {seat.node for seat in self.seats.values()}
        best: list[tuple[int, bool, tuple[int, ...], str, Offer]] = []

        def consider(room: Room) -> None:
            offer = self._ask(pods[0], company, room)
            if isinstance(offer, Offer):
                # A chipless pod joins its own gang if it can: one node fewer to fail.
                name = room.node.name
                apart = not offer.chips and name not in ours
                heapq.heappush(best, (leanings.get(name, 0), apart, offer.order, name, offer))

        for room in self.rooms.values():
            consider(room)
        while waiting and best:
            *_, name, offer = heapq.heappop(best)
            room = self.rooms[name]
            # Seating a pod elsewhere in the same domain may have closed this node since.
            if not company.objection(room.node):
                self._seat(waiting.pop(), room, offer)
                consider(room)

    def objections(self, pod: Pod) -> dict[str, Objection]:
        company = self._neighbours.company_for(pod)
        answers = ((name, self._ask(pod, company, room)) for name, room in self.rooms.items())
        return {name: answer for name, answer in answers if isinstance(answer, Objection)}

    def _ask(
        self, pod: Pod, company: Company, room: Room, only: Sequence[int] | None = None
    ) -> Offer | Objection:
        answer = fit(pod.demand, self.needs, room, only)
        return (company.objection(room.node) or answer) if isinstance(answer, Offer) else answer

    def _seat(
        self, pod: Pod, room: Room, offer: Offer, annotations: dict[str, str] | None = None
    ) -> None:
        self.seats[pod.uid] = Seat(
            rank=pod.rank or 0,
            node=room.node.name,
            chips=offer.chips,
            template=offer.template,
            annotations=annotations,
            pod_uid=pod.uid,
        )
        room.seat(pod.demand, self.seats[pod.uid])
        self._neighbours.add(pod, room.node)
