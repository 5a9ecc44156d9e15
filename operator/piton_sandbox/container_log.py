"""What one run of a container has printed, as its runtime keeps it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

# A runtime holds back an unfinished line until it is this long.
MAX_LINE_BYTES = 16 * 2**10
ROTATE_BYTES = 10 * 2**20
ROTATE_LINES = 50_000
MIN_STEP_NS = 10**6


class Line(NamedTuple):
    unix_ns: int
    # Without its newline, it is a piece of a long line or the last words of a container.
    text: bytes


@dataclass
class _Steps:
    """Lines at a steady rate, which take no memory until they are read."""

    first: int
    first_ns: int
    every_ns: int
    count: int = 0

    def newest_first(self) -> Iterator[Line]:
        for index in reversed(range(self.count)):
            yield Line(self.first_ns + index * self.every_ns, b"step %d\n" % (self.first + index))


class ContainerLog:
    """Only the current file: a kubelet never reads what it has rotated away."""

    def __init__(self) -> None:
        self._entries: list[Line | _Steps] = []
        self._lines = self._bytes = 0
        self._written = 0
        self._unfinished = b""
        self._every_ns = self._next_step_ns = 0
        self._next_step = 1
        self.closed = False

    def write(self, output: bytes) -> None:
        self._catch_up()
        now = time.time_ns()
        *lines, rest = (self._unfinished + output).split(b"\n")
        for line in lines:
            self._add(Line(now, self._add_pieces(line, now) + b"\n"))
        self._unfinished = self._add_pieces(rest, now)

    def print_steps(self, every_seconds: float) -> None:
        """From now on, at this rate. 0 is silence."""
        every_ns = max(MIN_STEP_NS, round(every_seconds * 1e9)) if every_seconds else 0
        if every_ns != self._every_ns and not self.closed:
            self._catch_up()
            self._every_ns, self._next_step_ns = every_ns, time.time_ns() + every_ns

    def close(self) -> None:
        self.print_steps(0)
        if self._unfinished:
            self._add(Line(time.time_ns(), self._unfinished))
        self._unfinished, self.closed = b"", True

    def rotate(self) -> None:
        self._catch_up()
        self._empty()

    def read(self, tail: int | None = None, after: int = 0) -> tuple[list[Line], int]:
        """The last lines, and a mark to give as `after` for only those that are new since."""
        self._catch_up()
        count = min(self._lines if tail is None else tail, self._lines, self._written - after)
        lines = [line for _, line in zip(range(count), self._newest_first(), strict=False)]
        return lines[::-1], self._written

    def _newest_first(self) -> Iterator[Line]:
        for entry in reversed(self._entries):
            if isinstance(entry, Line):
                yield entry
            else:
                yield from entry.newest_first()

    def _add_pieces(self, text: bytes, now: int) -> bytes:
        while len(text) > MAX_LINE_BYTES:
            self._add(Line(now, text[:MAX_LINE_BYTES]))
            text = text[MAX_LINE_BYTES:]
        return text

    def _add(self, line: Line) -> None:
        self._entries.append(line)
        self._written += 1
        self._lines += 1
        self._bytes += len(line.text)
        if self._lines >= ROTATE_LINES or self._bytes >= ROTATE_BYTES:
            self._empty()

    def _catch_up(self) -> None:
        if not self._every_ns:
            return
        due = (time.time_ns() - self._next_step_ns) // self._every_ns + 1
        if due <= 0:
            return
        self._written += due
        if self._lines + due >= ROTATE_LINES:
            kept = (self._lines + due) % ROTATE_LINES
            self._empty()
            self._pass_steps(due - kept)
            due = kept
        self._open_steps().count += due
        self._lines += due
        self._pass_steps(due)

    def _open_steps(self) -> _Steps:
        last = self._entries[-1] if self._entries else None
        if (
            isinstance(last, _Steps)
            and last.every_ns == self._every_ns
            and last.first_ns + last.count * last.every_ns == self._next_step_ns
        ):
            return last
        steps = _Steps(self._next_step, self._next_step_ns, self._every_ns)
        self._entries.append(steps)
        return steps

    def _pass_steps(self, count: int) -> None:
        self._next_step += count
        self._next_step_ns += count * self._every_ns

    def _empty(self) -> None:
        self._entries = []
        self._lines = self._bytes = 0
