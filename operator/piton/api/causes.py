"""Why a gang restarts, and what follows from each cause. Adding a cause is adding a row."""

from enum import StrEnum
from typing import NamedTuple


class Cause(StrEnum):
    NODE_UNHEALTHY = "NodeUnhealthy"
    """A node under the job is unhealthy or lost."""
    CARD_UNHEALTHY = "CardUnhealthy"
    """A chip under the job is faulty."""
    RELATION_FAULT = "RelationFaultSeparate"
    """ClusterD blames a node for a fault that it has traced."""
    SUB_HEALTH = "SubHealthFault"
    """A chip or node works, but slowly."""
    POD_FAILED = "PodFailed"
    """A process failed, and no hardware fault explains it."""
    POD_REJECTED = "PodRejected"
    """The kubelet refused a pod."""
    POD_DISRUPTED = "PodDisrupted"
    """A pod was deleted, drained or evicted."""
    BIND_FAILED = "BindFailed"
    """Not all of the gang's pods could be bound."""
    PROCESS_EXCEPTION = "ProcessException"
    """A process reported a software fault."""
    RESIZED = "Resized"
    """The job's size was changed."""
    PREEMPTED = "Preempted"
    """The job was stopped, and its chips went to another job."""
    SHRUNK = "Shrunk"
    """An elastic job gave pods up to another job."""
    MOVED = "Defragmented"
    """The job was moved to other chips, to make room for another job."""
    START_TIMEOUT = "StartTimeout"
    """The job's pods did not run within `startTimeoutSeconds`."""


class CauseRow(NamedTuple):
    upstream_name: str | None
    """MindCluster's name for the cause, if it differs from Piton's."""
    is_fault: bool
    """The incident is listed among the job's faults in MindCluster's records."""
    spends_backoff_limit: bool
    charges_node: bool
    """The incident counts towards the job's failure threshold for the node."""
    avoids_node: bool
    """The next attempt prefers other nodes to those of the affected pods."""
    is_false_start: bool
    """The pod never started, so its seat is not held for it."""
    pauses: bool
    """The next attempt waits, for longer with each such incident in a row."""
    gives_up_turn: bool
    """The gang keeps no chips, and queues like a new one."""
    is_for_sharing: bool
    """The restart makes room for another job, and counts as a preemption."""


_HARDWARE = CauseRow(
    upstream_name=None,
    is_fault=True,
    spends_backoff_limit=True,
    charges_node=True,
    avoids_node=True,
    is_false_start=False,
    pauses=False,
    gives_up_turn=False,
    is_for_sharing=False,
)
_SOFTWARE = _HARDWARE._replace(charges_node=False, avoids_node=False)
_BLAMELESS = _SOFTWARE._replace(is_fault=False, spends_backoff_limit=False)

CAUSES = {
    Cause.NODE_UNHEALTHY: _HARDWARE,
    Cause.CARD_UNHEALTHY: _HARDWARE,
    Cause.RELATION_FAULT: _HARDWARE,
    Cause.SUB_HEALTH: _HARDWARE,
    Cause.POD_FAILED: _SOFTWARE._replace(upstream_name="pod-failed"),
    Cause.POD_REJECTED: _HARDWARE._replace(
        upstream_name="pod-failed", is_false_start=True, pauses=True
    ),
    Cause.POD_DISRUPTED: _BLAMELESS._replace(upstream_name="pod-failed"),
    Cause.BIND_FAILED: _BLAMELESS._replace(avoids_node=True, is_false_start=True, pauses=True),
    Cause.PROCESS_EXCEPTION: _SOFTWARE._replace(upstream_name="process-exception"),
    Cause.RESIZED: _BLAMELESS,
    Cause.PREEMPTED: _BLAMELESS._replace(is_for_sharing=True, gives_up_turn=True),
    Cause.SHRUNK: _BLAMELESS._replace(is_for_sharing=True),
    Cause.MOVED: _BLAMELESS._replace(is_for_sharing=True),
    Cause.START_TIMEOUT: _BLAMELESS._replace(pauses=True, gives_up_turn=True),
}


def upstream_name(cause: Cause) -> str:
    return CAUSES[cause].upstream_name or cause.value
