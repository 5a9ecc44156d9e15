"""Which of many affinity terms select a pod, found in one step."""

from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache

from piton.api.base import Key
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.matcher import Matcher
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodTerm
from piton.cluster.objects.selectors import Requirement, Selector


class PodTerms:
    def __init__(self, terms: Iterable[PodTerm]) -> None:
        rules = [(term, rule) for term in terms for rule in _rules(term)]
        self.terms = [term for term, _ in rules]
        """The term of each of the matcher's rules."""
        self._matcher = Matcher(rule for _, rule in rules)
        self._selects_namespaces = any(term.namespace_selector for term in self.terms)

    @cached_property
    def label_keys(self) -> frozenset[str]:
        return frozenset(each.key for term in self.terms for each in term.selector or ())

    @cached_property
    def by_topology_key(self) -> dict[str, int]:
        """The mask of the terms that have each key."""
        numbers: dict[str, list[int]] = {}
        for number, term in enumerate(self.terms):
            numbers.setdefault(term.topology_key, []).append(number)
        return {key: self._matcher.mask_of(each) for key, each in numbers.items()}

    def selecting(self, cache: ClusterCache, pod: Pod) -> int:
        """A mask of the terms that select the pod."""
        name = pod.meta.namespace
        namespace = cache.namespaces.get(Key("", name)) if self._selects_namespaces else None
        namespace_labels = namespace.meta.labels if namespace else {}
        return self._matcher.matching(pod.meta.labels, {"name": name}, namespace_labels)

    def terms_in(self, mask: int) -> set[PodTerm]:
        return {self.terms[number] for number in self._matcher.numbers_in(mask)}

    def topology_keys(self, cache: ClusterCache, pod: Pod) -> set[str]:
        """The keys of the terms that select the pod."""
        if not (met := self.selecting(cache, pod)):
            return set()
        return {key for key, mask in self.by_topology_key.items() if met & mask}


@lru_cache(maxsize=4096)
def pod_terms(terms: frozenset[PodTerm]) -> PodTerms:
    return PodTerms(terms)


def _rules(term: PodTerm) -> Iterator[tuple[Selector, Selector, Selector]]:
    """A term selects by the pod's labels, and by either its namespace's name or labels."""
    if term.selector is not None and term.namespaces:
        yield term.selector, (Requirement("name", "In", term.namespaces),), ()
    if term.selector is not None and term.namespace_selector is not None:
        yield term.selector, (), term.namespace_selector
