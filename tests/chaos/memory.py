"""Whether a leader's resident memory grows while its work stays the same."""

import asyncio
import os
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

WARM_UP_SECONDS, WINDOW_SECONDS = 45, 30
LONG_ENOUGH_SECONDS = 180
ALLOWED_GROWTH = 0.03


class Trend(NamedTuple):
    seconds: int
    early_mib: float
    late_mib: float

    @property
    def is_flat(self):
        return self.late_mib <= self.early_mib * (1 + ALLOWED_GROWTH)


class Memory:
    def __init__(self):
        self.samples = defaultdict(list)
        """By process: its MiB, for each second in which it led."""

    async def measure(self, replicas, until):
        while not until.is_set():
            if leader := replicas.leader():
                pid = leader.process.pid
                self.samples[pid].append(_resident_mib(pid))
            await asyncio.sleep(1)

    def trend(self):
        """Of the process that led longest, if that is long enough to mean something."""
        led = max(self.samples.values(), key=len, default=[])
        if len(led) < LONG_ENOUGH_SECONDS:
            return None
        early, late = led[WARM_UP_SECONDS:][:WINDOW_SECONDS], led[-WINDOW_SECONDS:]
        return Trend(len(led), median(early), median(late))


def _resident_mib(pid):
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20
