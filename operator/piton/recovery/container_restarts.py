"""Counts the kubelet's restarts of containers as incidents, which spend backoffLimit."""

from piton.api.causes import CAUSES
from piton.api.gang import Remedy
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import budgets, incidents, scope
from piton.recovery.crashes import crashes_in_place, crashes_to_reschedule
from piton.recovery.failures import hardware_failure, has_restarted
from piton.recovery.responses import Fail
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

# When one rank dies its peers do too, so crashes this close together are one incident.
_ONE_INCIDENT_SECONDS = 30


def count_restarts(snapshot: Snapshot, gang: GangInfo) -> Transition | Fail:
    status, now = gang.status, snapshot.now
    news = {s.rank: pod.restarts for s, pod in gang.seated if pod and has_restarted(s, pod)}
    if not news or crashes_to_reschedule(snapshot, gang):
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
        counted_until = last.detected_at + _ONE_INCIDENT_SECONDS
        crashes = [each for each in crashes if (each.since or now) > counted_until]
    judged = (hardware_failure(snapshot, *member, crashed=True) for member in gang.seated)
    seats = (s.changed(restarts=news[s.rank].total) if s.rank in news else s for s in status.seats)
    gang = gang.changed(seats=tuple(seats))
    if not crashes:
        return Transition(gang)
    faults = [each for each in judged if each and not CAUSES[each.cause].only_slows]
    failures = faults or sorted(crashes, key=lambda each: each.since or now)
    if fail := budgets.over_threshold(gang, failures, now) or scope.over_limit(gang, failures):
        return fail
    gang = incidents.opened(gang, failures, Remedy.IN_PLACE, now)
    return Transition(gang.changed(restarts=status.restarts + 1))
