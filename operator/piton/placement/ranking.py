"""The best nodes for a kind of pod. In a burst of like gangs, only the first asks every node."""

from collections.abc import Sequence
from itertools import islice

from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import Demand
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.constraints.node_rules import distaste
from piton.placement.fit import fit
from piton.placement.needs import Needs, Offer
from piton.workloads.gang_info import Roster

# For those that anti-affinity rules out.
EXTRA_NODES = 8


def likeliest_nodes(
    ledger: Ledger, roster: Roster, pods: Sequence[Pod], needs: Needs
) -> list[Node] | None:
    """The best that anti-affinity is likely to leave. None for a gang that must ask them all."""
    demands = {pod.demand._replace(anti_affinity=()) for pod in pods}
    demand, rankings = demands.pop(), ledger.once(_rankings)
    minds_others = demand.affinity or demand.spread or demand.liked_pods
    if demands or minds_others or not demand.chips:
        return None
    key = roster.group.queue, demand, needs
    if key not in rankings:
        rankings[key] = None
        return None
    # Seats come and go within a round, so these nodes are asked afresh.
    claimed = ledger.claimed_chips()
    if (ranking := rankings[key]) is None:
        ranking = rankings[key] = _ranked(ledger, roster, demand, needs, claimed)
    best = islice((each for each in ranking if each.name not in claimed), len(pods) + EXTRA_NODES)
    shared = (
        node
        for name, chips in claimed.items()
        if (node := ledger.view.nodes.named(name)) and ledger.view.is_ours(node)
        if len(node.inventory) - chips >= demand.chips
    )
    return [*best, *shared]


def _ranked(
    ledger: Ledger, roster: Roster, demand: Demand, needs: Needs, claimed: dict[str, int]
) -> list[Node]:
    nodes = (node for node in ledger.nodes_with_idle(demand.chips) if node.name not in claimed)
    answers = ((node, fit(demand, needs, ledger.room(node, roster.key))) for node in nodes)
    offers = [
        (each.order, distaste(demand, n), n) for n, each in answers if isinstance(each, Offer)
    ]
    return [node for *_, node in sorted(offers, key=lambda each: each[:2])]


def _rankings(_: Ledger) -> dict[object, list[Node] | None]:
    return {}
