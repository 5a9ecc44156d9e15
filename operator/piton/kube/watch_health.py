"""For each watch: is it alive, and may the cache have missed some of its events?"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp

from piton.kube.sources import Source

WATCH_SECONDS = 10
"""The API server ends each watch after this long, so even an idle one shows that it is alive."""
_SILENCE_SECONDS = 25
_PROMPT_SECONDS = 1


@dataclass
class _Watch:
    heard_at: float
    open_until: float
    unbroken_since: float = math.inf
    """The watch has missed no event since then. Only a list begun later fills the gap before it."""
    listed_at: float = 0
    stream: aiohttp.StreamReader | None = None
    opened_at: float = 0
    bytes_seen: int = 0

    def poll_stream(self) -> None:
        if not (stream := self.stream):
            return
        now = self.open_until = time.monotonic()
        # Headers alone, or a stream that ends at once, prove only that something answers.
        ran_its_time = stream.is_eof() and now - self.opened_at > WATCH_SECONDS / 2
        if stream.total_bytes > self.bytes_seen or ran_its_time:
            self.heard_at, self.bytes_seen = now, stream.total_bytes
        if stream.is_eof() or stream.exception():
            self.stream = None


class WatchHealth:
    def __init__(self, watched: Sequence[Source], on_break: Callable[[], None]) -> None:
        self.watched, self._on_break = watched, on_break
        now = time.monotonic()
        self._watches = {source: _Watch(now, now) for source in watched}

    def opened(self, source: Source, stream: aiohttp.StreamReader) -> None:
        watch = self._watches[source]
        watch.poll_stream()
        now = time.monotonic()
        was_held_up = now - watch.open_until > _PROMPT_SECONDS
        shows_life_at = now + WATCH_SECONDS + _PROMPT_SECONDS
        if was_held_up and shows_life_at > watch.heard_at + _SILENCE_SECONDS:
            self.broken(source)
        if watch.unbroken_since == math.inf:
            # The list that must follow counts as word. An idle watch has none until it ends.
            watch.heard_at = now
        watch.stream, watch.opened_at, watch.bytes_seen = stream, now, 0
        watch.unbroken_since = min(watch.unbroken_since, now)

    def broken(self, source: Source) -> None:
        """The source is behind until a new watch is open and a list has followed it."""
        self._watches[source].unbroken_since = math.inf
        self._on_break()

    def listed(self, source: Source, began_at: float) -> None:
        """The cache now holds a complete list that was begun at that time."""
        watch = self._watches[source]
        watch.listed_at = max(watch.listed_at, began_at)

    def due_for_list(self) -> list[Source]:
        """The sources that have not been listed since their watch reopened after a break."""
        return [r for r, w in self._watches.items() if w.listed_at < w.unbroken_since < math.inf]

    def silent(self) -> list[Source]:
        for watch in self._watches.values():
            watch.poll_stream()
        now = time.monotonic()
        return [r for r, w in self._watches.items() if now - w.heard_at > _SILENCE_SECONDS]

    def behind(self) -> list[Source]:
        """The sources of which the cache may be missing something."""
        silent = self.silent()
        return [
            r for r, w in self._watches.items() if r in silent or w.listed_at < w.unbroken_since
        ]
