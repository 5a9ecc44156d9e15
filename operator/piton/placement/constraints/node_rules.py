"""Kubernetes' own rules about one pod on one node. The API server checks none at a bind."""

from piton.api import core
from piton.api.quantity import UNIT, format_quantity
from piton.cluster.objects.node import Node, meets
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.placement.needs import FREE_NODES, FilterFailure, Lack

_CORDON = core.Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
# As in kube-scheduler, a taint weighs half as much again as the strongest preference.
_POINTS_PER_TAINT = 150


def preference_penalty(requirements: PodRequirements, node: Node) -> int:
    """Points from PreferNoSchedule taints and preferred node affinity. Lower is better."""
    points = 0
    for taint in node.taints:
        if taint.effect == "PreferNoSchedule" and not _tolerates(requirements, taint):
            points += _POINTS_PER_TAINT
    for weight, term in requirements.preferred_nodes:
        if meets(term, node):
            points -= weight
    return points


def repelling_taint(requirements: PodRequirements, node: Node) -> core.Taint | None:
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not _tolerates(requirements, taint):
            return taint
    return None


def filter_taints(requirements: PodRequirements, node: Node) -> FilterFailure | None:
    if node.cordoned and not _tolerates(requirements, _CORDON):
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
    for port in requirements.ports:
        if any(map(port.clashes_with, capacity.ports)):
            return FilterFailure(f"with host port {port.port} in use", node.name, FREE_NODES)
    return None


def _tolerates(requirements: PodRequirements, taint: core.Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in requirements.tolerations)
