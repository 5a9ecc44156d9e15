"""The plan for one AscendJob: make what it lacks, and report where it stands."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from piton.api.ascendjob import AscendJobStatus, JobCondition
from piton.api.base import Key
from piton.api.gang import Notice, Phase
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB, POD
from piton.api.text import as_message
from piton.cluster.actions import Action, Create, Plan, Refusal, Replace, as_seen, manifest, staged
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Job
from piton.cluster.snapshot.leftovers import has_clean_pod_policy
from piton.reconcile.job_cleanup import reconcile_deleted_job, reconcile_ended_job, run_policy_of
from piton.reconcile.job_objects import MissingObjects, missing_objects, refusal_notice
from piton.status import columns, conditions, job_status
from piton.status.conditions import SPEC_ACCEPTED, WARNING, ConditionUpdate
from piton.status.events import event
from piton.workloads import adoption
from piton.workloads.ascendjob import corrections, edits
from piton.workloads.ascendjob.acceptance import Accepted, accept
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.ascendjob.role_keys import BadKey, unreadable
from piton.workloads.ascendjob.validation import known_roles
from piton.workloads.errors import InvalidJobError
from piton.workloads.gang_info import GangInfo

_REAPPLY = "It starts once you apply the correction."
_NO_DEADLINE = (
    "spec.runPolicy.activeDeadlineSeconds does nothing, as the job was started by MindCluster,"
    " which ignores it."
)
_CLUSTER_POLICY = "disallowed by cluster policy"
_OVER_LIMIT = re.compile(r"must be less than or equal to (\S+) limit")
_MOST_EVENTS_FOR_A_CONDITION = 20


def reconcile_job(cache: ClusterCache, key: Key, now: float) -> Plan:
    job = cache.jobs.get(key)
    if not job or job.meta.terminating:
        return reconcile_deleted_job(cache, key)
    if corrections.was_edited_since_refusal(job):
        return Plan(staged(_publish(cache, job, AscendJobStatus(), [], conditions.EDITED, now)))
    if job.finished:
        cleanup = reconcile_ended_job(cache, job, now)
        return replace(cleanup, stages=staged(_recount(cache, job)) + cleanup.stages)

    gang = GangInfo.of(cache, job.group)
    has_run = adoption.has_run(cache, job)
    refusal = cache.refusals.get(key)
    if not (gang or cache.gangs.get(job.group) or has_run) and (bad_keys := unreadable(job)):
        # This comes before validation, which might fail the job for what follows from such a key.
        return _report(cache, job, None, *_blocked(bad_keys), now)
    try:
        accepted = accept(cache, job)
        if refusal and _is_bad_template(refusal, accepted.resolved) and not has_run:
            raise InvalidJobError(Reason.INVALID_POD_TEMPLATE, f"{refusal}. Correct the template.")
    except InvalidJobError as error:
        if not has_run:
            return _refuse(cache, job, error, now)
        # A bad edit must not cost a healthy job its run.
        message = f"{error.problem} {conditions.KEEPS_ITS_PODS}"
        stuck = not gang or len(gang.current) < gang.terms.replicas
        missing = MissingObjects([], Notice(reason=error.code, message=message) if stuck else None)
        spec_problems = [conditions.problem(SPEC_ACCEPTED, error.code, message)]
    else:
        missing, spec_problems = _review_accepted(cache, accepted, gang)
        spec_problems += _waiting_edit(accepted.resolved, gang)
    if refusal and missing.actions and not missing.obstacle:
        missing = missing._replace(obstacle=refusal_notice(refusal))
    plan = _report(cache, job, gang, missing, spec_problems, now)
    return replace(plan, is_recovery=bool(gang and gang.status.open_incident))


def _blocked(bad_keys: Sequence[BadKey]) -> tuple[MissingObjects, list[ConditionUpdate]]:
    message = f"{' '.join(map(str, bad_keys))} The job waits until this is corrected."
    update = conditions.quiet(SPEC_ACCEPTED, Reason.INVALID_ROLE_KEY, message, holds=False)
    return MissingObjects([], Notice(reason=update.reason, message=message)), [update]


def _review_accepted(
    cache: ClusterCache, accepted: Accepted, gang: GangInfo | None
) -> tuple[MissingObjects, list[ConditionUpdate]]:
    """The objects that a valid job lacks, and the warnings about its spec."""
    resolved, bad_keys, unmeasured, advice = accepted
    bad, warnings = " ".join(map(str, bad_keys)), [each.text for each in advice]
    adopted = adoption.is_adopted(cache, resolved.job)
    if bad and not (gang or cache.gangs.get(resolved.job.group) or adopted):
        return _blocked(bad_keys)
    if adopted and resolved.spec.run_policy.active_deadline_seconds:
        warnings.append(_NO_DEADLINE)
    if kept := edits.kept_queue(cache, resolved.job):
        warnings.append(kept)
    if unmeasured:
        notice = Notice(reason=Reason.NO_NODE_TO_MEASURE, message=unmeasured)
        missing = MissingObjects([], None if gang and gang.seated else notice)
        warnings.append(unmeasured)
    else:
        # A job that stops at its limit gets no new pods.
        is_ending = gang and gang.status.reason == Reason.TIME_LIMIT_EXCEEDED
        missing = missing_objects(cache, resolved, None if is_ending else gang)
    reason = Reason.NO_NODE_TO_MEASURE if unmeasured else Reason.SETTING_IGNORED
    if bad:
        reason = Reason.INVALID_ROLE_KEY
        warnings.insert(0, f"{bad} The last good value stays.")
    update = conditions.problem(SPEC_ACCEPTED, reason, " ".join(warnings))
    return missing, [update._replace(parts=tuple(warnings))] if update.message else []


def _waiting_edit(resolved: ResolvedJob, gang: GangInfo | None) -> list[ConditionUpdate]:
    if not (roles := gang and edits.outdated_roles(resolved, gang)):
        return []
    message = (
        f"The pods of {' and '.join(roles)} were made before an edit, which waits for the job's"
        f" next restart. To restart it now, run: piton restart {resolved.job.meta.key}"
    )
    return [conditions.problem(conditions.UP_TO_DATE, Reason.EDIT_WAITS, message)]


def _report(
    cache: ClusterCache,
    job: Job,
    gang: GangInfo | None,
    missing: MissingObjects,
    spec_problems: Sequence[ConditionUpdate],
    now: float,
) -> Plan:
    if job.status.start_time and not missing.obstacle and not (gang and gang.status.reason):
        # The PodGroup or Gang is being made again. The stored status is still the best we know.
        return Plan(staged(missing.actions))
    state = job_status.lifecycle(gang, missing.obstacle)
    if state.type in (conditions.SUCCEEDED, conditions.FAILED):
        return _end(cache, job, state, now)
    started_at = _start_time(job, gang, now)
    limit = None if adoption.is_adopted(cache, job) else run_policy_of(job).active_deadline_seconds
    deadline = started_at + limit if started_at and limit and limit > 0 else None
    if deadline and deadline <= now:
        message = f"The job was active for {limit} s, its spec.runPolicy.activeDeadlineSeconds."
        return _end(cache, job, _failed(Reason.DEADLINE_EXCEEDED, message), now)
    details = [*spec_problems, *job_status.details(cache, gang, missing.obstacle)]
    status = job.status.changed(start_time=started_at)
    reports = tuple(_publish(cache, job, status, details, state, now))
    # A Warning or a reset startTime cannot be put off, as the next plan might not have it again.
    warns = any(isinstance(each, Create) and each.body["type"] == WARNING for each in reports)
    can_wait = not warns and job.status.start_time in (None, started_at)
    return Plan(staged([*reports, *missing.actions]), deadline, reports=reports if can_wait else ())


def _failed(reason: str, message: str) -> ConditionUpdate:
    return ConditionUpdate(conditions.FAILED, True, reason, message, WARNING)


def _refuse(cache: ClusterCache, job: Job, error: InvalidJobError, now: float) -> Plan:
    outcome = _failed(Reason.JOB_VALID_FAILED, f"{error} {_REAPPLY}")
    refusal = conditions.quiet(
        SPEC_ACCEPTED, error.code, corrections.describe_refusal(job), holds=False
    )
    status = job.status.changed(completion_time=now)
    return Plan(staged(_publish(cache, job, status, [refusal], outcome, now)))


def _end(cache: ClusterCache, job: Job, outcome: ConditionUpdate, now: float) -> Plan:
    running = any(pod.phase == "Running" for pod in cache.pods_of(job))
    ended_by_itself = outcome.reason in (Reason.JOB_FAILED, Reason.JOB_SUCCEEDED)
    if running and ended_by_itself and run_policy_of(job).clean_pod_policy == "None":
        yields = outcome.type == conditions.FAILED and not has_clean_pod_policy(job)
        until = " for five minutes, and then until a job needs them" if yields else ""
        kept = f"Pods that still run keep their chips{until}. Delete the job to free them now."
        outcome = outcome._replace(message=f"{outcome.message} {kept}")
    status = job.status.changed(completion_time=now)
    details = job_status.final_details(job.status.conditions, GangInfo.of(cache, job.group))
    return Plan(staged(_publish(cache, job, status, details, outcome, now)))


def _start_time(job: Job, gang: GangInfo | None, now: float) -> float | None:
    """Suspension stops the clock and resuming starts it afresh, as for a batch Job."""
    phase = gang.status.phase if gang else Phase.PENDING
    if phase is Phase.SUSPENDED:
        return None
    return job.status.start_time or (None if phase is Phase.PENDING else now)


def _is_bad_template(refusal: Refusal, resolved: ResolvedJob) -> bool:
    """Whether no cluster would take the pod. A rule that can be lifted only makes the job wait."""
    if refusal.kind != POD.kind or not refusal.is_invalid or _CLUSTER_POLICY in refusal.message:
        return False
    if not (over := _OVER_LIMIT.search(refusal.message)):
        return True
    # A limit that the template does not have is a LimitRange's default.
    specs = (role.template.spec for role in resolved.roles)
    sizes = (each.resources for spec in specs for each in (*spec.containers, *spec.init_containers))
    return any(each.requests.get(over[1], 0) > each.limits.get(over[1], math.inf) for each in sizes)


def _publish(
    cache: ClusterCache,
    job: Job,
    status: AscendJobStatus,
    details: Sequence[ConditionUpdate],
    state: ConditionUpdate,
    now: float,
) -> list[Action]:
    """Write the status if it changed, with one Event for each piece of news in it."""
    old = {condition.type: condition for condition in job.status.conditions}
    roles = known_roles(job)
    attempt = gang.status.attempt if (gang := cache.gangs.get(job.group)) else 0
    pods = (pod for pod in cache.pods_of(job) if (pod.attempt or 0) == attempt)
    status = status.changed(
        conditions=conditions.merged(old.values(), details, state, now),
        replica_statuses=job_status.replica_statuses(roles, pods),
    )
    news = [update for update in (*details, state) if _is_news(update, old.get(update.type))]
    events = (
        event(
            ASCEND_JOB,
            job.meta,
            update.event,
            Notice(reason=update.reason, message=message),
            occasion=(attempt, old.get(update.type)),
            now=now,
            order=f"{attempt:04x}{conditions.IN_ORDER_OF_EVENTS.index(update.type):x}",
        )
        for update in news
        if update.event
        for message in update.parts[:_MOST_EVENTS_FOR_A_CONDITION] or [update.message]
    )
    return [*_write_status(job, columns.with_columns(cache, job, status)), *events]


def _is_news(update: ConditionUpdate, old: JobCondition | None) -> bool:
    if not old or (old.status, old.reason) != (update.status, update.reason):
        return True
    # The counts in a wait change all the time. The condition keeps up with them; Events need not.
    return (
        update.type not in (conditions.SCHEDULED, conditions.FAILURE_BUDGET)
        and as_message(update.message) != old.message
    )


def _recount(cache: ClusterCache, job: Job) -> list[Action]:
    """Cleanup does not erase how the pods ended, but a pod that is gone is not active."""
    live = job_status.replica_statuses(job.status.replica_statuses, cache.pods_of(job))
    counts = {
        role: ended.changed(active=live[role].active)
        for role, ended in job.status.replica_statuses.items()
    }
    return _write_status(job, job.status.changed(replica_statuses=counts))


def _write_status(job: Job, status: AscendJobStatus) -> list[Action]:
    if columns.is_stored(status, job.status):
        return []
    body = manifest(ASCEND_JOB, job.meta.key, as_seen(job.meta), status=status.to_wire())
    return [Replace(ASCEND_JOB, job.meta.key, body, status=True)]
