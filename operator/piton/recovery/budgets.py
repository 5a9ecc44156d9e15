"""Failure budgets: what a gang's incidents add up to, by role and node, in fixed windows.

A count changes only in the write that records its incident, so it is neither lost nor repeated.
"""

from collections.abc import Sequence

from piton.api import names
from piton.api.causes import CAUSES
from piton.api.gang import Budget, Incident, Notice, Remedy, RoleFailures
from piton.api.reasons import Reason
from piton.api.terms import DEFAULT_WINDOW_MINUTES, RoleTerms
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.recovery.blame import Charge, charge_for
from piton.recovery.failures import RankFailure
from piton.recovery.responses import Fail, describe
from piton.workloads.gang_info import GangInfo

_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 10, 300
# A crash belongs to the window in which it happened, though it is judged a little later.
_JUDGED_WITHIN_SECONDS = 120
_NODES_KEPT = 256
_RESTARTS = (Remedy.RESTART_JOB, Remedy.RESTART_PODS)


def in_its_window(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    """Begin a new window if one is due. A job with nothing to count or show stores nothing."""
    status, minutes, now = gang.status, gang.terms.window_minutes, snapshot.now
    asks = minutes != DEFAULT_WINDOW_MINUTES or any(each.enforced for each in gang.terms.roles)
    if status.is_over or not (status.budget or asks):
        return gang
    budget = status.budget or Budget()
    unjudged = (pod.failed_at for pod in gang.members() if pod.failed_at)
    as_of = min((at for at in unjudged if at > now - _JUDGED_WITHIN_SECONDS), default=now)
    as_of = max(as_of, budget.window_start or as_of)
    changed = budget.window_minutes != minutes
    if changed and status.arrived_at:
        budget, as_of = budget.changed(origin=float(int(now))), now
    job, start, end = snapshot.cache.jobs.get(gang.job), budget.window_start, budget.window_end
    # A suspended job has no startTime, and gets a new one when it resumes.
    if origin := budget.origin or (job and job.status.start_time):
        length = minutes * 60
        start = origin + (max(as_of - origin, 0) // length * length if length else 0)
        end = start + length if length else None
    changes: dict[str, object] = {
        "window_minutes": minutes,
        "window_start": start,
        "window_end": end,
    }
    if changed or (minutes and budget.window_start not in (None, start)):
        fresh = {"failed_recently": 0, "nodes": {}}
        changes["roles"] = {name: each.changed(**fresh) for name, each in budget.roles.items()}
    if budget.restart_at and not (status.incidents[-1].is_open and budget.restart_at > now):
        changes["restart_at"] = None
    return gang.changed(budget=budget.changed(**changes))


def next_change_at(gang: GangInfo, now: float) -> float | None:
    budget = None if gang.status.is_over else gang.status.budget
    times = (budget.window_end, budget.restart_at) if budget else ()
    return min((at for at in times if at and at > now), default=None)


def counted(
    gang: GangInfo, incident: Incident, failures: Sequence[RankFailure], now: float
) -> Budget | None:
    before = gang.status.budget
    budget = before or Budget(window_minutes=gang.terms.window_minutes)
    roles, changes = dict(budget.roles), dict[str, object]()
    if CAUSES[incident.cause].is_for_sharing:
        for role in (each for each in gang.terms.roles if each.replicas):
            counts = roles.get(role.name, RoleFailures())
            roles[role.name] = counts.changed(preempted=counts.preempted + 1)
    elif charge := charge_for(gang, failures, now):
        roles[charge.role.name] = _charged(roles.get(charge.role.name, RoleFailures()), charge)
        changes = _back_off(budget, charge, incident.action, now)
    if not before and all(counts == RoleFailures() for counts in roles.values()):
        return None
    changes = (
        {"forgotten_rank": None} | changes | {"roles": roles, "last_incident": incident.number}
    )
    return budget.changed(**changes)


def overdrawn(gang: GangInfo, failures: Sequence[RankFailure], now: float) -> Fail | None:
    """The end of the job, if this incident would be one too many. A budget never grants a retry."""
    charge, budget = charge_for(gang, failures, now), gang.status.budget or Budget()
    if not charge or not charge.is_the_roles or not (role := charge.role).enforced:
        return None
    counts = _charged(budget.roles.get(role.name, RoleFailures()), charge)
    if not is_spent(role, counts):
        return None
    minutes = gang.terms.window_minutes
    window = f" in one window of {count(minutes, 'minute')}" if minutes else ""
    message = (
        f"{describe([charge.failure])}. Role {role.name} has failed {counts.failed_recently} times"
        f"{window}, and {names.FAILURE_THRESHOLD} allows {role.threshold}."
    )
    return Fail(Notice(reason=Reason.FAILURE_THRESHOLD_EXCEEDED, message=message), failures)


def is_spent(role: RoleTerms, counts: RoleFailures) -> bool:
    return 0 < role.threshold < counts.failed_recently


def _is_short(charge: Charge) -> bool:
    return charge.is_the_roles and charge.life_seconds < charge.role.short_life_seconds


def _charged(counts: RoleFailures, charge: Charge) -> RoleFailures:
    if not charge.is_the_roles and not charge.node:
        return counts
    nodes = counts.nodes | (
        {charge.node: counts.nodes.get(charge.node, 0) + 1} if charge.node else {}
    )
    worst = sorted(nodes, key=lambda node: (node != charge.node, -nodes[node], node))[:_NODES_KEPT]
    return RoleFailures(
        failed_recently=counts.failed_recently + charge.is_the_roles,
        failed=counts.failed + charge.is_the_roles,
        start_failed=counts.start_failed + _is_short(charge),
        node_failed=counts.node_failed + (not charge.is_the_roles),
        preempted=counts.preempted,
        last_failure=describe([charge.failure]),
        nodes={node: nodes[node] for node in sorted(worst)},
    )


def _back_off(budget: Budget, charge: Charge, action: Remedy, now: float) -> dict[str, object]:
    if not _is_short(charge):
        lived = charge.life_seconds >= charge.role.short_life_seconds
        return {"short_in_a_row": 0} if lived else {}
    in_a_row = budget.short_in_a_row + 1
    if not charge.role.enforced or action not in _RESTARTS:
        return {"short_in_a_row": in_a_row}
    delay = min(_FIRST_DELAY_SECONDS * 2 ** min(in_a_row - 1, 16), _LONGEST_DELAY_SECONDS)
    return {
        "short_in_a_row": in_a_row,
        "restart_at": now + delay,
        "paused_until": now + delay,
        "forgotten_rank": charge.failure.rank,
    }
