"""Derives an AscendJob's conditions and replica counts from its gang."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from piton.api import names
from piton.api.ascendjob import JobCondition, ReplicaStatus
from piton.api.base import format_time
from piton.api.causes import Cause
from piton.api.gang import Budget, GangStatus, Incident, Notice, Phase, Remedy, RoleFailures
from piton.api.reasons import Reason
from piton.api.resources import GANG, TABLE_FILE
from piton.api.terms import RoleTerms
from piton.cluster.actions import Refusal
from piton.cluster.cache.cluster_cache import ClusterCache, table_key
from piton.cluster.objects.pod import Pod
from piton.cluster.wording import count, first_few
from piton.placement.history import avoided_nodes
from piton.ranktable import hccl
from piton.recovery.budgets import is_spent
from piton.recovery.hangs import describe_armed
from piton.status import conditions
from piton.status.conditions import FAILURE_BUDGET, WARNING, ConditionUpdate, problem, quiet
from piton.workloads.gang_info import GangInfo

# These are normal steps in a job's life, so they are worth no Warning.
TRANSIENT_REASONS = (
    Reason.WAITING_FOR_PODS,
    Reason.REPLACING_PODS,
    Reason.BINDING,
    Reason.CHECKING_NODES,
    Reason.STOPPING,
    Reason.SUSPENDED,
)
_ONLY_WHILE_ACTIVE = (
    conditions.HARDWARE_HEALTHY,
    conditions.PODS_RUNNING,
    conditions.PROGRESSING,
    conditions.SPARES_READY,
    conditions.UP_TO_DATE,
)
_INCIDENTS_SHOWN = 3
_SPARES_SHOWN = 8


def lifecycle(gang: GangInfo | None, obstacle: Notice | None) -> ConditionUpdate:
    """The job's state. `obstacle` is what keeps the job's objects from being made."""
    status = gang.status if gang else GangStatus()
    match status.phase:
        case Phase.SUCCEEDED:
            return ConditionUpdate(conditions.SUCCEEDED, True, status.reason, status.message)
        case Phase.FAILED:
            return ConditionUpdate(conditions.FAILED, True, status.reason, status.message, WARNING)
        case Phase.SUSPENDED:
            return ConditionUpdate(conditions.SUSPENDED, True, Reason.JOB_SUSPENDED, status.message)
    if status.reason == Reason.TIME_LIMIT_EXCEEDED:
        return quiet(conditions.RUNNING, status.reason, status.message)
    incident = status.open_incident
    # A hot switch stops nobody.
    recovering = incident and incident.action is not Remedy.HOT_SWITCH
    if status.phase is Phase.RUNNING and status.running_at and not (recovering or status.replacing):
        return _running(status)
    if incident:
        return quiet(conditions.RESTARTING, Reason.JOB_RESTARTING, incident.message)
    if obstacle:
        return quiet(conditions.CREATED, obstacle.reason, obstacle.message)
    if status.phase is Phase.PENDING and status.reason:
        return quiet(conditions.CREATED, Reason.POD_GROUP_PENDING, status.message)
    return conditions.ACCEPTED


def details(
    cache: ClusterCache, gang: GangInfo | None, obstacle: Notice | None
) -> Iterator[ConditionUpdate]:
    """The conditions that come before the job's state."""
    status = gang.status if gang else GangStatus()
    if gang and status.incidents:
        yield _restarted(gang)
    if gang:
        yield from filter(None, (_failure_budget(gang), _roles_sized(gang)))
    if fault := status.unhandled_fault:
        update = problem(conditions.HARDWARE_HEALTHY, fault.reason, fault.message)
        # An Event would outlast this short wait, and the verdict has one of its own.
        yield update._replace(event=None) if fault.reason == Reason.CRASH_UNEXPLAINED else update
    if stall := status.stall:
        # The gang controller sends the Event for this one.
        yield quiet(conditions.PODS_RUNNING, stall.reason, stall.message, holds=False)
    yield from _progressing(status)
    refusal = cache.refusals.get(gang.key) if gang else None
    if obstacle:
        yield problem(conditions.SCHEDULED, obstacle.reason, obstacle.message)
    elif status.reason:
        yield _scheduled(status, refusal)
    if gang and status.reason and status.phase is not Phase.SUSPENDED:
        yield _rank_table(cache, gang, refusal)
    if gang and gang.options.spare_nodes and status.phase is Phase.RUNNING:
        yield _spares(status, gang.options.spare_nodes)


