"""Keeps a gang's account of its time. It changes only in a write that is due anyway."""

from piton.api.gang import GangStatus, Incident, Logbook, Phase, Remedy, Spell

_SPELLS_KEPT = 24


def kept_up(before: GangStatus, status: GangStatus, now: float) -> Logbook | None:
    book = status.logbook or Logbook()
    listed = {each.number for each in status.incidents}
    lost = sum(
        each.chip_seconds_lost or 0 for each in before.incidents if each.number not in listed
    )
    spells = _spells(book.spells, status, now)
    if spells == book.spells and not lost:
        return status.logbook
    ran = [each for each in spells if each.phase is Phase.RUNNING]
    dropped = (each for each in spells[:-_SPELLS_KEPT] if each.phase is Phase.RUNNING)
    return Logbook(
        spells=spells[-_SPELLS_KEPT:],
        first_ran_at=book.first_ran_at or (ran[0].began_at if ran else None),
        earlier_running_seconds=round(
            book.earlier_running_seconds + sum(seconds_of(each, now) for each in dropped), 3
        ),
        earlier_chip_seconds_lost=book.earlier_chip_seconds_lost + lost,
    )


def seconds_of(spell: Spell, now: float) -> float:
    return max((spell.ended_at or now) - spell.began_at, 0)


def halts(incident: Incident) -> bool:
    """Through the others, the job trains on."""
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
        spells = (*spells[:-1], last.model_copy(update={"ended_at": ended_at}))
    if not phase:
        return spells
    return (*spells, Spell(phase=phase, attempt=status.attempt, began_at=now))
