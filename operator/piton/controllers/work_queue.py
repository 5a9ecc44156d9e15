"""The work queue: keys to reconcile now or later. A key is busy while its plan is carried out."""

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
        self._due_since: float | None = None
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}
        self._changed = asyncio.Event()

    def add(self, *keys: Key) -> None:
        self.add_all(keys)

    def add_all(self, keys: Iterable[Key]) -> None:
        before = len(self._due)
        self._due.update(keys)
        if len(self._due) > before:
            self._due_since = self._due_since or time.monotonic()
            self._changed.set()

    def neglected_seconds(self) -> float:
        """How long a key that is due and not busy has waited to be taken."""
        if self._due_since is None or not self._due - self._busy:
            return 0
        return time.monotonic() - self._due_since

    def add_at(self, key: Key, when: float | None) -> None:
        """Set the key's one timer, replacing any earlier one. None only cancels it."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if when is not None:
            delay = max(when - time.time(), 0.001)
            self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)

    async def until_due(self) -> None:
        while not self._due - self._busy:
            self._changed.clear()
            await self._changed.wait()

    def take(self) -> set[Key]:
        """The due keys that are not busy."""
        keys = self._due - self._busy
        self._due -= keys
        self._due_since = None
        return keys

    def held_up(self) -> set[Key]:
        """The keys that are due, but still busy with their last plan."""
        return self._due & self._busy

    def started(self, key: Key) -> None:
        self._busy.add(key)

    def succeeded(self, key: Key) -> None:
        self._failures.pop(key, None)
        self._busy.discard(key)
        self._changed.set()

    def failed(self, key: Key) -> None:
        """Retry the key with exponential backoff. An event may still add it sooner."""
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        delay = min(_FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 16), _LONGEST_RETRY_SECONDS)
        timer = self._timers.get(key)
        # Keep an earlier timer, such as a lost node's deadline: failing writes must not delay it.
        if not timer or not 0 < timer.when() - asyncio.get_running_loop().time() < delay:
            self.add_at(key, time.time() + delay)
        self._busy.discard(key)
        self._changed.set()
