"""The PodGroup, Service and pods that a job still lacks."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from pydantic_core import to_json

from piton.api import names
from piton.api.base import Json, Key, ObjectMeta, merged
from piton.api.gang import Notice, Phase
from piton.api.reasons import Reason
from piton.api.resources import POD, POD_GROUP, SERVICE
from piton.cluster.actions import Action, Create, Patch, Refusal, as_seen
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.memo import Memo
from piton.placement.idle_room import pods_to_make
from piton.queueing import resource_quota
from piton.workloads import options
from piton.workloads.ascendjob import manifests
from piton.workloads.ascendjob.edits import latest
from piton.workloads.ascendjob.environment import CLUSTERD_DOMAIN, Addresses
from piton.workloads.ascendjob.leader_address import pods_with_leader_address
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.gang_info import GangInfo

# Nothing else runs while a plan is made, and huge pods sent together swamp the API server.
_MOST_PODS_IN_A_PLAN, _MOST_BYTES_IN_A_PLAN = 1024, 4 * 1024**2
_WANTED_GROUP = Memo[Key, tuple[ResolvedJob, Json]]()
_FAILURE_REASONS = {
    POD.kind: Reason.POD_CREATE_FAILED,
    SERVICE.kind: Reason.SYNC_SERVICE_FAILED,
    POD_GROUP.kind: Reason.SYNC_POD_GROUP_FAILED,
}


class MissingObjects(NamedTuple):
    actions: list[Action]
    obstacle: Notice | None = None


def missing_objects(
    cache: ClusterCache, resolved: ResolvedJob, gang: GangInfo | None
) -> MissingObjects:
    """One kind at a time: pods need the Service's address, and both need an admitted group."""
    if group := _sync_group(cache, resolved):
        return MissingObjects([group])
    if not gang or gang.terms.suspended or not resource_quota.may_have_pods(gang.status):
        return MissingObjects([])
    if gang.status.shape != gang.terms.shape:
        return MissingObjects([])
    if gang.terms.elastic and gang.status.phase is Phase.STOPPING:
        # The next size is not known until the old pods have given back their chips.
        return MissingObjects([])
    resolved = resolved.at_size(gang.terms.replicas)
    leader_ip = _leader_address(cache, resolved, gang)
    if isinstance(leader_ip, MissingObjects):
        return leader_ip
    clusterd = cache.services.get(Key(names.MINDX_NAMESPACE, names.CLUSTERD_SERVICE))
    addresses = Addresses(leader_ip, (clusterd and clusterd.cluster_ip) or CLUSTERD_DOMAIN)
    return _pods(cache, resolved, gang, addresses)


def _sync_group(cache: ClusterCache, resolved: ResolvedJob) -> Create | Patch | None:
    key, known = resolved.job.group, cache.by_job[_WANTED_GROUP].get(resolved.job.meta.key)
    wanted = known[1] if known and known[0] is resolved else manifests.pod_group(resolved)
    cache.by_job[_WANTED_GROUP][resolved.job.meta.key] = resolved, wanted
    group = cache.groups.get(key)
    job = latest(cache, resolved.job)
    if job.other_queue:
        marks = {"annotations": {names.CHARGED_TO: job.queue}}
        wanted = merged(wanted, {"metadata": marks, "spec": {"queue": job.queue}})
    if not group:
        return Create(POD_GROUP, key, wanted)
    labels = _edits(group.meta.labels, wanted["metadata"]["labels"], options.LABELS)
    if names.PROCESS_RECOVER_ENABLE in group.meta.labels:
        # ClusterD steers a recovery through this label.
        labels.pop(names.PROCESS_RECOVER_ENABLE, None)
    ours = (*options.ANNOTATIONS, names.RECOVER_STRATEGY, names.RESTART, names.CHARGED_TO)
    annotations = _edits(group.meta.annotations, wanted["metadata"]["annotations"], ours)
    owner = resolved.job.as_owner
    is_misplaced = group.named_queue != job.queue
    if not (labels or annotations or is_misplaced) and group.meta.controller == owner:
        return None
    # The terms change whenever the spec does. Comparing specs would loop on a CRD that prunes.
    spec = dict(wanted["spec"])
    spec["minTaskMember"] = dict.fromkeys(group.spec.min_task_member) | spec["minTaskMember"]
    spec["minResources"] = dict.fromkeys(group.spec.min_resources) | spec["minResources"]
    others = [each for each in group.meta.owner_references if not each.controller]
    owners = [each.to_wire() for each in (owner, *others)]
    metadata = {"labels": labels, "annotations": annotations, "ownerReferences": owners}
    metadata |= as_seen(group.meta)
    return Patch(POD_GROUP, key, {"metadata": metadata, "spec": spec})


def _edits(stored: dict[str, str], wanted: dict[str, str], removable: tuple[str, ...]) -> Json:
    """Keys that others have added are left alone."""
    removed: Json = {key: None for key in removable if key in stored and key not in wanted}
    return removed | {key: value for key, value in wanted.items() if stored.get(key) != value}


