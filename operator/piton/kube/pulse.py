"""Whether each of kopf's watches is alive, read from its HTTP traffic. kopf itself does not say."""

import time
from dataclasses import dataclass

import aiohttp

from piton.api.resources import WATCHED, Resource

WATCH_SECONDS = 10
"""The API server ends each watch after this long, so even an idle one shows that it is alive."""
SILENCE_SECONDS = 25
_BY_PATH = {resource.path(): resource for resource in WATCHED}


@dataclass
class _Stream:
    content: aiohttp.StreamReader
    opened_at: float
    received: int = 0


class Pulse:
    def __init__(self) -> None:
        self._streams: dict[Resource, _Stream] = {}
        self._heard_at = dict.fromkeys(WATCHED, time.monotonic())
        # A watch that starts from a list says nothing of what was deleted before that.
        self._gap_until = dict.fromkeys(WATCHED, float("inf"))
        self._listed_at = dict.fromkeys(WATCHED, 0.0)

    async def note_reply(
        self, _: aiohttp.ClientSession, __: object, call: aiohttp.TraceRequestEndParams
    ) -> None:
        path = next((each for each in _BY_PATH if call.url.path.endswith(each)), None)
        if not path or not call.response.ok:
            return
        resource, now = _BY_PATH[path], time.monotonic()
        self._listen(resource, now)
        if "watch" in call.url.query:
            self._streams[resource] = _Stream(call.response.content, now)
            self._gap_until[resource] = min(self._gap_until[resource], now)
        else:
            self._gap_until[resource] = float("inf")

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
        return [r for r in WATCHED if r in silent or self._listed_at[r] < self._gap_until[r]]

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
