"""What the controllers share: decide for a batch of keys, then carry out each plan on its own."""

import asyncio
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.actions import Plan, Refusal
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.postponed_reports import PostponedReports
from piton.controllers.work_queue import Batch, WorkQueue
from piton.kube.writer import OutdatedError, RefusedError, Writer
from piton.reconcile.cycle import Decision

logger = logging.getLogger(__name__)

# Nothing else runs during a cycle, not even the Lease's renewal. Keys left over go in the next.
_LONGEST_CYCLE_SECONDS = 0.1
# Time for another incident's first eviction, unless that hangs.
_URGENT_GIVES_WAY_SECONDS = 0.05


class Controller(ABC):
    component: str

    def __init__(self, cache: ClusterCache, writer: Writer) -> None:
        self.cache = cache
        self.work = WorkQueue()
        self._writer = writer
        self._postponed = PostponedReports()

    @abstractmethod
    def notice(self, changes: Changes) -> None:
        """Queue the keys that the changes affect."""

    @abstractmethod
    def review_all(self) -> None:
        """Queue every key: at the start, and as a safety net."""

    @abstractmethod
    def decisions(self, batch: Batch, now: float) -> Iterator[Decision]:
        """The decisions, in order, with no await between them. A key with none is due again."""

    def take(self) -> Batch:
        return self.work.take()

    def status_after(self, key: Key, plan: Plan) -> GangStatus | None:
        """The Gang that the plan's reports tell of."""
        return plan.gang

    def about(self, key: Key) -> dict[str, object]:
        """The fields of a log line on this key."""
        return {}

    def started(self, key: Key, plan: Plan) -> None:  # noqa: B027
        """Called before the plan's first write."""

    def finished(self, key: Key, *, refusal_changed: bool) -> None:
        """Called after the plan's last write, which may call for a next step."""
        if refusal_changed:
            self.work.add(key)

    async def run(self, may_decide: asyncio.Event, timed: Callable[[float], None]) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                await self._until_a_cycle_may_begin(may_decide)
                timed(self._run_cycle(tasks))
                await asyncio.sleep(0)

    def _run_cycle(self, tasks: asyncio.TaskGroup) -> float:
        """Return the seconds that it took."""
        began = urgent_until = time.monotonic()
        batch, first_done_at = self.take(), math.inf
        undecided, still_urgent, has_written = set(batch.keys), set(), False
        for key, decide in self.decisions(batch, time.time()):
            if time.monotonic() - first_done_at > _LONGEST_CYCLE_SECONDS:
                still_urgent.update(batch.urgent.intersection([key]))
                continue
            undecided.remove(key)
            if plan := self._decide(key, decide):
                has_written = True
                self.work.started(key)
                self.started(key, plan)
                tasks.create_task(self._await_writes(key, plan, self._writer.carry_out(plan)))
            # The time limit leaves out the first decision, which derives what all share.
            first_done_at = min(first_done_at, time.monotonic())
            urgent_until = time.monotonic() if key in batch.urgent else urgent_until
        self.work.add_all(undecided, still_urgent)
        spent = time.monotonic() - began
        # A cycle soon would only find more of one job's pods, or lengthen the line of writes.
        is_one_burst = len(batch.keys) == 1 and not has_written
        is_futile = not undecided and (is_one_burst or self._writer.limiter.has_long_line)
        self.work.rest(spent if batch.is_whole else 0, urgent_until - began, is_long=is_futile)
        return spent

    async def _until_a_cycle_may_begin(self, may_decide: asyncio.Event) -> None:
        """Keys are taken only after this wait, or one that fell due in it would lose its turn."""
        await self.work.until_due()
        with suppress(TimeoutError):
            async with asyncio.timeout(_URGENT_GIVES_WAY_SECONDS if self.work.has_urgent else None):
                await self._writer.limiter.give_way()
        await may_decide.wait()

    def _decide(self, key: Key, decide: Callable[[], Plan]) -> Plan | None:
        try:
            plan = decide()
        except Exception:
            # A bug that one object trips must not stop the others.
            logger.exception("Could not decide for %s", key, extra=self.about(key))
            self.work.failed(key)
            return None
        due = self._deferring_reports(key, plan)
        # A seated gang's alarm is mostly a deadline, such as that of a silent node.
        is_deadline = due.wake_at == plan.wake_at and bool(plan.gang and plan.gang.seats)
        self.work.add_at(key, due.wake_at, is_urgent=plan.is_recovery or is_deadline)
        if plan.stages:
            return due if due.stages else None
        self.work.succeeded(key)
        if self._set_refusal(key, None):
            self.finished(key, refusal_changed=True)
        return None

    def _deferring_reports(self, key: Key, plan: Plan) -> Plan:
        if not plan.reports:
            self._postponed.forget(key)
            return plan
        status, is_jammed = self.status_after(key, plan), self._writer.limiter.is_jammed
        until = self._postponed.next_try_at(key, status, time.time(), is_jammed=is_jammed)
        return plan.postponing_reports(until) if until else plan

    async def _await_writes(self, key: Key, plan: Plan, writes: Awaitable[None]) -> None:
        changed = False
        try:
            await writes
        except OutdatedError:
            self.work.failed(key, is_urgent=plan.is_recovery)
        except RefusedError as error:
            if changed := self._set_refusal(key, error.refusal):
                logger.warning("%s: %s", key, error, extra=self.about(key))
            self.work.failed(key)
        except Exception:
            logger.exception("Could not carry out the plan for %s", key, extra=self.about(key))
            self.work.failed(key)
        else:
            changed = self._set_refusal(key, None)
            self.work.succeeded(key)
        self.finished(key, refusal_changed=changed)

    def _set_refusal(self, key: Key, refusal: Refusal | None) -> bool:
        """Return whether the key's refusal has changed."""
        old = self.cache.refusals.pop(key, None)
        if refusal:
            # Messages can differ in passing details. Rewording the status for each would spin.
            self.cache.refusals[key] = old if old and old.gist == refusal.gist else refusal
        return self.cache.refusals.get(key) != old
