"""A seeded synthetic trace of jobs, and the measures by which a replay of it is judged."""

import math
import random
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

NODES, CHIPS_PER_NODE = 256, 8
CAPACITY = NODES * CHIPS_PER_NODE
WEIGHTS = {"a": 2, "b": 1, "c": 1}
# Every queue asks for the same, so a replay that ignores weights is off its fair share.
OFFERED_LOAD = 1.2
STEP_SECONDS, CHECKPOINT_SECONDS = 300, 1800
MEDIAN_RUN_SECONDS, LONGEST_RUN_SECONDS = 3600, 8 * 3600
# A job's time limit is between these multiples of its true length.
LIMIT_FACTORS = 1, 3
# Pods and chips a pod, and how often that size comes.
SIZES = {
    (1, 1): 10, (1, 2): 10, (1, 4): 12, (1, 8): 28, (2, 8): 16,
    (4, 8): 11, (8, 8): 7, (16, 8): 4, (32, 8): 1.5, (64, 8): 0.5,
}  # fmt: skip
CLASSES = {"1 to 8 chips": 8, "16 to 64": 64, "128 to 256": 256, "512": 512}


@dataclass
class Job:
    name: str
    queue: str
    pods: int
    chips_per_pod: int
    seconds_left: float
    arrives_at: float = 0
    time_limit: int = 0
    first_started_at: float | None = None
    started_at: float | None = None

    @property
    def chips(self):
        return self.pods * self.chips_per_pod


def make_trace(size, seed):
    rng, jobs = random.Random(seed), []
    for number, shape in enumerate(rng.choices(list(SIZES), list(SIZES.values()), k=size)):
        run = min(rng.lognormvariate(math.log(MEDIAN_RUN_SECONDS), 0.9), LONGEST_RUN_SECONDS)
        steps = math.ceil(run / STEP_SECONDS)
        jobs.append(Job(f"j{number:04}", rng.choice(list(WEIGHTS)), *shape, steps * STEP_SECONDS))
    span = sum(job.chips * job.seconds_left for job in jobs) / CAPACITY / OFFERED_LOAD
    for job, at in zip(jobs, sorted(rng.uniform(0, span) for _ in jobs), strict=True):
        job.arrives_at = at // STEP_SECONDS * STEP_SECONDS
    for job in jobs:
        job.time_limit = math.ceil(job.seconds_left * rng.uniform(*LIMIT_FACTORS))
    return jobs


def fair_shares(demands):
    """Weighted water-filling, written apart from Piton's own."""
    shares, left, weights = {}, CAPACITY, sum(WEIGHTS.values())
    for queue in sorted(WEIGHTS, key=lambda name: demands[name] / WEIGHTS[name]):
        shares[queue] = min(demands[queue], left * WEIGHTS[queue] / weights)
        left, weights = left - shares[queue], weights - WEIGHTS[queue]
    return shares


def replay(scheduler, jobs):
    """`scheduler.step` gets what arrived and what ended, and returns the names that run.

    The scheduler lists the jobs that it has stopped for good in `timed_out`. `estimates` has the
    earliest of the latest starts that it gave in each wait, and `in_time` the waits that kept it.
    """
    coming, present, now = list(reversed(jobs)), {}, 0
    use, distance, lost = [], [], 0
    while coming or present:
        ended = [
            job
            for job in present.values()
            if job.started_at is not None and job.started_at + job.seconds_left <= now
        ]
        arrived = []
        while coming and coming[-1].arrives_at <= now:
            arrived.append(coming.pop())
        for job in ended:
            del present[job.name]
        present |= {job.name: job for job in arrived}
        running = scheduler.step(now, arrived, ended)
        lost += sum(_follow(job, running.get(job.name), now) for job in present.values())
        present = {name: job for name, job in present.items() if name not in scheduler.timed_out}
        used, wanted = Counter(), Counter()
        for job in present.values():
            wanted[job.queue] += job.chips
            used[job.queue] += job.chips * (job.name in running)
        # Backlog: jobs still arrive, and those present ask for more than the cluster has.
        if coming and wanted.total() > CAPACITY:
            fair = fair_shares(wanted)
            use.append(used.total() / CAPACITY)
            distance.append(sum(abs(used[q] - fair[q]) for q in WEIGHTS) / 2 / CAPACITY)
        now += STEP_SECONDS
        if now > 10 * jobs[-1].arrives_at:
            break
    return _figures(jobs, use, distance, lost) | {
        "timed out": len(scheduler.timed_out),
        "estimates": len(scheduler.estimates),
        "late": len(scheduler.estimates.keys() - scheduler.in_time),
    }


def _follow(job, is_fresh_start, now):
    """Note a start or an eviction, and return the chip-seconds that were lost."""
    lost = 0
    if job.started_at is not None and is_fresh_start is not False:
        ran = now - job.started_at
        job.seconds_left -= ran - ran % CHECKPOINT_SECONDS
        job.started_at, lost = None, job.chips * (ran % CHECKPOINT_SECONDS)
    if is_fresh_start:
        job.started_at = now
        job.first_started_at = now if job.first_started_at is None else job.first_started_at
    return lost


def _figures(jobs, use, distance, lost):
    waits = defaultdict(list)
    for job in (each for each in jobs if each.first_started_at is not None):
        size = next(name for name, most in CLASSES.items() if job.chips <= most)
        waits[size].append((job.first_started_at - job.arrives_at) / 60)
    return {
        "use": statistics.mean(use),
        "distance": statistics.mean(distance),
        "lost": lost / 3600,
        "never started": sum(job.first_started_at is None for job in jobs),
        "waits": {size: (statistics.median(each), max(each)) for size, each in waits.items()},
    }
