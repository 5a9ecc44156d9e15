"""The conditions that a scheduler owes its pods: why they wait, and why they are evicted."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from piton.api.base import format_time
from piton.api.causes import CAUSES
from piton.api.gang import Notice, Phase
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.cluster.actions import Action, Delete, Patch, as_seen
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.admission import NO_ROOM
from piton.status.job_status import TRANSIENT_REASONS
from piton.workloads.external.gangs import our_pods
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

# Further pods are marked in later plans, so that a gang is never too busy to take free room.
_PODS_PER_PLAN = 64
# Beyond this, a message with numbers in it would be rewritten on too many pods.
_MOST_PODS_WITH_FULL_MESSAGE = 16
# A controller that is merely busy making pods is not worth a write to each.
_CREATION_SECONDS = 5


def mark_waiting_pods(snapshot: Snapshot, gang: GangInfo) -> Transition:
    status, ours = gang.status, snapshot.settings.scheduler_name
    pods = [pod for pod in gang.candidates if pod.scheduler == ours]
    notice = status.backlog or Notice(reason=status.reason, message=status.message)
    if not gang.external and (strays := _strays(snapshot, gang)):
        message = f"PodGroup {gang.key.name} is only for the pods of AscendJob {gang.job.name}."
        notice, pods = Notice(reason=Reason.POD_GROUP_NOT_OPEN, message=message), strays
    elif status.reason == Reason.WAITING_FOR_VOLUMES:
        pods = [pod for _, pod in gang.to_bind]
    elif not pods or status.phase is Phase.BINDING or notice.reason == Reason.GANG_SCHEDULED:
        return Transition(gang)
    elif gang.external and notice.reason == Reason.WAITING_FOR_PODS:
        due_at = max(pod.meta.creation_timestamp for pod in pods) + _CREATION_SECONDS
        if snapshot.now < due_at:
            return Transition(gang, due_at)
    elif notice.reason in TRANSIENT_REASONS:
        return Transition(gang)
    if len(pods) > _MOST_PODS_WITH_FULL_MESSAGE:
        message = f"Its gang waits ({notice.reason}). See: kubectl describe gang {gang.key.name}"
        notice = Notice(reason=notice.reason, message=message)
    return Transition(gang, actions=tuple(mark_unscheduled(pods, notice, snapshot.now)))


def mark_unscheduled(pods: Iterable[Pod], notice: Notice, now: float) -> Iterator[Patch]:
    # An autoscaler adds nodes for Unschedulable, which would not help a pod that a queue holds.
    if notice.reason in (*NO_ROOM, Reason.NO_MATCHING_NODE):
        notice = Notice(reason=Reason.UNSCHEDULABLE, message=notice.message)
    waiting = (pod for pod in pods if not (pod.node or pod.gates or pod.is_stand_in))
    unmarked = (pod for pod in waiting if pod.unscheduled != (notice.reason, notice.message))
    for pod in islice(unmarked, _PODS_PER_PLAN):
        yield _condition(pod, "PodScheduled", "False", notice, None if pod.unscheduled else now)


def mark_disrupted(gang: GangInfo, actions: Sequence[Action], now: float) -> Iterator[Patch]:
    """Mark pods before they are deleted, so that their controller does not count failures."""
    if not (last := gang.status.open_incident):
        return
    # A batch Job counts each deleted pod as failed, unless its policy ignores this condition.
    is_batch = gang.external and gang.external.owner.api_version == "batch/v1"
    if not (CAUSES[last.cause].is_for_sharing or (is_batch and not CAUSES[last.cause].is_crash)):
        return
    doomed = (gang.pods.get(each.uid) for each in actions if isinstance(each, Delete))
    reason = Reason.PREEMPTION_BY_SCHEDULER if CAUSES[last.cause].is_for_sharing else last.cause
    notice = Notice(reason=reason, message=last.message)
    for pod in doomed:
        if pod and pod.node and pod.is_live and not pod.ending.disruption:
            yield _condition(pod, "DisruptionTarget", "True", notice, now)


def _strays(snapshot: Snapshot, gang: GangInfo) -> list[Pod]:
    """The unmarked waiting pods that name an AscendJob's PodGroup but are not the job's."""
    if len(snapshot.cache.pods.of_group(gang.key)) == len(gang.pods):
        return []
    pods = our_pods(snapshot.cache, gang.key)
    return [pod for pod in pods if not (pod.node or pod.gates or pod.unscheduled)]


def _condition(pod: Pod, kind: str, holds: str, notice: Notice, since: float | None) -> Patch:
    condition = {"type": kind, "status": holds, **notice.to_wire()}
    condition |= {"lastTransitionTime": format_time(since)} if since else {}
    # A bound pod is deleted whatever has changed, so this write must not conflict with the kubelet.
    guard = {"uid": pod.uid} if pod.node else as_seen(pod.meta)
    body = {"metadata": guard, "status": {"conditions": [condition]}}
    return Patch(POD, pod.meta.key, body, status=True, strategic=True)
