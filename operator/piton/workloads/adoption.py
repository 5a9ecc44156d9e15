"""Adopts gangs that MindCluster started: they keep running, and keep their restart counts."""

import json
from collections.abc import Collection, Iterable

from piton.api import names
from piton.api.base import Json, Key
from piton.api.gang import GangStatus
from piton.api.settings import Settings
from piton.api.strategies import SubHealthStrategy
from piton.api.terms import Terms
from piton.api.text import whole_number
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import Job

RETRIES = (names.FAULT_SUMMARY, "remain-retry-times")
RESTARTS = (names.RESCHEDULE_REASONS, "recent-reschedule-records")


def were_started_elsewhere(pods: Iterable[Pod]) -> bool:
    """Every pod that Piton binds has an attempt annotation, so one without it is not Piton's."""
    return any(pod.node and pod.attempt is None for pod in pods)


def is_adopted(cache: ClusterCache, job: Job) -> bool:
    if gang := cache.gangs.get(job.group):
        return bool(gang.status.adopted)
    return were_started_elsewhere(cache.pods_of(job))


def has_run(cache: ClusterCache, job: Job) -> bool:
    gang = cache.gangs.get(job.group)
    return is_adopted(cache, job) or (gang is not None and gang.status.has_run)


def settings_for(settings: Settings, *, adopted: bool | None) -> Settings:
    """An adopted job keeps MindCluster's default, so that Piton's does not make it restart."""
    ignoring = {"default_sub_healthy_strategy": SubHealthStrategy.IGNORE}
    return settings.model_copy(update=ignoring) if adopted else settings


def as_member(pod: Pod, terms: Terms) -> Pod:
    """MindCluster's pod, with the annotations that ours would have. Nothing is written."""
    annotations = {names.ATTEMPT: "0"}
    leader = None if terms.leader_rank is None else terms.role_of(terms.leader_rank)
    if leader and not leader.units and pod.rank is not None:
        # In MindCluster, a leader without chips shares rank 0 with the first worker.
        worker_rank = pod.rank + (terms.leader_rank == 0)
        annotations[names.RANK_INDEX] = str(terms.leader_rank if pod.is_leader else worker_rank)
    return pod.annotated(annotations)


def with_retries_spent(
    cache: ClusterCache, group: Key, status: GangStatus, allowed: int
) -> GangStatus:
    left = recorded(cache, *RETRIES).get(str(group), {}).get("Times")
    spent = min(max(allowed - left, 0), allowed) if isinstance(left, int) else 0
    return status.changed(software_restarts=spent)


def restarts_of(pods: Collection[Pod]) -> int:
    """ascend-operator stamps its count on each new pod."""
    counts = (whole_number(pod.meta.labels.get(names.VERSION, "")) or 0 for pod in pods)
    return min(max(counts, default=0), 2**30)


def recorded(cache: ClusterCache, key: Key, field: str) -> dict[str, Json]:
    """What one of MindCluster's ConfigMaps says, by PodGroup."""
    stored = cache.shared_config_maps.get(key)
    try:
        entries = json.loads(stored.data.get(field, "")) if stored else {}
    except (ValueError, RecursionError):
        return {}
    listed = entries.items() if isinstance(entries, dict) else ()
    return {group: entry for group, entry in listed if isinstance(entry, dict)}
