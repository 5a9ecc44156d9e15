"""`piton timeline` for a job that is gone, from its record."""

from piton.api.accounting import Outcome
from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.api.resources import ASCEND_JOB
from piton.cluster.wording import count, first_few
from piton.diagnostics.books import VisibleBooks
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.timeline import Timeline, with_life
from piton.diagnostics.visible_cluster import VisibleCluster

_FROM_RECORD = (
    "The job is gone, so this is from its record. That has no evidence of crashes and hangs,"
    " such as logs and exit codes, and its messages are shortened."
)
_STILL_OPEN = "The operator has not noted when it was deleted, so its times run on to now."


def past_timeline(
    visible: VisibleCluster, books: VisibleBooks, *, ascend_job: bool | None = None
) -> Timeline | None:
    """Of the latest record. The books have only those of one name."""
    found = [
        (Key(key.namespace, record.job), record)
        for key, record in books.records.items()
        if ascend_job in (None, record.kind == ASCEND_JOB.kind)
    ]
    if not found:
        return None
    key, record = max(found, key=lambda each: (each[1].created_at, each[1].counted_until))
    if len(namespaces := sorted({each.namespace for each, _ in found})) > 1:
        where = first_few(namespaces)
        raise NoAnswerError(f"there was a job {key.name} in {where}. Choose one with -n")
    notes = [_FROM_RECORD] if record.outcome else [_FROM_RECORD, _STILL_OPEN]
    if earlier := len(found) - 1:
        listing = f"piton history -n {key.namespace}"
        notes.append(f"This name has {count(earlier, 'earlier record')}. See: {listing}")
    timeline = Timeline(
        job=str(key),
        state=record.outcome or Outcome.DELETED,
        attempt=record.attempt,
        began_at=record.created_at,
        ended_at=max(record.ended_at or visible.now, record.created_at),
        outcome=(record.outcome and record.message) or "It is gone.",
        unseen=(*notes, *visible.uncertainties(), *books.notes()),
    )
    status = GangStatus(attempt=record.attempt, incidents=record.incidents, logbook=record.logbook)
    return with_life(timeline, status)
