"""The record of what went wrong, what was done, and what it cost. It is bounded in size."""

from collections.abc import Sequence

from piton.api.causes import CAUSES
from piton.api.gang import Casualty, GangStatus, Incident, Phase, Remedy, Seat, chips_in
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import budgets
from piton.recovery.failures import RankFailure, describe, hardware_failure
from piton.workloads.gang_info import GangInfo

RANKS_KEPT = 64
_INCIDENTS_KEPT = 20
_PODS_KEPT = 10
_STAGES = ("stopped_at", "rebound_at", "running_at")


def opened(
    gang: GangInfo,
    failures: Sequence[RankFailure],
    action: Remedy,
    now: float,
    *,
    checkpoint: bool = False,
) -> GangInfo:
    """Record a new incident, and count it in the failure budget."""
    detected_at = _detected_at(gang.status.incidents, failures, now)
    earlier, fault = closed(gang.status.incidents, detected_at), failures[0].fault
    members = {seat.rank: (pod.name if pod else "", seat.node) for seat, pod in gang.seated}
    casualties = []
    for failure in failures[:_PODS_KEPT]:
        if failure.rank in members:
            pod, node = members[failure.rank]
            casualties.append(Casualty(rank=failure.rank, pod=pod, node=node, cause=failure.cause))
    incident = Incident(
        number=next_number(gang.status),
        attempt=gang.status.attempt,
        cause=failures[0].cause,
        action=action,
        message=f"{describe(failures)}.",
        node=fault.node if fault else None,
        chip=fault.chip_name if fault else None,
        code=(fault.code or None) if fault else None,
        ranks=tuple(sorted(each.rank for each in failures if each.rank in members)[:RANKS_KEPT]),
        pods=tuple(casualties),
        checkpoint=checkpoint or None,
        chips=chips_in(gang.status.seats),
        detected_at=detected_at,
    )
    if action is Remedy.IN_PLACE:
        incident = incident.changed(chip_seconds_lost=0)
        # A crash loop must not push the faults out of the record. The budget has the count.
        earlier = tuple(each for each in earlier if each.action is not Remedy.IN_PLACE)
    budget = budgets.count_incident(gang, incident, failures, now)
    return gang.changed(incidents=(*earlier, incident)[-_INCIDENTS_KEPT:], budget=budget)


def next_number(status: GangStatus) -> int:
    return status.incidents[-1].number + 1 if status.incidents else 1


def amendable(status: GangStatus, number: int) -> Incident | None:
    """That incident, unless the next one would push it out of the record."""
    return next((i for i in status.incidents[1 - _INCIDENTS_KEPT :] if i.number == number), None)


def put_down_to(gang: GangInfo, incident: Incident, faults: Sequence[RankFailure]) -> Incident:
    """The incident as it would have been recorded, had these faults been known at the time."""
    names = {pod.rank: pod.name for pod in gang.pods.values()}
    casualties = {
        each.rank: Casualty(
            rank=each.rank, pod=names.get(each.rank, ""), node=each.fault.node, cause=each.cause
        )
        for each in faults[:_PODS_KEPT]
        if each.fault
    }
    crashed = (each for each in incident.pods if each.rank not in casualties)
    fault = faults[0].fault
    return incident.changed(
        cause=faults[0].cause,
        node=fault.node if fault else None,
        chip=fault.chip_name if fault else None,
        code=(fault.code or None) if fault else None,
        pods=(*casualties.values(), *crashed)[:_PODS_KEPT],
        unexplained=None,
    )


def _detected_at(earlier: Sequence[Incident], failures: Sequence[RankFailure], now: float) -> float:
    """A lost node is dated from its silence, but no second is charged to two incidents."""
    times = [min(each.since or now for each in failures)]
    if earlier:
        last = earlier[-1]
        stamps = (last.detected_at, last.stopped_at, last.rebound_at, last.running_at)
        times += [at for at in stamps if at and at <= now]
    return max(times)


def reopened(
    gang: GangInfo, failures: Sequence[RankFailure], action: Remedy, *, checkpoint: bool
) -> GangInfo:
    """Widen the last incident to these failures, and start its recovery again."""
    *earlier, last = gang.status.incidents
    ranks = tuple(sorted({*last.ranks, *(each.rank for each in failures)})[:RANKS_KEPT])
    unreached = dict.fromkeys(_STAGES)
    is_further_move = gang.status.free_move_until and failures[0].fault
    last = last.changed(action=action, ranks=ranks, chip_seconds_lost=None, **unreached)
    last = last.changed(checkpoint=checkpoint or last.checkpoint)
    if is_further_move:
        last = last.changed(message=f"{last.message} Moving off it is part of this incident.")
    elif action is Remedy.RESTART_JOB:
        last = last.changed(message=f"{last.message} All pods restarted, as {failures[0].text}.")
    if action is Remedy.RESTART_PODS:
        # The survivors are this attempt's pods, even if the incident ended the one before.
        last = last.changed(attempt=gang.status.attempt)
    return gang.changed(incidents=(*earlier, last))


def with_later_faults(snapshot: Snapshot, gang: GangInfo) -> tuple[Incident, ...]:
    """A fault under a pod that is stopping anyway costs nothing, but is why its rank moves too."""
    incidents = gang.status.incidents
    if not incidents or not (last := incidents[-1]).is_open or len(last.ranks) >= _PODS_KEPT:
        return incidents
    others = (pod for pod in gang.outgoing if pod.occupies_node and pod.rank not in last.ranks)
    judged = (hardware_failure(snapshot, Seat(rank=p.rank or 0, node=p.node), p) for p in others)
    later = [each for each in judged if each and not CAUSES[each.cause].only_slows]
    if not later:
        return incidents
    ranks = tuple(sorted({*last.ranks, *(each.rank for each in later)})[:RANKS_KEPT])
    message = f"{last.message} Meanwhile: {describe(later)}."
    return (*incidents[:-1], last.changed(ranks=ranks, message=message))


def closed(incidents: tuple[Incident, ...], now: float) -> tuple[Incident, ...]:
    """Close the open incident. Chips idle from its detection, or in a hot switch from its stop."""
    if not incidents or not (last := incidents[-1]).is_open:
        return incidents
    idle_from = (last.stopped_at or now) if last.action is Remedy.HOT_SWITCH else last.detected_at
    lost = round(last.chips * max(now - idle_from, 0))
    return (*incidents[:-1], last.changed(chip_seconds_lost=lost))


def closed_at_once(incidents: tuple[Incident, ...]) -> tuple[Incident, ...]:
    *earlier, last = incidents
    return (*earlier, last.changed(chip_seconds_lost=0, **dict.fromkeys(_STAGES, last.detected_at)))


def with_progress(gang: GangInfo, now: float) -> tuple[Incident, ...]:
    """Note each stage of a recovery when it is first seen to be reached."""
    status = gang.status
    if not (last := status.open_incident):
        return status.incidents
    if status.phase in (Phase.SUCCEEDED, Phase.FAILED, Phase.SUSPENDED):
        return closed(status.incidents, now)
    stopped = not gang.outgoing
    rebound = stopped and status.phase is Phase.RUNNING and not status.replacing
    started = (seat.succeeded or (pod and pod.has_started) for seat, pod in gang.seated)
    running = rebound and all(started)
    reached = {"stopped_at": stopped, "rebound_at": rebound, "running_at": running}
    times = {name: now for name, is_so in reached.items() if is_so and not getattr(last, name)}
    incidents = (*status.incidents[:-1], last.changed(**times))
    return closed(incidents, now) if running else incidents
