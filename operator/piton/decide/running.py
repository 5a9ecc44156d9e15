"""A gang that has seats: finish its bind, watch over it, and let it grow."""

from piton.api.gang import Cause, Phase
from piton.decide.restarting import begin_restart
from piton.decide.starting import extra_seats, seat_of
from piton.decide.step import Step
from piton.model.actions import earliest
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.model.wording import count, first_few
from piton.policy.placement.handshake import spoiled_seats
from piton.policy.recovery import response
from piton.policy.recovery.response import Fail, Restart, Stay, Succeed
from piton.policy.recovery.trouble import Trouble


def supervise(ledger: Ledger, roster: Roster) -> Step:
    roster, now = _up_to_date(roster), ledger.now
    match _upheaval(ledger, roster) or response.respond(ledger, roster):
        case Succeed():
            message = "The job's pods ended with exit code 0."
            return Step(roster.entering(Phase.SUCCEEDED, now, "JobSucceeded", message))
        case Fail(notice):
            return Step(roster.entering(Phase.FAILED, now, notice.reason, notice.message))
        case Restart() as restart:
            return Step(begin_restart(ledger, roster, restart))
        case Stay(fault, wake_at):
            roster = roster.changed(unhandled_fault=fault)
    if roster.status.phase is Phase.BINDING and roster.to_bind:
        return Step(roster, earliest(wake_at, _bind_deadline(ledger, roster)))
    roster = _grown(ledger, roster)
    return Step(roster.entering(Phase.RUNNING, now, "GangScheduled", _whereabouts(roster)), wake_at)


def _up_to_date(roster: Roster) -> Roster:
    """Note what the pods alone would not remember, or that happened without us."""
    done = {
        pod.uid for pod in roster.current if pod.phase == "Succeeded" and not pod.meta.terminating
    }
    seats = tuple(
        seat.model_copy(update={"succeeded": True})
        if seat.pod_uid in done and not seat.succeeded
        else seat
        for seat in roster.status.seats
    )
    joined = tuple(seat_of(pod) for pod in roster.unseated if pod.node)
    ran = all(pod and pod.phase == "Running" for _, pod in roster.seated)
    return roster.changed(
        seats=seats + joined, false_starts=0 if ran else roster.status.false_starts
    )


def _bind_deadline(ledger: Ledger, roster: Roster) -> float:
    return roster.status.since + ledger.view.settings.bind_timeout_seconds


def _upheaval(ledger: Ledger, roster: Roster) -> Restart | Fail | None:
    """Reasons to start again that are no member's trouble."""
    if roster.status.shape != roster.terms.shape:
        text = (
            f"the job was changed from {roster.status.shape} to {roster.terms.shape} (pods x chips)"
        )
        return response.restart(ledger, roster, [Trouble(Cause.RESIZED, 0, text)])
    if roster.status.phase is not Phase.BINDING or not roster.to_bind:
        return None
    # A seat is never moved, because a bind that timed out may still land. All start again.
    why = spoiled_seats(ledger, roster)
    if not why and _bind_deadline(ledger, roster) <= ledger.now:
        refusal = ledger.view.refusals.get(roster.key)
        cause = (
            refusal.message if refusal else "the device plugin did not take up the pod before it"
        )
        why = {seat.rank: f"{cause} (node {seat.node})" for seat, _ in roster.to_bind}
    troubles = [
        Trouble(Cause.BIND_FAILED, seat.rank, f"pod {pod.name} was not bound: {why[seat.rank]}")
        for seat, pod in roster.to_bind
        if seat.rank in why
    ]
    return Restart(troubles, response.FORCE_GRACE_SECONDS) if troubles else None


def _grown(ledger: Ledger, roster: Roster) -> Roster:
    seats = roster.status.seats
    if roster.to_bind:
        spoiled = spoiled_seats(ledger, roster)
        return roster.changed(seats=tuple(seat for seat in seats if seat.rank not in spoiled))
    return roster.changed(seats=seats + extra_seats(ledger, roster)) if roster.unseated else roster


def _whereabouts(roster: Roster) -> str:
    seats, replicas = roster.status.seats, roster.terms.replicas
    nodes = first_few(dict.fromkeys(seat.node for seat in seats))
    chips = count(sum(len(seat.chips) for seat in seats), "chip")
    rest = (
        f" The other {replicas - len(seats)} join when there is room."
        if len(seats) < replicas
        else ""
    )
    pods = count(len(seats), "pod")
    return f"Attempt {roster.status.attempt} has {pods} and {chips} on {nodes}.{rest}"
