"""Replays a trace through Piton's own decisions, beside strict first come, first served."""

import argparse
import gc
import sys
from collections import deque
from concurrent.futures import ProcessPoolExecutor
from functools import partial

from benchmarks import trace
from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, EVENT, GANG, POD, POD_GROUP, SERVICE
from tests.simulation.teams import Shared, team_job
from tests.simulation.world import START

TARGET_USE = 0.9
NEVER = 10**12


class FirstComeFirstServed:
    """Best fit on chip counts. The head of the line blocks everyone behind it."""

    def __init__(self):
        self._free = [trace.CHIPS_PER_NODE] * trace.NODES
        self._line, self._seats = deque(), {}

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

    def publish(self, resource, raw, *, deleted):
        self.deliver(resource, raw, deleted=deleted)

    def step(self, now, arrived, ended):
        self.now = START + now
        for job in ended:
            self._delete(job.name)
        for job in arrived:
            self.put(ASCEND_JOB, team_job(job.name, job.queue, job.pods, job.chips_per_pod))
        while True:
            before = self.version
            self.decide()
            self.run_kubelets()
            if self.version == before:
                break
        self.writes.clear()
        self.stored[EVENT].clear()
        gangs = ((key.name[:5], raw["status"]) for key, raw in self.stored[GANG].items())
        attempts = {name: gang["attempt"] for name, gang in gangs if gang["phase"] == "Running"}
        before, self._attempts = self._attempts, attempts
        return {name: before.get(name) != attempt for name, attempt in attempts.items()}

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
    args = parser.parse_args()
    print(
        f"\n{args.jobs:,} jobs on {trace.NODES} nodes in three queues, in simulated time",
        flush=True,
    )
    with ProcessPoolExecutor(2) as pool:
        results = list(pool.map(partial(measure, jobs=args.jobs, seed=args.seed), SCHEDULERS))

    def row(title, cells):
        print(f"{title:40}" + "".join(f"{cell:>14}" for cell in cells))

    row("", SCHEDULERS)
    row("Chip use under backlog", (f"{each['use']:.1%}" for each in results))
    row("Distance from fair share", (f"{each['distance']:.1%}" for each in results))
    row("Chip-hours lost to eviction", (f"{each['lost']:,.0f}" for each in results))
    row("Jobs that never started", (each["never started"] for each in results))
    print("Minutes to first start, median / longest")
    for size in (each for each in trace.CLASSES if each in results[0]["waits"]):
        waits = (each["waits"].get(size, (0, 0)) for each in results)
        row(f"  {size}", (f"{median:.0f} / {longest:.0f}" for median, longest in waits))
    if any(each["use"] < TARGET_USE or each["never started"] for each in results[1:]):
        sys.exit(f"Piton left a job unstarted, or used under {TARGET_USE:.0%} of the chips.")


if __name__ == "__main__":
    main()
