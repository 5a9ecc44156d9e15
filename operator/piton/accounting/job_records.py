"""Brings a job's record in line with its Gang and its pods."""

from collections import Counter
from collections.abc import Collection

from piton.accounting import chip_time, gaps
from piton.api.accounting import STALLED, JobRecordStatus, Outcome
from piton.api.base import Key, digest
from piton.api.gang import GangStatus, Incident, Logbook, Phase
from piton.api.quantity import tidy
from piton.api.reasons import Reason
from piton.api.resources import ASCEND_JOB
from piton.api.text import plain
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import Gang, Job, owning_job
from piton.recovery.incidents import closed
from piton.status.logbook import with_totals
from piton.workloads.lookup import gang_of

_MOST_NODES, _LONGEST_MESSAGE, _RANKS_KEPT, _LONGEST_NAME = 2000, 300, 3, 253


def record_key(gang: Key, record: JobRecordStatus) -> Key:
    stem = "".join(c for c in record.job[:200].lower() if c.isascii() and (c.isalnum() or c == "-"))
    return Key(gang.namespace, f"{stem.strip('-') or 'job'}-{digest(record.gang_uid)}")


def ended_at(cache: ClusterCache, gang: Gang) -> float | None:
    """A job can also end without its Gang, as at its deadline."""
    job = _job_of(cache, gang)
    if job and job.finished:
        return job.status.completion_time or gang.status.since
    return gang.status.since if gang.status.is_over else None


def opened(cache: ClusterCache, gang: Gang, since: float, now: float) -> JobRecordStatus:
    """A record that counts from `since`. What the job lost before then is not counted again."""
    owner, status, job = gang.meta.controller, gang.status, _job_of(cache, gang)
    since = max(since, gang.meta.creation_timestamp)
    is_older = since > gang.meta.creation_timestamp
    info = gang_of(cache, gang.meta.key, now)
    kind = info.external.owner.kind if info and info.external else owner and owner.kind
    queue = info.group.queue if info else job.queue if job else ""
    return JobRecordStatus(
        job=plain((status.workload or (owner or gang.meta).name)[:_LONGEST_NAME]),
        kind=plain((kind or ASCEND_JOB.kind)[:_LONGEST_NAME]),
        gang=gang.meta.name,
        gang_uid=gang.meta.uid,
        queue=plain(queue[:_LONGEST_NAME]),
        is_queue_missing=not cache.queues.named(queue),
        resource=info.terms.resource if info else "",
        created_at=(job or gang).meta.creation_timestamp,
        started_at=status.logbook.first_ran_at if status.logbook else None,
        counted_until=since,
        incidents=_shortened(closed(status.incidents, since)) if is_older else (),
        logbook=status.logbook if is_older else None,
    )


def updated(
    cache: ClusterCache,
    key: Key,
    record: JobRecordStatus,
    totalled_until: float,
    unseen_since: float | None,
    now: float,
) -> JobRecordStatus:
    """`unseen_since` is set if changes since then may have been missed."""
    gang, every = cache.gangs.get(key), cache.pods.of_group(key).values()
    is_replaced = gang is not None and gang.meta.uid != record.gang_uid
    if record.is_closed and (is_replaced or not gang or ended_at(cache, gang)):
        return record
    pods, departures = ((), {}) if is_replaced else (every, cache.departures.of_group(key))
    if unseen_since is None:
        spans = [chip_time.steady_span(record, now), *gaps.refunds(record, departures.values())]
    else:
        spans = gaps.spans_across_gap(record, pods, departures, unseen_since, now)
    if gang and not is_replaced:
        new = _with_status(cache, _with_request(cache, record, gang, now), gang, now)
    else:
        gone_at = now if unseen_since is None else gaps.guessed_time(unseen_since, now)
        new = _deleted(record, max(gone_at, record.counted_until))
    lost = _losses_since(record, new, now)
    timed = chip_time.counted(record, spans, lost, totalled_until, now)
    new = new.changed(total=timed.total, entries=timed.entries, counted_until=timed.counted_until)
    began_at = min((each.began_at for each in spans if each.held > 0), default=now)
    return _with_pods(new, pods, began_at)


def _job_of(cache: ClusterCache, gang: Gang) -> Job | None:
    job = cache.jobs.get(key) if (key := owning_job(gang.meta)) else None
    return job if job and gang.meta.controlled_by(job.meta.uid) else None


