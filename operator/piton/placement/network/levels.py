"""The multilevel policy: runs of ranks share the domains of a tree that node labels describe."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from piton.api import names
from piton.api.network import Level
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.placement.network.request import Answer, Request
from piton.placement.network.runs import Domain, Forest, Host, arrange, best_fit
from piton.placement.tentative import Place


def _tree_of(snapshot: Snapshot, node: Node) -> tuple[str, list[Level]]:
    name = node.labels.get(names.TOPO_TREE, "default")
    levels = snapshot.settings.resource_level_config.get(name, {})
    return name, [levels[f"level{number}"] for number in range(1, len(levels) + 1)]


def domain_of(snapshot: Snapshot, node: Node | None, depth: int) -> Domain | None:
    """The node's place in the lowest `depth` levels of its tree, if it has every level's label."""
    if not node:
        return None
    tree, levels = _tree_of(snapshot, node)
    if len(levels) < depth or any(level.label not in node.labels for level in levels):
        return None
    return (tree, *(node.labels[level.label] for level in reversed(levels[:depth])))


def place(request: Request) -> Answer:
    runs, pods = request.layout.runs, request.layout.pods
    # A job that names one level would still rather not cross the next.
    tighter = [(*runs, pods)] if len(runs) == 1 and not request.fixed else []
    for sizes in (*tighter, runs):
        if found := _arrange(request, sizes):
            return {rank: Place(host.node) for rank, host in found.items()}
    return _why_not(request)


def _hosts(request: Request, depth: int) -> list[Host]:
    snapshot, chips = request.snapshot, request.pods[0].requirements.chips
    whole = (node for node in request.eligible if request.free_chips[node.name] == chips)
    return [Host(node.name, at) for node in whole if (at := domain_of(snapshot, node, depth))]


def _arrange(request: Request, runs: Sequence[int]) -> dict[int, Host] | None:
    snapshot, depth = request.snapshot, len(runs)
    nodes = {rank: snapshot.cache.nodes.named(seat.node) for rank, seat in request.fixed.items()}
    fixed = {rank: at for rank, node in nodes.items() if (at := domain_of(snapshot, node, depth))}
    held = {rank: seat.node for rank, seat in request.held.items()}
    trees = snapshot.settings.resource_level_config
    reserves = {name: tree["level1"].reserved_node for name, tree in trees.items()}

    def pick(free: Mapping[Domain, int], size: int, wanted: int) -> Iterable[Domain]:
        tree = next(iter(free))[0]
        return best_fit(reserves[tree])(free, size, wanted)

    sizes = (*runs, request.layout.pods)
    return arrange(_hosts(request, depth), sizes, pick, request.ranks, fixed, held)


def _why_not(request: Request) -> str:
    runs, pods = request.layout.runs, request.layout.pods
    hosts = _hosts(request, len(runs))
    top_groups = count(pods // runs[-1], f"level{len(runs)} group")
    wanted = f"Needs {top_groups} of {count(runs[-1], 'node')}"
    if not request.eligible:
        return f"{wanted}; none is free."
    if not hosts:
        return f"{wanted}; {_why_in_no_tree(request, request.eligible[0])}."
    if request.fixed:
        return _why_not_beside_members(request, hosts)
    forest = Forest(hosts, (*runs, pods), best_fit())
    trees = sorted({host.domain[0] for host in hosts})
    groups = {tree: forest.runs_within((tree,), len(runs) - 1) for tree in trees}
    tree = max(groups, key=lambda each: groups[each])
    most = max(Counter(host.domain for host in hosts).values())
    roomiest = f"the roomiest level1 domain has {most} free"
    return f"{wanted}; tree {tree} has room for {groups[tree]}, and {roomiest}."


def _why_in_no_tree(request: Request, node: Node) -> str:
    tree, levels = _tree_of(request.snapshot, node)
    if len(levels) < len(request.layout.runs):
        return f"setting resourceLevelConfig has {count(len(levels), 'level')} for tree {tree}"
    if missing := [level.label for level in levels if level.label not in node.labels]:
        return f"free nodes, such as {node.name}, lack the label {missing[0]}"
    free, asked = request.free_chips[node.name], request.pods[0].requirements.chips
    mismatch = f"asks for {asked} of {node.name}'s {free}"
    return f"a pod must take all of a node's free chips, but {mismatch}"


def _why_not_beside_members(request: Request, hosts: Sequence[Host]) -> str:
    snapshot, runs, rank = request.snapshot, request.layout.runs, request.ranks[0]
    wanted = count(len(request.ranks), "node")
    for level, size in enumerate((*runs, request.layout.pods)):
        peers = (s.node for other, s in request.fixed.items() if other // size == rank // size)
        if at := domain_of(snapshot, snapshot.cache.nodes.named(next(peers, "")), len(runs)):
            domain = at[: len(at) - level]
            free = sum(host.domain[: len(domain)] == domain for host in hosts)
            return f"Needs {wanted}, in whole groups, in {'/'.join(domain)}, which has {free} free."
    return f"Needs {wanted} beside its running pods."
