"""Pods that join a running gang: replacements, and those beyond its minimum."""

from collections.abc import Sequence

from piton.api.gang import Cause, Notice, Phase, Seat
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.objects.pod import Pod, given_up_at
from piton.cluster.snapshot.snapshot import Ledger
from piton.cluster.wording import count, first_few
from piton.placement.binding import spoiled_seats
from piton.placement.history import strict_objection
from piton.placement.needs import needs_of
from piton.placement.search import seat_gang
from piton.placement.shortfall import explain
from piton.queueing import admission
from piton.queueing.queue_limits import affordable, too_many_nodes
from piton.queueing.turns import out_of_line, queue_figures
from piton.reconcile.phases.waiting import press, refresh_at
from piton.recovery import pauses, scope
from piton.recovery.eviction import awaited
from piton.recovery.failures import Trouble
from piton.recovery.responses import Restart
from piton.recovery.restart import begin_restart
from piton.status.job_status import PASSING_REASONS
from piton.workloads.external.sizing import is_replica
from piton.workloads.gang_info import Roster
from piton.workloads.transition import Step


def let_pods_join(ledger: Ledger, roster: Roster) -> Step:
    bound = {seat.rank for seat, pod in roster.seated if pod and pod.node}
    replacing = tuple(rank for rank in roster.status.replacing if rank not in bound)
    roster, shortfall = _seat_newcomers(ledger, roster.changed(replacing=replacing))
    if not replacing:
        roster, wake_at, _ = _with_backlog(ledger, roster.changed(previous=()), shortfall)
        roster, starves_at, _ = _pressing(ledger, roster, shortfall)
        message, wake_at = _whereabouts(roster), earliest(wake_at, starves_at)
        return Step(
            roster.entering(Phase.RUNNING, ledger.now, Reason.GANG_SCHEDULED, message), wake_at
        )
    roster = out_of_line(roster).changed(backlog=None)

    ranks = f"rank {first_few(map(str, replacing))}"
    escalation = scope.next_escalation(ledger, roster, no_room=shortfall is not None)
    paused_until = (roster.status.budget and roster.status.budget.paused_until) or 0
    stopped_at = max(roster.status.incidents[-1].stopped_at or ledger.now, paused_until)
    waiting_since = given_up_at(roster.retiring, roster.status) if roster.retiring else stopped_at
    deadline = waiting_since + escalation.after_seconds if waiting_since and escalation else None
    if escalation and deadline is not None and deadline <= ledger.now:
        text = f"{ranks} found no place in {escalation.after_seconds} s"
        troubles = [
            Trouble(Cause.POD_DISRUPTED, r, text) for r in escalation.ranks or replacing[:1]
        ]
        grace = scope.grace_seconds(ledger, roster, [])
        restart = Restart(troubles, grace, whole=escalation.ranks is None, continues=True)
        return Step(begin_restart(ledger, roster, restart))
    notice = shortfall or Notice(
        reason=Reason.REPLACING_PODS, message="The other pods keep running."
    )
    message = f"Replacing {ranks}. {notice.message}"
    if roster.retiring:
        message += f" {awaited(ledger, roster)}"
    elif shortfall and escalation:
        more = "the rest of its block" if escalation.ranks else "the whole job"
        message += f" After {escalation.after_seconds} s without room, {more} restarts."
    return Step(roster.entering(Phase.RUNNING, ledger.now, notice.reason, message), deadline)


def _pressing(ledger: Ledger, roster: Roster, shortfall: Notice | None) -> Step:
    """A service's further replicas may wait for ever, so they press for room as a gang does."""
    if not roster.guest:
        return Step(roster)
    is_service = any(map(is_replica, roster.candidates))
    if not (is_service and roster.status.backlog):
        published_at = roster.status.published_at
        return Step(out_of_line(roster).changed(published_at=published_at))
    if not shortfall:
        return Step(roster.changed(reclaim=None))
    return press(ledger, roster.changed(waiting_since=roster.status.waiting_since or ledger.now))


