"""Keeps the logbook of how a gang spent its time. It changes only in a write that is due anyway."""

import math
from collections.abc import Iterable

from piton.api.gang import GangStatus, Incident, Logbook, Phase, Remedy, Spell

_SPELLS_KEPT = 24


def updated(before: GangStatus, status: GangStatus, now: float) -> Logbook | None:
    book = status.logbook or Logbook()
    listed = {each.number for each in status.incidents}
    lost = sum(old.chip_seconds_lost or 0 for old in before.incidents if old.number not in listed)
    spells = _spells(book.spells, status, now)
    if spells == book.spells and not lost:
        return status.logbook
    ran = [each for each in spells if each.phase is Phase.RUNNING]
    book = book.changed(
        spells=spells[-_SPELLS_KEPT:],
        first_ran_at=book.first_ran_at or (ran[0].began_at if ran else None),
        earlier_chip_seconds_lost=book.earlier_chip_seconds_lost + lost,
    )
    return with_totals(book, spells[:-_SPELLS_KEPT], now)


def with_totals(book: Logbook, spells: Iterable[Spell], now: float) -> Logbook:
    """The logbook with these spells added to its totals."""
    for spell in spells:
        if spell.phase is Phase.RUNNING:
            total = "earlier_running_seconds"
        elif spell.began_at >= (book.first_ran_at or math.inf):
            total = "earlier_suspended_seconds"
        else:
            total = "earlier_initial_suspended_seconds"
        seconds = max((spell.ended_at or now) - spell.began_at, 0)
        book = book.changed(**{total: round(getattr(book, total) + seconds, 3)})
    return book


def halts(incident: Incident) -> bool:
    """A job trains on through a hot switch, and through a container's restart."""
    return incident.action not in (Remedy.HOT_SWITCH, Remedy.IN_PLACE)


def _spells(spells: tuple[Spell, ...], status: GangStatus, now: float) -> tuple[Spell, ...]:
    incident = status.open_incident
    halted_at = incident.detected_at if incident and halts(incident) else None
    works = status.phase is Phase.RUNNING and status.running_at and not halted_at
    phase = status.phase if works or status.phase is Phase.SUSPENDED else None
    if spells and not (last := spells[-1]).ended_at:
        if last.phase is phase:
            return spells
        ended_at = max(halted_at or now, last.began_at)
        spells = (*spells[:-1], last.changed(ended_at=ended_at))
    if not phase:
        return spells
    return (*spells, Spell(phase=phase, attempt=status.attempt, began_at=now))
