"""Finds a small subset that passes a test, in few tries, as each try is expensive."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

_T = TypeVar("_T", bound=Hashable)


def fewest_of(options: list[_T], suffices: Callable[[Sequence[_T]], object]) -> list[_T] | None:
    """Takes options in order until they suffice, then puts back each that is not needed."""
    if not suffices(options):
        return None
    enough = bisect_left(range(len(options)), True, key=lambda n: bool(suffices(options[:n])))
    return _needed(options[:enough], options[:enough], suffices)


def _needed(
    chosen: list[_T], doubtful: Sequence[_T], suffices: Callable[[Sequence[_T]], object]
) -> list[_T]:
    """Put options back from the last. Halving gives the same as one by one, in far fewer tries."""
    spared = set(doubtful)
    if suffices(rest := [each for each in chosen if each not in spared]):
        return rest
    if len(doubtful) <= 1:
        return chosen
    middle = len(doubtful) // 2
    return _needed(_needed(chosen, doubtful[middle:], suffices), doubtful[:middle], suffices)
