"""The jobs that their teams should be alerted to: failed, blocked, hung or restarting."""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from piton.api.base import Key
from piton.api.causes import CAUSES, Cause
from piton.api.gang import GangStatus, Phase
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import Job
from piton.status import conditions
from piton.status.job_status import TRANSIENT_REASONS

RECENT_SECONDS = 3600
# A sweep with one mistake in it must not flood Prometheus.
MOST_IN_A_NAMESPACE = 20


class Trouble(StrEnum):
    FAILED = "failed"
    BLOCKED = "blocked"
    HUNG = "hung"
    RESTARTS = "recent_restarts"


class TroubledJob(NamedTuple):
    namespace: str
    name: str
    queue: str
    reason: str


class _Finding(NamedTuple):
    trouble: Trouble
    reason: str
    since: float
    amount: int = 1


def find(cache: ClusterCache, now: float) -> dict[Trouble, dict[TroubledJob, int]]:
    """Of each trouble, a namespace's worst cases, and among equals its latest."""
    found: dict[Trouble, dict[TroubledJob, int]] = {each: {} for each in Trouble}
    listed = Counter[tuple[Trouble, str]]()
    findings = sorted(_findings(cache, now), key=lambda each: (-each[2].amount, -each[2].since))
    for key, queue, finding in findings:
        listed[finding.trouble, key.namespace] += 1
        if listed[finding.trouble, key.namespace] <= MOST_IN_A_NAMESPACE:
            # Anyone can name a queue, but only those that exist become a label.
            job = TroubledJob(*key, queue if cache.queues.named(queue) else "", finding.reason)
            found[finding.trouble][job] = finding.amount
    return found


def _findings(cache: ClusterCache, now: float) -> Iterator[tuple[Key, str, _Finding]]:
    for job in cache.jobs:
        gang = cache.gangs.get(job.group)
        for finding in _of_ascend_job(job, gang.status if gang else GangStatus(), now):
            yield job.meta.key, job.queue, finding
    for group in cache.groups:
        if not group.job and (gang := cache.gangs.get(group.meta.key)) and gang.status.workload:
            for finding in _of_external(gang.status, now):
                yield Key(group.meta.namespace, gang.status.workload), group.queue, finding


def _of_ascend_job(job: Job, gang: GangStatus, now: float) -> Iterator[_Finding]:
    # An invalid job has no Gang, and only the conditions know of a pod that could not be created.
    for each in job.status.conditions:
        since = each.last_transition_time or 0
        if (each.type, each.status) == (conditions.FAILED, "True") and _is_recent(since, now):
            yield _Finding(Trouble.FAILED, each.reason, since)
        is_unscheduled = (each.type, each.status) == (conditions.SCHEDULED, "False")
        if is_unscheduled and not job.finished and _blocks(each.reason, gang):
            yield _Finding(Trouble.BLOCKED, each.reason, since)
    if not job.finished:
        yield from _of_bound_pods(gang, now)


def _of_external(gang: GangStatus, now: float) -> Iterator[_Finding]:
    """Whether such a workload has failed is for its own controller to say."""
    if gang.is_unplaced and _blocks(gang.reason, gang):
        yield _Finding(Trouble.BLOCKED, gang.reason, gang.since)
    if not gang.is_over:
        yield from _of_bound_pods(gang, now)


def _of_bound_pods(gang: GangStatus, now: float) -> Iterator[_Finding]:
    if gang.stall:
        yield _Finding(Trouble.BLOCKED, gang.stall.reason, gang.since)
    if gang.progress and gang.progress.hang:
        yield _Finding(Trouble.HUNG, Cause.HUNG, gang.progress.hang.since)
    faults = [
        each
        for each in gang.incidents
        if CAUSES[each.cause].is_fault and not each.part_of and _is_recent(each.detected_at, now)
    ]
    if faults:
        yield _Finding(Trouble.RESTARTS, faults[-1].cause, faults[-1].detected_at, len(faults))


def _blocks(reason: str, gang: GangStatus) -> bool:
    waits_for_room = gang.phase is Phase.WAITING and gang.waiting_since and not gang.unplaceable
    return bool(reason) and reason not in TRANSIENT_REASONS and not waits_for_room


def _is_recent(time: float, now: float) -> bool:
    return now - time < RECENT_SECONDS
