"""How many writes go out at once, and which go first."""

import asyncio

import pytest

from piton.kube import write_limiter
from piton.kube.client import ApiError
from piton.kube.write_limiter import (
    CALLS_AT_ONCE,
    CALLS_PER_NAMESPACE,
    CALLS_WHILE_UNANSWERED,
    Flow,
    Priority,
    WriteLimiter,
)

HUNG = 'failed calling webhook "gate": Post "https://gate/?timeout=10s": context deadline exceeded'


@pytest.fixture
def limiter(monkeypatch):
    """Nothing expires while a test runs, unless the test says so."""
    for name in ("_ANSWER_COUNTS", "_LONGEST_IN_LANE", "_JAM_LASTS"):
        monkeypatch.setattr(write_limiter, f"{name}_SECONDS", 60)
    return WriteLimiter()


def flow(namespace="a", verb="create", priority=Priority.ORDINARY):
    return Flow(priority, namespace, verb, "Pod")


async def settled():
    for _ in range(5):
        await asyncio.sleep(0)


class Writes:
    """Writes that each stay in flight until they are answered."""

    def __init__(self, limiter, flow, count, **options):
        self.in_flight, self.errors = [], []
        self.tasks = [asyncio.create_task(self._one(limiter, flow, options)) for _ in range(count)]

    async def _one(self, limiter, flow, options):
        try:
            async with limiter.lane(flow, **options):
                self.in_flight.append(reply := asyncio.get_running_loop().create_future())
                if error := await reply:
                    raise error
        except ApiError as error:
            self.errors.append(str(error))

    async def answer(self, count=1, error=None):
        await settled()
        for _ in range(count):
            self.in_flight.pop(0).set_result(error)
        await settled()
        return self

    async def sent(self):
        await settled()
        return len(self.in_flight)


async def test_few_writes_go_out_until_one_is_answered(limiter):
    writes = Writes(limiter, flow(), 100)
    assert await writes.sent() == CALLS_WHILE_UNANSWERED
    assert not limiter.is_jammed
    await writes.answer()
    assert await writes.sent() == CALLS_AT_ONCE


async def test_writes_behind_hung_ones_make_no_long_line(limiter):
    writes = Writes(limiter, flow(), 400)
    await settled()
    assert not limiter.has_long_line
    await writes.answer()
    assert limiter.has_long_line


async def test_hung_creates_hold_up_no_delete_in_their_namespace(limiter):
    Writes(limiter, flow(), 100)
    assert await Writes(limiter, flow(verb="delete"), 1).sent() == 1


async def test_a_timeout_is_told_to_all_that_wait_behind_it(limiter):
    writes, others = Writes(limiter, flow(), 20), Writes(limiter, flow("b"), 20)
    await writes.answer(error=ApiError(500, HUNG))
    assert len(writes.errors) == 20 - CALLS_WHILE_UNANSWERED + 1
    assert all(HUNG in each for each in writes.errors)
    assert not others.errors


@pytest.mark.parametrize(
    ("answers", "error"),
    [(1, HUNG), (0, 'failed calling webhook "gate": Post "https://gate/?timeout=10s": refused')],
    ids=["others are answered", "no timeout"],
)
async def test_any_other_error_is_one_writes_own(limiter, answers, error):
    writes = await Writes(limiter, flow(), 100).answer(answers)
    await writes.answer(error=ApiError(500, error))
    assert writes.errors == [error]


@pytest.mark.parametrize("priority", [Priority.ORDINARY, Priority.RECOVERY])
async def test_namespaces_share_the_lanes_equally_however_long_their_lines(limiter, priority):
    greedy = await Writes(limiter, flow(priority=priority), 500).answer()
    late = Writes(limiter, flow("b", priority=priority), 50)
    await greedy.answer()
    assert await late.sent() == 1
    await late.answer()
    await greedy.answer(CALLS_AT_ONCE - 1)
    assert (await greedy.sent(), await late.sent()) == (CALLS_AT_ONCE / 2, CALLS_AT_ONCE / 2)


async def test_each_priority_has_lanes_of_its_own(limiter):
    for priority in reversed(Priority):
        writes = await Writes(limiter, flow(priority=priority), 100).answer()
        assert await writes.sent() == CALLS_AT_ONCE


async def test_stuck_writes_give_up_their_lanes(limiter, monkeypatch):
    monkeypatch.setattr(write_limiter, "_LONGEST_IN_LANE_SECONDS", 0)
    stuck = [Writes(limiter, flow(f"team-{number}"), 10) for number in range(CALLS_AT_ONCE)]
    async with limiter.lane(flow()):
        pass
    for _ in stuck:
        await settled()
    assert {await each.sent() for each in stuck} == {CALLS_WHILE_UNANSWERED}


async def test_slow_writes_stop_at_their_namespaces_cap_which_binds_no_recovery(
    limiter, monkeypatch
):
    monkeypatch.setattr(write_limiter, "_LONGEST_IN_LANE_SECONDS", 0)
    slow = [await Writes(limiter, flow(verb=str(verb)), 200).answer() for verb in range(2)]
    for _ in range(CALLS_AT_ONCE):
        await settled()
    assert sum([await each.sent() for each in slow]) == CALLS_PER_NAMESPACE
    late = Writes(limiter, flow(), 2)
    assert (await late.sent(), limiter.has_long_line) == (1, True)
    await late.answer()
    await late.answer()
    assert await Writes(limiter, flow("b"), 1).sent() == 1
    recovery = Writes(limiter, flow(priority=Priority.RECOVERY), 1)
    await slow[0].answer()
    assert await recovery.sent() == 1
    await recovery.answer()
    assert sum([await each.sent() for each in slow]) == CALLS_PER_NAMESPACE


@pytest.mark.parametrize("blocks_a_job", [True, False])
async def test_reports_alone_make_no_jam(limiter, blocks_a_job):
    await Writes(limiter, flow(), 100, blocks_a_job=False).answer()
    await Writes(limiter, flow("b"), 1, blocks_a_job=blocks_a_job).sent()
    assert limiter.is_jammed == blocks_a_job


async def test_cancelled_writes_leave_their_lanes(limiter):
    writes = await Writes(limiter, flow(), 100).answer()
    for task in writes.tasks:
        task.cancel()
    assert await Writes(limiter, flow(), 100).sent() == CALLS_AT_ONCE


async def test_ordinary_writes_wait_for_every_eviction_but_not_for_ever(limiter):
    first, _ = limiter.pause_others(), limiter.pause_others()
    writes = Writes(limiter, flow(), 1)
    recovery = Writes(limiter, flow(priority=Priority.RECOVERY), 1)
    first()
    assert (await writes.sent(), await recovery.sent()) == (0, 1)
    await limiter.give_way()
    assert await writes.sent() == 1
