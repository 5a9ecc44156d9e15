"""Containers that the kubelet restarts in place are incidents too, and spend backoffLimit."""

from piton.api.causes import Cause
from piton.api.gang import Remedy
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import budgets, incidents, scope
from piton.recovery.crashes import crashes_in_place, to_reschedule
from piton.recovery.failures import hardware_failure, has_restarted
from piton.recovery.responses import Fail
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

# When one rank dies its peers do too.
_ONE_INCIDENT_SECONDS = 30


def count_restarts(snapshot: Snapshot, gang: GangInfo) -> Transition | Fail:
    status, now = gang.status, snapshot.now
    news = {
        seat.rank: pod.restarts for seat, pod in gang.seated if pod and has_restarted(seat, pod)
    }
    if not news or to_reschedule(snapshot, gang):
        return Transition(gang)
    crashes = [
        each._replace(since=min(news[each.rank].last.finished_at or each.since or now, now))
        for each in crashes_in_place(snapshot, gang)
    ]
    # A process often dies before its chip's fault is reported.
    due_at = min(each.seen_at for each in news.values()) + snapshot.settings.fault_settle_seconds
    if crashes and now < due_at:
        return Transition(gang, due_at)
    if (last := status.last_incident) and last.action is Remedy.IN_PLACE:
        crashes = [
            c for c in crashes if (c.since or now) > last.detected_at + _ONE_INCIDENT_SECONDS
        ]
    judged = (hardware_failure(snapshot, *member, crashed=True) for member in gang.seated)
    seats = (s.changed(restarts=news[s.rank].total) if s.rank in news else s for s in status.seats)
    gang = gang.changed(seats=tuple(seats))
    if not crashes:
        return Transition(gang)
    faults = [each for each in judged if each and each.cause is not Cause.SUB_HEALTH]
    failures = faults or sorted(crashes, key=lambda each: each.since or now)
    if failure := budgets.overdrawn(gang, failures, now) or scope.over_limit(gang, failures):
        return failure
    gang = incidents.opened(gang, failures, Remedy.IN_PLACE, now, checkpoint=False)
    return Transition(gang.changed(restarts=status.restarts + 1))
