"""`piton timeline`: how a job has spent its time, and what each incident cost."""

from collections.abc import Iterator, Mapping
from enum import StrEnum
from itertools import groupby, pairwise

from piton.api.base import MicroTime, Wire
from piton.api.causes import CAUSES, Cause
from piton.api.evidence import stored_in
from piton.api.gang import GangStatus, Incident, Logbook, Phase, Remedy
from piton.diagnostics.evidence import Traces, traces_of
from piton.diagnostics.visible_cluster import JOB_KINDS, Answer, Subject, VisibleCluster
from piton.recovery.incidents import closed
from piton.status.logbook import halts, with_totals

_HOUR = 3600


class Doing(StrEnum):
    WAITING = "waiting"
    """Waiting for its first start, or for a later one that no incident caused."""
    RUNNING = "running"
    STALLED = "stalled"
    """Holding its chips while hung, or while a pod has failed, keeps crashing or is on a dead
    node."""
    STOPPING = "stopping"
    """From the detection until the old pods are gone."""
    PLACING = "placing"
    """Until the new pods are bound. That includes any wait for room."""
    STARTING = "starting"
    """Until they run."""
    SUSPENDED = "suspended"
    FORGOTTEN = "forgotten"
    """The Gang keeps only totals of this."""


_RECOVERY = (Doing.STOPPING, Doing.PLACING, Doing.STARTING)


class Span(Wire):
    doing: Doing
    began_at: MicroTime
    ended_at: MicroTime
    attempt: int | None = None
    why: str | None = None
    """The cause of a stall."""
    evidence: Traces | None = None
    """Of a hang that was only warned of."""

    @property
    def seconds(self) -> float:
        return self.ended_at - self.began_at


class IncidentCost(Wire):
    number: int
    attempt: int
    cause: str
    action: Remedy
    message: str
    node: str | None = None
    chip: str | None = None
    code: str | None = None
    detected_at: MicroTime
    seconds: dict[Doing, float]
    """The length of each phase of the recovery that has begun."""
    is_over: bool
    chip_hours_lost: float
    evidence: Traces | None = None


class Timeline(Answer):
    job: str
    state: str
    attempt: int | None = None
    began_at: MicroTime
    ended_at: MicroTime
    """When the job ended, or else now."""
    spans: tuple[Span, ...] = ()
    incidents: tuple[IncidentCost, ...] = ()
    """The most recent incidents only."""
    incident_count: int = 0
    chip_hours_lost: float | None = None
    first_wait_seconds: float | None = None
    running_seconds: float | None = None
    running_share: float | None = None
    """The time spent running, out of the time since it first ran, less any suspension."""
    outcome: str | None = None
    warnings: tuple[str, ...] = ()
    """What is wrong with the job now."""


def timeline_of(visible: VisibleCluster, subject: Subject) -> Timeline:
    job, gang, status = subject.job, subject.gang, subject.status
    last = job.status.conditions[-1] if job and job.status.conditions else None
    began_at = min(each.meta.creation_timestamp for each in (job, gang) if each)
    over_at = status.since if status.is_over else job and job.status.completion_time
    # Our clock may be behind the operator's.
    ended_at = max(over_at or visible.now, began_at, *_latest_times(status))
    namespace = subject.key.namespace
    timeline = Timeline(
        job=str(subject.key),
        state=last.type if last else status.phase,
        attempt=status.attempt if gang else None,
        began_at=began_at,
        ended_at=ended_at,
        outcome=(last.message if last else status.message) if over_at else None,
        unseen=visible.unseen(kind for kind in JOB_KINDS if not visible.sees_in(namespace, kind)),
    )
    if not gang:
        return timeline
    if status.adopted:
        adopted = "It ran before Piton came, and nothing is known of that time."
        timeline = timeline.changed(unseen=(*timeline.unseen, adopted))
    problems = () if over_at else (status.unhandled_fault, status.stall, subject.hang)
    warnings = tuple(each.message for each in problems if each)
    return with_life(timeline.changed(warnings=warnings), status)


def with_life(timeline: Timeline, status: GangStatus) -> Timeline:
    """Adds the spans, the incidents and the figures."""
    began_at, ended_at = timeline.began_at, timeline.ended_at
    book, incidents = status.logbook or Logbook(), closed(status.incidents, ended_at)
    lost = with_totals(book, book.spells, ended_at).earlier_chip_seconds_lost
    lost += sum(each.chip_seconds_lost or 0 for each in incidents)
    return timeline.changed(
        spans=tuple(_spans(status, began_at, ended_at)),
        incidents=tuple(_cost(status, each, ended_at) for each in incidents),
        incident_count=incidents[-1].number if incidents else 0,
        chip_hours_lost=round(lost / _HOUR, 4),
        **_running_figures(book, began_at, ended_at),
    )


