"""The seeded list of incidents that every column replays."""

import random
from enum import Enum, auto
from typing import NamedTuple

from benchmarks.goodput.assumptions import DAY, HOUR


class Kind(Enum):
    REPORTED_FAULT = auto()
    LOST_NODE = auto()
    BAD_NODE_CRASH = auto()
    OTHER_CRASH = auto()
    BAD_NODE_HANG = auto()
    OTHER_HANG = auto()
    SLOW_NODE = auto()

    @property
    def hangs(self):
        return self in (Kind.BAD_NODE_HANG, Kind.OTHER_HANG)

    @property
    def recurs(self):
        return self in (Kind.BAD_NODE_CRASH, Kind.BAD_NODE_HANG)


# ByteRobust's Table 1 (arXiv 2509.16293), with its CUDA errors and hangs split by its Table 2.
PERCENT = {
    Kind.REPORTED_FAULT: 11.6,
    Kind.LOST_NODE: 0.4,
    Kind.BAD_NODE_CRASH: 7.4,
    Kind.OTHER_CRASH: 67.6,
    Kind.BAD_NODE_HANG: 9.7,
    Kind.OTHER_HANG: 2.3,
    Kind.SLOW_NODE: 1.0,
}


class Incident(NamedTuple):
    after_seconds: int
    """Of training. Nothing breaks while the job is down, so a better column meets more."""
    kind: Kind
    rank: int
    seed: int
    """Of how it shows and when it recurs, so that those are the same in every column."""


def make_incidents(given, seed):
    dice, incidents, seconds = random.Random(seed), [], 0
    while True:
        seconds += 1 + round(dice.expovariate(1 / (given.incident_hours * HOUR)))
        if seconds >= given.days * DAY:
            return incidents
        (kind,) = dice.choices(list(PERCENT), list(PERCENT.values()))
        rank = int(dice.random() * given.job_nodes)
        incidents.append(Incident(seconds, kind, rank, dice.getrandbits(32)))
