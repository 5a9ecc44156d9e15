"""The CPU and memory requests that yarn.vcores and yarn.memory give a role's main container."""

from collections.abc import Iterator
from dataclasses import replace

from piton.api import names
from piton.api.quantity import UNIT, format_quantity
from piton.api.terms import RoleTerms
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.node import Node, selects
from piton.workloads.ascendjob.edits import latest
from piton.workloads.ascendjob.resolved_job import ResolvedJob
from piton.workloads.ascendjob.role import Role
from piton.workloads.ascendjob.role_keys import MAX

_MEBIBYTE = 2**20 * UNIT
# Each resource's key, its default if only the other key is set, and the key's unit.
_KEYS = {"cpu": (names.YARN_CORES, "1", UNIT), "memory": (names.YARN_MEMORY, "256", _MEBIBYTE)}
_NO_SCHEDULE = ("NoSchedule", "NoExecute")


def with_requests(cache: ClusterCache, resolved: ResolvedJob) -> tuple[ResolvedJob, str]:
    """Also returns why `max` cannot be measured yet, if it cannot."""
    if not any(map(_wanted, resolved.roles)):
        return resolved, ""
    roles, problem = [], ""
    for role in resolved.roles:
        wanted = _wanted(role)
        basis = f"{sorted(wanted.items())} for {role.requirements.chips} chips"
        if (earlier := _stored_terms(cache, resolved, role)) and earlier.measured_for == basis:
            requests = earlier.requests or {}
        else:
            sized = ((name, _request(cache, resolved, role, name, wanted[name])) for name in wanted)
            requests = {name: amount for name, amount in sized if amount}
        if len(requests) < len(wanted):
            problem = (
                f"{role.path} asks for {MAX} of a node, and no node with room to measure suits it."
                " Add one, or correct its node selector."
            )
        measured = basis if MAX in wanted.values() else None
        roles.append(replace(role, requests=requests, measured_for=measured) if wanted else role)
    return replace(resolved, roles=tuple(roles)), problem


def _wanted(role: Role) -> dict[str, str]:
    """Each key's value by resource, except where the author wrote a request or a limit."""
    if not role.replicas or not any(key in role.keys for key, _, _ in _KEYS.values()):
        return {}
    values = {name: role.keys.get(key, default) for name, (key, default, _) in _KEYS.items()}
    return {name: values[name] for name in values if name not in role.main.resources.effective}


def _stored_terms(cache: ClusterCache, resolved: ResolvedJob, role: Role) -> RoleTerms | None:
    """Once a job has had pods, a smaller node that joins the cluster does not change its size."""
    key = resolved.job.group
    group, gang = cache.groups.get(key), cache.gangs.get(key)
    has_had_pods = cache.pods.of_group(key) or (gang and gang.status.attempt)
    roles = group.terms.roles if group and group.terms and has_had_pods else ()
    return next((each for each in roles if each.name == role.label), None)


def _request(
    cache: ClusterCache, resolved: ResolvedJob, role: Role, resource: str, value: str
) -> str:
    unit = _KEYS[resource][2]
    if value != MAX:
        return format_quantity(int(value) * unit)
    nodes = _eligible(cache, resolved, role)
    amount = min((_part_of_node(cache, node, role, resource) for node in nodes), default=0)
    for queue in cache.queues.chain(latest(cache, resolved.job).queue):
        if resource in queue.spec.capability:
            amount = min(amount, queue.spec.capability[resource] // resolved.most_replicas)
    # Sidecars and overhead come out of the same part, or the pods would not fit side by side.
    amount -= dict(role.requirements.requests).get(resource, 0)
    amount -= amount % _MEBIBYTE if resource == "memory" else 0
    return format_quantity(amount) if amount > 0 else ""


def _eligible(cache: ClusterCache, resolved: ResolvedJob, role: Role) -> Iterator[Node]:
    requirements, kind = role.requirements, resolved.chip_request.kind
    for node in cache.our_nodes():
        # Kubernetes' own taints are temporary, and the size must not depend on which node is down.
        lasting = (taint for taint in node.taints if "kubernetes.io/" not in taint.key)
        taints = (taint for taint in lasting if taint.effect in _NO_SCHEDULE)
        tolerated = all(map(requirements.tolerates, taints))
        holds_it = node.family is requirements.family and len(node.inventory) >= requirements.chips
        of_its_kind = not kind or len(node.inventory) <= kind.node_size
        if tolerated and holds_it and of_its_kind and selects(requirements, node):
            yield node


def _part_of_node(cache: ClusterCache, node: Node, role: Role, resource: str) -> int:
    """What the node's DaemonSets leave, in proportion to the pod's part of the node's chips."""
    left = node.allocatable.get(resource, 0)
    for pod in cache.pods.usage(node.name).pods:
        if pod.meta.controller and pod.meta.controller.kind == "DaemonSet":
            left -= dict(pod.requirements.requests).get(resource, 0)
    return left * role.requirements.chips // len(node.inventory)
