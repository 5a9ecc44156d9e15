"""Pods that join a running gang: replacements, and those beyond its minimum."""

from collections.abc import Sequence
from itertools import accumulate

from piton.api.causes import Cause
from piton.api.gang import Notice, Phase, chips_in
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.objects.pod import Pod, given_up_at
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.placement.binding import invalid_seats
from piton.placement.history import strict_placement_notice
from piton.placement.needs import needs_of
from piton.placement.network.whereabouts import describe_whereabouts
from piton.placement.search import seat_gang
from piton.placement.shortfall import explain_shortfall
from piton.preemption import leftovers
from piton.queueing import admission
from piton.queueing.queue_limits import affordable, too_many_nodes
from piton.queueing.turns import leave_queue, queue_figures
from piton.reconcile.phases.waiting import make_room, message_due_at
from piton.recovery import lone_leaders, pauses, scope
from piton.recovery.departures import awaits_workers
from piton.recovery.eviction import describe_outgoing
from piton.recovery.failures import RankFailure
from piton.recovery.holds import healthy_holds, held_for_stand_ins
from piton.recovery.responses import Restart
from piton.recovery.restart import begin_restart
from piton.status.job_status import TRANSIENT_REASONS
from piton.workloads.external.sizing import is_replica
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition


def let_pods_join(snapshot: Snapshot, gang: GangInfo) -> Transition:
    bound = {seat.rank for seat, pod in gang.seated if pod and pod.node}
    replacing = tuple(rank for rank in gang.status.replacing if rank not in bound)
    gang, shortfall = _seat_newcomers(snapshot, gang.changed(replacing=replacing))
    awaited = leftovers.needed(snapshot, gang, shortfall.reason) if shortfall else ()
    if replacing:
        gang = leave_queue(gang).changed(backlog=None, leftovers=awaited)
        return _await_replacements(snapshot, gang, shortfall)
    gang, due_at, _ = _with_backlog(
        snapshot, gang.changed(previous=(), leftovers=awaited), shortfall
    )
    gang, starves_at, _ = _make_room_for_replicas(snapshot, gang, shortfall)
    gives_up_at = lone_leaders.gives_up_at(snapshot, gang)
    if gives_up_at and gives_up_at <= snapshot.now:
        return Transition(begin_restart(snapshot, gang, lone_leaders.restart(snapshot, gang)))
    gang = gang.entering(
        Phase.RUNNING, snapshot.now, Reason.GANG_SCHEDULED, _describe_seats(snapshot, gang)
    )
    return Transition(gang, earliest(due_at, starves_at, gives_up_at))


def _await_replacements(snapshot: Snapshot, gang: GangInfo, shortfall: Notice | None) -> Transition:
    """Say what the survivors are waiting for, and restart more pods if that takes too long."""
    ranks = (
        f"rank{'s' * (len(gang.status.replacing) > 1)} {first_few(map(str, gang.status.replacing))}"
    )
    escalation = scope.next_escalation(snapshot, gang, no_room=shortfall is not None)
    paused_until = (gang.status.budget and gang.status.budget.paused_until) or 0
    stopped_at = max(gang.status.incidents[-1].stopped_at or snapshot.now, paused_until)
    waiting_since = given_up_at(gang.retiring, gang.status) if gang.retiring else stopped_at
    deadline = waiting_since + escalation.after_seconds if waiting_since and escalation else None
    if escalation and deadline is not None and deadline <= snapshot.now:
        text = f"{ranks} found no place in {escalation.after_seconds} s"
        moving = escalation.ranks or gang.status.replacing[:1]
        failures = [RankFailure(Cause.POD_DISRUPTED, rank, text) for rank in moving]
        grace = scope.grace_seconds(snapshot, gang)
        restart = Restart(failures, grace, whole=escalation.ranks is None, continues=True)
        return Transition(begin_restart(snapshot, gang, restart))
    why = shortfall or Notice(reason=Reason.REPLACING_PODS, message="The other pods keep running.")
    message = f"Replacing {ranks}. {why.message}"
    if gang.retiring:
        message += f" {describe_outgoing(snapshot, gang)}"
    elif shortfall and escalation:
        more = f"the rest of its {escalation.unit}" if escalation.ranks else "the whole job"
        message += f" After {escalation.after_seconds} s without room, {more} restarts."
    return Transition(gang.entering(Phase.RUNNING, snapshot.now, why.reason, message), deadline)


def _make_room_for_replicas(snapshot: Snapshot, gang: GangInfo, why: Notice | None) -> Transition:
    """A service's further replicas could wait for ever, so they reclaim and earmark as gangs do."""
    if not gang.external:
        return Transition(gang)
    is_service = any(map(is_replica, gang.candidates))
    if not (is_service and gang.status.backlog):
        status = gang.status
        left = leave_queue(gang).changed(published_at=status.published_at)
        return Transition(left.changed(leftovers=status.leftovers))
    if not why:
        return Transition(gang.changed(reclaim=None))
    gang = gang.changed(waiting_since=gang.status.waiting_since or snapshot.now)
    return make_room(snapshot, gang)