def final_details(stored: Iterable[JobCondition], gang: GangInfo | None) -> list[ConditionUpdate]:
    """The conditions that are still true of a job once it has ended."""
    lasting = {
        old.type: quiet(old.type, old.reason, old.message, holds=old.status == "True")
        for old in stored
        if old.type not in (*conditions.LIFECYCLE, *_ONLY_WHILE_ACTIVE)
        and old.reason not in TRANSIENT_REASONS
    }
    if last := lasting.get(conditions.SCHEDULED):
        lasting[last.type] = last._replace(message=f"When it ended: {last.message}")
    if budget := gang and _failure_budget(gang):
        # The job's last failure is counted only as it ends.
        lasting[budget.type] = budget._replace(event=None)
    return list(lasting.values())


def replica_statuses(roles: Iterable[str], pods: Iterable[Pod]) -> dict[str, ReplicaStatus]:
    counted = [pod for pod in pods if not (pod.meta.terminating or pod.is_spare)]
    active = Counter(pod.role for pod in counted if pod.is_working)
    ended = Counter((pod.role, pod.succeeded) for pod in counted if pod.outcome)
    return {
        role: ReplicaStatus(
            active=active[role.lower()] or None,
            succeeded=ended[role.lower(), True] or None,
            failed=ended[role.lower(), False] or None,
        )
        for role in roles
    }


def _running(status: GangStatus) -> ConditionUpdate:
    doing = f"stalled: {status.stalled_by}" if status.stalled_by else "running"
    update = quiet(conditions.RUNNING, Reason.JOB_RUNNING, f"Attempt {status.attempt} is {doing}.")
    # A crash loop would make two Events on each turn.
    stalls = (each.stall for each in status.spells[-2:] if each.attempt == status.attempt)
    return update if any(stalls) else update._replace(event="Normal")


def _progressing(status: GangStatus) -> Iterator[ConditionUpdate]:
    """The gang controller sends the Events for this one."""
    holds: dict[str, bool | None] = {Cause.HUNG: False, Reason.NO_PROGRESS_SIGNAL: None}
    if warning := next((each for each in status.warnings if each.reason in holds), None):
        yield quiet(
            conditions.PROGRESSING, warning.reason, warning.message, holds=holds[warning.reason]
        )
    elif status.progress and status.progress.armed:
        yield quiet(conditions.PROGRESSING, Reason.PROGRESS_SEEN, describe_armed(status.progress))


def _restarted(gang: GangInfo) -> ConditionUpdate:
    status, left = gang.status, []
    message = " ".join(map(describe_incident, reversed(status.incidents[-_INCIDENTS_SHOWN:])))
    if gang.options.reschedules and (retries := gang.options.retry_times):
        number = max(retries - status.software_restarts, 0)
        left.append(f"{number} of {retries} retries for crashes ({names.FAULT_RETRY_TIMES})")
    if (limit := gang.terms.backoff_limit) > 0:
        left.append(f"{max(limit - status.restarts, 0)} of {limit} restarts (backoffLimit)")
    message += f" Left: {', and '.join(left)}." if left else ""
    return ConditionUpdate(conditions.RESTARTED, True, status.incidents[-1].cause, message, WARNING)


def describe_incident(incident: Incident) -> str:
    if incident.action is Remedy.RESTART_JOB:
        done = "ended"
    elif incident.action is Remedy.IN_PLACE:
        done = "had a container restarted"
    else:
        verb = "switches" if incident.action is Remedy.HOT_SWITCH else "replaces"
        done = f"{verb} rank {first_few(map(str, incident.ranks))}"
    return f"Attempt {incident.attempt} {done}: {incident.message}"


def _spares(status: GangStatus, wanted: int) -> ConditionUpdate:
    nodes = first_few((seat.node for seat in status.spares), limit=_SPARES_SHOWN)
    message = f"Holding {len(status.spares)} of {count(wanted, 'spare node')}"
    message += f": {nodes}." if nodes else "."
    if len(status.spares) < wanted:
        message += " No other idle node fits the job."
        return ConditionUpdate(conditions.SPARES_READY, False, Reason.NO_IDLE_NODE, message)
    return ConditionUpdate(conditions.SPARES_READY, True, Reason.SPARES_HELD, message)


def _scheduled(status: GangStatus, refusal: Refusal | None) -> ConditionUpdate:
    # A Gang that cannot be written cannot recover, however well it runs now.
    if status.reason == Reason.GANG_SCHEDULED and not (refusal and refusal.kind == GANG.kind):
        backlog = f" {status.backlog.message}" if status.backlog else ""
        return ConditionUpdate(conditions.SCHEDULED, True, status.reason, status.message + backlog)
    if refusal:
        return problem(conditions.SCHEDULED, Reason.WRITE_REFUSED, str(refusal))
    event = None if status.reason in TRANSIENT_REASONS else WARNING
    return ConditionUpdate(conditions.SCHEDULED, False, status.reason, status.message, event)


