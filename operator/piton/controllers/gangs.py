"""The gang controller runs the scheduling cycle. It alone places and evicts."""

import logging
import time
from collections.abc import Callable, Iterator

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.actions import Plan
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.snapshot.reservations import job_name
from piton.controllers.base import Controller
from piton.controllers.metrics import Metrics
from piton.controllers.work_queue import Batch
from piton.kube.writer import Writer
from piton.reconcile.cycle import Decision, Scheduler
from piton.workloads.gang_info import GangInfo

# DUCC's name for its resource manager, whose policies these are.
logger = logging.getLogger("RM")


def _log_plan(gang: GangInfo, plan: Plan) -> None:
    old, new = gang.status, plan.gang or gang.status
    about = {"job": str(gang.job), "attempt": new.attempt}
    if last := new.incident_since(old):
        logger.info("%s: %s. %s", gang.job, last.action, last.message, extra=about)
    if (new.phase, new.reason) != (old.phase, old.reason):
        logger.info("%s: %s. %s", gang.job, new.phase, new.message, extra=about)


def _log_error(error: Exception) -> None:
    logger.error("Could not order the gangs", exc_info=error)


class GangController(Controller):
    component = logger.name

    def __init__(
        self, cache: ClusterCache, writer: Writer, wake_job: Callable[[Key], None], metrics: Metrics
    ) -> None:
        super().__init__(cache, writer)
        self._scheduler = Scheduler(cache, _log_plan, _log_error)
        self._metrics = metrics
        self._stored_before: dict[Key, GangStatus] = {}
        self._wake_job = wake_job

    def notice(self, changes: Changes) -> None:
        self._wake(self._scheduler.wakeups.woken_by(changes, time.time()), changes)

    def _wake(self, gangs: set[Key], changes: Changes) -> None:
        self.work.add_all(gangs, self._scheduler.wakeups.urgent(gangs, changes))
        if self._scheduler.wakeups.may_unpark:
            self.work.nudge()

    def review_all(self) -> None:
        self._scheduler.wakeups.count_afresh()
        self._wake(self._scheduler.wakeups.to_review(), Changes())

    def take(self) -> Batch:
        batch = self.work.take()
        if not batch.is_whole:
            return batch
        self.work.add_all(self._scheduler.wakeups.unparked(time.time()))
        return batch._replace(keys=batch.keys | self.work.take().keys)

    def decisions(self, batch: Batch, now: float) -> Iterator[Decision]:
        return self._scheduler.cycle(
            batch.keys,
            now,
            rebalancing=batch.is_whole and self.cache.epochs.take_rebalance(),
            held_up=self.work.held_up(),
            urgent=batch.urgent,
            queue_must_wait=lambda: self._writer.limiter.is_paused or not batch.is_whole,
        )

    def about(self, key: Key) -> dict[str, object]:
        status = self.cache.gang_status(key)
        return {"job": job_name(self.cache, key), "attempt": status.attempt if status else 0}

    def started(self, key: Key, plan: Plan) -> None:
        stored = self.cache.gangs.get(key)
        self._stored_before[key] = stored.status if stored else GangStatus()
        self._scheduler.started(key, plan, time.time())

    def finished(self, key: Key, *, refusal_changed: bool) -> None:
        super().finished(key, refusal_changed=refusal_changed)
        # Metrics count what was stored, because a plan that fails is made again.
        before, stored = self._stored_before.pop(key, None), self.cache.gangs.get(key)
        if before and stored:
            self._metrics.gang_changed(before, stored.status)
        self._wake(self._scheduler.finished(key), Changes())
        group = self.cache.groups.get(key)
        if refusal_changed and group and group.job:
            self._wake_job(group.job)
