"""A full cluster with a long queue: what the operator costs while nothing happens."""

import asyncio
import json
import time

from benchmarks import workload
from benchmarks.floor import PODS, apart
from benchmarks.long_queue import submit_waiting
from benchmarks.rig import GANGS, JOBS, REPORTS, piton, until_idle, watching
from benchmarks.small_jobs import GROUPS, bare_operator, made_for_jobs

_EVENTS = "/api/v1/namespaces/default/events"
_PODS_PER_RUNNING_JOB = 500
_REPORTS_PER_SAMPLE = 100


async def measure(sandbox, results, nodes, waiting, seconds):
    """Kubelets and device plugins are at work, so unchanged reports keep coming."""
    size = min(_PODS_PER_RUNNING_JOB, len(nodes))
    running = [workload.job(size, f"runs-{number}") for number in range(len(nodes) // size)]
    queue = [workload.job(1, f"waits-{number}") for number in range(waiting)]
    for job in queue:
        # A job that starved would earmark a node, and the cluster would no longer be idle.
        job["metadata"]["annotations"] = {"volcano.sh/sla-waiting-time": "24h"}
    async with piton(sandbox) as meter, watching(sandbox, GANGS) as gangs:

        def count(holds):
            return sum(holds(gang["status"]) for gang in gangs.objects.values())

        for number, job in enumerate(running, start=1):
            await sandbox.api.create(JOBS, job)
            await gangs.until(lambda n=number: count(lambda gang: "runningAt" in gang) == n)
        before = await meter.read()
        seconds_to_tell = await submit_waiting(sandbox, queue)
        results.add("queueing", "Piton", seconds_to_tell, await meter.cost_since(before))
        await _until_nothing_is_written(meter)

        before, began = await meter.read(), time.monotonic()
        await asyncio.sleep(seconds)
        cost = await meter.cost_since(before)
        results.add("idle", "Piton", time.monotonic() - began, cost)

        async with watching(sandbox, REPORTS) as reports:
            # An epoch may fall into one sample, so the median counts.
            for _ in range(3):
                before, began = await meter.read(), time.monotonic()
                await _report_again(sandbox, reports, nodes[:_REPORTS_PER_SAMPLE])
                await until_idle()
                cost = await meter.cost_since(before)
                results.add("unchanged reports", "Piton", time.monotonic() - began, cost)
    await _bare_queueing(sandbox, results, queue)


async def _bare_queueing(sandbox, results, queue):
    """The same number of jobs again, under new names, each with the objects of Piton's first."""
    first, made = queue[0]["metadata"]["name"], await made_for_jobs(sandbox)
    made[JOBS] = {first: await sandbox.api.get(f"{JOBS}/{first}")}
    about = await sandbox.api.get(
        _EVENTS, fieldSelector=f"involvedObject.name={first},type=Warning"
    )
    made[_EVENTS] = {first: about["items"][0]}
    names = [f"bare-{number}" for number in range(len(queue))]
    texts = {path: json.dumps(by_job[first]) for path, by_job in made.items()}
    copies = {
        path: {name: json.loads(text.replace(first, name)) for name in names}
        for path, text in texts.items()
    }
    async with apart(sandbox, bare_operator, copies, _say_why):
        await until_idle()
        jobs = [workload.job(1, name) for name in names]
        results.add("queueing", "floor", await submit_waiting(sandbox, jobs))


async def _say_why(floor, made, job, pod):
    name = job["metadata"]["name"]
    group, event = made[GROUPS][name], made[_EVENTS][name]
    pod_status = {"status": {"conditions": made[PODS][name]["status"]["conditions"]}}
    await floor.call("PATCH", f"{PODS}/{pod['metadata']['name']}/status", pod_status)
    await floor.call("PATCH", f"{GROUPS}/{group['metadata']['name']}", {"status": group["status"]})
    await floor.call("POST", _EVENTS, event | {"metadata": {"name": event["metadata"]["name"]}})
    await floor.call("PUT", f"{JOBS}/{name}/status", job | {"status": made[JOBS][name]["status"]})


async def _report_again(sandbox, reports, nodes):
    """Only the time in each differs, and that is in whole seconds."""
    await asyncio.sleep(1)
    old = {name: reports.objects[name] for name in (f"mindx-dl-deviceinfo-{n}" for n in nodes)}
    for node in nodes:
        sandbox.thaw_reports(node)
    await reports.until(lambda: all(reports.objects[name] is not old[name] for name in old))


async def _until_nothing_is_written(meter):
    """Some messages are looked at every 25 s, until all are right."""
    after = await meter.read()
    for _ in range(20):
        await asyncio.sleep(27)
        before, after = after, await meter.read()
        if (before.writes, before.placements) == (after.writes, after.placements):
            return
