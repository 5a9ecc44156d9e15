"""The scheduling cycle. The operator, the dry run, `piton explain` and the simulation all run it.

Gangs are decided one after another against one snapshot, so no two can be given the same chip.
"""

from collections.abc import Callable, Iterable, Iterator, Set
from contextlib import suppress
from functools import partial

from piton.api.base import Key
from piton.cluster.actions import Plan
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.turns import turn_of
from piton.reconcile.gang import reconcile_gang, wants_room
from piton.reconcile.pod_group import reconcile_missing_group
from piton.reconcile.wakeups import Wakeups
from piton.recovery import triage
from piton.recovery.responses import Restart
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import gang_of

# A gang whose write takes longer than this loses its turn, so that it holds up nobody else.
_TURN_PATIENCE_SECONDS = 1
_TURN_POLL_SECONDS = 0.02

Decision = tuple[Key, Callable[[], Plan]]
"""A key, and the function that plans for it. Call it, or skip it, before taking the next one."""


class Scheduler:
    """Runs cycles, and remembers between them whose plan is in flight."""

    def __init__(
        self,
        cache: ClusterCache,
        on_plan: Callable[[GangInfo, Plan], None] = lambda *_: None,
        on_error: Callable[[Exception], None] | None = None,
    ) -> None:
        """With `on_error`, gangs that cannot be put in queue order are decided by name."""
        self._cache = cache
        self._on_plan, self._on_error = on_plan, on_error
        self.wakeups = Wakeups(cache)
        self._started_at: dict[Key, float] = {}

    def cycle(
        self,
        keys: Set[Key],
        now: float,
        *,
        rebalancing: bool = False,
        held_up: Set[Key] = frozenset(),
        urgent: Set[Key] = frozenset(),
        queue_must_wait: Callable[[], bool] = lambda: False,
    ) -> Iterator[Decision]:
        """Decide for the gangs that are due. The caller must queue again any that gets no decision.

        `held_up` gangs are due too, but their last plans are still being written. `urgent` ones
        recover, or may have to.
        """
        # 1. Take a snapshot. It reads the live cache, so nothing may await until the cycle ends.
        snapshot = Snapshot(self._cache, now, rebalancing=rebalancing, lasting=self.wakeups.lasting)
        # 2. Decide the gangs that are recovering or need no room: they do not queue.
        first = {key for key in keys if _skips_queue(snapshot, key, is_at_risk=key in urgent)}
        yield from self._decide_in_order(snapshot, first & urgent, held_up)
        yield from self._decide_in_order(snapshot, first - urgent, held_up)
        # 3. Decide the rest, unless the caller wants a recovery to go first.
        if not queue_must_wait():
            parked = {key for key in keys - first if self._stays_parked(snapshot, key)}
            yield from self._decide_in_order(snapshot, keys - first - parked, held_up)
            # 4. Gangs that surely cannot start take nothing, so they need no order.
            for key in sorted(parked):
                yield key, partial(self._plan_unordered, snapshot, key)
            self.wakeups.cycle_ended()
        snapshot.close()

    def started(self, key: Key, plan: Plan, now: float) -> None:
        """Until the plan is finished, later cycles count its seats and binds as taken."""
        self._cache.in_flight[key] = plan
        self._started_at[key] = now

    def finished(self, key: Key) -> set[Key]:
        """Return the gangs that may have been waiting for the plan's binds to land."""
        self._started_at.pop(key, None)
        plan = self._cache.in_flight.pop(key, None)
        return self.wakeups.after_plan(key, plan) if plan else set()

    def _stays_parked(self, snapshot: Snapshot, key: Key) -> bool:
        """A parked gang that may preempt still needs its place in the order."""
        with suppress(Exception):
            gang = None if snapshot.settings.preemption else gang_of(self._cache, key, snapshot.now)
            return bool(gang and self.wakeups.stays_parked(snapshot, gang))
        return False

    def _decide_in_order(
        self, snapshot: Snapshot, keys: Set[Key], held_up: Set[Key]
    ) -> Iterator[Decision]:
        if not keys:
            return
        try:
            gangs, must_wait = _in_queue_order(snapshot, keys), self._behind(snapshot, held_up)
        except Exception as error:
            if not self._on_error:
                raise
            self._on_error(error)
            gangs = []
        for gang in gangs:
            if must_wait(gang):
                yield gang.key, partial(Plan, wake_at=snapshot.now + _TURN_POLL_SECONDS)
            else:
                yield gang.key, partial(self._plan, snapshot, gang)
        for key in sorted(keys - {gang.key for gang in gangs}):
            yield key, partial(self._plan_unordered, snapshot, key)

    def _behind(self, snapshot: Snapshot, held_up: Set[Key]) -> Callable[[GangInfo], bool]:
        """Tells which gangs must wait for a held-up gang that is ahead of them in the queue.
        Otherwise they could take room that came free while its status was being written."""
        since = snapshot.now - _TURN_PATIENCE_SECONDS
        wanting = filter(self.wakeups.wants_room, held_up)
        writing = (key for key in wanting if self._started_at[key] > since)
        waiting = (gang for gang in _in_queue_order(snapshot, writing) if not gang.seated)
        if not (first := next(waiting, None)):
            return lambda _: False
        turn = turn_of(snapshot, first)
        return lambda other: other.status.is_unplaced and turn < turn_of(snapshot, other)

    def _plan_unordered(self, snapshot: Snapshot, key: Key) -> Plan:
        if gang := gang_of(self._cache, key, snapshot.now):
            return self._plan(snapshot, gang)
        self.wakeups.forget(key)
        return reconcile_missing_group(self._cache, key, snapshot.now)

    def _plan(self, snapshot: Snapshot, gang: GangInfo) -> Plan:
        self.wakeups.deciding(snapshot, gang)
        plan = reconcile_gang(snapshot, gang)
        self.wakeups.decided(snapshot, gang, plan)
        self._on_plan(gang, plan)
        return plan


def plan_once(cache: ClusterCache, keys: Set[Key], now: float) -> dict[Key, Plan]:
    """One cycle with nothing in flight, for a caller that only asks what would happen."""
    return {key: decide() for key, decide in Scheduler(cache).cycle(keys, now)}


def _skips_queue(snapshot: Snapshot, key: Key, *, is_at_risk: bool) -> bool:
    # One that trips a bug is left for its own decision to report.
    with suppress(Exception):
        gang = gang_of(snapshot.cache, key, snapshot.now)
        if not gang or gang.has_had_its_turn or not wants_room(gang):
            return bool(gang)
        # A gang that wants to grow, or wants spares, must not queue in order to stop for a fault.
        return (
            is_at_risk and bool(gang.seated) and isinstance(triage.respond(snapshot, gang), Restart)
        )
    return False


def _in_queue_order(snapshot: Snapshot, keys: Iterable[Key]) -> list[GangInfo]:
    """A gang that does not fit takes nothing, so those behind it pass."""
    gangs = list(filter(None, (gang_of(snapshot.cache, key, snapshot.now) for key in keys)))
    return sorted(gangs, key=partial(turn_of, snapshot)) if len(gangs) > 1 else gangs
