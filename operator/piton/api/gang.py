"""Piton's own formats: the Gang, and the terms that a job hands to it through its PodGroup."""

from enum import StrEnum

from pydantic import Field

from piton.api.base import MicroTime, Wire


class Terms(Wire):
    """What a job asks of its gang and a PodGroup has no field for."""

    replicas: int
    shape: str
    """Roles, sizes and chips. A running gang restarts when this changes."""
    revision: str
    """Digest of all that goes into the pods. Waiting pods are replaced when this changes."""
    backoff_limit: int = 0
    suspended: bool = False
    all_must_succeed: bool = False
    exit_code_roles: tuple[str, ...] = ()


class Phase(StrEnum):
    PENDING = "Pending"
    WAITING = "Waiting"
    BINDING = "Binding"
    RUNNING = "Running"
    STOPPING = "Stopping"
    SUSPENDED = "Suspended"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


class Cause(StrEnum):
    NODE_UNHEALTHY = "NodeUnhealthy"
    CARD_UNHEALTHY = "CardUnhealthy"
    RELATION_FAULT = "RelationFaultSeparate"
    SUB_HEALTH = "SubHealthFault"
    POD_FAILED = "PodFailed"
    POD_REJECTED = "PodRejected"
    POD_DISRUPTED = "PodDisrupted"
    BIND_FAILED = "BindFailed"
    RESIZED = "Resized"


class Seat(Wire):
    """The node and chips of one rank."""

    rank: int
    node: str
    chips: tuple[int, ...] = ()
    pod_uid: str | None = Field(None, alias="podUID")
    """The pod that sits here. Without one, the seat is held for the rank's next pod."""
    succeeded: bool | None = None
    """The pod ended well, so it is not missed if it is deleted."""


class Incident(Wire):
    """Why an attempt ended."""

    attempt: int
    cause: Cause
    message: str
    node: str | None = None
    chip: str | None = None
    code: str | None = None
    detected_at: MicroTime


class Notice(Wire):
    reason: str
    message: str


class GangStatus(Wire):
    phase: Phase = Phase.PENDING
    reason: str = ""
    message: str = ""
    since: MicroTime = 0
    """When the phase began."""
    attempt: int = 0
    """Pods of any other attempt are stopped."""
    shape: str = ""
    """The job's roles, sizes and chips in this attempt."""
    seats: tuple[Seat, ...] = ()
    stop_grace_seconds: int | None = None
    """The most time that pods of earlier attempts get to exit."""
    restarts: int = 0
    """Restarts counted against backoffLimit."""
    software_restarts: int = 0
    """Restarts counted against the fault-retry-times label."""
    false_starts: int = 0
    """Attempts in a row that never ran. Each doubles the pause before the next."""
    unhandled_fault: Notice | None = None
    """A fault that the job is left running on."""
    incidents: tuple[Incident, ...] = ()
    """The latest incidents, oldest first."""


class Gang(Wire):
    """What Piton has decided about one PodGroup. Only Piton writes it."""

    status: GangStatus = GangStatus()
