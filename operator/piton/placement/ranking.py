"""The best nodes for a kind of pod. In a burst of like gangs, only the first asks every node."""

from collections.abc import Sequence
from itertools import islice

from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.constraints.node_rules import preference_penalty
from piton.placement.fit import fit
from piton.placement.needs import Needs, NodeFit
from piton.workloads.gang_info import GangInfo

# For those that anti-affinity rules out.
EXTRA_NODES = 8


def likeliest_nodes(
    snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod], needs: Needs
) -> list[Node] | None:
    """The best that anti-affinity is likely to leave. None for a gang that must ask them all."""
    demands = {pod.requirements._replace(anti_affinity=()) for pod in pods}
    requirements, rankings = demands.pop(), snapshot.once(_rankings)
    minds_others = requirements.affinity or requirements.spread or requirements.liked_pods
    if demands or minds_others or not requirements.chips:
        return None
    key = gang.group.queue, requirements, needs
    if key not in rankings:
        rankings[key] = None
        return None
    # Seats come and go within a round, so these nodes are asked afresh.
    claimed = snapshot.claimed_chips()
    if (ranking := rankings[key]) is None:
        ranking = rankings[key] = _ranked(snapshot, gang, requirements, needs, claimed)
    best = islice((each for each in ranking if each.name not in claimed), len(pods) + EXTRA_NODES)
    shared = (
        node
        for name, chips in claimed.items()
        if (node := snapshot.cache.nodes.named(name)) and snapshot.cache.is_ours(node)
        if len(node.inventory) - chips >= requirements.chips
    )
    return [*best, *shared]


def _ranked(
    snapshot: Snapshot,
    gang: GangInfo,
    requirements: PodRequirements,
    needs: Needs,
    claimed: dict[str, int],
) -> list[Node]:
    nodes = (
        node for node in snapshot.nodes_with_idle(requirements.chips) if node.name not in claimed
    )
    answers = (
        (node, fit(requirements, needs, snapshot.capacity(node, gang.key))) for node in nodes
    )
    node_fits = [
        (each.order, preference_penalty(requirements, n), n)
        for n, each in answers
        if isinstance(each, NodeFit)
    ]
    return [node for *_, node in sorted(node_fits, key=lambda each: each[:2])]


def _rankings(_: Snapshot) -> dict[object, list[Node] | None]:
    return {}
