"""An elastic gang's size: chosen before each start, and raised when room has lasted.

A pod's environment cannot change, so every resize is a new attempt. All pods of one attempt have
the same WORLD_SIZE.
"""

from piton.api.gang import Cause, Reclaim
from piton.api.resources import POD
from piton.cluster.snapshot.snapshot import Ledger
from piton.elastic import rebalancing
from piton.elastic.sizes import Fit, fair_size, largest_fit, size_within
from piton.queueing.admission import queue_refusal
from piton.queueing.free_chips import free_units, surely_lacks_chips
from piton.queueing.turns import held_behind, taking
from piton.recovery.failures import Trouble
from piton.recovery.responses import Restart
from piton.recovery.restart import begin_restart
from piton.workloads.ascendjob.acceptance import usable_blueprint
from piton.workloads.gang_info import Roster
from piton.workloads.transition import Step

# A restart costs every pod its progress, so the smaller the gain, the longer the room must last.
_WORTHWHILE_GAIN = 0.25
_MOST_PATIENCE = 30
# A quota notices a moment late that the old pods are gone.
_REFUSAL_PATIENCE_SECONDS = 30
# Trying a larger size again costs a restart.
_REFUSAL_MEMORY_SECONDS = 6 * 3600


def choose_size(ledger: Ledger, roster: Roster) -> Step:
    """The largest that fits. If none does, it waits at its least."""
    status, size, least = roster.status, roster.terms.replicas, roster.asked.sizes[0]
    has_pods = len(roster.candidates) == size
    if not has_pods and (roster.current or status.sized):
        return _without_refused_pods(ledger, roster)
    hopeless = (has_pods and surely_lacks_chips(ledger, roster)) or held_behind(ledger, roster)
    if has_pods and not hopeless and not usable_blueprint(ledger.view, roster):
        return Step(roster)
    fit = None if hopeless else largest_fit(ledger, roster, most=_most(ledger, roster))
    roster = _at(roster, fit.size if fit else least).changed(sized=bool(fit) or None)
    if not fit or (has_pods and fit.size == size):
        return Step(roster)
    return Step(taking(ledger, roster, fit.seats).changed(since=ledger.now))


def _at(roster: Roster, size: int) -> Roster:
    sized = roster.changed(size=size, ceiling=roster.asked.replicas)
    return sized.changed(shape=sized.terms.shape)


def _most(ledger: Ledger, roster: Roster) -> int:
    status, asked = roster.status, roster.asked
    if status.sized:
        # Stand-ins may fit where the real pods then do not, so a chosen size is only ever lowered.
        return max(roster.terms.replicas, asked.sizes[0])
    if not status.is_recovering:
        return fair_size(ledger, roster)
    # A recovering job is excused some limits, and so gets back no more than it had.
    return max(
        size_within(asked, status.incidents[-1].chips), roster.terms.replicas, asked.sizes[0]
    )


def _without_refused_pods(ledger: Ledger, roster: Roster) -> Step:
    """A quota may allow fewer pods than the cluster has room for."""
    refusal, made = ledger.view.refusals.get(roster.job), len(roster.candidates)
    smaller = [size for size in roster.asked.sizes if size <= made]
    if not refusal or refusal.kind != POD.kind or not smaller:
        return Step(roster)
    if ledger.now < (due_at := roster.status.since + _REFUSAL_PATIENCE_SECONDS):
        return Step(roster, due_at)
    return Step(_at(roster, smaller[-1]).changed(sized=True, refused_at=ledger.now))


def grow(ledger: Ledger, roster: Roster) -> Step:
    status, size, now = roster.status, roster.terms.replicas, ledger.now
    if not roster.terms.elastic:
        return Step(roster if roster.guest else roster.changed(reclaim=None, room_since=None))
    retry_at = (status.refused_at or 0) + _REFUSAL_MEMORY_SECONDS
    if not _is_calm(ledger, roster) or (now < retry_at and roster.asked.replicas == status.ceiling):
        return Step(
            roster.changed(reclaim=None, room_since=None), retry_at if now < retry_at else None
        )
    ceiling, least = roster.asked.replicas, roster.asked.sizes[0]
    was_raised = ceiling > (status.ceiling or ceiling) or size < least
    roster = roster.changed(ceiling=roster.asked.replicas)
    fit = _larger(ledger, roster) if size < roster.asked.replicas else None
    if fit and (was_raised or (status.reclaim and len(status.reclaim.seats) <= fit.size)):
        return Step(_grown(ledger, roster, fit))
    roster = roster.changed(reclaim=_from_others(ledger, roster, fit))
    if not fit or roster.status.reclaim:
        return Step(roster.changed(room_since=None))
    since = status.room_since or now
    patience = min(max(_WORTHWHILE_GAIN * size / (fit.size - size), 1), _MOST_PATIENCE)
    due_at = since + ledger.view.settings.growth_seconds * patience
    if now < due_at:
        return Step(roster.changed(room_since=since), due_at)
    return Step(_grown(ledger, roster, fit))


def _is_calm(ledger: Ledger, roster: Roster) -> bool:
    """A resize must not pass for the end of a crash or an outage that is still being judged."""
    status, silent = roster.status, ledger.view.liveness.silent_since
    if status.open_incident or not roster.is_settled:
        return False
    at_work = all(pod and pod.is_working and not silent(s.node) for s, pod in roster.seated)
    return at_work and not queue_refusal(ledger.view, roster)


def _larger(ledger: Ledger, roster: Roster) -> Fit | None:
    terms = roster.terms
    if terms.step_units and free_units(ledger, roster.key, terms.resource) < terms.step_units:
        return None
    return largest_fit(ledger, roster, above=terms.replicas, most=fair_size(ledger, roster))


def _from_others(ledger: Ledger, roster: Roster, fit: Fit | None) -> Reclaim | None:
    if roster.status.reclaim:
        return rebalancing.still_holds(ledger, roster)
    return rebalancing.take_pods(ledger, roster, fit.size if fit else roster.terms.replicas)


def _grown(ledger: Ledger, roster: Roster, fit: Fit) -> Roster:
    text = f"it grows from {roster.terms.replicas} to {fit.size} pods"
    restart = Restart(
        [Trouble(Cause.RESIZED, -1, text)],
        ledger.view.settings.grace_over_time,
        checkpoint=True,
        destination=fit.seats,
        size=fit.size,
    )
    return begin_restart(ledger, roster, restart)
