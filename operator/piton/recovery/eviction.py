"""How outgoing pods are stopped."""

import math
from typing import NamedTuple

from piton.api.base import format_time
from piton.api.resources import POD
from piton.cluster.actions import Delete, earliest
from piton.cluster.objects.pod import Pod, hung_at
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery.responses import FORCE_GRACE_SECONDS
from piton.workloads.gang_info import GangInfo

# A deadline that moves by less than this is not worth a write.
_SLACK_SECONDS = 10


class Evictions(NamedTuple):
    deletes: list[Delete]
    wake_at: float | None
    abandoned_nodes: set[str]
    """Where a process may outlive its pod."""
    first_deadline: float | None


def evictions(snapshot: Snapshot, gang: GangInfo) -> Evictions:
    settings, liveness = snapshot.settings, snapshot.cache.liveness
    limit = gang.status.stop_grace_seconds or settings.grace_over_time
    nodes = {pod.node for pod in gang.outgoing if pod.occupies_node}
    lost = {node for node in nodes if liveness.lost(node, snapshot.now)}
    if lost:
        # Their collective is already dead.
        limit = min(limit, settings.survivor_grace_seconds)
    if gang.options.forces and any(_is_faulty(snapshot, pod) for pod in gang.outgoing):
        # A graceful exit from slow hardware has been overtaken by a real fault.
        limit = FORCE_GRACE_SECONDS
    hung = {pod.name for pod in _hung(snapshot, gang)}
    deletes, abandoned, latest = [], set(), 0.0
    for pod in gang.outgoing:
        grace = max(min(pod.grace_seconds, limit), FORCE_GRACE_SECONDS)
        if pod.is_spare:
            grace = FORCE_GRACE_SECONDS
        if pod.node in lost or pod.name in hung:
            grace = 0
            abandoned.add(pod.node)
        elif pod.occupies_node:
            latest = max(latest, pod.meta.deletion_timestamp or snapshot.now + grace)
        # Deleting again with a shorter grace brings the deadline forward, if the kubelet heeds it.
        if not pod.meta.terminating or (pod.meta.deletion_grace_period_seconds or 0) > grace:
            deletes.append(Delete(POD, pod.meta.key, pod.uid, grace))
    status = gang.status
    deadlines = (*(hung_at(pod, status) for pod in gang.outgoing), *map(liveness.lost_at, nodes))
    ahead = (at for at in deadlines if at is not None and snapshot.now < at < math.inf)
    is_later = latest > max(status.first_deadline or 0, snapshot.now) + _SLACK_SECONDS
    first_deadline = latest if is_later else status.first_deadline
    return Evictions(deletes, earliest(*ahead), abandoned, first_deadline)


def awaited(snapshot: Snapshot, gang: GangInfo) -> str:
    """A sentence on the outgoing pods. It names none until one is overdue, so it seldom changes."""
    if hung := _hung(snapshot, gang):
        return f"Pod {hung[0].name} is overdue; look at its finalizers."
    first = gang.status.first_deadline
    deadlines = (pod.meta.deletion_timestamp or math.inf for pod in gang.outgoing)
    if first and max(deadlines, default=first) < first - _SLACK_SECONDS:
        return f"A kubelet may give the old pods until {format_time(first)}, as first asked."
    limit = gang.status.stop_grace_seconds or snapshot.settings.grace_over_time
    longest = max((pod.grace_seconds for pod in gang.outgoing), default=0)
    return f"The old pods have up to {max(min(limit, longest), FORCE_GRACE_SECONDS)} s to exit."


def _hung(snapshot: Snapshot, gang: GangInfo) -> list[Pod]:
    due = ((pod, hung_at(pod, gang.status)) for pod in gang.outgoing)
    return [pod for pod, at in due if at is not None and at <= snapshot.now]


def _is_faulty(snapshot: Snapshot, pod: Pod) -> bool:
    node = snapshot.cache.nodes.named(pod.node) if pod.occupies_node else None
    health = snapshot.health(node) if node else None
    return bool(health and (health.broken or pod.chips & health.faulty_chips.keys()))
