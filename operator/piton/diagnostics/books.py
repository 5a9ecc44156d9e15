"""The job records and daily totals that a command has read, and what it could not."""

from collections.abc import Iterable

from pydantic import ValidationError

from piton.api.accounting import STALLED, DailyUsage, DailyUsageStatus, JobRecord, JobRecordStatus
from piton.api.base import Json, Key, key_of
from piton.cluster.wording import first_few
from piton.status.logbook import halts

_HOUR = 3600


class VisibleBooks:
    def __init__(self) -> None:
        self.records: dict[Key, JobRecordStatus] = {}
        self.days: dict[str, DailyUsageStatus] = {}
        self._unreadable: dict[str, None] = {}

    def add_records(self, objects: Iterable[Json]) -> None:
        for raw in objects:
            try:
                self.records[key_of(raw)] = JobRecord.model_validate(raw).status
            except ValidationError:
                self._unreadable[f"JobRecord {key_of(raw)}"] = None

    def add_days(self, objects: Iterable[Json]) -> None:
        for raw in objects:
            try:
                self.days[key_of(raw).name] = DailyUsage.model_validate(raw).status
            except ValidationError:
                self._unreadable[f"DailyUsage {key_of(raw)}"] = None

    @property
    def totalled_until(self) -> float:
        return max((each.until for each in self.days.values()), default=0)

    def notes(self) -> tuple[str, ...]:
        left_out = f"This leaves out what it cannot read: {first_few(self._unreadable)}."
        return (left_out,) if self._unreadable else ()


def hours(seconds: float) -> float:
    return round(seconds / _HOUR, 6)


def losses_after(record: JobRecordStatus, moment: float, now: float) -> dict[str, float]:
    """By cause: what a recovery or a stall that is under way has cost since it was last counted."""
    seconds = now - max(record.counted_until, moment)
    if record.outcome or seconds <= 0:
        return {}
    spell = record.logbook.spells[-1] if record.logbook and record.logbook.spells else None
    if spell and not spell.ended_at:
        return {STALLED: spell.idle_chips * seconds} if spell.idle_chips else {}
    for last in record.incidents[-1:]:
        if halts(last) and not last.running_at and (not spell or spell.began_at < last.detected_at):
            return {str(last.cause): last.chips * seconds}
    return {}
