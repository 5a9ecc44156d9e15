"""A gang gets all the ResourceQuota that it needs or none, as parts of two gangs start neither."""

import zlib

from piton.api.gang import Phase
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.cluster.actions import delete_as_seen
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing import resource_quota
from piton.queueing.turns import leave_queue
from piton.recovery.holds import previous_seats
from piton.workloads.gang_info import NO_PODS_YET, GangInfo
from piton.workloads.transition import Transition

# A quota notices a moment late that the old pods are gone.
_PATIENCE_SECONDS = 30
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 4, 150


def enforce_quota(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """A waiting gang that this leaves with reason PodCreateFailed is not allowed any pods."""
    status, now = gang.status, snapshot.now
    is_short = not gang.external and len(gang.unseated) < resource_quota.fewest_pods(gang)
    if status.reason == Reason.POD_CREATE_FAILED:
        if is_short and now < (status.quota_retry_at or 0):
            return _giving_back(snapshot, gang, status.message, status.quota_retry_at)
        if is_short and (notice := resource_quota.shortfall(snapshot, gang)):
            return _giving_back(snapshot, gang, notice.message)
        return Transition(gang.changed(**dict(NO_PODS_YET)))
    if not is_short:
        # The gang has its pods, so the job controller need no longer probe the quota.
        return Transition(gang.changed(quota_retry_at=None))
    refusal = snapshot.cache.refusals.get(gang.job)
    if not (refusal and refusal.is_over_quota):
        return Transition(gang)
    due_at = max(status.since, status.refused_at or 0) + _PATIENCE_SECONDS
    if (status.attempt or status.refused_at) and now < due_at:
        return Transition(gang, due_at)
    if notice := resource_quota.shortfall(snapshot, gang):
        return _giving_back(snapshot, gang, notice.message)
    message = f"{refusal}. It gives its other pods back, and tries again after a pause."
    return _giving_back(snapshot, gang, message, now + _pause_seconds(gang, now))


def _pause_seconds(gang: GangInfo, now: float) -> float:
    """The pause before a quota is tried again. Jitter separates gangs refused at the same time."""
    waited = now - gang.status.since
    pause = min(max(waited / 3, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
    return round(pause * (1 + zlib.crc32(gang.key.name.encode()) / 2**32), 3)


def _giving_back(
    snapshot: Snapshot, gang: GangInfo, message: str, retry_at: float | None = None
) -> Transition:
    bare = leave_queue(gang).changed(
        seats=(), spares=(), previous=previous_seats(gang.status), quota_retry_at=retry_at
    )
    deletes = tuple(delete_as_seen(POD, pod.meta) for pod in gang.unseated)
    waiting = bare.entering(Phase.WAITING, snapshot.now, Reason.POD_CREATE_FAILED, message)
    return Transition(waiting, retry_at, deletes)
