"""The warning about members that hold chips and do not run. Nothing is restarted for it."""

from collections.abc import Iterator

from piton.api.gang import Notice
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_status import CRASH_LOOP, CREATING, Stall
from piton.cluster.wording import first_few
from piton.workloads.gang_info import GangInfo

# A pod's status is the same for a slow pull as for a mount that will never come.
_SLOW_START_SECONDS = 60


def stall_warning(gang: GangInfo, now: float) -> Notice | None:
    if not (stalled := _overdue(gang, now)):
        return None
    pod, stall = stalled[0]
    command = "logs --previous" if stall.reason == CRASH_LOOP else "describe pod"
    edits = "" if gang.external else " An edit of the job reaches only new pods."
    return Notice(
        reason=Reason.POD_NOT_RUNNING,
        message=f"Not running: {first_few(describe_all(gang, now), '; ')}. The job keeps its chips."
        f"{edits} See: kubectl {command} -n {pod.meta.namespace} {pod.name}",
    )


def describe_all(gang: GangInfo, now: float) -> list[str]:
    return [_describe(*each) for each in _overdue(gang, now)]


def next_stall_at(gang: GangInfo, now: float) -> float | None:
    return earliest(*(due_at for _, _, due_at in _stalls(gang) if due_at > now))


def _overdue(gang: GangInfo, now: float) -> list[tuple[Pod, Stall]]:
    """Merely slow pods go last, so as not to hide one that the kubelet has given a reason for."""
    stalled = ((pod, stall) for pod, stall, due_at in _stalls(gang) if due_at <= now)
    return sorted(stalled, key=lambda each: each[1].reason == CREATING)


def _stalls(gang: GangInfo) -> Iterator[tuple[Pod, Stall, float]]:
    """Each stalled pod, with the time from which it is worth a warning."""
    for pod in () if gang.status.is_over else gang.members():
        if not pod.stall or not pod.node or pod.outcome or pod.meta.terminating:
            continue
        if pod.stall.reason != CREATING:
            yield pod, pod.stall, 0
        elif pod.bound_at:
            yield pod, pod.stall, pod.bound_at + _SLOW_START_SECONDS


def _describe(pod: Pod, stall: Stall) -> str:
    who = f"pod {pod.name} on node {pod.node}"
    if stall.reason == CREATING:
        return (
            f"{who} has been in {CREATING} for over {_SLOW_START_SECONDS} s, so a volume is not"
            " mounted, its network is not up or its image is still being pulled"
        )
    why = f" ({stall.message})" if stall.message else ""
    return f"{who} has container {stall.container} in {stall.reason}{why}"
