"""Which records and totals are too old, or too many."""

import heapq
from collections.abc import Iterable, Iterator, Sequence

from piton.accounting.chip_time import day_of
from piton.api.accounting import DAY_SECONDS
from piton.api.base import Key
from piton.api.settings import Settings


def surplus_records(earliest_first: Sequence[Key], most: int) -> Iterator[Key]:
    """One namespace's flood of jobs pushes out only its own records."""
    kept = dict[str, list[Key]]()
    for key in reversed(earliest_first):
        kept.setdefault(key.namespace, []).append(key)
    fullest = sorted((-len(keys), namespace) for namespace, keys in kept.items())
    for _ in range(len(earliest_first) - most):
        size, namespace = fullest[0]
        heapq.heapreplace(fullest, (size + 1, namespace))
        yield kept[namespace].pop()


def expired_days(days: Iterable[str], settings: Settings, now: float) -> list[str]:
    return [day for day in days if day <= day_of(max(now - settings.usage_days * DAY_SECONDS, 0))]
