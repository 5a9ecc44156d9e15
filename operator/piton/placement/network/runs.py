"""Puts each aligned run of ranks in one domain. Super pods have one level, and trees several.

A domain is a path from the root: a tree, then one name for each level down to the smallest.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

Domain = tuple[str, ...]
# Given each domain's free units, the units in one run, and the runs wanted: where each run goes.
Picker = Callable[[Mapping[Domain, int], int, int], Iterable[Domain]]


class Host(NamedTuple):
    node: str
    domain: Domain


def best_fit(reserve: int = 0) -> Picker:
    """Use up small domains before breaking into large ones, and spare `reserve` nodes in each."""

    def pick(free: Mapping[Domain, int], size: int, wanted: int) -> Iterator[Domain]:
        left = dict(free)
        # By domain: how many whole runs fit beside the reserve, and how many units are left over.
        fits = {domain: divmod(units - reserve, size) for domain, units in free.items()}
        for domain in sorted(fits, key=lambda each: (fits[each][::-1], each)):
            if 1 <= (runs := fits[domain][0]) <= wanted:
                yield from [domain] * runs
                wanted -= runs
                left[domain] -= runs * size
                del fits[domain]
        if larger := [domain for domain, (runs, _) in fits.items() if runs >= max(wanted, 1)]:
            yield from [min(larger, key=lambda each: (fits[each], each))] * wanted
        # Last, break into the reserve, where the least of it is lost.
        while roomy := [domain for domain, units in left.items() if units >= size]:
            domain = min(roomy, key=lambda d: (-((left[d] - reserve) % size), -left[d], d))
            left[domain] -= size
            yield domain

    return pick


class Forest:
    """Free nodes by domain, from which runs are taken."""

    def __init__(self, hosts: Iterable[Host], sizes: Sequence[int], pick: Picker) -> None:
        """`hosts` come best first. `sizes` go from the smallest run up to the whole job."""
        self._sizes = sizes
        self._pick_smallest = pick
        self.free: dict[Domain, list[str]] = {}
        self._children: dict[Domain, dict[Domain, None]] = {}
        for host in hosts:
            self.free.setdefault(host.domain, []).append(host.node)
        for domain in self.free:
            for depth in range(len(domain)):
                self._children.setdefault(domain[:depth], {})[domain[: depth + 1]] = None

    def take_nodes(self, domain: Domain, count: int) -> list[Host] | None:
        nodes = self.free.get(domain, [])
        if len(nodes) < count:
            return None
        self.free[domain] = nodes[count:]
        return [Host(node, domain) for node in nodes[:count]]

    def take_runs(self, within: Domain, level: int, count: int) -> list[Host] | None:
        """Take `count` runs of that level from the domains just below `within`, or none at all."""
        units = {child: self._units(child, level) for child in self._children.get(within, ())}
        size = self._units_per_run(level)
        if sum(each // size for each in units.values()) < count:
            return None
        pick = self._pick_smallest if level == 0 else best_fit()
        hosts: list[Host] = []
        for domain in list(islice(pick(units, size, count), count)):
            if level:
                hosts += self.take_runs(domain, level - 1, size) or ()
            else:
                hosts += self.take_nodes(domain, size) or ()
        return hosts

    def runs_within(self, within: Domain, level: int) -> int:
        size = self._units_per_run(level)
        return sum(self._units(child, level) // size for child in self._children.get(within, ()))

    def _units(self, domain: Domain, level: int) -> int:
        return self.runs_within(domain, level - 1) if level else len(self.free[domain])

    def _units_per_run(self, level: int) -> int:
        return self._sizes[level] // (self._sizes[level - 1] if level else 1)


def arrange(
    hosts: Sequence[Host],
    sizes: Sequence[int],
    pick: Picker,
    wanted: Sequence[int],
    fixed: Mapping[int, Domain],
    held: Mapping[int, str],
) -> dict[int, Host] | None:
    """A host for each `wanted` rank, or None if there is no way.

    `fixed` are ranks that stay where they are. `held` ranks would like their old nodes back.
    """
    by_node = {host.node: host for host in hosts}
    # If two ranks want the same node, the later one keeps it.
    rank_on = {by_node[held[rank]]: rank for rank in wanted if held.get(rank) in by_node}
    kept = {rank: host for host, rank in rank_on.items()}
    for keep in (_completable(kept, hosts, sizes[0], wanted, fixed), {}) if kept else ({},):
        taken = set(keep.values())
        forest = Forest((host for host in hosts if host not in taken), sizes, pick)
        pinned = {rank: host.domain for rank, host in keep.items()} | dict(fixed)
        rest = _fill_around(forest, sizes, [rank for rank in wanted if rank not in keep], pinned)
        if rest is not None:
            return rest | keep
    return None


def _completable(
    kept: Mapping[int, Host],
    hosts: Sequence[Host],
    size: int,
    wanted: Sequence[int],
    fixed: Mapping[int, Domain],
) -> dict[int, Host]:
    """A run keeps its old nodes only if its domain can make it whole. Otherwise all of it moves."""
    taken = set(kept.values())
    spare = Counter(host.domain for host in hosts if host not in taken)
    result: dict[int, Host] = {}
    for run, ranks in _by_run(wanted, size).items():
        own = {rank: kept[rank] for rank in ranks if rank in kept}
        members = range(run * size, (run + 1) * size)
        domains = {host.domain for host in own.values()}
        domains.update(fixed[rank] for rank in members if rank in fixed)
        if len(domains) == 1 and spare[domain := domains.pop()] >= len(ranks) - len(own):
            spare[domain] -= len(ranks) - len(own)
            result |= own
        else:
            spare.update(host.domain for host in own.values())
    return result


def _fill_around(
    forest: Forest, sizes: Sequence[int], wanted: Sequence[int], pinned: Mapping[int, Domain]
) -> dict[int, Host] | None:
    """Fill the runs that have a pinned rank, smallest first: they have the least choice."""
    placed: dict[int, Host] = {}
    for level, size in enumerate(sizes):
        domains: dict[int, set[Domain]] = {}
        for rank, domain in pinned.items():
            domains.setdefault(rank // size, set()).add(domain[: len(domain) - level])
        if any(len(each) > 1 for each in domains.values()):
            return None
        for run, ranks in _by_run((r for r in wanted if r not in placed), size).items():
            if run in domains:
                (domain,) = domains[run]
                if level:
                    hosts = forest.take_runs(domain, level - 1, len(ranks) // sizes[level - 1])
                else:
                    hosts = forest.take_nodes(domain, len(ranks))
                if hosts is None or len(hosts) != len(ranks):
                    return None
                placed |= zip(ranks, hosts, strict=True)
    if pinned:
        return placed
    hosts = forest.take_runs((), len(sizes) - 1, 1)
    return dict(zip(wanted, hosts, strict=True)) if hosts and len(hosts) == len(wanted) else None


def _by_run(ranks: Iterable[int], size: int) -> dict[int, list[int]]:
    runs: dict[int, list[int]] = {}
    for rank in ranks:
        runs.setdefault(rank // size, []).append(rank)
    return runs
