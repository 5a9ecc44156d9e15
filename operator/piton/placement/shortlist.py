"""Keeps track of the best node for the next pod, while each pod seated affects whole domains.

Nodes hang in a tree of their domains, widest first, and each branch knows its best node. So closing
a zone, or making it less attractive, is one step however many nodes it has.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from piton.cluster.objects.node import Node
from piton.placement.constraints.topology_counts import DomainRules

Score = tuple[tuple[object, ...], int, str]
"""Piton's own order, then the points from the pod's soft rules, then the name. Lower is better."""


@dataclass(eq=False, slots=True)
class _Branch:
    parent: "_Branch | None" = None
    key: str = ""
    domain: str | None = None
    branches: dict[str | None, "_Branch"] = field(default_factory=dict)
    scores: dict[str | None, Score | None] = field(default_factory=dict)
    """The score of each branch or node directly below. A heap entry that differs is stale."""
    heap: list[tuple[Score, str | None]] = field(default_factory=list)

    def best(self) -> Score | None:
        while self.heap and self.scores[self.heap[0][1]] != self.heap[0][0]:
            heapq.heappop(self.heap)
        return self.heap[0][0] if self.heap else None


class Shortlist:
    def __init__(self, rules: DomainRules, nodes: Collection[Node]) -> None:
        self._rules = rules
        self._keys = sorted(rules.keys, key=lambda key: len({n.labels.get(key) for n in nodes}))
        self._root = _Branch()
        self._branches: dict[tuple[str, str | None], list[_Branch]] = defaultdict(list)
        self._closed: dict[str, set[_Branch]] = defaultdict(set)
        self._lowest = [limit.counts.lowest for limit in rules.limits]

    def best(self) -> str | None:
        score = self._root.best()
        return score[-1] if score else None

    def put(self, node: Node, score: Score | None) -> None:
        """A score of None takes the node off the list."""
        branch = self._root
        for key in self._keys:
            if (domain := node.labels.get(key)) not in branch.branches:
                branch.branches[domain] = _Branch(branch, key, domain)
                self._branches[key, domain].append(branch.branches[domain])
            branch = branch.branches[domain]
        self._set(branch, node.name, score)

    def note_pod_on(self, node: Node) -> None:
        for key in self._keys:
            for branch in self._branches.get((key, node.labels.get(key)), ()):
                self._refresh(branch)
        for number, limit in enumerate(self._rules.limits):
            if self._lowest[number] != limit.counts.lowest:
                self._lowest[number] = limit.counts.lowest
                for branch in self._closed.pop(limit.counts.key, ()):
                    self._refresh(branch)

    def _set(self, branch: _Branch, below: str | None, score: Score | None) -> None:
        if branch.scores.get(below) != score:
            branch.scores[below] = score
            if score:
                heapq.heappush(branch.heap, (score, below))
            if branch.parent:
                self._refresh(branch)

    def _refresh(self, branch: _Branch) -> None:
        best, points = branch.best(), self._rules.points(branch.key, branch.domain)
        if points is None:
            self._closed[branch.key].add(branch)
        score = (best[0], best[1] + points, best[2]) if best and points is not None else None
        self._set(branch.parent or self._root, branch.domain, score)
