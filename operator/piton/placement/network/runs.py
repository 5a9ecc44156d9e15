"""Aligned runs of ranks that share a domain. Super pods are one level of this, and trees several.

A domain is a path from the root: a tree, then one name for each level down to the smallest.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

Domain = tuple[str, ...]
# Given each domain's free units, the units in one run, and the runs wanted: where each run goes.
Picker = Callable[[Mapping[Domain, int], int, int], Iterable[Domain]]


class Spot(NamedTuple):
    node: str
    domain: Domain


def thrifty(reserve: int = 0) -> Picker:
    """Use up small domains before breaking into large ones, and spare `reserve` nodes in each."""

    def pick(free: Mapping[Domain, int], size: int, wanted: int) -> Iterator[Domain]:
        left = dict(free)
        capacity = {domain: divmod(units - reserve, size) for domain, units in free.items()}
        for domain in sorted(capacity, key=lambda each: (capacity[each][::-1], each)):
            if 1 <= (runs := capacity[domain][0]) <= wanted:
                yield from [domain] * runs
                wanted, left[domain] = wanted - runs, left[domain] - runs * size
                del capacity[domain]
        if larger := [domain for domain, (runs, _) in capacity.items() if runs >= max(wanted, 1)]:
            yield from [min(larger, key=lambda each: (capacity[each], each))] * wanted
        # Only now the reserve, where least of it is lost.
        while roomy := [domain for domain, units in left.items() if units >= size]:
            domain = min(
                roomy, key=lambda each: (-((left[each] - reserve) % size), -left[each], each)
            )
            left[domain] -= size
            yield domain

    return pick


class Forest:
    """Free nodes by domain, from which runs are taken."""

    def __init__(self, spots: Iterable[Spot], sizes: Sequence[int], pick: Picker) -> None:
        """`spots` come best first. `sizes` go from the smallest run up to the whole job."""
        self._sizes = sizes
        self._pick_smallest = pick
        self.free: dict[Domain, list[str]] = {}
        self._children: dict[Domain, dict[Domain, None]] = {}
        for spot in spots:
            self.free.setdefault(spot.domain, []).append(spot.node)
        for domain in self.free:
            for depth in range(len(domain)):
                self._children.setdefault(domain[:depth], {})[domain[: depth + 1]] = None

    def take_nodes(self, domain: Domain, count: int) -> list[Spot] | None:
        nodes = self.free.get(domain, [])
        if len(nodes) < count:
            return None
        self.free[domain] = nodes[count:]
        return [Spot(node, domain) for node in nodes[:count]]

    def take_runs(self, within: Domain, level: int, count: int) -> list[Spot] | None:
        """`count` runs of that level from the domains just below `within`, or nothing at all."""
        units = {child: self._units(child, level) for child in self._children.get(within, ())}
        size = self._units_per_run(level)
        if sum(each // size for each in units.values()) < count:
            return None
        pick = self._pick_smallest if level == 0 else thrifty()
        spots: list[Spot] = []
        for domain in list(islice(pick(units, size, count), count)):
            below = (
                self.take_runs(domain, level - 1, size) if level else self.take_nodes(domain, size)
            )
            spots += below or ()
        return spots

    def runs_within(self, within: Domain, level: int) -> int:
        size = self._units_per_run(level)
        return sum(self._units(child, level) // size for child in self._children.get(within, ()))

    def _units(self, domain: Domain, level: int) -> int:
        return self.runs_within(domain, level - 1) if level else len(self.free[domain])

    def _units_per_run(self, level: int) -> int:
        return self._sizes[level] // (self._sizes[level - 1] if level else 1)


def arrange(
    spots: Sequence[Spot],
    sizes: Sequence[int],
    pick: Picker,
    wanted: Sequence[int],
    anchors: Mapping[int, Domain],
    held: Mapping[int, str],
) -> dict[int, Spot] | None:
    """A spot for each `wanted` rank, or None if there is no way.

    `anchors` are ranks that stay where they are. `held` ranks would like their old nodes back.
    """
    by_node = {spot.node: spot for spot in spots}
    kept = {rank: by_node[held[rank]] for rank in wanted if held.get(rank) in by_node}
    kept = {rank: spot for spot, rank in {spot: rank for rank, spot in kept.items()}.items()}
    for keep in (_completable(kept, spots, sizes[0], wanted, anchors), {}) if kept else ({},):
        taken = set(keep.values())
        forest = Forest((spot for spot in spots if spot not in taken), sizes, pick)
        pinned = {rank: spot.domain for rank, spot in keep.items()} | dict(anchors)
        rest = _around(forest, sizes, [rank for rank in wanted if rank not in keep], pinned)
        if rest is not None:
            return rest | keep
    return None


def _completable(
    kept: Mapping[int, Spot],
    spots: Sequence[Spot],
    size: int,
    wanted: Sequence[int],
    anchors: Mapping[int, Domain],
) -> dict[int, Spot]:
    """A run keeps its old nodes only if its domain can make it whole. Otherwise all of it moves."""
    taken = set(kept.values())
    spare = Counter(spot.domain for spot in spots if spot not in taken)
    result: dict[int, Spot] = {}
    for run, ranks in _by_run(wanted, size).items():
        own = {rank: kept[rank] for rank in ranks if rank in kept}
        members = range(run * size, (run + 1) * size)
        domains = {spot.domain for spot in own.values()} | {
            anchors[r] for r in members if r in anchors
        }
        if len(domains) == 1 and spare[domain := domains.pop()] >= len(ranks) - len(own):
            spare[domain] -= len(ranks) - len(own)
            result |= own
        else:
            spare.update(spot.domain for spot in own.values())
    return result


def _around(
    forest: Forest,
    sizes: Sequence[int],
    wanted: Sequence[int],
    pinned: Mapping[int, Domain],
) -> dict[int, Spot] | None:
    """Fill the smallest runs that are pinned first: they have the least choice."""
    placed: dict[int, Spot] = {}
    for level, size in enumerate(sizes):
        homes: dict[int, set[Domain]] = {}
        for rank, domain in pinned.items():
            homes.setdefault(rank // size, set()).add(domain[: len(domain) - level])
        if any(len(each) > 1 for each in homes.values()):
            return None
        for run, ranks in _by_run((r for r in wanted if r not in placed), size).items():
            if run in homes:
                (home,) = homes[run]
                if level:
                    spots = forest.take_runs(home, level - 1, len(ranks) // sizes[level - 1])
                else:
                    spots = forest.take_nodes(home, len(ranks))
                if spots is None or len(spots) != len(ranks):
                    return None
                placed |= zip(ranks, spots, strict=True)
    if pinned:
        return placed
    spots = forest.take_runs((), len(sizes) - 1, 1)
    return dict(zip(wanted, spots, strict=True)) if spots and len(spots) == len(wanted) else None


def _by_run(ranks: Iterable[int], size: int) -> dict[int, list[int]]:
    runs: dict[int, list[int]] = {}
    for rank in ranks:
        runs.setdefault(rank // size, []).append(rank)
    return runs
