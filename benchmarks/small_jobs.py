"""Many one-pod jobs at once."""

import asyncio
import time

from benchmarks import peer, workload
from benchmarks.floor import CALLS_AT_ONCE, PODS, apart, binding, unbound
from benchmarks.long_queue import submit_waiting
from benchmarks.rig import BATCH_JOBS, GANGS, JOBS, clear, piton, until_idle, watching
from piton_sandbox.workers import for_each

GROUPS = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups"
_BESIDES_THE_POD = (
    GROUPS,
    GANGS,
    "/api/v1/namespaces/default/services",
    "/api/v1/namespaces/default/configmaps",
)


async def _submit(sandbox, path, jobs):
    async with watching(sandbox) as watch:
        began = time.monotonic()
        await for_each(jobs, lambda job: sandbox.api.create(path, job))
        return await watch.until_bound(len(jobs)) - began


async def bare_operator(floor, access, made, then):
    """For each job that it sees, it makes what Piton made, and `then` does the rest."""
    slots, seen = asyncio.Semaphore(CALLS_AT_ONCE), set()

    async def copy_objects(job):
        name = job["metadata"]["name"]
        async with slots:
            for path in _BESIDES_THE_POD:
                await floor.call("POST", path, _copy(made[path][name], job))
            await then(floor, made, job, await floor.call("POST", PODS, unbound(made[PODS][name])))

    async def follow(listed):
        async for _, job in access.follow(JOBS, listed):
            if job["metadata"]["uid"] not in seen and job["metadata"]["name"] in made[PODS]:
                seen.add(job["metadata"]["uid"])
                tasks.create_task(copy_objects(job))

    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(follow(listed := asyncio.Event()))
        yield await listed.wait()


async def _bind(floor, made, job, pod):
    await floor.call(*binding(made[PODS][job["metadata"]["name"]], pod["metadata"]["uid"]))


async def made_for_jobs(sandbox):
    """By path and job, the objects that Piton made."""
    return {path: await _by_job(sandbox, path) for path in (*_BESIDES_THE_POD, PODS)}


async def measure(sandbox, results, count):
    names, measure = [f"small-{number}" for number in range(count)], f"{count} jobs"
    jobs = [workload.job(1, name) for name in names]
    async with piton(sandbox) as meter:
        before = await meter.read()
        seconds = await _submit(sandbox, JOBS, jobs)
        await until_idle()
        results.add(measure, "Piton", seconds, await meter.cost_since(before))
        # Those have filled the cluster.
        late, before = [workload.job(1, f"late-{name}") for name in names], await meter.read()
        seconds = await submit_waiting(sandbox, late)
        await until_idle()
        results.add(f"{measure} wait", "Piton", seconds, await meter.cost_since(before))
    made = await made_for_jobs(sandbox)
    await clear(sandbox)

    async with apart(sandbox, bare_operator, made, _bind):
        await until_idle()
        results.add(measure, "floor", await _submit(sandbox, JOBS, jobs))
    await clear(sandbox)

    async with peer.kube_scheduler(sandbox):
        jobs = [peer.indexed_job(1, name) for name in names]
        results.add(measure, "peer", await _submit(sandbox, BATCH_JOBS, jobs))
    await clear(sandbox)


async def _by_job(sandbox, path):
    owned = (
        (each["metadata"].get("ownerReferences"), each)
        for each in (await sandbox.api.get(path))["items"]
    )
    return {owners[0]["name"]: each for owners, each in owned if owners}


def _copy(made, job):
    """As it would have been created for this job."""
    meta = {key: made["metadata"].get(key) for key in ("name", "labels", "annotations")}
    owner = made["metadata"]["ownerReferences"][0] | {"uid": job["metadata"]["uid"]}
    spec = {k: v for k, v in made.get("spec", {}).items() if not k.startswith("clusterIP")}
    return (
        made | {"metadata": meta | {"ownerReferences": [owner]}} | ({"spec": spec} if spec else {})
    )
