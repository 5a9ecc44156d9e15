"""Sorts a started gang's troubles, worst first, and chooses the one response to them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from piton.api import names
from piton.api.causes import Cause
from piton.api.gang import Phase, Remedy
from piton.cluster.actions import earliest
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import scope
from piton.recovery.crashes import after_crash, to_reschedule
from piton.recovery.failures import RankFailure, concern, hardware_failure, outages, pod_failure
from piton.recovery.responses import Response, Restart, Stay, Succeed, left_running
from piton.recovery.sub_health import on_sub_health
from piton.workloads.gang_info import GangInfo

# How long after a node is back a crash is still put down to its outage.
_OUTAGE_ECHO_SECONDS = 60


def respond(snapshot: Snapshot, gang: GangInfo) -> Response:
    if quitters := _quit_during_replacement(gang):
        return Restart(quitters, scope.grace_seconds(snapshot, gang, []), continues=True)
    if _has_succeeded(gang):
        return Succeed()
    options = gang.options
    at_work = [(seat, pod) for seat, pod in gang.seated if not seat.succeeded]
    bound = [(seat, pod) for seat, pod in at_work if not pod or pod.node]
    restarted = to_reschedule(snapshot, gang)
    crashed_at = earliest(
        *(pod.failed_at for _, pod in bound if pod and not pod.meta.terminating),
        *(each.since for each in restarted),
    )
    judged = (
        hardware_failure(snapshot, *each, crashed=bool(crashed_at), of=gang) for each in bound
    )
    hardware = list(filter(None, judged))
    faults = [each for each in hardware if each.cause is not Cause.SUB_HEALTH]
    if crashed_at:
        faults += outages(snapshot, bound, since=crashed_at - _OUTAGE_ECHO_SECONDS)
    ended = [*filter(None, (pod_failure(*member) for member in at_work)), *restarted]
    gone = {seat.rank for seat, pod in at_work if not pod or pod.meta.terminating}
    upsets = [each for each in ended if each.cause is not Cause.POD_FAILED or each.rank in gone]

    if faults and options.evicts:
        return scope.within_limit(gang, scope.restart(snapshot, gang, faults + ended))
    if upsets:
        # Whoever deleted a pod that was on broken hardware, the hardware is why.
        explained = [each for each in faults if each.rank in {upset.rank for upset in upsets}]
        failures = explained + upsets + ended
        return scope.within_limit(gang, scope.restart(snapshot, gang, failures))

    liveness = snapshot.cache.liveness
    due = ((seat.node, liveness.lost_at(seat.node)) for seat, _ in bound)
    losses = {node: at for node, at in due if at is not None and at > snapshot.now}
    # A node that was heard from after a crash cannot turn out to be its cause.
    suspects = (node for node in losses if not liveness.renewed_after(node, crashed_at or math.inf))
    verdict_at = earliest(*(losses[node] for node in suspects))
    minded = [] if options.strategy.tolerates_sub_health else hardware
    if options.reschedules and not options.evicts:
        response = _leave_to_others(snapshot, gang, faults, ended, minded, verdict_at)
    elif ended:
        response = after_crash(snapshot, gang, ended, faults, verdict_at)
    elif minded and options.evicts and gang.status.phase is Phase.RUNNING:
        response = on_sub_health(snapshot, gang, minded)
    else:
        advice = f"Set its label {names.FAULT_SCHEDULING} to grace or force to move it."
        response = Stay(left_running(faults or minded, advice) if faults or minded else None)
    if not isinstance(response, Stay):
        return response
    wake_at = earliest(response.wake_at, *(at for at in losses.values() if at < math.inf))
    return replace(response, notice=response.notice or concern(snapshot, gang), wake_at=wake_at)


def _quit_during_replacement(gang: GangInfo) -> list[RankFailure]:
    """A survivor that saves its state and exits 0 leaves the replacement nobody to join."""
    last = gang.status.last_incident
    if not last or not last.is_open or last.action is not Remedy.RESTART_PODS:
        return []
    return [
        RankFailure(
            Cause.POD_DISRUPTED, seat.rank, f"rank {seat.rank} exited during the replacement"
        )
        for seat in gang.status.seats
        if seat.succeeded and seat.rank not in last.ranks
    ]


def _has_succeeded(gang: GangInfo) -> bool:
    """Only a pod that was seen to end well counts. One that vanished may have been killed."""
    seats = [seat for seat, _ in gang.seated]
    if not seats or not all(seat.succeeded for seat in seats) or gang.status.replacing:
        return False
    return len(seats) >= gang.terms.replicas or gang.is_finishing


def _leave_to_others(
    snapshot: Snapshot,
    gang: GangInfo,
    faults: Sequence[RankFailure],
    crashes: Sequence[RankFailure],
    slow: Sequence[RankFailure],
    node_verdict_at: float | None,
) -> Response:
    options = gang.options
    earlier = {seat.rank: seat.reported for seat in gang.status.seats if seat.reported}
    if crashes and earlier:
        # The fault that was reported explains them, even if it has healed since.
        crashes = [
            each._replace(cause=earlier.get(each.rank, min(earlier.values()))) for each in crashes
        ]
    elif crashes and not faults:
        verdict = after_crash(snapshot, gang, crashes, faults, node_verdict_at)
        if not isinstance(verdict, Restart):
            return verdict
    exits = not options.strategy.starts_spare
    failures = [*faults, *crashes, *(each for each in slow if exits and each not in faults)]
    if not failures:
        return Stay()
    if options.outside_platform:
        advice = f"Annotation {names.OUTSIDE_PLATFORM} leaves recovery to another platform."
        return Stay(left_running(failures, advice))
    advice = f"Its pods are annotated {names.POD_STATUS} for another controller to delete."
    reported = {each.rank: each.cause for each in reversed(failures)}
    return Stay(left_running(failures, advice), reported=reported)
