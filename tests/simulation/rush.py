"""A seeded stream of jobs that end, which keeps the cluster full: nobody may starve or thrash."""

import math
import random
from collections import Counter

from piton.api import names
from piton.api.base import Key
from piton.api.resources import ASCEND_JOB
from piton.cluster.snapshot.snapshot import Snapshot
from piton.preemption.latest_start import latest_start
from piton.workloads.lookup import gang_of
from tests.simulation.teams import Shared, team_job

NODES = 8
STEP_SECONDS, LONGEST_RUN_SECONDS, STARVATION_SECONDS = 60, 600, 300
# Small jobs always wait, so a big one never finds the cluster empty by chance.
SMALL, BIG = [(1, 1), (1, 2), (1, 4), (1, 4), (1, 8), (1, 8)], [(2, 8), (4, 8), (NODES, 8)]
LINES = {"small": (4, SMALL), "big": (1, BIG)}
# Time to starve, for two big jobs that are ahead to drain the cluster and run, and its own drain.
LONGEST_WAIT_SECONDS = STARVATION_SECONDS + 5 * (LONGEST_RUN_SECONDS + STEP_SECONDS)


class Rush(Shared):
    def __init__(self, seed, limited=0, **settings):
        """`limited` is the part of the jobs that have a time limit, which some of them reach."""
        self.random = random.Random(seed)
        policy = self.random.choice(["SHRINK_BY_MACHINE", "SHRINK_BY_INVESTMENT"])
        usual = {"starvation_seconds": STARVATION_SECONDS, "eviction_policy": policy}
        # With the default, a queue that has had too much would wait longer than a rush lasts.
        usual["usage_half_life_hours"] = 2 * STARVATION_SECONDS / 3600
        super().__init__(NODES, **usual | settings)
        self.add_queue("y", share_weight=200).add_queue("z")
        self.arrived, self.ends_at, self.waiting_since = 0, {}, {}
        self.evictions = Counter()
        self.limited, self.promised, self.backfilled = limited, {}, set()

    def step(self):
        self.skip(STEP_SECONDS)
        for name, (attempt, end) in list(self.ends_at.items()):
            if self.state(name) == "Failed":
                del self.ends_at[name]
                self.remove(ASCEND_JOB, Key("default", name))
            elif self.gang(name)["attempt"] != attempt:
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
                size = self.random.choice(sizes)
                self.put(ASCEND_JOB, team_job(name, team, *size, annotations=self.some_limit()))
                self.waiting_since[name] = self.now
        self.settle()
        for name, since in list(self.waiting_since.items()):
            assert self.now - since < LONGEST_WAIT_SECONDS, f"{name} starves: {self.why(name)}"
            self.check_latest_start(name)
            if self.state(name) == "Running":
                del self.waiting_since[name]
                if "backfilledFor" in self.gang(name)["held"]:
                    self.backfilled.add(name)
                run = self.random.uniform(STEP_SECONDS, LONGEST_RUN_SECONDS)
                self.ends_at[name] = self.gang(name)["attempt"], self.now + run
        self.count_evictions()
        self.writes.clear()

    def some_limit(self):
        if not self.limited or self.random.random() > self.limited:
            return {}
        return {names.TIME_LIMIT: f"{self.random.randint(1, 15)}m"}

    def check_latest_start(self, name):
        wait = name, self.gang(name)["attempt"]
        assert self.now <= self.promised.get(wait, math.inf), f"{name} is late: {self.why(name)}"
        if at := latest_start_of(self, name).at:
            self.promised[wait] = min(at, self.promised.get(wait, at))

    def count_evictions(self):
        """Demand stands still within a step, so a second eviction in it would be a loop."""
        for key in self.stored[ASCEND_JOB]:
            new = self.gang(key.name)["attempt"] - self.evictions[key.name]
            assert new <= 1, f"{key.name} was evicted {new} times at once: {self.gang(key.name)}"
            self.evictions[key.name] += new


def latest_start_of(world, name):
    gang = gang_of(world.cache, world.cache.jobs.get(Key("default", name)).group, world.now)
    return latest_start(Snapshot(world.cache, world.now), gang)


def rush(seed, steps=100, **settings):
    world = Rush(seed, **settings)
    for _ in range(steps):
        world.step()
    return world
