"""Leftovers: pods that still run although their job has ended, or their PodGroup is gone."""

from typing import NamedTuple

from piton.api import names
from piton.api.base import Key
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import Job, owning_job

KEPT_SECONDS = 300
"""How long a failed job's pods are left alone, to finish a dump or be looked at."""


class Leftover(NamedTuple):
    pod: Pod
    group: Key
    job: Key
    """The name that people know its job by."""
    queue: str
    """The Queue that it counts against. Empty if nothing says which."""
    stoppable_at: float | None
    """From when it gives way to a waiting job. None if it never does."""


def leftovers_in(cache: ClusterCache) -> list[Leftover]:
    """A node that is written off is in no queue's use, as it is in no share."""
    found = []
    for key in cache.of_occupancy.call(_groups_on_nodes, cache):
        status = cache.gang_status(key)
        if cache.should_run(key) and not (status and status.is_over):
            continue
        for pod in cache.pods.of_group(key).values():
            if pod.occupies_node and pod.node not in cache.liveness.written_off:
                owner = owning_job(pod.meta)
                job = cache.jobs.get(owner) if owner else None
                job = job if job and job.meta.uid == pod.controller_uid else None
                name = owner or Key(key.namespace, (status and status.workload) or key.name)
                queue, at = _queue_of(cache, key, pod, job), stoppable_at(job) if job else None
                found.append(Leftover(pod, key, name, queue, at))
    return sorted(found, key=lambda each: each.pod.meta.key)


def has_clean_pod_policy(job: Job) -> bool:
    """Whether its author wrote one. No CRD or operator stores a default for it."""
    return "cleanPodPolicy" in (job.spec.get("runPolicy") or {})


def stoppable_at(job: Job) -> float | None:
    failed = any((c.type, c.status) == ("Failed", "True") for c in job.status.conditions)
    ended_at = job.status.completion_time
    return (
        ended_at + KEPT_SECONDS if failed and ended_at and not has_clean_pod_policy(job) else None
    )


def _groups_on_nodes(cache: ClusterCache) -> set[Key]:
    ours = cache.settings.scheduler_name
    return {p.group for p in cache.pods if p.occupies_node and p.group and p.scheduler == ours}


def _queue_of(cache: ClusterCache, key: Key, pod: Pod, job: Job | None) -> str:
    if group := cache.groups.get(key):
        return group.queue
    # Pods that MindCluster or an earlier Piton bound have no annotation.
    bound_in = pod.meta.annotations.get(names.CHARGED_TO, "")
    return job.queue if job and cache.queues.named(job.queue) else bound_in
