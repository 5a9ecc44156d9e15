"""Which of a node's free chips a pod gets."""

from collections.abc import Set
from itertools import groupby
from typing import NamedTuple

from piton.model.kinds import Kind, Rule


class Choice(NamedTuple):
    chips: tuple[int, ...]
    cost: int = 0


def choose_chips(kind: Kind, size: int, free: Set[int]) -> Choice | None:
    if size not in kind.rules or len(free) < size:
        return None
    ordered = sorted(free)
    groups = [list(chips) for _, chips in groupby(ordered, lambda chip: chip // kind.group_size)]
    match kind.rules[size]:
        case Rule.ANY:
            return Choice(tuple(ordered[:size]))
        case Rule.ONE_GROUP:
            costs = kind.costs.get(size, {})
            choices = (
                Choice(tuple(group[:size]), costs.get(len(group), len(group) - size))
                for group in groups
                if len(group) >= size
            )
            return min(choices, key=lambda choice: choice.cost, default=None)
        case Rule.WHOLE_GROUPS:
            whole = [chip for group in groups if len(group) == kind.group_size for chip in group]
            return Choice(tuple(whole[:size])) if len(whole) >= size else None
