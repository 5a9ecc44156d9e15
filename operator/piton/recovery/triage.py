"""Sorts a started gang's failures, worst first, and chooses the one response to them."""

import math
from collections.abc import Sequence
from dataclasses import replace

from piton.api import names
from piton.api.causes import CAUSES, Cause
from piton.api.gang import Phase, Remedy
from piton.cluster.actions import earliest
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import scope
from piton.recovery.crashes import after_crash, crashes_to_reschedule
from piton.recovery.failures import RankFailure, hardware_failure, minor_fault, outages, pod_failure
from piton.recovery.responses import Response, Restart, Stay, Succeed
from piton.recovery.sub_health import on_sub_health
from piton.workloads.gang_info import GangInfo

# How long after a node is back a crash is still put down to its outage.
_AFTER_OUTAGE_SECONDS = 60


def respond(snapshot: Snapshot, gang: GangInfo) -> Response:
    if exited := _exited_during_replacement(gang):
        return Restart(exited, scope.grace_seconds(snapshot, gang), continues=True)
    if _has_succeeded(gang):
        return Succeed()

    # 1. Find what is wrong with the hardware, and which pods have ended.
    options = gang.options
    at_work = [(seat, pod) for seat, pod in gang.seated if not seat.succeeded]
    bound = [(seat, pod) for seat, pod in at_work if not pod or pod.node]
    restarted = crashes_to_reschedule(snapshot, gang)
    crashed_at = earliest(
        *(pod.failed_at for _, pod in bound if pod and not pod.meta.terminating),
        *(each.since for each in restarted),
    )
    crashed = bool(crashed_at or gang.status.free_move_until)
    judged = (hardware_failure(snapshot, *member, crashed=crashed, gang=gang) for member in bound)
    hardware = list(filter(None, judged))
    faults = [each for each in hardware if not CAUSES[each.cause].only_slows]
    if crashed_at:
        faults += outages(snapshot, bound, since=crashed_at - _AFTER_OUTAGE_SECONDS)
    ended = [*filter(None, (pod_failure(*member) for member in at_work)), *restarted]
    gone = {seat.rank for seat, pod in at_work if not pod or pod.meta.terminating}
    removed = [each for each in ended if not CAUSES[each.cause].is_crash or each.rank in gone]

    # 2. Restart at once for a hardware fault, or for a pod that was deleted, evicted or refused.
    if faults and options.evicts:
        return scope.within_limit(gang, scope.restart(snapshot, gang, faults + ended))
    if removed:
        # Whoever deleted a pod that was on broken hardware, the hardware is why.
        explained = [each for each in faults if each.rank in {other.rank for other in removed}]
        return scope.within_limit(gang, scope.restart(snapshot, gang, explained + removed + ended))

    # 3. Respond to crashes, and then to slow hardware. A silent node may yet explain a crash.
    liveness = snapshot.cache.liveness
    due = ((seat.node, liveness.lost_at(seat.node)) for seat, _ in bound)
    losses = {node: at for node, at in due if at is not None and at > snapshot.now}
    # A node that was heard from after a crash cannot turn out to be its cause.
    suspects = (node for node in losses if not liveness.renewed_after(node, crashed_at or math.inf))
    verdict_at = earliest(*(losses[node] for node in suspects))
    slow = [] if options.strategy.tolerates_sub_health else hardware
    if options.reschedules and not options.evicts:
        response = _leave_to_others(snapshot, gang, faults, ended, slow, verdict_at)
    elif ended:
        response = after_crash(snapshot, gang, ended, faults, verdict_at)
    elif slow and options.evicts and gang.status.phase is Phase.RUNNING:
        response = on_sub_health(snapshot, gang, slow)
    else:
        advice = f"Set its label {names.FAULT_SCHEDULING} to grace or force to move it."
        response = Stay.despite(faults or slow, advice) if faults or slow else Stay()
    if not isinstance(response, Stay):
        return response
    wake_at = earliest(response.wake_at, *(at for at in losses.values() if at < math.inf))
    return replace(response, notice=response.notice or minor_fault(snapshot, gang), wake_at=wake_at)


def _exited_during_replacement(gang: GangInfo) -> list[RankFailure]:
    """A survivor that saves its state and exits 0 leaves the replacement nobody to join."""
    last = gang.status.open_incident
    if not last or last.action is not Remedy.RESTART_PODS:
        return []
    exited = [s.rank for s in gang.status.seats if s.succeeded and s.rank not in last.ranks]
    text = "rank {} exited during the replacement"
    return [RankFailure(Cause.POD_DISRUPTED, rank, text.format(rank)) for rank in exited]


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
    """Report the failures, for a job whose pods another controller or platform deletes."""
    earlier = {seat.rank: seat.reported for seat in gang.status.seats if seat.reported}
    if crashes and earlier:
        # The fault that was reported explains the crashes, even if it has healed since.
        cause = min(earlier.values())
        crashes = [each._replace(cause=earlier.get(each.rank, cause)) for each in crashes]
    elif crashes and not faults:
        verdict = after_crash(snapshot, gang, crashes, faults, node_verdict_at)
        if not isinstance(verdict, Restart):
            return verdict
    exits = not gang.options.strategy.starts_spare
    failures = [*faults, *crashes, *(each for each in slow if exits and each not in faults)]
    if not failures:
        return Stay()
    if gang.options.outside_platform:
        advice = f"Annotation {names.OUTSIDE_PLATFORM} leaves recovery to another platform."
        return Stay.despite(failures, advice)
    advice = f"Its pods are annotated {names.POD_STATUS} for another controller to delete."
    reported = {each.rank: each.cause for each in reversed(failures)}
    return replace(Stay.despite(failures, advice), reported=reported)
