"""HyperNodes, and the tree of network domains that they make of the nodes."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple, Self

import re2
from pydantic import ValidationError

from piton.api.base import Json, ObjectMeta, first_problem
from piton.api.topology import HyperNodeSpec, MemberSelector
from piton.cluster.objects.matcher import Matcher
from piton.cluster.objects.records import meta_of
from piton.cluster.objects.selectors import Labels, from_label_selector
from piton.cluster.wording import first_few, quoted

_LONGEST_PATTERN = 1024
_PATTERNS_IN_A_SET = 256
# RE2 is Go's syntax, which Volcano uses, and its time is linear whatever the pattern.
_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_ONE_PATTERN = re2.Options()
_ONE_PATTERN.log_errors, _ONE_PATTERN.max_mem = False, _OPTIONS.max_mem // _PATTERNS_IN_A_SET


@dataclass(frozen=True)
class HyperNode:
    meta: ObjectMeta
    spec: HyperNodeSpec | None
    problem: str
    """Why it is left out of the tree."""

    @classmethod
    def parse(cls, raw: Json) -> Self:
        try:
            spec = HyperNodeSpec.model_validate(raw.get("spec") or {})
        except ValidationError as error:
            return cls(meta_of(raw), None, first_problem(error, "spec"))
        problems = (_pattern_problem(n, each.selector) for n, each in enumerate(spec.members))
        return cls(meta_of(raw), spec, next(filter(None, problems), ""))

    def selectors(self, kind: str) -> Iterator[MemberSelector]:
        members = self.spec.members if self.spec and not self.problem else ()
        return (each.selector for each in members if each.type == kind)


def _pattern_problem(number: int, selector: MemberSelector) -> str:
    if not selector.regex_match:
        return ""
    pattern, field = selector.regex_match.pattern, f"spec.members[{number}].selector.regexMatch"
    if len(pattern) > _LONGEST_PATTERN:
        return f"{field} has over {_LONGEST_PATTERN} characters"
    try:
        re2.compile(pattern, _ONE_PATTERN)
    except re2.error:
        return f"{field} {quoted(pattern)} is no regular expression of RE2, or is too complex"
    return ""


class Domain(NamedTuple):
    tier: int
    name: str
    """Empty for the whole cluster, which is the tier above the highest."""
    nodes: frozenset[str]


class HyperTree:
    def __init__(self, hyper_nodes: Collection[HyperNode], nodes: Mapping[str, Labels]) -> None:
        specs = {each.meta.name: each.spec for each in hyper_nodes if each.spec}
        self.problems = {each.meta.name: each.problem for each in hyper_nodes if each.problem}
        """By HyperNode. One that has any is no domain, and adds no nodes to those above it."""
        own = _members(hyper_nodes, "Node", nodes)
        labels = {each.meta.name: each.meta.labels for each in hyper_nodes}
        children = _members(hyper_nodes, "HyperNode", labels)
        under: dict[str, frozenset[str]] = {}
        for name in self._children_first(children):
            below = (under[child] for child in children[name] if child in under)
            if name not in self.problems:
                under[name] = frozenset(own[name]).union(*below)
        top = max((spec.tier for spec in specs.values()), default=0) + 1
        real = (Domain(specs[name].tier, name, members) for name, members in under.items())
        self.domains = [*sorted(real), Domain(top, "", frozenset(nodes))]
        """The lowest tier first."""
        self.tiers = {spec.tier_name: spec.tier for spec in specs.values() if spec.tier_name}

    def _children_first(self, children: dict[str, set[str]]) -> list[str]:
        """What can be reached neither from the leaves nor from the roots is in a loop."""
        below = _clear_of_loops(children)
        parents: dict[str, set[str]] = {name: set() for name in children.keys() - below}
        for name in parents:
            for child in children[name] & parents.keys():
                parents[child].add(name)
        above = _clear_of_loops(parents)
        looped = parents.keys() - above
        for name in looped:
            loop = first_few(sorted({name} | children[name] & looped))
            self.problems[name] = f"spec.members makes a loop of HyperNodes {loop}"
        return [*below, *reversed(above)]


def _clear_of_loops(graph: Mapping[str, set[str]]) -> list[str]:
    sorter, order = TopologicalSorter(graph), list[str]()
    with suppress(CycleError):
        sorter.prepare()
    while ready := sorter.get_ready():
        order += ready
        sorter.done(*ready)
    return order


def _members(
    hyper_nodes: Iterable[HyperNode], kind: str, known: Mapping[str, Labels]
) -> dict[str, set[str]]:
    """By HyperNode, the names of the known objects of that kind that it selects."""
    members: dict[str, set[str]] = {}
    patterns, by_labels = [], []
    for each in hyper_nodes:
        own = members[each.meta.name] = set()
        for selector in each.selectors(kind):
            if selector.exact_match and selector.exact_match.name in known:
                own.add(selector.exact_match.name)
            if selector.regex_match:
                patterns.append((own, selector.regex_match.pattern))
            if (labels := from_label_selector(selector.label_match)) is not None:
                by_labels.append((own, labels))
    for start in range(0, len(patterns), _PATTERNS_IN_A_SET):
        _add_by_pattern(patterns[start : start + _PATTERNS_IN_A_SET], known)
    matcher = Matcher((labels,) for _, labels in by_labels)
    for name, written in known.items() if by_labels else ():
        for number in matcher.numbers_in(matcher.matching(written)):
            by_labels[number][0].add(name)
    return members


def _add_by_pattern(patterns: Sequence[tuple[set[str], str]], names: Collection[str]) -> None:
    every = re2.Set.SearchSet(_OPTIONS)
    for _, pattern in patterns:
        every.Add(pattern)
    try:
        every.Compile()
    except re2.error:
        # Each compiles alone, but together they can need too much memory.
        for part in (patterns[::2], patterns[1::2]) if len(patterns) > 1 else ():
            _add_by_pattern(part, names)
        return
    for name in names:
        for number in every.Match(name) or ():
            patterns[number][0].add(name)
