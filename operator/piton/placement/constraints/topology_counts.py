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
from piton.placement.constraints.node_rules import repelling_taint
from piton.placement.constraints.pod_affinity import term_selects
from piton.placement.needs import FilterFailure

_POINTS_PER_POD = 100
# A node outside every domain loses to any node inside one.
_POINTS_WITHOUT_DOMAIN = 10**9


class DomainCounts:
    """How many selected pods each domain holds. The counts grow as the gang is seated."""

    def __init__(self, key: str, selects: Callable[[Pod], bool], nodes: Iterable[Node]) -> None:
        self.key = key
        self.selects = selects
        self._domain_of = {node.name: node.labels[key] for node in nodes if key in node.labels}
        self.by_domain = dict.fromkeys(self._domain_of.values(), 0)
        self.lowest = 0
        self._domains_with = Counter({0: len(self.by_domain)})

    def add(self, pod: Pod, node: str) -> None:
        if (domain := self._domain_of.get(node)) is not None and self.selects(pod):
            before = self.by_domain[domain]
            self.by_domain[domain] += 1
            self._domains_with[before] -= 1
            self._domains_with[before + 1] += 1
            if not self._domains_with[self.lowest]:
                self.lowest += 1


class Limit(NamedTuple):
    """A DoNotSchedule constraint, as it applies to one pod."""

    spread: Spread
    counts: DomainCounts
    selects_itself: bool

    def most(self, lowest: int) -> int:
        """The most pods that a domain may hold and still take this one."""
        floor = lowest if len(self.counts.by_domain) >= self.spread.min_domains else 0
        return floor + self.spread.max_skew - self.selects_itself

    def admits(self, domain: str | None) -> bool:
        counts = self.counts
        return domain is not None and counts.by_domain.get(domain, 0) <= self.most(counts.lowest)


class DomainPreference(NamedTuple):
    """A preference about the pods in a node's domain. Fewer points are better."""

    counts: DomainCounts
    points_per_pod: int
    points_without_domain: int = 0


class DomainRules(NamedTuple):
    """The hard and soft rules that one pod has about topology domains."""

    limits: Sequence[Limit] = ()
    preferences: Sequence[DomainPreference] = ()

    @property
    def keys(self) -> set[str]:
        rules: list[Limit | DomainPreference] = [*self.limits, *self.preferences]
        return {rule.counts.key for rule in rules}

    def points(self, key: str, domain: str | None) -> int | None:
        """The points against a domain, or None while a limit closes it."""
        if any(each.counts.key == key and not each.admits(domain) for each in self.limits):
            return None
        preferences = (each for each in self.preferences if each.counts.key == key)
        if domain is None:
            return sum(each.points_without_domain for each in preferences)
        return sum(p.points_per_pod * p.counts.by_domain.get(domain, 0) for p in preferences)

    def failure(self, node: Node) -> FilterFailure | None:
        for limit in self.limits:
            key, skew = limit.counts.key, limit.spread.max_skew
            if key not in node.labels:
                cause = f"without the label {key} to spread by"
                return FilterFailure(cause, node.name, "label the nodes")
            if not limit.admits(node.labels[key]):
                cause = f"where the spread over {key} would exceed maxSkew {skew}"
                few = len(limit.counts.by_domain) < limit.spread.min_domains
                remedy = "lower minDomains" if few else f"make room in the emptiest {key}"
                return FilterFailure(cause, node.name, f"raise maxSkew, {remedy}")
        return None


class TopologyCounts:
    def __init__(
        self, cache: ClusterCache, pods: Sequence[Pod], present: Iterable[tuple[Pod, str]]
    ) -> None:
        self._cache = cache
        self._counts: dict[object, DomainCounts] = {}
        for pod in pods:
            self.rules_for(pod)
        for pod, node in present if self._counts else ():
            self.add(pod, node)

    def add(self, pod: Pod, node: str) -> None:
        for counts in self._counts.values():
            counts.add(pod, node)

    def signature(self, pod: Pod) -> tuple[bool, ...]:
        """Equal for pods that every constraint and preference counts alike."""
        return tuple(counts.selects(pod) for counts in self._counts.values())

    def rules_for(self, pod: Pod) -> DomainRules:
        requirements = pod.requirements
        if not (requirements.spread or requirements.preferred_pods):
            return DomainRules()
        limits, preferences = [], []
        for spread in requirements.spread:
            counts = self._spread_counts(spread, requirements)
            if spread.required:
                itself = spread.selector is not None and matches(spread.selector, pod.meta.labels)
                limits.append(Limit(spread, counts, itself))
            else:
                preference = DomainPreference(counts, _POINTS_PER_POD, _POINTS_WITHOUT_DOMAIN)
                preferences.append(preference)
        for weight, term in requirements.preferred_pods:
            if term not in self._counts:
                selects = partial(term_selects, self._cache, term)
                self._counts[term] = DomainCounts(term.topology_key, selects, self._cache.nodes)
            preferences.append(DomainPreference(self._counts[term], -weight))
        return DomainRules(limits, preferences)

    def _spread_counts(self, spread: Spread, requirements: PodRequirements) -> DomainCounts:
        peers = (each for each in requirements.spread if each.required == spread.required)
        keys = frozenset(each.topology_key for each in peers)
        node_rules = (requirements.node_selector, requirements.node_terms, requirements.tolerations)
        if (scope := (spread, keys, node_rules)) not in self._counts:
            labelled = (node for node in self._cache.nodes if keys <= node.labels.keys())
            nodes = (node for node in labelled if _is_eligible(spread, requirements, node))
            selects = partial(_spread_selects, spread)
            self._counts[scope] = DomainCounts(spread.topology_key, selects, nodes)
        return self._counts[scope]


def _is_eligible(spread: Spread, requirements: PodRequirements, node: Node) -> bool:
    """Apply the constraint's nodeAffinityPolicy and nodeTaintsPolicy."""
    if spread.honors_affinity and not selects(requirements, node):
        return False
    return not (spread.honors_taints and repelling_taint(requirements, node))


def _spread_selects(spread: Spread, pod: Pod) -> bool:
    # Here alone, kube-scheduler takes an empty selector to match no pod.
    if not spread.selector or pod.meta.terminating or pod.meta.namespace != spread.namespace:
        return False
    return matches(spread.selector, pod.meta.labels)
