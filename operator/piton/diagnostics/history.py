"""`piton history`: the jobs that have run or waited, from their records."""

from collections.abc import Iterator
from typing import NamedTuple

from piton.accounting import job_records
from piton.api.accounting import JobRecordStatus
from piton.api.base import Key, MicroTime, Wire
from piton.api.gang import Incident, chips_in
from piton.api.quantity import Amount
from piton.diagnostics.books import VisibleBooks, hours, losses_after
from piton.diagnostics.visible_cluster import JOB_KINDS, Answer, VisibleCluster

_TURNED_OFF = "No new records are kept, as the setting historyDays is 0."


class PastIncident(Wire):
    cause: str
    detected_at: MicroTime
    nodes: tuple[str, ...] = ()


class PastJob(Wire):
    namespace: str
    name: str
    kind: str
    queue: str
    state: str
    """The outcome, or else the Gang's phase."""
    outcome: str | None = None
    """Succeeded, Failed or Deleted."""
    reason: str
    message: str
    resource: str
    pods: int
    chips: Amount
    nodes: tuple[str, ...]
    created_at: MicroTime
    started_at: MicroTime | None = None
    ended_at: MicroTime | None = None
    chip_hours: float | None = None
    """This and the next two are left out for a job that has no record."""
    lost_chip_hours: float | None = None
    waited_chip_hours: float | None = None
    incident_count: int
    incidents: tuple[PastIncident, ...]
    """The most recent incidents only."""


class History(Answer):
    read_at: MicroTime
    jobs: tuple[PastJob, ...]
    """In the order of their creation."""


class Choice(NamedTuple):
    """Which jobs to list. An empty value means any."""

    namespace: str = ""
    queue: str = ""
    node: str = ""
    since: float = 0

    def takes(self, namespace: str, record: JobRecordStatus) -> bool:
        # The pods of a failed job may hold chips long after its end.
        ended_at = max(record.ended_at or 0, record.counted_until)
        return (
            self.namespace in ("", namespace)
            and self.queue in ("", record.queue)
            and (not self.node or self.node in record.nodes)
            and (not record.is_closed or ended_at >= self.since)
        )


def history_of(visible: VisibleCluster, books: VisibleBooks, choice: Choice) -> History:
    now, stored = visible.now, books.records.items()
    jobs = [
        _past_job(key.namespace, _current(visible, key.namespace, record), _figures(record, now))
        for key, record in stored
        if choice.takes(key.namespace, record)
    ]
    jobs += [_past_job(*each, {}) for each in _unrecorded(visible, books) if choice.takes(*each)]
    jobs.sort(key=lambda each: (each.created_at, each.namespace, each.name))
    hidden = (
        kind
        for kind, gap in visible.gaps.items()
        if kind in JOB_KINDS and not (gap.namespace and gap.namespace == choice.namespace)
    )
    unseen = visible.unseen(hidden) + notes_on(visible, books)
    return History(read_at=now, jobs=tuple(jobs), unseen=unseen)


def notes_on(visible: VisibleCluster, books: VisibleBooks) -> tuple[str, ...]:
    return books.notes() + (() if visible.cache.settings.history_days else (_TURNED_OFF,))


def _current(visible: VisibleCluster, namespace: str, record: JobRecordStatus) -> JobRecordStatus:
    """A record is not written for a new phase alone."""
    gang = None if record.outcome else visible.cache.gangs.get(Key(namespace, record.gang))
    if not gang or gang.meta.uid != record.gang_uid:
        return record
    status = gang.status
    return record.changed(state=status.phase.value, reason=status.reason, message=status.message)


def _unrecorded(
    visible: VisibleCluster, books: VisibleBooks
) -> Iterator[tuple[str, JobRecordStatus]]:
    """What the Gang says of each job that has no record."""
    cache, recorded = visible.cache, {each.gang_uid for each in books.records.values()}
    for gang in (each for each in cache.gangs if each.meta.uid not in recorded):
        record, seats = job_records.opened(cache, gang, 0, visible.now), gang.status.seats
        record = job_records.updated(cache, gang.meta.key, record, visible.now, None, visible.now)
        seated = record.changed(
            pods=len(seats),
            chips=chips_in(seats),
            nodes=tuple(sorted({each.node for each in seats})),
            counted_until=record.created_at,
        )
        yield gang.meta.namespace, seated


def _figures(record: JobRecordStatus, now: float) -> dict[str, float]:
    total, seconds = record.total, max(now - record.counted_until, 0)
    lost = sum(total.lost.values()) + sum(losses_after(record, 0, now).values())
    return {
        "chip_hours": hours(total.used + record.chips_held * seconds),
        "lost_chip_hours": hours(lost),
        "waited_chip_hours": hours(total.waited + record.chips_awaited * seconds),
    }


def _past_job(namespace: str, record: JobRecordStatus, figures: dict[str, float]) -> PastJob:
    return PastJob(
        namespace=namespace,
        name=record.job,
        kind=record.kind,
        queue=record.queue,
        state=record.outcome or record.state,
        outcome=record.outcome,
        reason=record.reason,
        message=record.message,
        resource=record.resource,
        pods=record.pods,
        chips=record.chips,
        nodes=record.nodes,
        created_at=record.created_at,
        started_at=record.started_at,
        ended_at=record.ended_at,
        incident_count=record.incidents[-1].number if record.incidents else 0,
        incidents=tuple(map(_past_incident, record.incidents)),
        **figures,
    )


def _past_incident(incident: Incident) -> PastIncident:
    nodes = [incident.node] if incident.node else sorted({each.node for each in incident.pods})
    return PastIncident(cause=incident.cause, detected_at=incident.detected_at, nodes=tuple(nodes))
