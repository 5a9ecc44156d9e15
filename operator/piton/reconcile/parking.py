"""Parks the waiting gangs that surely cannot start, so that a long queue costs little.

Gangs that ask for the same share one count of the room for it, and only a node that has changed is
counted again. They are woken when the count is enough. Kueue's inadmissible list and
kube-scheduler's queueing hints have the same purpose.
"""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import Phase
from piton.api.reasons import Reason
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.initial_seats import next_pods
from piton.placement.room import PodShape, has_common_room, rooms_of, shapes_of
from piton.preemption.backfill import has_earmarked_room, may_backfill
from piton.queueing.admission import NO_ROOM, precedence
from piton.queueing.queue_limits import exceeds_capability
from piton.queueing.seniority import earmarking, next_to_earmark
from piton.workloads.gang_info import GangInfo

NO_NODE = (*NO_ROOM, Reason.NO_MATCHING_NODE)


class _Demand(NamedTuple):
    """Gangs with equal demands have room, or lack it, together."""

    pods: frozenset[tuple[PodShape, int]]
    capped_in: str
    """The Queue whose capability stops them. Empty if the nodes do."""


class _Parked(NamedTuple):
    gang: GangInfo
    demand: _Demand
    precedence: tuple[object, ...]


class ParkedGangs:
    def __init__(self) -> None:
        self.gangs: dict[Key, _Parked] = {}
        self._by_demand: dict[_Demand, set[Key]] = {}
        self.shapes = Counter[PodShape]()
        """How many parked gangs have each shape."""

    def park(self, snapshot: Snapshot, gang: GangInfo) -> bool:
        """Park the gang if it surely cannot start, and return whether that is so."""
        self.unpark(gang.key)
        for demand in _demands(snapshot, gang):
            if self._is_unmet(snapshot, demand, gang):
                if not demand.capped_in and may_backfill(snapshot, gang):
                    continue
                self.gangs[gang.key] = _Parked(gang, demand, precedence(snapshot.cache, gang))
                self._by_demand.setdefault(demand, set()).add(gang.key)
                self.shapes.update(shape for shape, _ in demand.pods)
                return True
        return False

    def unpark(self, key: Key) -> None:
        if parked := self.gangs.pop(key, None):
            for shape, _ in parked.demand.pods:
                self.shapes[shape] -= 1
                if not self.shapes[shape]:
                    del self.shapes[shape]
            self._by_demand[parked.demand].remove(key)
            if not self._by_demand[parked.demand]:
                del self._by_demand[parked.demand]

    def that_may_start(self, snapshot: Snapshot) -> Iterator[Key]:
        for demand, keys in self._by_demand.items():
            sample = self.gangs[next(iter(keys))].gang
            if not self._is_unmet(snapshot, demand, sample):
                yield from keys
            elif not demand.capped_in and has_earmarked_room(snapshot, sample):
                yield from (key for key in keys if may_backfill(snapshot, self.gangs[key].gang))

    def next_to_earmark(self, snapshot: Snapshot, *, line_changed: bool) -> Iterator[Key]:
        """Any change in the queues' use can change who that is, until a gang has earmarks."""
        if earmarking(snapshot) and not line_changed:
            return
        gangs = (each.gang for each in self.gangs.values())
        resources = {gang.terms.resource for gang in gangs if gang.starves_at <= snapshot.now}
        for resource in filter(None, resources):
            if (key := next_to_earmark(snapshot, resource)) and key in self.gangs:
                yield key

    def first_in_line(self, now: float) -> Iterator[Key]:
        """The gangs that may be next to earmark nodes, or to lead a Queue that keeps its order."""
        first: dict[object, _Parked] = {}
        for each in self.gangs.values():
            gang, status = each.gang, each.gang.status
            line = gang.group.queue, gang.terms.resource, status.reason, gang.starves_at <= now
            if not status.unplaceable and each.precedence < first.setdefault(line, each).precedence:
                first[line] = each
        return (each.gang.key for each in first.values())

    def _is_unmet(self, snapshot: Snapshot, demand: _Demand, gang: GangInfo) -> bool:
        if demand.capped_in:
            return exceeds_capability(snapshot, gang, next_pods(gang))
        rooms = rooms_of(snapshot.lasting)
        return any(rooms.room_for(snapshot, shape).pods < number for shape, number in demand.pods)


def _demands(snapshot: Snapshot, gang: GangInfo) -> Iterator[_Demand]:
    """Each thing of which the gang's reason to wait may mean that there is too little."""
    status = gang.status
    is_in_line = status.phase is Phase.WAITING and status.waiting_since and gang.candidates
    # An elastic job follows its share, and one that is outlasted follows the services in its way.
    if not is_in_line or gang.terms.elastic or status.outlasted:
        return
    if not has_common_room(snapshot, gang):
        return
    if gang.external and len(shapes_of(gang, gang.candidates)) > 1:
        # Any of its pods may make up its minimum.
        return
    pods = frozenset(shapes_of(gang, next_pods(gang)).items())
    if status.reason in (*NO_NODE, Reason.QUEUE_ORDER):
        yield _Demand(pods, "")
    if status.reason in (Reason.QUEUE_FULL, Reason.QUEUE_ORDER):
        yield _Demand(pods, gang.group.queue)
