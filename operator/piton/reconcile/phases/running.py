"""A gang that has seats: finish its bind, watch over it, and keep it whole."""

import math
from collections.abc import Mapping

from piton.api.causes import Cause
from piton.api.gang import Notice, Phase, Remedy, Seat
from piton.api.reasons import Reason
from piton.cluster.snapshot.snapshot import Snapshot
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
from piton.recovery.departures import release_departing_pods, vacate
from piton.recovery.failures import RankFailure
from piton.recovery.hot_switch import advance_switch, begin_switch
from piton.recovery.responses import (
    FORCE_GRACE_SECONDS,
    Fail,
    HotSwitch,
    Response,
    Restart,
    Stay,
    Succeed,
)
from piton.recovery.restart import begin_restart, evict
from piton.recovery.triage import respond
from piton.workloads.ascendjob.leader_address import misdirected
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

# As long as kube-scheduler waits for a volume.
_PROVISIONING_SECONDS = 600


def supervise(snapshot: Snapshot, gang: GangInfo) -> Transition:
    incidents_before = gang.status.incidents
    now, transition = snapshot.now, release_departing_pods(snapshot, _up_to_date(snapshot, gang))
    if transition.gang.status.phase is Phase.WAITING:
        return transition
    transition = transition.then(
        advance_switch(snapshot, giving_way.give_up_spares(snapshot, transition.gang))
    )
    # One incident to a write: any other trouble is for the pass that this write brings.
    gang = transition.gang
    match Stay() if gang.status.incidents != incidents_before else _response(snapshot, gang):
        case Succeed():
            message = "The job's pods ended with exit code 0."
            return Transition(gang.entering(Phase.SUCCEEDED, now, Reason.JOB_SUCCEEDED, message))
        case Fail() as fail:
            return Transition(_failed(snapshot, gang, fail))
        case Restart() as restart:
            transition = Transition(begin_restart(snapshot, gang, restart))
            if restart.whole:
                return transition
        case HotSwitch(failure, to, notice):
            (old,) = gang.members({failure.rank})
            transition = Transition(
                begin_switch(snapshot, gang.changed(unhandled_fault=notice), old, to)
            )
        case Stay(notice, wake_at, reported):
            marks = tuple(signals.report_unhealthy(gang, reported))
            gang = gang.changed(unhandled_fault=notice, seats=_marked(gang, reported))
            transition = transition.then(Transition(gang, wake_at, marks))

    if transition.gang.status.incidents == incidents_before:
        if isinstance(counted := count_restarts(snapshot, transition.gang), Fail):
            return Transition(_failed(snapshot, transition.gang, counted))
        transition = transition.then(counted)
    return _carry_on(
        snapshot, transition, may_resize=transition.gang.status.incidents == incidents_before
    )


def _carry_on(snapshot: Snapshot, transition: Transition, *, may_resize: bool) -> Transition:
    if transition.gang.status.phase is Phase.BINDING and transition.gang.to_bind:
        return transition.then(_still_binding(snapshot, transition.gang))
    transition = transition.then(
        Transition(transition.gang, _start_deadline(snapshot, transition.gang))
    )
    transition = transition.then(let_pods_join(snapshot, transition.gang))
    if (retry_at := pauses.retry_at(transition.gang.status)) > snapshot.now:
        transition = transition.then(Transition(transition.gang, retry_at))
    if may_resize and transition.gang.status.phase is Phase.RUNNING:
        transition = transition.then(grow(snapshot, transition.gang))
    if transition.gang.status.phase is not Phase.RUNNING:
        return Transition(transition.gang)
    transition = transition.then(evict(snapshot, transition.gang))
    gang = transition.gang.changed(spares=warm_spares(snapshot, transition.gang))
    return transition.then(Transition(gang, actions=tuple(signals.switch_handshake(gang))))


def _response(snapshot: Snapshot, gang: GangInfo) -> Response:
    response = _gang_level_restart(snapshot, gang) or respond(snapshot, gang)
    if isinstance(response, Restart) and not response.continues:
        response = budgets.overdrawn(gang, response.failures, snapshot.now) or response
    # Its own end or trouble comes first, so that it is counted. The taker then plans again.
    if isinstance(response, Succeed | Fail | Restart):
        return response
    return giving_way.eviction(snapshot, gang) or response


def _failed(snapshot: Snapshot, gang: GangInfo, fail: Fail) -> GangInfo:
    notice, now = fail.notice, snapshot.now
    if gang.external:
        message = f"{notice.message} It is left to its controller."
        gang = gang.changed(unhandled_fault=Notice(reason=Cause.POD_FAILED, message=message))
        return vacate(snapshot, gang, {each.rank for each in fail.failures})
    gang = incidents.opened(gang, fail.failures, Remedy.FAIL_JOB, now, checkpoint=False)
    gang = gang.changed(unhandled_fault=None)
    return gang.entering(Phase.FAILED, now, notice.reason, notice.message)


