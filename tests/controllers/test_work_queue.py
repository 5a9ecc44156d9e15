"""The controllers' work queue."""

import time

from piton.api.base import Key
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
