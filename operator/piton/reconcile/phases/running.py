"""A gang that has seats: finish its bind, watch over it, and keep it whole."""

import math
from collections.abc import Mapping

from piton.api.gang import Cause, Notice, Phase, Remedy, Seat
from piton.api.reasons import Reason
from piton.cluster.snapshot.snapshot import Ledger
from piton.cluster.wording import first_few
from piton.elastic.resizing import grow
from piton.placement.binding import blocked_seats, spoiled_seats
from piton.placement.history import false_starts
from piton.placement.spares import warm_spares
from piton.placement.volumes.binding import awaited_volumes
from piton.preemption import giving_way
from piton.reconcile.phases.joining import let_pods_join
from piton.reconcile.phases.starting import seat_of
from piton.recovery import budgets, incidents, pauses, scope, signals, stalls
from piton.recovery.container_restarts import count_restarts
from piton.recovery.departures import release_leavers, vacate
from piton.recovery.failures import Trouble
from piton.recovery.hot_switch import advance_switch, begin_switch
from piton.recovery.responses import (
    FORCE_GRACE_SECONDS,
    Fail,
    Relieve,
    Response,
    Restart,
    Stay,
    Succeed,
)
from piton.recovery.restart import begin_restart, evict
from piton.recovery.triage import respond
from piton.workloads.ascendjob.leader_address import misdirected
from piton.workloads.gang_info import Roster
from piton.workloads.transition import Step

# As long as kube-scheduler waits for a volume.
_PROVISIONING_SECONDS = 600


def supervise(ledger: Ledger, roster: Roster) -> Step:
    incidents_before = roster.status.incidents
    now, step = ledger.now, release_leavers(ledger, _up_to_date(ledger, roster))
    if step.roster.status.phase is Phase.WAITING:
        return step
    step = step.then(advance_switch(ledger, giving_way.give_up_spares(ledger, step.roster)))
    # One incident to a write: any other trouble is for the pass that this write brings.
    roster = step.roster
    match Stay() if roster.status.incidents != incidents_before else _response(ledger, roster):
        case Succeed():
            message = "The job's pods ended with exit code 0."
            return Step(roster.entering(Phase.SUCCEEDED, now, Reason.JOB_SUCCEEDED, message))
        case Fail() as failure:
            return Step(_failed(ledger, roster, failure))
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

    if step.roster.status.incidents == incidents_before:
        if isinstance(counted := count_restarts(ledger, step.roster), Fail):
            return Step(_failed(ledger, step.roster, counted))
        step = step.then(counted)
    return _carry_on(ledger, step, may_resize=step.roster.status.incidents == incidents_before)


def _carry_on(ledger: Ledger, step: Step, *, may_resize: bool) -> Step:
    if step.roster.status.phase is Phase.BINDING and step.roster.to_bind:
        return step.then(_still_binding(ledger, step.roster))
    step = step.then(Step(step.roster, _start_deadline(ledger, step.roster)))
    step = step.then(let_pods_join(ledger, step.roster))
    if (retry_at := pauses.retry_at(step.roster.status)) > ledger.now:
        step = step.then(Step(step.roster, retry_at))
    if may_resize and step.roster.status.phase is Phase.RUNNING:
        step = step.then(grow(ledger, step.roster))
    if step.roster.status.phase is not Phase.RUNNING:
        return Step(step.roster)
    step = step.then(evict(ledger, step.roster))
    roster = step.roster.changed(spares=warm_spares(ledger, step.roster))
    return step.then(Step(roster, actions=tuple(signals.switch_handshake(roster))))


def _response(ledger: Ledger, roster: Roster) -> Response:
    response = _upheaval(ledger, roster) or respond(ledger, roster)
    if isinstance(response, Restart) and not response.continues:
        response = budgets.overdrawn(roster, response.troubles, ledger.now) or response
    # Its own end or trouble comes first, so that it is counted. The taker then plans again.
    if isinstance(response, Succeed | Fail | Restart):
        return response
    return giving_way.eviction(ledger, roster) or response


