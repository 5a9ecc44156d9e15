"""Ending an attempt. A restart is a counter: the cleanup follows from it."""

from piton.api.gang import Cause, Incident, Phase
from piton.decide.step import Step
from piton.model.chips import chip_name
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.policy.recovery.eviction import evictions, holds
from piton.policy.recovery.response import Restart, told

_INCIDENTS_KEPT = 20
_FALSE_STARTS = (Cause.BIND_FAILED, Cause.POD_REJECTED)


def begin_restart(ledger: Ledger, roster: Roster, restart: Restart) -> Roster:
    """Everything that counts the incident goes into one write, so it is counted once."""
    status, fault = roster.status, restart.troubles[0].fault
    incident = Incident(
        attempt=status.attempt,
        cause=restart.cause,
        message=f"{told(restart.troubles)}.",
        node=fault.node if fault else None,
        chip=chip_name(fault.chip) if fault and fault.chip is not None else None,
        code=(fault.code or None) if fault else None,
        detected_at=ledger.now,
    )
    blamed = {each.rank for each in restart.troubles if each.fault or each.cause in _FALSE_STARTS}
    unblamed = (seat for seat in status.seats if seat.rank not in blamed)
    return _stopping(
        ledger,
        roster.changed(
            attempt=status.attempt + 1,
            shape=roster.terms.shape,
            seats=holds(ledger, roster, unblamed),
            stop_grace_seconds=restart.grace_seconds,
            restarts=status.restarts + restart.counted,
            software_restarts=status.software_restarts + (restart.cause is Cause.POD_FAILED),
            false_starts=status.false_starts + 1 if restart.cause in _FALSE_STARTS else 0,
            unhandled_fault=None,
            incidents=(*status.incidents, incident)[-_INCIDENTS_KEPT:],
        ),
    )


def stop_outgoing(ledger: Ledger, roster: Roster) -> Step:
    if not roster.outgoing:
        return Step(roster.entering(Phase.WAITING, ledger.now, "", ""))
    plan = evictions(ledger, roster)
    safe = (seat for seat in roster.status.seats if seat.node not in plan.abandoned_nodes)
    roster = _stopping(ledger, roster.changed(seats=holds(ledger, roster, safe)), plan.hung)
    return Step(roster, plan.wake_at, tuple(plan.deletes))


def suspend(ledger: Ledger, roster: Roster) -> Step:
    if roster.current:
        roster = roster.changed(attempt=roster.status.attempt + 1, stop_grace_seconds=None)
    message = "The job holds no chips. Set spec.runPolicy.suspend to false to run it."
    roster = roster.changed(seats=(), unhandled_fault=None).entering(
        Phase.SUSPENDED, ledger.now, "Suspended", message
    )
    plan = evictions(ledger, roster)
    return Step(roster, plan.wake_at, tuple(plan.deletes))


def _stopping(ledger: Ledger, roster: Roster, hung: str = "") -> Roster:
    message = "Waiting for the pods of the last attempt to exit."
    if hung:
        message += f" Pod {hung} is overdue; if it stays, look at its finalizers."
    return roster.entering(Phase.STOPPING, ledger.now, "Stopping", message)
