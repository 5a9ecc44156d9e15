"""Pods counted by topology domain: spread constraints, and preferences for or against pods."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from piton.cluster.cache.cluster_cache import View
from piton.cluster.objects.node import Node, selects
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import Demand, Spread
from piton.cluster.objects.selectors import matches
from piton.placement.constraints import node_rules
from piton.placement.constraints.pod_affinity import term_selects
from piton.placement.needs import Objection

_POINTS_PER_CROWDING_POD = 100
# A node outside every domain loses to any node inside one.
_POINTS_WITHOUT_DOMAIN = 10**9


class Tally:
    """How many of some pods each domain holds. It is live: it grows as the gang is seated."""

    def __init__(self, key: str, selects: Callable[[Pod], bool], nodes: Iterable[Node]) -> None:
        self.key = key
        self.selects = selects
        self._domain_of = {node.name: node.labels[key] for node in nodes if key in node.labels}
        self.counts = dict.fromkeys(self._domain_of.values(), 0)
        self.lowest = 0
        self._domains_with = Counter({0: len(self.counts)})

    def add(self, pod: Pod, node: str) -> None:
        if (domain := self._domain_of.get(node)) is not None and self.selects(pod):
            before = self.counts[domain]
            self.counts[domain] += 1
            self._domains_with[before] -= 1
            self._domains_with[before + 1] += 1
            if not self._domains_with[self.lowest]:
                self.lowest += 1


class Limit(NamedTuple):
    """A DoNotSchedule constraint, as it binds one pod."""

    spread: Spread
    tally: Tally
    selects_itself: bool

    def most(self, lowest: int) -> int:
        """The most pods that a domain may hold and still take this one."""
        floor = lowest if len(self.tally.counts) >= self.spread.min_domains else 0
        return floor + self.spread.max_skew - self.selects_itself

    def admits(self, domain: str | None) -> bool:
        tally = self.tally
        return domain is not None and tally.counts.get(domain, 0) <= self.most(tally.lowest)


class Pull(NamedTuple):
    """A preference about the pods in a node's domain. Fewer points are better."""

    tally: Tally
    points_per_pod: int
    points_without_domain: int = 0


class Terrain(NamedTuple):
    """What each domain means to one pod."""

    limits: Sequence[Limit] = ()
    pulls: Sequence[Pull] = ()

    @property
    def keys(self) -> set[str]:
        return {each.tally.key for each in self.limits} | {each.tally.key for each in self.pulls}

    def points(self, key: str, domain: str | None) -> int | None:
        """None while the domain is closed."""
        if any(each.tally.key == key and not each.admits(domain) for each in self.limits):
            return None
        return sum(
            pull.points_without_domain
            if domain is None
            else pull.points_per_pod * pull.tally.counts.get(domain, 0)
            for pull in self.pulls
            if pull.tally.key == key
        )

    def objection(self, node: Node) -> Objection | None:
        for limit in self.limits:
            key, skew = limit.tally.key, limit.spread.max_skew
            if key not in node.labels:
                cause = f"without the label {key} to spread by"
                return Objection(cause, node.name, "label the nodes")
            if not limit.admits(node.labels[key]):
                cause = f"where the spread over {key} would exceed maxSkew {skew}"
                few = len(limit.tally.counts) < limit.spread.min_domains
                remedy = "lower minDomains" if few else f"make room in the emptiest {key}"
                return Objection(cause, node.name, f"raise maxSkew, {remedy}")
        return None


class Census:
    def __init__(self, view: View, gang: Sequence[Pod], present: Iterable[tuple[Pod, str]]) -> None:
        self._view = view
        self._tallies: dict[object, Tally] = {}
        for pod in gang:
            self.terrain_for(pod)
        for pod, node in present if self._tallies else ():
            self.add(pod, node)

    def add(self, pod: Pod, node: str) -> None:
        for tally in self._tallies.values():
            tally.add(pod, node)

    def likeness(self, pod: Pod) -> tuple[bool, ...]:
        return tuple(tally.selects(pod) for tally in self._tallies.values())

    def terrain_for(self, pod: Pod) -> Terrain:
        demand = pod.demand
        if not (demand.spread or demand.liked_pods):
            return Terrain()
        limits, pulls = [], []
        for spread in demand.spread:
            tally = self._spread_tally(spread, demand)
            if spread.required:
                itself = spread.selector is not None and matches(spread.selector, pod.meta.labels)
                limits.append(Limit(spread, tally, itself))
            else:
                pulls.append(Pull(tally, _POINTS_PER_CROWDING_POD, _POINTS_WITHOUT_DOMAIN))
        for weight, term in demand.liked_pods:
            if term not in self._tallies:
                selects = partial(term_selects, self._view, term)
                self._tallies[term] = Tally(term.topology_key, selects, self._view.nodes)
            pulls.append(Pull(self._tallies[term], -weight))
        return Terrain(limits, pulls)

    def _spread_tally(self, spread: Spread, demand: Demand) -> Tally:
        keys = frozenset(s.topology_key for s in demand.spread if s.required == spread.required)
        scope = (spread, keys, demand.node_selector, demand.node_terms, demand.tolerations)
        if scope not in self._tallies:
            nodes = (node for node in self._view.nodes if _takes_part(spread, demand, keys, node))
            self._tallies[scope] = Tally(spread.topology_key, partial(_counts, spread), nodes)
        return self._tallies[scope]


def _takes_part(spread: Spread, demand: Demand, keys: frozenset[str], node: Node) -> bool:
    return (
        keys <= node.labels.keys()
        and not (spread.minds_affinity and not selects(demand, node))
        and not (spread.minds_taints and node_rules.repelling_taint(demand, node))
    )


def _counts(spread: Spread, pod: Pod) -> bool:
    # Here alone, kube-scheduler takes an empty selector to match no pod.
    if not spread.selector or pod.meta.terminating or pod.meta.namespace != spread.namespace:
        return False
    return matches(spread.selector, pod.meta.labels)
