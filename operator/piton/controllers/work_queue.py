"""The work queue: keys to look at, now or later, and never one key twice at once."""

import asyncio
import time
from collections.abc import Iterable

from piton.api.base import Key

_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 30


class WorkQueue:
    def __init__(self) -> None:
        self._due: set[Key] = set()
        self._busy: set[Key] = set()
        self._untaken_since: float | None = None
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}
        self._stirred = asyncio.Event()

    def add(self, *keys: Key) -> None:
        self.add_all(keys)

    def add_all(self, keys: Iterable[Key]) -> None:
        before = len(self._due)
        self._due.update(keys)
        if len(self._due) > before:
            self._untaken_since = self._untaken_since or time.monotonic()
            self._stirred.set()

    def neglected_seconds(self) -> float:
        """How long work has been there for the taking."""
        if self._untaken_since is None or not self._due - self._busy:
            return 0
        return time.monotonic() - self._untaken_since

    def add_at(self, key: Key, when: float | None) -> None:
        """Each decision replaces the last one's alarm."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if when is not None:
            delay = max(when - time.time(), 0.001)
            self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)

    async def until_due(self) -> None:
        while not self._due - self._busy:
            self._stirred.clear()
            await self._stirred.wait()

    def take(self) -> set[Key]:
        """The due keys that are not busy."""
        keys = self._due - self._busy
        self._due -= keys
        self._untaken_since = None
        return keys

    def held_up(self) -> set[Key]:
        """Keys that are due, and must first finish their last plan."""
        return self._due & self._busy

    def started(self, key: Key) -> None:
        self._busy.add(key)

    def succeeded(self, key: Key) -> None:
        self._failures.pop(key, None)
        self._busy.discard(key)
        self._stirred.set()

    def failed(self, key: Key) -> None:
        """Try again after a growing pause, or sooner if there is news."""
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        delay = min(_FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 16), _LONGEST_RETRY_SECONDS)
        alarm = self._timers.get(key)
        # The decision's own alarm, for a lost node say, must not be put off by a failing write.
        if not alarm or not 0 < alarm.when() - asyncio.get_running_loop().time() < delay:
            self.add_at(key, time.time() + delay)
        self._busy.discard(key)
        self._stirred.set()
