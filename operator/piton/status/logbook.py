"""Keeps the logbook of how a gang spent its time. It changes only in a write that is due anyway."""

import math
from collections.abc import Iterable

from piton.api.gang import GangStatus, Incident, Logbook, Phase, Remedy, Seat, Spell, chips_in
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.gang_info import GangInfo

_SPELLS_KEPT = 24


def updated(snapshot: Snapshot, before: GangStatus, gang: GangInfo) -> Logbook | None:
    status = gang.status
    book = status.logbook or Logbook()
    listed = {each.number for each in status.incidents}
    lost = sum(old.chip_seconds_lost or 0 for old in before.incidents if old.number not in listed)
    spells = _spells(snapshot, gang)
    if spells == book.spells and not lost:
        return status.logbook
    ran = [each for each in spells if each.phase is Phase.RUNNING]
    book = book.changed(
        spells=spells[-_SPELLS_KEPT:],
        first_ran_at=book.first_ran_at or (ran[0].began_at if ran else None),
        earlier_chip_seconds_lost=book.earlier_chip_seconds_lost + lost,
    )
    return with_totals(book, spells[:-_SPELLS_KEPT], snapshot.now)


def with_totals(book: Logbook, spells: Iterable[Spell], now: float) -> Logbook:
    """The logbook with these spells added to its totals."""
    for spell in spells:
        seconds = max((spell.ended_at or now) - spell.began_at, 0)
        if spell.stall:
            lost = book.earlier_chip_seconds_lost + round(seconds * (spell.idle_chips or 0))
            book = book.changed(earlier_chip_seconds_lost=lost)
            continue
        if spell.phase is Phase.RUNNING:
            total = "earlier_running_seconds"
        elif spell.began_at >= (book.first_ran_at or math.inf):
            total = "earlier_suspended_seconds"
        else:
            total = "earlier_initial_suspended_seconds"
        book = book.changed(**{total: round(getattr(book, total) + seconds, 3)})
    return book


def halts(incident: Incident) -> bool:
    """A job trains on through a hot switch, and through a container's restart."""
    return incident.action not in (Remedy.HOT_SWITCH, Remedy.IN_PLACE)


def _spells(snapshot: Snapshot, gang: GangInfo) -> tuple[Spell, ...]:
    status, spells, now = gang.status, gang.status.spells, snapshot.now
    incident = status.last_incident if status.phase is Phase.FAILED else status.open_incident
    halted_at = incident.detected_at if incident and halts(incident) else None
    runs = status.phase is Phase.RUNNING and status.running_at and not halted_at
    phase = status.phase if runs or status.phase is Phase.SUSPENDED else None
    stall, since = (_stall(snapshot, gang) if runs else None) or (None, now)
    began_at = now
    if spells and not (last := spells[-1]).ended_at:
        if (last.phase, last.stall) == (phase, stall):
            return spells
        began_at = max(halted_at or since, last.began_at)
        # An incident that dates from the start of a stall accounts for all of it.
        is_covered = last.stall and halted_at and halted_at <= last.began_at
        spells = spells[:-1] if is_covered else (*spells[:-1], last.changed(ended_at=began_at))
    if not phase:
        return spells
    chips = chips_in(status.seats) if stall else None
    new = Spell(phase=phase, attempt=status.attempt, began_at=began_at, stall=stall)
    return (*spells, new.changed(idle_chips=chips))


def _stall(snapshot: Snapshot, gang: GangInfo) -> tuple[str, float] | None:
    """Why a started gang does no work, and since when. A service works while any replica does."""
    if (progress := gang.status.progress) and progress.hang:
        return "it makes no progress", progress.hang.since
    members = ((seat, pod) for seat, pod in gang.seated if pod and not seat.succeeded)
    stalls = [_stall_of(snapshot, gang.status, seat, pod) for seat, pod in members]
    if gang.external and gang.external.flexible and not all(stalls):
        return None
    # The cause that is on record stays while it holds, so that one stall is one spell.
    recorded = gang.status.stalled_by
    return min(filter(None, stalls), key=lambda each: (each[0] != recorded, each[1]), default=None)


def _stall_of(
    snapshot: Snapshot, status: GangStatus, seat: Seat, pod: Pod
) -> tuple[str, float] | None:
    liveness = snapshot.cache.liveness
    if liveness.lost_at(seat.node) is not None:
        # A new operator gives a silent node its full time again. The stall goes on meanwhile.
        why = f"node {seat.node} is not Ready"
        if why == status.stalled_by or liveness.lost(seat.node, snapshot.now):
            return why, liveness.silent_since(seat.node) or snapshot.now
    if pod.failed_at:
        return f"pod {pod.name} has failed", pod.failed_at
    return ("a container keeps crashing", snapshot.now) if pod.stall and pod.has_started else None
