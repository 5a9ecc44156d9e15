"""The body of a watch, as kopf gets to see it."""

import asyncio
import json
import re
from collections.abc import AsyncIterator

import aiohttp

_ERROR = re.compile(rb'\{"type": ?"ERROR"')
_GONE = b'{"type":"ERROR","object":{"code":410}}\n'
_PAUSE_SECONDS = 1


class WatchStream:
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
                    yield line + b"\n"
