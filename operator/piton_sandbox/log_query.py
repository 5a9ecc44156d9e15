"""A request for a container's log: which run it means, and how the lines are written out."""

import math
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from piton_sandbox.container_log import ContainerLog, Line
from piton_sandbox.pod import WAITING, Pod, Stage

PULL_FAILURES = {
    "ErrImagePull": "image can't be pulled",
    "ImagePullBackOff": "trying and failing to pull image",
}


class NoLogError(Exception):
    """In a kubelet's words, which clients match on."""


def chosen_log(pod: Pod, container: str, *, previous: bool) -> ContainerLog:
    subject = f'container "{container}" in pod "{pod.key[1]}"'
    if pod.rejection or pod.stage in (Stage.ARRIVED, Stage.ADMITTED):
        raise NoLogError(f"{subject} is not available")
    if previous:
        # During a back-off, the run that has just ended is both the current and the previous one.
        run = pod.run if pod.stage is Stage.BACKING_OFF else pod.previous_run
        if run is None:
            raise NoLogError(f"previous terminated {subject} not found")
        return run.logs[container]
    if pod.run:
        return pod.run.logs[container]
    if pod.stage is Stage.ENDED:
        raise NoLogError(f"{subject} is terminated")
    reason = pod.annotations.get(WAITING, "ContainerCreating")
    raise NoLogError(f"{subject} is waiting to start: {PULL_FAILURES.get(reason, reason)}")


@dataclass
class LogQuery:
    previous: bool = False
    follow: bool = False
    timestamps: bool = False
    tail: int | None = None
    since_ns: int = 0
    bytes_left: float = math.inf
    _at_line_start: bool = True

    @classmethod
    def parse(cls, query: Mapping[str, str]) -> Self:
        """The API server has checked the values already."""
        since_ns = 0
        if "sinceSeconds" in query:
            since_ns = time.time_ns() - int(query["sinceSeconds"]) * 10**9
        elif "sinceTime" in query:
            since_ns = int(datetime.fromisoformat(query["sinceTime"]).timestamp()) * 10**9
        return cls(
            previous=query.get("previous") == "true",
            follow=query.get("follow") == "true",
            timestamps=query.get("timestamps") == "true",
            tail=int(query["tailLines"]) if "tailLines" in query else None,
            since_ns=since_ns,
            bytes_left=int(query["limitBytes"]) if "limitBytes" in query else math.inf,
        )

    def render(self, lines: Iterable[Line]) -> bytes:
        """The byte limit counts timestamps, keeps the oldest lines, and cuts wherever it falls."""
        output = bytearray()
        for line in lines:
            if line.unix_ns >= self.since_ns:
                if self.timestamps and self._at_line_start:
                    output += _stamp(line.unix_ns)
                output += line.text
            self._at_line_start = line.text.endswith(b"\n")
            if len(output) >= self.bytes_left:
                del output[int(self.bytes_left) :]
                break
        self.bytes_left -= len(output)
        return bytes(output)


def _stamp(unix_ns: int) -> bytes:
    seconds, fraction = divmod(unix_ns, 10**9)
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%dT%H:%M:%S}.{fraction:09}Z ".encode()
