"""Failure budgets: what a gang's incidents add up to, by role and node, in fixed windows.

A count changes only in a write that records or amends its incident, so none is lost or repeated.
"""

from collections.abc import Sequence
from typing import NamedTuple

from piton.api import names
from piton.api.causes import CAUSES, Cause
from piton.api.gang import Budget, Charge, Incident, Notice, Remedy, RoleFailures, Unsettled
from piton.api.reasons import Reason
from piton.api.terms import DEFAULT_WINDOW_MINUTES, RoleTerms
from piton.cluster.objects.pod_status import Ending
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.recovery.failures import RankFailure, describe
from piton.recovery.responses import Fail
from piton.workloads.ascendjob.role import WORKER
from piton.workloads.gang_info import GangInfo

_FIRST_DELAY_SECONDS, _LONGEST_DELAY_SECONDS = 10, 300
# A crash belongs to the window in which it happened, though it is judged a little later.
_JUDGED_WITHIN_SECONDS = 120
_NODES_KEPT = 256
_RESTARTS = (Remedy.RESTART_JOB, Remedy.RESTART_PODS)


class _Charge(NamedTuple):
    """The role and the node that one incident counts against."""

    role: RoleTerms
    failure: RankFailure
    blames_role: bool
    node: str | None
    life_seconds: float

    @property
    def is_short_lived(self) -> bool:
        return self.blames_role and self.life_seconds < self.role.short_life_seconds