def _with_request(
    cache: ClusterCache, record: JobRecordStatus, gang: Gang, now: float
) -> JobRecordStatus:
    if not (info := gang_of(cache, gang.meta.key, now, needs_pods=False)):
        return record.changed(chips_awaited=0)
    status, terms = gang.status, info.terms
    queue = plain(info.group.queue[:_LONGEST_NAME])
    was_there = queue == record.queue and not record.is_queue_missing
    # A wait after an incident is lost time, and is counted as that.
    is_empty = info.external and status.reason == Reason.WAITING_FOR_PODS
    waits = status.is_unplaced and not status.open_incident and not is_empty
    return record.changed(
        queue=queue,
        is_queue_missing=not (was_there or cache.queues.named(queue)),
        # A Deployment that is scaled to 0 keeps what it had.
        resource=terms.resource or record.resource,
        pods=terms.replicas or record.pods,
        chips=terms.units or record.chips,
        chips_awaited=terms.units if waits else 0,
    )


def _with_status(
    cache: ClusterCache, record: JobRecordStatus, gang: Gang, now: float
) -> JobRecordStatus:
    status, job, over_at = gang.status, _job_of(cache, gang), ended_at(cache, gang)
    state, reason, message = status.phase.value, status.reason, status.message
    if job and job.finished:
        last = job.status.conditions[-1]
        state, reason, message = last.type, last.reason, last.message
    outcome = Outcome.SUCCEEDED if state == Phase.SUCCEEDED else Outcome.FAILED
    return record.changed(
        state=state,
        reason=reason,
        message=message[:_LONGEST_MESSAGE],
        ended_at=over_at,
        outcome=outcome if over_at else None,
        attempt=status.attempt,
        incidents=_shortened(closed(status.incidents, over_at or now)),
        logbook=status.logbook,
    )


def _deleted(record: JobRecordStatus, at: float) -> JobRecordStatus:
    if record.outcome:
        return record
    was = f"It was deleted in state {record.state or Phase.PENDING}."
    ending = {"state": Outcome.DELETED, "outcome": Outcome.DELETED, "reason": "", "message": was}
    return record.changed(ended_at=at, chips_awaited=0, **ending)


def _with_pods(record: JobRecordStatus, pods: Collection[Pod], began_at: float) -> JobRecordStatus:
    bound = [pod for pod in pods if pod.node]
    held = tidy(sum(pod.requirements.units for pod in bound if pod.occupies_node))
    nodes = dict.fromkeys((*record.nodes, *sorted(pod.node for pod in bound)))
    return record.changed(
        chips_held=held,
        nodes=tuple(nodes)[-_MOST_NODES:],
        resource=record.resource or max((pod.requirements.resource for pod in bound), default=""),
        started_at=record.started_at or (began_at if bound else None),
        is_closed=bool(record.outcome) and not held,
    )


def _shortened(incidents: tuple[Incident, ...]) -> tuple[Incident, ...]:
    return tuple(
        each.changed(
            message=each.message[:_LONGEST_MESSAGE],
            ranks=each.ranks[:_RANKS_KEPT],
            pods=each.pods[:_RANKS_KEPT],
        )
        for each in incidents
    )


def _losses_since(old: JobRecordStatus, new: JobRecordStatus, now: float) -> dict[str, float]:
    """By cause. It is negative for a crash that a later report has put down to the hardware."""
    by_cause, listed = Counter[str](), {each.number for each in new.incidents}
    for sign, incidents in ((1, new.incidents), (-1, old.incidents)):
        for each in (each for each in incidents if each.number in listed):
            by_cause[each.cause] += sign * (each.chip_seconds_lost or 0)
    by_cause[STALLED] = _all_lost(new, now) - _all_lost(old, old.counted_until) - by_cause.total()
    return {str(cause): seconds for cause, seconds in by_cause.items() if seconds}


def _all_lost(record: JobRecordStatus, now: float) -> int:
    book = record.logbook or Logbook()
    totals = with_totals(book, book.spells, min(record.ended_at or now, now))
    listed = sum(each.chip_seconds_lost or 0 for each in record.incidents)
    return totals.earlier_chip_seconds_lost + listed


def is_losing(status: GangStatus) -> bool:
    """Whether the job's losses grow although nothing changes."""
    return not status.is_over and bool(status.open_incident or status.stalled_by)
