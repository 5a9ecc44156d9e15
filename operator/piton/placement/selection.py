"""The nodes that a pod's selector and node affinity allow, found without asking every node."""

from collections.abc import Iterable, Iterator, Set

from piton.cluster.cache.memo import Memo
from piton.cluster.objects.node import Node, selects
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.snapshot import Snapshot

# From one cycle to the next. Each can list every node.
_MOST_SELECTIONS_KEPT = 8
_SELECTED = Memo[PodRequirements, set[str]]()


def selection_of(requirements: PodRequirements) -> PodRequirements:
    """Only the requirements that select nodes, which many jobs have in common."""
    selector, terms = requirements.node_selector, requirements.node_terms
    return PodRequirements(node_selector=selector, node_terms=terms)


def selected_nodes(snapshot: Snapshot, requirements: PodRequirements) -> Set[str]:
    selection, kept = selection_of(requirements), snapshot.cache.of_occupancy[_SELECTED]
    nodes = kept.get(selection) or snapshot.once(_selected, selection)
    if len(kept) < _MOST_SELECTIONS_KEPT:
        kept[selection] = nodes
    return nodes


def selected_among(
    snapshot: Snapshot, nodes: Iterable[Node], by_any_of: Iterable[PodRequirements]
) -> Iterator[Node]:
    selected = [selected_nodes(snapshot, each) for each in set(map(selection_of, by_any_of))]
    names = selected[0] if len(selected) == 1 else set[str]().union(*selected)
    return (node for node in nodes if node.name in names)


def _selected(snapshot: Snapshot, requirements: PodRequirements) -> set[str]:
    cache, terms = snapshot.cache, list(requirements.node_terms or ())
    wanted = (*requirements.node_selector, *(terms[0].labels if len(terms) == 1 else ()))
    fewest = snapshot.nodes_with_idle(0)
    for each in (each for each in wanted if each.operator == "In"):
        by_value = cache.of_occupancy.call(_by_label, snapshot, each.key)
        if sum(len(by_value.get(value, ())) for value in each.values) < len(fewest):
            fewest = [node for value in each.values for node in by_value.get(value, ())]
    return {node.name for node in fewest if selects(requirements, node)}


def _by_label(snapshot: Snapshot, key: str) -> dict[str, list[Node]]:
    by_value: dict[str, list[Node]] = {}
    for node in snapshot.cache.our_nodes():
        if key in node.labels:
            by_value.setdefault(node.labels[key], []).append(node)
    return by_value
