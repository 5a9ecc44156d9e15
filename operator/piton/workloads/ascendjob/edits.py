"""Edits that have not reached a running job yet, and the restart that applies them."""

from piton.api import names
from piton.api.base import Key
from piton.api.gang import Phase
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.queue_choice import refused_move
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import Job
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.gang_info import GangInfo


def restart_request(group: Key, attempt: int) -> str:
    """The group's name has the job's UID in it, so a copy of the job does not restart too."""
    return f"{group.name}/{attempt}"


def kept_queue(cache: ClusterCache, job: Job) -> str:
    """A warning, if the job has started and may not move to the Queue that it names."""
    return refused_move(cache, job.group, latest(cache, job))


def latest(cache: ClusterCache, job: Job) -> Job:
    """A resolved job is kept until the next edit, and its Queue can change without one."""
    return cache.jobs.get(job.meta.key) or job


def outdated_roles(resolved: ResolvedJob, gang: GangInfo) -> list[str]:
    """The roles with a pod that lacks an edit, unless the job is about to restart anyway."""
    status, request = gang.status, resolved.annotations.get(names.RESTART)
    is_leaving = status.shape != gang.terms.shape or request == restart_request(
        gang.key, status.attempt
    )
    if is_leaving or status.phase not in (Phase.BINDING, Phase.RUNNING):
        return []
    labels = {pod.role for pod in gang.members() if _is_outdated(pod, resolved)}
    return [role.name for role in resolved.roles if role.label in labels]


def _is_outdated(pod: Pod, resolved: ResolvedJob) -> bool:
    revision = pod.meta.annotations.get(names.REVISION)
    # Nothing says what one of MindCluster's pods was made from.
    if not revision or revision.startswith(resolved.terms.revision):
        return False
    if made_from := pod.meta.annotations.get(names.TEMPLATE_HASH):
        return made_from != resolved.template_hashes.get(pod.role)
    # An older release's pod has only its revision.
    return not revision.startswith(resolved.revisions)
