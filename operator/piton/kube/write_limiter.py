"""Decides which write goes out next, so that no namespace can hold up another's."""

import asyncio
import time
from collections import Counter, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from piton.kube.client import ApiError

# More would be no faster. Each call needs a connection, and far more would be answered with 429.
CALLS_AT_ONCE = 32
# A call that hangs in a webhook holds one of the API server's seats, which all namespaces share.
CALLS_WHILE_UNANSWERED = 4
# Under load every call is slow and gives up its lane. Each needs a connection, of 256 KiB.
CALLS_PER_NAMESPACE = 2 * CALLS_AT_ONCE
_LONG_LINE = 8 * CALLS_AT_ONCE
_ANSWER_COUNTS_SECONDS = 1
# How long one write may pause the others, or hold a lane, so that a stuck one blocks nobody.
_LONGEST_PAUSE_SECONDS, _LONGEST_IN_LANE_SECONDS = 0.25, 0.3
_JAM_LASTS_SECONDS = 0.75


class Priority(Enum):
    """Each has lanes of its own."""

    URGENT = auto()
    RECOVERY = auto()
    ORDINARY = auto()


class Flow(NamedTuple):
    """The writes that one webhook would hang alike. A hung pod create delays no eviction."""

    priority: Priority
    namespace: str
    verb: str
    kind: str


class NotSentError(ApiError):
    """The write was waiting behind one that timed out."""

    @property
    def timed_out(self) -> bool:
        return True


@dataclass
class _Queue:
    waiting: deque[tuple[float, asyncio.Future[ApiError | None]]] = field(default_factory=deque)
    in_flight: int = 0
    answered_at: float = -float("inf")

    def is_answered(self, now: float) -> bool:
        return now - self.answered_at < _ANSWER_COUNTS_SECONDS

    def may_send(self, now: float) -> bool:
        return self.in_flight < (CALLS_AT_ONCE if self.is_answered(now) else CALLS_WHILE_UNANSWERED)


