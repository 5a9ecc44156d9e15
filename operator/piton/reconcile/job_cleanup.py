"""What is removed after a job has ended."""

from pydantic import ValidationError

from piton.api.ascendjob import RunPolicy
from piton.api.base import Key
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB, POD, POD_GROUP, SERVICE
from piton.cluster.actions import Delete, Plan, delete_as_seen, staged
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import Job


def run_policy_of(job: Job) -> RunPolicy:
    """Even an invalid job has its deadline and its time to live."""
    try:
        written = job.spec.get("runPolicy") or {}
        return RunPolicy.model_validate(written | {"schedulingPolicy": None})
    except ValidationError:
        return RunPolicy()


def reconcile_ended_job(cache: ClusterCache, job: Job, now: float) -> Plan:
    policy = run_policy_of(job)
    ttl, ended_at = policy.ttl_seconds_after_finished, job.status.completion_time
    expires_at = ended_at + ttl if ttl is not None and ttl >= 0 and ended_at else None
    if expires_at and expires_at <= now:
        return Plan(staged([delete_as_seen(ASCEND_JOB, job.meta)]))

    # A job that we cut short must stop, whatever it says about tidying up.
    reasons = {condition.reason for condition in job.status.conditions}
    cut_short = reasons & {
        Reason.DEADLINE_EXCEEDED,
        Reason.BACKOFF_LIMIT_EXCEEDED,
        Reason.FAILURE_THRESHOLD_EXCEEDED,
    }
    clean = (
        "Running" if cut_short and policy.clean_pod_policy == "None" else policy.clean_pod_policy
    )
    doomed = [pod for pod in cache.pods_of(job) if not pod.meta.terminating and _goes(pod, clean)]
    services = (cache.services.get(Key(job.meta.namespace, pod.name)) for pod in doomed)
    group = cache.groups.get(job.group)
    return Plan(
        staged(
            [
                Delete(POD_GROUP, job.group, group.meta.uid)
                if group and not group.meta.terminating
                else None,
                *(
                    Delete(SERVICE, service.meta.key, service.meta.uid)
                    for service in services
                    if service
                    and service.meta.controlled_by(job.meta.uid)
                    and not service.meta.terminating
                ),
            ],
            (Delete(POD, pod.meta.key, pod.uid) for pod in doomed),
        ),
        wake_at=expires_at,
    )


def _goes(pod: Pod, clean_pod_policy: str) -> bool:
    if clean_pod_policy == "None":
        return pod.phase == "Pending"
    return not pod.ended or clean_pod_policy != "Running"
