"""A gang before it runs: admitted, given pods, and seated."""

from collections.abc import Sequence

from piton.api import names
from piton.api.gang import Cause, Notice, Phase, Seat
from piton.api.resources import POD
from piton.decide.restarting import begin_restart
from piton.decide.step import Step
from piton.model.actions import Delete, earliest
from piton.model.ledger import Ledger, suspect_until
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.model.wording import count
from piton.policy import admission, scaling
from piton.policy.jobs.story import WAITING_FOR_PODS
from piton.policy.placement.needs import needs_of
from piton.policy.placement.search import seat_gang
from piton.policy.placement.shortfall import explain
from piton.policy.recovery.holds import healthy_holds, left_behind
from piton.policy.recovery.responses import FORCE_GRACE_SECONDS, Restart
from piton.policy.recovery.trouble import Trouble

_NO_PODS_YET = Notice(reason=WAITING_FOR_PODS, message="Waiting for the job's pods to be created.")
_LONGEST_PAUSE_SECONDS = 300


def admit(ledger: Ledger, roster: Roster) -> Step:
    # A gang that has pods was admitted once, even if the record of that is lost.
    notice = admission.refusal(ledger.view, roster) or admission.too_big(ledger, roster)
    notice = notice or scaling.held_back(ledger, roster, scaling.ADMITTED)
    if notice and not roster.pods:
        return Step(roster.entering(Phase.PENDING, ledger.now, notice.reason, notice.message))
    return Step(_waiting(ledger, roster, _NO_PODS_YET))


def place(ledger: Ledger, roster: Roster) -> Step:
    if already_bound := [pod for pod in roster.current if pod.node]:
        return _adopt(ledger, roster, already_bound)
    if outdated := _outdated(roster):
        return Step(roster, actions=tuple(Delete(POD, pod.meta.key, pod.uid) for pod in outdated))

    roster, release_at = _hold(ledger, roster.changed(shape=roster.terms.shape))
    if roster.status.incidents:
        suspicion_ends = suspect_until(roster.status.incidents[-1]) or 0
        release_at = earliest(release_at, suspicion_ends if suspicion_ends > ledger.now else None)
    if (retry_at := _retry_at(roster)) > ledger.now:
        message = f"Pausing after {count(roster.status.false_starts, 'failed start')} in a row."
        paused = _waiting(ledger, roster, Notice(reason="BackOff", message=message))
        return Step(paused, earliest(release_at, retry_at))
    seats = _obstacle(ledger, roster) or _seats(ledger, roster)
    if isinstance(seats, Notice):
        return Step(_waiting(ledger, roster, seats), release_at)
    message = f"Binding {count(len(seats), 'pod')}."
    return Step(roster.changed(seats=seats).entering(Phase.BINDING, ledger.now, "Binding", message))


def _hold(ledger: Ledger, roster: Roster) -> tuple[Roster, float | None]:
    """Keep the holds that are healthy, but not for ever: others could be running on them."""
    status = roster.status
    until = status.since + ledger.view.settings.restart_hold_seconds
    seats, spares = (
        healthy_holds(ledger, roster, each) if ledger.now < until else ()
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
    )


def _waiting(ledger: Ledger, roster: Roster, notice: Notice) -> Roster:
    return roster.entering(Phase.WAITING, ledger.now, notice.reason, notice.message)


def _outdated(roster: Roster) -> list[Pod]:
    """The job was edited while it waited, and its author expects the edit to count."""
    live = (pod for pod in roster.current if not pod.meta.terminating)
    return [
        pod for pod in live if pod.meta.annotations.get(names.REVISION) != roster.terms.revision
    ]


def _retry_at(roster: Roster) -> float:
    status = roster.status
    if not status.false_starts:
        return 0
    pause: int = min(2 ** min(status.false_starts - 1, 16), _LONGEST_PAUSE_SECONDS)
    return status.incidents[-1].detected_at + pause


def _adopt(ledger: Ledger, roster: Roster, bound: Sequence[Pod]) -> Step:
    """Pods were bound without a record here: by another scheduler, or the Gang was deleted."""
    seated = roster.changed(seats=tuple(map(seat_of, bound)))
    if len(bound) >= roster.minimum:
        return Step(seated.entering(Phase.BINDING, ledger.now, "Binding", "Found the pods bound."))
    if notice := _other_scheduler(ledger, roster):
        return Step(_waiting(ledger, roster, notice))
    trouble = Trouble(Cause.BIND_FAILED, 0, "only part of the gang was bound")
    return Step(begin_restart(ledger, seated, Restart([trouble], FORCE_GRACE_SECONDS)))


def _other_scheduler(ledger: Ledger, roster: Roster) -> Notice | None:
    ours = ledger.view.settings.scheduler_name
    if other := next((pod.scheduler for pod in roster.current if pod.scheduler != ours), None):
        message = f"The pods wait for scheduler {other}. For Piton, set schedulerName: {ours}."
        return Notice(reason="OtherScheduler", message=message)
    return None


def _obstacle(ledger: Ledger, roster: Roster) -> Notice | None:
    notice = admission.refusal(ledger.view, roster)
    if notice := notice or scaling.held_back(ledger, roster, scaling.SEATED):
        return notice
    if len(roster.unseated) < roster.terms.replicas and (
        len(roster.unseated) < roster.minimum or roster.job not in ledger.view.refusals
    ):
        return _NO_PODS_YET
    constraints = {each for pod in roster.unseated for each in pod.demand.unsupported}
    if constraints:
        return admission.unsupported([f"the pods' {each}" for each in sorted(constraints)])
    return _other_scheduler(ledger, roster)


def _seats(ledger: Ledger, roster: Roster) -> tuple[Seat, ...] | Notice:
    pods = sorted(roster.unseated, key=lambda pod: not pod.is_leader)
    allowed, over_quota = admission.affordable(ledger, roster, pods)
    if over_quota and allowed < roster.minimum:
        return over_quota
    for size in dict.fromkeys((allowed, roster.minimum)):
        needs = needs_of(roster)._replace(may_share_one_node=size == roster.terms.replicas)
        trial = seat_gang(ledger, roster, pods[:size], needs)
        if trial.complete:
            return tuple(sorted(trial.seats.values(), key=lambda seat: seat.rank))
    return explain(trial)
