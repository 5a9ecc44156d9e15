"""Multi-level trees, which node labels describe."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from piton.api import names
from piton.api.network import Level
from piton.api.settings import Settings
from piton.cluster.objects.node import Node
from piton.cluster.wording import count
from piton.placement.greedy import Place
from piton.placement.network.request import Answer, Request
from piton.placement.network.runs import Domain, Forest, Spot, arrange, thrifty


def tree_of(settings: Settings, node: Node) -> tuple[str, list[Level]]:
    name = node.labels.get(names.TOPO_TREE, "default")
    levels = settings.resource_level_config.get(name, {})
    return name, [levels[f"level{number}"] for number in range(1, len(levels) + 1)]


def domain_of(settings: Settings, node: Node | None, depth: int) -> Domain | None:
    """The node's place in the lowest `depth` levels of its tree, if it has every level's label."""
    if not node:
        return None
    tree, levels = tree_of(settings, node)
    if len(levels) < depth or any(level.label not in node.labels for level in levels):
        return None
    return (tree, *(node.labels[level.label] for level in reversed(levels[:depth])))


def place(request: Request) -> Answer:
    runs, pods = request.layout.runs, request.layout.pods
    # A job that names one level would still rather not cross the next.
    tighter = [(*runs, pods)] if len(runs) == 1 and not request.fixed else []
    for sizes in (*tighter, runs):
        if found := _arranged(request, sizes):
            return {rank: Place(spot.node) for rank, spot in found.items()}
    return _why_not(request)


def _spots(request: Request, depth: int) -> list[Spot]:
    settings, chips = request.snapshot.settings, request.pods[0].requirements.chips
    whole = (node for node in request.eligible if request.free_chips[node.name] == chips)
    return [Spot(node.name, at) for node in whole if (at := domain_of(settings, node, depth))]


def _arranged(request: Request, runs: Sequence[int]) -> dict[int, Spot] | None:
    cache = request.snapshot.cache
    fixed = request.fixed.items()
    anchors = {
        rank: domain_of(cache.settings, cache.nodes.named(s.node), len(runs)) for rank, s in fixed
    }
    known = {rank: domain for rank, domain in anchors.items() if domain}
    held = {rank: seat.node for rank, seat in request.held.items()}
    reserves = {
        name: tree["level1"].reserved_node
        for name, tree in cache.settings.resource_level_config.items()
    }

    def pick(free: Mapping[Domain, int], size: int, wanted: int) -> Iterable[Domain]:
        return thrifty(reserves[next(iter(free))[0]])(free, size, wanted)

    sizes = (*runs, request.layout.pods)
    return arrange(_spots(request, len(runs)), sizes, pick, request.ranks, known, held)


def _why_not(request: Request) -> str:
    runs, pods = request.layout.runs, request.layout.pods
    spots = _spots(request, len(runs))
    wanted = (
        f"Needs {count(pods // runs[-1], f'level{len(runs)} group')} of {count(runs[-1], 'node')}"
    )
    if not request.eligible:
        return f"{wanted}; none is free."
    if not spots:
        return f"{wanted}; {_why_none(request, request.eligible[0])}."
    if request.fixed:
        return _why_not_beside(request, spots)
    forest = Forest(spots, (*runs, pods), thrifty())
    groups = {
        tree: forest.runs_within((tree,), len(runs) - 1)
        for tree in sorted({s.domain[0] for s in spots})
    }
    tree = max(groups, key=lambda each: groups[each])
    (_, most), *_ = Counter(spot.domain for spot in spots).most_common(1)
    roomiest = f"the roomiest level1 domain has {most} free"
    return f"{wanted}; tree {tree} has room for {groups[tree]}, and {roomiest}."


def _why_none(request: Request, node: Node) -> str:
    tree, levels = tree_of(request.snapshot.settings, node)
    if len(levels) < len(request.layout.runs):
        return f"setting resourceLevelConfig has {count(len(levels), 'level')} for tree {tree}"
    if missing := [level.label for level in levels if level.label not in node.labels]:
        return f"free nodes, such as {node.name}, lack the label {missing[0]}"
    free, wanted = request.free_chips[node.name], request.pods[0].requirements.chips
    return (
        f"a pod must take all of a node's free chips, but asks for {wanted} of {node.name}'s {free}"
    )


def _why_not_beside(request: Request, spots: Sequence[Spot]) -> str:
    cache, runs, rank = request.snapshot.cache, request.layout.runs, request.ranks[0]
    wanted = count(len(request.ranks), "node")
    for level, size in enumerate((*runs, request.layout.pods)):
        peers = (
            seat.node for other, seat in request.fixed.items() if other // size == rank // size
        )
        if home := domain_of(cache.settings, cache.nodes.named(next(peers, "")), len(runs)):
            home = home[: len(home) - level]
            free = sum(spot.domain[: len(home)] == home for spot in spots)
            return f"Needs {wanted}, in whole groups, in {'/'.join(home)}, which has {free} free."
    return f"Needs {wanted} beside its running pods."
