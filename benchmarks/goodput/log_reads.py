"""What watching for hangs costs the real operator, on the sandbox."""

import asyncio
import time
from typing import NamedTuple

from benchmarks import workload
from benchmarks.floor import PODS
from benchmarks.goodput.meter import piton_with
from benchmarks.goodput.targets import Target
from benchmarks.rig import GANGS, JOBS, clear, until_idle, watching
from piton_sandbox.workers import for_each

_LOGS, _LOG_SECONDS = "pods/log", "sandbox.piton.sh/log-seconds"
# A resync would fall into one sample and not the other.
_FLAGS = ("--resync-seconds", "86400")
_LOOK_SECONDS, _SHORT_HANG_SECONDS = 120, 20


class Load(NamedTuple):
    seconds: float
    cpu_seconds: float
    reads: int
    other_calls: int

    @property
    def percent(self):
        return 100 * self.cpu_seconds / self.seconds

    def __str__(self):
        calls = f"{self.reads:,} reads and {self.other_calls:,} other calls in {self.seconds:.1f} s"
        return f"{calls}; {self.cpu_seconds:.2f} CPU s, {self.percent:.2f}% of a core"


async def measure(sandbox, pods, seconds):
    many = [_talking(1, f"small-{number}") for number in range(pods)]
    targets = await _routine(sandbox, f"{pods:,} jobs of one pod", many, seconds)
    await clear(sandbox)
    one = [_talking(pods, workload.NAME)]
    targets += await _routine(
        sandbox, f"One job of {pods:,} pods", one, max(seconds, _LOOK_SECONDS)
    )
    await _verdict(sandbox)
    await clear(sandbox)
    return targets


def _talking(pods, name):
    """Each pod prints a line a second, so that every read returns a full tail."""
    job = workload.job(pods, name)
    job["metadata"]["annotations"] = {"piton.sh/progress-text": "step"}
    for role in job["spec"]["replicaSpecs"].values():
        role["template"]["metadata"] = {"annotations": {_LOG_SECONDS: "1"}}
    return job


async def _routine(sandbox, what, jobs, seconds):
    async with watching(sandbox, GANGS) as seen:

        def until_all(holds):
            gangs = seen.objects.values()
            return seen.until(lambda: sum(holds(each["status"]) for each in gangs) == len(jobs))

        async with piton_with(sandbox, *_FLAGS, "--default-on-hang", "ignore") as meter:
            await for_each(jobs, lambda job: sandbox.api.create(JOBS, job))
            await until_all(lambda gang: "runningAt" in gang)
            await until_idle()
            off = await _load(meter, asyncio.sleep(seconds))
        async with piton_with(sandbox, *_FLAGS) as meter:
            # A job's first look also writes what is armed, which is no routine cost.
            first = await _load(meter, until_all(lambda gang: "armed" in gang.get("progress", {})))
            await until_idle()
            on = await _load(meter, asyncio.sleep(seconds))
    print(f"  {what}\n    unwatched: {off}\n    first looks: {first}\n    then: {on}", flush=True)
    return [
        Target(f"{what}: reads a second", on.reads / on.seconds, 5),
        Target(f"{what}: percent of a core for them", on.percent - off.percent, 2),
    ]


async def _load(meter, meanwhile):
    # The clock runs for longer than the count, or a rate at the cap could seem to be over it.
    began = time.monotonic()
    before, cpu = await meter.calls(), meter.cpu_seconds()
    await meanwhile
    cpu, calls = meter.cpu_seconds() - cpu, await meter.calls() - before
    return Load(time.monotonic() - began, cpu, calls[_LOGS], calls.total() - calls[_LOGS])


async def _verdict(sandbox):
    """The large job falls silent, and a fresh operator calls it hung."""
    names = [pod["metadata"]["name"] for pod in (await sandbox.api.get(PODS))["items"]]
    silent = {"metadata": {"annotations": {_LOG_SECONDS: "0"}}}
    await for_each(names, lambda name: sandbox.api.patch(f"{PODS}/{name}", silent))
    limit = ("--hang-seconds", str(_SHORT_HANG_SECONDS))
    async with piton_with(sandbox, *_FLAGS, *limit) as meter, watching(sandbox, GANGS) as seen:
        gangs = seen.objects.values()
        verdict = seen.until(lambda: any("hang" in g["status"].get("progress", {}) for g in gangs))
        load = await _load(meter, verdict)
    print(f"    until a verdict, with a limit of {_SHORT_HANG_SECONDS} s: {load}", flush=True)
