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
    HUNG = "Hung"
    """The job stopped making progress. Also the reason of condition `Progressing`."""
    POD_REJECTED = "PodRejected"
    """The kubelet refused a pod."""
    POD_DISRUPTED = "PodDisrupted"
    """A pod was deleted, drained or evicted, or `piton restart` was run."""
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
    only_slows: bool
    """The pods still work, so the job's sub-health strategy chooses the response."""
    is_crash: bool
    """The process is to blame. That spends fault-retry-times and its role's failure budget."""
    spends_backoff_limit: bool
    charges_node: bool
    """The incident counts towards the job's failure threshold for the node."""
    avoids_node: bool
    """The affected pods give up their seats, and prefer other nodes."""
    pauses: bool
    """The next attempt waits, for longer with each such incident in a row."""
    keeps_seats: bool
    """The other pods' seats are held for their replacements."""
    skips_queue: bool
    """The gang is placed again ahead of all waiting gangs."""
    gives_up_turn: bool
    """The gang loses its warm spares too, and queues like a new one."""
    is_for_sharing: bool
    """The restart makes room for another job, and counts as a preemption."""


_HARDWARE = CauseRow(
    upstream_name=None,
    is_fault=True,
    only_slows=False,
    is_crash=False,
    spends_backoff_limit=True,
    charges_node=True,
    avoids_node=True,
    pauses=False,
    keeps_seats=True,
    skips_queue=True,
    gives_up_turn=False,
    is_for_sharing=False,
)
_SOFTWARE = _HARDWARE._replace(charges_node=False, avoids_node=False)
_BLAMELESS = _SOFTWARE._replace(is_fault=False, spends_backoff_limit=False)
_REQUEUED = _BLAMELESS._replace(keeps_seats=False, skips_queue=False, gives_up_turn=True)

CAUSES = {
    Cause.NODE_UNHEALTHY: _HARDWARE,
    Cause.CARD_UNHEALTHY: _HARDWARE,
    Cause.RELATION_FAULT: _HARDWARE,
    Cause.SUB_HEALTH: _HARDWARE._replace(only_slows=True),
    Cause.POD_FAILED: _SOFTWARE._replace(upstream_name="pod-failed", is_crash=True),
    Cause.HUNG: _SOFTWARE._replace(upstream_name="pod-failed", is_crash=True),
    Cause.POD_REJECTED: _HARDWARE._replace(upstream_name="pod-failed", pauses=True),
    Cause.POD_DISRUPTED: _BLAMELESS._replace(upstream_name="pod-failed"),
    Cause.BIND_FAILED: _BLAMELESS._replace(avoids_node=True, pauses=True),
    Cause.PROCESS_EXCEPTION: _SOFTWARE._replace(upstream_name="process-exception"),
    Cause.RESIZED: _BLAMELESS._replace(skips_queue=False),
    Cause.PREEMPTED: _REQUEUED._replace(is_for_sharing=True),
    Cause.SHRUNK: _BLAMELESS._replace(is_for_sharing=True),
    Cause.MOVED: _BLAMELESS._replace(is_for_sharing=True, keeps_seats=False),
    Cause.START_TIMEOUT: _REQUEUED._replace(pauses=True),
}


def upstream_name(cause: Cause) -> str:
    return CAUSES[cause].upstream_name or cause.value
