"""One pod of each role, to stand for those that a job does not have yet."""

from piton.api.base import Key
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import Pod
from piton.workloads.ascendjob import manifests
from piton.workloads.ascendjob.acceptance import is_of_revision
from piton.workloads.ascendjob.environment import Addresses
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.gang_info import GangInfo


def from_templates(resolved: ResolvedJob, gang: GangInfo) -> dict[str, Pod]:
    """By role, the pod as Piton would send it."""
    slots = (resolved.slot(role, 0) for role in resolved.roles_with_pods)
    attempt, nowhere = gang.status.attempt, Addresses("", "")
    bodies = (manifests.pod(resolved, slot, attempt, gang.asked, nowhere) for slot in slots)
    return {pod.role: pod for pod in (Pod.parse(body, 0) for body in bodies)}


def as_admitted(cache: ClusterCache, gang: GangInfo) -> dict[str, Pod]:
    """By role, its first pod, with whatever webhooks changed. Empty unless every role has one."""
    pods = {}
    for role in (each for each in gang.asked.roles if each.replicas):
        pod = cache.pods.get(Key(gang.job.namespace, f"{gang.job.name}-{role.name}-0"))
        if not (pod and pod.uid in gang.pods and is_of_revision(pod, gang)):
            return {}
        pods[role.name] = pod
    return pods