def _leader_address(
    cache: ClusterCache, resolved: ResolvedJob, gang: GangInfo
) -> str | MissingObjects:
    if not (leader := resolved.leader):
        return ""
    key, wanted = manifests.service_key(resolved, leader), manifests.service(resolved, leader)
    service = cache.services.get(key)
    if not service:
        old_address = next((address for _, address in pods_with_leader_address(gang)), None)
        refusal = cache.refusals.get(gang.job)
        if old_address and not (refusal and _is_address_taken(refusal)):
            # A pod's environment cannot change. With another address, the gang restarts.
            wanted["spec"]["clusterIP"] = old_address
        return MissingObjects([Create(SERVICE, key, wanted)])
    if not service.meta.controlled_by(resolved.job.meta.uid):
        return MissingObjects([], _in_the_way(SERVICE.kind, service.meta))
    ports = wanted["spec"]["ports"]
    edited = service.ports != {(port["name"], port["port"]) for port in ports}
    if edited and not gang.seated:
        body = {"metadata": as_seen(service.meta), "spec": {"ports": ports}}
        return MissingObjects([Patch(SERVICE, key, body)])
    return service.cluster_ip


def refusal_notice(refusal: Refusal) -> Notice | None:
    if refusal.kind not in _FAILURE_REASONS or _is_address_taken(refusal):
        return None
    return Notice(reason=_FAILURE_REASONS[refusal.kind], message=str(refusal))


def _is_address_taken(refusal: Refusal) -> bool:
    return refusal.kind == SERVICE.kind and refusal.is_invalid and "clusterIP" in refusal.message


def _pods(
    cache: ClusterCache, resolved: ResolvedJob, gang: GangInfo, addresses: Addresses
) -> MissingObjects:
    # A seated pod that vanishes is not replaced here: that is an incident for its gang.
    filled, wanted = gang.filled_ranks, pods_to_make(cache, gang)
    slots = resolved.slots(wanted) if len(filled) < resolved.replicas else iter(())
    if cache.quotas.of_namespace(gang.job.namespace):
        # The minimum is made first, or a pod beyond it could use up the quota.
        fewest = resource_quota.fewest_pods(gang)
        if any(slot.rank not in filled for slot in islice(resolved.slots(wanted), fewest)):
            slots = islice(slots, fewest)
    most = _most_at_once(cache, resolved, gang) if len(filled) < resolved.replicas else 0
    creates: list[Action] = []
    obstacle = None
    for slot in (each for each in slots if each.rank not in filled):
        key = Key(gang.job.namespace, resolved.pod_name(slot.role, slot.replica))
        if not (namesake := cache.pods.get(key)):
            body = manifests.pod(resolved, slot, gang.status.attempt, gang.terms, addresses)
            creates.append(Create(POD, key, body))
            if len(creates) == most:
                # The new pods wake the job again.
                break
        elif namesake.uid not in gang.pods:
            obstacle = obstacle or _in_the_way(POD.kind, namesake.meta)
    return MissingObjects([*creates, *_spare_pod(resolved, gang, addresses)], obstacle)


def _most_at_once(cache: ClusterCache, resolved: ResolvedJob, gang: GangInfo) -> int:
    """How many pods one plan may build."""
    refusal = cache.refusals.get(gang.job)
    if refusal and refusal.kind == POD.kind:
        # One pod shows whether the refusal still stands.
        return 1
    size = max(len(to_json(role.raw_template)) for role in resolved.roles)
    most = min(_MOST_PODS_IN_A_PLAN, _MOST_BYTES_IN_A_PLAN // size)
    if gang.status.quota_retry_at:
        # Only a refusal shows where this quota ends, so its end is approached in small steps.
        most = min(most, len(gang.current) // 8)
    return max(most, 1)


def _spare_pod(resolved: ResolvedJob, gang: GangInfo, addresses: Addresses) -> Iterator[Create]:
    switch = gang.status.switch
    if not switch or switch.made or gang.spare_pod or switch.old_uid not in gang.pods:
        return
    old = gang.pods[switch.old_uid]
    slot = next(slot for slot in resolved.slots(resolved.replicas) if slot.rank == switch.rank)
    body = manifests.pod(resolved, slot, gang.status.attempt, gang.terms, addresses)
    marks = {names.POD_TYPE: "backup", names.BACKUP_SOURCE: old.name}
    if names.IN_HOT_SWITCH in old.meta.annotations:
        marks[names.IN_HOT_SWITCH] = "true"
    body["metadata"]["annotations"] |= marks
    body["metadata"]["name"] = switch.spare_name
    yield Create(POD, Key(gang.job.namespace, switch.spare_name), body)


def _in_the_way(kind: str, meta: ObjectMeta) -> Notice:
    return Notice(
        reason=_FAILURE_REASONS[kind],
        message=f"{kind} {meta.name} exists and does not belong to this job. If it is left from"
        " an earlier job it will go by itself; otherwise delete it, or rename the job.",
    )
