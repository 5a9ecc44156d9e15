"""Pods counted by topology domain: spread constraints, and preferences for or against pods."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, cast

from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.node import Node, repelling_taint, selects
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements, PodTerm, Spread
from piton.cluster.objects.selectors import matches
from piton.placement.constraints.pod_terms import pod_terms
from piton.placement.needs import FilterFailure

_POINTS_PER_POD = 100
# A node outside every domain loses to any node inside one.
_POINTS_WITHOUT_DOMAIN = 10**9


class DomainCounts:
    """How many selected pods each domain holds. The counts grow as the gang is seated."""

    def __init__(self, key: str, domain_of: Mapping[str, str]) -> None:
        self.key = key
        self._domain_of = domain_of
        self.by_domain = dict.fromkeys(domain_of.values(), 0)
        self.lowest = 0
        self._domains_with = Counter({0: len(self.by_domain)})

    def start_with(self, nodes: Iterable[str]) -> None:
        """Count a pod on each node, all at once."""
        found = Counter(map(self._domain_of.get, nodes))
        found.pop(None, None)
        self.by_domain |= cast(dict[str, int], found)
        self._domains_with = Counter(self.by_domain.values())
        self.lowest = min(self._domains_with, default=0)

    def add(self, node: str) -> None:
        if (domain := self._domain_of.get(node)) is not None:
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


class DomainRules:
    """The hard and soft rules that one pod has about topology domains."""

    def __init__(
        self, limits: Sequence[Limit] = (), preferences: Sequence[DomainPreference] = ()
    ) -> None:
        self.limits = limits
        self.keys = {rule.counts.key for rule in limits} | {p.counts.key for p in preferences}
        self._limits = {key: [r for r in limits if r.counts.key == key] for key in self.keys}
        self._liked = {key: [p for p in preferences if p.counts.key == key] for key in self.keys}

    def points(self, key: str, domain: str | None) -> int | None:
        """The points against a domain, or None while a limit closes it."""
        for limit in self._limits[key]:
            if not limit.admits(domain):
                return None
        points = 0
        for counts, per_pod, without_domain in self._liked[key]:
            points += (
                without_domain if domain is None else per_pod * counts.by_domain.get(domain, 0)
            )
        return points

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
        self._counted_by: dict[PodTerm, list[DomainCounts]] = {}
        self._eligible: dict[object, list[Node]] = {}
        # Spread constraints leave out the pods that are terminating, and preferences do not.
        self._spreads: set[DomainCounts] = set()
        for pod in {pod.requirements: pod for pod in pods}.values():
            self.rules_for(pod)
        self._terms = pod_terms(frozenset(self._counted_by))
        self._by_signature: dict[tuple[int, bool], list[DomainCounts]] = {}
        alike: dict[tuple[int, bool], list[str]] = defaultdict(list)
        for pod, node in present if self._counts else ():
            alike[self.signature(pod)].append(node)
        found: dict[DomainCounts, list[str]] = defaultdict(list)
        for signature, nodes in alike.items():
            for counts in self._counting(signature):
                found[counts] += nodes
        for counts, nodes in found.items():
            counts.start_with(nodes)

    def add(self, pod: Pod, node: str) -> None:
        for counts in self._counting(self.signature(pod)) if self._counts else ():
            counts.add(node)

    def signature(self, pod: Pod) -> tuple[int, bool]:
        """Equal for pods that every constraint and preference counts alike."""
        met = self._terms.selecting(self._cache, pod) if self._counts else 0
        return met, bool(met) and pod.meta.terminating

    def _counting(self, signature: tuple[int, bool]) -> list[DomainCounts]:
        if signature not in self._by_signature:
            met, terminating = signature
            every = (each for term in self._terms.terms_in(met) for each in self._counted_by[term])
            counting = [each for each in every if not (terminating and each in self._spreads)]
            self._by_signature[signature] = counting
        return self._by_signature[signature]

    def rules_for(self, pod: Pod) -> DomainRules:
        requirements = pod.requirements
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
                self._count(term, term, self._cache.nodes)
            preferences.append(DomainPreference(self._counts[term], -weight))
        return DomainRules(limits, preferences)

    def _spread_counts(self, spread: Spread, requirements: PodRequirements) -> DomainCounts:
        peers = (each for each in requirements.spread if each.required == spread.required)
        keys = frozenset(each.topology_key for each in peers)
        node_rules = (requirements.node_selector, requirements.node_terms, requirements.tolerations)
        scope = keys, node_rules, spread.honors_affinity, spread.honors_taints
        if scope not in self._eligible:
            labelled = (node for node in self._cache.nodes if keys <= node.labels.keys())
            self._eligible[scope] = [n for n in labelled if _is_eligible(spread, requirements, n)]
        if (spread, scope) not in self._counts:
            # Here alone, kube-scheduler takes an empty selector to match no pod.
            selector, namespaces = spread.selector or None, frozenset([spread.namespace])
            term = PodTerm(spread.topology_key, selector, namespaces, None)
            self._spreads.add(self._count((spread, scope), term, self._eligible[scope]))
        return self._counts[spread, scope]

    def _count(self, rule: object, term: PodTerm, nodes: Iterable[Node]) -> DomainCounts:
        key = term.topology_key
        domain_of = {node.name: node.labels[key] for node in nodes if key in node.labels}
        counts = self._counts[rule] = DomainCounts(key, domain_of)
        self._counted_by.setdefault(term, []).append(counts)
        return counts


def _is_eligible(spread: Spread, requirements: PodRequirements, node: Node) -> bool:
    """Apply the constraint's nodeAffinityPolicy and nodeTaintsPolicy."""
    if spread.honors_affinity and not selects(requirements, node):
        return False
    return not (spread.honors_taints and repelling_taint(requirements, node))
