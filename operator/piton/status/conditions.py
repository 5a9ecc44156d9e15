"""The types of an AscendJob's conditions, and how updates are merged into its list of them."""

from collections.abc import Iterable
from typing import NamedTuple

from piton.api.ascendjob import JobCondition
from piton.api.reasons import Reason
from piton.api.text import as_message

CREATED, RUNNING, RESTARTING = "Created", "Running", "Restarting"
SUSPENDED, SUCCEEDED, FAILED = "Suspended", "Succeeded", "Failed"
SPEC_ACCEPTED, RESTARTED, SCHEDULED = "SpecAccepted", "Restarted", "Scheduled"
RANK_TABLE_READY, HARDWARE_HEALTHY = "RankTableReady", "HardwareHealthy"
SPARES_READY, FAILURE_BUDGET, ROLES_SIZED = "SparesReady", "FailureBudget", "RolesSized"
PODS_RUNNING, PROGRESSING, UP_TO_DATE = "PodsRunning", "Progressing", "UpToDate"
IN_ORDER_OF_EVENTS = (
    *(CREATED, SPEC_ACCEPTED, ROLES_SIZED, SUSPENDED, RESTARTING, RESTARTED, FAILURE_BUDGET),
    SCHEDULED,
    *(RANK_TABLE_READY, RUNNING, SPARES_READY, HARDWARE_HEALTHY, UP_TO_DATE, SUCCEEDED, FAILED),
)
LIFECYCLE = (CREATED, RUNNING, RESTARTING, SUSPENDED, SUCCEEDED, FAILED)
WARNING = "Warning"
KEEPS_ITS_PODS = "Until this is fixed, its pods stay but it gets no new one."


class ConditionUpdate(NamedTuple):
    """A condition, before it has times."""

    type: str
    holds: bool | None
    """None is Unknown."""
    reason: str
    message: str
    event: str | None = "Normal"
    """The type of the Event that announces it, or None for no Event."""
    parts: tuple[str, ...] = ()
    """The parts of the message, if each is to have an Event of its own."""

    @property
    def status(self) -> str:
        return "Unknown" if self.holds is None else str(self.holds)


ACCEPTED = ConditionUpdate(CREATED, True, Reason.JOB_CREATED, "The job was accepted.")
EDITED = ACCEPTED._replace(message="The job was edited, and is checked again.")


def problem(kind: str, reason: str, message: str) -> ConditionUpdate:
    """A False condition that a Warning announces."""
    return ConditionUpdate(kind, False, reason, message, WARNING)


def quiet(kind: str, reason: str, message: str, *, holds: bool | None = True) -> ConditionUpdate:
    """A condition that no Event announces."""
    return ConditionUpdate(kind, holds, reason, message, event=None)


def merged(
    old: Iterable[JobCondition],
    details: Iterable[ConditionUpdate],
    state: ConditionUpdate,
    now: float,
) -> tuple[JobCondition, ...]:
    """The state goes last, because MindCluster's printer column shows the last condition."""
    known = {condition.type: condition for condition in old}
    is_invalid = state.reason == Reason.JOB_VALID_FAILED
    earlier = [] if state.type == CREATED or is_invalid else [ACCEPTED]
    if state.type in (SUCCEEDED, FAILED) and (running := known.get(RUNNING)):
        earlier.append(ConditionUpdate(RUNNING, False, running.reason, "The job has ended."))
    return tuple(_dated(each, known.get(each.type), now) for each in (*details, *earlier, state))


def _dated(update: ConditionUpdate, old: JobCondition | None, now: float) -> JobCondition:
    status, message = update.status, as_message(update.message)
    if old and (old.status, old.reason, old.message) == (status, update.reason, message):
        return old
    return JobCondition(
        type=update.type,
        status=status,
        reason=update.reason,
        message=message,
        last_update_time=now,
        last_transition_time=old.last_transition_time if old and old.status == status else now,
    )