class WriteLimiter:
    """A free lane goes to the namespace with the fewest writes in flight, oldest write first."""

    def __init__(self) -> None:
        self._queues: dict[Flow, _Queue] = {}
        self._waiting: dict[Priority, dict[Flow, _Queue]] = {each: {} for each in Priority}
        self._free_lanes = dict.fromkeys(Priority, CALLS_AT_ONCE)
        self._in_flight = Counter[str]()
        self._hurrying: set[object] = set()
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        self._jammed_at = -float("inf")

    @property
    def is_paused(self) -> bool:
        return not self._unpaused.is_set()

    @property
    def is_jammed(self) -> bool:
        """Whether a write that a job is waiting for has recently had to queue for a lane."""
        return time.monotonic() - self._jammed_at < _JAM_LASTS_SECONDS

    @property
    def has_long_line(self) -> bool:
        """Whether enough ordinary writes wait to keep the lanes busy. Hung ones would not."""
        now, queues = time.monotonic(), self._waiting[Priority.ORDINARY].values()
        return sum(len(each.waiting) for each in queues if each.is_answered(now)) > _LONG_LINE

    async def give_way(self) -> None:
        await self._unpaused.wait()

    def pause_others(self) -> Callable[[], None]:
        """Pause the ordinary writes, and return the function that resumes them."""

        def resume() -> None:
            self._hurrying.discard(resume)
            if not self._hurrying:
                self._unpaused.set()
                self._fill_lanes(Priority.ORDINARY)

        self._hurrying.add(resume)
        self._unpaused.clear()
        return _once_within(_LONGEST_PAUSE_SECONDS, resume)

    @asynccontextmanager
    async def lane(self, flow: Flow, *, blocks_a_job: bool = True) -> AsyncIterator[None]:
        """Wait for the write's turn, and note how the API server answers it."""
        queue = self._queue_of(flow)
        await self._turn(flow, queue, blocks_a_job)
        leave = _once_within(_LONGEST_IN_LANE_SECONDS, lambda: self._free_lane(flow.priority))
        try:
            yield
            queue.answered_at = time.monotonic()
        except ApiError as error:
            if not error.transient:
                queue.answered_at = time.monotonic()
            elif error.timed_out and not queue.is_answered(time.monotonic()):
                # Otherwise the last job in line would learn the cause only after many timeouts.
                self._turn_away(flow, error)
            raise
        finally:
            self._count(flow, queue, -1)
            leave()
            # Any write that ends may take its namespace back under the cap on ordinary ones.
            for priority in dict.fromkeys((flow.priority, Priority.ORDINARY)):
                self._fill_lanes(priority)

    def _queue_of(self, flow: Flow) -> _Queue:
        if flow not in self._queues:
            now, known = time.monotonic(), self._queues.items()
            self._queues = {
                f: q for f, q in known if q.in_flight or q.waiting or q.is_answered(now)
            }
            self._queues[flow] = _Queue()
        return self._queues[flow]

    async def _turn(self, flow: Flow, queue: _Queue, blocks_a_job: bool) -> None:
        turn: asyncio.Future[ApiError | None] = asyncio.get_running_loop().create_future()
        is_capped = self._is_capped(flow, queue) and queue.is_answered(time.monotonic())
        jams = blocks_a_job and (is_capped or not self._free_lanes[flow.priority])
        self._jammed_at = time.monotonic() if jams else self._jammed_at
        queue.waiting.append((time.monotonic(), turn))
        self._waiting[flow.priority][flow] = queue
        self._fill_lanes(flow.priority)
        try:
            error = await turn
        except asyncio.CancelledError:
            if not turn.cancelled() and not turn.result():
                self._count(flow, queue, -1)
                self._free_lane(flow.priority)
            raise
        if error:
            raise NotSentError(error.code, f"another in its namespace timed out: {error}")
        self._jammed_at = time.monotonic() if jams else self._jammed_at

    def _fill_lanes(self, priority: Priority) -> None:
        if priority is Priority.ORDINARY and self.is_paused:
            return
        waiting, now = self._waiting[priority], time.monotonic()
        while waiting and self._free_lanes[priority]:
            ready = (f for f, q in waiting.items() if q.may_send(now) and not self._is_capped(f, q))
            flow = min(
                ready,
                key=lambda each: (self._in_flight[each.namespace], waiting[each].waiting[0][0]),
                default=None,
            )
            if not flow:
                return
            queue = waiting[flow]
            _, turn = queue.waiting.popleft()
            if not queue.waiting:
                del waiting[flow]
            if not turn.cancelled():
                self._free_lanes[priority] -= 1
                self._count(flow, queue, 1)
                turn.set_result(None)

    def _is_capped(self, flow: Flow, queue: _Queue) -> bool:
        """Each flow may have one call, so that hung creates leave a way to say that they hang."""
        is_extra = flow.priority is Priority.ORDINARY and queue.in_flight > 0
        return is_extra and self._in_flight[flow.namespace] >= CALLS_PER_NAMESPACE

    def _count(self, flow: Flow, queue: _Queue, change: int) -> None:
        queue.in_flight += change
        self._in_flight[flow.namespace] += change
        if not self._in_flight[flow.namespace]:
            del self._in_flight[flow.namespace]

    def _free_lane(self, priority: Priority) -> None:
        self._free_lanes[priority] += 1
        self._fill_lanes(priority)

    def _turn_away(self, flow: Flow, error: ApiError) -> None:
        queue = self._waiting[flow.priority].pop(flow, _Queue())
        while queue.waiting:
            if not (turn := queue.waiting.popleft()[1]).cancelled():
                turn.set_result(error)


def _once_within(seconds: float, act: Callable[[], None]) -> Callable[[], None]:
    """Call `act` once: when the returned function is first called, or else after `seconds`."""

    def now() -> None:
        if not timer.cancelled():
            timer.cancel()
            act()

    timer = asyncio.get_running_loop().call_later(seconds, now)
    return now
