"""How many pods an external workload is to have, and how many of them must start together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from piton.api import names
from piton.api.base import OwnerReference
from piton.api.resources import REPLICA_SET, STATEFUL_SET
from piton.api.text import whole_number
from piton.api.volcano import PodGroupSpec
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_sets import PodSet
from piton.cluster.objects.records import Group

SET_KINDS = (REPLICA_SET.kind, STATEFUL_SET.kind)
MINIMUM_KEYS = (names.MIN_AVAILABLE, names.GROUP_MIN_MEMBER)


class Size(NamedTuple):
    replicas: int
    minimum: int
    rolling: bool = False
    one_by_one: bool = False


def is_automatic(group: Group) -> bool:
    """Whether Volcano's controller or Piton made the group, for pods that named none."""
    owner = group.meta.controller
    return owner is not None and group.meta.name == names.AUTOMATIC_GROUP_PREFIX + owner.uid


def is_replica(pod: Pod) -> bool:
    """Its controller keeps the pod running, and makes it again if it is deleted."""
    owner = pod.meta.controller
    return owner is not None and (owner.kind in SET_KINDS or pod.instance is not None)


def is_flexible(group: Group, pods: Sequence[Pod]) -> bool:
    lone_pod = group.meta.controller is not None and group.meta.controller.kind == "Pod"
    return (is_automatic(group) and not lone_pod) or any(map(is_replica, pods))


def short_roles(spec: PodGroupSpec, pods: Iterable[Pod]) -> Counter[str]:
    """How many more pods each role needs for its own minimum."""
    # As in Volcano, the roles' minimums count only if they are part of minMember.
    minimums = spec.min_task_member if sum(spec.min_task_member.values()) <= spec.min_member else {}
    return Counter(minimums) - Counter(pod.role for pod in pods)


def by_need(spec: PodGroupSpec, pods: Iterable[Pod]) -> list[Pod]:
    """The pods that a role's minimum needs come first, and then the leader and the smallest."""
    ordered = sorted(pods, key=lambda pod: (not pod.is_leader, pod.requirements.units))
    short, needed = short_roles(spec, []), set()
    for pod in ordered if short else ():
        if short[pod.role] > 0:
            short[pod.role] -= 1
            needed.add(pod.uid)
    return sorted(ordered, key=lambda pod: pod.uid not in needed)


def size_of_declared(cache: ClusterCache, group: Group, present: Sequence[Pod]) -> Size:
    """The size of a group that a user or a job's controller wrote."""
    spec, namespace = group.spec, group.meta.namespace
    if size := _size_of_instance(present):
        return size
    replicas = max(spec.min_member, sum(spec.min_task_member.values()), len(present))
    in_subgroups = sum(p.min_sub_groups * p.sub_group_size for p in spec.sub_group_policy or ())
    sets = (cache.pod_set_of(namespace, pod.meta.controller) for pod in present)
    # An ordered set's second pod would wait for the first to run, and the first for the second.
    one_by_one = any(each and each.one_at_a_time and each.replicas > 1 for each in sets)
    minimum = 1 if one_by_one else max(spec.min_member, in_subgroups, 1)
    return Size(max(replicas, in_subgroups), minimum, one_by_one=one_by_one)


def size_of_automatic(cache: ClusterCache, owner: PodSet | None, present: Sequence[Pod]) -> Size:
    if size := _size_of_instance(present):
        return size
    written = (
        settings_of(cache, present[-1]) if present else owner.meta.annotations if owner else {}
    )
    asked = next(filter(None, (whole_number(written.get(key, "")) for key in MINIMUM_KEYS)), None)
    if asked and (job := present and cache.batch_job_of(*_owner_of(present[-1]))):
        # It would never make more pods at once.
        asked = min(asked, job.parallelism)
    if not owner:
        return Size(max(len(present), asked or 0), asked or 1)
    if owner.one_at_a_time:
        return Size(owner.replicas, 1, one_by_one=True)
    if _is_rolling(cache, owner):
        # The other revision gives up its chips only as fast as this one's pods come up.
        return Size(owner.replicas, 1, rolling=True)
    is_replica_set = cache.replica_sets.get(owner.meta.key) is owner
    starts_whole = is_replica_set and any(pod.requirements.units for pod in present)
    minimum = asked or (owner.replicas if starts_whole else 1)
    return Size(owner.replicas, max(min(minimum, owner.replicas), 1))


def settings_of(cache: ClusterCache, pod: Pod) -> dict[str, str]:
    """The pod's annotations, over those of its Deployment, StatefulSet or batch Job."""
    owner = cache.pod_set_of(*_owner_of(pod)) or cache.batch_job_of(*_owner_of(pod))
    return (owner.meta.annotations if owner else {}) | pod.meta.annotations


def _owner_of(pod: Pod) -> tuple[str, OwnerReference | None]:
    return pod.meta.namespace, pod.meta.controller


def _size_of_instance(present: Sequence[Pod]) -> Size | None:
    """It wins over any minimum that is written: OME's counts instances, and LeaderReady's is 1."""
    instances = [pod.instance for pod in present]
    if not (instances and (first := instances[0]) and first.size):
        return None
    # A group that a user wrote may hold several instances.
    is_one = all(each and each.name == first.name for each in instances)
    return Size(first.size, first.size) if is_one and len(present) <= first.size else None


def _is_rolling(cache: ClusterCache, owner: PodSet) -> bool:
    others = (each for each in cache.replica_sets.revisions_of(owner) if each is not owner)
    pods = (pod for each in others for pod in cache.pods.of_group(each.group).values())
    return any(pod.node and pod.is_live for pod in pods)
