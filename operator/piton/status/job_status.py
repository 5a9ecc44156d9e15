"""What `kubectl describe` says about a job, from its gang."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator

from piton.api import names
from piton.api.ascendjob import JobCondition, ReplicaStatus
from piton.api.base import format_time
from piton.api.gang import Budget, GangStatus, Incident, Notice, Phase, Remedy, RoleFailures
from piton.api.reasons import Reason
from piton.api.resources import GANG, TABLE_FILE
from piton.api.terms import RoleTerms
from piton.cluster.actions import Refusal
from piton.cluster.cache.cluster_cache import ClusterCache, table_key
from piton.cluster.objects.pod import Pod
from piton.cluster.wording import count, first_few
from piton.placement.history import shunned_nodes
from piton.ranktable import hccl
from piton.recovery.budgets import is_spent
from piton.status import conditions
from piton.status.conditions import FAILURE_BUDGET, ROLES_SIZED, WARNING, ConditionUpdate
from piton.workloads.gang_info import GangInfo

PASSING_REASONS = (
    Reason.WAITING_FOR_PODS,
    Reason.REPLACING_PODS,
    Reason.BINDING,
    Reason.STOPPING,
    Reason.SUSPENDED,
)
_INCIDENTS_TOLD = 3
_SPARES_TOLD = 8


def state(gang: GangInfo | None, obstacle: Notice | None) -> ConditionUpdate:
    """The lifecycle condition. `obstacle` is what keeps the job's objects from being made."""
    status = gang.status if gang else GangStatus()
    match status.phase:
        case Phase.SUCCEEDED:
            return ConditionUpdate(conditions.SUCCEEDED, True, status.reason, status.message)
        case Phase.FAILED:
            return ConditionUpdate(conditions.FAILED, True, status.reason, status.message, WARNING)
        case Phase.SUSPENDED:
            return ConditionUpdate(conditions.SUSPENDED, True, Reason.JOB_SUSPENDED, status.message)
    last = status.last_incident
    # A hot switch stops nobody.
    recovering = last and last.is_open and last.action is not Remedy.HOT_SWITCH
    if status.phase is Phase.RUNNING and status.running_at and not (recovering or status.replacing):
        return ConditionUpdate(
            conditions.RUNNING, True, Reason.JOB_RUNNING, f"Attempt {status.attempt} is running."
        )
    if last and last.is_open:
        return ConditionUpdate(
            conditions.RESTARTING, True, Reason.JOB_RESTARTING, last.message, event=None
        )
    if obstacle:
        return ConditionUpdate(
            conditions.CREATED, True, obstacle.reason, obstacle.message, event=None
        )
    if gang and status.phase is Phase.PENDING and status.reason:
        return ConditionUpdate(
            conditions.CREATED, True, Reason.POD_GROUP_PENDING, status.message, event=None
        )
    return ConditionUpdate(conditions.CREATED, True, Reason.JOB_CREATED, "The job was accepted.")


def details(
    cache: ClusterCache, gang: GangInfo | None, obstacle: Notice | None
) -> Iterator[ConditionUpdate]:
    status = gang.status if gang else GangStatus()
    if status.incidents:
        yield _history(status)
    if gang:
        yield from filter(None, (budget_condition(gang), sizes_condition(gang)))
    if fault := status.unhandled_fault:
        yield ConditionUpdate(
            conditions.HARDWARE_HEALTHY, False, fault.reason, fault.message, WARNING
        )
    if stall := status.stall:
        # The gang loop announces its own warnings.
        yield ConditionUpdate(
            conditions.PODS_RUNNING, False, stall.reason, stall.message, event=None
        )
    refusal = cache.refusals.get(gang.key) if gang else None
    if obstacle:
        yield ConditionUpdate(
            conditions.SCHEDULED, False, obstacle.reason, obstacle.message, WARNING
        )
    elif status.reason:
        yield _scheduled(status, refusal)
    if gang and status.reason and status.phase is not Phase.SUSPENDED:
        yield _rank_table(cache, gang, refusal)
    if gang and gang.options.spare_nodes and status.phase is Phase.RUNNING:
        yield _spares(status, gang.options.spare_nodes)


def epilogue(said: Iterable[JobCondition], gang: GangInfo | None) -> list[ConditionUpdate]:
    """What is still true of a job once it has ended."""
    passing = (conditions.HARDWARE_HEALTHY, conditions.PODS_RUNNING, conditions.SPARES_READY)
    updates = (update for update in conditions.details_of(said) if update.type not in passing)
    lasting = {update.type: update for update in updates if update.reason not in PASSING_REASONS}
    if budget := gang and budget_condition(gang):
        # Its last failure is counted only as it ends.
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


def _history(status: GangStatus) -> ConditionUpdate:
    told = reversed(status.incidents[-_INCIDENTS_TOLD:])
    message = " ".join(map(account_of, told))
    message += f" {count(status.restarts, 'restart')} counted against backoffLimit."
    return ConditionUpdate(conditions.RESTARTED, True, status.incidents[-1].cause, message, WARNING)


def account_of(incident: Incident) -> str:
    return f"{_what_was_done(incident)}: {incident.message}"


