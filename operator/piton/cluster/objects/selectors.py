"""Label selectors, in a form that can be hashed and matched quickly."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from piton.api import core
from piton.cluster.wording import first_few

Labels = Mapping[str, str]

# Python's int() would also take "1_0", which is a legal label value.
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_VALUES_SHOWN = 8
_T = TypeVar("_T")
_SETS_BY_HASH = WeakValueDictionary[int, frozenset[Any]]()


def shared_set(items: Iterable[_T]) -> frozenset[_T]:
    """Equal sets become one object, which takes one step to hash or compare, however long."""
    new = frozenset(items)
    known = _SETS_BY_HASH.setdefault(hash(new), new)
    return known if known == new else new


def integer(text: str | None) -> int | None:
    return int(text) if text and _INTEGER.fullmatch(text) else None


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str] = frozenset()

    @property
    def only_value(self) -> str | None:
        return min(self.values) if len(self.values) == 1 else None

    def matches(self, labels: Labels) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        number, bound = integer(value), integer(self.only_value)
        if number is None or bound is None:
            return False
        return number > bound if self.operator == "Gt" else number < bound

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.only_value}"
        values = f" ({first_few(sorted(self.values), limit=_VALUES_SHOWN)})" if self.values else ""
        return f"{self.key} {self.operator}{values}"


Selector = tuple[Requirement, ...]


def matches(selector: Selector, labels: Labels) -> bool:
    return not selector or all(requirement.matches(labels) for requirement in selector)


def one_of(key: str, values: Iterable[str]) -> Requirement:
    return Requirement(key, "In", frozenset(values))


def from_labels(labels: Labels) -> Selector:
    return tuple(one_of(key, [value]) for key, value in sorted(labels.items()))


def from_expressions(expressions: tuple[core.Requirement, ...]) -> Selector:
    return tuple(Requirement(e.key, e.operator, _values(e.values)) for e in expressions)


def _values(written: tuple[str, ...]) -> frozenset[str]:
    return shared_set(written) if len(written) > 1 else frozenset(written)


def from_label_selector(selector: core.LabelSelector | None) -> Selector | None:
    """An absent selector matches nothing, and an empty one everything."""
    if selector is None:
        return None
    return from_labels(selector.match_labels) + from_expressions(selector.match_expressions)
