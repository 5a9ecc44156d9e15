"""Pods counted by topology domain: spread constraints, and preferences for or against pods."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.node import Node, selects
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements, Spread
from piton.cluster.objects.selectors import matches
from piton.placement.constraints import node_rules
from piton.placement.constraints.pod_affinity import term_selects
from piton.placement.needs import FilterFailure

_POINTS_PER_CROWDING_POD = 100
# A node outside every domain loses to any node inside one.
_POINTS_WITHOUT_DOMAIN = 10**9


class DomainCounts:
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
    domain_counts: DomainCounts
    selects_itself: bool

    def most(self, lowest: int) -> int:
        """The most pods that a domain may hold and still take this one."""
        floor = lowest if len(self.domain_counts.counts) >= self.spread.min_domains else 0
        return floor + self.spread.max_skew - self.selects_itself

    def admits(self, domain: str | None) -> bool:
        domain_counts = self.domain_counts
        return domain is not None and domain_counts.counts.get(domain, 0) <= self.most(
            domain_counts.lowest
        )


class DomainPreference(NamedTuple):
    """A preference about the pods in a node's domain. Fewer points are better."""

    domain_counts: DomainCounts
    points_per_pod: int
    points_without_domain: int = 0


class DomainRules(NamedTuple):
    """What each domain means to one pod."""

    limits: Sequence[Limit] = ()
    domain_preferences: Sequence[DomainPreference] = ()

    @property
    def keys(self) -> set[str]:
        return {each.domain_counts.key for each in self.limits} | {
            each.domain_counts.key for each in self.domain_preferences
        }

    def points(self, key: str, domain: str | None) -> int | None:
        """None while the domain is closed."""
        if any(each.domain_counts.key == key and not each.admits(domain) for each in self.limits):
            return None
        return sum(
            preference.points_without_domain
            if domain is None
            else preference.points_per_pod * preference.domain_counts.counts.get(domain, 0)
            for preference in self.domain_preferences
            if preference.domain_counts.key == key
        )

    def failure(self, node: Node) -> FilterFailure | None:
        for limit in self.limits:
            key, skew = limit.domain_counts.key, limit.spread.max_skew
            if key not in node.labels:
                cause = f"without the label {key} to spread by"
                return FilterFailure(cause, node.name, "label the nodes")
            if not limit.admits(node.labels[key]):
                cause = f"where the spread over {key} would exceed maxSkew {skew}"
                few = len(limit.domain_counts.counts) < limit.spread.min_domains
                remedy = "lower minDomains" if few else f"make room in the emptiest {key}"
                return FilterFailure(cause, node.name, f"raise maxSkew, {remedy}")
        return None


class TopologyCounts:
    def __init__(
        self, cache: ClusterCache, gang: Sequence[Pod], present: Iterable[tuple[Pod, str]]
    ) -> None:
        self._cache = cache
        self._tallies: dict[object, DomainCounts] = {}
        for pod in gang:
            self.domain_rules_for(pod)
        for pod, node in present if self._tallies else ():
            self.add(pod, node)

    def add(self, pod: Pod, node: str) -> None:
        for domain_counts in self._tallies.values():
            domain_counts.add(pod, node)

    def likeness(self, pod: Pod) -> tuple[bool, ...]:
        return tuple(domain_counts.selects(pod) for domain_counts in self._tallies.values())

    def domain_rules_for(self, pod: Pod) -> DomainRules:
        requirements = pod.requirements
        if not (requirements.spread or requirements.liked_pods):
            return DomainRules()
        limits, domain_preferences = [], []
        for spread in requirements.spread:
            domain_counts = self._spread_counts(spread, requirements)
            if spread.required:
                itself = spread.selector is not None and matches(spread.selector, pod.meta.labels)
                limits.append(Limit(spread, domain_counts, itself))
            else:
                domain_preferences.append(
                    DomainPreference(
                        domain_counts, _POINTS_PER_CROWDING_POD, _POINTS_WITHOUT_DOMAIN
                    )
                )
        for weight, term in requirements.liked_pods:
            if term not in self._tallies:
                selects = partial(term_selects, self._cache, term)
                self._tallies[term] = DomainCounts(term.topology_key, selects, self._cache.nodes)
            domain_preferences.append(DomainPreference(self._tallies[term], -weight))
        return DomainRules(limits, domain_preferences)

    def _spread_counts(self, spread: Spread, requirements: PodRequirements) -> DomainCounts:
        keys = frozenset(
            s.topology_key for s in requirements.spread if s.required == spread.required
        )
        scope = (
            spread,
            keys,
            requirements.node_selector,
            requirements.node_terms,
            requirements.tolerations,
        )
        if scope not in self._tallies:
            nodes = (
                node for node in self._cache.nodes if _takes_part(spread, requirements, keys, node)
            )
            self._tallies[scope] = DomainCounts(
                spread.topology_key, partial(_counts, spread), nodes
            )
        return self._tallies[scope]


def _takes_part(
    spread: Spread, requirements: PodRequirements, keys: frozenset[str], node: Node
) -> bool:
    return (
        keys <= node.labels.keys()
        and not (spread.minds_affinity and not selects(requirements, node))
        and not (spread.minds_taints and node_rules.repelling_taint(requirements, node))
    )


def _counts(spread: Spread, pod: Pod) -> bool:
    # Here alone, kube-scheduler takes an empty selector to match no pod.
    if not spread.selector or pod.meta.terminating or pod.meta.namespace != spread.namespace:
        return False
    return matches(spread.selector, pod.meta.labels)
