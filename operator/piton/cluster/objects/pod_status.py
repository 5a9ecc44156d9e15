"""Reads how a pod ended, restarted or stalled, from the cause first and then its main container.

The phase alone misleads. A process that is told to stop may exit 0, and its pod is then Succeeded.
A pod whose sidecar runs on stays Running. A kubelet that restarts a container never fails its pod.
"""

from enum import Enum, auto
from typing import NamedTuple

from piton.api import core, names
from piton.cluster.objects.requirements import asks_for_chips

EVICTED = "Evicted"
MESSAGE_LENGTH = 200
# Why a kubelet stops a pod for no fault of the pod's. NodeLost comes from the node controller.
_DISRUPTIONS = (EVICTED, "Preempting", "NodeShutdown", "Shutdown", "Terminated", "NodeLost")
# A kubelet also rejects new pods with some of those reasons. Only the message tells them apart.
_REFUSALS = ("was rejected", "node had condition")
# What a kubelet says of a container that it can no longer find.
_LOST_CONTAINER = ("Unknown", "ContainerStatusUnknown")
# Twice a kubelet's longest back-off.
_RECENT_SECONDS = 600


class Outcome(Enum):
    SUCCEEDED = auto()
    """The main container ended by itself, with exit code 0."""
    CRASHED = auto()
    """The main or an init container failed, or the pod passed a limit of its own."""
    REJECTED = auto()
    """The kubelet did not admit the pod."""
    DISRUPTED = auto()
    """The pod was stopped, whatever its exit code."""


class Ending(NamedTuple):
    outcome: Outcome | None = None
    """None while the pod runs, or may yet run."""
    reason: str = ""
    message: str = ""
    exit_code: int | None = None
    exit_reason: str = ""
    disruption: str = ""
    finished_at: float | None = None
    life_seconds: float | None = None
    """How long the main container ran, if that is known."""
    container: str = ""
    """The one that failed."""
    termination_message: str = ""
    """The container's own words, which may hold a secret. They go into the evidence alone."""

    @property
    def over_storage_limit(self) -> bool:
        of_the_node = self.message.startswith("The node")
        return self.reason == EVICTED and "exceed" in self.message and not of_the_node

    @property
    def evicted_by_node(self) -> bool:
        """Whether the kubelet stopped the pod because of node pressure or a shutdown."""
        by_kubelet = self.reason == EVICTED or self.disruption == "TerminationByKubelet"
        return self.outcome is Outcome.DISRUPTED and by_kubelet

    @property
    def containers_lost(self) -> bool:
        """True after a reboot, but not if the kubelet lost a container that it had killed."""
        was_killed = self.outcome is Outcome.DISRUPTED or (
            self.outcome is Outcome.CRASHED and bool(self.reason)
        )
        return self.exit_reason in _LOST_CONTAINER and not was_killed


class Restarts(NamedTuple):
    """The kubelet's restarts of the main and init containers."""

    total: int = 0
    """Includes a restart that the kubelet is still backing off from."""
    last: Ending = Ending()
    seen_at: float = 0

    @property
    def is_recent(self) -> bool:
        """False if the container has been running again for a long time."""
        return (self.last.finished_at or self.seen_at) > self.seen_at - _RECENT_SECONDS


def main_containers(spec: core.PodSpec) -> list[core.Container]:
    """The containers that are not sidecars. An external pod need not have one named `ascend`."""
    named = [each for each in spec.containers if each.name == names.MAIN_CONTAINER]
    return named or list(filter(asks_for_chips, spec.containers)) or list(spec.containers)


def _vital_statuses(spec: core.PodSpec, status: core.PodStatus) -> list[core.ContainerStatus]:
    """The main and init containers' statuses. A sidecar's crash is not a failure of the job."""
    preparing = (each for each in spec.init_containers if each.restart_policy != "Always")
    vital = {each.name for each in (*main_containers(spec), *preparing)}
    every = (*status.container_statuses, *status.init_container_statuses)
    return [each for each in every if each.name in vital]


