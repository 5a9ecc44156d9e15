"""What follows for a gang from its being an instance of a served model."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key, OwnerReference
from piton.api.gang import GangStatus, Notice, Phase
from piton.api.quantity import UNIT
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.api.topology import SubGroupPolicy
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.pod import Pod, tables_in
from piton.cluster.objects.records import Group
from piton.cluster.objects.requirements import PodRequirements, Toleration
from piton.cluster.objects.serving.aibrix import ROLE_SET
from piton.workloads.errors import unsupported
from piton.workloads.topology import Subgroup, Topology

# A controller that does not wait for the leader has begun to make the workers by then.
_PATIENCE_SECONDS = 3
# One pod's annotation must not buy a long search.
_MOST_STAND_INS = 512
_TOLERATES_ALL = frozenset({Toleration("", None, "")})


class Workers(NamedTuple):
    stand_ins: tuple[Pod, ...] = ()
    """For the workers that will be made only once their leader is bound, or Ready."""
    awaited_until: float | None = None
    """When a leader that is still alone will be taken to go first."""
    problem: Notice | None = None


def leader_of(pods: Sequence[Pod]) -> Pod | None:
    """The newest, of an instance whose other pods belong to its leader."""
    leaders = (p for p in reversed(pods) if p.instance and p.instance.has_leader)
    return next((pod for pod in leaders if pod.instance and pod.instance.rank == 0), None)


def without_orphans(pods: Sequence[Pod]) -> list[Pod]:
    """A leader can return under its name before Kubernetes has collected its old workers."""
    leaders = {name: leader_of(own) for name, own in by_instance(pods).items()}

    def is_orphan(pod: Pod) -> bool:
        leader = leaders.get(pod.instance.name) if pod.instance and pod.is_live else None
        return leader is not None and pod.meta.creation_timestamp < leader.meta.creation_timestamp

    return [pod for pod in pods if not is_orphan(pod)]


def by_instance(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    """A user's PodGroup, or a RoleSet's, can hold several. A pod that is one goes by its UID."""
    found: dict[str, list[Pod]] = {}
    for pod in pods:
        if pod.instance:
            found.setdefault(pod.instance.name or pod.uid, []).append(pod)
    return found


def in_lots(topology: Topology | None, pods: Sequence[Pod]) -> Topology | None:
    """Instances that share a PodGroup are bound as subgroups are: each whole, or not at all."""
    instances = by_instance(pods)
    if len(instances) < 2 or (topology and topology.policies):
        return topology
    lots = tuple(
        Subgroup(name, SubGroupPolicy(sub_group_size=size), frozenset(pod.uid for pod in own))
        for name, own in instances.items()
        if (size := own[0].instance and own[0].instance.size) and size > 1
    )
    return Topology(topology and topology.limit, (), lots) if lots else topology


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
    if not (leader and leader.instance) or len(pods) > 1 or size == 1 or status.replacing:
        return Workers()
    is_seated = status.phase in (Phase.BINDING, Phase.RUNNING)
    if not is_seated and (leader.node or status.phase not in (Phase.PENDING, Phase.WAITING)):
        return Workers()
    is_ours = names.AUTOMATIC in group.meta.labels
    if not (leader.instance.leader_goes_first or (not is_ours and group.spec.min_member == 1)):
        # Without LeaderWorkerSet's own PodGroup, only the lack of workers shows LeaderReady.
        if not is_ours or cache.stateful_sets.get(leader.meta.key):
            return Workers()
        if now < (until := leader.meta.creation_timestamp + _PATIENCE_SECONDS):
            return Workers(awaited_until=until)
    if size - 1 > _MOST_STAND_INS:
        return Workers(problem=unsupported([f"a leader that starts before {size - 1} workers"]))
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
    return Pod(
        meta=meta,
        requirements=requirements,
        scheduler=leader.scheduler,
        priority=leader.priority,
        priority_class=leader.priority_class,
        preempts=leader.preempts,
        gates=leader.gates,
        table_volumes=leader.table_volumes,
        instance=instance,
        is_stand_in=True,
    )


def table_name(group: Group, pods: Sequence[Pod], usual: str, status: GangStatus) -> str:
    """The instance's own name, unless a pod looks for its table under the usual one."""
    owner = group.meta.controller
    if not owner or owner.kind == ROLE_SET:
        # The group may come to hold other instances, and has one table for them all.
        return usual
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
