"""Reads the new lines of a gang's logs, and says when some may have been missed."""

from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple, TypeVar

from piton.api.logs import TAIL_LINES, Line, LogRead, Tail
from piton.cluster.objects.pod import Pod

_T = TypeVar("_T")
Reading = Generator[Sequence[LogRead], Sequence[bytes | None], _T]
"""Yields reads that may go out together, and is sent each one's answer, or None if it failed."""

_DEEP_BYTES, _DEEP_LINES = 2**20, 5000


class NewLines(NamedTuple):
    lines: list[Line]
    is_first_read: bool
    is_whole: bool
    """No line was printed before or after these that the read has missed."""
    was_rotated: bool
    """The log is empty, so what was printed last is not known."""


class LogReader:
    def __init__(self) -> None:
        self.deep_reads = 0
        self._last: dict[str, tuple[str, int] | None] = {}
        """By pod UID: the stamp and hash of its last line. Only ever compared, as clocks differ."""

    @property
    def last_stamps(self) -> dict[str, str]:
        return {uid: last[0] for uid, last in self._last.items() if last}

    def keep_only(self, pods: Iterable[Pod]) -> None:
        self._last = {pod.uid: self._last[pod.uid] for pod in pods if pod.uid in self._last}

    def read(self, pods: Sequence[Pod], wanted_text: str) -> Reading[list[NewLines | None]]:
        """A chatty pod can push `wanted_text` out of a short tail. Its log is then read deeper."""
        reads = [LogRead(pod.meta.key, pod.main_container) for pod in pods]
        tails = list(map(Tail.parse, reads, (yield reads)))
        deeper = {
            number: _deeper(reads[number], tail)
            for number, tail in enumerate(tails)
            if tail and (tail.is_cut or self._may_hide(wanted_text, pods[number], tail))
        }
        if deeper:
            self.deep_reads += len(deeper)
            answers = yield list(deeper.values())
            for (number, read), answer in zip(deeper.items(), answers, strict=True):
                reads[number], tails[number] = read, Tail.parse(read, answer)
        found = zip(pods, reads, tails, strict=True)
        return [self._take(pod, read, tail) if tail else None for pod, read, tail in found]

    def _may_hide(self, text: str, pod: Pod, tail: Tail) -> bool:
        new = self._new_in(pod, tail)
        is_full = len(new) >= TAIL_LINES
        return bool(text) and is_full and not any(text in line.text for line in new)

    def _new_in(self, pod: Pod, tail: Tail) -> list[Line]:
        last = self._last.get(pod.uid)
        for number in reversed(range(len(tail.lines))) if last else ():
            if _token(tail.lines[number]) == last:
                return tail.lines[number + 1 :]
        return tail.lines

    def _take(self, pod: Pod, read: LogRead, tail: Tail) -> NewLines:
        is_first, last, new = (
            pod.uid not in self._last,
            self._last.get(pod.uid),
            self._new_in(pod, tail),
        )
        reaches_back = len(new) < len(tail.lines) if last else len(new) < read.lines
        self._last[pod.uid] = _token(tail.lines[-1]) if tail.lines else None
        was_rotated = bool(last) and not tail.lines and not tail.is_cut
        return NewLines(new, is_first, reaches_back and not tail.is_cut, was_rotated)


def _token(line: Line) -> tuple[str, int]:
    return line.stamp, hash(line.text)


def _deeper(read: LogRead, tail: Tail) -> LogRead:
    """As many lines as will probably fit, since a tail that is cut loses its newest."""
    size = read.limit_bytes if tail.is_cut else sum(len(a) + len(b) for a, b in tail.lines)
    lines = _DEEP_BYTES * len(tail.lines) // (2 * size)
    return read._replace(lines=max(min(lines, _DEEP_LINES), 1), limit_bytes=_DEEP_BYTES)