def _what_was_done(incident: Incident) -> str:
    if incident.action is Remedy.RESTART_JOB:
        return f"Attempt {incident.attempt} ended"
    if incident.action is Remedy.IN_PLACE:
        return f"Attempt {incident.attempt} had a container restarted"
    verb = "switches" if incident.action is Remedy.HOT_SWITCH else "replaces"
    return f"Attempt {incident.attempt} {verb} rank {first_few(map(str, incident.ranks))}"


def _spares(status: GangStatus, wanted: int) -> ConditionUpdate:
    nodes = first_few((seat.node for seat in status.spares), limit=_SPARES_TOLD)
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
        return ConditionUpdate(
            conditions.SCHEDULED, False, Reason.WRITE_REFUSED, str(refusal), WARNING
        )
    event = None if status.reason in PASSING_REASONS else WARNING
    return ConditionUpdate(conditions.SCHEDULED, False, status.reason, status.message, event)


def _rank_table(cache: ClusterCache, gang: GangInfo, refusal: Refusal | None) -> ConditionUpdate:
    stored, name = cache.table_of(gang.job), table_key(gang.job).name
    if refusal and (refusal.name == name or refusal.kind == TABLE_FILE.kind):
        return _no_table(Notice(reason=Reason.WRITE_REFUSED, message=str(refusal)))
    terms, directory = gang.terms, cache.settings.rank_table_directory
    ours = not stored or stored.meta.controller is not None
    if terms.table_volume and not directory and not terms.table_mounted and ours:
        message = (
            "Its pods look for the table in volume ranktable, but setting rankTableDirectory is"
            f" not set. Set it, or mount ConfigMap {name} instead."
        )
        return _no_table(Notice(reason=Reason.FILE_DELIVERY_OFF, message=message))
    if not stored or not hccl.is_published(gang, stored):
        notice = hccl.table_text(cache, gang)
        return _no_table(notice if isinstance(notice, Notice) else hccl.WAITING)
    to_file = terms.table_volume and directory
    if to_file and cache.table_files.get(gang.job, hccl.file_stamp(gang, stored)).members == "":
        return _no_table(hccl.WAITING)
    message = f"ConfigMap {name} has the table of attempt {gang.status.attempt}."
    if stored.status == "compressed":
        message = f"It is over 1 MiB, so it is gzipped into key {names.PACKED_TABLE_KEY}. {message}"
        return ConditionUpdate(
            conditions.RANK_TABLE_READY, True, Reason.RANK_TABLE_COMPRESSED, message, WARNING
        )
    return ConditionUpdate(conditions.RANK_TABLE_READY, True, Reason.RANK_TABLE_COMPLETED, message)


def _no_table(notice: Notice) -> ConditionUpdate:
    event = None if notice.reason == hccl.WAITING.reason else WARNING
    return ConditionUpdate(conditions.RANK_TABLE_READY, False, notice.reason, notice.message, event)


def budget_condition(gang: GangInfo) -> ConditionUpdate | None:
    if not (budget := gang.status.budget):
        return None
    roles = [(role, budget.roles.get(role.name, RoleFailures())) for role in gang.asked.roles]
    parts = [_of_role(role, counts) for role, counts in roles if role.replicas]
    parts.append(_window(budget))
    if shunned := shunned_nodes(gang):
        parts.append(f"It avoids {first_few(sorted(shunned))} in this window.")
    if budget.restart_at:
        due = format_time(math.ceil(budget.restart_at))
        failures = count(budget.short_in_a_row, "short-lived failure")
        parts.append(f"After {failures} in a row, the next restart is due at {due}.")
    spent = [role for role, counts in roles if is_spent(role, counts)]
    if not spent:
        return ConditionUpdate(
            FAILURE_BUDGET, True, Reason.WITHIN_BUDGET, " ".join(parts), event=None
        )
    if not any(role.enforced for role in spent) and not gang.status.is_over:
        parts.append(f"To stop such a job, set annotation {names.FAILURE_THRESHOLD}.")
    return ConditionUpdate(FAILURE_BUDGET, False, Reason.THRESHOLD_PASSED, " ".join(parts), WARNING)


def sizes_condition(gang: GangInfo) -> ConditionUpdate | None:
    sized = [
        f"Each new {role.name} requests "
        + " and ".join(f"{v} {k}" for k, v in role.requests.items())
        + "."
        for role in gang.asked.roles
        if role.requests
    ]
    return (
        ConditionUpdate(ROLES_SIZED, True, Reason.REQUESTS_ADDED, " ".join(sized), event=None)
        if sized
        else None
    )


def _of_role(role: RoleTerms, counts: RoleFailures) -> str:
    left = f"{max(role.threshold - counts.failed_recently, 0)} of {role.threshold} left"
    limit = "no limit" if not role.threshold else left if role.enforced else f"{left}, not enforced"
    totals = {
        "in all": counts.failed,
        "at start": counts.start_failed,
        "of hardware": counts.node_failed,
        "for sharing": counts.preempted,
    }
    lifetime = ", ".join(f"{number} {what}" for what, number in totals.items() if number)
    recent = count(counts.failed_recently, "failure")
    return f"{role.name.title()}: {recent}, {limit}" + (f" ({lifetime})." if lifetime else ".")


def _window(budget: Budget) -> str:
    if not budget.window_minutes:
        return "The counts are never reset."
    ends = f" ends at {format_time(budget.window_end)}" if budget.window_end else " has not begun"
    return f"The window of {count(budget.window_minutes, 'minute')}{ends}."
