"""The work queue: keys to reconcile now or later. A key is busy while its plan is carried out."""

import asyncio
import math
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from piton.api.base import Key

_FIRST_RETRY_SECONDS = 0.05
_LONGEST_RETRY_SECONDS = 30


class Rest(NamedTuple):
    """In a burst, deciding again for each event would cost the square of the job's size."""

    per_second_of_work: float
    longest_seconds: float

    def after(self, worked_seconds: float) -> float:
        return min(worked_seconds * self.per_second_of_work, self.longest_seconds)


_SHORT_REST, _LONG_REST = Rest(3, 0.25), Rest(10, 1)


class Batch(NamedTuple):
    keys: set[Key]
    urgent: set[Key]
    """The keys that a recovery may be waiting for."""
    is_whole: bool
    """If not, keys that are not urgent were left behind, as their rest is not over."""


class WorkQueue:
    def __init__(self) -> None:
        self._due: set[Key] = set()
        self._urgent: set[Key] = set()
        self._busy: set[Key] = set()
        self._is_nudged = False
        self._rests_until = self._urgent_rest_until = 0.0
        self._due_since: float | None = None
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._failures: dict[Key, int] = {}
        self._changed = asyncio.Event()

    def add(self, *keys: Key) -> None:
        self.add_all(keys)

    def add_all(self, keys: Iterable[Key], urgent: Iterable[Key] = ()) -> None:
        """The `urgent` keys must be among those that are due."""
        before = len(self._due) + len(self._urgent)
        self._due.update(keys)
        self._urgent.update(urgent)
        if len(self._due) + len(self._urgent) > before:
            self._due_since = self._due_since or time.monotonic()
            self._changed.set()

    def nudge(self) -> None:
        """Ask for a whole batch, even if no key is due."""
        if not self._is_nudged:
            self._is_nudged = True
            self._changed.set()

    def neglected_seconds(self) -> float:
        """How long a key that is due and not busy has waited to be taken."""
        if self._due_since is None or not self._due - self._busy:
            return 0
        return time.monotonic() - self._due_since

    def add_at(self, key: Key, when: float | None, *, is_urgent: bool = False) -> None:
        """Set the key's one timer, replacing any earlier one. None only cancels it."""
        if timer := self._timers.pop(key, None):
            timer.cancel()
        if when is not None:
            delay = max(when - time.time(), 0.001)
            self._timers[key] = asyncio.get_running_loop().call_later(
                delay, self.add_all, [key], [key] if is_urgent else []
            )

    async def until_due(self) -> None:
        while (pause := self._next_batch_at() - time.monotonic()) > 0:
            self._changed.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if pause < math.inf else None):
                    await self._changed.wait()

    @property
    def has_urgent(self) -> bool:
        return not self._urgent <= self._busy

    def _next_batch_at(self) -> float:
        if self.has_urgent:
            return self._urgent_rest_until
        return self._rests_until if self._is_nudged or not self._due <= self._busy else math.inf

    def take(self) -> Batch:
        """The due keys that are not busy. A rest after other work holds up no urgent key."""
        urgent, is_whole = self._urgent - self._busy, time.monotonic() >= self._rests_until
        keys = self._due - self._busy if is_whole else set(urgent)
        self._due -= keys
        self._urgent -= keys
        if is_whole:
            self._due_since, self._is_nudged = None, False
        return Batch(keys, urgent, is_whole)

    def rest(self, worked_seconds: float, urgent_seconds: float, *, is_long: bool = False) -> None:
        """Leave the event loop to others for a while. `urgent_seconds` went on urgent keys."""
        now, rest = time.monotonic(), _LONG_REST if is_long else _SHORT_REST
        self._urgent_rest_until = now + _SHORT_REST.after(urgent_seconds)
        self._rests_until = max(self._rests_until, now + rest.after(worked_seconds))

    def held_up(self) -> set[Key]:
        """The keys that are due, but still busy with their last plan."""
        return self._due & self._busy

    def started(self, key: Key) -> None:
        self._busy.add(key)

    def succeeded(self, key: Key) -> None:
        self._failures.pop(key, None)
        self._busy.discard(key)
        self._changed.set()

    def failed(self, key: Key, *, is_urgent: bool = False) -> None:
        """Retry the key with exponential backoff. An event may still add it sooner."""
        failures = self._failures[key] = self._failures.get(key, 0) + 1
        delay = min(_FIRST_RETRY_SECONDS * 2 ** min(failures - 1, 16), _LONGEST_RETRY_SECONDS)
        timer = self._timers.get(key)
        # Keep an earlier timer, such as a lost node's deadline: failing writes must not delay it.
        if not timer or not 0 < timer.when() - asyncio.get_running_loop().time() < delay:
            self.add_at(key, time.time() + delay, is_urgent=is_urgent)
        self._busy.discard(key)
        self._changed.set()
