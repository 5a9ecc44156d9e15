"""The leader's address as a job's pods were given it, and as its Service has it now."""

from collections.abc import Iterator

from piton.api.base import Key
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.model.view import View


def told_pods(roster: Roster) -> Iterator[Pod]:
    """Where Piton gives no address, a variable of that name is the author's own."""
    is_told = not roster.guest and roster.terms.resource and not roster.options.mindie
    return (pod for pod in roster.current if is_told and pod.leader_address and pod.is_live)


def misdirected(view: View, roster: Roster) -> list[Pod]:
    """Those that know the leader by an address that its Service has lost."""
    rank = None if roster.guest else roster.terms.leader_rank
    if rank is None or not (role := roster.terms.role_of(rank)):
        return []
    service = view.services.get(Key(roster.job.namespace, f"{roster.job.name}-{role.name}-0"))
    owner = roster.group.meta.controller
    if not (service and owner and service.meta.controlled_by(owner.uid)):
        return []
    # A later pod that differs was changed by a webhook, and its successor would be too.
    return [
        pod
        for pod in told_pods(roster)
        if pod.leader_address != service.cluster_ip
        and pod.meta.creation_timestamp <= service.meta.creation_timestamp
    ]
