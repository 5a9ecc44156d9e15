"""A seeded stream of jobs that end, which keeps the cluster full: nobody may starve or thrash."""

import random
from collections import Counter

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB
from tests.simulation.teams import Shared, team_job

NODES = 8
STEP_SECONDS, LONGEST_RUN_SECONDS, STARVATION_SECONDS = 60, 600, 300
# Small jobs always wait, so a big one never finds the cluster empty by chance.
SMALL, BIG = [(1, 1), (1, 2), (1, 4), (1, 4), (1, 8), (1, 8)], [(2, 8), (4, 8), (NODES, 8)]
LINES = {"small": (4, SMALL), "big": (1, BIG)}
# Time to starve, for two big jobs that are ahead to drain the cluster and run, and its own drain.
LONGEST_WAIT_SECONDS = STARVATION_SECONDS + 5 * (LONGEST_RUN_SECONDS + STEP_SECONDS)


class Rush(Shared):
    def __init__(self, seed, **settings):
        self.random = random.Random(seed)
        policy = self.random.choice(["SHRINK_BY_MACHINE", "SHRINK_BY_INVESTMENT"])
        usual = {"starvation_seconds": STARVATION_SECONDS, "eviction_policy": policy}
        super().__init__(NODES, **usual | settings)
        self.add_queue("y", share_weight=200).add_queue("z")
        self.arrived, self.ends_at, self.waiting_since = 0, {}, {}
        self.evictions = Counter()

    def step(self):
        self.skip(STEP_SECONDS)
        for name, (attempt, end) in list(self.ends_at.items()):
            if self.gang(name)["attempt"] != attempt:
                del self.ends_at[name]
                self.waiting_since[name] = self.now
            elif end <= self.now:
                del self.ends_at[name]
                self.remove(ASCEND_JOB, Key("default", name))
        self.collect_garbage()
        for kind, (waiting, sizes) in LINES.items():
            while sum(name.startswith(kind) for name in self.waiting_since) < waiting:
                self.arrived += 1
                name, team = f"{kind}{self.arrived}", self.random.choice("xyz")
                self.put(ASCEND_JOB, team_job(name, team, *self.random.choice(sizes)))
                self.waiting_since[name] = self.now
        self.settle()
        for name, since in list(self.waiting_since.items()):
            assert self.now - since < LONGEST_WAIT_SECONDS, f"{name} starves: {self.why(name)}"
            if self.state(name) == "Running":
                del self.waiting_since[name]
                run = self.random.uniform(STEP_SECONDS, LONGEST_RUN_SECONDS)
                self.ends_at[name] = self.gang(name)["attempt"], self.now + run
        self.count_evictions()
        self.writes.clear()

    def count_evictions(self):
        """Demand stands still within a step, so a second eviction in it would be a loop."""
        for key in self.stored[ASCEND_JOB]:
            new = self.gang(key.name)["attempt"] - self.evictions[key.name]
            assert new <= 1, f"{key.name} was evicted {new} times at once: {self.gang(key.name)}"
            self.evictions[key.name] += new


def rush(seed, steps=100, **settings):
    world = Rush(seed, **settings)
    for _ in range(steps):
        world.step()
    return world
