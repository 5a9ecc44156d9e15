"""What `kubectl describe` says about a job, from its gang."""

from collections import Counter
from collections.abc import Iterable, Iterator

from piton.api.ascendjob import ReplicaStatus
from piton.api.gang import GangStatus, Notice, Phase
from piton.model.actions import Refusal
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.model.view import View, table_key
from piton.model.wording import count
from piton.policy import ranktable
from piton.policy.jobs import conditions
from piton.policy.jobs.conditions import Fact

WARNING = "Warning"
WAITING_FOR_PODS = "WaitingForPods"
_INCIDENTS_TOLD = 3


def state(roster: Roster | None, obstacle: Notice | None) -> Fact:
    """The lifecycle condition. `obstacle` is what keeps the job's objects from being made."""
    status = roster.status if roster else GangStatus()
    match status.phase:
        case Phase.SUCCEEDED:
            return Fact(conditions.SUCCEEDED, True, status.reason, status.message)
        case Phase.FAILED:
            return Fact(conditions.FAILED, True, status.reason, status.message, WARNING)
        case Phase.SUSPENDED:
            return Fact(conditions.SUSPENDED, True, "JobSuspended", status.message)
    started = roster and any(pod.phase != "Pending" for pod in roster.current)
    if status.phase is Phase.RUNNING and started:
        return Fact(conditions.RUNNING, True, "JobRunning", f"Attempt {status.attempt} is running.")
    if status.incidents and (last := status.incidents[-1]).attempt == status.attempt - 1:
        return Fact(conditions.RESTARTING, True, "JobRestarting", last.message, event=None)
    if obstacle:
        return Fact(conditions.CREATED, True, obstacle.reason, obstacle.message, event=None)
    if roster and status.phase is Phase.PENDING and status.reason:
        return Fact(conditions.CREATED, True, "PodGroupPending", status.message, event=None)
    return Fact(conditions.CREATED, True, "JobCreated", "The job was accepted.")


def details(view: View, roster: Roster | None, obstacle: Notice | None) -> Iterator[Fact]:
    status = roster.status if roster else GangStatus()
    if status.incidents:
        yield _history(status)
    if fault := status.unhandled_fault:
        yield Fact(conditions.HARDWARE_HEALTHY, False, fault.reason, fault.message, WARNING)
    refusal = view.refusals.get(roster.key) if roster else None
    if obstacle:
        yield Fact(conditions.SCHEDULED, False, obstacle.reason, obstacle.message, WARNING)
    elif status.reason:
        yield _scheduled(status, refusal)
    if roster and status.reason:
        yield _rank_table(view, roster, refusal)


def replica_statuses(roles: Iterable[str], pods: Iterable[Pod]) -> dict[str, ReplicaStatus]:
    counts = Counter((pod.role, pod.phase) for pod in pods if not pod.meta.terminating)
    return {
        role: ReplicaStatus(
            active=counts[role.lower(), "Running"] or None,
            succeeded=counts[role.lower(), "Succeeded"] or None,
            failed=counts[role.lower(), "Failed"] or None,
        )
        for role in roles
    }


def _history(status: GangStatus) -> Fact:
    told = reversed(status.incidents[-_INCIDENTS_TOLD:])
    message = " ".join(f"Attempt {each.attempt} ended: {each.message}" for each in told)
    message += f" {count(status.restarts, 'restart')} counted against backoffLimit."
    return Fact(conditions.RESTARTED, True, status.incidents[-1].cause, message, WARNING)


def _scheduled(status: GangStatus, refusal: Refusal | None) -> Fact:
    if status.phase is Phase.RUNNING:
        return Fact(conditions.SCHEDULED, True, status.reason, status.message)
    if refusal:
        return Fact(conditions.SCHEDULED, False, "WriteRefused", str(refusal), WARNING)
    waits = status.phase in (Phase.PENDING, Phase.WAITING) and status.reason != WAITING_FOR_PODS
    return Fact(
        conditions.SCHEDULED, False, status.reason, status.message, WARNING if waits else None
    )


def _rank_table(view: View, roster: Roster, refusal: Refusal | None) -> Fact:
    stored, name = view.table_of(roster.job), table_key(roster.job).name
    wanted = ranktable.wanted_table(roster, stored)
    if isinstance(wanted, ranktable.Complete) and stored and wanted.text is None:
        message = f"ConfigMap {name} has the table of attempt {stored.attempt}."
        return Fact(conditions.RANK_TABLE_READY, True, "RankTableCompleted", message)
    if refusal and refusal.name == name:
        return Fact(conditions.RANK_TABLE_READY, False, "WriteRefused", str(refusal), WARNING)
    notice = wanted if isinstance(wanted, Notice) else ranktable.WAITING
    event = None if notice is ranktable.WAITING else WARNING
    return Fact(conditions.RANK_TABLE_READY, False, notice.reason, notice.message, event)
