"""A read of the end of a container's log, and the kubelet's answer."""

import re
from typing import NamedTuple

from piton.api.base import Key
from piton.api.resources import POD
from piton.api.times import parse_instant

TAIL_LINES = 50
_STAMPED = re.compile(r"^([0-9]{4}-[0-9T:.+-]{15,40}Z?) (.*)\n", re.MULTILINE)


class LogRead(NamedTuple):
    pod: Key
    container: str
    lines: int = TAIL_LINES
    limit_bytes: int = 65536
    previous: bool = False
    takes_unfinished_line: bool = False
    """As progress it is of no use: it keeps its time stamp while it grows."""

    @property
    def path(self) -> str:
        return f"{POD.path(*self.pod)}/log"

    @property
    def params(self) -> dict[str, str]:
        """Never `follow`, which can stop at a log rotation (kubernetes#115701)."""
        limits = {"tailLines": str(self.lines), "limitBytes": str(self.limit_bytes)}
        previous = {"previous": "true"} if self.previous else {}
        return {"container": self.container, "timestamps": "true", **limits, **previous}


class Line(NamedTuple):
    stamp: str
    """By the node's clock."""
    text: str

    @property
    def time(self) -> float | None:
        return parse_instant(self.stamp)


class Tail(NamedTuple):
    lines: list[Line]
    is_cut: bool
    """The kubelet keeps the first bytes of a tail that is too long, and drops the newest lines."""

    @classmethod
    def parse(cls, read: LogRead, payload: bytes | None) -> "Tail | None":
        """None if the read failed. A kubelet may also send an error as if it were the log."""
        if payload is None:
            return None
        text, is_cut = payload.decode(errors="replace"), len(payload) >= read.limit_bytes
        text += "\n" if read.takes_unfinished_line and not is_cut else ""
        lines = list(map(Line._make, _STAMPED.findall(text)))
        is_log = lines or is_cut or not payload or payload[:4].isdigit()
        return cls(lines, is_cut) if is_log else None
