"""The order and the number of writes: a fault's go first, and the rest queue politely."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

# More gains nothing, each needs a connection, and API fairness answers 429 well above it.
CALLS_AT_ONCE = 32
# A write that is stuck must not hold up the others for long.
_RIGHT_OF_WAY_SECONDS, _LANE_SECONDS = 0.25, 0.3
_CALM_AFTER_SECONDS = 0.75


class WriteLimiter:
    def __init__(self) -> None:
        self._hurrying: set[object] = set()
        self._clear = asyncio.Event()
        self._clear.set()
        self._lanes = asyncio.Semaphore(CALLS_AT_ONCE)
        self._jammed_at = -float("inf")

    @property
    def is_hurrying(self) -> bool:
        return not self._clear.is_set()

    @property
    def is_jammed(self) -> bool:
        """Writes that jobs wait for have just had to queue."""
        return time.monotonic() - self._jammed_at < _CALM_AFTER_SECONDS

    async def give_way(self) -> None:
        await self._clear.wait()

    def hurry(self) -> Callable[[], None]:
        """Take the right of way, and return what gives it back."""

        def give_back() -> None:
            self._hurrying.discard(give_back)
            if not self._hurrying:
                self._clear.set()

        self._hurrying.add(give_back)
        self._clear.clear()
        return _at_the_latest(_RIGHT_OF_WAY_SECONDS, give_back)

    @asynccontextmanager
    async def lane(self, *, is_awaited: bool) -> AsyncIterator[None]:
        """For one write of a small plan, of which there may be hundreds at once."""
        had_to_queue = is_awaited and self._lanes.locked()
        self._jammed_at = time.monotonic() if had_to_queue else self._jammed_at
        await self._lanes.acquire()
        self._jammed_at = time.monotonic() if had_to_queue else self._jammed_at
        leave = _at_the_latest(_LANE_SECONDS, self._lanes.release)
        try:
            await self.give_way()
            yield
        finally:
            leave()


def _at_the_latest(seconds: float, act: Callable[[], None]) -> Callable[[], None]:
    """Act once: when what this returns is first called, or after so long."""

    def now() -> None:
        if not timer.cancelled():
            timer.cancel()
            act()

    timer = asyncio.get_running_loop().call_later(seconds, now)
    return now
