"""PodGroups for pods that name none, where Volcano's controller does not make them."""

from collections.abc import Sequence

from piton.api import names
from piton.api.base import Json, Key, OwnerReference
from piton.api.gang import Notice
from piton.api.quantity import UNIT, format_quantity
from piton.api.reasons import Reason
from piton.api.resources import POD, POD_GROUP, REPLICA_SET
from piton.cluster.actions import (
    Create,
    Delete,
    Patch,
    Plan,
    as_seen,
    delete_as_seen,
    manifest,
    staged,
)
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.queue_choice import queue_for
from piton.cluster.objects.pod import Pod
from piton.status.pod_conditions import mark_unscheduled
from piton.workloads.external.gangs import our_pods
from piton.workloads.external.instances import leader_of
from piton.workloads.external.sizing import SET_KINDS, settings_of, size_of_automatic
from piton.workloads.gang_info import GangInfo

# Another controller may be about to make the group. Creation times are in whole seconds.
_PATIENCE_SECONDS = 2
_FIELDS = {"min_member", "queue", "priority_class_name"}


def reconcile_missing_group(cache: ClusterCache, key: Key, now: float) -> Plan:
    pods = [] if cache.groups.get(key) else [pod for pod in our_pods(cache, key) if pod.is_live]
    if not pods:
        return Plan()
    is_ours_to_make = pods[0].instance and pods[0].instance.group == key.name
    due_at = pods[0].meta.creation_timestamp + _PATIENCE_SECONDS
    if now < due_at and not is_ours_to_make:
        return Plan(wake_at=due_at)
    if pods[0].automatic_group != key.name:
        message = f"The pod names PodGroup {key.name}, which does not exist. Create it."
        notice = Notice(reason=Reason.POD_GROUP_NOT_FOUND, message=message)
        return Plan(staged(mark_unscheduled(pods, notice, now)))
    owner = _owner(pods)
    if not owner or (owner.kind in SET_KINDS and not cache.pod_set_of(key.namespace, owner)):
        return Plan()
    owner = owner.changed(controller=True, block_owner_deletion=False)
    metadata = {"ownerReferences": [owner.to_wire()], "labels": {names.AUTOMATIC: "true"}}
    body = manifest(POD_GROUP, key, metadata, spec=_spec(cache, key, pods))
    return Plan(staged([Create(POD_GROUP, key, body)]))


def _owner(pods: Sequence[Pod]) -> OwnerReference | None:
    """An instance's group ends with its leader, as the one that its controller would make does."""
    first = pods[0]
    if first.instance and first.instance.has_leader:
        return _reference(leader) if (leader := leader_of(pods)) else None
    return first.meta.controller or _reference(first)


def _reference(pod: Pod) -> OwnerReference:
    return OwnerReference(api_version=POD.api_version, kind=POD.kind, name=pod.name, uid=pod.uid)


def sync_automatic(cache: ClusterCache, gang: GangInfo) -> Patch | Delete | None:
    """A PodGroup that we made follows its workload, and is deleted with a ReplicaSet's last pod."""
    group, owner = gang.group, gang.group.meta.controller
    if not (gang.external and owner and names.AUTOMATIC in group.meta.labels) or group.unreadable:
        return None
    pods = our_pods(cache, gang.key)
    is_scaled_to_0 = owner.kind == REPLICA_SET.kind and not gang.terms.replicas
    if not pods and (is_scaled_to_0 or _has_left(cache, gang.key, owner)):
        return None if gang.status.claims else delete_as_seen(POD_GROUP, group.meta)
    if not (live := [pod for pod in pods if pod.is_live]):
        return None
    spec = _spec(cache, gang.key, live)
    stored = {name: format_quantity(amount) for name, amount in group.spec.min_resources.items()}
    if spec == group.spec.model_dump(by_alias=True, include=_FIELDS) | {"minResources": stored}:
        return None
    spec["minResources"] = dict.fromkeys(stored) | spec["minResources"]
    return Patch(POD_GROUP, gang.key, {"metadata": as_seen(group.meta), "spec": spec})


def _has_left(cache: ClusterCache, group: Key, owner: OwnerReference) -> bool:
    """An earlier release grouped an instance's pods by StatefulSet. Workers count from 1."""
    first = (cache.pods.get(Key(group.namespace, f"{owner.name}-{n}")) for n in (0, 1))
    own = (pod for pod in first if pod and pod.meta.controlled_by(owner.uid))
    return any(pod.instance and pod.instance.group for pod in own)


def _spec(cache: ClusterCache, key: Key, pods: Sequence[Pod]) -> Json:
    newest = pods[-1]
    owner = cache.pod_set_of(newest.meta.namespace, newest.meta.controller)
    minimum = size_of_automatic(cache, owner, pods).minimum
    # An instance's Queue must not change when its workers come.
    named = (
        settings_of(cache, leader_of(pods) or newest).get(names.QUEUE_NAME) or names.DEFAULT_QUEUE
    )
    requests = dict(newest.requirements.requests)
    if newest.requirements.share:
        requests[newest.requirements.resource] = newest.requirements.as_written * UNIT
    return {
        "minMember": minimum,
        "queue": queue_for(cache, key, named) if named == names.DEFAULT_QUEUE else named,
        "priorityClassName": newest.priority_class,
        "minResources": {k: format_quantity(v * minimum) for k, v in requests.items()},
    }
