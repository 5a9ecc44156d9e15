"""One run of a pod's containers: how far it has come, and what it has printed."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from piton_sandbox.api import Json
from piton_sandbox.container_log import ContainerLog

CRASH_SECONDS = 1.0
MAX_MESSAGE_BYTES = 4096
FALLBACK_LINES = 80
FALLBACK_BYTES = 2048


@dataclass
class Run:
    """Times are on the monotonic clock."""

    started: float
    # How long it takes at full pace. A real process, like a pod that never ends, has no length.
    seconds: float
    logs: defaultdict[str, ContainerLog] = field(default_factory=lambda: defaultdict(ContainerLog))
    # What each container has left in its termination log.
    messages: dict[str, bytes] = field(default_factory=dict)
    crashes_at: float = math.inf
    _pace: float = 1
    _paced_at: float = field(init=False)
    _left: float = field(init=False)

    def __post_init__(self) -> None:
        self._paced_at, self._left = self.started, self.seconds

    @property
    def ends_at(self) -> float:
        done_at = self._paced_at + self._left / self._pace if self._pace else math.inf
        return min(done_at, self.crashes_at)

    @property
    def crashing(self) -> bool:
        return self.crashes_at < math.inf

    def set_pace(self, pace: float, now: float) -> None:
        if pace != self._pace:
            self._left = max(0, self._left - (now - self._paced_at) * self._pace)
            self._pace, self._paced_at = pace, now

    def crash_early(self) -> None:
        self.crashes_at = min(self.crashes_at, self.started + min(CRASH_SECONDS, self.seconds / 2))

    def termination_message(self, container: Json, exit_code: int) -> str:
        name = container["name"]
        message = self.messages.get(name, b"")[-MAX_MESSAGE_BYTES:]
        falls_back = container.get("terminationMessagePolicy") == "FallbackToLogsOnError"
        if not message and exit_code and falls_back and name in self.logs:
            lines, _ = self.logs[name].read(FALLBACK_LINES)
            message = b"".join(line.text for line in lines)[-FALLBACK_BYTES:]
        return message.decode(errors="replace")
