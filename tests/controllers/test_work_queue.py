"""The controllers' work queue."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from piton.api.base import Key
from piton.controllers import work_queue
from piton.controllers.work_queue import WorkQueue

A, B = Key("", "a"), Key("", "b")


async def taken(queue):
    await queue.until_due()
    return queue.take().keys


async def test_a_busy_key_waits_its_turn_and_is_not_lost():
    queue = WorkQueue()
    queue.started(A)
    queue.add(A, B)
    assert (await taken(queue), queue.held_up()) == ({B}, {A})
    queue.succeeded(A)
    assert await taken(queue) == {A}


async def test_an_urgent_key_does_not_wait_out_the_rest_after_other_work():
    queue = WorkQueue()
    queue.rest(worked_seconds=60, urgent_seconds=0)
    queue.add_all([A, B], urgent=[B])
    assert await taken(queue) == {B}
    assert await taken(queue) == {A}


async def test_failing_writes_do_not_put_off_an_earlier_timer():
    queue = WorkQueue()
    for _ in range(20):
        queue.failed(A)
    queue.add_at(A, time.time() + 0.05)
    queue.add_at(B, time.time() + 5)
    queue.failed(A)
    assert await taken(queue) == {A}


@pytest.mark.parametrize(("is_long", "seconds"), [(False, 0.15), (True, 0.5)])
async def test_a_rest_follows_the_work_and_urgent_keys_never_get_a_long_one(
    monkeypatch, is_long, seconds
):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(work_queue, "time", clock)
    queue = WorkQueue()
    queue.rest(worked_seconds=0.05, urgent_seconds=0.05, is_long=is_long)
    queue.add_all([A, B], urgent=[B])
    clock.monotonic = lambda: 100.16
    await asyncio.wait_for(queue.until_due(), timeout=30)
    clock.monotonic = lambda: 100 + seconds - 0.01
    assert queue.take().keys == {B}
    clock.monotonic = lambda: 100 + seconds + 0.01
    assert queue.take().keys == {A}