def _with_backlog(ledger: Ledger, roster: Roster, why: Notice | None) -> Step:
    status = roster.status
    if why and why.reason not in PASSING_REASONS and (figures := queue_figures(ledger, roster)):
        why = Notice(reason=why.reason, message=f"{why.message} It is in {figures}")
    if why == status.backlog or (why is None and roster.to_bind and roster.candidates):
        return Step(roster)
    same_reason = why and status.backlog and why.reason == status.backlog.reason
    if same_reason and (quiet_until := refresh_at(ledger, status)):
        return Step(roster, quiet_until)
    return Step(roster.changed(backlog=why, published_at=ledger.now if why else None))


def _seat_newcomers(ledger: Ledger, roster: Roster) -> tuple[Roster, Notice | None]:
    status = roster.status
    if status.switch or (status.budget and status.budget.restart_at):
        return roster, None
    if roster.candidates and pauses.retry_at(status) > ledger.now:
        return roster, pauses.pause_notice(status)
    if roster.to_bind:
        spoiled = spoiled_seats(ledger, roster)
        return roster.changed(seats=tuple(s for s in status.seats if s.rank not in spoiled)), None
    if roster.is_finishing:
        return roster, None
    ours = ledger.view.settings.scheduler_name
    pods = [p for p in roster.candidates if not p.demand.unsupported and p.scheduler == ours]
    if roster.candidates and (problem := _problem(ledger, roster, pods)):
        return roster, problem
    # A rank never runs twice, and its old pod's chips may be the ones that it needs.
    coming = roster.is_laid_out_at_once and len(pods) < len(status.replacing)
    if not pods or roster.outgoing or coming:
        return roster, None
    pods.sort(key=lambda pod: (pod.rank not in status.replacing, roster.turn_of(pod)))
    allowed, over_quota = affordable(ledger, roster, pods)
    if not allowed:
        return roster, over_quota
    trial = seat_gang(ledger, roster, pods[:allowed], needs_of(roster))
    if too_many := too_many_nodes(ledger, roster, trial.seats.values()):
        return roster, too_many
    last_nodes = {seat.rank: seat.node for seat in (*status.seats, *status.previous)}
    new = {
        seat.rank: seat.model_copy(
            update={"in_place": last_nodes.get(seat.rank) == seat.node or None}
        )
        for seat in trial.seats.values()
    }
    seats: dict[int, Seat] = {seat.rank: seat for seat in status.seats} | new
    roster = roster.changed(seats=tuple(seat for _, seat in sorted(seats.items())))
    # What was being freed for these pods is theirs now.
    roster = roster.changed(reclaim=None) if new else roster
    return roster, over_quota if trial.complete else strict_objection(
        ledger, roster, trial
    ) or explain(trial)


def _problem(ledger: Ledger, roster: Roster, placeable: Sequence[Pod]) -> Notice | None:
    if not placeable and (notice := admission.unsupported_by(roster.candidates)):
        return notice
    if not roster.guest:
        return None
    # A workload that never ends must not keep a closed queue open for its new pods.
    closed = None if roster.status.replacing else admission.queue_refusal(ledger.view, roster)
    return roster.guest.problem or closed


def _whereabouts(roster: Roster) -> str:
    seats = sorted((seat for seat, _ in roster.seated), key=lambda seat: seat.rank)
    nodes = first_few(dict.fromkeys(seat.node for seat in seats))
    pods, chips = count(len(seats), "pod"), count(sum(len(seat.chips) for seat in seats), "chip")
    missing = roster.terms.replicas - len(seats)
    rest = f" Another {missing} will join when there is room." if missing > 0 else ""
    if roster.terms.replicas < roster.asked.replicas:
        rest = f" It is elastic, and grows towards {roster.asked.replicas} pods when there is room."
    if roster.terms.replicas < roster.asked.sizes[0]:
        rest += " It is below its minAvailable, and would not restart at this size."
    if roster.is_finishing or (roster.guest and not roster.candidates):
        rest = ""
    if roster.status.is_as_found:
        rest += " Piton adopted it as it was."
    return f"Attempt {roster.status.attempt} has {pods} and {chips} on {nodes}.{rest}"
