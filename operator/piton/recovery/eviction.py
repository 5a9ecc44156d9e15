"""Deletes a gang's outgoing pods, each with the right grace period."""

import math
from collections.abc import Container

from piton.api.base import format_time
from piton.api.resources import POD
from piton.cluster.actions import Delete, earliest
from piton.cluster.objects.pod import Pod, given_up_at, hung_at
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery.holds import healthy_holds
from piton.recovery.responses import FORCE_GRACE_SECONDS
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

# A deadline that moves by less than this is not worth a write.
_SLACK_SECONDS = 10


def evict(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Delete the outgoing pods, and release the holds that have gone bad."""
    status, settings, liveness = gang.status, snapshot.settings, snapshot.cache.liveness
    limit = status.stop_grace_seconds or settings.grace_over_time
    nodes = {pod.node for pod in gang.outgoing if pod.occupies_node}
    lost = {node for node in nodes if liveness.lost(node, snapshot.now)}
    if lost:
        # With a node lost, the survivors' collective communication is already broken.
        limit = min(limit, settings.survivor_grace_seconds)
    if gang.options.forces and any(_is_faulty(snapshot, pod) for pod in gang.outgoing):
        # A graceful exit has been overtaken by a real fault.
        limit = FORCE_GRACE_SECONDS
    hung = {pod.name for pod in _hung(snapshot, gang)}
    deletes, abandoned, latest = [], set(), 0.0
    for pod in gang.outgoing:
        grace = max(min(_own_grace_seconds(pod), limit), FORCE_GRACE_SECONDS)
        if pod.is_spare:
            grace = FORCE_GRACE_SECONDS
        if pod.node in lost or pod.name in hung:
            # The process may outlive its pod here, so nothing stays held on this node.
            grace = 0
            abandoned.add(pod.node)
        elif pod.occupies_node:
            latest = max(latest, pod.meta.deletion_timestamp or snapshot.now + grace)
        # Deleting again with a shorter grace brings the deadline forward, if the kubelet heeds it.
        if not pod.meta.terminating or (pod.meta.deletion_grace_period_seconds or 0) > grace:
            deletes.append(Delete(POD, pod.meta.key, pod.uid, grace))
    deadlines = [*(hung_at(pod, status) for pod in gang.outgoing), *map(liveness.lost_at, nodes)]
    if latest > max(status.first_deadline or 0, snapshot.now) + _SLACK_SECONDS:
        gang = gang.changed(first_deadline=latest)
    gang, holds_end_at = _without_bad_holds(snapshot, gang, abandoned)
    ahead = (at for at in (*deadlines, holds_end_at) if at and snapshot.now < at < math.inf)
    return Transition(gang, earliest(*ahead), tuple(deletes))


def _without_bad_holds(
    snapshot: Snapshot, gang: GangInfo, abandoned_nodes: Container[str]
) -> tuple[GangInfo, float]:
    # A pod that a finalizer keeps may never go, and others could be running on these chips.
    overdue_at = given_up_at(gang.outgoing, gang.status) or math.inf
    until = overdue_at + snapshot.settings.restart_hold_seconds
    seats = [seat for seat in gang.status.seats if seat.pod_uid]
    if snapshot.now < until:
        holds = (s for s in gang.status.seats if not s.pod_uid and s.node not in abandoned_nodes)
        seats += healthy_holds(snapshot, gang, holds)
    spares = healthy_holds(snapshot, gang, gang.status.spares)
    return gang.changed(seats=tuple(seats), spares=spares), until


def describe_outgoing(snapshot: Snapshot, gang: GangInfo) -> str:
    """The sentence names no pod until one is overdue, so that it seldom changes."""
    if hung := _hung(snapshot, gang):
        return f"Pod {hung[0].name} is overdue; look at its finalizers."
    first = gang.status.first_deadline
    deadlines = (pod.meta.deletion_timestamp or math.inf for pod in gang.outgoing)
    if first and max(deadlines, default=first) < first - _SLACK_SECONDS:
        return f"A kubelet may give the old pods until {format_time(first)}, as first asked."
    limit = gang.status.stop_grace_seconds or snapshot.settings.grace_over_time
    longest = max(map(_own_grace_seconds, gang.outgoing), default=0)
    return f"The old pods have up to {max(min(limit, longest), FORCE_GRACE_SECONDS)} s to exit."


def _own_grace_seconds(pod: Pod) -> int:
    """A drain may give a pod longer than its spec does."""
    return max(pod.grace_seconds, pod.meta.deletion_grace_period_seconds or 0)


def _hung(snapshot: Snapshot, gang: GangInfo) -> list[Pod]:
    due = ((pod, hung_at(pod, gang.status)) for pod in gang.outgoing)
    return [pod for pod, at in due if at is not None and at <= snapshot.now]


def _is_faulty(snapshot: Snapshot, pod: Pod) -> bool:
    node = snapshot.cache.nodes.named(pod.node) if pod.occupies_node else None
    health = snapshot.health(node) if node else None
    return bool(health and (health.broken or pod.chips & health.faulty_chips.keys()))
