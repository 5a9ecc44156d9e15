"""From a chip's fault to the first eviction, on an idle cluster and on a busy one."""

import asyncio
import statistics
import time

from benchmarks import workload
from benchmarks.floor import PODS, apart, bare_client, start_and_restart
from benchmarks.rig import JOBS, REPORTS, clear, piton, repair, until_idle, watching

VICTIMS = 5
_PODS_EACH = 2
_VICTIMS_PODS = {"labelSelector": f"job-name!={workload.NAME}"}


async def _start_victims(sandbox, watch):
    """Return one pod of each small job."""
    for number in range(VICTIMS):
        await sandbox.api.create(JOBS, workload.job(_PODS_EACH, f"victim-{number}"))
    await watch.until_bound(VICTIMS * _PODS_EACH)
    await until_idle()
    return [watch.objects[f"victim-{number}-master-0"] for number in range(VICTIMS)]


async def _reaction(sandbox, watch, pod):
    """From sending the report to seeing the pod marked for deletion."""
    name, uid = pod["metadata"]["name"], pod["metadata"]["uid"]

    def is_going():
        meta = watch.objects.get(name, {}).get("metadata", {})
        return meta.get("uid") != uid or "deletionTimestamp" in meta

    began = time.monotonic()
    ended, _ = await asyncio.gather(
        watch.until(is_going), sandbox.fault_chip(pod["spec"]["nodeName"], 0)
    )
    return ended - began


async def _tidy(sandbox, victims):
    await clear(sandbox)
    for pod in victims:
        await repair(sandbox, pod)


async def when_idle(sandbox, results, nodes):
    async with piton(sandbox), watching(sandbox) as watch, bare_client(sandbox) as floor:
        victims = await _start_victims(sandbox, watch)
        for pod in victims:
            results.add(f"evict {nodes}", "round trip", await _round_trip(floor, pod))
            await until_idle()
            results.add(f"evict {nodes}", "Piton", await _reaction(sandbox, watch, pod))
            await until_idle()
    await _tidy(sandbox, victims)


async def _round_trip(floor, pod):
    times = []
    for number in range(9):
        began, patch = time.monotonic(), {"metadata": {"annotations": {"trip": str(number)}}}
        await floor.call("PATCH", f"{PODS}/{pod['metadata']['name']}", patch)
        times.append(time.monotonic() - began)
    return statistics.median(times)


async def _during_a_start(sandbox, results, who, watch, victims, size):
    """The faults are spread evenly over the large job's creates and binds."""
    async with watching(sandbox, labelSelector=f"job-name={workload.NAME}") as large:
        for number, pod in enumerate(victims):
            due = 2 * size * (number + 0.5) / len(victims)
            await large.until(lambda due=due: len(large.objects) + len(large.bound[0]) >= due)
            results.add(f"evict beside {size}", who, await _reaction(sandbox, watch, pod))
        await large.until_bound(size)
        return list(large.objects.values())


async def under_load(sandbox, results, size):
    async with piton(sandbox), watching(sandbox, **_VICTIMS_PODS) as watch:
        victims = await _start_victims(sandbox, watch)
        await sandbox.api.create(JOBS, workload.job(size))
        pods = await _during_a_start(sandbox, results, "Piton", watch, victims, size)
    await _tidy(sandbox, victims)

    async with bare_client(sandbox) as floor, watching(sandbox, **_VICTIMS_PODS) as watch:
        await floor.start(victims)
        async with (
            apart(sandbox, _bare_watcher, victims) as evict,
            apart(sandbox, start_and_restart, pods) as start,
        ):
            await until_idle()
            copies = [watch.objects[pod["metadata"]["name"]] for pod in victims]
            faults = _during_a_start(sandbox, results, "floor", watch, copies, size)
            await asyncio.gather(faults, evict(), start())
    await _tidy(sandbox, victims)


async def _bare_watcher(floor, access, victims):
    """It deletes a node's pod as soon as the node's report changes."""
    waiting = {f"mindx-dl-deviceinfo-{pod['spec']['nodeName']}": pod for pod in victims}

    async def evict(listed):
        async for change, report in access.follow(REPORTS, listed):
            if change == "MODIFIED" and (pod := waiting.pop(report["metadata"]["name"], None)):
                await floor.delete([pod], grace_seconds=1)
            if not waiting:
                return

    evicting = asyncio.create_task(evict(listed := asyncio.Event()))
    yield await listed.wait()
    yield await evicting


async def crash_against_fault(sandbox, results):
    """Until the job is bound again. The kubelets must be at work, as only a process can crash."""
    async with piton(sandbox), watching(sandbox) as watch:
        for name in ("crash", "chip"):
            await sandbox.api.create(
                JOBS, workload.job(_PODS_EACH, name, {"fault-retry-times": "3"})
            )
        await watch.until_bound(2 * _PODS_EACH)
        await watch.until(
            lambda: all(p["status"]["phase"] == "Running" for p in watch.objects.values())
        )
        victim = watch.objects["chip-worker-0"]
        causes = {
            "crash": lambda: sandbox.end_pod("default", "crash-worker-0", 1),
            "chip fault": lambda: sandbox.fault_chip(victim["spec"]["nodeName"], 0),
        }
        for number, (cause, strike) in enumerate(causes.items(), start=1):
            await until_idle()
            began = time.monotonic()
            await strike()
            results.add(cause, "Piton", await watch.until_bound(number * _PODS_EACH, 1) - began)
    await _tidy(sandbox, [victim])
