"""Keeps the view in step with the API server, and wakes the loops that a change concerns."""

import asyncio
import logging
import time
from collections.abc import Callable

from piton.api.base import Json, Key
from piton.api.resources import WATCHED, Resource
from piton.kube.client import ApiError, Client
from piton.kube.pulse import Pulse
from piton.model.actions import Bind, WriteTable
from piton.model.concerns import Changes
from piton.model.intake import Intake
from piton.model.view import View

logger = logging.getLogger(__name__)

_PULSE_SECONDS, _EAGER_SECONDS = 0.25, 0.03


class Mirror:
    def __init__(self, view: View) -> None:
        self._view = view
        self._intake = Intake(view)
        self.pulse = Pulse()
        self.is_current = asyncio.Event()
        """Nothing is decided or written unless the view is complete and its watches are alive."""
        self._listeners: list[Callable[[Changes], None]] = []

    def listen(self, listener: Callable[[Changes], None]) -> None:
        self._listeners.append(listener)

    def observe(self, resource: Resource, raw: Json) -> None:
        try:
            self._intake.observe(resource, raw, time.time())
        except Exception as error:
            # One object that we cannot read must not stop the others.
            logger.warning("Cannot read %s %s: %s", resource.kind, key_of(raw), error)
        self._announce()

    def forget(self, resource: Resource, key: Key, uid: str) -> None:
        self._intake.forget(resource, key, uid, time.time())
        self._announce()

    def known_uid(self, resource: Resource, key: Key) -> str | None:
        return self._intake.known_uid(resource, key)

    def is_fit(self, bind: Bind) -> bool:
        node = self._view.nodes.named(bind.node)
        health = self._view.health(node, time.time()) if node else None
        return bool(
            health and not health.closed and health.unfit_chips.keys().isdisjoint(bind.chips)
        )

    def bound(self, bind: Bind) -> None:
        self._intake.bound(bind, time.time())
        self._announce()

    def wrote(self, action: WriteTable) -> None:
        self._intake.wrote(action)
        self._announce()

    def abandon(self, pod_uid: str) -> None:
        self._view.pods.abandon(pod_uid)

    async def keep_time(self) -> None:
        while True:
            await asyncio.sleep(min(self._view.settings.scheduling_rate_ms / 1000, 1))
            self._intake.tick(time.time())
            self._announce()

    async def keep_current(self, client: Client) -> None:
        """kopf does not say when its first list is done, and loses deletes when it lists again."""
        said: list[Resource] = []
        while True:
            if bool(silent := self.pulse.silent()) != bool(said):
                kinds = ", ".join(each.plural for each in silent)
                if said := silent:
                    logger.warning(
                        "No word from the watch of %s. Nothing is done meanwhile.", kinds
                    )
                else:
                    logger.info("The watches are alive again")
            self._review()
            pause = _PULSE_SECONDS if self.is_current.is_set() else _EAGER_SECONDS
            try:
                for resource in self.pulse.to_repair():
                    await self._list(client, resource)
            except ApiError as error:
                logger.warning("Could not list the cluster: %s", error)
                pause = _PULSE_SECONDS
            self._review()
            await asyncio.sleep(pause)

    async def relist(self, client: Client) -> None:
        """The safety net, for an event that was lost with no sign of it."""
        for resource in WATCHED:
            await self._list(client, resource)
        self._intake.age_burials()

    def _review(self) -> None:
        (self.is_current.clear if self.pulse.behind() else self.is_current.set)()

    async def _list(self, client: Client, resource: Resource) -> None:
        uids: set[str] = set()
        version, began_at = 0, time.monotonic()
        async for page in client.pages(resource):
            version = int(page["metadata"]["resourceVersion"])
            for raw in page["items"]:
                uids.add(raw["metadata"]["uid"])
                self.observe(resource, raw)
        self._intake.sweep(resource, uids, version, time.time())
        self.pulse.listed(resource, began_at)
        self._announce()

    def _announce(self) -> None:
        changes = self._intake.take_changes()
        for listener in self._listeners:
            listener(changes)


def key_of(raw: Json) -> Key:
    return Key(raw["metadata"].get("namespace", ""), raw["metadata"]["name"])
