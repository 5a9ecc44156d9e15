"""Prints `piton history`, as a table or as the rows of a CSV file."""

from collections.abc import Iterator

from piton.api.accounting import Outcome
from piton.api.base import format_time
from piton.cli.terminal import Cell, CsvRow, Painted, Screen
from piton.cli.text.formats import chip_hours, duration, folded, moment
from piton.diagnostics.history import History, PastJob

_HEADER = ("JOB", "QUEUE", "STATE", "CHIPS", "CREATED (UTC)", "ELAPSED", "USED", "LOST")
_WIDE_HEADER = ("WAITED", "KIND", "RESOURCE", "NODES", "INCIDENTS", "MESSAGE")
_COLOURS: dict[str, str] = {Outcome.SUCCEEDED: "green", Outcome.FAILED: "red"}
_TIMES = ("created_at", "started_at", "ended_at")
_PLAIN_COLUMNS = (
    *("namespace", "name", "kind", "queue", "state", "reason", "resource", "pods", "chips"),
    *("chip_hours", "lost_chip_hours", "waited_chip_hours", "incident_count"),
)


def show(screen: Screen, history: History) -> None:
    if history.jobs:
        rows = [list(_cells(job, history.read_at, wide=screen.wide)) for job in history.jobs]
        screen.table(rows, header=_HEADER + _WIDE_HEADER if screen.wide else _HEADER)
        screen.gap()
        screen.say("ELAPSED is from the first start. USED and LOST are chip-hours.")
    else:
        screen.say("No jobs were found. Without -A, only one namespace is searched.")
    screen.notes(history.unseen)


def _cells(job: PastJob, now: float, *, wide: bool) -> Iterator[Cell]:
    yield f"{job.namespace}/{job.name}"
    yield job.queue or "-"
    yield Painted(job.state, _COLOURS.get(job.state))
    yield str(job.chips or "-")
    yield moment(job.created_at)[: None if wide else -3]
    yield duration((job.ended_at or now) - job.started_at) if job.started_at else "-"
    for hours in (job.chip_hours, job.lost_chip_hours, *[job.waited_chip_hours] * wide):
        # A plain string in the last column would wrap onto a line of its own.
        yield Painted("-" if hours is None else chip_hours(hours))
    if wide:
        texts = job.kind, job.resource, ",".join(folded(job.nodes)), _incidents(job), job.message
        yield from (each or "-" for each in texts)


def _incidents(job: PastJob) -> str:
    return ", ".join(" on ".join((each.cause, *each.nodes[:1])) for each in job.incidents)


def as_rows(history: History) -> Iterator[CsvRow]:
    yield (*_PLAIN_COLUMNS, *_TIMES, "nodes", "incidents", "message")
    for job in history.jobs:
        values = (getattr(job, each) for each in _PLAIN_COLUMNS)
        times = (format_time(at) if (at := getattr(job, each)) else None for each in _TIMES)
        yield (*values, *times, " ".join(job.nodes), _incidents(job), job.message)
