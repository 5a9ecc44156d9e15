"""Phases Binding and Running: finish a gang's binds, respond to its failures, and keep it whole."""

import math
from collections.abc import Mapping
from dataclasses import replace

from piton.api import names
from piton.api.causes import CAUSES, Cause
from piton.api.gang import Notice, Phase, Remedy, Seat
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.elastic.resizing import grow
from piton.placement.binding import blocked_seats, invalid_seats
from piton.placement.history import false_starts
from piton.placement.spares import warm_spares
from piton.placement.volumes.binding import awaited_volumes
from piton.preemption import giving_way
from piton.reconcile.phases.joining import let_pods_join
from piton.reconcile.phases.starting import seat_of
from piton.recovery import (
    bare_pods,
    blame,
    budgets,
    hangs,
    incidents,
    pauses,
    scope,
    signals,
    stalls,
    triage,
)
from piton.recovery.container_restarts import count_restarts
from piton.recovery.crashes import ask_after_peers
from piton.recovery.departures import release_departing_pods, vacate
from piton.recovery.eviction import evict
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
from piton.recovery.restart import begin_restart
from piton.workloads.ascendjob.edits import restart_request
from piton.workloads.ascendjob.leader_address import pods_with_stale_address
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

# kube-scheduler waits this long for a volume too.
_PROVISIONING_SECONDS = 600


def supervise(snapshot: Snapshot, gang: GangInfo) -> Transition:
    # One write records at most one incident. A second waits for the cycle that this write brings.
    incidents_before = gang.status.incidents
    # 1. Catch up with the pods. An external workload that has none left goes back to Waiting.
    so_far = release_departing_pods(snapshot, _caught_up(snapshot, gang))
    if so_far.gang.status.phase is Phase.WAITING:
        return so_far
    # 2. Give up the warm spares that another gang has reclaimed, and advance any hot switch.
    so_far = so_far.then(advance_switch(snapshot, giving_way.give_up_spares(snapshot, so_far.gang)))
    # 3. Choose one response to the gang's failures, or to its end, and act on it.
    gang = so_far.gang
    match _response(snapshot, gang) if gang.status.incidents == incidents_before else Stay():
        case Succeed():
            now, message = snapshot.now, "The job's pods ended with exit code 0."
            gang = blame.closed(gang)
            return Transition(gang.entering(Phase.SUCCEEDED, now, Reason.JOB_SUCCEEDED, message))
        case Fail() as fail:
            return Transition(_failed(snapshot, gang, fail))
        case Restart() as restart if bare_pods.would_lose_pods(gang, restart):
            return bare_pods.unseat(snapshot, gang, restart.failures)
        case Restart() as restart:
            so_far = Transition(begin_restart(snapshot, gang, restart))
            if restart.whole:
                return so_far
        case HotSwitch(failure, to, notice):
            (old,) = gang.members({failure.rank})
            gang = gang.changed(unhandled_fault=notice)
            so_far = Transition(begin_switch(snapshot, gang, old, to))
        case Stay(notice, wake_at, reported):
            marks = tuple(signals.report_unhealthy(gang, reported))
            gang = gang.changed(unhandled_fault=notice, seats=_with_reported_causes(gang, reported))
            so_far = so_far.then(Transition(gang, wake_at, marks)).then(
                ask_after_peers(snapshot, gang)
            )
    # 4. Count the containers that the kubelet has restarted, which can fail the job.
    if so_far.gang.status.incidents == incidents_before:
        if isinstance(counted := count_restarts(snapshot, so_far.gang), Fail):
            return Transition(_failed(snapshot, so_far.gang, counted))
        so_far = so_far.then(counted)
    # 5. Wait for the gang's first binds to land.
    if so_far.gang.status.phase is Phase.BINDING and so_far.gang.to_bind:
        return so_far.then(_still_binding(snapshot, so_far.gang))
    return _keep_whole(snapshot, so_far, may_grow=so_far.gang.status.incidents == incidents_before)


def _keep_whole(snapshot: Snapshot, so_far: Transition, *, may_grow: bool) -> Transition:
    start_deadline = _start_deadline(snapshot, so_far.gang)
    # 6. Seat replacements and pods beyond the minimum, and let an elastic job grow.
    so_far = so_far.then(let_pods_join(snapshot, so_far.gang))
    retry_at = pauses.retry_at(so_far.gang.status)
    if may_grow and so_far.gang.status.phase is Phase.RUNNING:
        so_far = so_far.then(grow(snapshot, so_far.gang))
    if so_far.gang.status.phase is not Phase.RUNNING:
        # Step 6 has restarted the whole job, so the earlier steps' actions are dropped.
        return Transition(so_far.gang)
    # 7. Delete the pods that were replaced, choose warm spares, and answer ClusterD's hot switch.
    so_far = so_far.then(evict(snapshot, so_far.gang))
    gang = so_far.gang.changed(spares=warm_spares(snapshot, so_far.gang))
    wake_at = earliest(start_deadline, retry_at if retry_at > snapshot.now else None)
    return so_far.then(Transition(gang, wake_at, tuple(signals.switch_handshake(gang))))


