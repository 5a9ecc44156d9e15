"""Small pieces of the messages that people read in `kubectl describe`."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from itertools import islice, pairwise

from piton.api.quantity import tidy

NAMED = 3
NEAR_KEY = 0.88
"""How alike a key must be to count as a typo. High, as a job carries other tools' keys too."""
MOST_HINTS = 64
"""How many keys or values of one field are checked for typos, as each check is slow."""
_QUOTED_LENGTH = 64
_LONGEST_WORD = 80
_MOST_CANDIDATES = 64
_MOST_CHOICES = 24


def count(number: float, noun: str) -> str:
    return f"{tidy(number)} {noun}" + ("" if number == 1 else "s")


def first_few(
    items: Iterable[str], separator: str = ", ", limit: int = NAMED, total: int = 0
) -> str:
    """List a few items and count the rest, so that a message stays short on a large cluster."""
    listed = list(items)
    more = max(total, len(listed)) - limit
    rest = f" and {more} more" if more > 0 else ""
    return separator.join(listed[:limit]) + rest


def either(items: Iterable[object]) -> str:
    *others, last = map(str, items)
    return f"{', '.join(others)} or {last}" if others else last


def quoted(text: str) -> str:
    return '"' + text[:_QUOTED_LENGTH] + ("..." if len(text) > _QUOTED_LENGTH else "") + '"'


def nearest(given: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    """The known value that is most like the given one, ignoring case."""
    if len(word := given.lower()) > _LONGEST_WORD:
        return None
    by_lower = {value.lower(): value for value in known if len(value) <= _LONGEST_WORD}
    candidates = list(by_lower)
    if len(candidates) > _MOST_CANDIDATES:
        # A quick sieve: the values that share the most pairs of letters with the word.
        pairs = set(pairwise(word))
        candidates.sort(key=lambda each: len(pairs.symmetric_difference(pairwise(each))))
    close = get_close_matches(word, candidates[:_MOST_CANDIDATES], n=1, cutoff=likeness)
    return by_lower[close[0]] if close else None


def choose_from(given: str, legal: Collection[str]) -> str:
    """The fix for a wrong value: the legal ones, and the nearest if one is close."""
    hint = f" Did you mean {meant}?" if (meant := nearest(given, legal)) else ""
    more = [f"one of {len(legal) - _MOST_CHOICES} more"] if len(legal) > _MOST_CHOICES else []
    return f"Use {either([*islice(legal, _MOST_CHOICES), *more])}.{hint}"
