"""Which of a node's free chips a pod gets."""

from collections import Counter
from collections.abc import Set
from itertools import groupby
from typing import NamedTuple

from piton.cluster.hardware.kinds import ChipRule, Kind

_Groups = list[list[int]]
"""The free chips of each ring, card or package."""


class Choice(NamedTuple):
    chips: tuple[int, ...]
    cost: int = 0


def choose_chips(kind: Kind, size: int, free: Set[int], *, distributed: bool) -> Choice | None:
    if size not in kind.rules or len(free) < size:
        return None
    ordered = sorted(free)
    groups = [list(chips) for _, chips in groupby(ordered, lambda chip: chip // kind.group_size)]
    match kind.rules[size]:
        case ChipRule.ANY:
            return Choice(tuple(ordered[:size]))
        case ChipRule.ONE_GROUP:
            return _in_one_group(kind, size, groups)
        case ChipRule.WHOLE_GROUPS:
            return _whole_groups(kind, size, groups)
        case ChipRule.DRAIN:
            fewest_free_first = [chip for group in sorted(groups, key=len) for chip in group]
            return Choice(tuple(sorted(fewest_free_first[:size])))
        case ChipRule.HALF_OF_EACH:
            return _half_of_each(kind, size, groups, mirrored=not distributed)


def groups_to_spare(kind: Kind, size: int, free: Set[int]) -> int:
    """How many more groups would suit the pod than it needs. 0 if any chips will do."""
    if kind.rules[size] is ChipRule.ANY:
        return 0
    by_group = Counter(chip // kind.group_size for chip in free)
    suitable = sum(chips >= min(size, kind.group_size) for chips in by_group.values())
    return suitable - max(size // kind.group_size, 1)


def _in_one_group(kind: Kind, size: int, groups: _Groups) -> Choice | None:
    costs = kind.costs.get(size, {})
    choices = (
        Choice(tuple(group[:size]), costs.get(len(group), len(group) - size))
        for group in groups
        if len(group) >= size
    )
    return min(choices, key=lambda choice: choice.cost, default=None)


def _whole_groups(kind: Kind, size: int, groups: _Groups) -> Choice | None:
    whole = [chip for group in groups if len(group) == kind.group_size for chip in group]
    odd = size % kind.group_size
    broken = next((group for group in groups if odd <= len(group) < kind.group_size), [])
    chips = broken[:odd] + whole[: size - len(broken[:odd])]
    breaks_one = bool(odd and not broken)
    return Choice(tuple(sorted(chips)), int(breaks_one)) if len(chips) == size else None


def _half_of_each(kind: Kind, size: int, groups: _Groups, *, mirrored: bool) -> Choice | None:
    if len(groups) != 2:
        return None
    low, high = groups
    if mirrored:
        low = [chip for chip in low if chip + kind.group_size in high]
        high = [chip + kind.group_size for chip in low]
    half, pairs = size // 2, min(len(low), len(high))
    return Choice((*low[:half], *high[:half]), pairs - half) if pairs >= half else None