def read_ending(spec: core.PodSpec, status: core.PodStatus, *, deleted: bool) -> Ending:
    disruptions = (
        condition.reason or condition.type
        for condition in status.conditions
        if (condition.type, condition.status) == ("DisruptionTarget", "True")
    )
    disruption, exits = next(disruptions, ""), _main_exits(spec, status)
    if status.phase not in ("Succeeded", "Failed") and not _only_sidecars_run(spec, status, exits):
        return Ending(disruption=disruption)
    every = ((each.name, each.state.terminated) for each in _vital_statuses(spec, status))
    failure = next(((name, exit) for name, exit in every if exit and exit.exit_code), None)
    ending = Ending(
        reason=status.reason, message=status.message[:MESSAGE_LENGTH], disruption=disruption
    )
    if failure:
        ending = _exited(*failure, ending)
        # An init container failed, so the main one never ran.
        ending = ending if exits else ending._replace(life_seconds=0)
    elif exits:
        said, at = exits[0].termination_message, exits[0].finished_at
        ending = ending._replace(termination_message=said, finished_at=at)
    ended_well = status.phase == "Succeeded" or bool(exits and not failure)
    return ending._replace(outcome=_outcome(ending, ended_well=ended_well, deleted=deleted))


def read_restarts(spec: core.PodSpec, status: core.PodStatus, now: float) -> Restarts:
    containers = _vital_statuses(spec, status)
    total = sum(
        each.restart_count + bool(each.state.waiting and each.last_state.terminated)
        for each in containers
    )
    if not total:
        return Restarts()
    exits = (
        _exited(c.name, exit, Ending()) for c in containers if (exit := c.last_state.terminated)
    )
    return Restarts(total, max(exits, key=lambda e: e.finished_at or 0, default=Ending()), now)


def started_at(status: core.PodStatus, container: str) -> float | None:
    states = (each.state for each in status.container_statuses if each.name == container)
    return next((each.running.started_at for each in states if each.running), None)


def _outcome(ending: Ending, *, ended_well: bool, deleted: bool) -> Outcome:
    if ending.over_storage_limit or ending.reason == "DeadlineExceeded":
        return Outcome.CRASHED
    # Each admission check has its own reason, so every unknown reason counts as a rejection.
    refused = any(words in ending.message for words in _REFUSALS)
    if ending.reason and (refused or ending.reason not in _DISRUPTIONS):
        return Outcome.REJECTED
    if ending.reason or ending.disruption or deleted:
        return Outcome.DISRUPTED
    return Outcome.SUCCEEDED if ended_well else Outcome.CRASHED


def _main_exits(spec: core.PodSpec, status: core.PodStatus) -> list[core.Terminated]:
    """Empty until every main container has exited."""
    states = {each.name: each.state.terminated for each in status.container_statuses}
    exits = [states.get(each.name) for each in main_containers(spec)] if states else []
    return list(filter(None, exits)) if all(exits) else []


def _only_sidecars_run(
    spec: core.PodSpec, status: core.PodStatus, exits: list[core.Terminated]
) -> bool:
    """False once the sidecars have exited too: the phase follows soon, and brings the cause."""
    if not exits or all(each.state.terminated for each in status.container_statuses):
        return False
    if any(each.restart_policy for each in main_containers(spec)):
        # A container's own restart policy overrides the pod's.
        return False
    failed = any(each.exit_code for each in exits)
    return spec.restart_policy == "Never" or (spec.restart_policy == "OnFailure" and not failed)


def _exited(container: str, exit: core.Terminated, ending: Ending) -> Ending:
    life = exit.finished_at - exit.started_at if exit.finished_at and exit.started_at else None
    return ending._replace(
        exit_code=exit.exit_code,
        exit_reason=exit.reason,
        finished_at=exit.finished_at,
        container=container,
        termination_message=exit.termination_message,
        life_seconds=0 if exit.reason == "StartError" else life,
    )


CREATING, CRASH_LOOP, PULL_BACK_OFF = "ContainerCreating", "CrashLoopBackOff", "ImagePullBackOff"
_USUAL_WAITS = ("", CREATING, "PodInitializing")


class Stall(NamedTuple):
    reason: str
    container: str = ""
    message: str = ""

    def after(self, earlier: "Stall | None") -> "Stall":
        """Keep the earlier stall while a kubelet alternates between a failed pull and back-off."""
        pulling = self.reason in (PULL_BACK_OFF, "ErrImagePull")
        return earlier if earlier and earlier.reason == PULL_BACK_OFF and pulling else self


def read_stall(spec: core.PodSpec, status: core.PodStatus) -> Stall | None:
    starting = status.phase == "Pending"
    every = (*status.init_container_statuses, *status.container_statuses)
    # Any container can keep a pod from starting. Once it has started, sidecars do not count.
    for each in every if starting else _vital_statuses(spec, status):
        if (waiting := each.state.waiting) and waiting.reason not in _USUAL_WAITS:
            # The message of a crash loop has only the length of the back-off.
            message = "" if waiting.reason == CRASH_LOOP else waiting.message[:MESSAGE_LENGTH]
            return Stall(waiting.reason, each.name, message)
    return Stall(CREATING) if starting and all(each.state.waiting for each in every) else None
