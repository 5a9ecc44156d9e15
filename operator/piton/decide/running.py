"""A gang that has seats: finish its bind, watch over it, and keep it whole."""

from collections.abc import Mapping

from piton.api.gang import Cause, Phase, Remedy, Seat
from piton.decide import signals
from piton.decide.joining import let_pods_join
from piton.decide.restarting import begin_restart, evict
from piton.decide.starting import seat_of
from piton.decide.step import Step
from piton.decide.switching import advance_switch, begin_switch
from piton.model.actions import earliest
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.policy.placement.handshake import blocked_seats, spoiled_seats
from piton.policy.placement.spares import warm_spares
from piton.policy.recovery import incidents
from piton.policy.recovery.response import respond
from piton.policy.recovery.responses import (
    FORCE_GRACE_SECONDS,
    Fail,
    Relieve,
    Restart,
    Stay,
    Succeed,
)
from piton.policy.recovery.trouble import Trouble


def supervise(ledger: Ledger, roster: Roster) -> Step:
    now, step = ledger.now, advance_switch(ledger, _up_to_date(roster))
    # One incident to a write: any other trouble is for the pass that this write brings.
    just_switched = step.roster.status.replacements != roster.status.replacements
    roster = step.roster
    match Stay() if just_switched else _upheaval(ledger, roster) or respond(ledger, roster):
        case Succeed():
            message = "The job's pods ended with exit code 0."
            return Step(roster.entering(Phase.SUCCEEDED, now, "JobSucceeded", message))
        case Fail(notice, troubles):
            last = incidents.opened(roster, troubles, Remedy.FAIL_JOB, now, checkpoint=False)
            roster = roster.changed(incidents=last)
            return Step(roster.entering(Phase.FAILED, now, notice.reason, notice.message))
        case Restart() as restart:
            step = Step(begin_restart(ledger, roster, restart))
            if restart.whole:
                return step
        case Relieve(trouble, to, notice):
            (old,) = roster.members({trouble.rank})
            step = Step(begin_switch(ledger, roster.changed(unhandled_fault=notice), old, to))
        case Stay(notice, wake_at, reported):
            marks = tuple(signals.report_unhealthy(roster, reported))
            roster = roster.changed(unhandled_fault=notice, seats=_marked(roster, reported))
            step = step.then(Step(roster, wake_at, marks))

    if step.roster.status.phase is Phase.BINDING and step.roster.to_bind:
        deadline = _bind_deadline(ledger, roster)
        return step._replace(wake_at=earliest(step.wake_at, deadline if deadline > now else None))
    step = step.then(let_pods_join(ledger, step.roster))
    if step.roster.status.phase is not Phase.RUNNING:
        return Step(step.roster)
    step = step.then(evict(ledger, step.roster))
    roster = step.roster.changed(spares=warm_spares(ledger, step.roster))
    return step.then(Step(roster, actions=tuple(signals.switch_handshake(roster))))


def _up_to_date(roster: Roster) -> Roster:
    """Note what the pods alone would not remember, or that happened without us."""
    status = roster.status
    done = {p.uid for p in roster.current if p.phase == "Succeeded" and not p.meta.terminating}
    seats = {
        seat.rank: seat.model_copy(update={"succeeded": True})
        if seat.pod_uid in done and not seat.succeeded
        else seat
        for seat in status.seats
    }
    seats |= {pod.rank or 0: seat_of(pod) for pod in roster.unseated if pod.node}
    ran = not status.replacing and all(pod and pod.phase == "Running" for _, pod in roster.seated)
    return roster.changed(
        seats=tuple(seats.values()),
        retiring=tuple(pod.uid for pod in roster.retiring),
        false_starts=0 if ran else status.false_starts,
    )


def _marked(roster: Roster, reported: Mapping[int, Cause]) -> tuple[Seat, ...]:
    """Once the pod is deleted, only its seat can say why."""
    return tuple(
        seat
        if seat.reported == reported.get(seat.rank)
        else seat.model_copy(update={"reported": reported.get(seat.rank)})
        for seat in roster.status.seats
    )


def _bind_deadline(ledger: Ledger, roster: Roster) -> float:
    return roster.status.since + ledger.view.settings.bind_timeout_seconds


def _upheaval(ledger: Ledger, roster: Roster) -> Restart | None:
    """Reasons to start again that are no member's trouble."""
    was, now_is = roster.status.shape, roster.terms.shape
    if was != now_is:
        text = f"the job was changed from {was} to {now_is} (pods x chips)"
        return Restart([Trouble(Cause.RESIZED, -1, text)], ledger.view.settings.grace_over_time)
    if roster.status.phase is not Phase.BINDING:
        return None
    # A seat is never moved, because a bind that timed out may still land. All start again.
    why = spoiled_seats(ledger, roster)
    if not why and _bind_deadline(ledger, roster) <= ledger.now:
        why = blocked_seats(ledger, roster)
    troubles = [
        Trouble(Cause.BIND_FAILED, seat.rank, f"pod {pod.name} was not bound: {why[seat.rank]}")
        for seat, pod in roster.to_bind
        if seat.rank in why
    ]
    return Restart(troubles, FORCE_GRACE_SECONDS) if troubles else None
