"""Matches labels against many selectors at once, in time that does not grow with their number.

Each requirement is one bit of a long integer, and a label flips the bits that it changes. A rule's
bits are neighbours, with a spare bit above them. Adding 1 to the lowest carries into the spare bit
only if all are set, so one addition tests every rule.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from functools import cached_property
from itertools import accumulate
from operator import xor

from piton.cluster.objects.selectors import Labels, Requirement, Selector, integer


def common_keys(keys: Set[str], labels: Labels) -> list[str]:
    """Either may be long, so this goes through the shorter."""
    shorter, longer = (keys, labels) if len(keys) < len(labels) else (labels, keys)
    return [key for key in shorter if key in longer]


def _mask(bits: Iterable[int]) -> int:
    return sum(1 << bit for bit in bits)


class _OneKey:
    """The requirements on one label key. Masks are made only for the labels that turn up."""

    def __init__(self) -> None:
        self.by_any_value: list[int] = []
        self.by_value: dict[str, list[int]] = {}
        self.by_any_number: list[int] = []
        self.above: list[tuple[int, int]] = []
        """A bound, and the bit that a larger number flips."""
        self._masks: dict[str | None, int] = {}

    def add(self, requirement: Requirement, bit: int) -> None:
        if requirement.operator in ("In", "NotIn"):
            for value in requirement.values:
                self.by_value.setdefault(value, []).append(bit)
        elif requirement.operator in ("Exists", "DoesNotExist"):
            self.by_any_value.append(bit)
        elif (bound := integer(requirement.only_value)) is not None:
            is_less = requirement.operator == "Lt"
            self.by_any_number += [bit] if is_less else []
            self.above.append((bound - is_less, bit))

    def flips(self, value: str) -> int:
        listed = value if value in self.by_value else None
        if listed not in self._masks:
            self._masks[listed] = _mask([*self.by_any_value, *self.by_value.get(value, ())])
        if self.above and (number := integer(value)) is not None:
            bounds, masks = self._steps
            return self._masks[listed] ^ masks[bisect_left(bounds, number)]
        return self._masks[listed]

    @cached_property
    def _steps(self) -> tuple[list[int], list[int]]:
        steps = sorted(self.above)
        masks = accumulate((1 << bit for _, bit in steps), xor, initial=_mask(self.by_any_number))
        return [bound for bound, _ in steps], list(masks)


class Matcher:
    """A rule has a selector for each source of labels, such as a node's labels and its fields."""

    def __init__(self, rules: Iterable[tuple[Selector, ...]]) -> None:
        self._sources: dict[int, dict[str, _OneKey]] = defaultdict(lambda: defaultdict(_OneKey))
        self._spare_bits: list[int] = []
        lowest, met_by_absence, bit = [], [], 0
        for rule in rules:
            lowest.append(bit)
            for source, selector in enumerate(rule):
                for requirement in selector:
                    self._sources[source][requirement.key].add(requirement, bit)
                    if requirement.operator in ("NotIn", "DoesNotExist"):
                        met_by_absence.append(bit)
                    bit += 1
            self._spare_bits.append(bit)
            bit += 1
        self._lowest, self._without_labels = _mask(lowest), _mask(met_by_absence)
        self._every_rule = _mask(self._spare_bits)

    def matching(self, *sources: Labels) -> int:
        """A mask of the rules that the labels meet."""
        met = self._without_labels
        for source, by_key in self._sources.items():
            labels = sources[source]
            for key in by_key if len(by_key) < len(labels) else labels:
                if key in by_key and key in labels:
                    met ^= by_key[key].flips(labels[key])
        return (met + self._lowest) & self._every_rule

    def mask_of(self, numbers: Iterable[int]) -> int:
        """Rules are numbered from 0, in the order given."""
        return _mask(map(self._spare_bits.__getitem__, numbers))

    def numbers_in(self, mask: int) -> Iterator[int]:
        while mask:
            bit = mask.bit_length() - 1
            mask ^= 1 << bit
            yield bisect_left(self._spare_bits, bit)
