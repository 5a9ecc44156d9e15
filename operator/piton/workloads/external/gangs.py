"""Builds an external workload's `GangInfo`, reading its terms from the PodGroup and the pods."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from piton.api import names
from piton.api.base import Key, OwnerReference
from piton.api.gang import GangStatus, Notice
from piton.api.quantity import UNIT, tidy
from piton.api.reasons import Reason
from piton.api.resources import POD_GROUP
from piton.api.share import SHARING_POLICY
from piton.api.terms import Terms
from piton.api.text import is_a_name
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.queue_choice import refused_move
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_sets import PodSet
from piton.cluster.objects.records import Group, owning_job
from piton.workloads import adoption
from piton.workloads.chip_request import ChipRequest
from piton.workloads.errors import InvalidJobError, refuse, unsupported
from piton.workloads.external import instances, sizing
from piton.workloads.external.ranks import is_present, leads, rank_pods
from piton.workloads.external.request import chip_request, warnings, with_shares
from piton.workloads.gang_info import ExternalWorkload, GangInfo
from piton.workloads.hardware_checks import hardware_errors
from piton.workloads.pod_limits import MOST_KINDS_OF_POD, check_count, check_pod_limits
from piton.workloads.topology import Topology, topology_of, topology_warnings


def external_gang(cache: ClusterCache, group: Group, now: float) -> GangInfo | None:
    """None if the group is another scheduler's."""
    key, pods = group.meta.key, instances.without_orphans(our_pods(cache, group.meta.key))
    if group.meta.terminating or not (pods or _is_ours_while_empty(cache, group)):
        return None
    # A PodGroup made with the name of an AscendJob's group must not take over that job's Gang.
    if (gang := cache.gangs.get(key)) and owning_job(gang.meta):
        return None
    stored, flexible = _stored_status(cache, group), sizing.is_flexible(group, pods)
    status = stored or GangStatus(adopted=adoption.were_started_elsewhere(pods) or None)
    owner_set = cache.pod_set_of(key.namespace, group.meta.controller)
    pods = with_shares(group, owner_set, pods)
    retiring = set(status.retiring)
    present = [p for p in pods if is_present(p, flexible=flexible) and p.uid not in retiring]
    workers = instances.absent_workers(cache, group, present, status, now)
    pods, present = [*pods, *workers.stand_ins], [*present, *workers.stand_ins]
    samples, size = present or pods, _size(cache, group, pods, present)
    if not flexible:
        seated = {seat.rank for seat in status.seats if seat.pod_uid}
        size = size._replace(replicas=max(size.replicas, len({*seated, *status.replacing})))
    ranking = rank_pods(cache, group, pods, status, now)
    settings = adoption.settings_for(cache.settings, adopted=status.adopted)
    request = chip_request(
        settings, _with_settings(cache, group), owner_set, samples, size.replicas
    )
    topology = topology_of(group.spec, request.annotations, present)
    if status.adopted and not stored:
        status = adoption.with_retries_spent(cache, key, status, request.options.retry_times)
    owner, name = _owner_and_name(group, owner_set, pods, status)
    name = instances.table_name(group, samples, name, status)
    terms, problem = _terms(request, group, name, size, samples)
    topology = topology if terms.layout else instances.in_lots(topology, present)
    revision = owner_set.revision if owner_set else 0
    revisions = cache.replica_sets.revisions_of(owner_set) if owner_set else ()
    remarks = (
        *warnings(request, owner_set, present),
        *topology_warnings(group.spec, request.annotations),
    )
    advice, instance = (
        tuple(each.text for each in remarks),
        samples[-1].instance if samples else None,
    )
    kept = group.other_queue and refused_move(cache, key, group)
    external = ExternalWorkload(
        owner=owner,
        minimum=size.minimum,
        flexible=flexible,
        rolling=size.rolling,
        one_by_one=size.one_by_one,
        has_successor=any(each.revision > revision for each in revisions),
        revision=revision,
        unranked=ranking.unranked,
        ranks_free_at=ranking.awaited_until or workers.awaited_until,
        instance=instance,
        known_by=instances.service_object(cache, samples),
        is_successor=bool(instance and cache.vacancies.is_open_to(key.namespace, instance.service)),
        topology=topology,
        problem=problem
        or _past_limits(present, status)
        or workers.problem
        or instances.stale_group(group, present)
        or _clash(topology, terms)
        or _obstacle(group, owner_set, len(present), status),
        advice=(*advice, kept) if kept else advice,
    )
    leader = next((pod.rank for pod in ranking.pods.values() if leads(pod)), None)
    terms = terms.changed(leader_rank=leader)
    if not terms.layout and len(present) >= size.minimum:
        least = sizing.by_need(group.spec, present)[: size.minimum]
        terms = terms.changed(least_units=tidy(sum(pod.requirements.units for pod in least)))
    job = Key(key.namespace, name)
    found = GangInfo(group, job, terms, request.options, status, ranking.pods, external)
    return found.as_started(cache)


