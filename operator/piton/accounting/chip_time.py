"""The arithmetic of chip time: adding it to a record, and splitting it at midnight UTC."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeVar

from piton.api.accounting import DAY_SECONDS, ChipSeconds, Entry, JobRecordStatus
from piton.api.base import format_time

_Sum = TypeVar("_Sum", bound=ChipSeconds)


class Span(NamedTuple):
    began_at: float
    ended_at: float
    held: float
    awaited: float = 0

    def after(self, moment: float) -> float:
        """Its seconds after that moment."""
        return max(self.ended_at - max(self.began_at, moment), 0)


def midnight_before(moment: float) -> float:
    return moment // DAY_SECONDS * DAY_SECONDS


def day_of(moment: float) -> str:
    return format_time(moment)[:10]


def added(total: _Sum, more: ChipSeconds) -> _Sum:
    lost = Counter(total.lost)
    lost.update(more.lost)
    return total.changed(
        used=round(total.used + more.used, 3),
        waited=round(total.waited + more.waited, 3),
        lost={cause: round(seconds, 3) for cause, seconds in sorted(lost.items()) if seconds},
    )


def steady_span(record: JobRecordStatus, now: float) -> Span:
    began_at = record.counted_until
    return Span(began_at, max(now, began_at), record.chips_held, record.chips_awaited)


def counted(
    record: JobRecordStatus,
    spans: Iterable[Span],
    lost: Mapping[str, float],
    totalled_until: float,
    now: float,
) -> JobRecordStatus:
    """The record with this chip time added. A loss belongs to the day on which it is noted."""
    total = added(record.total, ChipSeconds(lost=dict(lost)))
    entries = {(e.since, e.queue): e for e in record.entries if e.since >= totalled_until}
    since = max(midnight_before(now), totalled_until)
    news = [Entry(since=since, queue=record.account, lost=dict(lost))] if lost else []
    for span in spans:
        total = added(total, _chip_seconds(span, span.after(0)))
        news += _by_day(span, record.account, totalled_until)
    for new in news:
        old = entries.get((new.since, new.queue))
        entries[new.since, new.queue] = added(old, new) if old else new
    until = max(now, record.counted_until)
    return record.changed(total=total, entries=tuple(entries.values()), counted_until=until)


def brought_up_to(record: JobRecordStatus, totalled_until: float, now: float) -> JobRecordStatus:
    """As it would be if nothing had changed. Its entries are then all that the totals lack."""
    return counted(record, [steady_span(record, now)], {}, totalled_until, now)


def _chip_seconds(span: Span, seconds: float) -> ChipSeconds:
    used, waited = round(span.held * seconds, 3), round(span.awaited * seconds, 3)
    return ChipSeconds(used=used, waited=waited)


def _by_day(span: Span, queue: str, totalled_until: float) -> Iterator[Entry]:
    at = max(span.began_at, totalled_until)
    while at < span.ended_at and (span.held or span.awaited):
        midnight = midnight_before(at)
        until = min(midnight + DAY_SECONDS, span.ended_at)
        entry = Entry(since=max(midnight, totalled_until), queue=queue)
        yield added(entry, _chip_seconds(span, until - at))
        at = until
