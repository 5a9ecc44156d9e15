"""Required pod affinity and anti-affinity, kept as sets of domains so that the cost is linear."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

from piton.api.base import Key
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodTerm
from piton.cluster.objects.selectors import matches
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.needs import FilterFailure

_Domain = tuple[str, str]


class AffinityDomains(NamedTuple):
    """Where one pod may go. Its sets are live: they grow as the gang is seated."""

    forbidden: Sequence[tuple[str, set[str]]]
    required_keys: Sequence[str]
    required: set[_Domain]
    may_go_first: bool
    """The pod matches its own terms, so it may be the first of its kind anywhere."""

    def failure(self, node: Node) -> FilterFailure | None:
        for key, domains in self.forbidden:
            if node.labels.get(key) in domains:
                return FilterFailure("ruled out by pod anti-affinity", node.name, "add nodes")
        for key in self.required_keys:
            first = self.may_go_first and not self.required
            if key not in node.labels or not (first or (key, node.labels[key]) in self.required):
                remedy = "relax the podAffinity"
                return FilterFailure("ruled out by pod affinity", node.name, remedy)
        return None


class PodAffinityIndex:
    def __init__(
        self, cache: ClusterCache, pods: Sequence[Pod], present: Iterable[tuple[Pod, str]]
    ) -> None:
        self._selects = partial(term_selects, cache)
        distinct = {pod.requirements for pod in pods}
        repelling = {term for requirements in distinct for term in requirements.anti_affinity}
        # By anti-affinity term: the domains with a pod that it selects, and a pod that carries it.
        self._selected: dict[PodTerm, set[str]] = {term: set() for term in repelling}
        self._carried: dict[PodTerm, set[str]] = {term: set() for term in repelling}
        self._required: dict[tuple[PodTerm, ...], set[_Domain]] = {
            requirements.affinity: set() for requirements in distinct if requirements.affinity
        }
        for pod, name in present:
            matters = self._selected or self._required or pod.requirements.anti_affinity
            if matters and (node := cache.nodes.named(name)):
                self.add(pod, node)

    def add(self, pod: Pod, node: Node) -> None:
        labels = node.labels
        for term in pod.requirements.anti_affinity:
            if term.topology_key in labels:
                self._carried.setdefault(term, set()).add(labels[term.topology_key])
        for term, domains in self._selected.items():
            if term.topology_key in labels and self._selects(term, pod):
                domains.add(labels[term.topology_key])
        for terms, required in self._required.items():
            if all(self._selects(term, pod) for term in terms):
                keys = (term.topology_key for term in terms)
                required.update((key, labels[key]) for key in keys if key in labels)

    def label_keys(self) -> list[str]:
        """The label keys by which any term could tell two pods apart."""
        terms = (*self._carried, *(term for terms in self._required for term in terms))
        return sorted({requirement.key for term in terms for requirement in term.selector or ()})

    def domains_for(self, pod: Pod) -> AffinityDomains:
        requirements = pod.requirements
        own = [(term.topology_key, self._selected[term]) for term in requirements.anti_affinity]
        carried = self._carried.items()
        theirs = [(term.topology_key, held) for term, held in carried if self._selects(term, pod)]
        return AffinityDomains(
            forbidden=own + theirs,
            required_keys=[term.topology_key for term in requirements.affinity],
            required=self._required.get(requirements.affinity, set()),
            may_go_first=all(self._selects(term, pod) for term in requirements.affinity),
        )


def nodes_near(snapshot: Snapshot, pods: Sequence[Pod], nodes: Sequence[Node]) -> set[str] | None:
    """The nodes whose pods could keep `pods` off `nodes`. None means every node."""
    if 2 * len(nodes) > len(snapshot.cache.nodes) or any(pod.requirements.affinity for pod in pods):
        return None
    keys = {term.topology_key for pod in pods for term in pod.requirements.anti_affinity}
    near = {node.name for node in nodes}
    for key in keys | snapshot.once(_anti_affinity_keys) if nodes else ():
        domains = snapshot.once(_nodes_by_domain, key)
        for domain in {node.labels[key] for node in nodes if key in node.labels}:
            near.update(domains.get(domain, ()))
    return near


def _anti_affinity_keys(snapshot: Snapshot) -> set[str]:
    pods = snapshot.cache.pods
    return {term.topology_key for pod in pods for term in pod.requirements.anti_affinity}


def _nodes_by_domain(snapshot: Snapshot, key: str) -> dict[str | None, list[str]]:
    domains: dict[str | None, list[str]] = {}
    for node in snapshot.cache.nodes:
        domains.setdefault(node.labels.get(key), []).append(node.name)
    return domains


def term_selects(cache: ClusterCache, term: PodTerm, pod: Pod) -> bool:
    if term.selector is None or not matches(term.selector, pod.meta.labels):
        return False
    if pod.meta.namespace in term.namespaces:
        return True
    if term.namespace_selector is None:
        return False
    namespace = cache.namespaces.get(Key("", pod.meta.namespace))
    return matches(term.namespace_selector, namespace.meta.labels if namespace else {})
