"""Ranks the nodes for one kind of pod, so that a burst of like gangs need not each ask them all."""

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

# A margin for the nodes that anti-affinity will rule out.
EXTRA_NODES = 8


def likeliest_nodes(
    snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod], needs: Needs
) -> list[Node] | None:
    """The few nodes on which the gang will probably land, or None if it must ask them all."""
    distinct = {pod.requirements._replace(anti_affinity=()) for pod in pods}
    requirements = distinct.pop()
    minds_others = requirements.affinity or requirements.spread or requirements.preferred_pods
    if distinct or minds_others or not requirements.chips:
        return None
    rankings, key = snapshot.once(_rankings), (gang.group.queue, requirements, needs)
    if key not in rankings:
        # A ranking pays only from the second such gang of a cycle.
        rankings[key] = None
        return None
    # Seats come and go within a cycle, so nodes with claimed chips are not ranked but all asked.
    cache, claimed = snapshot.cache, snapshot.claimed_chips()
    if (ranking := rankings[key]) is None:
        ranking = rankings[key] = _rank_unclaimed(snapshot, gang, requirements, needs)
    best = list(islice((n for n in ranking if n.name not in claimed), len(pods) + EXTRA_NODES))
    for name, chips in claimed.items():
        node = cache.nodes.named(name)
        if node and cache.is_ours(node) and len(node.inventory) - chips >= requirements.chips:
            best.append(node)
    return best


def _rank_unclaimed(
    snapshot: Snapshot, gang: GangInfo, requirements: PodRequirements, needs: Needs
) -> list[Node]:
    claimed, scored = snapshot.claimed_chips(), []
    for node in snapshot.nodes_with_idle(requirements.chips):
        if node.name not in claimed:
            answer = fit(requirements, needs, snapshot.capacity(node, gang.key))
            if isinstance(answer, NodeFit):
                scored.append((answer.order, preference_penalty(requirements, node), node))
    return [node for *_, node in sorted(scored, key=lambda each: each[:2])]


def _rankings(_: Snapshot) -> dict[object, list[Node] | None]:
    return {}
