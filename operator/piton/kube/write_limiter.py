"""Limits the writes in flight, and pauses the others while a recovery's first writes go out."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

# More would be no faster. Each call needs a connection, and far more would be answered with 429.
CALLS_AT_ONCE = 32
# How long one write may pause the others, or hold a lane, so that a stuck one blocks nobody.
_LONGEST_PAUSE_SECONDS, _LONGEST_IN_LANE_SECONDS = 0.25, 0.3
_JAM_LASTS_SECONDS = 0.75


class WriteLimiter:
    def __init__(self) -> None:
        self._hurrying: set[object] = set()
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        self._lanes = asyncio.Semaphore(CALLS_AT_ONCE)
        self._jammed_at = -float("inf")

    @property
    def is_paused(self) -> bool:
        return not self._unpaused.is_set()

    @property
    def is_jammed(self) -> bool:
        """Whether a write that a job is waiting for has recently had to queue for a lane."""
        return time.monotonic() - self._jammed_at < _JAM_LASTS_SECONDS

    async def give_way(self) -> None:
        await self._unpaused.wait()

    def pause_others(self) -> Callable[[], None]:
        """Pause the writes that are not urgent, and return the function that resumes them."""

        def resume() -> None:
            self._hurrying.discard(resume)
            if not self._hurrying:
                self._unpaused.set()

        self._hurrying.add(resume)
        self._unpaused.clear()
        return _once_within(_LONGEST_PAUSE_SECONDS, resume)

    @asynccontextmanager
    async def lane(self, *, blocks_a_job: bool) -> AsyncIterator[None]:
        """Hold one of the slots that small plans share."""
        had_to_queue = blocks_a_job and self._lanes.locked()
        self._jammed_at = time.monotonic() if had_to_queue else self._jammed_at
        await self._lanes.acquire()
        self._jammed_at = time.monotonic() if had_to_queue else self._jammed_at
        leave = _once_within(_LONGEST_IN_LANE_SECONDS, self._lanes.release)
        try:
            await self.give_way()
            yield
        finally:
            leave()


def _once_within(seconds: float, act: Callable[[], None]) -> Callable[[], None]:
    """Call `act` once: when the returned function is first called, or else after `seconds`."""

    def now() -> None:
        if not timer.cancelled():
            timer.cancel()
            act()

    timer = asyncio.get_running_loop().call_later(seconds, now)
    return now
