"""Required pod affinity and anti-affinity, kept as sets of domains so that a gang is linear."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from piton.api.base import Key
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodTerm
from piton.cluster.objects.selectors import matches
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.needs import FilterFailure

_Domain = tuple[str, str]


@dataclass(frozen=True)
class AffinityDomains:
    """Where one pod may go. Its sets are live: they grow as the gang is seated."""

    shunned: Sequence[tuple[str, set[str]]]
    sought_keys: Sequence[str]
    sought: set[_Domain]
    may_go_first: bool

    def failure(self, node: Node) -> FilterFailure | None:
        for key, domains in self.shunned:
            if node.labels.get(key) in domains:
                return FilterFailure("ruled out by pod anti-affinity", node.name, "add nodes")
        for key in self.sought_keys:
            first = self.may_go_first and not self.sought
            if key not in node.labels or not (first or (key, node.labels[key]) in self.sought):
                return FilterFailure(
                    "ruled out by pod affinity", node.name, "relax the podAffinity"
                )
        return None


class PodAffinityIndex:
    def __init__(
        self, cache: ClusterCache, gang: Sequence[Pod], present: Iterable[tuple[Pod, str]]
    ) -> None:
        self._selects = partial(term_selects, cache)
        demands = {pod.requirements for pod in gang}
        repelling = {term for requirements in demands for term in requirements.anti_affinity}
        # Domains that hold a pod which the term selects, and a pod which carries the term.
        self._selected: dict[PodTerm, set[str]] = {term: set() for term in repelling}
        self._guarded: dict[PodTerm, set[str]] = {term: set() for term in repelling}
        self._sought: dict[tuple[PodTerm, ...], set[_Domain]] = {
            requirements.affinity: set() for requirements in demands if requirements.affinity
        }
        for pod, name in present:
            concerned = self._selected or self._sought or pod.requirements.anti_affinity
            if concerned and (node := cache.nodes.named(name)):
                self.add(pod, node)

    def add(self, pod: Pod, node: Node) -> None:
        labels = node.labels
        for term in pod.requirements.anti_affinity:
            if term.topology_key in labels:
                self._guarded.setdefault(term, set()).add(labels[term.topology_key])
        for term, domains in self._selected.items():
            if term.topology_key in labels and self._selects(term, pod):
                domains.add(labels[term.topology_key])
        for terms, sought in self._sought.items():
            if all(self._selects(term, pod) for term in terms):
                keys = (term.topology_key for term in terms)
                sought.update((key, labels[key]) for key in keys if key in labels)

    def telling_labels(self) -> list[str]:
        """The label keys by which any term could tell two pods apart."""
        terms = (*self._guarded, *(term for terms in self._sought for term in terms))
        return sorted({requirement.key for term in terms for requirement in term.selector or ()})

    def domains_for(self, pod: Pod) -> AffinityDomains:
        requirements = pod.requirements
        own = [(term.topology_key, self._selected[term]) for term in requirements.anti_affinity]
        guards = self._guarded.items()
        theirs = [(term.topology_key, held) for term, held in guards if self._selects(term, pod)]
        return AffinityDomains(
            shunned=own + theirs,
            sought_keys=[term.topology_key for term in requirements.affinity],
            sought=self._sought.get(requirements.affinity, set()),
            may_go_first=all(self._selects(term, pod) for term in requirements.affinity),
        )


def affinity_index(
    snapshot: Snapshot, gang: Sequence[Pod], nodes: Sequence[Node]
) -> set[str] | None:
    """The nodes whose pods could keep the gang off these. None is every node."""
    if 2 * len(nodes) > len(snapshot.cache.nodes) or any(pod.requirements.affinity for pod in gang):
        return None
    keys = {term.topology_key for pod in gang for term in pod.requirements.anti_affinity}
    near = {node.name for node in nodes}
    for key in keys | snapshot.once(_guarding_keys) if nodes else ():
        domains = snapshot.once(_domains, key)
        for domain in {node.labels[key] for node in nodes if key in node.labels}:
            near.update(domains.get(domain, ()))
    return near


def _guarding_keys(snapshot: Snapshot) -> set[str]:
    return {
        term.topology_key for pod in snapshot.cache.pods for term in pod.requirements.anti_affinity
    }


def _domains(snapshot: Snapshot, key: str) -> dict[str | None, list[str]]:
    """By their value of the label, the names of nodes."""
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
