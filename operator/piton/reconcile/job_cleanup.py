"""What is removed after a job has ended or been deleted."""

from pydantic import ValidationError

from piton.api.ascendjob import RunPolicy
from piton.api.base import Key
from piton.api.gang import Notice
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB, POD, POD_GROUP, SERVICE
from piton.cluster.actions import (
    Delete,
    Patch,
    Plan,
    TableStamp,
    WriteTable,
    as_seen,
    delete_as_seen,
    earliest,
    staged,
)
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import STOP_DEADLINE_SECONDS, Pod
from piton.cluster.objects.records import Job
from piton.cluster.snapshot.leftovers import stoppable_at
from piton.cluster.snapshot.reservations import job_name
from piton.status.events import event

# A job that Piton cuts short must stop, even under cleanPodPolicy None.
_CUT_SHORT = {
    Reason.DEADLINE_EXCEEDED,
    Reason.TIME_LIMIT_EXCEEDED,
    Reason.BACKOFF_LIMIT_EXCEEDED,
    Reason.FAILURE_THRESHOLD_EXCEEDED,
}


def run_policy_of(job: Job) -> RunPolicy:
    """Even an invalid job has its deadline and its time to live."""
    try:
        written = job.spec.get("runPolicy") or {}
        return RunPolicy.model_validate(written | {"schedulingPolicy": None})
    except ValidationError:
        return RunPolicy()


def reconcile_deleted_job(cache: ClusterCache, key: Key) -> Plan:
    """Remove the rank table file, unless an external workload of the same name uses it."""
    is_orphan = key in cache.table_files and not cache.groups_of_workload(key)
    return Plan(staged([WriteTable(key, None, TableStamp("", 0))] if is_orphan else []))


def reconcile_ended_job(cache: ClusterCache, job: Job, now: float) -> Plan:
    policy = run_policy_of(job)
    ttl, ended_at = policy.ttl_seconds_after_finished, job.status.completion_time
    expires_at = ended_at + ttl if ttl is not None and ttl >= 0 and ended_at else None
    if expires_at and expires_at <= now:
        return Plan(staged([delete_as_seen(ASCEND_JOB, job.meta)]))

    clean = policy.clean_pod_policy
    if clean == "None" and any(each.reason in _CUT_SHORT for each in job.status.conditions):
        clean = "Running"
    pods = [pod for pod in cache.pods_of(job) if not pod.meta.terminating and _cleans(clean, pod)]
    deletes = []
    if (group := cache.groups.get(job.group)) and not group.meta.terminating:
        deletes.append(Delete(POD_GROUP, job.group, group.meta.uid))
    for pod in pods:
        service = cache.services.get(Key(job.meta.namespace, pod.name))
        if service and service.meta.controlled_by(job.meta.uid) and not service.meta.terminating:
            deletes.append(Delete(SERVICE, service.meta.key, service.meta.uid))
    stops = _give_way(cache, job, now)
    stages = staged(deletes, (Delete(POD, pod.meta.key, pod.uid) for pod in pods))
    return Plan(stages + stops.stages, earliest(expires_at, stops.wake_at))


def _give_way(cache: ClusterCache, job: Job, now: float) -> Plan:
    """Stop the pods that waiting gangs ask for. Unlike a delete, a deadline keeps their logs."""
    live = [pod for pod in cache.pods_of(job) if pod.is_live and not pod.is_stopped]
    if not live or not (due_at := stoppable_at(job)):
        return Plan()
    if now < due_at:
        return Plan(wake_at=due_at)
    gangs = filter(None, map(cache.gangs.get, filter(cache.should_run, sorted(cache.gangs.active))))
    takers = {each.uid: gang.meta.key for gang in gangs for each in gang.status.leftovers}
    stops, events = [], []
    for pod in (each for each in live if each.uid in takers):
        spec = {"activeDeadlineSeconds": STOP_DEADLINE_SECONDS}
        stops.append(Patch(POD, pod.meta.key, {"metadata": as_seen(pod.meta), "spec": spec}))
        message = (
            f"Stopping pod {pod.name}, as job {job_name(cache, takers[pod.uid])} needs its room."
            " The pod and its logs are kept."
        )
        notice = Notice(reason=Reason.LEFTOVER_STOPPED, message=message)
        events.append(event(ASCEND_JOB, job.meta, "Normal", notice, occasion=(), now=now))
    return Plan(staged([*stops, *events]))


def _cleans(clean_pod_policy: str, pod: Pod) -> bool:
    if clean_pod_policy == "None":
        return pod.phase == "Pending"
    return not pod.ended or clean_pod_policy != "Running"
