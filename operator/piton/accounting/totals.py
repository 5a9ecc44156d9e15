"""Adds what the records have to the daily totals."""

from collections.abc import Iterable, Iterator, Mapping

from piton.accounting.chip_time import added, day_of, midnight_before
from piton.api.accounting import DAY_SECONDS, DailyUsageStatus, JobRecordStatus, UsageRow
from piton.cluster.cache.recent_use import PastUse

# With their names, more would not fit into one object.
_MOST_ROWS = 3000
OTHERS = "(others)"


def with_entries(
    days: Mapping[str, DailyUsageStatus], records: Iterable[tuple[str, JobRecordStatus]], now: float
) -> dict[str, DailyUsageStatus]:
    """The days that change, oldest first. Each record comes with its namespace, and up to `now`."""
    rows: dict[float, dict[tuple[str, str, str], UsageRow]] = {}
    for namespace, record in records:
        for entry in record.entries:
            if (midnight := midnight_before(entry.since)) not in rows:
                old = day.rows if (day := days.get(day_of(midnight))) else ()
                rows[midnight] = {(each.namespace, each.queue, each.resource): each for each in old}
            known, key = rows[midnight], (namespace, entry.queue, record.resource)
            if key not in known and len(known) >= _MOST_ROWS:
                key = OTHERS, OTHERS, record.resource
            row = known.get(key) or UsageRow(namespace=key[0], queue=key[1], resource=key[2])
            known[key] = added(row, entry)
    return {
        day_of(midnight): DailyUsageStatus(
            until=min(midnight + DAY_SECONDS, now), rows=tuple(known[key] for key in sorted(known))
        )
        for midnight, known in sorted(rows.items())
    }


def past_use(days: Iterable[DailyUsageStatus]) -> Iterator[PastUse]:
    for day in days:
        middle = (midnight_before(day.until - 1) + day.until) / 2
        yield from (PastUse(row.queue, row.resource, row.used, middle) for row in day.rows)