def _failed(ledger: Ledger, roster: Roster, failure: Fail) -> Roster:
    notice, now = failure.notice, ledger.now
    if roster.guest:
        message = f"{notice.message} It is left to its controller."
        roster = roster.changed(unhandled_fault=Notice(reason=Cause.POD_FAILED, message=message))
        return vacate(ledger, roster, {each.rank for each in failure.troubles})
    roster = incidents.opened(roster, failure.troubles, Remedy.FAIL_JOB, now, checkpoint=False)
    roster = roster.changed(unhandled_fault=None)
    return roster.entering(Phase.FAILED, now, notice.reason, notice.message)


def _up_to_date(ledger: Ledger, roster: Roster) -> Roster:
    """Note what the pods alone would not remember, or that happened without us."""
    status, now, successes = roster.status, ledger.now, ledger.view.pods.successes
    seats = {
        seat.rank: seat.model_copy(update={"succeeded": True})
        if seat.pod_uid in successes and not seat.succeeded
        else seat
        for seat in status.seats
    }
    seats |= {pod.rank or 0: seat_of(pod) for pod in roster.unseated if pod.node}
    started = [seat.succeeded or (pod and pod.has_started) for seat, pod in roster.seated]
    is_up = any(started) if roster.guest and roster.guest.flexible else started and all(started)
    return roster.changed(
        seats=tuple(seats.values()),
        running_at=status.running_at or (now if is_up else None),
        retiring=tuple(pod.uid for pod in roster.retiring),
        false_starts=0 if _has_overcome_false_starts(roster) else status.false_starts,
    )


def _has_overcome_false_starts(roster: Roster) -> bool:
    retried = {rank for each in false_starts(roster.status)[-1:] for rank in each.ranks}
    members = roster.members()
    is_whole = len(members) == len(roster.seated) and retried <= {pod.rank for pod in members}
    return is_whole and not roster.status.replacing and all(pod.has_started for pod in members)


def _marked(roster: Roster, reported: Mapping[int, Cause]) -> tuple[Seat, ...]:
    """Once the pod is deleted, only its seat can say why."""
    return tuple(
        seat
        if seat.reported == reported.get(seat.rank)
        else seat.model_copy(update={"reported": reported.get(seat.rank)})
        for seat in roster.status.seats
    )


def _bind_deadline(ledger: Ledger, roster: Roster) -> float:
    limit = ledger.view.settings.bind_timeout_seconds
    slow = awaited_volumes(ledger, roster)
    return roster.status.since + (max(limit, _PROVISIONING_SECONDS) if slow else limit)


def _still_binding(ledger: Ledger, roster: Roster) -> Step:
    now, deadline = ledger.now, _bind_deadline(ledger, roster)
    if awaited := sorted(set(awaited_volumes(ledger, roster).values())):
        message = f"It has its nodes, but {first_few(awaited, '; ')}."
        roster = roster.entering(Phase.BINDING, now, Reason.WAITING_FOR_VOLUMES, message)
    return Step(roster, deadline if deadline > now else None)


def _start_deadline(ledger: Ledger, roster: Roster) -> float | None:
    status, limit = roster.status, ledger.view.settings.start_timeout_seconds
    since = status.since if status.phase is Phase.RUNNING else ledger.now
    return since + limit if limit and not status.running_at else None


def _upheaval(ledger: Ledger, roster: Roster) -> Restart | None:
    """Reasons to start again that are no member's trouble."""
    was, now_is = roster.status.shape, roster.terms.shape
    if was != now_is:
        text = f"the job was changed from {was} to {now_is} (pods x chips)"
        grace, saves = ledger.view.settings.grace_over_time, roster.terms.elastic is not None
        return Restart([Trouble(Cause.RESIZED, -1, text)], grace, checkpoint=saves)
    is_ending = any(seat.succeeded for seat in roster.status.seats)
    if not is_ending and misdirected(ledger.view, roster, ledger.now):
        text = "the leader's Service was made again, and could not keep its address"
        grace = scope.grace_seconds(ledger, roster, [])
        return Restart([Trouble(Cause.POD_DISRUPTED, -1, text)], grace)
    if (_start_deadline(ledger, roster) or math.inf) <= ledger.now:
        limit = ledger.view.settings.start_timeout_seconds
        text = f"its pods did not all run within {limit} s (setting startTimeoutSeconds)"
        text = "; ".join([text, *stalls.described(roster, ledger.now)[:1]])
        return Restart([Trouble(Cause.START_TIMEOUT, -1, text)], FORCE_GRACE_SECONDS)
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
