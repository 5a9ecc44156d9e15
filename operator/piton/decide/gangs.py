"""One round of the serial loop: a plan for each gang that needs a look."""

from collections.abc import Callable, Iterable

from piton.api.base import Key
from piton.api.gang import Phase
from piton.api.resources import GANG
from piton.decide import publishing, restarting, running, signals, starting, tables
from piton.decide.step import Step
from piton.model.actions import Create, Plan, Replace, as_seen, earliest, manifest, staged
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.model.view import View
from piton.policy.admission import precedence
from piton.policy.placement.handshake import binds
from piton.policy.placement.volumes import volume_writes
from piton.policy.recovery import incidents

_SEATED = (Phase.BINDING, Phase.RUNNING)
_OVER = (Phase.SUCCEEDED, Phase.FAILED)


def in_turn(view: View, keys: Iterable[Key]) -> list[Roster]:
    """A gang that does not fit takes nothing, so those behind it pass."""

    def turn(roster: Roster) -> tuple[object, ...]:
        # A job that waits has a better use for a node than one that wants it as a spare.
        wants_a_spare = roster.is_settled and len(roster.status.spares) < roster.options.spare_nodes
        return wants_a_spare, precedence(view, roster)

    return sorted(filter(None, (Roster.of(view, key) for key in keys)), key=turn)


def plan_gang(ledger: Ledger, roster: Roster) -> Plan:
    """Decide for one gang, and record the plan in the ledger for the gangs after it."""
    view, now = ledger.view, ledger.now
    roster, wake_at, actions = _advance(ledger, roster)
    roster = roster.changed(
        incidents=incidents.stamped(roster, now), arrived_at=roster.status.arrived_at or now
    )
    bindings = binds(ledger, roster) if roster.status.phase in _SEATED else []
    signal, refusal = signals.write_reset_config(ledger, roster), view.refusals.get(roster.key)
    # A signal goes before the deletes that it announces, unless it has been refused already.
    signal_is_refused = bool(signal and refusal and refusal.name == signal.key.name)
    plan = Plan(
        # The intent is stored before anything is done about it, and the old table is
        # withdrawn before any pod is bound.
        stages=staged(
            [_write_gang(view, roster)],
            [] if signal_is_refused else [signal],
            [*tables.deliver_table(view, roster, now), *actions, *volume_writes(ledger, roster)],
            bindings or [publishing.write_group_status(roster, now)],
            [signal] if signal_is_refused else [],
        ),
        wake_at=earliest(wake_at, ledger.valid_until if _wants_room(roster) else None),
        gang=roster.status,
        wants_room=_wants_room(roster),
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


def _wants_room(roster: Roster) -> bool:
    status = roster.status
    if status.phase in (*_OVER, Phase.SUSPENDED):
        return False
    return not roster.is_settled or bool(status.unhandled_fault or roster.options.spare_nodes)


def _write_gang(view: View, roster: Roster) -> Create | Replace | None:
    stored = view.gangs.get(roster.key)
    if stored and stored.status == roster.status:
        return None
    metadata, status = publishing.owned(roster), roster.status.to_wire()
    if not stored:
        return Create(GANG, roster.key, manifest(GANG, roster.key, metadata, status=status))
    metadata |= {"labels": stored.meta.labels, "annotations": stored.meta.annotations}
    metadata |= as_seen(stored.meta)
    return Replace(GANG, roster.key, manifest(GANG, roster.key, metadata, status=status))