def _size(
    cache: ClusterCache, group: Group, pods: Sequence[Pod], present: Sequence[Pod]
) -> sizing.Size:
    if not sizing.is_automatic(group):
        return sizing.size_of_declared(cache, group, present)
    owner_set = cache.pod_set_of(group.meta.namespace, group.meta.controller)
    size = sizing.size_of_automatic(cache, owner_set, present or pods)
    if owner_set:
        return size
    # A batch Job's last pods must not wait for peers that have already succeeded.
    minimum = max(size.minimum - sum(pod.phase == "Succeeded" for pod in pods), 1)
    return sizing.Size(max(len(present), minimum) if present else 0, minimum)


def _with_settings(cache: ClusterCache, group: Group) -> Group:
    """With a batch Job's own annotations, which nothing copies to its pods."""
    if not (job := cache.batch_job_of(group.meta.namespace, group.meta.controller)):
        return group
    annotations = job.meta.annotations | group.meta.annotations
    return replace(group, meta=group.meta.changed(annotations=annotations))


def _clash(topology: Topology | None, terms: Terms) -> Notice | None:
    if topology and topology.policies and terms.layout:
        return unsupported(["spec.subGroupPolicy together with another network policy"])
    return None


def our_pods(cache: ClusterCache, group: Key) -> list[Pod]:
    """Oldest first."""
    ours = cache.settings.scheduler_name
    named = cache.pods.of_group(group).values()
    pods = (pod for pod in named if pod.scheduler == ours and not owning_job(pod.meta))
    return sorted(pods, key=lambda pod: (pod.meta.creation_timestamp, pod.name))


def gang_owner(group: Group) -> OwnerReference:
    owner = group.meta.controller or OwnerReference(
        api_version=POD_GROUP.api_version,
        kind=POD_GROUP.kind,
        name=group.meta.name,
        uid=group.meta.uid,
        controller=True,
    )
    # Blocking the deletion of another controller's object can need rights to that object.
    return owner.changed(block_owner_deletion=owning_job(group.meta) is not None)


def _is_ours_while_empty(cache: ClusterCache, group: Group) -> bool:
    """A PodGroup names no scheduler, and most controllers make no pod until it is admitted."""
    if cache.pods.of_group(group.meta.key):
        return False
    marked = (group.meta.labels | group.meta.annotations).get(names.SCHEDULER)
    if marked:
        return marked == cache.settings.scheduler_name
    return cache.settings.replaces_volcano or cache.gangs.get(group.meta.key) is not None


def _stored_status(cache: ClusterCache, group: Group) -> GangStatus | None:
    """A Gang with another owner is an earlier namesake's, unless it seats this group's pods."""
    gang = cache.gangs.get(group.meta.key)
    if not gang or gang.meta.controlled_by(gang_owner(group).uid):
        return gang.status if gang else None
    pods = cache.pods.of_group(group.meta.key)
    return gang.status if any(seat.pod_uid in pods for seat in gang.status.seats) else None


