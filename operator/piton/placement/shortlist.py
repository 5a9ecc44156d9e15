"""The best open node for the next pod, while each pod seated changes whole domains.

Nodes hang in a tree of their domains, widest first, and each branch knows its best node. So closing
a zone, or making it less attractive, is one step however many nodes it has.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from piton.cluster.objects.node import Node
from piton.placement.constraints.topology_counts import Terrain

Standing = tuple[tuple[object, ...], int, str]
"""What outranks preferences, their points, and the node's name. Lower is better."""


@dataclass(eq=False, slots=True)
class _Branch:
    parent: "_Branch | None" = None
    key: str = ""
    domain: str | None = None
    branches: dict[str | None, "_Branch"] = field(default_factory=dict)
    standings: dict[str | None, Standing | None] = field(default_factory=dict)
    """Of each branch or node directly below. Entries of the heap that differ are out of date."""
    heap: list[tuple[Standing, str | None]] = field(default_factory=list)

    def best(self) -> Standing | None:
        while self.heap and self.standings[self.heap[0][1]] != self.heap[0][0]:
            heapq.heappop(self.heap)
        return self.heap[0][0] if self.heap else None


class Shortlist:
    def __init__(self, terrain: Terrain, nodes: Collection[Node]) -> None:
        self._terrain = terrain
        self._keys = sorted(terrain.keys, key=lambda key: len({n.labels.get(key) for n in nodes}))
        self._root = _Branch()
        self._branches: dict[tuple[str, str | None], list[_Branch]] = defaultdict(list)
        self._closed: dict[str, set[_Branch]] = defaultdict(set)
        self._lowest = [limit.tally.lowest for limit in terrain.limits]

    def best(self) -> str | None:
        standing = self._root.best()
        return standing[-1] if standing else None

    def put(self, node: Node, standing: Standing | None) -> None:
        """None takes the node off the list."""
        branch = self._root
        for key in self._keys:
            if (domain := node.labels.get(key)) not in branch.branches:
                branch.branches[domain] = _Branch(branch, key, domain)
                self._branches[key, domain].append(branch.branches[domain])
            branch = branch.branches[domain]
        self._set(branch, node.name, standing)

    def note_pod_on(self, node: Node) -> None:
        for key in self._keys:
            for branch in self._branches.get((key, node.labels.get(key)), ()):
                self._refresh(branch)
        for number, limit in enumerate(self._terrain.limits):
            if self._lowest[number] != limit.tally.lowest:
                self._lowest[number] = limit.tally.lowest
                for branch in self._closed.pop(limit.tally.key, ()):
                    self._refresh(branch)

    def _set(self, branch: _Branch, below: str | None, standing: Standing | None) -> None:
        if branch.standings.get(below) != standing:
            branch.standings[below] = standing
            if standing:
                heapq.heappush(branch.heap, (standing, below))
            if branch.parent:
                self._refresh(branch)

    def _refresh(self, branch: _Branch) -> None:
        best, points = branch.best(), self._terrain.points(branch.key, branch.domain)
        if points is None:
            self._closed[branch.key].add(branch)
        standing = (best[0], best[1] + points, best[2]) if best and points is not None else None
        self._set(branch.parent or self._root, branch.domain, standing)
