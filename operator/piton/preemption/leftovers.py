"""A waiting gang asks for the pods that failed jobs have left in its way, and only those.

The request is stored in its Gang. The failed job's own plan stops the pods, so that a slow write in
that namespace cannot hold up the gang.
"""

import math
from collections.abc import Sequence

from piton.api.base import Key
from piton.api.gang import AwaitedPod, GangStatus
from piton.api.reasons import Reason
from piton.cluster.objects.pod import HUNG_SECONDS
from piton.cluster.snapshot.leftovers import Leftover
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.placement.initial_seats import minimum_seats
from piton.preemption.fewest import fewest_of
from piton.preemption.simulator import after_departures
from piton.queueing.admission import NO_ROOM
from piton.workloads.gang_info import GangInfo

# A failed job chooses its own grace period, so others count on no more than this.
_LONGEST_GRACE_SECONDS = 60
_HELPED = (*NO_ROOM, Reason.QUEUE_FULL, Reason.ALLOTMENT_FULL, Reason.BORROWING_LIMIT)


def needed(snapshot: Snapshot, gang: GangInfo, reason: str) -> tuple[AwaitedPod, ...]:
    """The fewest leftovers without which a gang that waits for this reason would start."""
    if reason not in _HELPED or gang.status.unplaceable or not snapshot.leftovers:
        return ()
    asked = {each.uid: each for each in gang.status.leftovers}
    claims = snapshot.derived(_claims)
    options = {
        each.pod.uid: each
        for each in ([] if _must_take_turns(snapshot, gang) else _available(snapshot, gang))
        if each.pod.uid in asked or claims.get(each.pod.uid, gang.key) == gang.key
    }

    def suffices(uids: Sequence[str]) -> bool:
        return bool(minimum_seats(snapshot.derived(_without, frozenset(uids)), gang))

    chosen = fewest_of(list(options), suffices) if options else None
    awaited = [asked.get(uid) or _awaited(snapshot, options[uid]) for uid in chosen or ()]
    for each in awaited:
        snapshot.look_again_at(each.until)
    # A pod that did not end in time stays on the list, so that it is not counted on again.
    still_there = {each.pod.uid for each in snapshot.leftovers}
    hung = [a for a in asked.values() if a.until <= snapshot.now and a.uid in still_there]
    return (*awaited, *hung)


def are_coming(status: GangStatus, now: float) -> bool:
    return any(now < each.until for each in status.leftovers)


def stoppable_now(snapshot: Snapshot, gang: GangInfo) -> frozenset[str]:
    """The UIDs of the leftovers that go before any running job does, whoever asked for them."""
    due = set()
    for each in _available(snapshot, gang):
        snapshot.look_again_at(each.stoppable_at)
        if (each.stoppable_at or 0) <= snapshot.now and not _is_slow(each):
            due.add(each.pod.uid)
    return frozenset(due)


def describe(status: GangStatus) -> str:
    jobs = first_few(sorted({str(each.owner) for each in status.leftovers}))
    when = "five minutes after the failure"
    return jobs and f"Pods left by failed job {jobs} are stopped for it, from {when}."


def _claims(snapshot: Snapshot) -> dict[str, Key]:
    """By pod: the gang that has asked for it."""
    return {each.uid: key for key, status in snapshot.active.items() for each in status.leftovers}


def _must_take_turns(snapshot: Snapshot, gang: GangInfo) -> bool:
    """A queue's limits may have room for only one of its gangs, and a stop cannot be undone."""
    if gang.status.is_recovering or are_coming(gang.status, snapshot.now):
        return False
    lineage = snapshot.cache.queues.lineage
    for key in set(snapshot.derived(_claims).values()) - {gang.key}:
        group, status = snapshot.cache.groups.get(key), snapshot.active[key]
        is_relative = group and lineage(group.queue)[-1] == lineage(gang.group.queue)[-1]
        if is_relative and are_coming(status, snapshot.now):
            snapshot.look_again_at(max(each.until for each in status.leftovers))
            return True
    return False


def _available(snapshot: Snapshot, gang: GangInfo) -> list[Leftover]:
    """The quick come first. Then those that are stopping, that it has asked for, and the oldest."""
    stoppable = [e for e in snapshot.leftovers if e.stoppable_at and not e.pod.meta.terminating]
    # While most nodes are silent, what we think is in use cannot be trusted.
    if not stoppable or snapshot.cache.liveness.braking:
        return []
    asked = {each.uid: each.until for each in gang.status.leftovers}
    return sorted(
        (each for each in stoppable if snapshot.now < asked.get(each.pod.uid, math.inf)),
        key=lambda e: (_is_slow(e), not e.pod.is_stopped, e.pod.uid not in asked, e.stoppable_at),
    )


def _is_slow(leftover: Leftover) -> bool:
    return leftover.pod.grace_seconds > _LONGEST_GRACE_SECONDS


def _without(snapshot: Snapshot, uids: frozenset[str]) -> Snapshot:
    """Kept for the cycle, as the gangs of a long queue all ask the same."""
    return snapshot.derived(after_departures).supposing({}, uids)


def _awaited(snapshot: Snapshot, leftover: Leftover) -> AwaitedPod:
    pod, job = leftover.pod, leftover.job
    grace = min(pod.grace_seconds, _LONGEST_GRACE_SECONDS)
    until = max(snapshot.now, leftover.stoppable_at or 0) + grace + HUNG_SECONDS
    return AwaitedPod(namespace=job.namespace, job=job.name, uid=pod.uid, until=math.ceil(until))
