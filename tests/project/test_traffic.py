"""The order and number of writes."""

import asyncio

from piton.kube.write_limiter import CALLS_AT_ONCE, Traffic


class Writes:
    """Each stays in its lane until it is let go."""

    def __init__(self, traffic, count, *, is_awaited=True):
        self.sent, self.let_go = asyncio.Queue(), asyncio.Event()
        self.tasks = [asyncio.create_task(self._write(traffic, is_awaited)) for _ in range(count)]

    async def _write(self, traffic, is_awaited):
        async with traffic.lane(is_awaited=is_awaited):
            self.sent.put_nowait(None)
            await self.let_go.wait()

    async def finish(self):
        self.let_go.set()
        await asyncio.gather(*self.tasks)


async def test_only_so_many_go_at_once_and_stuck_ones_give_up_their_lanes():
    traffic = Traffic()
    writes = Writes(traffic, CALLS_AT_ONCE + 5)
    await asyncio.sleep(0)
    assert writes.sent.qsize() == CALLS_AT_ONCE
    for _ in writes.tasks:
        await writes.sent.get()
    await writes.finish()

    again = Writes(traffic, 2 * CALLS_AT_ONCE)
    await asyncio.sleep(0)
    assert again.sent.qsize() == CALLS_AT_ONCE
    assert traffic.is_jammed
    await again.finish()


async def test_reports_alone_make_no_jam():
    traffic = Traffic()
    writes = Writes(traffic, 2 * CALLS_AT_ONCE, is_awaited=False)
    await asyncio.sleep(0)
    assert not traffic.is_jammed
    await writes.finish()


async def test_writes_wait_for_every_eviction_but_not_for_ever():
    traffic = Traffic()
    first, _ = traffic.hurry(), traffic.hurry()
    writes = Writes(traffic, 1)
    first()
    await asyncio.sleep(0)
    assert writes.sent.empty()
    await writes.finish()
    assert not traffic.is_hurrying
