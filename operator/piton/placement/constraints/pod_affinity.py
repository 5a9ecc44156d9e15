"""Required pod affinity and anti-affinity, kept as sets of domains so that the cost is linear."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.matcher import common_keys
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodTerm
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.constraints.pod_terms import PodTerms, pod_terms
from piton.placement.needs import FilterFailure

_Domain = tuple[str, str]


class AffinityDomains(NamedTuple):
    """Where one pod may go. Its sets are live: they grow as the gang is seated."""

    forbidden: Sequence[tuple[str, set[str]]]
    closed: set[_Domain]
    """Where the anti-affinity of a pod that was there before selects this one."""
    required_keys: Sequence[str]
    required: set[_Domain]
    may_go_first: bool
    """The pod matches its own terms, so it may be the first of its kind anywhere."""

    def failure(self, node: Node) -> FilterFailure | None:
        for key, domains in self.forbidden:
            if node.labels.get(key) in domains:
                return _repelled(node)
        if self.closed and not self.closed.isdisjoint(node.labels.items()):
            return _repelled(node)
        for key in self.required_keys:
            first = self.may_go_first and not self.required
            if key not in node.labels or not (first or (key, node.labels[key]) in self.required):
                remedy = "relax the podAffinity"
                return FilterFailure("ruled out by pod affinity", node.name, remedy)
        return None


def _repelled(node: Node) -> FilterFailure:
    return FilterFailure("ruled out by pod anti-affinity", node.name, "add nodes")


class PodAffinityIndex:
    def __init__(
        self, cache: ClusterCache, pods: Sequence[Pod], present: Iterable[tuple[Pod, str]]
    ) -> None:
        self._cache, self._pods = cache, pods
        repelling = frozenset[PodTerm]().union(*{pod.requirements.anti_affinity for pod in pods})
        self._required: dict[tuple[PodTerm, ...], set[_Domain]] = {
            pod.requirements.affinity: set() for pod in pods if pod.requirements.affinity
        }
        self._own = pod_terms(repelling.union(*self._required))
        # By anti-affinity term: the domains with a pod that it selects, and a pod that carries it.
        self._selected: dict[PodTerm, set[str]] = {term: set() for term in repelling}
        self._carried: dict[PodTerm, set[str]] = {term: set() for term in repelling}
        # Other pods are held to no limit, so their terms are kept together, and never looped over.
        self._carriers: dict[frozenset[PodTerm], list[Node]] = {}
        alike: dict[int, dict[str, Node]] = {}
        for pod, name in present:
            theirs = pod.requirements.anti_affinity
            met = self._own.selecting(cache, pod) if self._own.terms else 0
            if (theirs or met) and (node := cache.nodes.named(name)):
                alike.setdefault(met, {})[name] = node
                if theirs:
                    self._carriers.setdefault(theirs, []).append(node)
        for met, nodes in alike.items():
            self._note(met, list(nodes.values()))

    def add(self, pod: Pod, node: Node) -> None:
        """Count one of the gang's own pods."""
        for term in pod.requirements.anti_affinity:
            if term.topology_key in node.labels:
                self._carried[term].add(node.labels[term.topology_key])
        if self._own.terms:
            self._note(self._own.selecting(self._cache, pod), [node])

    def _note(self, met: int, nodes: Sequence[Node]) -> None:
        """Each node has a pod that the terms in this mask select."""
        selecting = self._own.terms_in(met)
        keys = {term.topology_key for term in selecting}
        values = {key: {node.labels[key] for node in nodes if key in node.labels} for key in keys}
        for term in self._selected.keys() & selecting:
            self._selected[term] |= values[term.topology_key]
        for terms, required in self._required.items():
            for key in {t.topology_key for t in terms} if selecting.issuperset(terms) else ():
                required.update((key, value) for value in values[key])

    def signature(self, pod: Pod) -> list[int]:
        """Equal for two of the gang's pods that every term treats alike."""
        return [terms.selecting(self._cache, pod) for terms in self._telling]

    @cached_property
    def _telling(self) -> list[PodTerms]:
        """The sets of terms that tell two of the gang's pods apart."""
        every = [self._own, *map(pod_terms, self._carriers)] if len(self._pods) > 1 else []
        if not (named := frozenset[str]().union(*(terms.label_keys for terms in every))):
            return []
        varying = {key for key, _ in _differences(self._pods, named)}
        samples: dict[frozenset[str], list[Pod]] = {}
        telling = []
        for terms in every:
            if (keys := terms.label_keys & varying) not in samples:
                samples[keys] = list({_labels(pod, keys): pod for pod in self._pods}.values())
            if keys and len({terms.selecting(self._cache, pod) for pod in samples[keys]}) > 1:
                telling.append(terms)
        return telling

    def domains_for(self, pod: Pod) -> AffinityDomains:
        requirements = pod.requirements
        selecting = self._own.terms_in(self._own.selecting(self._cache, pod))
        own = [(term.topology_key, self._selected[term]) for term in requirements.anti_affinity]
        peers = [(t.topology_key, held) for t, held in self._carried.items() if t in selecting]
        return AffinityDomains(
            forbidden=[*own, *peers],
            closed=self._closed_to(pod),
            required_keys=list({term.topology_key for term in requirements.affinity}),
            required=self._required.get(requirements.affinity, set()),
            may_go_first=selecting.issuperset(requirements.affinity),
        )

    def _closed_to(self, pod: Pod) -> set[_Domain]:
        closed: set[_Domain] = set()
        for terms, nodes in self._carriers.items():
            keys = pod_terms(terms).topology_keys(self._cache, pod)
            for node in nodes if keys else ():
                closed.update((key, node.labels[key]) for key in common_keys(keys, node.labels))
        return closed