def with_current_window(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    """Begin a new window if one is due. A job with nothing to count or show stores nothing."""
    status, minutes, now = gang.status, gang.terms.window_minutes, snapshot.now
    asks = minutes != DEFAULT_WINDOW_MINUTES or any(each.enforced for each in gang.terms.roles)
    if status.is_over or not (status.budget or asks):
        return gang
    budget = status.budget or Budget()
    unjudged = (pod.failed_at for pod in gang.members() if pod.failed_at)
    as_of = min((at for at in unjudged if at > now - _JUDGED_WITHIN_SECONDS), default=now)
    as_of = max(as_of, budget.window_start or as_of)
    has_new_length = budget.window_minutes != minutes
    if has_new_length and status.arrived_at:
        budget, as_of = budget.changed(origin=float(int(now))), now
    job, start, end = snapshot.cache.jobs.get(gang.job), budget.window_start, budget.window_end
    # A suspended job has no startTime, and gets a new one when it resumes.
    if origin := budget.origin or (job and job.status.start_time):
        length = minutes * 60
        start = origin + (max(as_of - origin, 0) // length * length if length else 0)
        end = start + length if length else None
    if has_new_length or (minutes and budget.window_start not in (None, start)):
        roles = {
            name: old.changed(failed_recently=0, nodes={}) for name, old in budget.roles.items()
        }
        budget = budget.changed(roles=roles)
    if budget.restart_at and not (status.incidents[-1].is_open and budget.restart_at > now):
        budget = budget.changed(restart_at=None)
    budget = budget.changed(window_minutes=minutes, window_start=start, window_end=end)
    return gang.changed(budget=budget)


def next_change_at(gang: GangInfo, now: float) -> float | None:
    budget = None if gang.status.is_over else gang.status.budget
    times = (budget.window_end, budget.restart_at) if budget else ()
    return min((at for at in times if at and at > now), default=None)


def count_incident(
    gang: GangInfo, incident: Incident, failures: Sequence[RankFailure], now: float
) -> Budget | None:
    budget = gang.status.budget or Budget(window_minutes=gang.terms.window_minutes)
    budget, roles = budget.changed(forgotten_rank=None), dict(budget.roles)
    if CAUSES[incident.cause].is_for_sharing:
        for role in (each for each in gang.terms.roles if each.replicas):
            counts = roles.get(role.name, RoleFailures())
            roles[role.name] = counts.changed(preempted=counts.preempted + 1)
    elif charge := _charge_for(gang, failures, now):
        roles[charge.role.name] = _charged(roles.get(charge.role.name, RoleFailures()), charge)
        budget = _backed_off(budget, charge, incident.action, now)
    if not gang.status.budget and all(counts == RoleFailures() for counts in roles.values()):
        return None
    return budget.changed(roles=roles, last_incident=incident.number)


def charge_for(gang: GangInfo, failures: Sequence[RankFailure], now: float) -> Charge | None:
    """What `count_incident` adds for these failures, in a form that can be stored."""
    if not (charge := _charge_for(gang, failures, now)):
        return None
    role, _, blames_role, node, _ = charge
    short_lived = charge.is_short_lived
    return Charge(role=role.name, blames_role=blames_role, node=node, short_lived=short_lived)


def given_back(budget: Budget | None, crash: Unsettled, *, is_last: bool) -> Budget | None:
    """The budget without this incident's charge, and without the back-off that came of it."""
    if not (budget and (charge := crash.charge) and (counts := budget.roles.get(charge.role))):
        return budget
    # A new window has already forgotten it.
    is_recent = (budget.window_start or 0) <= crash.failed_at
    nodes = {name: n - (is_recent and name == charge.node) for name, n in counts.nodes.items()}
    counts = counts.changed(
        failed_recently=max(counts.failed_recently - (is_recent and charge.blames_role), 0),
        failed=counts.failed - charge.blames_role,
        start_failed=counts.start_failed - charge.short_lived,
        node_failed=counts.node_failed - (not charge.blames_role),
        nodes={name: n for name, n in nodes.items() if n},
    )
    budget = budget.changed(
        roles=budget.roles | {charge.role: counts},
        short_in_a_row=max(budget.short_in_a_row - charge.short_lived, 0),
    )
    return budget.changed(restart_at=None, forgotten_rank=None) if is_last else budget


def count_late_fault(gang: GangInfo, fault: RankFailure) -> Budget | None:
    """Charge the node of a fault that explains a crash. Its pod may be long gone."""
    budget = gang.status.budget
    # The job may have become too small for the rank. Such a pod was a worker.
    workers = (each for each in gang.asked.roles if each.name == WORKER.lower())
    role = gang.terms.role_of(fault.rank) or next(workers, None)
    if not (budget and role and fault.fault):
        return budget
    charge = _Charge(role, fault, False, fault.fault.node, 0)
    counts = _charged(budget.roles.get(role.name, RoleFailures()), charge)
    return budget.changed(roles=budget.roles | {role.name: counts})


def over_threshold(gang: GangInfo, failures: Sequence[RankFailure], now: float) -> Fail | None:
    """Fail the job if this incident would be one too many. A budget never grants a retry."""
    charge, budget = _charge_for(gang, failures, now), gang.status.budget or Budget()
    if not charge or not charge.blames_role or not (role := charge.role).enforced:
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


def _charge_for(gang: GangInfo, failures: Sequence[RankFailure], now: float) -> _Charge | None:
    """The incident's cause decides who is charged, before any exit code does."""
    members, cause = {seat.rank: (seat.node, pod) for seat, pod in gang.seated}, failures[0].cause
    alike = [each for each in failures if each.cause is cause and each.rank in members]

    def ended_first(failure: RankFailure) -> tuple[float, int, int]:
        pod, role = members[failure.rank][1], gang.terms.role_of(failure.rank)
        at = (pod.last_exit.finished_at or pod.failed_at) if pod else None
        return at or now, role.priority if role else 0, failure.rank

    crashed = CAUSES[cause].is_crash
    first = min(alike, key=ended_first) if crashed and alike else next(iter(alike), None)
    if not first or not (role := gang.terms.role_of(first.rank)):
        return None
    node, pod = members[first.rank]
    ending = pod.last_exit if pod else Ending()
    ran = (first.since or now) - (gang.status.running_at or now)
    life = ending.life_seconds if crashed and ending.life_seconds is not None else max(ran, 0)
    if crashed or ending.over_storage_limit:
        over_own_limit = ending.over_storage_limit or ending.exit_reason == "OOMKilled"
        # A hang does not show which of the nodes is at fault.
        blames_node = not over_own_limit and cause is not Cause.HUNG
        return _Charge(role, first, True, node if blames_node else None, life)
    under_pressure = cause is Cause.POD_DISRUPTED and ending.evicted_by_node
    blames_node = CAUSES[cause].charges_node or under_pressure
    return _Charge(role, first, False, node if blames_node else None, life)


def _charged(counts: RoleFailures, charge: _Charge) -> RoleFailures:
    if not charge.blames_role and not charge.node:
        return counts
    nodes = dict(counts.nodes)
    if charge.node:
        nodes[charge.node] = nodes.get(charge.node, 0) + 1
    worst = sorted(nodes, key=lambda node: (node != charge.node, -nodes[node], node))[:_NODES_KEPT]
    return counts.changed(
        failed_recently=counts.failed_recently + charge.blames_role,
        failed=counts.failed + charge.blames_role,
        start_failed=counts.start_failed + charge.is_short_lived,
        node_failed=counts.node_failed + (not charge.blames_role),
        last_failure=describe([charge.failure]),
        nodes={node: nodes[node] for node in sorted(worst)},
    )


def _backed_off(budget: Budget, charge: _Charge, action: Remedy, now: float) -> Budget:
    """Each short-lived failure in a row doubles the delay before the next restart."""
    if charge.life_seconds >= charge.role.short_life_seconds:
        return budget.changed(short_in_a_row=0)
    if not charge.is_short_lived:
        return budget
    delay = min(_FIRST_DELAY_SECONDS * 2 ** min(budget.short_in_a_row, 16), _LONGEST_DELAY_SECONDS)
    budget, until = budget.changed(short_in_a_row=budget.short_in_a_row + 1), now + delay
    if not charge.role.enforced or action not in _RESTARTS:
        return budget
    return budget.changed(restart_at=until, paused_until=until, forgotten_rank=charge.failure.rank)
