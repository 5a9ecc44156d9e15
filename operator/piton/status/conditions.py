"""The list rules of an AscendJob's conditions."""

from collections.abc import Iterable
from typing import NamedTuple

from piton.api.ascendjob import JobCondition
from piton.api.reasons import Reason

CREATED, RUNNING, RESTARTING = "Created", "Running", "Restarting"
SUSPENDED, SUCCEEDED, FAILED = "Suspended", "Succeeded", "Failed"
SPEC_ACCEPTED, RESTARTED, SCHEDULED = "SpecAccepted", "Restarted", "Scheduled"
RANK_TABLE_READY, HARDWARE_HEALTHY = "RankTableReady", "HardwareHealthy"
SPARES_READY, FAILURE_BUDGET, ROLES_SIZED = "SparesReady", "FailureBudget", "RolesSized"
PODS_RUNNING = "PodsRunning"
IN_ORDER_OF_EVENTS = (
    *(CREATED, SPEC_ACCEPTED, ROLES_SIZED, SUSPENDED, RESTARTING, RESTARTED, FAILURE_BUDGET),
    SCHEDULED,
    *(RANK_TABLE_READY, RUNNING, SPARES_READY, HARDWARE_HEALTHY, SUCCEEDED, FAILED),
)
_LIFECYCLE = (CREATED, RUNNING, RESTARTING, SUSPENDED, SUCCEEDED, FAILED)
WARNING = "Warning"
LONGEST_MESSAGE = 4000


class ConditionUpdate(NamedTuple):
    """A condition, before it has times."""

    type: str
    holds: bool
    reason: str
    message: str
    event: str | None = "Normal"
    """The type of the Event that announces it. None for a passing state."""
    parts: tuple[str, ...] = ()
    """What the message is made of, if each is to have an Event of its own."""


def merged(
    old: Iterable[JobCondition],
    details: Iterable[ConditionUpdate],
    state: ConditionUpdate,
    now: float,
) -> tuple[JobCondition, ...]:
    """The state goes last, because MindCluster's printer column shows the last condition."""
    known = {condition.type: condition for condition in old}
    earlier = []
    if state.type != CREATED:
        created = ConditionUpdate(CREATED, True, Reason.JOB_CREATED, "The job was accepted.")
        invalid = state.type == FAILED and CREATED not in known
        earlier += [] if invalid else [created]
    if state.type in (SUCCEEDED, FAILED) and (running := known.get(RUNNING)):
        earlier.append(ConditionUpdate(RUNNING, False, running.reason, "The job has ended."))
    return tuple(
        _dated(update, known.get(update.type), now) for update in (*details, *earlier, state)
    )


def details_of(conditions: Iterable[JobCondition]) -> list[ConditionUpdate]:
    return [
        ConditionUpdate(each.type, each.status == "True", each.reason, each.message, event=None)
        for each in conditions
        if each.type not in _LIFECYCLE
    ]


def _dated(update: ConditionUpdate, old: JobCondition | None, now: float) -> JobCondition:
    status, message = str(update.holds), update.message[:LONGEST_MESSAGE]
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
