"""Label selectors, in a form that can be hashed and matched quickly."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from piton.api import core

Labels = Mapping[str, str]

# Python's int() would also take "1_0", which is a legal label value.
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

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
        texts = (value or "", *self.values)
        if len(texts) != 2 or not all(map(_INTEGER.fullmatch, texts)):
            return False
        number, bound = map(int, texts)
        return number > bound if self.operator == "Gt" else number < bound

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        values = f" ({', '.join(self.values)})" if self.values else ""
        return f"{self.key} {self.operator}{values}"


Selector = tuple[Requirement, ...]


def matches(selector: Selector, labels: Labels) -> bool:
    return not selector or all(requirement.matches(labels) for requirement in selector)


def from_labels(labels: Labels) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def from_expressions(expressions: tuple[core.Requirement, ...]) -> Selector:
    return tuple(Requirement(each.key, each.operator, each.values) for each in expressions)


def from_label_selector(selector: core.LabelSelector | None) -> Selector | None:
    """An absent selector matches nothing, and an empty one everything."""
    if selector is None:
        return None
    return from_labels(selector.match_labels) + from_expressions(selector.match_expressions)
