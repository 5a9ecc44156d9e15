"""One large job: its start, its recovery, and the replacement of one of its pods."""

import time

from benchmarks import peer, workload
from benchmarks.floor import apart, start_and_restart
from benchmarks.rig import BATCH_JOBS, JOBS, clear, piton, repair, until_idle, watching


async def submit(sandbox, watch, job, size, path=JOBS):
    """Return the seconds until all its pods are bound."""
    began = time.monotonic()
    await sandbox.api.create(path, job)
    return await watch.until_bound(size) - began


async def start_and_recover(sandbox, results, size, *, recover):
    async with piton(sandbox) as meter, watching(sandbox) as watch:
        before = await meter.read()
        seconds = await submit(sandbox, watch, workload.job(size), size)
        await until_idle()
        results.add(f"start {size}", "Piton", seconds, await meter.cost_since(before))
        pods = list(watch.objects.values())
        if recover:
            victim, before = pods[-1]["spec"]["nodeName"], await meter.read()
            await until_idle()
            began = time.monotonic()
            await sandbox.fault_chip(victim, 0)
            seconds = await watch.until_bound(size, attempt=1) - began
            await until_idle()
            results.add(f"recover {size}", "Piton", seconds, await meter.cost_since(before))
    await clear(sandbox)
    if recover:
        await repair(sandbox, pods[-1])
    await _floor(sandbox, results, pods, recover=recover)


async def _floor(sandbox, results, pods, *, recover):
    size = len(pods)
    async with apart(sandbox, start_and_restart, pods) as step, watching(sandbox) as watch:
        await until_idle()
        began = time.monotonic()
        await step()
        results.add(f"start {size}", "floor", await watch.until_bound(size) - began)
        if recover:
            await until_idle()
            began = time.monotonic()
            await step()
            await watch.until(lambda: not watch.objects)
            await step()
            results.add(f"recover {size}", "floor", await watch.until_bound(size, 1) - began)
    await clear(sandbox)


async def start_the_peer(sandbox, results, size):
    async with peer.kube_scheduler(sandbox), watching(sandbox) as watch:
        seconds = await submit(sandbox, watch, peer.indexed_job(size), size, BATCH_JOBS)
        results.add(f"start {size}", "peer", seconds)
    await clear(sandbox)


async def replace_one_pod(sandbox, results, size):
    """The kubelets must be at work, as only a job that runs has single pods replaced."""
    async with piton(sandbox) as meter, watching(sandbox) as watch:

        def all_run():
            running = (pod for pod in watch.objects.values() if pod["status"]["phase"] == "Running")
            return len(watch.bound[0]) == size and sum(1 for _ in running) == size

        await sandbox.api.create(JOBS, workload.job(size, labels={"pod-rescheduling": "on"}))
        await watch.until(all_run)
        await until_idle()
        old, before = watch.objects[f"{workload.NAME}-worker-0"], await meter.read()
        began = time.monotonic()
        await sandbox.fault_chip(old["spec"]["nodeName"], 0)
        ended = await watch.until(
            lambda: old["metadata"]["uid"] not in watch.bound[0] and all_run()
        )
        await until_idle()
        results.add(f"replace {size}", "Piton", ended - began, await meter.cost_since(before))
    with sandbox.hold_kubelets():
        await clear(sandbox)
    await repair(sandbox, old)
    await until_idle()
