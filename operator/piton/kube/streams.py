"""The bodies of lists and watches, as kopf gets to see them."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Callable, Mapping
from typing import cast

import aiohttp

from piton.api.base import Json
from piton.api.resources import Resource, watched_at
from piton.kube.nesting import parsed, shallow

_ERROR = re.compile(rb'\{"type": ?"ERROR"')
_GONE = b'{"type":"ERROR","object":{"code":410}}\n'
_BOOKMARK = b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%b"}}}\n'
_PAUSE_SECONDS = 1
# A burst of pod events must not keep a fault's report waiting.
_EVENTS_AT_A_STRETCH = 16

Shortcut = Callable[[Json], bool]
"""Is offered each event first. One that it takes does not go through kopf."""
Shortcuts = Mapping[Resource, Shortcut]


def prepare_for_kopf(response: aiohttp.ClientResponse, shortcuts: Shortcuts) -> None:
    async def only_the_version() -> Json:
        """Where its watch begins. The objects come from a list of our own, once that is open."""
        version = parsed(await response.read())["metadata"]["resourceVersion"]
        return {"metadata": {"resourceVersion": version}, "items": []}

    if "watch" in response.url.query:
        kind = watched_at(response.url.path)
        stream = _WatchStream(response.content, shortcuts.get(kind) if kind else None)
        response.content = cast(aiohttp.StreamReader, stream)
    elif "limit" in response.url.query:
        response.json = only_the_version  # type: ignore[assignment, method-assign]


class _WatchStream:
    """Whole lines only, and every error as a 410. kopf lists again after that, and gives up on
    any other error, such as etcd's having no leader."""

    def __init__(self, content: aiohttp.StreamReader, take: Shortcut | None) -> None:
        self._content, self._take = content, take

    def __getattr__(self, name: str) -> object:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        partial = b""
        async for chunk in self._content.iter_chunked(size):
            *lines, partial = (partial + chunk).split(b"\n")
            version = None
            for number, line in enumerate(lines, start=1):
                if _ERROR.match(line):
                    yield await _as_gone(line)
                elif not self._take:
                    yield shallow(line) + b"\n"
                else:
                    version = (event := parsed(line))["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK" and not self._take(event):
                        yield shallow(line) + b"\n"
                if number % _EVENTS_AT_A_STRETCH == 0:
                    await asyncio.sleep(0)
            if version:
                # All that kopf needs of these events is where to resume.
                yield _BOOKMARK % version.encode()


async def _as_gone(error: bytes) -> bytes:
    if json.loads(error)["object"].get("code") != 410:
        await asyncio.sleep(_PAUSE_SECONDS)
    return _GONE
