"""One run of the training processes: what they print, and how much of their work is kept."""

import math
from collections import Counter

from benchmarks.goodput.outcome import Use

STEP_TEXT = "iteration"
_SLOWER = 0.3


class Attempt:
    def __init__(self, given, number, started_at):
        self._given, self.number = given, number
        self._cycle = given.checkpoint_seconds + given.pause_seconds
        self.training_at = started_at + given.start_up_seconds
        self.struck_at = math.inf
        self.slow_spans = []

    def uses(self, now, *, is_lost):
        """Of the time since its first step."""
        steps = self._given.checkpoint_seconds
        saves, rest = divmod(max(min(now, self.struck_at) - self.training_at, 0), self._cycle)
        saved_at = self.training_at + saves * self._cycle + (0 if is_lost else rest)
        kept = saves * steps + (0 if is_lost else min(rest, steps))
        slow = sum(max(min(end, saved_at) - start, 0) for start, end in self.slow_spans)
        slowed = min(slow, kept) * _SLOWER
        return Counter(
            {
                Use.KEPT: kept - slowed,
                Use.SLOWED: slowed,
                Use.CHECKPOINTS: saved_at - self.training_at - kept,
                Use.REDONE: rest if is_lost else 0,
            }
        )

    def tail(self, rank, now, most):
        """As in Megatron, rank 0 tells of checkpoints, and the last rank of steps."""
        given, lines = self._given, []
        if rank == 0:
            text, offsets = "saving checkpoint", [given.checkpoint_seconds]
        elif rank == given.job_nodes - 1:
            text, offsets = STEP_TEXT, range(given.checkpoint_seconds, 0, -given.step_seconds)
        else:
            return lines
        until = min(now, self.struck_at)
        for cycle in range(int((until - self.training_at) // self._cycle), -1, -1):
            times = (self.training_at + cycle * self._cycle + each for each in offsets)
            lines += ((at, text) for at in times if at <= until)
            if len(lines) >= most:
                break
        return lines[:most][::-1]
