"""The chip time that each queue has used lately. It is only in memory, and costs no write."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from piton.api.settings import Settings

# Between two samples the use stands still, so that the order of gangs does too.
_SAMPLE_SECONDS = 300


class PastUse(NamedTuple):
    queue: str
    resource: str
    chip_seconds: float
    at: float
    """The middle of the time in which they were used."""


class RecentUse:
    def __init__(self, settings: Settings) -> None:
        self._half_life = settings.usage_half_life_hours * 3600
        self._chip_seconds: dict[tuple[str, str], float] = {}
        self._sampled_at: float | None = None

    def of(self, queue: str, resource: str) -> float:
        """In chip-seconds, each of which counts half after a half-life."""
        return self._chip_seconds.get((queue, resource), 0)

    def seed(self, past: Iterable[PastUse], now: float) -> None:
        """Replace what is known with stored totals."""
        self._chip_seconds, self._sampled_at = {}, now
        for queue, resource, chip_seconds, at in past:
            faded = self._faded(chip_seconds, now - at)
            self._chip_seconds[queue, resource] = self.of(queue, resource) + faded

    def is_due(self, now: float) -> bool:
        return self._sampled_at is None or next_sample_at(self._sampled_at) <= now

    def sample(self, held: Mapping[tuple[str, str], float], now: float) -> None:
        """Count these chips, by queue and resource, as held since the last sample."""
        elapsed, self._sampled_at = now - (self._sampled_at or now), now
        faded = {key: self._faded(each, elapsed) for key, each in self._chip_seconds.items()}
        self._chip_seconds = {key: each for key, each in faded.items() if each >= 1}
        for key, chips in held.items():
            self._chip_seconds[key] = self.of(*key) + self._faded(chips * elapsed, elapsed / 2)

    def _faded(self, chip_seconds: float, age: float) -> float:
        return chip_seconds * 2 ** (-max(age, 0) / self._half_life) if self._half_life else 0


def next_sample_at(now: float) -> float:
    return (now // _SAMPLE_SECONDS + 1) * _SAMPLE_SECONDS
