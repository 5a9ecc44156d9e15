"""Phases Pending and Waiting: admit a gang, wait for its pods, and find them seats."""

from collections.abc import Sequence

from piton.api import names
from piton.api.causes import Cause
from piton.api.gang import Notice, Phase, Seat
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.cluster.actions import delete_as_seen, earliest
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot, suspect_until
from piton.cluster.wording import count, first_few
from piton.elastic.resizing import choose_size
from piton.node_check import gate
from piton.placement.idle_room import never_fits, pods_to_make
from piton.preemption.backfill import overstaying
from piton.queueing import admission, mindie_scaling, resource_quota, time_limits
from piton.queueing.turns import leave_queue
from piton.ranktable.reach import table_overflow
from piton.reconcile.phases.quota import enforce_quota
from piton.reconcile.phases.waiting import message_due_at, seat_or_wait
from piton.recovery import pauses
from piton.recovery.departures import successor_due_at, untaken
from piton.recovery.failures import RankFailure
from piton.recovery.holds import healthy_holds, previous_seats
from piton.recovery.responses import FORCE_GRACE_SECONDS, Restart
from piton.recovery.restart import begin_restart, stop_outgoing
from piton.workloads.ascendjob.leader_address import pods_with_stale_address
from piton.workloads.external.sizing import short_roles
from piton.workloads.gang_info import NO_PODS_YET, GangInfo
from piton.workloads.transition import Transition


def admit(snapshot: Snapshot, gang: GangInfo) -> Transition:
    notice = (
        _refusal(snapshot, gang)
        or admission.too_big(snapshot, gang)
        or (gang.external and gang.external.problem)
        or mindie_scaling.held_back(snapshot, gang, mindie_scaling.ADMITTED)
    )
    # A gang that has pods was admitted once, even if the record of that is lost.
    if notice and not gang.pods:
        return Transition(gang.entering(Phase.PENDING, snapshot.now, notice.reason, notice.message))
    over_quota = None if gang.pods else resource_quota.shortfall(snapshot, gang)
    return Transition(_waiting(snapshot, gang, over_quota or NO_PODS_YET))


def place(snapshot: Snapshot, gang: GangInfo) -> Transition:
    if already_bound := [pod for pod in gang.current if pod.node]:
        return _seat_as_found(snapshot, gang, already_bound)
    if outdated := _outdated_pods(gang) or pods_with_stale_address(
        snapshot.cache, gang, snapshot.now
    ):
        return Transition(gang, actions=tuple(delete_as_seen(POD, pod.meta) for pod in outdated))

    transition = enforce_quota(snapshot, gang)
    if transition.gang.status.reason == Reason.POD_CREATE_FAILED:
        return transition
    return transition.then(_find_room(snapshot, transition.gang))


