"""Whether each of kopf's watches is alive, read from its HTTP traffic. kopf itself does not say."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp

from piton.api.resources import Resource, watched_at

WATCH_SECONDS = 10
"""The API server ends each watch after this long, so even an idle one shows that it is alive."""
SILENCE_SECONDS = 25


@dataclass
class _Stream:
    content: aiohttp.StreamReader
    opened_at: float
    received: int = 0


class WatchHealth:
    def __init__(self, watched: Sequence[Resource], on_break: Callable[[], None]) -> None:
        self.watched, self._on_break = watched, on_break
        self._streams: dict[Resource, _Stream] = {}
        self._heard_at = dict.fromkeys(watched, time.monotonic())
        # A watch that starts from a list says nothing of what was deleted before that.
        self._gap_until = dict.fromkeys(watched, float("inf"))
        self._listed_at = dict.fromkeys(watched, 0.0)

    async def refuse_passing_errors(self, response: aiohttp.ClientResponse) -> None:
        """Make kopf back off and try again. It would spin on a 401, and exit on a 404, which an
        API server gives for a CRD while it starts."""
        if response.status == 401 or (response.status == 404 and watched_at(response.url.path)):
            response.release()
            raise aiohttp.ClientConnectionError(f"{response.status} {response.reason}")

    async def note_failure(
        self, _: aiohttp.ClientSession, __: object, call: aiohttp.TraceRequestExceptionParams
    ) -> None:
        if resource := watched_at(call.url.path):
            self.broken(resource)

    def broken(self, resource: Resource) -> None:
        """Its view is behind until a new watch is open and a list has followed it."""
        self._gap_until[resource] = float("inf")
        self._on_break()

    async def note_reply(
        self, _: aiohttp.ClientSession, __: object, call: aiohttp.TraceRequestEndParams
    ) -> None:
        if not (resource := watched_at(call.url.path)):
            return
        now = time.monotonic()
        self._listen(resource, now)
        if "watch" in call.url.query and call.response.ok:
            self._streams[resource] = _Stream(call.response.content, now)
            self._gap_until[resource] = min(self._gap_until[resource], now)
        else:
            self.broken(resource)

    def listed(self, resource: Resource, began_at: float) -> None:
        """A list of our own, begun at that time, is in the view."""
        self._listed_at[resource] = max(self._listed_at[resource], began_at)

    def to_repair(self) -> list[Resource]:
        """Those for which a list would close a gap now."""
        return [
            r for r, until in self._gap_until.items() if self._listed_at[r] < until < float("inf")
        ]

    def silent(self, for_seconds: float = SILENCE_SECONDS) -> list[Resource]:
        now = time.monotonic()
        for resource in list(self._streams):
            self._listen(resource, now)
        return [each for each, at in self._heard_at.items() if now - at > for_seconds]

    def behind(self) -> list[Resource]:
        """Those of which the view may be missing something."""
        silent = self.silent()
        return [r for r in self.watched if r in silent or self._listed_at[r] < self._gap_until[r]]

    def _listen(self, resource: Resource, now: float) -> None:
        if not (stream := self._streams.get(resource)):
            return
        ended = stream.content.is_eof()
        # Headers, or a stream that is cut at once, prove only that something answers.
        if stream.content.total_bytes > stream.received or (
            ended and now - stream.opened_at > WATCH_SECONDS / 2
        ):
            self._heard_at[resource], stream.received = now, stream.content.total_bytes
        if ended or stream.content.exception():
            del self._streams[resource]
