"""Why a bound pod's containers do not run, in its kubelet's words."""

from typing import NamedTuple

from piton.api import core
from piton.cluster.objects.endings import MESSAGE_LENGTH, vital_statuses

CREATING, CRASH_LOOP, PULL_BACK_OFF = "ContainerCreating", "CrashLoopBackOff", "ImagePullBackOff"
_USUAL_WAITS = ("", CREATING, "PodInitializing")


class Stall(NamedTuple):
    reason: str
    container: str = ""
    message: str = ""

    def after(self, earlier: "Stall | None") -> "Stall":
        """A kubelet alternates between a failed pull and its back-off, which is no news."""
        pulling = self.reason in (PULL_BACK_OFF, "ErrImagePull")
        return earlier if earlier and earlier.reason == PULL_BACK_OFF and pulling else self


def read_stall(spec: core.PodSpec, status: core.PodStatus) -> Stall | None:
    starting = status.phase == "Pending"
    every = (*status.init_container_statuses, *status.container_statuses)
    # Any container can keep a pod from starting. After that, a sidecar is not the job.
    for each in every if starting else vital_statuses(spec, status):
        if (waiting := each.state.waiting) and waiting.reason not in _USUAL_WAITS:
            # The message of a crash loop has only the length of the back-off.
            message = "" if waiting.reason == CRASH_LOOP else waiting.message[:MESSAGE_LENGTH]
            return Stall(waiting.reason, each.name, message)
    return Stall(CREATING) if starting and all(each.state.waiting for each in every) else None
