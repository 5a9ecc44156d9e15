"""The seats of instances whose PodGroup has gone, kept a little while for their service.

A serving controller answers a fault or an update by deleting an instance with its PodGroup, and so
its Gang. The successor comes seconds later, and on a full cluster would find its chips taken.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from piton.api.base import Key
from piton.api.gang import SUCCESSOR_SECONDS, GangStatus, Seat
from piton.cluster.cache.pod_index import PodIndex
from piton.cluster.objects.pod import hold_for, hung_at


@dataclass
class Vacancy:
    gang: Key
    status: GangStatus
    seats: tuple[Seat, ...]
    pods: frozenset[str]
    """The UIDs of the pods that were still on their nodes."""
    until: float
    latest: float
    """However slow a pod is to leave."""


class Vacancies:
    """They are only in memory. A standby has them too, and losing one costs no more than a wait."""

    def __init__(self, pods: PodIndex) -> None:
        self._pods = pods
        self._by_gang: dict[Key, Vacancy] = {}

    def __iter__(self) -> Iterator[Vacancy]:
        return iter(self._by_gang.values())

    def open(self, gang: Key, status: GangStatus, now: float, longest: float) -> None:
        if not (status.service and status.seats) or status.is_over or gang in self._by_gang:
            return
        pods = self._pods.of_group(gang)
        seats = tuple(hold_for(seat, pods) for seat in status.seats)
        leaving = frozenset(uid for uid, pod in pods.items() if pod.occupies_node)
        until = now + SUCCESSOR_SECONDS
        self._by_gang[gang] = Vacancy(gang, status, seats, leaving, until, now + longest)

    def is_open_to(self, namespace: str, service: str) -> bool:
        return any((v.gang.namespace, v.status.service) == (namespace, service) for v in self)

    def close_for(self, gang: Key, status: GangStatus) -> None:
        """The gang has seats: as the instance's successor, or on some of the chips."""
        if not (status.service and status.seats and self._by_gang):
            return
        taken = {(seat.node, chip) for seat in status.seats for chip in seat.chips}
        for each in list(self):
            is_ours = (each.gang.namespace, each.status.service) == (gang.namespace, status.service)
            kept = ((seat.node, chip) for seat in each.seats for chip in seat.chips)
            if is_ours and (each.status.workload == status.workload or not taken.isdisjoint(kept)):
                del self._by_gang[each.gang]

    def expire(self, now: float) -> bool:
        """The time counts from when the last pod has left. Return whether any has run out."""
        for each in self:
            leaving = filter(None, map(self._pods.of_group(each.gang).get, each.pods))
            if any(pod.occupies_node and now < (hung_at(pod, None) or 0) for pod in leaving):
                each.until = now + SUCCESSOR_SECONDS
        expired = [each.gang for each in self if min(each.until, each.latest) <= now]
        for gang in expired:
            del self._by_gang[gang]
        return bool(expired)
