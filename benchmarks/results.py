"""The samples of one run, and the table that holds them against their targets."""

import statistics
from collections import defaultdict
from typing import NamedTuple

from benchmarks.rig import Cost


class Results:
    def __init__(self):
        self.seconds, self._costs = defaultdict(list), defaultdict(list)

    def add(self, measure, who, seconds, cost=None):
        self.seconds[measure, who].append(seconds)
        self._costs[measure] += [cost] if cost else []
        print(f"  {measure}, {who}: {_time(seconds)} {_spent(cost) if cost else ''}", flush=True)

    def has(self, measure, who="Piton"):
        return (measure, who) in self.seconds

    def median(self, measure, who="Piton"):
        return statistics.median(self.seconds[measure, who])

    def ratio(self, measure, other="floor"):
        return self.median(measure) / self.median(measure, other)

    def cost(self, measure):
        return Cost(*map(statistics.median, zip(*self._costs[measure], strict=True)))

    def samples(self):
        yield "| Measure | Who | Median (lowest to highest) | The operator's cost |"
        yield "|---|---|---|---|"
        for (measure, who), times in self.seconds.items():
            spread = f"{_time(min(times))} to {_time(max(times))}" if times[1:] else "one run"
            cost = _spent(self.cost(measure)) if who == "Piton" and self._costs[measure] else ""
            yield f"| {measure} | {who} | {_time(self.median(measure, who))} ({spread}) | {cost} |"


class Verdict(NamedTuple):
    measure: str
    figure: float
    limit: float

    @property
    def holds(self):
        return self.figure <= self.limit

    def __str__(self):
        figure = f"{self.figure:.0f}" if self.figure > 99 else f"{self.figure:.4g}"
        return f"| {self.measure} | {figure} | {self.limit} | {'yes' if self.holds else 'no'} |"


def verdicts(results, *, few, small, gang, large, jobs, waiting):
    """Of the measures that were taken. The arguments are the sizes at which they were."""
    yield from _of_one_job(results, few, gang, large)
    yield from _of_many_jobs(results, jobs, waiting)
    yield from _of_large_clusters(results, small, large, waiting)


def _of_one_job(results, few, gang, large):
    median, cost, ratio = results.median, results.cost, results.ratio
    if results.has(start := f"start {gang}"):
        yield Verdict(f"Submit to bound, {gang:,} pods: times the floor", ratio(start), 1.15)
        yield Verdict("The same: times the peer", ratio(start, "peer"), 0.99)
        yield Verdict("Fault to rebound: times the floor", ratio(f"recover {gang}"), 1.25)
    if results.has(idle := f"evict {few}"):
        yield Verdict("Fault to first eviction: round trips", ratio(idle, "round trip"), 10)
        if results.has(on_many := f"evict {large}"):
            growth = median(on_many) / median(idle)
            yield Verdict(f"The same on {large:,} nodes: times that on {few}", growth, 2)
    if results.has(busy := f"evict beside {gang}"):
        yield Verdict(f"The same while {gang:,} pods start: times a bare watcher", ratio(busy), 3)
    if results.has(one := f"replace {gang}"):
        # Two watches race, so a status may be written once more or less.
        limit = int(cost(f"replace {few // 2}").writes) + 2
        yield Verdict(f"Writes to replace one pod of {gang:,}", cost(one).writes, limit)
    if results.has("crash"):
        longer = median("crash") - median("chip fault")
        yield Verdict("A crash: seconds more than a chip fault", longer, 1)


def _of_many_jobs(results, jobs, waiting):
    cost = results.cost
    if results.has(many := f"{jobs} jobs"):
        yield Verdict(f"{jobs} one-pod jobs: times the floor", results.ratio(many), 1.2)
        yield Verdict("The same: calls a job", cost(many).calls / jobs, 10)
        for field, what in {"cpu_seconds": "CPU", "calls": "calls"}.items():
            ratio = getattr(cost(f"{many} wait"), field) / getattr(cost(many), field)
            yield Verdict(f"A job that must wait: times the {what} of one that starts", ratio, 1)
    if results.has(f"{waiting} jobs wait"):
        beside, alone = cost(f"recover, {waiting} waiting"), cost("recover, none waiting")
        what = f"A recovery with {waiting:,} jobs waiting: times the CPU with none"
        yield Verdict(what, beside.cpu_seconds / alone.cpu_seconds, 2)


def _of_large_clusters(results, small, large, waiting):
    median, cost, ratio = results.median, results.cost, results.ratio
    for command in ("piton nodes", "piton queues", "piton explain"):
        if results.has(command):
            yield Verdict(f"{command}: times kubectl", ratio(command, "kubectl"), 1.5)
    if results.has(big := f"start {large}") and results.has(little := f"start {small}"):
        what = f"{large:,} pods against {small}"
        yield Verdict(f"{what}: times the time", median(big) / median(little), 12)
        yield Verdict(f"{what}: times the CPU", cost(big)[0] / cost(little)[0], 11)
    if results.has("idle"):
        load = 100 * cost("idle").cpu_seconds / median("idle")
        yield Verdict(
            f"Full cluster: {waiting:,} jobs say why, times the floor", ratio("queueing"), 1.5
        )
        yield Verdict("Full cluster: peak MiB", cost("idle").peak_mib, 400)
        yield Verdict("Full cluster, idle: percent of a core", load, 2)
        yield Verdict("Full cluster, idle: writes", cost("idle").writes, 0)
        rounds = cost("unchanged reports").placements
        yield Verdict("Rounds of placement for 100 unchanged reports", rounds, 0)


def _time(seconds):
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def _spent(cost):
    return f"{cost.cpu_seconds:.2f} CPU s, {cost.peak_mib:.0f} MiB, {cost.calls:,.0f} calls"
