"""Writes a PodGroup's status, which Volcano's controllers and ClusterD read."""

from collections import Counter

from piton.api.gang import Phase
from piton.api.reasons import Reason
from piton.api.resources import POD_GROUP
from piton.api.volcano import PodGroupCondition, PodGroupStatus
from piton.cluster.actions import Patch, as_seen
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.queueing import admission
from piton.status.job_status import TRANSIENT_REASONS
from piton.workloads.external.gangs import our_pods
from piton.workloads.gang_info import GangInfo

_SCHEDULED_REASON = "tasks in gang are ready to be scheduled"
# ClusterD understands only a few reasons, so the detail is in the message.
_REASONS: dict[str, str] = {
    Reason.INVALID_JOB: "JobValidateFailed",
    Reason.POD_GROUP_UNREADABLE: "JobValidateFailed",
    Reason.NOT_ENOUGH_CHIPS: "NotEnoughResources",
    Reason.RECLAIMING: "NotEnoughResources",
    Reason.NO_MATCHING_NODE: "NodePredicateFailed",
    Reason.STRICT_PLACEMENT: "NodePredicateFailed",
    Reason.NO_NODE_FITS: "NodePredicateFailed",
    Reason.NETWORK_TOPOLOGY: "BatchOrderFailed",
}


def write_group_status(cache: ClusterCache, gang: GangInfo, now: float) -> Patch | None:
    group = gang.group
    pods = our_pods(cache, gang.key) if gang.external else gang.current
    retiring = set(gang.status.retiring)
    phases = Counter(pod.phase for pod in pods if pod.node and pod.uid not in retiring)
    status = PodGroupStatus(
        phase=_group_phase(gang, phases),
        conditions=_group_conditions(gang, now),
        running=phases["Running"],
        succeeded=phases["Succeeded"],
        failed=phases["Failed"],
    )
    if status == group.status:
        return None
    body = {"metadata": as_seen(group.meta), "status": status.to_wire()}
    return Patch(POD_GROUP, gang.key, body, status=True)


def _group_phase(gang: GangInfo, bound: Counter[str]) -> str:
    status = gang.status
    if status.phase in (Phase.PENDING, Phase.SUSPENDED):
        return "Pending"
    if not bound and status.reason in admission.NOT_ADMITTED:
        return "Pending"
    if bound.total() < gang.minimum:
        # Volcano's job controller may restart a job for Unknown, so only a lack of room gives it.
        stuck = (status.backlog.reason if status.backlog else status.reason) in admission.NO_ROOM
        return "Unknown" if stuck and bound["Running"] else "Inqueue"
    if bound["Pending"] + bound["Running"]:
        return "Running"
    return "Inqueue" if gang.candidates else "Completed"


def _unschedulable(gang: GangInfo) -> tuple[str, str]:
    status = gang.status
    reason, message = (status.backlog or status).reason, (status.backlog or status).message
    if reason == Reason.UNSUPPORTED_CONSTRAINT:
        return "JobValidateFailed", f"NotSupportPolicy: {message}"
    if status.phase is Phase.PENDING:
        return "JobEnqueueFailed", message
    if reason in TRANSIENT_REASONS and not (gang.external and reason == Reason.WAITING_FOR_PODS):
        return "NotEnoughResources", message
    if reason in (Reason.WAITING_FOR_PODS, Reason.SCHEDULING_GATED):
        return "JobValidateFailed", f"NotEnoughPod: {message}"
    return _REASONS.get(reason, "JobEnqueueFailed"), message


def _group_conditions(gang: GangInfo, now: float) -> tuple[PodGroupCondition, ...]:
    status, old = gang.status, gang.group.status.conditions
    is_short = status.backlog and len(gang.seated) < gang.minimum
    if status.phase is Phase.RUNNING and not status.replacing and not is_short:
        kind, reason, message = "Scheduled", _SCHEDULED_REASON, ""
    elif status.phase in (Phase.PENDING, Phase.WAITING, Phase.RUNNING):
        kind, (reason, message) = "Unschedulable", _unschedulable(gang)
    else:
        return old
    new = PodGroupCondition(type=kind, status="True", reason=reason, message=message)
    same = next((each for each in old if (each.type, each.status) == (kind, "True")), None)
    since = same.last_transition_time if same else now
    # Volcano leaves the outdated condition True. We do not.
    others = (
        each.changed(status="False", last_transition_time=now) if each.status == "True" else each
        for each in old
        if each.type != kind
    )
    return (*others, new.changed(last_transition_time=since))
