"""One round of the serial loop: a plan for each gang that needs a look."""

from collections.abc import Callable, Iterable

from piton.api.base import Key
from piton.api.gang import Phase
from piton.api.resources import GANG
from piton.decide import publishing, restarting, running, starting
from piton.decide.step import Step
from piton.model.actions import Create, Plan, Replace, manifest, staged
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.model.view import View
from piton.policy.admission import precedence
from piton.policy.placement.handshake import binds

_SEATED = (Phase.BINDING, Phase.RUNNING)
_OVER = (Phase.SUCCEEDED, Phase.FAILED)


def in_turn(view: View, keys: Iterable[Key]) -> list[Roster]:
    """A gang that does not fit takes nothing, so those behind it pass."""
    rosters = filter(None, (Roster.of(view, key) for key in keys))
    return sorted(rosters, key=lambda roster: precedence(view, roster))


def plan_gang(ledger: Ledger, roster: Roster) -> Plan:
    """Decide for one gang, and record the plan in the ledger for the gangs after it."""
    view, now = ledger.view, ledger.now
    roster, wake_at, deletes = _advance(ledger, roster)
    status = roster.status
    bindings = binds(ledger, roster) if status.phase in _SEATED else []
    unfinished = status.phase in _SEATED and (roster.to_bind or roster.unseated)
    plan = Plan(
        # The intent is stored before anything is done about it, and the old table is
        # withdrawn before any pod is bound.
        stages=staged(
            [_write_gang(view, roster)],
            [publishing.write_table(view, roster, now), *deletes],
            bindings or [publishing.write_group_status(roster, now)],
        ),
        wake_at=wake_at,
        gang=status,
        wants_room=bool(unfinished)
        or status.phase in (Phase.PENDING, Phase.WAITING, Phase.STOPPING),
    )
    ledger.record(roster.key, plan)
    return plan


def _advance(ledger: Ledger, roster: Roster) -> Step:
    """Go through as many phases as the facts allow: each one skipped saves a write."""
    for _ in Phase:
        step = _step_for(roster)(ledger, roster)
        if step.roster.status.phase is roster.status.phase:
            break
        roster = step.roster
    return step


def _step_for(roster: Roster) -> Callable[[Ledger, Roster], Step]:
    phase = roster.status.phase
    if phase in _OVER:
        return lambda _, finished: Step(finished)
    if roster.terms.suspended:
        return restarting.suspend
    if phase in _SEATED:
        return running.supervise
    if roster.outgoing or phase is Phase.STOPPING:
        return restarting.stop_outgoing
    return starting.place if phase is Phase.WAITING else starting.admit


def _write_gang(view: View, roster: Roster) -> Create | Replace | None:
    stored = view.gangs.get(roster.key)
    if stored and stored.status == roster.status:
        return None
    metadata, status = publishing.owned(roster), roster.status.to_wire()
    if not stored:
        return Create(GANG, roster.key, manifest(GANG, roster.key, metadata, status=status))
    metadata |= {"labels": stored.meta.labels, "annotations": stored.meta.annotations}
    metadata |= publishing.as_seen(stored.meta)
    return Replace(GANG, roster.key, manifest(GANG, roster.key, metadata, status=status))
