"""A gang before it runs: admitted, given pods, and seated."""

from collections.abc import Sequence

from piton.api import names
from piton.api.gang import Cause, Notice, Phase, Seat
from piton.api.reasons import Reason
from piton.api.resources import POD
from piton.cluster.actions import delete_as_seen, earliest
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger, suspect_until
from piton.cluster.wording import count, first_few
from piton.elastic.resizing import choose_size
from piton.queueing import admission, mindie_scaling, resource_quota
from piton.queueing.turns import out_of_line
from piton.reconcile.phases.quota import mind_quota
from piton.reconcile.phases.waiting import contend
from piton.recovery import pauses
from piton.recovery.departures import successor_due_at, untaken
from piton.recovery.failures import Trouble
from piton.recovery.holds import healthy_holds, left_behind
from piton.recovery.responses import FORCE_GRACE_SECONDS, Restart
from piton.recovery.restart import begin_restart, stop_outgoing
from piton.workloads.ascendjob.leader_address import misdirected
from piton.workloads.external.sizing import short_roles
from piton.workloads.gang_info import NO_PODS_YET, Roster
from piton.workloads.transition import Step


def admit(ledger: Ledger, roster: Roster) -> Step:
    # A gang that has pods was admitted once, even if the record of that is lost.
    notice = admission.refusal(ledger.view, roster) or admission.too_big(ledger, roster)
    notice = (
        notice
        or (roster.guest and roster.guest.problem)
        or mindie_scaling.held_back(ledger, roster, mindie_scaling.ADMITTED)
    )
    if notice and not roster.pods:
        return Step(roster.entering(Phase.PENDING, ledger.now, notice.reason, notice.message))
    over_quota = None if roster.pods else resource_quota.shortfall(ledger, roster)
    return Step(_waiting(ledger, roster, over_quota or NO_PODS_YET))


def place(ledger: Ledger, roster: Roster) -> Step:
    if already_bound := [pod for pod in roster.current if pod.node]:
        return _seat_as_found(ledger, roster, already_bound)
    if outdated := _outdated(roster) or misdirected(ledger.view, roster, ledger.now):
        return Step(roster, actions=tuple(delete_as_seen(POD, pod.meta) for pod in outdated))

    step = mind_quota(ledger, roster)
    if step.roster.status.reason == Reason.POD_CREATE_FAILED:
        return step
    return step.then(_find_room(ledger, step.roster))


def _find_room(ledger: Ledger, roster: Roster) -> Step:
    roster, release_at = _hold(ledger, roster.changed(shape=roster.terms.shape))
    if roster.status.incidents:
        suspicion_ends = suspect_until(roster.status.incidents[-1]) or 0
        release_at = earliest(release_at, suspicion_ends if suspicion_ends > ledger.now else None)
    if (retry_at := pauses.retry_at(roster.status)) > ledger.now:
        paused = _waiting(ledger, roster, pauses.pause_notice(roster.status))
        return Step(paused, earliest(release_at, retry_at))
    if roster.terms.elastic and not admission.refusal(ledger.view, roster):
        roster, look_at, _ = choose_size(ledger, roster)
        release_at = earliest(release_at, look_at)
        if roster.outgoing:
            return stop_outgoing(ledger, roster)
    if obstacle := _obstacle(ledger, roster):
        return Step(_waiting(ledger, roster, obstacle), release_at)
    return Step(roster, release_at).then(contend(ledger, roster))


def _hold(ledger: Ledger, roster: Roster) -> tuple[Roster, float | None]:
    """Keep the holds that are healthy, but not for ever: others could be running on them."""
    status = roster.status
    since = max(status.since, (status.budget and status.budget.paused_until) or 0)
    until = successor_due_at(roster) or since + ledger.view.settings.restart_hold_seconds
    if not roster.terms.replicas and not (roster.guest and roster.guest.has_successor):
        # Its controller wants no pods any more.
        until = ledger.now
    seats, spares = (
        healthy_holds(ledger, roster, untaken(ledger, each) if status.vacated_at else each)
        if ledger.now < until
        else ()
        for each in (status.seats, status.spares)
    )
    previous = left_behind(status, {seat.rank for seat in status.seats}, seats)
    roster = roster.changed(seats=seats, spares=spares, previous=previous)
    return roster, until if seats or spares else None


