"""A waiting gang asks for the pods that failed jobs have left in its way, and only those.

The request is stored in its Gang. The failed job's own plan stops the pods, so that a slow write in
that namespace cannot hold up the gang.
"""

import math
from collections.abc import Sequence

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

_HELPED = (*NO_ROOM, Reason.QUEUE_FULL, Reason.ALLOTMENT_FULL, Reason.BORROWING_LIMIT)


def needed(snapshot: Snapshot, gang: GangInfo, reason: str) -> tuple[AwaitedPod, ...]:
    """The fewest leftovers without which a gang that waits for this reason would start."""
    if reason not in _HELPED or gang.status.unplaceable or not snapshot.leftovers:
        return ()
    asked = {each.uid: each for each in gang.status.leftovers}
    options = {each.pod.uid: each for each in _available(snapshot, gang)}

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
    """The UIDs of the leftovers that go before any running job does."""
    due = set()
    for each in _available(snapshot, gang):
        snapshot.look_again_at(each.stoppable_at)
        if (each.stoppable_at or 0) <= snapshot.now:
            due.add(each.pod.uid)
    return frozenset(due)


def describe(status: GangStatus) -> str:
    jobs = first_few(sorted({str(each.owner) for each in status.leftovers}))
    when = "five minutes after the failure"
    return jobs and f"Pods left by failed job {jobs} are stopped for it, from {when}."


def _available(snapshot: Snapshot, gang: GangInfo) -> list[Leftover]:
    """Those that are stopping come first, then those that it has asked for, then the oldest."""
    stoppable = [e for e in snapshot.leftovers if e.stoppable_at and not e.pod.meta.terminating]
    # While most nodes are silent, what we think is in use cannot be trusted.
    if not stoppable or snapshot.cache.liveness.braking:
        return []
    others = (status for key, status in snapshot.active.items() if key != gang.key)
    asked = {each.uid: each.until for each in gang.status.leftovers}
    barred = {each.uid for status in others for each in status.leftovers} - asked.keys()
    barred.update(uid for uid, until in asked.items() if until <= snapshot.now)
    return sorted(
        (each for each in stoppable if each.pod.uid not in barred),
        key=lambda e: (not e.pod.is_stopped, e.pod.uid not in asked, e.stoppable_at),
    )


def _without(snapshot: Snapshot, uids: frozenset[str]) -> Snapshot:
    """Kept for the cycle, as the gangs of a long queue all ask the same."""
    return snapshot.derived(after_departures).supposing({}, uids)


def _awaited(snapshot: Snapshot, leftover: Leftover) -> AwaitedPod:
    pod, job = leftover.pod, leftover.job
    until = max(snapshot.now, leftover.stoppable_at or 0) + pod.grace_seconds + HUNG_SECONDS
    return AwaitedPod(namespace=job.namespace, job=job.name, uid=pod.uid, until=math.ceil(until))
