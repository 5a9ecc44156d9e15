"""How many writes go out at once, and which go first."""

import asyncio

from piton.kube.write_limiter import CALLS_AT_ONCE, WriteLimiter


class Writes:
    """Writes that each hold a lane of the limiter until `finish` is called."""

    def __init__(self, limiter, count, *, blocks_a_job=True):
        self.sent, self.let_go = asyncio.Queue(), asyncio.Event()
        self.tasks = [asyncio.create_task(self._write(limiter, blocks_a_job)) for _ in range(count)]

    async def _write(self, limiter, blocks_a_job):
        async with limiter.lane(blocks_a_job=blocks_a_job):
            self.sent.put_nowait(None)
            await self.let_go.wait()

    async def finish(self):
        self.let_go.set()
        await asyncio.gather(*self.tasks)


async def test_only_so_many_go_at_once_and_stuck_ones_give_up_their_lanes():
    limiter = WriteLimiter()
    writes = Writes(limiter, CALLS_AT_ONCE + 5)
    await asyncio.sleep(0)
    assert writes.sent.qsize() == CALLS_AT_ONCE
    for _ in writes.tasks:
        await writes.sent.get()
    await writes.finish()

    again = Writes(limiter, 2 * CALLS_AT_ONCE)
    await asyncio.sleep(0)
    assert again.sent.qsize() == CALLS_AT_ONCE
    assert limiter.is_jammed
    await again.finish()


async def test_reports_alone_make_no_jam():
    limiter = WriteLimiter()
    writes = Writes(limiter, 2 * CALLS_AT_ONCE, blocks_a_job=False)
    await asyncio.sleep(0)
    assert not limiter.is_jammed
    await writes.finish()


async def test_writes_wait_for_every_eviction_but_not_for_ever():
    limiter = WriteLimiter()
    first, _ = limiter.pause_others(), limiter.pause_others()
    writes = Writes(limiter, 1)
    first()
    await asyncio.sleep(0)
    assert writes.sent.empty()
    await writes.finish()
    assert not limiter.is_paused
