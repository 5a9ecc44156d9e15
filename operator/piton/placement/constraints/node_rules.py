"""Kubernetes' own rules about one pod on one node. The API server checks none at a bind."""

from piton.api import core
from piton.api.quantity import UNIT, format_quantity
from piton.cluster.objects.node import Node, meets
from piton.cluster.objects.requirements import Demand
from piton.cluster.snapshot.capacity import Room
from piton.placement.needs import Objection

FREE_NODES = "free some nodes"
_CORDON = core.Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")
# As in kube-scheduler, a taint weighs half as much again as the strongest preference.
_POINTS_PER_TAINT = 150


def distaste(demand: Demand, node: Node) -> int:
    """What the pod's soft rules about nodes hold against this one. Lower is better."""
    points = 0
    for taint in node.taints:
        if taint.effect == "PreferNoSchedule" and not _tolerates(demand, taint):
            points += _POINTS_PER_TAINT
    for weight, term in demand.liked_nodes:
        if meets(term, node):
            points -= weight
    return points


def repelling_taint(demand: Demand, node: Node) -> core.Taint | None:
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not _tolerates(demand, taint):
            return taint
    return None


def taint_objection(demand: Demand, node: Node) -> Objection | None:
    if node.cordoned and not _tolerates(demand, _CORDON):
        return Objection("cordoned", node.name, "uncordon nodes")
    if node.taints and (taint := repelling_taint(demand, node)):
        return Objection(f"tainted {taint.key}", node.name, "tolerate the taint")
    return None


def resource_objection(demand: Demand, room: Room) -> Objection | None:
    node = room.node
    for resource, amount in (*demand.requests, ("pods", UNIT)):
        left = node.allocatable.get(resource, 0) - room.requested[resource]
        if amount > left:
            cause = f"with under {format_quantity(amount)} {resource} left"
            if resource == "pods":
                return Objection("at the pod limit", node.name, FREE_NODES)
            if resource not in node.allocatable:
                return Objection(f"not offering {resource}", node.name, "ask for what nodes offer")
            if resource == demand.resource:
                cause = f"whose kubelet has too little {resource} left"
                return Objection(cause, node.name, FREE_NODES, lacks_chips=True)
            return Objection(cause, node.name, f"ask for less {resource}")
    for port in demand.ports:
        if any(map(port.clashes_with, room.ports)):
            return Objection(f"with host port {port.port} in use", node.name, FREE_NODES)
    return None


def _tolerates(demand: Demand, taint: core.Taint) -> bool:
    return any(toleration.tolerates(taint) for toleration in demand.tolerations)
