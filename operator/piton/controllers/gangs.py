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
from piton.cluster.cache.cluster_cache import View
from piton.cluster.objects.records import owning_job
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Ledger
from piton.controllers.base import Decision, Loop
from piton.controllers.metrics import Metrics
from piton.kube.writer import Writer
from piton.queueing.turns import turn_of
from piton.reconcile.gang import every_gang, in_turn, plan_gang, wants_room
from piton.reconcile.pod_group import plan_missing_group
from piton.workloads.gang_info import Roster
from piton.workloads.lookup import roster_of

# DUCC's name for its resource manager, whose policies these are.
logger = logging.getLogger("RM")

# A gang whose write takes longer than this loses its turn, so that it holds up nobody else.
_TURN_PATIENCE_SECONDS = 1
_TURN_POLL_SECONDS = 0.02


class GangLoop(Loop):
    component = logger.name

    def __init__(
        self, view: View, writer: Writer, wake_job: Callable[[Key], None], metrics: Metrics
    ) -> None:
        super().__init__(view, writer)
        self._metrics = metrics
        self._stored_before: dict[Key, GangStatus] = {}
        self._wake_job = wake_job
        self._wanting_room: set[Key] = set()
        self._started_at: dict[Key, float] = {}

    def notice(self, changes: Changes) -> None:
        self.work.add_all(changes.gangs)
        if changes.epoch:
            self.review_all()
        if changes.room:
            self.work.add_all(self._wanting_room)

    def review_all(self) -> None:
        self.work.add_all(every_gang(self.view))

    def decisions(self, keys: set[Key], now: float) -> Iterator[Decision]:
        ledger = Ledger(self.view, now, rebalancing=self.view.epochs.take_rebalance())
        # These take room only to recover, so they need not wait for the line to be worked out.
        first = {key for key in keys if self._is_out_of_line(ledger, key)}
        yield from self._in_turn(ledger, first)
        if self._writer.traffic.is_hurrying:
            self.work.add_all(keys - first)
        else:
            yield from self._in_turn(ledger, keys - first)
        ledger.close()

    def _is_out_of_line(self, ledger: Ledger, key: Key) -> bool:
        # One that trips a bug is left for its own decision to report.
        with suppress(Exception):
            roster = roster_of(self.view, key, ledger.now)
            return bool(roster and (roster.status.is_recovering or not wants_room(roster)))
        return False

    def _in_turn(self, ledger: Ledger, keys: set[Key]) -> Iterator[Decision]:
        if not keys:
            return
        self._wanting_room -= keys
        now = ledger.now
        try:
            rosters, behind = in_turn(ledger, keys), self._behind_a_held_up_gang(ledger)
        except Exception:
            logger.exception("Could not order the gangs")
            yield from ((key, partial(self._plan_alone, ledger, key)) for key in sorted(keys))
            return
        for roster in rosters:
            if behind(roster):
                yield roster.key, partial(Plan, wake_at=now + _TURN_POLL_SECONDS)
            else:
                yield roster.key, partial(self._plan, ledger, roster)
        for key in keys - {roster.key for roster in rosters}:
            yield key, partial(plan_missing_group, self.view, key, now)

    def _behind_a_held_up_gang(self, ledger: Ledger) -> Callable[[Roster], bool]:
        """Room that appears while a waiting gang writes its reason must not go to one behind it."""
        keys = self.work.held_up() & self._wanting_room
        brisk = (k for k in keys if ledger.now - self._started_at[k] < _TURN_PATIENCE_SECONDS)
        if not (first := next((each for each in in_turn(ledger, brisk) if not each.seated), None)):
            return lambda _: False
        turn = turn_of(ledger, first)
        return lambda other: other.status.is_unplaced and turn < turn_of(ledger, other)

    def _plan_alone(self, ledger: Ledger, key: Key) -> Plan:
        roster = roster_of(self.view, key, ledger.now)
        return (
            self._plan(ledger, roster) if roster else plan_missing_group(self.view, key, ledger.now)
        )

    def _plan(self, ledger: Ledger, roster: Roster) -> Plan:
        plan = plan_gang(ledger, roster)
        if plan.wants_room:
            self._wanting_room.add(roster.key)
        old, new = roster.status, plan.gang or roster.status
        about = {"job": str(roster.job), "attempt": new.attempt}
        if last := new.incident_since(old):
            logger.info("%s: %s. %s", roster.job, last.action, last.message, extra=about)
        if (new.phase, new.reason) != (old.phase, old.reason):
            logger.info("%s: %s. %s", roster.job, new.phase, new.message, extra=about)
        return plan

    def about(self, key: Key) -> dict[str, object]:
        status = self.view.gang_status(key)
        return {"job": job_name(self.view, key), "attempt": status.attempt if status else 0}

    def started(self, key: Key, plan: Plan) -> None:
        stored = self.view.gangs.get(key)
        self._stored_before[key] = stored.status if stored else GangStatus()
        self.view.in_flight[key] = plan
        self._started_at[key] = time.time()

    def finished(self, key: Key, *, refusal_changed: bool) -> None:
        super().finished(key, refusal_changed=refusal_changed)
        self._started_at.pop(key, None)
        # From what was stored, as a plan that fails is made again.
        if (before := self._stored_before.pop(key, None)) and (stored := self.view.gangs.get(key)):
            self._metrics.gang_changed(before, stored.status)
        plan, group = self.view.in_flight.pop(key, None), self.view.groups.get(key)
        if plan and plan.binds:
            # Others may have waited for these binds to be out of the way.
            self.work.add_all(self._wanting_room - {key})
        if refusal_changed and group and (job := owning_job(group.meta)):
            self._wake_job(job)