def _up_to_date(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    """Note what the pods alone would not remember, or that happened without us."""
    status, now, successes = gang.status, snapshot.now, snapshot.cache.pods.successes
    seats = {
        seat.rank: seat.changed(succeeded=True)
        if seat.pod_uid in successes and not seat.succeeded
        else seat
        for seat in status.seats
    }
    seats |= {pod.rank or 0: seat_of(pod) for pod in gang.unseated if pod.node}
    started = [seat.succeeded or (pod and pod.has_started) for seat, pod in gang.seated]
    is_up = any(started) if gang.external and gang.external.flexible else started and all(started)
    return gang.changed(
        seats=tuple(seats.values()),
        running_at=status.running_at or (now if is_up else None),
        retiring=tuple(pod.uid for pod in gang.retiring),
        false_starts=0 if _has_overcome_false_starts(gang) else status.false_starts,
    )


def _has_overcome_false_starts(gang: GangInfo) -> bool:
    retried = {rank for each in false_starts(gang.status)[-1:] for rank in each.ranks}
    members = gang.members()
    is_whole = len(members) == len(gang.seated) and retried <= {pod.rank for pod in members}
    return is_whole and not gang.status.replacing and all(pod.has_started for pod in members)


def _marked(gang: GangInfo, reported: Mapping[int, Cause]) -> tuple[Seat, ...]:
    """Once the pod is deleted, only its seat can say why."""
    return tuple(
        seat
        if seat.reported == reported.get(seat.rank)
        else seat.changed(reported=reported.get(seat.rank))
        for seat in gang.status.seats
    )


def _bind_deadline(snapshot: Snapshot, gang: GangInfo) -> float:
    limit = snapshot.settings.bind_timeout_seconds
    slow = awaited_volumes(snapshot, gang)
    return gang.status.since + (max(limit, _PROVISIONING_SECONDS) if slow else limit)


def _still_binding(snapshot: Snapshot, gang: GangInfo) -> Transition:
    now, deadline = snapshot.now, _bind_deadline(snapshot, gang)
    if awaited := sorted(set(awaited_volumes(snapshot, gang).values())):
        message = f"It has its nodes, but {first_few(awaited, '; ')}."
        gang = gang.entering(Phase.BINDING, now, Reason.WAITING_FOR_VOLUMES, message)
    return Transition(gang, deadline if deadline > now else None)


def _start_deadline(snapshot: Snapshot, gang: GangInfo) -> float | None:
    status, limit = gang.status, snapshot.settings.start_timeout_seconds
    since = status.since if status.phase is Phase.RUNNING else snapshot.now
    return since + limit if limit and not status.running_at else None


def _gang_level_restart(snapshot: Snapshot, gang: GangInfo) -> Restart | None:
    """Reasons to start again that are no member's trouble."""
    was, now_is = gang.status.shape, gang.terms.shape
    if was != now_is:
        text = f"the job was changed from {was} to {now_is} (pods x chips)"
        grace, saves = snapshot.settings.grace_over_time, gang.terms.elastic is not None
        return Restart([RankFailure(Cause.RESIZED, -1, text)], grace, checkpoint=saves)
    is_ending = any(seat.succeeded for seat in gang.status.seats)
    if not is_ending and misdirected(snapshot.cache, gang, snapshot.now):
        text = "the leader's Service was made again, and could not keep its address"
        grace = scope.grace_seconds(snapshot, gang, [])
        return Restart([RankFailure(Cause.POD_DISRUPTED, -1, text)], grace)
    if (_start_deadline(snapshot, gang) or math.inf) <= snapshot.now:
        limit = snapshot.settings.start_timeout_seconds
        text = f"its pods did not all run within {limit} s (setting startTimeoutSeconds)"
        text = "; ".join([text, *stalls.described(gang, snapshot.now)[:1]])
        return Restart([RankFailure(Cause.START_TIMEOUT, -1, text)], FORCE_GRACE_SECONDS)
    if gang.status.phase is not Phase.BINDING:
        return None
    # A seat is never moved, because a bind that timed out may still land. All start again.
    why = spoiled_seats(snapshot, gang)
    if not why and _bind_deadline(snapshot, gang) <= snapshot.now:
        why = blocked_seats(snapshot, gang)
    failures = [
        RankFailure(Cause.BIND_FAILED, seat.rank, f"pod {pod.name} was not bound: {why[seat.rank]}")
        for seat, pod in gang.to_bind
        if seat.rank in why
    ]
    return Restart(failures, FORCE_GRACE_SECONDS) if failures else None
