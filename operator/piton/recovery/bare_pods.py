"""Gives a bare pod another seat when its bind fails. Once deleted, it would not come back.

A bind that timed out may still land. But a bare pod's bind names the version of the pod that it
is for. So the pod is marked first, which voids every bind sent so far, and only then unseated.
"""

from collections.abc import Sequence

from piton.api import names
from piton.api.causes import Cause
from piton.api.gang import Phase, Remedy
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.cluster.actions import Patch, as_seen
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import incidents
from piton.recovery.failures import RankFailure
from piton.recovery.responses import Restart
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition


def would_lose_pods(gang: GangInfo, restart: Restart) -> bool:
    is_bare = any(not pod.meta.controller for pod in gang.members())
    return restart.cause is Cause.BIND_FAILED and is_bare


def unseat(snapshot: Snapshot, gang: GangInfo, failures: Sequence[RankFailure]) -> Transition:
    """The pods that are bound stay, and the others join them when there is room."""
    if unmarked := [pod for _, pod in gang.to_bind if not gang.is_giving_up(pod)]:
        mark = {"annotations": {names.UNSEATED: gang.seating}}
        marks = (Patch(POD, p.meta.key, {"metadata": as_seen(p.meta) | mark}) for p in unmarked)
        return Transition(gang, actions=tuple(marks))
    unbound = {pod.uid for _, pod in gang.to_bind}
    gang = incidents.opened(gang, failures, Remedy.RESTART_PODS, snapshot.now)
    gang = gang.changed(
        seats=tuple(seat for seat in gang.status.seats if seat.pod_uid not in unbound),
        incidents=incidents.closed_at_once(gang.status.incidents),
        replacements=gang.status.replacements + 1,
        false_starts=gang.status.false_starts + 1,
    )
    phase = Phase.RUNNING if gang.seated else Phase.WAITING
    return Transition(gang.entering(phase, snapshot.now, Reason.WAITING_FOR_PODS, ""))
