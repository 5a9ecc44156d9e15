"""Kubernetes' own rules about one pod on one node. The API server checks none at a bind."""

from collections.abc import Collection
from functools import lru_cache
from operator import itemgetter

from piton.api import core
from piton.api.quantity import UNIT, format_quantity
from piton.cluster.objects.node import Node, liking, repelling_taint
from piton.cluster.objects.requirements import HostPort, PodRequirements
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.placement.needs import FREE_NODES, FilterFailure, Lack

_CORDON = core.Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
# As in kube-scheduler, a taint weighs half as much again as the strongest preference.
_POINTS_PER_TAINT = 150
_WITHOUT_ADDRESS = itemgetter(0, 1)


def preference_penalty(requirements: PodRequirements, node: Node) -> int:
    """Points from PreferNoSchedule taints and preferred node affinity. Lower is better."""
    points = 0
    for taint in node.taints:
        if taint.effect == "PreferNoSchedule" and not requirements.tolerates(taint):
            points += _POINTS_PER_TAINT
    return points - liking(requirements, node)


def filter_taints(requirements: PodRequirements, node: Node) -> FilterFailure | None:
    if node.cordoned and not requirements.tolerates(_CORDON):
        return FilterFailure("cordoned", node.name, "uncordon nodes")
    if node.taints and (taint := repelling_taint(requirements, node)):
        return FilterFailure(f"tainted {taint.key}", node.name, "tolerate the taint")
    return None


def filter_resources(requirements: PodRequirements, capacity: NodeCapacity) -> FilterFailure | None:
    node = capacity.node
    for resource, amount in (*requirements.requests, ("pods", UNIT)):
        left = node.allocatable.get(resource, 0) - capacity.requested[resource]
        if amount > left:
            if resource == "pods":
                return FilterFailure("at the pod limit", node.name, FREE_NODES)
            if resource not in node.allocatable:
                cause = f"not offering {resource}"
                return FilterFailure(cause, node.name, "ask for what nodes offer")
            if resource == requirements.resource:
                cause = f"whose kubelet has too little {resource} left"
                return FilterFailure(cause, node.name, FREE_NODES, Lack.USABLE_CHIPS)
            cause = f"with under {format_quantity(amount)} {resource} left"
            return FilterFailure(cause, node.name, f"ask for less {resource}")
    if requirements.ports and (port := first_clash(requirements.ports, capacity.ports)):
        return FilterFailure(f"with host port {port} in use", node.name, FREE_NODES)
    return None


def first_clash(wanted: frozenset[HostPort], in_use: Collection[HostPort]) -> int | None:
    """A port in use that a pod could not also have."""
    exactly, on_any_address = _blocking(wanted)
    if numbers := on_any_address.intersection(map(_WITHOUT_ADDRESS, in_use)):
        return min(numbers)[0]
    return min(clashes).port if (clashes := exactly.intersection(in_use)) else None


@lru_cache(maxsize=1024)
def _blocking(wanted: frozenset[HostPort]) -> tuple[frozenset[HostPort], set[tuple[int, str]]]:
    everywhere = {each._replace(address="") for each in wanted}
    return wanted | everywhere, {(each.port, each.protocol) for each in wanted if not each.address}
