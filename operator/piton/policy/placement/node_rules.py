"""Kubernetes' own rules about one pod on one node. The API server checks none at a bind."""

from piton.api import core
from piton.api.quantity import UNIT, format_quantity
from piton.model.demand import Demand
from piton.model.ledger import Room
from piton.model.node import Node
from piton.model.selectors import matches
from piton.policy.placement.needs import Objection

FREE_NODES = "free some nodes"
_CORDON = core.Taint(key="node.kubernetes.io/unschedulable", effect="NoSchedule")


def selects(demand: Demand, node: Node) -> bool:
    if not matches(demand.node_selector, node.labels):
        return False
    if demand.node_terms is None:
        return True
    fields = {"metadata.name": node.name}
    return any(
        matches(term.labels, node.labels) and matches(term.fields, fields)
        for term in demand.node_terms
        if term.labels or term.fields
    )


def taint_objection(demand: Demand, node: Node) -> Objection | None:
    if node.cordoned and not _tolerates(demand, _CORDON):
        return Objection("cordoned", node.name, "uncordon nodes")
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not _tolerates(demand, taint):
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