def seat_of(pod: Pod) -> Seat:
    """The seat of a pod that is bound already."""
    marks = {k: v for k, v in pod.meta.annotations.items() if k in names.NETWORK_ANNOTATIONS}
    return Seat(
        rank=pod.rank or 0,
        node=pod.node,
        chips=tuple(sorted(pod.chips)),
        template=pod.slice.template.name if pod.slice else None,
        annotations=marks or None,
        pod_uid=pod.uid,
        restarts=pod.restarts.total or None,
    )


def _waiting(ledger: Ledger, roster: Roster, notice: Notice) -> Roster:
    """For something other than room."""
    return out_of_line(roster).entering(Phase.WAITING, ledger.now, notice.reason, notice.message)


def _outdated(roster: Roster) -> list[Pod]:
    """The job was edited while it waited, and its author expects the edit to count."""
    live = (pod for pod in roster.current if not (roster.guest or pod.meta.terminating))
    return [
        pod for pod in live if pod.meta.annotations.get(names.REVISION) != roster.terms.revision
    ]


def _seat_as_found(ledger: Ledger, roster: Roster, bound: Sequence[Pod]) -> Step:
    """Pods were bound without a record here: by another scheduler, or the Gang was deleted."""
    seated = out_of_line(roster).changed(seats=tuple(map(seat_of, bound)))
    # A guest's pods may have been serving for weeks. The missing ones join them.
    if len(bound) >= roster.minimum or roster.guest:
        return Step(
            seated.entering(Phase.BINDING, ledger.now, Reason.BINDING, "Found the pods bound.")
        )
    if notice := _other_scheduler(ledger, roster):
        return Step(_waiting(ledger, roster, notice))
    trouble = Trouble(Cause.BIND_FAILED, 0, "only part of the gang was bound")
    return Step(begin_restart(ledger, seated, Restart([trouble], FORCE_GRACE_SECONDS)))


def _other_scheduler(ledger: Ledger, roster: Roster) -> Notice | None:
    ours = ledger.view.settings.scheduler_name
    if other := next((pod.scheduler for pod in roster.current if pod.scheduler != ours), None):
        message = f"The pods wait for scheduler {other}. For Piton, set schedulerName: {ours}."
        return Notice(reason=Reason.OTHER_SCHEDULER, message=message)
    return None


def _obstacle(ledger: Ledger, roster: Roster) -> Notice | None:
    notice = admission.refusal(ledger.view, roster)
    if notice := notice or mindie_scaling.held_back(ledger, roster, mindie_scaling.SEATED):
        return notice
    if notice := (roster.guest and roster.guest.problem) or _missing_pods(ledger, roster):
        return notice
    if notice := admission.unsupported_by(roster.candidates):
        return notice
    return _other_scheduler(ledger, roster)


def _missing_pods(ledger: Ledger, roster: Roster) -> Notice | None:
    existing, minimum = len(roster.unseated), roster.minimum
    more_are_coming = existing < roster.terms.replicas and roster.job not in ledger.view.refusals
    if not roster.guest and (existing < minimum or more_are_coming):
        return NO_PODS_YET
    if admission.has_its_minimum(roster):
        return None
    if gates := sorted({gate for pod in roster.unseated for gate in pod.gates}):
        message = (
            f"Its pods have scheduling gate {first_few(gates)}. It starts once that is removed."
        )
        return Notice(reason=Reason.SCHEDULING_GATED, message=message)
    if not roster.terms.replicas:
        return Notice(reason=Reason.WAITING_FOR_PODS, message="It has no pods that wait.")
    short = short_roles(roster.group.spec, roster.candidates) if existing >= minimum else ()
    roles = (f"{roster.group.spec.min_task_member[role]} of role {role}" for role in sorted(short))
    needed = first_few(roles) or count(minimum, "pod")
    message = f"Waiting for its controller to create its pods. It needs {needed} to start."
    return Notice(reason=Reason.WAITING_FOR_PODS, message=message)
