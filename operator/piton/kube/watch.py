"""Reads a watch's events, and keeps open the watches that kopf cannot: it has one for each kind."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable

import aiohttp

from piton.api.base import Json
from piton.kube.client import ApiError, Client
from piton.kube.nesting import parsed
from piton.kube.sources import Source
from piton.kube.watch_health import WATCH_SECONDS, WatchHealth

logger = logging.getLogger(__name__)

# A burst yields to the event loop this often, so that it cannot keep a fault report waiting.
_EVENTS_BETWEEN_YIELDS = 16
_PAUSE_AFTER_ERROR_SECONDS = 1


async def events_in(content: aiohttp.StreamReader) -> AsyncIterator[Json]:
    """An event that is cut short is dropped. The next watch sends it again."""
    unfinished = b""
    async for chunk in content.iter_any():
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for number, line in enumerate(lines, start=1):
            yield parsed(line)
            if number % _EVENTS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)


class Watch:
    def __init__(
        self, client: Client, source: Source, health: WatchHealth, handle: Callable[[Json], object]
    ) -> None:
        self._client, self._source, self._health, self._handle = client, source, health, handle
        self._version = ""

    async def run(self) -> None:
        """As with kopf's watches, the reflector lists once this is open, and after each break."""
        client, source = self._client, self._source
        while True:
            try:
                self._version = await client.version_of(source.path, source.params)
                while True:
                    await client.watch(
                        source.path,
                        self._read,
                        WATCH_SECONDS,
                        only_metadata=source.only_metadata,
                        params=source.params | {"resourceVersion": self._version},
                    )
            except ApiError as error:
                logger.debug("The watch of %s broke: %s", source, error)
                self._health.broken(source)
                await asyncio.sleep(max(error.retry_after, _PAUSE_AFTER_ERROR_SECONDS))

    async def _read(self, response: aiohttp.ClientResponse) -> None:
        self._health.opened(self._source, response.content)
        async for event in events_in(response.content):
            if event["type"] == "ERROR":
                raise ApiError(event["object"].get("code", 0), event["object"].get("message", ""))
            self._version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK":
                self._handle(event)
