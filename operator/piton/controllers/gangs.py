"""The gang loop. It alone places and evicts, serially, so nothing races for a chip."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.actions import Plan
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.records import owning_job
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Snapshot
from piton.controllers.base import Controller, Decision
from piton.controllers.metrics import Metrics
from piton.kube.writer import Writer
from piton.queueing.turns import turn_of
from piton.reconcile.gang import every_gang, in_queue_order, reconcile_gang, wants_room
from piton.reconcile.pod_group import reconcile_missing_group
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import gang_of

# DUCC's name for its resource manager, whose policies these are.
logger = logging.getLogger("RM")

# A gang whose write takes longer than this loses its turn, so that it holds up nobody else.
_TURN_PATIENCE_SECONDS = 1
_TURN_POLL_SECONDS = 0.02


class GangController(Controller):
    component = logger.name

    def __init__(
        self, cache: ClusterCache, writer: Writer, wake_job: Callable[[Key], None], metrics: Metrics
    ) -> None:
        super().__init__(cache, writer)
        self._metrics = metrics
        self._stored_before: dict[Key, GangStatus] = {}
        self._wake_job = wake_job
        self._wanting_room: set[Key] = set()
        self._started_at: dict[Key, float] = {}

    def notice(self, changes: Changes) -> None:
        self.work.add_all(changes.gangs)
        if changes.epoch:
            self.review_all()
        if changes.capacity:
            self.work.add_all(self._wanting_room)

    def review_all(self) -> None:
        self.work.add_all(every_gang(self.cache))

    def decisions(self, keys: set[Key], now: float) -> Iterator[Decision]:
        snapshot = Snapshot(self.cache, now, rebalancing=self.cache.epochs.take_rebalance())
        # These take room only to recover, so they need not wait for the line to be worked out.
        first = {key for key in keys if self._skips_queue(snapshot, key)}
        yield from self._in_queue_order(snapshot, first)
        if self._writer.limiter.is_hurrying:
            self.work.add_all(keys - first)
        else:
            yield from self._in_queue_order(snapshot, keys - first)
        snapshot.close()

    def _skips_queue(self, snapshot: Snapshot, key: Key) -> bool:
        # One that trips a bug is left for its own decision to report.
        with suppress(Exception):
            gang = gang_of(self.cache, key, snapshot.now)
            return bool(gang and (gang.status.is_recovering or not wants_room(gang)))
        return False

    def _in_queue_order(self, snapshot: Snapshot, keys: set[Key]) -> Iterator[Decision]:
        if not keys:
            return
        self._wanting_room -= keys
        now = snapshot.now
        try:
            gang_infos, behind = (
                in_queue_order(snapshot, keys),
                self._behind_a_held_up_gang(snapshot),
            )
        except Exception:
            logger.exception("Could not order the gangs")
            yield from ((key, partial(self._plan_alone, snapshot, key)) for key in sorted(keys))
            return
        for gang in gang_infos:
            if behind(gang):
                yield gang.key, partial(Plan, wake_at=now + _TURN_POLL_SECONDS)
            else:
                yield gang.key, partial(self._plan, snapshot, gang)
        for key in keys - {gang.key for gang in gang_infos}:
            yield key, partial(reconcile_missing_group, self.cache, key, now)

    def _behind_a_held_up_gang(self, snapshot: Snapshot) -> Callable[[GangInfo], bool]:
        """Room that appears while a waiting gang writes its reason must not go to one behind it."""
        keys = self.work.held_up() & self._wanting_room
        brisk = (k for k in keys if snapshot.now - self._started_at[k] < _TURN_PATIENCE_SECONDS)
        if not (
            first := next(
                (each for each in in_queue_order(snapshot, brisk) if not each.seated), None
            )
        ):
            return lambda _: False
        turn = turn_of(snapshot, first)
        return lambda other: other.status.is_unplaced and turn < turn_of(snapshot, other)

    def _plan_alone(self, snapshot: Snapshot, key: Key) -> Plan:
        gang = gang_of(self.cache, key, snapshot.now)
        return (
            self._plan(snapshot, gang)
            if gang
            else reconcile_missing_group(self.cache, key, snapshot.now)
        )

    def _plan(self, snapshot: Snapshot, gang: GangInfo) -> Plan:
        plan = reconcile_gang(snapshot, gang)
        if plan.wants_room:
            self._wanting_room.add(gang.key)
        old, new = gang.status, plan.gang or gang.status
        about = {"job": str(gang.job), "attempt": new.attempt}
        if last := new.incident_since(old):
            logger.info("%s: %s. %s", gang.job, last.action, last.message, extra=about)
        if (new.phase, new.reason) != (old.phase, old.reason):
            logger.info("%s: %s. %s", gang.job, new.phase, new.message, extra=about)
        return plan

    def about(self, key: Key) -> dict[str, object]:
        status = self.cache.gang_status(key)
        return {"job": job_name(self.cache, key), "attempt": status.attempt if status else 0}

    def started(self, key: Key, plan: Plan) -> None:
        stored = self.cache.gangs.get(key)
        self._stored_before[key] = stored.status if stored else GangStatus()
        self.cache.in_flight[key] = plan
        self._started_at[key] = time.time()

    def finished(self, key: Key, *, refusal_changed: bool) -> None:
        super().finished(key, refusal_changed=refusal_changed)
        self._started_at.pop(key, None)
        # From what was stored, as a plan that fails is made again.
        if (before := self._stored_before.pop(key, None)) and (stored := self.cache.gangs.get(key)):
            self._metrics.gang_changed(before, stored.status)
        plan, group = self.cache.in_flight.pop(key, None), self.cache.groups.get(key)
        if plan and plan.binds:
            # Others may have waited for these binds to be out of the way.
            self.work.add_all(self._wanting_room - {key})
        if refusal_changed and group and (job := owning_job(group.meta)):
            self._wake_job(job)
