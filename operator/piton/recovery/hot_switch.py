"""A hot switch: a spare pod takes over one rank while the job keeps training.

Each cycle reads how far the switch has come from the pods themselves. The spare's name is stored
before the spare exists, so a crash of the operator can neither lose it nor make a second.
"""

import hashlib

from piton.api import names
from piton.api.causes import Cause
from piton.api.gang import Remedy, Seat, Switch
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.binding import invalid_seats
from piton.placement.search import spare_pod_seat
from piton.recovery import incidents
from piton.recovery.failures import RankFailure, hardware_failure
from piton.recovery.holds import as_hold, healthy_holds
from piton.recovery.responses import FORCE_GRACE_SECONDS
from piton.recovery.scope import clusterd_drives
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition

_RETRY_SECONDS = 60


def begin_switch(snapshot: Snapshot, gang: GangInfo, old: Pod, to: Seat | None) -> GangInfo:
    digest = hashlib.sha256(f"{old.uid} {snapshot.now}".encode()).hexdigest()
    # Named after the slot, not after the old pod, so that names do not grow with each switch.
    slot = f"{gang.job.name}-{old.role}-{old.meta.labels.get(names.REPLICA_INDEX)}"
    choices = (f"{slot}-hot-{(int(digest, 16) + offset) % 10_000:04}" for offset in (0, 1))
    switch = Switch(
        rank=old.rank or 0,
        old_uid=old.uid,
        spare_name=next(name for name in choices if name != old.name),
        seat=as_hold(gang, to) if to else None,
        since=snapshot.now,
    )
    return gang.changed(switch=switch)


def advance_switch(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Begin a switch that ClusterD asks for, or take the next step of the one under way."""
    switch, driven = gang.status.switch, clusterd_drives(snapshot, gang)
    if gang.external:
        return Transition(gang)
    if not switch:
        asking = (pod for pod in gang.members() if pod.operator_request == "create")
        old = next((p for p in asking if _still_wanted(snapshot, gang, p, driven=driven)), None)
        if old and gang.is_settled:
            return Transition(begin_switch(snapshot, gang, old, None))
        return Transition(gang)

    old, spare = gang.pods.get(switch.old_uid), gang.spare_pod
    if not old or not _still_wanted(snapshot, gang, old, driven=driven):
        return Transition(gang.changed(switch=None))
    deadline = None if driven else switch.since + snapshot.settings.hot_switch_seconds
    if _spare_failed(snapshot, gang, switch) or (deadline and deadline <= snapshot.now):
        node = switch.seat.node if switch.seat else None
        retry_at = snapshot.now + _RETRY_SECONDS
        gang = gang.changed(switch=None, switch_retry_at=retry_at, switch_failed_on=node)
        return Transition(gang)
    if spare and spare.node and switch.seat:
        if old.asked_to_go or (not driven and spare.is_working and not spare.stall):
            return Transition(_promoted(snapshot, gang, switch, switch.seat))
    elif spare and not (switch.seat and switch.seat.pod_uid):
        seat = switch.seat or spare_pod_seat(snapshot, gang, spare)
        seat = seat and seat.vacated().changed(pod_uid=spare.uid)
        gang = gang.changed(switch=switch.changed(seat=seat, made=True))
    return Transition(gang, deadline)


def _still_wanted(snapshot: Snapshot, gang: GangInfo, old: Pod, *, driven: bool) -> bool:
    if not gang.options.evicts or old.outcome or old.meta.terminating:
        return False
    if driven:
        return names.IN_HOT_SWITCH in old.meta.annotations
    return old.asked_to_go or _failure_of(snapshot, gang, old) is not None


def _spare_failed(snapshot: Snapshot, gang: GangInfo, switch: Switch) -> bool:
    spare, seat = gang.spare_pod, switch.seat
    if not spare:
        return switch.made or bool(seat and not healthy_holds(snapshot, gang, [seat]))
    if spare.outcome or spare.meta.terminating or spare.operator_request == "delete":
        return True
    if seat and spare.node:
        node = snapshot.cache.nodes.named(seat.node)
        return not node or node.cordoned or hardware_failure(snapshot, seat, spare) is not None
    return switch.rank in invalid_seats(snapshot, gang)


def _failure_of(snapshot: Snapshot, gang: GangInfo, old: Pod) -> RankFailure | None:
    seats = (seat for seat, pod in gang.seated if pod and pod.uid == old.uid)
    return next((hardware_failure(snapshot, seat, old, gang=gang) for seat in seats), None)


def _promoted(snapshot: Snapshot, gang: GangInfo, switch: Switch, seat: Seat) -> GangInfo:
    status, old = gang.status, gang.pods[switch.old_uid]
    asked = RankFailure(Cause.SUB_HEALTH, switch.rank, f"ClusterD asked to replace pod {old.name}")
    failure = (_failure_of(snapshot, gang, old) or asked)._replace(since=switch.since)
    gang = incidents.opened(gang, [failure], Remedy.HOT_SWITCH, snapshot.now)
    return gang.changed(
        seats=tuple(seat if each.rank == switch.rank else each for each in status.seats),
        switch=None,
        switch_retry_at=None,
        switch_failed_on=None,
        retiring=(*status.retiring, old.uid),
        replacements=status.replacements + 1,
        stop_grace_seconds=FORCE_GRACE_SECONDS,
    )
