"""What follows for a gang from its being an instance of a served model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key, OwnerReference
from piton.api.gang import GangStatus, Notice, Phase
from piton.api.quantity import UNIT
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.pod import Pod, tables_in
from piton.cluster.objects.records import Group
from piton.cluster.objects.requirements import PodRequirements, Toleration

# A controller that does not wait for the leader has begun to make the workers by then.
_PATIENCE_SECONDS = 3
_TOLERATES_ALL = frozenset({Toleration("", None, "")})


class Workers(NamedTuple):
    stand_ins: tuple[Pod, ...] = ()
    """For the workers that will be made only once their leader is bound, or Ready."""
    awaited_until: float | None = None
    """When a leader that is still alone will be taken to go first."""


def leader_of(pods: Sequence[Pod]) -> Pod | None:
    """The newest, of an instance whose other pods belong to its leader."""
    leaders = (p for p in reversed(pods) if p.instance and p.instance.has_leader)
    return next((pod for pod in leaders if pod.instance and pod.instance.rank == 0), None)


def without_orphans(pods: Sequence[Pod]) -> list[Pod]:
    """A leader can return under its name before Kubernetes has collected its old workers."""
    leader = leader_of(pods)
    born = leader.meta.creation_timestamp if leader else 0
    return [pod for pod in pods if not pod.is_live or pod.meta.creation_timestamp >= born]


def stale_group(group: Group, pods: Sequence[Pod]) -> Notice | None:
    """Its PodGroup can return too. The old one is about to be collected, with its Gang."""
    leader, owner = leader_of(pods), group.meta.controller
    if leader and owner and (owner.kind, owner.name) == (POD.kind, leader.name):
        message = f"PodGroup {group.meta.name} is an earlier leader's, and is about to be replaced."
        if owner.uid != leader.uid:
            return Notice(reason=Reason.WAITING_FOR_PODS, message=message)
    return None


def absent_workers(
    cache: ClusterCache, group: Group, pods: Sequence[Pod], status: GangStatus, now: float
) -> Workers:
    """A leader starts alone only with room kept for its workers. Leaders could take it all."""
    leader = leader_of(pods)
    size = (leader and leader.instance and leader.instance.size) or 1
    if not (leader and leader.instance) or leader.node or len(pods) > 1 or size == 1:
        return Workers()
    if status.phase not in (Phase.PENDING, Phase.WAITING):
        return Workers()
    is_ours = names.AUTOMATIC in group.meta.labels
    if not (leader.instance.leader_goes_first or (not is_ours and group.spec.min_member == 1)):
        # Without LeaderWorkerSet's own PodGroup, only the lack of workers shows LeaderReady.
        if not is_ours or cache.stateful_sets.get(leader.meta.key):
            return Workers()
        if now < (until := leader.meta.creation_timestamp + _PATIENCE_SECONDS):
            return Workers(awaited_until=until)
    asked = leader.requirements._replace(mounts=())
    asked = asked if is_ours else _as_a_worker(asked, group, size - 1)
    return Workers(tuple(_stand_in(leader, rank, asked) for rank in range(1, size)))


def _as_a_worker(leader: PodRequirements, group: Group, workers: int) -> PodRequirements:
    """minResources is the leader's requests and the workers'. The rest is like the leader."""
    own, whole = dict(leader.requests), group.spec.min_resources
    requests = {name: (amount - own.get(name, 0)) // workers for name, amount in whole.items()}
    requests = {name: amount for name, amount in sorted(requests.items()) if amount > 0}
    resource = next((name for name in requests if name in BY_RESOURCE), "")
    if not whole or leader.share or (leader.units and not leader.chips):
        return leader
    chips = requests.get(resource, 0) // UNIT
    worker = leader._replace(
        requests=tuple(requests.items()), resource=resource, units=chips, chips=chips
    )
    if bool(chips) == bool(leader.chips):
        return worker
    # They run on another kind of node than the leader, and nothing says which.
    return worker._replace(
        node_selector=(), node_terms=None, ports=frozenset(), tolerations=_TOLERATES_ALL
    )


def _stand_in(leader: Pod, rank: int, requirements: PodRequirements) -> Pod:
    meta = leader.meta.changed(name=f"{leader.name}-{rank}", uid=f"{leader.uid}/{rank}")
    instance = leader.instance and leader.instance._replace(rank=rank)
    return replace(
        leader, meta=meta, requirements=requirements, instance=instance, is_stand_in=True
    )


def table_name(pods: Sequence[Pod], usual: str, status: GangStatus) -> str:
    """The instance's own name, unless a pod looks for its table under the usual one."""
    if not pods:
        return (status.workload if status.service else None) or usual
    pod = pods[-1]
    directory = f"/{pod.meta.namespace}.{usual}"
    for volume in pod.table_volumes:
        path = str((volume.get("hostPath") or volume.get("nfs") or {}).get("path", ""))
        if usual in tables_in(volume) or path.rstrip("/").endswith(directory):
            return usual
    return (pod.instance and pod.instance.name) or usual


def service_object(cache: ClusterCache, pods: Sequence[Pod]) -> OwnerReference | None:
    """The LeaderWorkerSet, whose Events outlast each of its leaders."""
    leader = leader_of(pods)
    owner = leader and leader.meta.controller
    leaders = leader and owner and cache.stateful_sets.get(Key(leader.meta.namespace, owner.name))
    return leaders.meta.controller if leaders else None
