"""Containers that the kubelet restarts in place are incidents too, and spend backoffLimit."""

from piton.api.gang import Cause, Remedy
from piton.cluster.snapshot.snapshot import Ledger
from piton.recovery import budgets, incidents, scope
from piton.recovery.crashes import crashes_in_place, to_reschedule
from piton.recovery.failures import hardware_trouble, has_restarted
from piton.recovery.responses import Fail
from piton.workloads.gang_info import Roster
from piton.workloads.transition import Step

# When one rank dies its peers do too.
_ONE_INCIDENT_SECONDS = 30


def count_restarts(ledger: Ledger, roster: Roster) -> Step | Fail:
    status, now = roster.status, ledger.now
    news = {
        seat.rank: pod.restarts for seat, pod in roster.seated if pod and has_restarted(seat, pod)
    }
    if not news or to_reschedule(ledger, roster):
        return Step(roster)
    crashes = [
        each._replace(since=min(news[each.rank].last.finished_at or each.since or now, now))
        for each in crashes_in_place(ledger, roster)
    ]
    # A process often dies before its chip's fault is reported.
    due_at = min(each.seen_at for each in news.values()) + ledger.view.settings.fault_settle_seconds
    if crashes and now < due_at:
        return Step(roster, due_at)
    if (last := status.last_incident) and last.action is Remedy.IN_PLACE:
        crashes = [
            c for c in crashes if (c.since or now) > last.detected_at + _ONE_INCIDENT_SECONDS
        ]
    judged = (hardware_trouble(ledger, *member, crashed=True) for member in roster.seated)
    seats = (
        s.model_copy(update={"restarts": news[s.rank].total}) if s.rank in news else s
        for s in status.seats
    )
    roster = roster.changed(seats=tuple(seats))
    if not crashes:
        return Step(roster)
    faults = [each for each in judged if each and each.cause is not Cause.SUB_HEALTH]
    troubles = faults or sorted(crashes, key=lambda each: each.since or now)
    if failure := budgets.overdrawn(roster, troubles, now) or scope.over_limit(roster, troubles):
        return failure
    roster = incidents.opened(roster, troubles, Remedy.IN_PLACE, now, checkpoint=False)
    return Step(roster.changed(restarts=status.restarts + 1))