def _response(snapshot: Snapshot, gang: GangInfo) -> Response:
    response: Response
    if restart := _gang_level_restart(snapshot, gang):
        counted = CAUSES[restart.cause].spends_backoff_limit
        restart = scope.as_further_move(gang, replace(restart, counted=counted))
        response = scope.within_limit(gang, restart)
    else:
        response = triage.respond(snapshot, gang)
    if isinstance(response, Restart) and not response.continues:
        response = budgets.over_threshold(gang, response.failures, snapshot.now) or response
    # The gang's own end or failure is counted before any preemption. The preemptor plans again.
    if isinstance(response, Succeed | Fail | Restart):
        return response
    planned = giving_way.eviction(snapshot, gang) or _requested_restart(snapshot, gang)
    return planned or hangs.restart_for_hang(snapshot, gang) or response


def _requested_restart(snapshot: Snapshot, gang: GangInfo) -> Restart | None:
    """The request names its attempt, so the write that begins the restart also uses it up."""
    request = gang.group.meta.annotations.get(names.RESTART)
    if gang.external or request != restart_request(gang.key, gang.status.attempt):
        return None
    # An older release could not open a Gang with a cause that it does not know.
    failure = RankFailure(Cause.POD_DISRUPTED, Seat.NO_RANK, "a user ran piton restart")
    return Restart([failure], snapshot.settings.grace_over_time, checkpoint=True)


def _failed(snapshot: Snapshot, gang: GangInfo, fail: Fail) -> GangInfo:
    notice, now = fail.notice, snapshot.now
    if gang.external:
        message = f"{notice.message} It is left to its controller."
        gang = gang.changed(unhandled_fault=Notice(reason=Cause.POD_FAILED, message=message))
        return vacate(snapshot, gang, {each.rank for each in fail.failures})
    gang = incidents.opened(gang, fail.failures, Remedy.FAIL_JOB, now).changed(unhandled_fault=None)
    return blame.closed(gang).entering(Phase.FAILED, now, notice.reason, notice.message)


def _caught_up(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    """Record successes, which a deleted pod would not show, and pods that others have bound."""
    status, now, successes = gang.status, snapshot.now, snapshot.cache.pods.successes
    seats = {seat.rank: seat for seat in status.seats}
    for seat in status.seats:
        if seat.pod_uid in successes and not seat.succeeded:
            seats[seat.rank] = seat.changed(succeeded=True)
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


def _with_reported_causes(gang: GangInfo, reported: Mapping[int, Cause]) -> tuple[Seat, ...]:
    """Once another controller has deleted a reported pod, only its seat can say why."""
    seats = []
    for seat in gang.status.seats:
        cause = reported.get(seat.rank)
        seats.append(seat if seat.reported == cause else seat.changed(reported=cause))
    return tuple(seats)


def _bind_deadline(snapshot: Snapshot, gang: GangInfo) -> float:
    limit = snapshot.settings.bind_timeout_seconds
    slow = awaited_volumes(snapshot, gang)
    # Equal shares are bound to a node one by one, and hundreds may go first.
    nodes = {seat.node for seat, _ in gang.to_bind if seat.share}
    pods = (pod for node in nodes for pod in snapshot.cache.pods.on_node(node))
    last = max((pod.placed_at for pod in pods), default=0)
    return max(gang.status.since, last) + (max(limit, _PROVISIONING_SECONDS) if slow else limit)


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
    """A restart for which no running pod is to blame: an edit, a timeout or a failed bind."""
    was, now_is = gang.status.shape, gang.terms.shape
    if was != now_is:
        text = f"the job was changed from {was} to {now_is} (pods x chips)"
        grace, saves = snapshot.settings.grace_over_time, gang.terms.elastic is not None
        return Restart([RankFailure(Cause.RESIZED, Seat.NO_RANK, text)], grace, checkpoint=saves)
    is_ending = any(seat.succeeded for seat in gang.status.seats)
    if not is_ending and pods_with_stale_address(snapshot.cache, gang, snapshot.now):
        text = "the leader's Service was made again, and could not keep its address"
        grace = scope.grace_seconds(snapshot, gang)
        return Restart([RankFailure(Cause.POD_DISRUPTED, Seat.NO_RANK, text)], grace)
    if (_start_deadline(snapshot, gang) or math.inf) <= snapshot.now:
        limit = snapshot.settings.start_timeout_seconds
        text = f"its pods did not all run within {limit} s (setting startTimeoutSeconds)"
        text = "; ".join([text, *stalls.describe_all(gang, snapshot.now)[:1]])
        return Restart([RankFailure(Cause.START_TIMEOUT, Seat.NO_RANK, text)], FORCE_GRACE_SECONDS)
    if gang.status.phase is not Phase.BINDING:
        return None
    # A seat is never moved, because a bind that timed out may still land. The whole gang restarts.
    why = invalid_seats(snapshot, gang)
    if not why and _bind_deadline(snapshot, gang) <= snapshot.now:
        why = blocked_seats(snapshot, gang)
    # Its seat may have healed since the pod was marked, but no bind would be sent.
    why = why or {s.rank: "its seat was given up" for s, p in gang.to_bind if gang.is_giving_up(p)}
    failures = [
        RankFailure(Cause.BIND_FAILED, seat.rank, f"pod {pod.name} was not bound: {why[seat.rank]}")
        for seat, pod in gang.to_bind
        if seat.rank in why
    ]
    return Restart(failures, FORCE_GRACE_SECONDS) if failures else None
