"""The gang controller runs the scheduling cycle. It alone places and evicts."""

import logging
import time
from collections.abc import Callable, Iterator

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.actions import Plan
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import owning_job
from piton.cluster.snapshot.reservations import job_name
from piton.controllers.base import Controller
from piton.controllers.metrics import Metrics
from piton.kube.writer import Writer
from piton.reconcile.cycle import Decision, Scheduler, every_gang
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
        self.work.add_all(self._scheduler.woken_by(changes))

    def review_all(self) -> None:
        self.work.add_all(every_gang(self.cache))

    def decisions(self, keys: set[Key], now: float) -> Iterator[Decision]:
        return self._scheduler.cycle(
            keys,
            now,
            rebalancing=self.cache.epochs.take_rebalance(),
            held_up=self.work.held_up(),
            recovery_is_writing=lambda: self._writer.limiter.is_paused,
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
        self.work.add_all(self._scheduler.finished(key))
        group = self.cache.groups.get(key)
        if refusal_changed and group and (job := owning_job(group.meta)):
            self._wake_job(job)
