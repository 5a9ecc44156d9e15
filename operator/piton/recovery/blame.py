"""Settles the blame for a crash after its restart: a fault may be reported late, and explain it."""

import math
from collections.abc import Iterator, Sequence

from piton.api.causes import CAUSES, Cause
from piton.api.gang import GangStatus, Incident, Seat, Unsettled
from piton.cluster.actions import earliest
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import budgets, incidents
from piton.recovery.failures import RankFailure, describe, hardware_failure, outage, pod_eviction
from piton.recovery.responses import Restart
from piton.workloads.gang_info import GangInfo

# Kubernetes marks a dead machine not Ready up to 55 s after its last heartbeat.
_NODE_NOTICE_SECONDS = 60
# Another controller may take this long to delete a pod that is reported as faulty.
_MOVE_SECONDS = 60


def node_notice_seconds(snapshot: Snapshot) -> int:
    """How long after a crash a machine may turn out to have been dead."""
    settle_seconds = snapshot.settings.fault_settle_seconds
    return settle_seconds and max(settle_seconds, _NODE_NOTICE_SECONDS)


def with_restart(snapshot: Snapshot, gang: GangInfo, restart: Restart) -> tuple[Unsettled, ...]:
    """`status.unsettled` once this restart has begun a new incident."""
    status, settle_seconds = gang.status, snapshot.settings.fault_settle_seconds
    # A kubelet may know of the bad chip first, and refuse the pod that the restart put on it.
    is_refusal = restart.cause is Cause.POD_REJECTED and status.unsettled
    in_doubt = CAUSES[restart.cause].is_crash or is_refusal
    if not (in_doubt and restart.counted and gang.options.reschedules and settle_seconds):
        return status.unsettled
    refused = {each.rank for each in restart.failures}
    seats = (s for s, _ in gang.seated if s.rank in refused or not (is_refusal or s.succeeded))
    failed_at = restart.failures[0].since or snapshot.now
    new = Unsettled(
        incident=incidents.next_number(status),
        attempt=status.attempt,
        failed_at=failed_at,
        reports_until=failed_at + settle_seconds,
        seats=tuple(Seat(rank=s.rank, node=s.node, chips=s.chips) for s in seats),
        charge=budgets.charge_for(gang, restart.failures, snapshot.now),
    )
    return (*status.unsettled, new)


def settle(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    """Put down to the hardware what it now explains, and let the rest stand when its time is up."""
    now, still_unsettled = snapshot.now, []
    if (gang.status.free_move_until or math.inf) <= now:
        gang = gang.changed(free_move_until=None)
    first_on_node: dict[str | None, int] = {}
    for each in gang.status.unsettled:
        if not (incident := incidents.amendable(gang.status, each.incident)):
            continue
        # The look at the deadline counts however late it is: the operator may have been away.
        if faults := list(_explanations(snapshot, gang, each)):
            explained = incidents.put_down_to(gang, incident, faults)
            first = first_on_node.setdefault(explained.node, incident.number)
            explained = explained.changed(part_of=first if first != incident.number else None)
            gang = _given_back(gang, each, incident, explained, faults, now)
            continue
        left = each.changed(reports_until=None) if (each.reports_until or 0) <= now else each
        if left.reports_until or _nodes_due_at(snapshot, gang.status, left) > now:
            still_unsettled.append(left)
    return gang.changed(unsettled=tuple(still_unsettled))


def closed(gang: GangInfo) -> GangInfo:
    """A job that ends has no use for a retry, so every blame stands."""
    return gang.changed(unsettled=(), free_move_until=None)


def next_look_at(snapshot: Snapshot, gang: GangInfo) -> float | None:
    status = gang.status
    times = [status.free_move_until]
    for each in status.unsettled:
        times += [each.reports_until, _nodes_due_at(snapshot, status, each)]
    return earliest(*(at for at in times if at and snapshot.now < at < math.inf))


def _nodes_due_at(snapshot: Snapshot, status: GangStatus, crash: Unsettled) -> float:
    """When it is next known whether a node that the crashed job sat on is dead."""
    liveness = snapshot.cache.liveness
    nodes = (s.node for s in crash.seats if not liveness.renewed_after(s.node, crash.failed_at))
    if lost_at := earliest(*map(liveness.lost_at, nodes)):
        return lost_at
    # Only live kubelets could have stopped every old pod and started every new one.
    has_run_again = status.running_at and status.attempt > crash.attempt
    return crash.failed_at + (0 if has_run_again else node_notice_seconds(snapshot))


def _explanations(snapshot: Snapshot, gang: GangInfo, crash: Unsettled) -> Iterator[RankFailure]:
    pods = {(pod.rank, pod.node): pod for pod in gang.pods.values()}
    for seat in crash.seats:
        pod = pods.get((seat.rank, seat.node))
        failure = hardware_failure(snapshot, seat, pod, crashed=True, gang=gang)
        is_fault = failure and not CAUSES[failure.cause].only_slows
        if failure and is_fault and (failure.node_lost or crash.reports_until):
            yield failure
        elif snapshot.cache.liveness.returned_at(seat.node) > crash.failed_at:
            yield outage(seat, pod)
        elif crash.reports_until and pod and pod.ending.evicted_by_node:
            # A kubelet kills a pod before it says so, and the peers may crash in between.
            yield pod_eviction(seat, pod)


def _given_back(
    gang: GangInfo,
    crash: Unsettled,
    old: Incident,
    new: Incident,
    faults: Sequence[RankFailure],
    now: float,
) -> GangInfo:
    """One write moves every count, so each is given back once."""
    status, was_crash = gang.status, CAUSES[old.cause].is_crash
    is_last = old is status.last_incident
    so = ", so the retry is given back" if was_crash else ""
    if new.part_of:
        so = ", and an earlier restart too, so this one is not counted"
    new = new.changed(
        message=f"{old.message} A later report explains that{so}. {describe(faults)}."
    )
    gang = gang.changed(
        incidents=tuple(new if each is old else each for each in status.incidents),
        restarts=status.restarts - bool(new.part_of or not CAUSES[new.cause].spends_backoff_limit),
        software_restarts=status.software_restarts - was_crash,
        budget=budgets.given_back(status.budget, crash, is_last=is_last),
        free_move_until=now + _MOVE_SECONDS if is_last else None,
        suspicions=tuple(each for each in status.suspicions if each.incident != old.number),
    )
    return gang if new.part_of else gang.changed(budget=budgets.count_late_fault(gang, faults[0]))