def _with_backlog(snapshot: Snapshot, gang: GangInfo, why: Notice | None) -> Transition:
    status = gang.status
    if why and why.reason not in TRANSIENT_REASONS and (figures := queue_figures(snapshot, gang)):
        why = Notice(reason=why.reason, message=f"{why.message} It is in {figures}")
    if why == status.backlog or (why is None and gang.to_bind and gang.candidates):
        return Transition(gang)
    same_reason = why and status.backlog and why.reason == status.backlog.reason
    if same_reason and (quiet_until := message_due_at(snapshot, status)):
        return Transition(gang, quiet_until)
    return Transition(gang.changed(backlog=why, published_at=snapshot.now if why else None))


def _seat_newcomers(snapshot: Snapshot, gang: GangInfo) -> tuple[GangInfo, Notice | None]:
    """Seat the pods that can join now, and say why any others cannot."""
    status = gang.status
    if status.switch or (status.budget and status.budget.restart_at):
        return gang, None
    if gang.candidates and pauses.retry_at(status) > snapshot.now:
        return gang, pauses.pause_notice(status)
    if gang.to_bind:
        spoiled = invalid_seats(snapshot, gang)
        return gang.changed(seats=tuple(s for s in status.seats if s.rank not in spoiled)), None
    # A workload that was scaled to 0 asks for nothing, so no limit would count its last pods.
    if gang.is_finishing or not gang.terms.replicas:
        return gang, None
    ours = snapshot.settings.scheduler_name
    pods = [p for p in gang.candidates if not p.requirements.unsupported and p.scheduler == ours]
    if gang.candidates and (problem := _problem(snapshot, gang, pods)):
        return gang, problem
    # A rank never runs twice, and its old pod's chips may be the ones that it needs.
    coming = gang.is_laid_out_at_once and len(pods) < len(status.replacing)
    if not pods or gang.outgoing or coming:
        return gang, None
    pods.sort(key=lambda pod: (pod.rank not in status.replacing, gang.bind_order(pod)))
    pods, allowed, over_quota = _affordable_lots(snapshot, gang, pods)
    if not allowed:
        return gang, over_quota
    trial = seat_gang(snapshot, gang, pods[:allowed], needs_of(gang))
    if too_many := too_many_nodes(snapshot, gang, trial.seats.values()):
        return gang, too_many
    last_nodes = {seat.rank: seat.node for seat in (*status.seats, *status.previous)}
    seats = {seat.rank: seat for seat in status.seats}
    for seat in trial.seats.values():
        seats[seat.rank] = seat.changed(in_place=last_nodes.get(seat.rank) == seat.node or None)
    gang = gang.changed(seats=held_for_stand_ins(gang, (seats[rank] for rank in sorted(seats))))
    # What was being freed for these pods is theirs now.
    gang = gang.changed(reclaim=None) if trial.seats else gang
    if trial.complete:
        return gang, over_quota
    return gang, strict_placement_notice(snapshot, gang, trial) or explain_shortfall(trial)


def _affordable_lots(
    snapshot: Snapshot, gang: GangInfo, pods: list[Pod]
) -> tuple[list[Pod], int, Notice | None]:
    """A limit that cuts through a subgroup allows none of it."""
    if not gang.topology:
        return pods, *affordable(snapshot, gang, pods)
    steps = gang.topology.in_steps(pods, {pod.uid for pod in gang.members()})
    pods = list({pod.uid: pod for lot in (*steps, pods) for pod in lot}.values())
    allowed, over_quota = affordable(snapshot, gang, pods)
    ends = (end for end in accumulate(map(len, steps), initial=0) if end <= allowed)
    return pods, max(ends) if over_quota else allowed, over_quota


def _problem(snapshot: Snapshot, gang: GangInfo, placeable: Sequence[Pod]) -> Notice | None:
    if not placeable and (notice := admission.unsupported_by(gang.candidates)):
        return notice
    if not gang.external:
        return None
    # A workload that never ends must not keep a closed queue open for its new pods.
    closed = None if gang.status.replacing else admission.queue_refusal(snapshot.cache, gang)
    return gang.external.problem or closed


def _describe_seats(snapshot: Snapshot, gang: GangInfo) -> str:
    seats = sorted((seat for seat, _ in gang.seated), key=lambda seat: seat.rank)
    used = dict.fromkeys(seat.node for seat in seats)
    nodes = first_few(used) + describe_whereabouts(snapshot, used)
    pods, chips = count(len(seats), "pod"), count(chips_in(seats), "chip")
    missing = gang.terms.replicas - len(seats)
    rest = f" Another {missing} will join when there is room." if missing > 0 else ""
    if gang.terms.replicas < gang.asked.replicas:
        rest = f" It is elastic, and grows towards {gang.asked.replicas} pods when there is room."
    if gang.terms.replicas < gang.asked.sizes[0]:
        rest += " It is below its minAvailable, and would not restart at this size."
    if gang.is_finishing or (gang.external and not gang.candidates):
        rest = ""
    if awaits_workers(gang) and all(pod.is_stand_in for pod in gang.candidates):
        holds = healthy_holds(snapshot, gang, (s for s in gang.status.seats if not s.pod_uid))
        held = first_few(dict.fromkeys(seat.node for seat in holds))
        rest = f" Its controller has yet to make {count(missing, 'worker')}"
        rest += f", for which {held} is held." if held else "."
    if gang.status.is_unchanged_adoption:
        rest += " Piton adopted it as it was."
    return f"Attempt {gang.status.attempt} has {pods} and {chips} on {nodes}.{rest}"
