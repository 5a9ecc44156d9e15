"""A gang takes its namespace's quota whole, or gives it back. Parts of two gangs start neither."""

import zlib

from piton.api.gang import Phase
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.cluster.actions import delete_as_seen
from piton.cluster.snapshot.snapshot import Ledger
from piton.queueing import resource_quota
from piton.queueing.turns import out_of_line
from piton.recovery.holds import left_behind
from piton.workloads.gang_info import NO_PODS_YET, Roster
from piton.workloads.transition import Step

# A quota notices a moment late that the old pods are gone.
_PATIENCE_SECONDS = 30
_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 4, 150


def mind_quota(ledger: Ledger, roster: Roster) -> Step:
    """For a waiting gang. If it comes out with reason PodCreateFailed, it may have no pods."""
    status, now = roster.status, ledger.now
    is_short = not roster.guest and len(roster.unseated) < resource_quota.fewest_pods(roster)
    if status.reason == Reason.POD_CREATE_FAILED:
        if is_short and now < (status.quota_retry_at or 0):
            return _giving_back(ledger, roster, status.message, status.quota_retry_at)
        if is_short and (notice := resource_quota.shortfall(ledger, roster)):
            return _giving_back(ledger, roster, notice.message)
        return Step(roster.changed(quota_retry_at=None, **dict(NO_PODS_YET)))
    refusal = ledger.view.refusals.get(roster.job)
    if not (is_short and refusal and refusal.is_over_quota):
        return Step(roster)
    due_at = max(status.since, status.refused_at or 0) + _PATIENCE_SECONDS
    if (status.attempt or status.refused_at) and now < due_at:
        return Step(roster, due_at)
    if notice := resource_quota.shortfall(ledger, roster):
        return _giving_back(ledger, roster, notice.message)
    message = f"{refusal}. It gives its other pods back, and tries again after a pause."
    return _giving_back(ledger, roster, message, now + _pause_seconds(roster, now))


def _pause_seconds(roster: Roster, now: float) -> float:
    """Where only trying can tell. Two gangs that were refused together come back apart."""
    waited = now - roster.status.since
    pause = min(max(waited / 3, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS)
    return round(pause * (1 + zlib.crc32(roster.key.name.encode()) / 2**32), 3)


def _giving_back(
    ledger: Ledger, roster: Roster, message: str, retry_at: float | None = None
) -> Step:
    status = roster.status
    previous = left_behind(status, {seat.rank for seat in status.seats}, ())
    bare = out_of_line(roster).changed(
        seats=(), spares=(), previous=previous, quota_retry_at=retry_at
    )
    deletes = tuple(delete_as_seen(POD, pod.meta) for pod in roster.unseated)
    waiting = bare.entering(Phase.WAITING, ledger.now, Reason.POD_CREATE_FAILED, message)
    return Step(waiting, retry_at, deletes)
