"""The clock of each signal of one gang, and which signals may call it hung."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from piton.api.logs import Line
from piton.api.progress import Signal
from piton.workloads.hang_options import HangOptions

# The device plugin raises its code after five idle rounds of 60 s.
_IDLE_BEFORE_CODE_SECONDS = 300
_READS_TO_ARM_OUTPUT = 3


@dataclass
class Clock:
    heard_at: float
    """When progress was last noticed."""
    not_before: float
    """That progress was made after this time."""
    silence: float = 0
    """The seconds since then in which progress would have been noticed."""
    is_paused: bool = False
    has_progressed: bool = False

    def hear(self, at: float, not_before: float, now: float) -> None:
        self.heard_at, self.not_before, self.is_paused = at, not_before, False
        self.silence = min(self.silence, now - at)


class Limits(NamedTuple):
    hang_seconds: int
    pause_seconds: int
    is_starting: bool
    is_ending: bool
    """A pod has succeeded, and the rest may have quiet work to finish."""


class Signals:
    def __init__(self, now: float, began_at: float, armed: Iterable[Signal]) -> None:
        self.clocks = {each: Clock(now, began_at) for each in Signal}
        for each in armed:
            self.clocks[each].has_progressed = True
        self.has_text = self.has_heartbeat = self._all_chips_idle = False
        self._reads_with_output = 0

    @property
    def judges(self) -> list[Signal]:
        """A job with a progress text or a heartbeat is judged by those alone."""
        chosen = {Signal.TEXT: self.has_text, Signal.HEARTBEAT: self.has_heartbeat}
        has_output = self.clocks[Signal.OUTPUT].has_progressed
        guessed = {Signal.OUTPUT: has_output, Signal.CHIPS: self._all_chips_idle}
        signals = chosen if any(chosen.values()) else guessed
        return [signal for signal, counts in signals.items() if counts]

    @property
    def armed(self) -> tuple[Signal, ...]:
        return tuple(each for each in self.judges if self.clocks[each].has_progressed)

    def is_patient(self, signal: Signal, limits: Limits) -> bool:
        """Whether the longer limit applies: at the start, at the end, or in a pause."""
        if signal in (Signal.TEXT, Signal.HEARTBEAT):
            clock = self.clocks[signal]
            return limits.is_ending or clock.is_paused or not clock.has_progressed
        return limits.is_ending or self.clocks[Signal.OUTPUT].is_paused or limits.is_starting

    def limit_of(self, signal: Signal, limits: Limits) -> int:
        longer = limits.pause_seconds if self.is_patient(signal, limits) else 0
        return max(limits.hang_seconds, longer)

    def seconds_left(self, limits: Limits) -> dict[Signal, float]:
        return {s: self.limit_of(s, limits) - self.clocks[s].silence for s in self.judges}

    def advance(self, seconds: float, *, in_logs_too: bool) -> None:
        for signal, clock in self.clocks.items():
            if in_logs_too or signal in (Signal.HEARTBEAT, Signal.CHIPS):
                clock.silence += seconds

    def count_read(self, *, has_output: bool) -> None:
        """So a script that logs to a file, or rarely, is never judged by its output."""
        self._reads_with_output = self._reads_with_output + 1 if has_output else 0
        if self._reads_with_output >= _READS_TO_ARM_OUTPUT:
            self.clocks[Signal.OUTPUT].has_progressed = True

    def see_chips(self, now: float, *, are_all_idle: bool) -> None:
        if are_all_idle and not self._all_chips_idle:
            since = now - _IDLE_BEFORE_CODE_SECONDS
            self.clocks[Signal.CHIPS] = Clock(since, since, _IDLE_BEFORE_CODE_SECONDS)
        self._all_chips_idle = are_all_idle


def last_progress(lines: Sequence[Line], options: HangOptions) -> dict[Signal, Line]:
    """For each signal of a log, the last of these lines that is progress."""
    text = options.progress_text
    with_text = (
        next((line for line in reversed(lines) if text in line.text), None) if text else None
    )
    found = {Signal.OUTPUT: lines[-1] if lines else None, Signal.TEXT: with_text}
    return {signal: line for signal, line in found.items() if line}


def open_pauses(lines: Sequence[Line], options: HangOptions) -> dict[Signal, Line]:
    """For each signal, the line that began a pause which no later progress in `lines` has ended."""
    text = options.pause_text
    starts = (n for n in reversed(range(len(lines))) if text in lines[n].text.lower())
    if not text or (start := next(starts, None)) is None:
        return {}
    ended = last_progress(lines[start + 1 :], options)
    return {signal: lines[start] for signal in Signal if signal not in ended}
