"""The bodies of lists and watches, as kopf gets to see them."""

import asyncio
import json
import re
from collections.abc import AsyncIterator
from typing import cast

import aiohttp

from piton.api.base import Json
from piton.kube.nesting import parsed, shallow

_ERROR = re.compile(rb'\{"type": ?"ERROR"')
_GONE = b'{"type":"ERROR","object":{"code":410}}\n'
_PAUSE_SECONDS = 1


def prepare_for_kopf(response: aiohttp.ClientResponse) -> None:
    async def only_the_version() -> Json:
        """Where its watch begins. The objects come from a list of our own, once that is open."""
        version = parsed(await response.read())["metadata"]["resourceVersion"]
        return {"metadata": {"resourceVersion": version}, "items": []}

    if "watch" in response.url.query:
        response.content = cast(aiohttp.StreamReader, _WatchStream(response.content))
    elif "limit" in response.url.query:
        response.json = only_the_version  # type: ignore[assignment, method-assign]


class _WatchStream:
    """Whole lines only, and every error as a 410. kopf lists again after that, and gives up on
    any other error, such as etcd's having no leader."""

    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __getattr__(self, name: str) -> object:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        partial = b""
        async for chunk in self._content.iter_chunked(size):
            *lines, partial = (partial + chunk).split(b"\n")
            for line in lines:
                if _ERROR.match(line) and json.loads(line)["object"].get("code") != 410:
                    await asyncio.sleep(_PAUSE_SECONDS)
                    yield _GONE
                else:
                    yield shallow(line) + b"\n"
