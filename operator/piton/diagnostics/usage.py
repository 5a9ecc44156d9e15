"""`piton usage`: the chip time of each queue or namespace, over whole days in UTC."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple

from piton.accounting.chip_time import added, counted, day_of, midnight_before, steady_span
from piton.api.accounting import DAY_SECONDS, ChipSeconds, JobRecordStatus, UsageRow
from piton.api.base import MicroTime, Wire
from piton.diagnostics.books import VisibleBooks, hours, losses_after
from piton.diagnostics.history import notes_on
from piton.diagnostics.visible_cluster import Answer, VisibleCluster

By = Literal["queue", "namespace"]
_Rows = Iterable[tuple[str, UsageRow]]
"""Each with its day."""


class ChipHours(Wire):
    resource: str
    chip_hours: float
    """Held by bound pods, whatever those did."""
    lost_chip_hours: float
    """Not worked on, because of an incident or a stall."""
    waited_chip_hours: float
    """Asked for by jobs that waited to start."""
    lost_by_cause: dict[str, float]
    """The greatest first."""


class Team(ChipHours):
    name: str
    """Of the queue or the namespace."""


class Day(ChipHours):
    day: str


class Usage(Answer):
    by: By
    namespace: str | None = None
    """The only one that is counted."""
    first_day: str
    """In UTC, and counted whole."""
    read_at: MicroTime
    is_approximate: bool
    """It is worked out from the jobs' records, as the user may not read the totals."""
    teams: tuple[Team, ...]
    """By resource, and then the greatest use first."""
    days: tuple[Day, ...]
    """All the teams together."""


class Question(NamedTuple):
    by: By
    since: float
    namespace: str = ""


def usage_of(visible: VisibleCluster, books: VisibleBooks, question: Question) -> Usage:
    """The records must have been read before the totals, or they may lack what those lack."""
    totals = ((day, row) for day, usage in books.days.items() for row in usage.rows)
    until, now = max(books.totalled_until, midnight_before(question.since)), visible.now
    latest = (
        (day_of(entry.since), added(_empty_row(key.namespace, entry.queue, record), entry))
        for key, record in books.records.items()
        for entry in _up_to(record, until, now).entries
    )
    return _summed(visible, books, question, totals, latest)


def usage_from_records(visible: VisibleCluster, books: VisibleBooks, question: Question) -> Usage:
    rows = (
        row
        for key, record in books.records.items()
        for row in _spread(key.namespace, record, midnight_before(question.since), visible.now)
    )
    usage = _summed(visible, books, question, rows)
    note = (
        f"You may not read the cluster's totals, so this is namespace {question.namespace} alone,"
        " from its jobs' records. It lacks those that have expired, and each job is spread evenly"
        " over its days, in its last queue."
    )
    return usage.changed(is_approximate=True, unseen=(note, *usage.unseen))


def _up_to(record: JobRecordStatus, totalled_until: float, now: float) -> JobRecordStatus:
    lost = losses_after(record, totalled_until, now)
    return counted(record, [steady_span(record, now)], lost, totalled_until, now)


def _empty_row(namespace: str, queue: str, record: JobRecordStatus) -> UsageRow:
    return UsageRow(namespace=namespace, queue=queue, resource=record.resource)


def _spread(namespace: str, record: JobRecordStatus, since: float, now: float) -> _Rows:
    """A record does not say on which days its chip time fell."""
    total, row = _up_to(record, since, now).total, _empty_row(namespace, record.account, record)
    lost = added(record.total, ChipSeconds(lost=losses_after(record, 0, now))).lost
    ended_at = record.counted_until if record.is_closed else now
    started_at = record.started_at or ended_at
    for day, share in _shares(record.created_at, started_at, since):
        yield day, row.changed(waited=total.waited * share)
    for day, share in _shares(started_at, ended_at, since):
        part = {cause: seconds * share for cause, seconds in lost.items()}
        yield day, row.changed(used=total.used * share, lost=part)


def _shares(began_at: float, ended_at: float, since: float) -> Iterator[tuple[str, float]]:
    at, ended_at = max(began_at, since), max(ended_at, began_at + 0.001)
    while at < ended_at:
        until = min(midnight_before(at) + DAY_SECONDS, ended_at)
        yield day_of(at), (until - at) / (ended_at - began_at)
        at = until


def _summed(
    visible: VisibleCluster, books: VisibleBooks, question: Question, *sources: _Rows
) -> Usage:
    first_day = day_of(question.since)
    teams = defaultdict[tuple[str, str], list[UsageRow]](list)
    days = defaultdict[tuple[str, str], list[UsageRow]](list)
    for day, row in (each for rows in sources for each in rows):
        is_asked_for = day >= first_day and question.namespace in ("", row.namespace)
        if is_asked_for and (row.used or row.waited or row.lost):
            teams[getattr(row, question.by), row.resource].append(row)
            days[day, row.resource].append(row)
    summed = (Team(name=name, **_figures(rows)) for (name, _), rows in teams.items())
    return Usage(
        by=question.by,
        namespace=question.namespace or None,
        first_day=first_day,
        read_at=visible.now,
        is_approximate=False,
        teams=tuple(sorted(summed, key=lambda a: (a.resource, -a.chip_hours, a.name))),
        days=tuple(Day(day=key[0], **_figures(days[key])) for key in sorted(days)),
        unseen=visible.uncertainties() + notes_on(visible, books),
    )


def _figures(rows: list[UsageRow]) -> dict[str, Any]:
    lost = defaultdict[str, float](float)
    for row in rows:
        for cause, seconds in row.lost.items():
            lost[cause] += seconds
    causes = sorted(lost, key=lambda cause: (-lost[cause], cause))
    return {
        "resource": rows[0].resource,
        "chip_hours": hours(sum(each.used for each in rows)),
        "lost_chip_hours": hours(sum(lost.values())),
        "waited_chip_hours": hours(sum(each.waited for each in rows)),
        "lost_by_cause": {cause: hours(lost[cause]) for cause in causes if hours(lost[cause])},
    }
