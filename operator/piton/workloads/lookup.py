"""Finds the `GangInfo` of any PodGroup, whichever controller makes its pods."""

from contextlib import suppress

from piton.api.base import Key
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.external.gangs import external_gang
from piton.workloads.gang_info import KNOWN_GANGS, GangInfo


def gang_of(
    cache: ClusterCache, key: Key, now: float, *, needs_pods: bool = True
) -> GangInfo | None:
    """None unless the group exists, is ours, and is still to be run.

    Without `needs_pods` it may lack its pods, which are slow to gather while thousands start.
    """
    group = cache.groups.get(key)
    if not group or group.job:
        return GangInfo.of(cache, key, needs_pods=needs_pods)
    version, known = cache.by_group[KNOWN_GANGS].get(key, (None, None))
    if version == cache.pods.version_of(key):
        return known
    gang = external_gang(cache, group, now)
    # Not cached if time alone could change it, by freeing a hung pod's rank or ending a wait.
    waits = gang and gang.external and gang.external.ranks_free_at
    if not waits and not any(pod.meta.terminating for pod in cache.pods.of_group(key).values()):
        cache.by_group[KNOWN_GANGS][key] = cache.pods.version_of(key), gang
    return gang


def all_gangs(snapshot: Snapshot) -> dict[Key, GangInfo]:
    """Every gang as it was when the cycle began. Call this through `snapshot.once`."""
    gangs = {}
    for group in snapshot.cache.groups:
        # A gang that trips a bug must not stop the others. Its own decision reports the error.
        with suppress(Exception):
            if gang := gang_of(snapshot.cache, group.key, snapshot.now):
                gangs[gang.key] = gang
    return gangs
