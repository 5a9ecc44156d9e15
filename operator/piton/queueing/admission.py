"""Whether a gang may have pods at all, and the reasons for which it may wait."""

import math
from collections.abc import Iterable

from piton.api import names
from piton.api.base import Key
from piton.api.causes import CAUSES
from piton.api.gang import Notice
from piton.api.quantity import UNIT
from piton.api.reasons import Reason
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.gang_index import is_active
from piton.cluster.cache.queue_choice import default_queue, queue_for
from piton.cluster.hardware.families import Family, describe_amount
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.queue import ROOT
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.workloads.errors import unsupported
from piton.workloads.external.sizing import is_automatic, short_roles
from piton.workloads.gang_info import GangInfo

NOT_ADMITTED = (Reason.QUEUE_NOT_FOUND, Reason.QUEUE_CLOSED, Reason.QUEUE_NOT_ALLOWED)
NO_ROOM = (
    Reason.NOT_ENOUGH_CHIPS,
    Reason.NO_NODE_FITS,
    Reason.NETWORK_TOPOLOGY,
    Reason.STRICT_PLACEMENT,
)
"""Reasons to wait that may go away when other jobs end."""


def priority_of(cache: ClusterCache, gang: GangInfo) -> int:
    named = cache.priority_classes.named(gang.group.spec.priority_class_name)
    return named.value if named else max((pod.priority for pod in gang.current), default=0)


def age_of(cache: ClusterCache, gang: GangInfo) -> tuple[float, float]:
    """Lower is older. An eviction does not change it."""
    job = None if gang.external else cache.jobs.get(gang.job)
    return (job or gang.group).meta.creation_timestamp, gang.status.arrived_at or math.inf


def precedence(cache: ClusterCache, gang: GangInfo) -> tuple[int, tuple[float, float], Key]:
    """Lower goes first: by priority, then by age."""
    return -priority_of(cache, gang), age_of(cache, gang), gang.key


def has_its_minimum(gang: GangInfo) -> bool:
    """Whether enough of its pods are ready to be placed, in all and in each role."""
    short = gang.external and short_roles(gang.group.spec, gang.candidates)
    if topology := gang.topology:
        usable = {pod.uid for step in topology.in_steps(gang.candidates, ()) for pod in step}
        return len(usable) >= gang.minimum and not (short or topology.short_of(usable))
    return len(gang.candidates) >= gang.minimum and not short


def unsupported_by(pods: Iterable[Pod]) -> Notice | None:
    constraints = sorted({each for pod in pods for each in pod.requirements.unsupported})
    return unsupported([f"the pods' {each}" for each in constraints]) if constraints else None


def unreadable_group(gang: GangInfo) -> Notice | None:
    if not gang.group.unreadable:
        return None
    message = f"PodGroup {gang.key.name} is unreadable: {gang.group.unreadable}. Correct it."
    return Notice(reason=Reason.POD_GROUP_UNREADABLE, message=message)


def refusal(cache: ClusterCache, gang: GangInfo) -> Notice | None:
    """Closing a queue or deleting a class does not stop a job that is only recovering."""
    last = gang.status.open_incident
    recovers = last and not CAUSES[last.cause].gives_up_turn
    return None if recovers or gang.group.is_check else queue_refusal(cache, gang)


