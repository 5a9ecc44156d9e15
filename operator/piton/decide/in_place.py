"""Containers that the kubelet restarts in place are incidents too, though nothing is ours to do."""

from piton.api.gang import Cause, Remedy, Seat
from piton.decide.step import Step
from piton.model.ledger import Ledger
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.policy.recovery import budgets, incidents
from piton.policy.recovery.responses import Fail
from piton.policy.recovery.trouble import Trouble, hardware_trouble, how_it_failed

# When one rank dies its peers do too.
_ONE_INCIDENT_SECONDS = 30


def count_restarts(ledger: Ledger, roster: Roster) -> Step | Fail:
    status, now = roster.status, ledger.now
    news = [(s, pod) for s, pod in roster.seated if pod and pod.restarts.total > (s.restarts or 0)]
    if not news or not roster.terms.roles:
        return Step(roster)
    # A process often dies before its chip's fault is reported.
    due_at = (
        min(pod.restarts.seen_at for _, pod in news) + ledger.view.settings.fault_settle_seconds
    )
    last = status.last_incident
    in_recovery = status.open_incident is not None
    if now < due_at and not in_recovery:
        return Step(roster, due_at)
    crashes = [_crash(seat, pod, now) for seat, pod in news if pod.restarts.last.exit_code != 0]
    if last and last.action is Remedy.IN_PLACE:
        crashes = [
            c for c in crashes if (c.since or now) > last.detected_at + _ONE_INCIDENT_SECONDS
        ]
    seen = {seat.rank: pod.restarts.total for seat, pod in news}
    seats = (
        s.model_copy(update={"restarts": seen[s.rank]}) if s.rank in seen else s
        for s in status.seats
    )
    roster = roster.changed(seats=tuple(seats))
    if not crashes or in_recovery:
        return Step(roster)
    judged = (hardware_trouble(ledger, *member, crashed=True) for member in roster.seated)
    faults = [each for each in judged if each and each.cause is not Cause.SUB_HEALTH]
    troubles = faults or sorted(crashes, key=lambda each: each.since or now)
    return budgets.overdrawn(roster, troubles, now) or Step(
        incidents.opened(roster, troubles, Remedy.IN_PLACE, now, checkpoint=False)
    )


def _crash(seat: Seat, pod: Pod, now: float) -> Trouble:
    ending = pod.restarts.last
    text = f"a container of pod {pod.name} on node {seat.node} {how_it_failed(ending)}"
    since = min(ending.finished_at or pod.restarts.seen_at, now)
    return Trouble(Cause.POD_FAILED, seat.rank, text, since=since)
