"""What `kubectl describe` says about a job's roles: their failure budgets and their sizes."""

import math

from piton.api import names
from piton.api.base import format_time
from piton.api.gang import Budget, RoleFailures
from piton.api.reasons import Reason
from piton.api.terms import RoleTerms
from piton.cluster.wording import count, first_few
from piton.placement.history import shunned_nodes
from piton.recovery.budgets import is_spent
from piton.status.conditions import FAILURE_BUDGET, ROLES_SIZED, WARNING, Fact
from piton.workloads.gang_info import Roster


def budget_fact(roster: Roster) -> Fact | None:
    if not (budget := roster.status.budget):
        return None
    roles = [(role, budget.roles.get(role.name, RoleFailures())) for role in roster.asked.roles]
    parts = [_of_role(role, counts) for role, counts in roles if role.replicas]
    parts.append(_window(budget))
    if shunned := shunned_nodes(roster):
        parts.append(f"It avoids {first_few(sorted(shunned))} in this window.")
    if budget.restart_at:
        due = format_time(math.ceil(budget.restart_at))
        failures = count(budget.short_in_a_row, "short-lived failure")
        parts.append(f"After {failures} in a row, the next restart is due at {due}.")
    spent = [role for role, counts in roles if is_spent(role, counts)]
    if not spent:
        return Fact(FAILURE_BUDGET, True, Reason.WITHIN_BUDGET, " ".join(parts), event=None)
    if not any(role.enforced for role in spent) and not roster.status.is_over:
        parts.append(f"To stop such a job, set annotation {names.FAILURE_THRESHOLD}.")
    return Fact(FAILURE_BUDGET, False, Reason.THRESHOLD_PASSED, " ".join(parts), WARNING)


def sizes_fact(roster: Roster) -> Fact | None:
    sized = [
        f"Each new {role.name} requests "
        + " and ".join(f"{v} {k}" for k, v in role.requests.items())
        + "."
        for role in roster.asked.roles
        if role.requests
    ]
    return (
        Fact(ROLES_SIZED, True, Reason.REQUESTS_ADDED, " ".join(sized), event=None)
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
