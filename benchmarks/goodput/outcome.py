"""Where the time of one replay went."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum


class Use(StrEnum):
    KEPT = "Steps that were kept"
    DETECT = "Detect"
    LOCATE = "Locate"
    RESTART = "Restart"
    START_UP = "Start-up"
    REDONE = "Redone work"
    NO_SPARE = "No spare node"
    CHECKPOINTS = "Checkpoints"
    SLOWED = "Slow node"


LOSSES = [use for use in Use if use is not Use.KEPT]


class Count(StrEnum):
    RESTARTS = "Restarts"
    HANGS = "Hangs"
    BAD_NODES = "Silent bad nodes"
    BY_CHECK = "Taken out by the check"
    BY_PERSON = "Taken out by a person"
    GOOD_OUT = "Good nodes taken out"


@dataclass
class Outcome:
    seconds: Counter = field(default_factory=Counter)
    counts: Counter = field(default_factory=Counter)

    @property
    def effective(self):
        return self.seconds[Use.KEPT] / self.seconds.total()

    @property
    def detect_and_locate(self):
        return self.seconds[Use.DETECT] + self.seconds[Use.LOCATE]