def _refusal(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    refused = admission.refusal(snapshot.cache, gang) or time_limits.too_long(snapshot.cache, gang)
    return refused or table_overflow(snapshot, gang)


def _find_room(snapshot: Snapshot, gang: GangInfo) -> Transition:
    gang, wake_at = _keep_holds(snapshot, gang.changed(shape=gang.terms.shape))
    if last := gang.status.last_incident:
        suspicion_ends = suspect_until(last) or 0
        wake_at = earliest(wake_at, suspicion_ends if suspicion_ends > snapshot.now else None)
    if (retry_at := pauses.retry_at(gang.status)) > snapshot.now:
        paused = _waiting(snapshot, gang, pauses.pause_notice(gang.status))
        return Transition(paused, earliest(wake_at, retry_at))
    is_refused = _refusal(snapshot, gang) is not None
    if gang.terms.elastic and not gang.status.is_checking and not is_refused:
        gang, resize_at, _ = choose_size(snapshot, gang)
        wake_at = earliest(wake_at, resize_at)
        if gang.outgoing:
            return stop_outgoing(snapshot, gang)
    if not is_refused and (why := never_fits(snapshot.cache, gang)):
        return Transition(gang, wake_at).then(_unplaceable(snapshot, gang, why))
    if obstacle := _obstacle(snapshot, gang):
        return Transition(_waiting(snapshot, gang, obstacle), wake_at)
    if (checking := gate.wait_for_check(snapshot, gang)).wake_at:
        return checking
    return Transition(gang, wake_at).then(seat_or_wait(snapshot, checking.gang))


def _keep_holds(snapshot: Snapshot, gang: GangInfo) -> tuple[GangInfo, float | None]:
    """Keep the holds that are healthy, but not for ever: others could be running on them."""
    status = gang.status
    checked_by = gate.deadline(status.check, snapshot.settings) if status.check else 0
    since = max(status.since, (status.budget and status.budget.paused_until) or 0, checked_by)
    until = successor_due_at(gang) or since + snapshot.settings.restart_hold_seconds
    if not gang.terms.replicas and not (gang.external and gang.external.has_successor):
        # The workload's controller wants no pods any more.
        until = snapshot.now
    needed, needed_at = overstaying(snapshot, gang)

    def kept(holds: tuple[Seat, ...]) -> tuple[Seat, ...]:
        free = untaken(snapshot, gang, holds) if status.vacated_at else holds
        free = (seat for seat in free if seat.node not in needed)
        return healthy_holds(snapshot, gang, free) if snapshot.now < until else ()

    seats, spares = kept(status.seats), kept(status.spares)
    gang = gang.changed(seats=seats, spares=spares, previous=previous_seats(status, kept=seats))
    return gang, earliest(until, needed_at) if seats or spares else None


def seat_of(pod: Pod) -> Seat:
    """The seat of a pod that is bound already."""
    marks = {k: v for k, v in pod.meta.annotations.items() if k in names.NETWORK_ANNOTATIONS}
    return Seat(
        rank=pod.rank or 0,
        node=pod.node,
        chips=tuple(sorted(pod.chips)),
        template=pod.slice.template.name if pod.slice else None,
        share=pod.requirements.share if pod.chips else None,
        annotations=marks or None,
        pod_uid=pod.uid,
        restarts=pod.restarts.total or None,
    )


def _waiting(snapshot: Snapshot, gang: GangInfo, notice: Notice) -> GangInfo:
    """The gang waits for something other than room, so it leaves the queue."""
    return leave_queue(gang).entering(Phase.WAITING, snapshot.now, notice.reason, notice.message)


def _unplaceable(snapshot: Snapshot, gang: GangInfo, notice: Notice) -> Transition:
    """The gang waits for more nodes. It claims no share, and holds up nobody."""
    status, now = gang.status, snapshot.now
    if status.unplaceable and status.reason == notice.reason:
        if status.message == notice.message:
            return Transition(gang)
        if quiet_until := message_due_at(snapshot, status):
            return Transition(gang, quiet_until)
    waiting, since = _waiting(snapshot, gang, notice), status.waiting_since or now
    return Transition(waiting.changed(waiting_since=since, published_at=now, unplaceable=True))


def _outdated_pods(gang: GangInfo) -> list[Pod]:
    """The job was edited while it waited, and its author expects the edit to count."""
    live = (pod for pod in gang.current if not (gang.external or pod.meta.terminating))
    return [pod for pod in live if pod.meta.annotations.get(names.REVISION) != gang.terms.revision]


def _seat_as_found(snapshot: Snapshot, gang: GangInfo, bound: Sequence[Pod]) -> Transition:
    """Pods were bound without a record here: by another scheduler, or the Gang was deleted."""
    seated = leave_queue(gang).changed(seats=tuple(map(seat_of, bound)))
    # An external workload's pods may have been serving for weeks. The missing ones join them.
    if len(bound) >= gang.minimum or gang.external:
        message = "Found the pods bound."
        return Transition(seated.entering(Phase.BINDING, snapshot.now, Reason.BINDING, message))
    if notice := _other_scheduler(snapshot, gang):
        return Transition(_waiting(snapshot, gang, notice))
    failure = RankFailure(Cause.BIND_FAILED, 0, "only part of the gang was bound")
    return Transition(begin_restart(snapshot, seated, Restart([failure], FORCE_GRACE_SECONDS)))


def _other_scheduler(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    ours = snapshot.settings.scheduler_name
    if other := next((pod.scheduler for pod in gang.current if pod.scheduler != ours), None):
        message = f"The pods wait for scheduler {other}. For Piton, set schedulerName: {ours}."
        return Notice(reason=Reason.OTHER_SCHEDULER, message=message)
    return None


def _obstacle(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    return (
        _refusal(snapshot, gang)
        or mindie_scaling.held_back(snapshot, gang, mindie_scaling.SEATED)
        or (gang.external.problem if gang.external else None)
        or _missing_pods(snapshot, gang)
        or admission.unsupported_by(gang.candidates)
        or _other_scheduler(snapshot, gang)
    )


def _missing_pods(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    existing, minimum = len(gang.unseated), gang.minimum
    is_refused = gang.job in snapshot.cache.refusals
    more_are_coming = not is_refused and existing < pods_to_make(snapshot.cache, gang)
    if not gang.external and (existing < minimum or more_are_coming):
        return NO_PODS_YET
    if admission.has_its_minimum(gang):
        return None
    if gates := sorted({gate for pod in gang.unseated for gate in pod.gates}):
        named = first_few(gates)
        message = f"Its pods have scheduling gate {named}. It starts once that is removed."
        return Notice(reason=Reason.SCHEDULING_GATED, message=message)
    if not gang.terms.replicas:
        return Notice(reason=Reason.WAITING_FOR_PODS, message="It has no pods that wait.")
    short = short_roles(gang.group.spec, gang.candidates) if existing >= minimum else ()
    roles = (f"{gang.group.spec.min_task_member[role]} of role {role}" for role in sorted(short))
    needed = first_few(roles) or count(minimum, "pod")
    if gang.topology and (policies := gang.topology.policies):
        whole = (f"{p.min_sub_groups} of {p.name}" for p in policies if p.min_sub_groups)
        needed += ", in whole subgroups" + "".join(f", with {each}" for each in whole) + ","
    message = f"Waiting for its controller to create its pods. It needs {needed} to start."
    there = {pod.uid for pod in gang.candidates}
    if gang.topology and (part := [e.name for e in gang.topology.subgroups if e.lacks(there)]):
        message += f" Subgroup {first_few(part)} lacks pods."
    return Notice(reason=Reason.WAITING_FOR_PODS, message=message)
