"""The timers of sharing: epochs, rebalances, and the settling time after Piton starts to lead."""

import math

from piton.api.settings import Settings


class Epochs:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._began_at = math.inf
        self._number = 0
        self._rebalance_is_due = False

    def begin(self, now: float) -> None:
        """This replica leads from now on."""
        self._began_at = now

    @property
    def stable_at(self) -> float:
        """Until this time the cache may still be settling, so no job is preempted."""
        return self._began_at + self._settings.init_stability * self._settings.tick_seconds

    def tick(self, now: float) -> bool:
        """Whether a new epoch has begun."""
        elapsed_ms = max(now - self._began_at, 0) * 1000
        last, self._number = self._number, int(elapsed_ms // self._settings.scheduling_rate_ms)
        ratio = self._settings.scheduling_ratio
        self._rebalance_is_due |= self._number // ratio > last // ratio
        return self._number > last

    def take_rebalance(self) -> bool:
        """True for one cycle in each rebalance."""
        due, self._rebalance_is_due = self._rebalance_is_due, False
        return due
