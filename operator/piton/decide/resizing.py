"""An elastic gang's size: chosen before each start, and raised when room has lasted.

A pod's environment cannot change, so every resize is a new attempt. All pods of one attempt have
the same WORLD_SIZE.
"""

from piton.api.gang import Cause, Reclaim
from piton.decide.contending import taking
from piton.decide.restarting import begin_restart
from piton.decide.step import Step
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.policy.elastic.sizes import Fit, fair_size, largest_fit
from piton.policy.recovery.responses import Restart
from piton.policy.recovery.trouble import Trouble
from piton.policy.sharing import rebalancing
from piton.policy.sharing.counting import free_units, surely_lacks_chips
from piton.policy.sharing.turns import held_behind

# A restart costs every pod its progress, so the smaller the gain, the longer the room must last.
_WORTHWHILE_GAIN = 0.25
_MOST_PATIENCE = 30


def choose_size(ledger: Ledger, roster: Roster) -> Roster:
    """The largest that fits. If none does, it waits at its least."""
    status, size, least = roster.status, roster.terms.replicas, roster.asked.sizes[0]
    has_pods = len(roster.candidates) == size
    if not has_pods and (roster.current or status.sized):
        return roster
    hopeless = (has_pods and surely_lacks_chips(ledger, roster)) or held_behind(ledger, roster)
    # Stand-ins may fit where the real pods then do not, so a chosen size is only ever lowered.
    # A recovering job is excused some limits, and so gets back no more than it had.
    most = max(size, least) if status.sized or status.is_recovering else fair_size(ledger, roster)
    fit = None if hopeless else largest_fit(ledger, roster, most=most)
    roster = roster.changed(size=fit.size if fit else least, ceiling=roster.asked.replicas)
    roster = roster.changed(shape=roster.terms.shape, sized=bool(fit) or None)
    if not fit or (has_pods and fit.size == size):
        return roster
    return taking(ledger, roster, fit.seats).changed(since=ledger.now)


def grow(ledger: Ledger, roster: Roster) -> Step:
    status, size, now = roster.status, roster.terms.replicas, ledger.now
    if not roster.terms.elastic:
        return Step(roster if roster.guest else roster.changed(reclaim=None, room_since=None))
    busy = status.incidents and status.incidents[-1].is_open
    if (
        busy
        or not (roster.is_settled and status.running_at)
        or any(s.succeeded for s in status.seats)
    ):
        return Step(roster.changed(reclaim=None, room_since=None))
    was_raised = roster.asked.replicas > (status.ceiling or roster.asked.replicas)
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