def _rank_table(cache: ClusterCache, gang: GangInfo, refusal: Refusal | None) -> ConditionUpdate:
    kind = conditions.RANK_TABLE_READY
    stored, name = cache.table_of(gang.job), table_key(gang.job).name
    if refusal and (refusal.name == name or refusal.kind == TABLE_FILE.kind):
        return problem(kind, Reason.WRITE_REFUSED, str(refusal))
    terms, directory = gang.terms, cache.settings.rank_table_directory
    ours = not stored or stored.meta.controller is not None
    if terms.table_volume and not directory and not terms.table_mounted and ours:
        message = (
            "Its pods look for the table in volume ranktable, but setting rankTableDirectory is"
            f" not set. Set it, or mount ConfigMap {name} instead."
        )
        return problem(kind, Reason.FILE_DELIVERY_OFF, message)
    if not stored or not hccl.is_published(gang, stored):
        notice = hccl.table_text(cache, gang)
        return _no_table(notice if isinstance(notice, Notice) else hccl.WAITING)
    to_file = terms.table_volume and directory
    if to_file and cache.table_files.get(gang.job, hccl.file_stamp(gang, stored)).members == "":
        return _no_table(hccl.WAITING)
    message = f"ConfigMap {name} has the table of attempt {gang.status.attempt}."
    if stored.status == "omitted":
        if to_file:
            message = f"The file has the table of attempt {gang.status.attempt}. No ConfigMap can."
            return ConditionUpdate(kind, True, Reason.RANK_TABLE_COMPLETED, message)
        message = (
            f"It is too large for ConfigMap {name}, even gzipped. If the pods need it, set"
            " rankTableDirectory and mount that as volume ranktable."
        )
        return problem(kind, Reason.RANK_TABLE_TOO_LARGE, message)
    if stored.status == "compressed":
        message = f"It is over 1 MiB, so it is gzipped into key {names.PACKED_TABLE_KEY}. {message}"
        return ConditionUpdate(kind, True, Reason.RANK_TABLE_COMPRESSED, message, WARNING)
    return ConditionUpdate(kind, True, Reason.RANK_TABLE_COMPLETED, message)


def _no_table(notice: Notice) -> ConditionUpdate:
    event = None if notice.reason == hccl.WAITING.reason else WARNING
    return ConditionUpdate(conditions.RANK_TABLE_READY, False, notice.reason, notice.message, event)


def _failure_budget(gang: GangInfo) -> ConditionUpdate | None:
    if not (budget := gang.status.budget):
        return None
    roles = [(role, budget.roles.get(role.name, RoleFailures())) for role in gang.asked.roles]
    spent, shunned = [role for role, counts in roles if is_spent(role, counts)], avoided_nodes(gang)
    if not (spent or shunned or any(role.enforced for role, _ in roles)):
        return None
    parts = [_describe_failures(role, counts) for role, counts in roles if role.replicas]
    if not gang.status.is_over:
        parts.append(_describe_window(budget))
    if shunned:
        parts.append(f"It avoids {first_few(sorted(shunned))} in this window.")
    if budget.restart_at:
        due = format_time(math.ceil(budget.restart_at))
        failures = count(budget.short_in_a_row, "short-lived failure")
        parts.append(f"After {failures} in a row, the next restart is due at {due}.")
    if not spent:
        return quiet(FAILURE_BUDGET, Reason.WITHIN_BUDGET, " ".join(parts))
    if not any(role.enforced for role in spent) and not gang.status.is_over:
        parts.append(f"To stop such a job, set annotation {names.FAILURE_THRESHOLD}.")
    return problem(FAILURE_BUDGET, Reason.THRESHOLD_PASSED, " ".join(parts))


def _roles_sized(gang: GangInfo) -> ConditionUpdate | None:
    parts = []
    for role in gang.asked.roles:
        if role.requests:
            amounts = " and ".join(f"{amount} {name}" for name, amount in role.requests.items())
            parts.append(f"Each new {role.name} requests {amounts}.")
    return quiet(conditions.ROLES_SIZED, Reason.REQUESTS_ADDED, " ".join(parts)) if parts else None


def _describe_failures(role: RoleTerms, counts: RoleFailures) -> str:
    left = f"{max(role.threshold - counts.failed_recently, 0)} of {role.threshold} left"
    limit = left if role.threshold and role.enforced else "no limit"
    totals = {
        "in all": counts.failed,
        "at start": counts.start_failed,
        "of hardware": counts.node_failed,
        "for sharing": counts.preempted,
    }
    lifetime = ", ".join(f"{number} {what}" for what, number in totals.items() if number)
    recent = count(counts.failed_recently, "failure")
    return f"{role.name.title()}: {recent}, {limit}" + (f" ({lifetime})." if lifetime else ".")


def _describe_window(budget: Budget) -> str:
    if not budget.window_minutes:
        return "The counts are never reset."
    ends = f" ends at {format_time(budget.window_end)}" if budget.window_end else " has not begun"
    return f"The window of {count(budget.window_minutes, 'minute')}{ends}."
