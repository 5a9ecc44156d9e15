"""Keeps the cache in step with the API server, and wakes the controllers that a change concerns."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from piton.api.base import Json, Key, key_of
from piton.api.resources import LEASE, Resource
from piton.cluster.actions import Bind, WriteTable
from piton.cluster.cache.cache_writer import CacheWriter
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.cache.slimming import slim
from piton.cluster.cache.unread import reads_for
from piton.cluster.objects.progress_report import ProgressReport
from piton.kube.client import ApiError, Client, or_none
from piton.kube.sources import Source, sources_of
from piton.kube.watch_health import WatchHealth
from piton.kube.write_limiter import CALLS_AT_ONCE
from piton.workloads.lookup import gang_of

logger = logging.getLogger(__name__)

_CHECK_SECONDS, _CHECK_WHILE_BEHIND_SECONDS = 0.25, 0.03
# After a longer gap, kubelets may have been cut off too, so NotReady nodes get their time again.
_OUTAGE_SECONDS = 2
# A list can be ahead of a watch that has missed nothing.
_WATCH_LAG_SECONDS = 0.5


class WatchEvent(NamedTuple):
    resource: Resource
    type: str
    object: Json
    only_metadata: bool = False


class Reflector:
    def __init__(
        self,
        client: Client,
        cache: ClusterCache,
        release: tuple[int, ...],
        watched: Sequence[Resource],
    ) -> None:
        self._client, self._cache = client, cache
        self._current_at = time.monotonic()
        self._cache_writer = CacheWriter(cache, release)
        self.is_current = asyncio.Event()
        """Nothing is decided or written unless the cache is complete and the watches are alive."""
        self.watch_health = WatchHealth(sources_of(watched), self.is_current.clear)
        self.listeners: list[Callable[[Changes], None]] = []

    def stale_seconds(self) -> float:
        return time.monotonic() - self._current_at

    def record(self, event: WatchEvent) -> None:
        """Put the event in the cache, and wake the controllers that it concerns."""
        resource, raw = event.resource, event.object
        try:
            if event.type == "DELETED":
                self.forget(resource, key_of(raw), raw["metadata"]["uid"])
            elif event.only_metadata:
                self._cache_writer.hear_of(raw, time.time())
                self._wake_controllers()
            else:
                self.observe(resource, raw)
        except Exception:
            # A bug that one object trips must not end the watch of its whole kind.
            logger.exception("Could not take in %s %s", resource.kind, key_of(raw))

    def observe(self, resource: Resource, raw: Json) -> None:
        try:
            slim(resource, raw)
            self._cache_writer.observe(resource, raw, time.time())
        except Exception as error:
            # One object that we cannot read must not stop the others.
            logger.warning("Cannot read %s %s: %s", resource.kind, key_of(raw), error)
        self._wake_controllers()

    async def read(self, resource: Resource, key: Key) -> None:
        if resource == LEASE:
            await self._read_heartbeat(key)
            return
        heard_of = self._cache.unread.get(key)
        if raw := await or_none(self._client.call_once("GET", resource.path(*key))):
            self.observe(resource, raw)
        elif heard_of:
            self.forget(resource, key, heard_of.uid)

    async def _read_heartbeat(self, key: Key) -> None:
        lease: Json = {}
        # A Lease only shortens a wait, so one that cannot be read must hold up nothing.
        with suppress(ApiError):
            lease = await self._client.call_once("GET", LEASE.path(*key))
        self._cache_writer.observe_heartbeat(key.name, lease, time.time())
        self._wake_controllers()

    async def read_config_maps(self) -> None:
        """Read ahead those that jobs use, so that no gang's first decision has to wait for one."""
        cache = self._cache
        reads = {each for job in cache.jobs for each in reads_for(cache, job.meta.key, None)}
        for group in cache.groups:
            # A gang that trips a bug is left for its own decision to report.
            with suppress(Exception):
                if gang := gang_of(cache, group.meta.key, time.time()):
                    reads.update(reads_for(cache, gang.job, group))

        async def work() -> None:
            while reads:
                # Its gang's decision asks for it again.
                with suppress(ApiError):
                    await self.read((read := reads.pop()).resource, read.key)

        await asyncio.gather(*(work() for _ in range(min(len(reads), CALLS_AT_ONCE))))

    def record_repeat(self, resource: Resource, event: Json) -> bool:
        """Record an event of a Node or its report only if it repeats the last, as most do."""
        # An unreadable one is left to `record`, which logs it.
        with suppress(Exception):
            is_update = event["type"] == "MODIFIED"
            if is_update and self._cache_writer.renew(resource, event["object"], time.time()):
                self._wake_controllers()
                return True
        return False

    def forget(self, resource: Resource, key: Key, uid: str) -> None:
        self._cache_writer.forget(resource, key, uid, time.time())
        self._wake_controllers()

    def known_uid(self, resource: Resource, key: Key) -> str | None:
        return self._cache_writer.known_uid(resource, key)

    def can_bind(self, bind: Bind) -> bool:
        if not (node := self._cache.nodes.named(bind.node)):
            return False
        health = self._cache.health(node, time.time())
        return not health.closed and health.unfit_chips.keys().isdisjoint(bind.chips)

    def is_lost(self, node: str) -> bool:
        return self._cache.liveness.lost(node, time.time())

    def observe_lease(self, node: str, raw: Json) -> None:
        if self._cache_writer.observe_lease(node, raw, time.time()):
            logger.info("Node %s still renews its Lease, so it is not given up", node)
            self._wake_controllers()

    def observe_event(self, event: Json) -> None:
        self._cache_writer.observe_event(event, time.time())
        self._wake_controllers()

    def observe_progress(self, gang: Key, report: ProgressReport | None) -> None:
        self._cache_writer.observe_progress(gang, report)
        self._wake_controllers()

    def has_succeeded(self, pod_uid: str) -> bool:
        return pod_uid in self._cache.pods.successes

    def observe_bind(self, bind: Bind) -> None:
        self._cache_writer.bound(bind, time.time())
        self._wake_controllers()

    def observe_table(self, action: WriteTable) -> None:
        self._cache_writer.wrote(action)
        self._wake_controllers()

    def abandon(self, pod_uid: str) -> None:
        self._cache.pods.abandon(pod_uid)

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(min(self._cache.settings.scheduling_rate_ms / 1000, 1))
            self._cache_writer.tick(time.time())
            self._wake_controllers()

    async def keep_current(self) -> None:
        """List each kind whose watch has restarted, as a new watch misses earlier deletes."""
        was_silent = False
        while True:
            silent = ", ".join(map(str, self.watch_health.silent()))
            if silent and not was_silent:
                logger.warning("No word from the watch of %s. Nothing is done meanwhile.", silent)
            elif was_silent and not silent:
                logger.info("The watches are alive again")
            was_silent = bool(silent)
            self._update_is_current()
            pause = _CHECK_SECONDS if self.is_current.is_set() else _CHECK_WHILE_BEHIND_SECONDS
            try:
                for source in self.watch_health.due_for_list():
                    await self._list(source)
                    self._update_is_current()
            except ApiError as error:
                logger.warning("Could not list the cluster: %s", error)
                pause = _CHECK_SECONDS
            await asyncio.sleep(pause)

    async def relist(self) -> bool:
        """List every kind, in case an event was lost with no sign. Return whether it worked."""
        try:
            for source in self.watch_health.watched:
                if not await self._check_versions(source):
                    await self._list(source)
        except ApiError as error:
            logger.warning("Could not list the cluster again: %s", error)
            return False
        self._cache_writer.expire_tombstones()
        await self.read_config_maps()
        return True

    def _update_is_current(self) -> None:
        if self.watch_health.behind():
            self.is_current.clear()
            return
        if not self.is_current.is_set() and self.stale_seconds() > _OUTAGE_SECONDS:
            logger.info("The cache is current again after %.0f s", self.stale_seconds())
            self._cache.liveness.start_over(time.time())
        self._current_at = time.monotonic()
        self.is_current.set()

    async def _list(self, source: Source) -> None:
        def take(raw: Json) -> None:
            self.record(WatchEvent(source.resource, "ADDED", raw, source.only_metadata))

        began_at = time.monotonic()
        await self._scan(source, take, only_versions=source.only_metadata)
        self.watch_health.listed(source, began_at)

    async def _check_versions(self, source: Source) -> bool:
        """Return whether the cache has every object. That costs far less than to list them."""
        is_news = partial(self._cache_writer.is_news, source.resource)
        lacking: list[Json] = []
        await self._scan(source, lacking.append, only_versions=True)
        deadline = time.monotonic() + _WATCH_LAG_SECONDS
        while lacking := list(filter(is_news, lacking)):
            if time.monotonic() > deadline:
                return False
            await asyncio.sleep(_CHECK_WHILE_BEHIND_SECONDS)
        return True

    async def _scan(
        self, source: Source, take: Callable[[Json], None], *, only_versions: bool
    ) -> None:
        """List the source. Hand what is new to `take`, and forget what is gone."""
        resource, version = source.resource, 0
        uids: set[str] = set()
        async for page in self._client.pages(
            resource, source.namespace, source.params, only_versions=only_versions
        ):
            version = int(page["metadata"]["resourceVersion"])
            # Popped, so that one page is freed before the next is parsed.
            for raw in page.pop("items") or ():
                uids.add(raw["metadata"]["uid"])
                if self._cache_writer.is_news(resource, raw):
                    take(raw)
        self._cache_writer.sweep(resource, uids, version, time.time(), source.covers)
        self._wake_controllers()

    def _wake_controllers(self) -> None:
        changes = self._cache_writer.take_changes()
        for listener in self.listeners:
            listener(changes)
