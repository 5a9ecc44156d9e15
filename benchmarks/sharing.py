"""Replays a trace through Piton's own decisions, beside strict first come, first served."""

import argparse
import gc
import sys
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks import trace
from piton.api import names
from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, EVENT, GANG, POD, POD_GROUP, SERVICE
from piton.cluster.snapshot.snapshot import Snapshot
from piton.preemption.latest_start import latest_start
from piton.queueing.time_limits import runs_out_at
from piton.workloads.lookup import all_gangs
from tests.simulation.teams import Shared, team_job
from tests.simulation.world import START

LEAST_USE = 0.9
TARGETS = {
    "Chip use of 98% or more": lambda each: each["use"] >= 0.98,
    "Distance of 8% or less": lambda each: each["distance"] <= 0.08,
    "Small jobs' median wait up to 10 min": lambda each: each["waits"]["1 to 8 chips"][0] <= 10,
    "512-chip jobs' waits up to 550 min": lambda each: each["waits"].get("512", (0, 0))[1] <= 550,
    "No latest start missed": lambda each: not each["late"],
}
NEVER = 10**12


class FirstComeFirstServed:
    """Best fit on chip counts. The head of the line blocks everyone behind it."""

    def __init__(self):
        self._free = [trace.CHIPS_PER_NODE] * trace.NODES
        self._line, self._seats = deque(), {}
        self.timed_out, self.estimates, self.in_time = set(), {}, set()

    def step(self, _, arrived, ended):
        for job in ended:
            for node in self._seats.pop(job.name):
                self._free[node] += job.chips_per_pod
        self._line.extend(arrived)
        running = dict.fromkeys(self._seats, False)
        while self._line:
            job = self._line[0]
            fitting = (n for n, free in enumerate(self._free) if free >= job.chips_per_pod)
            nodes = sorted(fitting, key=self._free.__getitem__)[: job.pods]
            if len(nodes) < job.pods:
                break
            for node in nodes:
                self._free[node] -= job.chips_per_pod
            self._seats[self._line.popleft().name], running[job.name] = nodes, True
        return running


class Piton(Shared):
    """Real AscendJobs, pods and Gangs in simulated time. Pods start and stop at once."""

    def __init__(self, **settings):
        # Messages that nobody reads, and looks that find nothing, would be most of the work.
        quiet = {"publish_rate_ms": NEVER, "health_stale_seconds": NEVER}
        super().__init__(
            trace.NODES, scheduling_rate_ms=1000 * trace.STEP_SECONDS, **quiet, **settings
        )
        for name, weight in trace.WEIGHTS.items():
            self.add_queue(name, {"weight": weight})
        self._attempts = {}
        self.timed_out, self.estimates, self.in_time = set(), {}, set()

    def publish(self, resource, raw, *, deleted):
        self.deliver(resource, raw, deleted=deleted)

    def planned(self, gang, plan):
        wait = gang.key, gang.status.attempt
        if plan.binds and self.now <= self.estimates.get(wait, 0):
            self.in_time.add(wait)

    def step(self, now, arrived, ended):
        # A job that lost work to an eviction can reach its limit, and that falls between steps.
        while (at := self._next_limit()) < START + now:
            self.now = at
            self._run_until_quiet()
        self.now = START + now
        for job in ended:
            self._delete(job.name)
        for job in arrived:
            marks = {names.TIME_LIMIT: f"{job.time_limit}s"}
            size = job.pods, job.chips_per_pod
            self.put(ASCEND_JOB, team_job(job.name, job.queue, *size, annotations=marks))
        self._run_until_quiet()
        self.writes.clear()
        self.stored[EVENT].clear()
        self._note_estimates()
        gangs = [(key.name[:5], raw["status"]) for key, raw in self.stored[GANG].items()]
        for name in (name for name, gang in gangs if gang["phase"] == "Failed"):
            self.timed_out.add(name)
            self._delete(name)
        attempts = {name: gang["attempt"] for name, gang in gangs if gang["phase"] == "Running"}
        before, self._attempts = self._attempts, attempts
        return {name: before.get(name) != attempt for name, attempt in attempts.items()}

    def _run_until_quiet(self):
        before = None
        while self.version != before:
            before = self.version
            self.decide()
            self.run_kubelets()

    def _next_limit(self):
        ends = (runs_out_at(each.status, self.now) for each in self.cache.gangs)
        return min(filter(None, ends), default=NEVER)

    def _note_estimates(self):
        snapshot = Snapshot(self.cache, self.now)
        for key, gang in all_gangs(snapshot).items():
            if gang.status.is_unplaced and (at := latest_start(snapshot, gang).at):
                wait = key, gang.status.attempt
                self.estimates[wait] = min(at, self.estimates.get(wait, NEVER))

    def _delete(self, name):
        self.remove(ASCEND_JOB, Key("default", name))
        self.remove(CONFIG_MAP, Key("default", f"rings-config-{name}"))
        for resource in (POD, POD_GROUP, GANG, SERVICE):
            for key in [each for each in self.stored[resource] if each.name.startswith(name)]:
                self.remove(resource, key)


SCHEDULERS = {
    "first come": FirstComeFirstServed,
    "Piton": partial(Piton, preemption=False),
    "preempting": partial(Piton, preemption=True),
}


def measure(name, jobs, seed):
    gc.set_threshold(50_000, 20, 100)
    return trace.replay(SCHEDULERS[name](), trace.make_trace(jobs, seed))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=SCHEDULERS, help="replay with this scheduler alone")
    args = parser.parse_args()
    print(
        f"\n{args.jobs:,} jobs on {trace.NODES} nodes in three queues, in simulated time",
        flush=True,
    )
    chosen = [args.only] if args.only else list(SCHEDULERS)
    with ProcessPoolExecutor(2) as pool:
        results = list(pool.map(partial(measure, jobs=args.jobs, seed=args.seed), chosen))

    def row(title, cells):
        print(f"{title:40}" + "".join(f"{cell:>14}" for cell in cells))

    row("", chosen)
    row("Chip use under backlog", (f"{each['use']:.1%}" for each in results))
    row("Distance from fair share", (f"{each['distance']:.1%}" for each in results))
    row("Chip-hours lost to eviction", (f"{each['lost']:,.0f}" for each in results))
    row("Jobs that never started", (each["never started"] for each in results))
    row("Jobs stopped at their limit", (each["timed out"] for each in results))
    row(
        "Latest starts missed, of those given",
        ("{late} of {estimates}".format(**e) for e in results),
    )
    print("Minutes to first start, median / longest")
    for size in (each for each in trace.CLASSES if each in results[0]["waits"]):
        waits = (each["waits"].get(size, (0, 0)) for each in results)
        row(f"  {size}", (f"{median:.0f} / {longest:.0f}" for median, longest in waits))
    ours = {name: each for name, each in zip(chosen, results, strict=True) if name != "first come"}
    if "Piton" in ours:
        print("Targets, without preemption")
        for title, is_met in TARGETS.items():
            row(f"  {title}", ["met" if is_met(ours["Piton"]) else "MISSED"])
    if any(e["use"] < LEAST_USE or e["never started"] or e["late"] for e in ours.values()):
        sys.exit(f"Piton started a job late or never, or used under {LEAST_USE:.0%} of the chips.")


if __name__ == "__main__":
    main()
