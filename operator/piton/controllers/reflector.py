"""Keeps the cache in step with the API server, and wakes the controllers that a change concerns."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

from piton.api.base import Json, Key, key_of
from piton.api.resources import Resource
from piton.cluster.actions import Bind, WriteTable
from piton.cluster.cache.cache_writer import CacheWriter
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.kube.client import ApiError, Client
from piton.kube.watch_health import WatchHealth

logger = logging.getLogger(__name__)

_CHECK_SECONDS, _CHECK_WHILE_BEHIND_SECONDS = 0.25, 0.03
# After a longer gap, kubelets may have been cut off too, so NotReady nodes get their time again.
_OUTAGE_SECONDS = 2


class WatchEvent(NamedTuple):
    resource: Resource
    type: str
    object: Json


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
        self.watch_health = WatchHealth(watched, self.is_current.clear)
        self.listeners: list[Callable[[Changes], None]] = []

    def stale_seconds(self) -> float:
        return time.monotonic() - self._current_at

    def record(self, event: WatchEvent) -> None:
        """Put the event in the cache, and wake the controllers that it concerns."""
        resource, raw = event.resource, event.object
        try:
            if event.type == "DELETED":
                self.forget(resource, key_of(raw), raw["metadata"]["uid"])
            else:
                self.observe(resource, raw)
        except Exception:
            # A bug that one object trips must not end the watch of its whole kind.
            logger.exception("Could not take in %s %s", resource.kind, key_of(raw))

    def observe(self, resource: Resource, raw: Json) -> None:
        try:
            self._cache_writer.observe(resource, raw, time.time())
        except Exception as error:
            # One object that we cannot read must not stop the others.
            logger.warning("Cannot read %s %s: %s", resource.kind, key_of(raw), error)
        self._wake_controllers()

    def record_repeated_report(self, event: Json) -> bool:
        """Record a ConfigMap event only if it repeats a node's last health report, as most do."""
        # An unreadable report is left to `record`, which logs it.
        with suppress(Exception):
            is_update = event["type"] == "MODIFIED"
            if is_update and self._cache_writer.renew_report(event["object"], time.time()):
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
            silent = ", ".join(each.plural for each in self.watch_health.silent())
            if silent and not was_silent:
                logger.warning("No word from the watch of %s. Nothing is done meanwhile.", silent)
            elif was_silent and not silent:
                logger.info("The watches are alive again")
            was_silent = bool(silent)
            self._update_is_current()
            pause = _CHECK_SECONDS if self.is_current.is_set() else _CHECK_WHILE_BEHIND_SECONDS
            try:
                for resource in self.watch_health.due_for_list():
                    await self._list(resource)
            except ApiError as error:
                logger.warning("Could not list the cluster: %s", error)
                pause = _CHECK_SECONDS
            self._update_is_current()
            await asyncio.sleep(pause)

    async def relist(self) -> bool:
        """List every kind, in case an event was lost with no sign. Return whether it worked."""
        try:
            for resource in self.watch_health.watched:
                await self._list(resource)
        except ApiError as error:
            logger.warning("Could not list the cluster again: %s", error)
            return False
        self._cache_writer.expire_tombstones()
        return True

    def _update_is_current(self) -> None:
        if self.watch_health.behind():
            self.is_current.clear()
            return
        if not self.is_current.is_set() and self.stale_seconds() > _OUTAGE_SECONDS:
            self._cache.liveness.start_over(time.time())
        self._current_at = time.monotonic()
        self.is_current.set()

    async def _list(self, resource: Resource) -> None:
        uids: set[str] = set()
        version, began_at = 0, time.monotonic()
        async for page in self._client.pages(resource):
            version = int(page["metadata"]["resourceVersion"])
            for raw in page["items"]:
                uids.add(raw["metadata"]["uid"])
                self.observe(resource, raw)
        self._cache_writer.sweep(resource, uids, version, time.time())
        self.watch_health.listed(resource, began_at)
        self._wake_controllers()

    def _wake_controllers(self) -> None:
        changes = self._cache_writer.take_changes()
        for listener in self.listeners:
            listener(changes)
