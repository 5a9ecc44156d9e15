"""Which nodes a check may run on now, and which of them make a pair."""

from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.network.super_pods import super_pod_of
from piton.placement.network.uplinks import position_of


def can_be_paired(node: Node) -> bool:
    """Only chips that have a network of their own can talk to another node's."""
    return bool(node.inventory and node.kind and node.kind.networked and not node.is_shared)


def likeness(node: Node) -> tuple[str, int]:
    """Only nodes that are equal in this are paired."""
    return node.kind.name if node.kind else "", len(node.inventory)


def neighbourhood(snapshot: Snapshot, node: Node) -> str:
    position = position_of(snapshot, node.name)
    return f"{super_pod_of(snapshot, node)} {position.switch if position else ''}"


def is_check_pod(snapshot: Snapshot, pod: Pod) -> bool:
    """By its own label, as its PodGroup goes before it does."""
    return snapshot.settings.is_check(pod.meta.namespace, pod.meta.labels)


def is_sound(snapshot: Snapshot, node: Node) -> bool:
    """A check on a node with a reported fault would only find that."""
    health = snapshot.health(node)
    return not (health.closed or health.unfit_chips or health.unlinked_chips)


def is_available(snapshot: Snapshot, node: Node, lender: str = "") -> bool:
    """Whether no job has a pod or a seat on it, except the gang that lends its seats."""
    pods = (pod for pod in snapshot.cache.pods.on_node(node.name) if pod.occupies_node)
    if any(
        (pod.group or pod.requirements.units) and not is_check_pod(snapshot, pod) for pod in pods
    ):
        return False
    holders = {claim.gang for claim in snapshot.claims_on(node.name)}
    if any(str(each) != lender and not snapshot.reservations.is_check(each) for each in holders):
        return False
    return not node.cordoned and is_sound(snapshot, node)
