"""The leader's address as a job's pods were given it, and as its Service has it now."""

from collections.abc import Iterator

from piton.api import names
from piton.api.base import Key
from piton.cluster.cache.cluster_cache import View
from piton.cluster.objects.pod import Pod
from piton.workloads.gang_info import Roster

_NEW_SERVICE_SECONDS = 600


def told_pods(roster: Roster) -> Iterator[tuple[Pod, str]]:
    """Each with its address. Where Piton gives none, a variable of that name is the author's."""
    is_told = not roster.guest and roster.terms.resource and not roster.options.mindie
    framework = roster.group.meta.labels.get(names.FRAMEWORK, "")
    for pod in roster.current if is_told else ():
        if pod.is_live and (address := dict(pod.leader_addresses).get(framework)):
            yield pod, address


def misdirected(view: View, roster: Roster, now: float) -> list[Pod]:
    """Those that know the leader by an address that its Service has lost."""
    rank = None if roster.guest else roster.terms.leader_rank
    if rank is None or not (role := roster.terms.role_of(rank)):
        return []
    service = view.services.get(Key(roster.job.namespace, f"{roster.job.name}-{role.name}-0"))
    owner = roster.group.meta.controller
    if not (service and owner and service.meta.controlled_by(owner.uid)):
        return []
    made_at = service.meta.creation_timestamp
    if made_at + _NEW_SERVICE_SECONDS < now and roster.is_settled:
        # That was before Piton's time, and the job has run on. It matters once a pod is replaced.
        return []
    # A later pod that differs was changed by a webhook, and its successor would be too.
    return [
        pod
        for pod, address in told_pods(roster)
        if address != service.cluster_ip and pod.meta.creation_timestamp < made_at
    ]