def _labels(pod: Pod, keys: frozenset[str]) -> frozenset[tuple[str, str]]:
    labels = pod.meta.labels
    return frozenset((key, labels[key]) for key in common_keys(keys, labels))


def _differences(pods: Sequence[Pod], keys: frozenset[str]) -> frozenset[tuple[str, str]]:
    """The labels with these keys that some of the pods have, and others lack."""
    labels = {_labels(pod, keys) for pod in pods}
    return frozenset.union(*labels) - frozenset.intersection(*labels)


def nodes_near(snapshot: Snapshot, pods: Sequence[Pod], nodes: Sequence[Node]) -> set[str] | None:
    """The nodes whose pods could keep `pods` off `nodes`, or let them on. None means every node."""
    if 2 * len(nodes) > len(snapshot.cache.nodes):
        return None
    wanted = {pod.requirements.affinity for pod in pods} - {()}
    keys = _keys_of(pods) | {term.topology_key for terms in wanted for term in terms}
    others = snapshot.cache.pods.anti_affinity_keys.keys()
    near = {node.name for node in nodes}
    for key, domain in {
        (key, node.labels[key])
        for node in nodes
        for key in (*common_keys(keys, node.labels), *common_keys(others, node.labels))
    }:
        by_domain = snapshot.cache.of_occupancy.call(_nodes_by_domain, snapshot, key)
        near.update(by_domain.get(domain, ()))
    # A pod may go first only if its terms select no pod anywhere, so one such pod is enough.
    moving = {pod.uid for pod in pods if pod.node}
    for terms in wanted:
        selected = snapshot.once(_pods_selected, terms)
        staying = (p.node for p in selected if p.uid not in moving and p.uid not in snapshot.gone)
        near.update(islice(staying, 1), snapshot.claimed_chips())
    return near


def _pods_selected(snapshot: Snapshot, terms: tuple[PodTerm, ...]) -> list[Pod]:
    """The pods that all the terms select, and that lie in a domain of one."""
    cache, matcher, found = snapshot.cache, pod_terms(frozenset(terms)), []
    for pod in cache.pods:
        node = cache.nodes.named(pod.node) if pod.occupies_node else None
        if node and matcher.terms_in(matcher.selecting(cache, pod)).issuperset(terms):
            found += [pod] if any(term.topology_key in node.labels for term in terms) else []
    return found


def _keys_of(pods: Iterable[Pod]) -> set[str]:
    distinct = {pod.requirements.anti_affinity for pod in pods}
    return set().union(*(pod_terms(terms).by_topology_key for terms in distinct))


def _nodes_by_domain(snapshot: Snapshot, key: str) -> dict[str | None, list[str]]:
    domains: dict[str | None, list[str]] = {}
    for node in snapshot.cache.nodes:
        domains.setdefault(node.labels.get(key), []).append(node.name)
    return domains


def term_selects(cache: ClusterCache, term: PodTerm, pod: Pod) -> bool:
    return bool(pod_terms(frozenset([term])).selecting(cache, pod))
