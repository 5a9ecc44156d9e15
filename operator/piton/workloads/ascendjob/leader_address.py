"""The leader's address as a job's pods were given it, and as its Service has it now."""

from collections.abc import Iterator

from piton.api import names
from piton.api.base import Key
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import Pod
from piton.workloads.gang_info import GangInfo

_NEW_SERVICE_SECONDS = 600


def pods_with_leader_address(gang: GangInfo) -> Iterator[tuple[Pod, str]]:
    """Each pod with the leader's address that Piton gave it."""
    # Where Piton gives no address, a variable of that name is the author's.
    is_given = not gang.external and gang.terms.resource and not gang.options.mindie
    framework = gang.group.meta.labels.get(names.FRAMEWORK, "")
    for pod in gang.current if is_given else ():
        if pod.is_live and (address := dict(pod.leader_addresses).get(framework)):
            yield pod, address


def pods_with_stale_address(cache: ClusterCache, gang: GangInfo, now: float) -> list[Pod]:
    """The pods that know the leader by an address that its Service has lost."""
    rank = None if gang.external else gang.terms.leader_rank
    if rank is None or not (role := gang.terms.role_of(rank)):
        return []
    service = cache.services.get(Key(gang.job.namespace, f"{gang.job.name}-{role.name}-0"))
    owner = gang.group.meta.controller
    if not (service and owner and service.meta.controlled_by(owner.uid)):
        return []
    made_at = service.meta.creation_timestamp
    if made_at + _NEW_SERVICE_SECONDS < now and gang.is_settled:
        # The Service predates Piton, and the job has run on. It matters once a pod is replaced.
        return []
    # A pod newer than the Service differs because of a webhook, and so would its replacement.
    return [
        pod
        for pod, address in pods_with_leader_address(gang)
        if address != service.cluster_ip and pod.meta.creation_timestamp < made_at
    ]