def _owner_and_name(
    group: Group, owner_set: PodSet | None, pods: Sequence[Pod], status: GangStatus
) -> tuple[OwnerReference, str]:
    """The workload, and the name of its rank table. An owner may have several groups."""
    owner, name = gang_owner(group), group.meta.name
    if owner_set and owner_set.revision and (deployment := owner_set.meta.controller):
        owner = deployment.changed(block_owner_deletion=False)
    if not group.meta.controller:
        keys = (names.DEPLOY_NAME, names.VOLCANO_JOB_NAME)
        labelled = (pod.meta.labels.get(key, "") for pod in pods[:1] for key in keys)
        return owner, next(
            (each for each in labelled if is_a_name(each) and "." not in each),
            status.workload or name,
        )
    its_only_group = sizing.is_automatic(group) or name == f"{owner.name}-{owner.uid}"
    # Nothing checks an owner reference's name, and this one goes into a path.
    return owner, owner.name if its_only_group and is_a_name(owner.name) else name


def _terms(
    request: ChipRequest, group: Group, name: str, size: sizing.Size, pods: Sequence[Pod]
) -> tuple[Terms, Notice | None]:
    problem = layout = None
    try:
        refuse(hardware_errors(request))
    except InvalidJobError as error:
        problem = Notice(reason=Reason.INVALID_JOB, message=str(error))
    with suppress(InvalidJobError):
        layout = request.layout
    volumes = [volume for pod in pods[-1:] for volume in pod.table_volumes]
    terms = request.terms(name, size.minimum, volumes, layout)
    if not pods:
        in_shares = request.policy == SHARING_POLICY
        least = group.least_resources(in_shares=in_shares).items()
        resource, units = next(((k, tidy(v / UNIT)) for k, v in least if k in BY_RESOURCE), ("", 0))
        terms = terms.changed(resource=resource, units=units, least_units=units)
        terms = terms.changed(shares_chips=in_shares or None)
    return terms.changed(replicas=size.replicas), problem


def _past_limits(pods: Sequence[Pod], status: GangStatus) -> Notice | None:
    """A gang that already runs past a limit must be able to recover, so it is not held to them."""
    bound = [pod for pod in pods if pod.node]
    is_restarting = status.has_run and (status.replacing or not bound)
    return None if is_restarting or _first_excess(bound) else _first_excess(pods)


def _first_excess(pods: Sequence[Pod]) -> Notice | None:
    alike = {pod.requirements: pod for pod in pods}
    kinds, where = {requirements._replace(mounts=()) for requirements in alike}, "its pods"
    try:
        check_count(("spec",), len(kinds), "forms of requests and rules", MOST_KINDS_OF_POD)
        for requirements, pod in alike.items():
            where = f"pod {pod.name}"
            check_pod_limits(requirements, ("spec",))
    except InvalidJobError as error:
        message = f"{error.code}: in {where}, {error.problem}"
        return Notice(reason=Reason.INVALID_JOB, message=message)
    return None


def _obstacle(
    group: Group, owner_set: PodSet | None, pods: int, status: GangStatus
) -> Notice | None:
    owner = group.meta.controller
    if owner and owner.kind in sizing.SET_KINDS and sizing.is_automatic(group) and not owner_set:
        message = f"Waiting to see {owner.kind} {owner.name}."
        return Notice(reason=Reason.WAITING_FOR_PODS, message=message)
    # The watch on pods may be ahead of that on their owner, whose minimum is then too small.
    if owner_set and not status.seats and pods > owner_set.replicas:
        message = "It has more pods than replicas just now."
        return Notice(reason=Reason.WAITING_FOR_PODS, message=message)
    return None