def queue_refusal(cache: ClusterCache, gang: GangInfo) -> Notice | None:
    group, queue = gang.group, cache.queues.named(gang.group.queue)
    queue_field, class_field = _field_names(gang)
    if notice := unreadable_group(gang):
        return notice
    if not queue:
        known = first_few(sorted(each.meta.name for each in cache.queues)) or "none"
        return Notice(
            reason=Reason.QUEUE_NOT_FOUND,
            message=f"Queue {group.queue} does not exist (there are: {known}). Create it, or"
            f" change {queue_field}.{_origin(cache, gang)}",
        )
    if why := _not_allowed(cache, gang):
        message = f"{why} {_open_queues(cache, gang, queue_field)}{_origin(cache, gang)}"
        return Notice(reason=Reason.QUEUE_NOT_ALLOWED, message=message)
    for each in cache.queues.chain(queue.name):
        if each.state != "Open":
            message = f"Queue {each.name} is {each.state}. Open it, or use another queue."
            return Notice(reason=Reason.QUEUE_CLOSED, message=message)
        if each.spec.requires_node_groups:
            return unsupported([f"the required affinity of Queue {each.name}"])
    name = group.spec.priority_class_name
    if name and not cache.priority_classes.named(name):
        return Notice(
            reason=Reason.PRIORITY_CLASS_NOT_FOUND,
            message=f"PriorityClass {name} does not exist. Create it, or change {class_field}.",
        )
    return None


def _not_allowed(cache: ClusterCache, gang: GangInfo) -> str:
    name, namespace = gang.group.queue, gang.key.namespace
    if barring := cache.queues.barring(name, namespace):
        above = "" if barring.name == name else f", which is above Queue {name},"
        return (
            f"Queue {barring.name}{above} does not admit namespace {namespace}. An administrator"
            f" can add that to its annotation {names.NAMESPACES}."
        )
    # A gang that was at work before its Queue became a parent may go on replacing its pods.
    if cache.queues.children(name) and not is_active(gang.status):
        return f"Queue {name} has child Queues, and so takes no jobs."
    return ""


def _open_queues(cache: ClusterCache, gang: GangInfo, field: str) -> str:
    """Advice on where the gang could go instead, with the children of its own Queue first."""
    queues, own, usable = cache.queues, gang.group.queue, []
    for name in (each.name for each in queues if not queues.children(each.name)):
        is_open = all(each.state == "Open" for each in queues.chain(name))
        is_reachable = name != ROOT and queue_for(cache, gang.key, name) == name
        if is_open and is_reachable and not queues.barring(name, gang.key.namespace):
            usable.append((own not in queues.lineage(name), name))
    if not usable:
        return "No other Queue admits the job."
    return f"In {field}, the job can name {first_few(name for _, name in sorted(usable))}."


def _origin(cache: ClusterCache, gang: GangInfo) -> str:
    if names.DEFAULT_QUEUE != gang.group.queue == default_queue(cache, gang.key):
        return f" Its namespace's annotation {names.QUEUE_NAME} names this Queue."
    return ""


def too_big(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    """A job that exceeds the cluster or its queue gets no pods, which would wait for nothing."""
    minimum = gang.group.least_resources(in_shares=bool(gang.terms.shares_chips))
    for family in Family:
        needed, total = minimum.get(family.resource, 0) / UNIT, snapshot.total_chips[family]
        if needed > total:
            return Notice(
                reason=Reason.NOT_ENOUGH_CHIPS,
                message=f"Needs {count(needed, 'chip')} and the whole cluster has {total} of type"
                f" {family.model}. To start it, add nodes or lower replicas.",
            )
    for queue in snapshot.cache.queues.chain(gang.group.queue):
        for resource, cap in queue.spec.capability.items():
            if (needed := minimum.get(resource, 0)) > cap:
                return Notice(
                    reason=Reason.QUEUE_FULL,
                    message=f"Needs {describe_amount(resource, needed)} {resource}; Queue"
                    f" {queue.name} allows {describe_amount(resource, cap)}. Raise its"
                    " spec.capability, or lower replicas.",
                )
    return None


def _field_names(gang: GangInfo) -> tuple[str, str]:
    """Where the job's author chose its queue and its priority."""
    if not gang.external:
        policy = "spec.runPolicy.schedulingPolicy"
        return f"{policy}.queue", f"{policy}.priorityClass"
    if is_automatic(gang.group):
        return f"annotation {names.QUEUE_NAME}", "the pods' priorityClassName"
    return "spec.queue", "spec.priorityClassName"
