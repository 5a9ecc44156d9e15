"""Work that runs when woken, so that an idle node or pod costs no task."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from typing import Generic, TypeVar

from piton_sandbox.api import Event, Json

Key = TypeVar("Key", bound=Hashable)
RETRY_SECONDS = 1.0
log = logging.getLogger("piton_sandbox")


class Workers(Generic[Key]):
    """Runs `work` for one key at a time. It returns the seconds until it is due again, if ever."""

    def __init__(self, work: Callable[[Key], Awaitable[float | None]]) -> None:
        self._work = work
        self._timers: dict[Key, asyncio.TimerHandle] = {}
        self._tasks: dict[Key, asyncio.Task[None]] = {}
        self._woken_meanwhile: set[Key] = set()
        self._closed = False

    def wake(self, key: Key, seconds: float = 0) -> None:
        if self._closed:
            return
        loop = asyncio.get_running_loop()
        when = loop.time() + seconds
        if timer := self._timers.get(key):
            if timer.when() <= when:
                return
            timer.cancel()
        self._timers[key] = loop.call_at(when, self._start, key)

    async def close(self) -> None:
        self._closed = True
        for timer in self._timers.values():
            timer.cancel()
        await cancel(*self._tasks.values())

    def _start(self, key: Key) -> None:
        del self._timers[key]
        if key in self._tasks:
            self._woken_meanwhile.add(key)
        else:
            self._tasks[key] = asyncio.create_task(self._run(key))

    async def _run(self, key: Key) -> None:
        try:
            seconds = await self._work(key)
        except Exception:
            # One pod or node must not end the simulation.
            log.warning("Simulating %s failed; trying again", key, exc_info=True)
            seconds = RETRY_SECONDS
        finally:
            del self._tasks[key]
        if key in self._woken_meanwhile:
            self._woken_meanwhile.remove(key)
            seconds = 0
        if seconds is not None:
            self.wake(key, seconds)


async def cancel(*tasks: asyncio.Task[None]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


async def feed(events: AsyncIterator[Event], observe: Callable[[str, Json], None]) -> None:
    async for change, item in events:
        # Half of an object's size, and of no use here.
        item["metadata"].pop("managedFields", None)
        try:
            observe(change, item)
        except Exception:
            log.exception("Could not take in %s", item["metadata"]["name"])


async def for_each(items: Iterable[Key], work: Callable[[Key], Awaitable[object]]) -> None:
    """Do `work` for all the items, a few at a time."""
    remaining = iter(items)

    async def drain() -> None:
        for item in remaining:
            await work(item)

    tasks = [asyncio.create_task(drain()) for _ in range(16)]
    try:
        await asyncio.gather(*tasks)
    finally:
        await cancel(*tasks)
