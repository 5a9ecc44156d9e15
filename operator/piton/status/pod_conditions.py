"""The conditions that a scheduler owes its pods: why they wait, and why they are evicted."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from piton.api.base import format_time
from piton.api.gang import Cause, Notice, Phase
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.cluster.actions import Action, Delete, Patch, as_seen
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger
from piton.queueing.admission import NO_ROOM
from piton.status.job_status import PASSING_REASONS
from piton.workloads.external.gangs import our_pods
from piton.workloads.gang_info import Roster
from piton.workloads.transition import Step

# The rest follow in later plans, so that a gang is never too busy to take room that appears.
_PODS_PER_PLAN = 64
# Beyond this, a message with numbers in it would be rewritten on too many pods.
_PODS_TOLD_IN_FULL = 16
# A controller that is merely busy making pods is not worth a write to each.
_CREATION_SECONDS = 5


def tell_waiting_pods(ledger: Ledger, roster: Roster) -> Step:
    status, ours = roster.status, ledger.view.settings.scheduler_name
    pods = [pod for pod in roster.candidates if pod.scheduler == ours]
    notice = status.backlog or Notice(reason=status.reason, message=status.message)
    if not roster.guest and (strays := _strays(ledger, roster)):
        message = f"PodGroup {roster.key.name} is only for the pods of AscendJob {roster.job.name}."
        notice, pods = Notice(reason=Reason.POD_GROUP_NOT_OPEN, message=message), strays
    elif status.reason == Reason.WAITING_FOR_VOLUMES:
        pods = [pod for _, pod in roster.to_bind]
    elif not pods or status.phase is Phase.BINDING or notice.reason == Reason.GANG_SCHEDULED:
        return Step(roster)
    elif roster.guest and notice.reason == Reason.WAITING_FOR_PODS:
        due_at = max(pod.meta.creation_timestamp for pod in pods) + _CREATION_SECONDS
        if ledger.now < due_at:
            return Step(roster, due_at)
    elif notice.reason in PASSING_REASONS:
        return Step(roster)
    if len(pods) > _PODS_TOLD_IN_FULL:
        message = f"Its gang waits ({notice.reason}). See: kubectl describe gang {roster.key.name}"
        notice = Notice(reason=notice.reason, message=message)
    return Step(roster, actions=tuple(mark_unscheduled(pods, notice, ledger.now)))


def mark_unscheduled(pods: Iterable[Pod], notice: Notice, now: float) -> Iterator[Patch]:
    # An autoscaler adds nodes for Unschedulable, which would not help a pod that a queue holds.
    reason = (
        Reason.UNSCHEDULABLE
        if notice.reason in (*NO_ROOM, Reason.NO_MATCHING_NODE)
        else notice.reason
    )
    waiting = (pod for pod in pods if not (pod.node or pod.gates))
    untold = (pod for pod in waiting if pod.unscheduled != (reason, notice.message))
    for pod in islice(untold, _PODS_PER_PLAN):
        since = None if pod.unscheduled else now
        yield _condition(
            pod, "PodScheduled", "False", Notice(reason=reason, message=notice.message), since
        )


def mark_disrupted(roster: Roster, actions: Sequence[Action], now: float) -> Iterator[Patch]:
    """Before the deletes, so that a pod's controller does not take them for failures."""
    if not (last := roster.status.open_incident):
        return
    # A batch Job counts each deleted pod as failed, unless its policy ignores this condition.
    is_batch = roster.guest and roster.guest.owner.api_version == "batch/v1"
    if not (last.cause.is_for_sharing or (is_batch and last.cause is not Cause.POD_FAILED)):
        return
    doomed = (roster.pods.get(each.uid) for each in actions if isinstance(each, Delete))
    reason = Reason.PREEMPTION_BY_SCHEDULER if last.cause.is_for_sharing else last.cause
    notice = Notice(reason=reason, message=last.message)
    for pod in doomed:
        if pod and pod.node and pod.is_live and not pod.ending.disruption:
            yield _condition(pod, "DisruptionTarget", "True", notice, now)


def _strays(ledger: Ledger, roster: Roster) -> list[Pod]:
    if len(ledger.view.pods.of_group(roster.key)) == len(roster.pods):
        return []
    return [
        p for p in our_pods(ledger.view, roster.key) if not (p.node or p.gates or p.unscheduled)
    ]


def _condition(pod: Pod, kind: str, holds: str, notice: Notice, since: float | None) -> Patch:
    condition = {"type": kind, "status": holds, **notice.to_wire()}
    condition |= {"lastTransitionTime": format_time(since)} if since else {}
    # A doomed pod stays doomed, and its delete must not wait on a race with the kubelet.
    guard = {"uid": pod.uid} if pod.node else as_seen(pod.meta)
    body = {"metadata": guard, "status": {"conditions": [condition]}}
    return Patch(POD, pod.meta.key, body, status=True, strategic=True)
