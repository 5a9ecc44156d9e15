"""Finds an order of nodes that keeps to several spread constraints at once.

Under one constraint, any open node is as good as another. Under two, the first choice can leave
only a pair of domains in which there is no node. This search backs out of such dead ends.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

from piton.cluster.objects.node import Node
from piton.placement.constraints.topology_counts import Limit
from piton.placement.tentative import Place

MOST_STEPS = 50_000

_Cell = tuple[str, ...]
"""One domain for each constraint. The constraints cannot tell the nodes of a cell apart."""


def find_order(
    limits: Sequence[Limit], nodes: Sequence[Node], pods: int, try_seat: Callable[[Place], bool]
) -> list[str]:
    """A node for each pod in turn, or nothing. `try_seat` uses up one more seat of a node."""
    search = _Search(limits, nodes, try_seat)
    choices = [search.open_cells()]
    dead_ends: set[frozenset[tuple[_Cell, int]]] = set()
    for _ in range(MOST_STEPS // max(len(search.cells), 1)):
        if cell := next(choices[-1], None):
            search.enter(cell)
            if len(search.path) == pods:
                return [node for _, node in search.path]
            choices.append(iter(()) if search.state in dead_ends else search.open_cells())
        elif search.path:
            dead_ends.add(search.state)
            search.back()
            choices.pop()
        else:
            break
    return []


class _Search:
    def __init__(
        self, limits: Sequence[Limit], nodes: Sequence[Node], try_seat: Callable[[Place], bool]
    ) -> None:
        self._limits = limits
        self._try_seat = try_seat
        self._counts = [dict(limit.counts.by_domain) for limit in limits]
        self.cells: dict[_Cell, list[str]] = {}
        for node in reversed(nodes):
            if all(limit.counts.key in node.labels for limit in limits):
                cell = tuple(node.labels[limit.counts.key] for limit in limits)
                self.cells.setdefault(cell, []).append(node.name)
        self._seats: dict[_Cell, list[str]] = {cell: [] for cell in self.cells}
        self._used: Counter[_Cell] = Counter()
        self.path: list[tuple[_Cell, str]] = []

    @property
    def state(self) -> frozenset[tuple[_Cell, int]]:
        return frozenset((+self._used).items())

    def open_cells(self) -> Iterator[_Cell]:
        """The cells that may take the next pod, emptiest first."""
        most = [
            limit.most(min(counts.values(), default=0))
            for limit, counts in zip(self._limits, self._counts, strict=True)
        ]
        loads = {
            cell: [counts.get(domain, 0) for counts, domain in zip(self._counts, cell, strict=True)]
            for cell in self.cells
        }
        legal = (cell for cell, load in loads.items() if all(map(int.__le__, load, most)))
        return filter(self._has_seat, sorted(legal, key=lambda cell: (sum(loads[cell]), cell)))

    def enter(self, cell: _Cell) -> None:
        self.path.append((cell, self._seats[cell][self._used[cell]]))
        self._count(cell, 1)

    def back(self) -> None:
        self._count(self.path.pop()[0], -1)

    def _count(self, cell: _Cell, step: int) -> None:
        self._used[cell] += step
        for limit, counts, domain in zip(self._limits, self._counts, cell, strict=True):
            if limit.selects_itself and limit.spread.selector and domain in counts:
                counts[domain] += step

    def _has_seat(self, cell: _Cell) -> bool:
        nodes, seats = self.cells[cell], self._seats[cell]
        while nodes and len(seats) == self._used[cell]:
            if self._try_seat(Place(nodes[-1])):
                seats.append(nodes[-1])
            else:
                nodes.pop()
        return len(seats) > self._used[cell]
