"""An elastic gang's size: chosen before each start, and raised when room has lasted.

A pod's environment cannot change, so every resize is a new attempt. All pods of one attempt have
the same WORLD_SIZE.
"""

from piton.api.causes import Cause
from piton.api.gang import Reclaim
from piton.api.resources import POD
from piton.cluster.snapshot.snapshot import Snapshot
from piton.elastic import rebalancing
from piton.elastic.sizes import Fit, fair_size, largest_fit, size_within
from piton.queueing.admission import queue_refusal
from piton.queueing.free_chips import free_units, surely_lacks_chips
from piton.queueing.turns import held_behind, take_seats
from piton.recovery.failures import RankFailure
from piton.recovery.responses import Restart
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
    """The largest that fits. If none does, it waits at its least."""
    status, size, least = gang.status, gang.terms.replicas, gang.asked.sizes[0]
    has_pods = len(gang.candidates) == size
    if not has_pods and (gang.current or status.sized):
        return _without_refused_pods(snapshot, gang)
    hopeless = (has_pods and surely_lacks_chips(snapshot, gang)) or held_behind(snapshot, gang)
    if has_pods and not hopeless and not usable_job(snapshot.cache, gang):
        return Transition(gang)
    fit = None if hopeless else largest_fit(snapshot, gang, most=_most(snapshot, gang))
    gang = _at(gang, fit.size if fit else least).changed(sized=bool(fit) or None)
    if not fit or (has_pods and fit.size == size):
        return Transition(gang)
    return Transition(take_seats(snapshot, gang, fit.seats).changed(since=snapshot.now))


def _at(gang: GangInfo, size: int) -> GangInfo:
    sized = gang.changed(size=size, ceiling=gang.asked.replicas)
    return sized.changed(shape=sized.terms.shape)


def _most(snapshot: Snapshot, gang: GangInfo) -> int:
    status, asked = gang.status, gang.asked
    if status.sized:
        # Stand-ins may fit where the real pods then do not, so a chosen size is only ever lowered.
        return max(gang.terms.replicas, asked.sizes[0])
    if not status.is_recovering:
        return fair_size(snapshot, gang)
    # A recovering job is excused some limits, and so gets back no more than it had.
    return max(size_within(asked, status.incidents[-1].chips), gang.terms.replicas, asked.sizes[0])


def _without_refused_pods(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """A quota may allow fewer pods than the cluster has room for."""
    refusal, made = snapshot.cache.refusals.get(gang.job), len(gang.candidates)
    smaller = [size for size in gang.asked.sizes if size <= made]
    if not refusal or refusal.kind != POD.kind or not smaller:
        return Transition(gang)
    if snapshot.now < (due_at := gang.status.since + _REFUSAL_PATIENCE_SECONDS):
        return Transition(gang, due_at)
    return Transition(_at(gang, smaller[-1]).changed(sized=True, refused_at=snapshot.now))


def grow(snapshot: Snapshot, gang: GangInfo) -> Transition:
    status, size, now = gang.status, gang.terms.replicas, snapshot.now
    if not gang.terms.elastic:
        return Transition(gang if gang.external else gang.changed(reclaim=None, room_since=None))
    retry_at = (status.refused_at or 0) + _REFUSAL_MEMORY_SECONDS
    if not _is_calm(snapshot, gang) or (now < retry_at and gang.asked.replicas == status.ceiling):
        return Transition(
            gang.changed(reclaim=None, room_since=None), retry_at if now < retry_at else None
        )
    ceiling, least = gang.asked.replicas, gang.asked.sizes[0]
    was_raised = ceiling > (status.ceiling or ceiling) or size < least
    gang = gang.changed(ceiling=gang.asked.replicas)
    fit = _larger(snapshot, gang) if size < gang.asked.replicas else None
    if fit and (was_raised or (status.reclaim and len(status.reclaim.seats) <= fit.size)):
        return Transition(_grown(snapshot, gang, fit))
    gang = gang.changed(reclaim=_from_others(snapshot, gang, fit))
    if not fit or gang.status.reclaim:
        return Transition(gang.changed(room_since=None))
    since = status.room_since or now
    patience = min(max(_WORTHWHILE_GAIN * size / (fit.size - size), 1), _MOST_PATIENCE)
    due_at = since + snapshot.settings.growth_seconds * patience
    if now < due_at:
        return Transition(gang.changed(room_since=since), due_at)
    return Transition(_grown(snapshot, gang, fit))


def _is_calm(snapshot: Snapshot, gang: GangInfo) -> bool:
    """A resize must not pass for the end of a crash or an outage that is still being judged."""
    status, silent = gang.status, snapshot.cache.liveness.silent_since
    if status.open_incident or not gang.is_settled:
        return False
    at_work = all(pod and pod.is_working and not silent(s.node) for s, pod in gang.seated)
    return at_work and not queue_refusal(snapshot.cache, gang)


def _larger(snapshot: Snapshot, gang: GangInfo) -> Fit | None:
    terms = gang.terms
    if terms.step_units and free_units(snapshot, gang.key, terms.resource) < terms.step_units:
        return None
    return largest_fit(snapshot, gang, above=terms.replicas, most=fair_size(snapshot, gang))


def _from_others(snapshot: Snapshot, gang: GangInfo, fit: Fit | None) -> Reclaim | None:
    if gang.status.reclaim:
        return rebalancing.still_holds(snapshot, gang)
    return rebalancing.take_pods(snapshot, gang, fit.size if fit else gang.terms.replicas)


def _grown(snapshot: Snapshot, gang: GangInfo, fit: Fit) -> GangInfo:
    text = f"it grows from {gang.terms.replicas} to {fit.size} pods"
    restart = Restart(
        [RankFailure(Cause.RESIZED, -1, text)],
        snapshot.settings.grace_over_time,
        checkpoint=True,
        destination=fit.seats,
        size=fit.size,
    )
    return begin_restart(snapshot, gang, restart)
