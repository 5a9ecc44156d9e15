"""The first time by which time limits are sure to have made room for a gang, and where."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cache
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import GangStatus, Seat
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.initial_seats import minimum_seats, next_pods
from piton.queueing.time_limits import grace_seconds
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import all_gangs


class Room(NamedTuple):
    at: float
    seats: tuple[Seat, ...]


class _Departure(NamedTuple):
    at: float
    pods: list[Pod]
    gang: Key | None = None
    """The gang whose seats go with the pods."""


def sure_room(snapshot: Snapshot, gang: GangInfo, penalties: Mapping[str, int]) -> Room | None:
    """None if the gang needs chips that no limit will free."""
    departures = sorted(_departures(snapshot, gang), key=lambda each: each.at)
    times = sorted({each.at for each in departures})
    times = times[bisect_left(times, _enough_chips_at(snapshot, gang, departures)) :]

    @cache
    def seats_at(time: float) -> tuple[Seat, ...]:
        past = [each for each in departures if each.at <= time]
        statuses = {each.gang: GangStatus() for each in past if each.gang}
        later = snapshot.supposing(statuses, {pod.uid for each in past for pod in each.pods})
        later.after_checks = True
        return minimum_seats(later, gang, penalties=penalties)

    # The count of chips is mostly right, and then one search is enough.
    if not times or not (seats_at(times[0]) or seats_at(times[-1])):
        return None
    index = 0 if seats_at(times[0]) else bisect_left(times, True, key=lambda t: bool(seats_at(t)))
    return Room(times[index], seats_at(times[index]))


def _departures(snapshot: Snapshot, waiting: GangInfo) -> Iterator[_Departure]:
    cache, gangs = snapshot.cache, snapshot.once(all_gangs)
    for key, status in snapshot.active.items():
        held, gang = status.held, gangs.get(key)
        if gang and held and held.limit and key != waiting.key:
            # Between two attempts the clock stands still.
            since = held.since or (status.since if status.is_interrupted else math.inf)
            end = since + held.limit - held.seconds + grace_seconds(cache, gang)
            if end < math.inf:
                yield _Departure(end, list(gang.pods.values()), key)
    promised, marked = waiting.status.clear_at or 0, set(waiting.status.earmarks)
    for pod in (each for each in cache.pods if each.occupies_node):
        if pod.meta.deletion_timestamp:
            yield _Departure(pod.meta.deletion_timestamp, [pod])
        elif (
            pod.node in marked and pod.group and pod.group not in gangs and promised > snapshot.now
        ):
            # Its job has just ended, and the earmarks must not move before the pod is removed.
            yield _Departure(promised, [pod])


def _enough_chips_at(snapshot: Snapshot, gang: GangInfo, departures: list[_Departure]) -> float:
    """Never too late: it counts only chips, and takes every node to suit the gang."""
    sizes = [pod.requirements.chips for pod in next_pods(gang)]
    if not departures or not (size := math.gcd(*sizes)):
        return 0
    free, usage = Counter[str](), snapshot.cache.pods.usage
    for node in snapshot.nodes_with_idle(1):
        if node.family.resource == gang.terms.resource:
            free[node.name] = len(node.inventory.keys() - usage(node.name).used)
    usable, gone = sum(chips // size * size for chips in free.values()), set()
    for each in departures:
        for pod in (pod for pod in each.pods if pod.occupies_node and pod.uid not in gone):
            gone.add(pod.uid)
            before = free[pod.node] // size
            free[pod.node] += len(pod.chips)
            usable += (free[pod.node] // size - before) * size
        if usable >= sum(sizes):
            return each.at
    return math.inf
