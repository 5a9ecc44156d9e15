"""Keeps a watch on every running gang, and rations their reads.

The operator, the simulation and the goodput benchmark all run it, each with its own clock.
"""

import math
from collections.abc import Callable, Iterable
from functools import partial

from piton.api.base import Key
from piton.api.gang import Phase
from piton.api.progress import OnHang
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.progress_report import ProgressReport, run_of
from piton.cluster.snapshot.snapshot import Snapshot
from piton.progress.log_reader import Reading
from piton.progress.signals import Clock
from piton.progress.stall import Company, company_of
from piton.progress.watch import Watch, identity_of
from piton.recovery.hangs import is_at_work
from piton.workloads.lookup import gang_of

READS_PER_SECOND = 5
"""Routine reads, in the whole cluster. Beyond that, every job is looked at less often."""


class ProgressMonitor:
    def __init__(
        self,
        cache: ClusterCache,
        clock: Callable[[], float],
        publish: Callable[[Key, ProgressReport | None], None],
    ) -> None:
        self._cache, self._now, self._publish = cache, clock, publish
        self._watches: dict[Key, Watch] = {}
        self._changed: set[Key] = set()
        self._looking: set[Key] = set()
        self._served_at: dict[str, float] = {}
        """By namespace. They take turns, so that one with many jobs cannot starve the rest."""
        self._rests_until = -math.inf

    def notice(self, gangs: Iterable[Key]) -> None:
        self._changed.update(gangs)

    @property
    def due_at(self) -> float:
        """When `next_look` has one, unless a gang changes first."""
        while self._changed:
            self._follow(self._changed.pop())
        idle = (each.due_at for key, each in self._watches.items() if key not in self._looking)
        return max(min(idle, default=math.inf), self._rests_until)

    def next_look(self) -> tuple[Key, Reading[None]] | None:
        """The caller must run the look to its end, or close it."""
        if self.due_at > (now := self._now()):
            return None
        due = (
            k for k, each in self._watches.items() if each.due_at <= now and k not in self._looking
        )
        key = min(due, key=lambda k: (self._served_at.get(k.namespace, 0), self._watches[k].due_at))
        self._served_at[key.namespace] = now
        watch = self._watches[key]
        if watch.identity != identity_of(watch.gang):
            watch = self._watches[key] = Watch(watch.gang, self._now, is_renewed=True)
        reads = len(watch.observer.watched(watch.gang)) if self._cache.settings.read_pod_logs else 0
        self._rests_until = now + reads / READS_PER_SECOND
        self._looking.add(key)
        return key, self._look(key, watch, reads)

    def _look(self, key: Key, watch: Watch, reads: int) -> Reading[None]:
        deep_reads = watch.observer.logs.deep_reads
        try:
            yield from watch.look(self._snapshot, partial(self._company_of, watch))
        finally:
            self._looking.discard(key)
            more = min(watch.observer.logs.deep_reads - deep_reads, reads)
            self._rests_until += more / READS_PER_SECOND
        if self._watches.get(key) is watch:
            self._publish(key, watch.report)

    def _snapshot(self) -> Snapshot:
        """Only nodes' health is read from it, so it is closed at once."""
        snapshot = Snapshot(self._cache, self._now())
        snapshot.close()
        return snapshot

    def _company_of(self, watch: Watch, silent: Clock) -> Company:
        # A job that may be silent for hours, and is read as rarely, says nothing of a stall.
        horizon = max(watch.gang.options.hang.pause_seconds, watch.hang_seconds)
        telling = (each for each in self._watches.values() if each.hang_seconds <= horizon)
        every = filter(None, (each.most_silent for each in telling))
        return company_of(silent, every, self._now(), horizon)

    def _follow(self, key: Key) -> None:
        stored, watch = self._cache.gangs.get(key), self._watches.get(key)
        is_running = stored and stored.status.phase is Phase.RUNNING
        gang = gang_of(self._cache, key, self._now()) if is_running else None
        if not gang or not is_at_work(gang) or gang.options.hang.on_hang is OnHang.IGNORE:
            if self._watches.pop(key, None):
                self._publish(key, None)
                self._forget_idle_namespaces()
        elif watch and run_of(watch.gang.status) == run_of(gang.status):
            watch.follow(gang)
        else:
            self._watches[key] = Watch(gang, self._now, is_renewed=watch is not None)

    def _forget_idle_namespaces(self) -> None:
        if len(self._served_at) > len(self._watches):
            self._served_at.clear()
