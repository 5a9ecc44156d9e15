"""A full cluster with a long queue: what the operator costs while nothing happens."""

import asyncio
import time

from benchmarks import workload
from benchmarks.rig import GANGS, JOBS, REPORTS, piton, until_idle, watching
from piton_sandbox.workers import for_each

_PODS_PER_RUNNING_JOB = 500
_REPORTS_PER_SAMPLE = 100


async def measure(sandbox, results, nodes, waiting, seconds):
    """Kubelets and device plugins are at work, so unchanged reports keep coming."""
    size = min(_PODS_PER_RUNNING_JOB, len(nodes))
    running = [workload.job(size, f"runs-{number}") for number in range(len(nodes) // size)]
    queue = [workload.job(1, f"waits-{number}") for number in range(waiting)]
    async with piton(sandbox) as meter, watching(sandbox, GANGS) as gangs:

        def count(holds):
            return sum(holds(gang["status"]) for gang in gangs.objects.values())

        for number, job in enumerate(running, start=1):
            await sandbox.api.create(JOBS, job)
            await gangs.until(lambda n=number: count(lambda gang: "runningAt" in gang) == n)
        began = time.monotonic()
        await for_each(queue, lambda job: sandbox.api.create(JOBS, job))
        told = await gangs.until(lambda: count(lambda gang: "waitingSince" in gang) == waiting)
        results.add("queueing", "Piton", told - began)
        await _until_nothing_is_written(meter)

        before, began = await meter.read(), time.monotonic()
        await asyncio.sleep(seconds)
        cost = (await meter.read()).since(before)
        results.add("idle", "Piton", time.monotonic() - began, cost)

        async with watching(sandbox, REPORTS) as reports:
            # An epoch may fall into one sample, so the median counts.
            for _ in range(3):
                before, began = await meter.read(), time.monotonic()
                await _report_again(sandbox, reports, nodes[:_REPORTS_PER_SAMPLE])
                await until_idle()
                cost = (await meter.read()).since(before)
                results.add("unchanged reports", "Piton", time.monotonic() - began, cost)


async def _report_again(sandbox, reports, nodes):
    """Only the time in each differs, and that is in whole seconds."""
    await asyncio.sleep(1)
    old = {name: reports.objects[name] for name in (f"mindx-dl-deviceinfo-{n}" for n in nodes)}
    for node in nodes:
        sandbox.thaw_reports(node)
    await reports.until(lambda: all(reports.objects[name] is not old[name] for name in old))


async def _until_nothing_is_written(meter):
    """Each job's place in line is rewritten at most every 25 s, until it is right."""
    after = (await meter.read()).writes
    for _ in range(10):
        await asyncio.sleep(27)
        before, after = after, (await meter.read()).writes
        if before == after:
            return
