"""The API server stores JSON nested 10,000 deep. Python's parser gives up near 1,000.

One such object would end every list and watch of its kind, so what is too deep is cut off.
"""

import re
from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from pydantic_core import from_json

# Below the 200 levels that pydantic's parser reads, and above what a job may have.
_LEVELS_KEPT = 150
_STRING_OR_BRACKET = re.compile(rb'"[^"\\]*(?:\\.[^"\\]*)*"|[][{}]')


def parsed(payload: bytes) -> Any:
    try:
        return from_json(payload)
    except ValueError:
        return from_json(_cut(payload))


def _cut(payload: bytes) -> bytes:
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(payload):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _LEVELS_KEPT + 1:
                kept.append(payload[start : token.start()] + b"null")
        elif token[0] in (b"]", b"}"):
            depth -= 1
            if depth == _LEVELS_KEPT:
                start = token.end()
    return b"".join(kept) + payload[start:]


def _shallow(line: bytes) -> bytes:
    if line.count(b"{") + line.count(b"[") <= _LEVELS_KEPT:
        return line
    try:
        from_json(line)
    except ValueError:
        return _cut(line)
    return line


class _ShallowLines:
    """A watch's stream, of which kopf reads each line with Python's parser."""

    def __init__(self, content: aiohttp.StreamReader) -> None:
        self._content = content

    def __getattr__(self, name: str) -> Any:
        return getattr(self._content, name)

    async def iter_chunked(self, size: int) -> AsyncIterator[bytes]:
        rest = b""
        async for chunk in self._content.iter_chunked(size):
            *lines, rest = (rest + chunk).split(b"\n")
            yield b"".join(_shallow(line) + b"\n" for line in lines)


class ShallowResponse(aiohttp.ClientResponse):
    """For kopf's session."""

    async def start(self, connection: aiohttp.connector.Connection) -> aiohttp.ClientResponse:
        await super().start(connection)
        self.content = _ShallowLines(self.content)  # type: ignore[assignment]
        return self

    async def json(self, **options: Any) -> Any:
        if self.ok:
            return parsed(await self.read())
        return await super().json(**options)
