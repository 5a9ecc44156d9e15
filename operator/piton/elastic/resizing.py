"""An elastic gang's size: chosen before each start, and raised when room has lasted.

A pod's environment cannot change, so every resize is a new attempt. All pods of one attempt have
the same WORLD_SIZE.
"""

from bisect import bisect_right

from piton.api.causes import Cause
from piton.api.resources import POD
from piton.cluster.snapshot.snapshot import Snapshot
from piton.elastic import rebalancing
from piton.elastic.sizes import Fit, fair_size, largest_fit, size_within
from piton.queueing.admission import queue_refusal
from piton.queueing.free_chips import free_units, surely_lacks_chips
from piton.queueing.turns import held_behind, take_seats
from piton.recovery.responses import planned_restart
from piton.recovery.restart import begin_restart
from piton.workloads.ascendjob.acceptance import usable_job
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

# A restart costs every pod its progress, so the smaller the gain, the longer the room must last.
_WORTHWHILE_GAIN = 0.25
_MOST_PATIENCE = 30
# A quota notices a moment late that the old pods are gone.
_REFUSAL_PATIENCE_SECONDS = 30
# Trying a larger size again costs a restart.
_REFUSAL_MEMORY_SECONDS = 6 * 3600


def choose_size(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Choose the largest size that fits. If none does, the gang waits at its smallest."""
    status, size, least = gang.status, gang.terms.replicas, gang.asked.sizes[0]
    has_pods = len(gang.candidates) == size
    if not has_pods and (gang.current or status.sized):
        return _without_refused_pods(snapshot, gang)
    hopeless = (has_pods and surely_lacks_chips(snapshot, gang)) or held_behind(snapshot, gang)
    if has_pods and not hopeless and not usable_job(snapshot.cache, gang):
        return Transition(gang)
    fit = None if hopeless else largest_fit(snapshot, gang, most=_size_limit(snapshot, gang))
    gang = _resized(gang, fit.size if fit else least).changed(sized=bool(fit) or None)
    if not fit or (has_pods and fit.size == size):
        return Transition(gang)
    return Transition(take_seats(snapshot, gang, fit.seats).changed(since=snapshot.now))


def _resized(gang: GangInfo, size: int) -> GangInfo:
    sized = gang.changed(size=size, ceiling=gang.asked.replicas)
    return sized.changed(shape=sized.terms.shape)


def _size_limit(snapshot: Snapshot, gang: GangInfo) -> int:
    status, asked = gang.status, gang.asked
    if status.sized:
        # Placeholders may fit where the real pods then do not, so a chosen size is never raised.
        return max(gang.terms.replicas, asked.sizes[0])
    if not status.is_recovering:
        return fair_size(snapshot, gang)
    # A recovering job is excused some limits, and so gets back no more than it had.
    return max(size_within(asked, status.incidents[-1].chips), gang.terms.replicas, asked.sizes[0])


def _without_refused_pods(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """A quota may allow fewer pods than the cluster has room for."""
    refusal, made = snapshot.cache.refusals.get(gang.job), len(gang.candidates)
    smaller = gang.asked.sizes[: bisect_right(gang.asked.sizes, made)]
    if not refusal or refusal.kind != POD.kind or not smaller:
        return Transition(gang)
    if snapshot.now < (due_at := gang.status.since + _REFUSAL_PATIENCE_SECONDS):
        return Transition(gang, due_at)
    return Transition(_resized(gang, smaller[-1]).changed(sized=True, refused_at=snapshot.now))


def grow(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Restart a running gang at a larger size, once the room for that has lasted long enough."""
    status, size, now = gang.status, gang.terms.replicas, snapshot.now
    if not gang.terms.elastic:
        return Transition(gang if gang.external else gang.changed(reclaim=None, room_since=None))
    retry_at = (status.refused_at or 0) + _REFUSAL_MEMORY_SECONDS
    ceiling, least = gang.asked.replicas, gang.asked.sizes[0]
    if not _is_stable(snapshot, gang) or (now < retry_at and ceiling == status.ceiling):
        gang = gang.changed(reclaim=None, room_since=None)
        return Transition(gang, retry_at if now < retry_at else None)
    was_raised = ceiling > (status.ceiling or ceiling) or size < least
    gang = gang.changed(ceiling=ceiling)
    fit = _larger_fit(snapshot, gang) if size < ceiling else None
    if fit and (was_raised or (status.reclaim and len(status.reclaim.seats) <= fit.size)):
        return Transition(_grown(snapshot, gang, fit))
    if status.reclaim:
        reclaim = rebalancing.renew_reclaim(snapshot, gang)
    else:
        reclaim = rebalancing.take_pods(snapshot, gang, fit.size if fit else size)
    gang = gang.changed(reclaim=reclaim)
    if not fit or reclaim:
        return Transition(gang.changed(room_since=None))
    since = status.room_since or now
    patience = min(max(_WORTHWHILE_GAIN * size / (fit.size - size), 1), _MOST_PATIENCE)
    due_at = since + snapshot.settings.growth_seconds * patience
    if now < due_at:
        return Transition(gang.changed(room_since=since), due_at)
    return Transition(_grown(snapshot, gang, fit))


def _is_stable(snapshot: Snapshot, gang: GangInfo) -> bool:
    """A resize must not hide a crash or an outage that is still being judged."""
    status, silent = gang.status, snapshot.cache.liveness.silent_since
    if status.open_incident or not gang.is_settled:
        return False
    at_work = all(pod and pod.is_working and not silent(s.node) for s, pod in gang.seated)
    return at_work and not queue_refusal(snapshot.cache, gang)


def _larger_fit(snapshot: Snapshot, gang: GangInfo) -> Fit | None:
    terms = gang.terms
    if terms.step_units and free_units(snapshot, gang) < terms.step_units:
        return None
    return largest_fit(snapshot, gang, above=terms.replicas, most=fair_size(snapshot, gang))


def _grown(snapshot: Snapshot, gang: GangInfo, fit: Fit) -> GangInfo:
    text = f"it grows from {gang.terms.replicas} to {fit.size} pods"
    restart = planned_restart(snapshot, Cause.RESIZED, text, fit.seats, fit.size)
    return begin_restart(snapshot, gang, restart)
