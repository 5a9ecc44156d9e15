"""A hot switch: a spare pod takes over one rank while the job keeps training.

Each pass reads how far the switch has come from the pods themselves. The spare's name is stored
before the spare exists, so a crash can neither lose it nor make a second.
"""

import hashlib

from piton.api import names
from piton.api.gang import Cause, Remedy, Seat, Switch
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.binding import spoiled_seats
from piton.placement.search import spare_seat
from piton.recovery import incidents
from piton.recovery.failures import Trouble, hardware_trouble
from piton.recovery.holds import as_hold, healthy_holds
from piton.recovery.responses import FORCE_GRACE_SECONDS
from piton.recovery.scope import clusterd_drives
from piton.workloads.gang_info import Roster
from piton.workloads.transition import Step

_RETRY_SECONDS = 60


def begin_switch(ledger: Ledger, roster: Roster, old: Pod, to: Seat | None) -> Roster:
    digest = hashlib.sha256(f"{old.uid} {ledger.now}".encode()).hexdigest()
    # Named after the slot, not after the old pod, so that names do not grow with each switch.
    slot = f"{roster.job.name}-{old.role}-{old.meta.labels.get(names.REPLICA_INDEX)}"
    suffixes = (f"{slot}-hot-{(int(digest, 16) + step) % 10_000:04}" for step in (0, 1))
    switch = Switch(
        rank=old.rank or 0,
        old_uid=old.uid,
        spare_name=next(name for name in suffixes if name != old.name),
        seat=as_hold(roster, to) if to else None,
        since=ledger.now,
    )
    return roster.changed(switch=switch)


def advance_switch(ledger: Ledger, roster: Roster) -> Step:
    switch, driven = roster.status.switch, clusterd_drives(ledger, roster)
    if roster.guest:
        return Step(roster)
    if not switch:
        asking = (pod for pod in roster.members() if pod.operator_request == "create")
        old = next((p for p in asking if _still_wanted(ledger, roster, p, driven=driven)), None)
        if old and roster.is_settled:
            return Step(begin_switch(ledger, roster, old, None))
        return Step(roster)

    old, spare = roster.pods.get(switch.old_uid), roster.spare_pod
    if not old or not _still_wanted(ledger, roster, old, driven=driven):
        return Step(roster.changed(switch=None))
    deadline = None if driven else switch.since + ledger.view.settings.hot_switch_seconds
    if _spare_failed(ledger, roster, switch) or (deadline and deadline <= ledger.now):
        node = switch.seat.node if switch.seat else None
        retry_at = ledger.now + _RETRY_SECONDS
        return Step(roster.changed(switch=None, switch_retry_at=retry_at, switch_failed_on=node))
    if spare and spare.node and switch.seat:
        if old.asked_to_go or (not driven and spare.is_working and not spare.stall):
            return Step(_promoted(ledger, roster, switch, switch.seat))
    elif spare and not (switch.seat and switch.seat.pod_uid):
        seat = switch.seat or spare_seat(ledger, roster, spare)
        seat = seat and seat.vacated().model_copy(update={"pod_uid": spare.uid})
        roster = roster.changed(switch=switch.model_copy(update={"seat": seat, "made": True}))
    return Step(roster, deadline)


def _still_wanted(ledger: Ledger, roster: Roster, old: Pod, *, driven: bool) -> bool:
    if not roster.options.evicts or old.outcome or old.meta.terminating:
        return False
    if driven:
        return names.IN_HOT_SWITCH in old.meta.annotations
    return old.asked_to_go or _trouble_of(ledger, roster, old) is not None


def _spare_failed(ledger: Ledger, roster: Roster, switch: Switch) -> bool:
    spare, seat = roster.spare_pod, switch.seat
    if not spare:
        return switch.made or bool(seat and not healthy_holds(ledger, roster, [seat]))
    if spare.outcome or spare.meta.terminating or spare.operator_request == "delete":
        return True
    if seat and spare.node:
        node = ledger.view.nodes.named(seat.node)
        return not node or node.cordoned or hardware_trouble(ledger, seat, spare) is not None
    return switch.rank in spoiled_seats(ledger, roster)


def _trouble_of(ledger: Ledger, roster: Roster, old: Pod) -> Trouble | None:
    seats = (seat for seat, pod in roster.seated if pod and pod.uid == old.uid)
    return next((hardware_trouble(ledger, seat, old, of=roster) for seat in seats), None)


def _promoted(ledger: Ledger, roster: Roster, switch: Switch, seat: Seat) -> Roster:
    status, old = roster.status, roster.pods[switch.old_uid]
    asked = Trouble(Cause.SUB_HEALTH, switch.rank, f"ClusterD asked to replace pod {old.name}")
    troubles = [_trouble_of(ledger, roster, old) or asked]
    troubles[0] = troubles[0]._replace(since=switch.since)
    roster = incidents.opened(roster, troubles, Remedy.HOT_SWITCH, ledger.now, checkpoint=False)
    return roster.changed(
        seats=tuple(seat if each.rank == switch.rank else each for each in status.seats),
        switch=None,
        switch_retry_at=None,
        switch_failed_on=None,
        retiring=(*status.retiring, old.uid),
        replacements=status.replacements + 1,
        stop_grace_seconds=FORCE_GRACE_SECONDS,
    )