def with_evidence(timeline: Timeline, subject: Subject, data: Mapping[str, str] | None) -> Timeline:
    """`data` is that of the job's evidence ConfigMap, or None if the user may not read it."""
    spans, incidents = list(timeline.spans), {each.number: each for each in timeline.incidents}
    # An earlier job of this name may have left its own.
    found = [each for each in stored_in(data or {}) if each.time >= timeline.began_at]
    for each in found:
        traces = traces_of(each, data or {})
        if each.incident in incidents:
            incidents[each.incident] = incidents[each.incident].changed(evidence=traces)
        elif each.cause is Cause.HUNG:
            stalls = (n for n, s in enumerate(spans) if s.why and s.attempt == each.attempt)
            for n in [n for n in stalls if spans[n].began_at <= each.time][-1:]:
                spans[n] = spans[n].changed(evidence=traces)
    unseen = timeline.unseen
    if not found and _should_have_evidence(subject):
        where = f"ConfigMap {subject.evidence_key}"
        refused = f"You may not read {where}, which has the evidence of crashes and hangs."
        unseen += (refused if data is None else f"No evidence was found in {where}.",)
    return timeline.changed(spans=tuple(spans), incidents=tuple(incidents.values()), unseen=unseen)


def _should_have_evidence(subject: Subject) -> bool:
    stops = (each for each in subject.status.incidents if each.action is not Remedy.IN_PLACE)
    return bool(subject.hang) or any(CAUSES[each.cause].is_crash for each in stops)


def _latest_times(status: GangStatus) -> Iterator[float]:
    for spell in status.spells[-1:]:
        yield spell.ended_at or spell.began_at
    yield from (each.detected_at for each in status.incidents[-1:])


def _running_figures(book: Logbook, began_at: float, ended_at: float) -> dict[str, float]:
    if not book.first_ran_at:
        return {}
    totals = with_totals(book, book.spells, ended_at)
    ran = totals.earlier_running_seconds
    expected = ended_at - book.first_ran_at - totals.earlier_suspended_seconds
    waited = book.first_ran_at - began_at - totals.earlier_initial_suspended_seconds
    return {
        "first_wait_seconds": round(max(waited, 0), 3),
        "running_seconds": ran,
        "running_share": round(min(ran / expected, 1), 4) if expected > 0 else 1,
    }


def _recovery(status: GangStatus, incident: Incident, ended_at: float) -> Iterator[Span]:
    """An unfinished recovery ends at the next incident or suspension."""
    if incident.action is Remedy.IN_PLACE:
        return
    if incident.action is Remedy.FAIL_JOB:
        # Nothing is recovered. This is the wait for a fault that might explain a last crash.
        yield Span(doing=Doing.STALLED, began_at=incident.detected_at, ended_at=ended_at)
        return
    later = (each.detected_at for each in status.incidents if each.number > incident.number)
    suspensions = (s.began_at for s in status.spells if s.phase is Phase.SUSPENDED)
    cut_at = min(at for at in (*later, *suspensions, ended_at) if at >= incident.detected_at)
    times = (incident.detected_at, incident.stopped_at, incident.rebound_at, incident.running_at)
    for doing, (began, ended) in zip(_RECOVERY, pairwise(times), strict=True):
        if began:
            yield Span(doing=doing, began_at=began, ended_at=max(ended or cut_at, began))


def _cost(status: GangStatus, incident: Incident, ended_at: float) -> IncidentCost:
    still_open = status.open_incident
    return IncidentCost(
        **{name: value for name, value in incident if name in IncidentCost.model_fields},
        seconds={s.doing: round(s.seconds, 3) for s in _recovery(status, incident, ended_at)},
        is_over=not still_open or still_open.number != incident.number,
        chip_hours_lost=round((incident.chip_seconds_lost or 0) / _HOUR, 4),
    )


def _spans(status: GangStatus, began_at: float, ended_at: float) -> Iterator[Span]:
    """Cover the job's whole life. Where records overlap, the first in `known` wins."""
    book = status.logbook or Logbook()
    known = [
        Span(
            doing=Doing.STALLED if each.stall else Doing(each.phase.lower()),
            began_at=each.began_at,
            ended_at=each.ended_at or ended_at,
            attempt=each.attempt,
            why=each.stall,
        )
        for each in book.spells
    ]
    known += [s for i in status.incidents if halts(i) for s in _recovery(status, i, ended_at)]
    if book.first_ran_at and (book.earlier_running_seconds or book.earlier_chip_seconds_lost):
        kept = [book.spells[0].began_at, *(each.detected_at for each in status.incidents[:1])]
        known.append(Span(doing=Doing.FORGOTTEN, began_at=book.first_ran_at, ended_at=max(kept)))
    known.append(Span(doing=Doing.WAITING, began_at=began_at, ended_at=ended_at))
    edges = {at for each in known for at in (each.began_at, each.ended_at)}

    def span_at(piece: tuple[float, float]) -> Span:
        return next(each for each in known if each.began_at <= piece[0] < each.ended_at)

    pieces = pairwise(sorted(at for at in edges if began_at <= at <= ended_at))
    for span, run in groupby(pieces, span_at):
        own = list(run)
        yield span.changed(began_at=own[0][0], ended_at=own[-1][1])
