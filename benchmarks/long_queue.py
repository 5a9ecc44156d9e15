"""What a long queue adds to the cost of a recovery, and what it costs to join one."""

import time
from itertools import cycle

from benchmarks import workload
from benchmarks.rig import JOBS, clear, piton, repair, until_idle, watching
from piton_sandbox.workers import for_each

FAULTS = 3
# So that each recovery has somewhere to go.
_IDLE_NODES = 2 * FAULTS


def says_why(job):
    conditions = job.get("status", {}).get("conditions", ())
    reasons = (each["reason"] for each in conditions if each["type"] == "Scheduled")
    return next(reasons, "") in ("NotEnoughChips", "NoNodeFits")


async def submit_waiting(sandbox, jobs):
    """Return the seconds until each of the jobs says why it waits."""
    silent = {job["metadata"]["name"] for job in jobs}
    async with watching(sandbox, JOBS) as watch:

        def all_say():
            # Only as far as the first that is silent, or each event would read them all.
            while silent and says_why(watch.objects.get(name := next(iter(silent)), {})):
                silent.remove(name)
            return not silent

        began = time.monotonic()
        await for_each(jobs, lambda job: sandbox.api.create(JOBS, job))
        return await watch.until(all_say) - began


def _waiting_job(number, busy_node):
    """In turn they wait for chips, for memory, and for a node of their own."""
    job = workload.job(1, f"waits-{number}")
    spec = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]
    if number % 3 == 0:
        spec["nodeSelector"]["bench-pool"] = "busy"
    elif number % 3 == 1:
        spec["containers"][0]["resources"]["requests"] = workload.CHIPS | {"memory": "64Ti"}
    else:
        spec["nodeSelector"]["kubernetes.io/hostname"] = busy_node
    return job


async def measure(sandbox, results, nodes, waiting):
    async with piton(sandbox) as meter, watching(sandbox) as watch:

        async def recover(name, measure):
            pod, before = watch.objects[f"{name}-master-0"], await meter.read()
            began, rebound = time.monotonic(), len(watch.bound[1]) + 2
            await sandbox.fault_chip(pod["spec"]["nodeName"], 0)
            seconds = await watch.until_bound(rebound, attempt=1) - began
            await until_idle()
            results.add(measure, "Piton", seconds, await meter.cost_since(before))
            return pod

        victims = [f"victim-{number}" for number in range(2 * FAULTS)]
        filler = len(nodes) - 2 * len(victims) - _IDLE_NODES
        for job in (*(workload.job(2, name) for name in victims), workload.job(filler)):
            await sandbox.api.create(JOBS, job)
        await watch.until_bound(len(nodes) - _IDLE_NODES)
        busy = [pod["spec"]["nodeName"] for name, pod in watch.objects.items() if "bench" in name]
        pool = {"metadata": {"labels": {"bench-pool": "busy"}}}
        await for_each(busy[:50], lambda node: sandbox.api.patch(f"/api/v1/nodes/{node}", pool))
        await until_idle()
        broken = [await recover(name, "recover, none waiting") for name in victims[:FAULTS]]

        jobs, before = list(map(_waiting_job, range(waiting), cycle(busy))), await meter.read()
        seconds = await submit_waiting(sandbox, jobs)
        await until_idle()
        results.add(f"{waiting} jobs wait", "Piton", seconds, await meter.cost_since(before))
        broken += [await recover(name, f"recover, {waiting} waiting") for name in victims[FAULTS:]]
    await clear(sandbox)
    for pod in broken:
        await repair(sandbox, pod)
