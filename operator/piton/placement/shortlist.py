"""The best open node for the next pod, while each pod seated changes whole domains.

Nodes hang in a tree of their domains, widest first, and each branch knows its best node. So closing
a zone, or making it less attractive, is one step however many nodes it has.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from piton.cluster.objects.node import Node
from piton.placement.constraints.topology_counts import DomainRules

FairShares = tuple[tuple[object, ...], int, str]
"""What outranks preferences, their points, and the node's name. Lower is better."""


@dataclass(eq=False, slots=True)
class _Branch:
    parent: "_Branch | None" = None
    key: str = ""
    domain: str | None = None
    branches: dict[str | None, "_Branch"] = field(default_factory=dict)
    all_shares: dict[str | None, FairShares | None] = field(default_factory=dict)
    """Of each branch or node directly below. Entries of the heap that differ are out of date."""
    heap: list[tuple[FairShares, str | None]] = field(default_factory=list)

    def best(self) -> FairShares | None:
        while self.heap and self.all_shares[self.heap[0][1]] != self.heap[0][0]:
            heapq.heappop(self.heap)
        return self.heap[0][0] if self.heap else None


class Shortlist:
    def __init__(self, domain_rules: DomainRules, nodes: Collection[Node]) -> None:
        self._domain_rules = domain_rules
        self._keys = sorted(
            domain_rules.keys, key=lambda key: len({n.labels.get(key) for n in nodes})
        )
        self._root = _Branch()
        self._branches: dict[tuple[str, str | None], list[_Branch]] = defaultdict(list)
        self._closed: dict[str, set[_Branch]] = defaultdict(set)
        self._lowest = [limit.domain_counts.lowest for limit in domain_rules.limits]

    def best(self) -> str | None:
        fair_shares = self._root.best()
        return fair_shares[-1] if fair_shares else None

    def put(self, node: Node, fair_shares: FairShares | None) -> None:
        """None takes the node off the list."""
        branch = self._root
        for key in self._keys:
            if (domain := node.labels.get(key)) not in branch.branches:
                branch.branches[domain] = _Branch(branch, key, domain)
                self._branches[key, domain].append(branch.branches[domain])
            branch = branch.branches[domain]
        self._set(branch, node.name, fair_shares)

    def note_pod_on(self, node: Node) -> None:
        for key in self._keys:
            for branch in self._branches.get((key, node.labels.get(key)), ()):
                self._refresh(branch)
        for number, limit in enumerate(self._domain_rules.limits):
            if self._lowest[number] != limit.domain_counts.lowest:
                self._lowest[number] = limit.domain_counts.lowest
                for branch in self._closed.pop(limit.domain_counts.key, ()):
                    self._refresh(branch)

    def _set(self, branch: _Branch, below: str | None, fair_shares: FairShares | None) -> None:
        if branch.all_shares.get(below) != fair_shares:
            branch.all_shares[below] = fair_shares
            if fair_shares:
                heapq.heappush(branch.heap, (fair_shares, below))
            if branch.parent:
                self._refresh(branch)

    def _refresh(self, branch: _Branch) -> None:
        best, points = branch.best(), self._domain_rules.points(branch.key, branch.domain)
        if points is None:
            self._closed[branch.key].add(branch)
        fair_shares = (best[0], best[1] + points, best[2]) if best and points is not None else None
        self._set(branch.parent or self._root, branch.domain, fair_shares)
