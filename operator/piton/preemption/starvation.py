"""A gang that has waited too long has the nodes that will be free first set aside for it."""

from collections.abc import Iterator
from typing import NamedTuple

from piton.api.gang import GangStatus
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.initial_seats import minimum_seats, next_pods
from piton.placement.room import fits_nowhere, has_common_room, shapes_of
from piton.preemption.draining import sure_room
from piton.queueing.admission import NO_ROOM
from piton.queueing.free_chips import free_chips
from piton.queueing.queue_limits import guarantee_room
from piton.queueing.seniority import next_to_earmark
from piton.workloads.external.sizing import is_replica
from piton.workloads.gang_info import GangInfo

# Above the penalty of any busy node.
_LAST_RESORT = 1000


class Earmarks(NamedTuple):
    nodes: tuple[str, ...] = ()
    clear_at: float | None = None
    """When time limits will have made room on them, if they will."""


def could_ever_fit(snapshot: Snapshot, gang: GangInfo) -> bool:
    emptied = snapshot.once(_emptied)
    shapes = shapes_of(gang, next_pods(gang)) if has_common_room(snapshot, gang) else ()
    if any(emptied.derived(fits_nowhere, shape) for shape in shapes):
        return False
    return bool(minimum_seats(emptied, gang, penalties={}))


def earmarks(snapshot: Snapshot, gang: GangInfo) -> Earmarks | None:
    """The nodes to set aside, or None if emptying nodes would never make room.

    They are chosen afresh each time, so that a node which has emptied replaces a busy one.
    """
    if snapshot.now < gang.starves_at:
        return Earmarks()
    if next_to_earmark(snapshot, gang.terms.resource, gang) != gang.key:
        # The gang that got the earmarks in its place does not change why it has none.
        was_outlasted = gang.status.outlasted and gang.status.wait_reason in NO_ROOM
        if was_outlasted and not minimum_seats(snapshot.once(_drained), gang, penalties={}):
            return None
        return Earmarks()
    busy, marked = snapshot.reservations.chips_given(besides=gang.key), set(gang.status.earmarks)
    for node in snapshot.cache.our_nodes():
        taken = max(busy[node.name], len(snapshot.cache.pods.usage(node.name).used))
        # Between equals, the earmark stays where it is.
        busy[node.name] = 2 * taken + (node.name not in marked)
    busy.update(dict.fromkeys(_covering_guarantees(snapshot, gang), _LAST_RESORT))
    room = sure_room(snapshot, gang, busy)
    seats = room.seats if room else minimum_seats(snapshot.once(_drained), gang, penalties=busy)
    if not seats:
        return None
    with_devices = {pod.uid for pod in gang.candidates if pod.requirements.units}
    nodes = tuple(sorted({seat.node for seat in seats if seat.pod_uid in with_devices}))
    return Earmarks(nodes, room.at if room else None)


def _covering_guarantees(snapshot: Snapshot, gang: GangInfo) -> Iterator[str]:
    """The emptiest nodes, as many as hold what other queues are guaranteed and do not use."""
    if room := guarantee_room(snapshot, gang):
        owed, free = sum(room.owed.values()), free_chips(snapshot, gang.key, gang.terms.resource)
        for node in sorted(+free, key=lambda name: (-free[name], name)):
            if owed > 0:
                yield node
            owed -= free[node]


def _emptied(snapshot: Snapshot) -> Snapshot:
    """As if every job had ended. What other schedulers run without chips, such as agents, stays."""
    statuses = dict.fromkeys(snapshot.active, GangStatus())
    ending = {pod.uid for pod in _job_pods(snapshot)}
    return _much_later(snapshot.supposing(statuses, ending, reserving_anew=True))


def _drained(snapshot: Snapshot) -> Snapshot:
    """The cluster after a long enough wait. The replicas of a service never end."""
    ending = {pod.uid for pod in _job_pods(snapshot) if not (is_replica(pod) and pod.is_live)}
    return _much_later(snapshot.supposing(dict.fromkeys(snapshot.active, GangStatus()), ending))


def _much_later(supposed: Snapshot) -> Snapshot:
    supposed.after_checks = True
    return supposed


def _job_pods(snapshot: Snapshot) -> list[Pod]:
    ours = snapshot.settings.scheduler_name
    return [pod for pod in snapshot.cache.pods if pod.requirements.units or pod.scheduler == ours]
