"""How a job shows that it makes progress, and what its Gang stores of that."""

from enum import StrEnum

from piton.api.base import MicroTime, Wire

HANG_CODE = "200001002"
"""The device plugin's code for a chip whose process has done nothing for five minutes."""


class OnHang(StrEnum):
    IGNORE = "ignore"
    WARN = "warn"
    RESTART = "restart"


class Signal(StrEnum):
    TEXT = "ProgressText"
    HEARTBEAT = "Heartbeat"
    OUTPUT = "Output"
    CHIPS = "Chips"


class Hang(Wire):
    """A signal has been silent for longer than the job's limit."""

    signal: Signal
    since: MicroTime
    message: str
    doubt: str = ""
    """Why the silence is no safe ground for a restart."""


class Progress(Wire):
    """The clocks stay in the leader's memory, so a new leader can only be late."""

    attempt: int
    armed: tuple[Signal, ...] = ()
    """The signals that have shown progress in this attempt."""
    hang: Hang | None = None
    unwatched: str | None = None
    """Why a hang would go unnoticed, in a job that asks to be restarted for one."""
    longest_silence_seconds: int | None = None
    """The longest that was taken for a hang and then ended by itself, in any attempt."""
