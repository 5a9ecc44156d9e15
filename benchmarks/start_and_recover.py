"""Submit-to-bound and fault-to-rebound, beside a bare client in the same run."""

import argparse
import asyncio
import statistics
import sys
import time
from collections import defaultdict

import psutil

from benchmarks import workload
from benchmarks.floor import PODS, bare_client
from piton_sandbox import Sandbox

JOBS = "/apis/mindxdl.gitee.com/v1/namespaces/default/ascendjobs"
TARGET_RATIO = 2.5
START, RECOVERY = "submit to bound", "fault to rebound"
_BOUND_WITH = ("huawei.com/", "ascend.", "predicate-time", "distributed-job")


class PodWatch:
    """Stops the clock for Piton and for the floor alike."""

    def __init__(self):
        self.pods = {}
        self._bound = defaultdict(set)
        self._changed = asyncio.Event()

    async def follow(self, sandbox):
        async for kind, pod in sandbox.api.follow(PODS):
            meta = pod["metadata"]
            bound = self._bound[meta["annotations"]["piton.sh/attempt"]]
            if kind == "DELETED":
                self.pods.pop(meta["uid"], None)
                bound.discard(meta["uid"])
            else:
                self.pods[meta["uid"]] = pod
                if pod["spec"].get("nodeName"):
                    bound.add(meta["uid"])
            self._changed.set()

    async def until_bound(self, attempt, count):
        await self._until(lambda: len(self._bound[str(attempt)]) == count)

    async def until_empty(self):
        await self._until(lambda: not self.pods)

    async def _until(self, holds):
        async with asyncio.timeout(300):
            while not holds():
                self._changed.clear()
                await self._changed.wait()


async def until_idle():
    """So that one measurement does not pay for the tail of the one before."""
    async with asyncio.timeout(120):
        while await asyncio.to_thread(psutil.cpu_percent, 0.3) > 25:
            pass


async def measure_piton(sandbox, watch, size):
    operator = await sandbox.start_operator()
    await until_idle()
    began = time.monotonic()
    await sandbox.api.create(JOBS, workload.job(size))
    await watch.until_bound(0, size)
    start = time.monotonic() - began
    pods = list(watch.pods.values())

    await until_idle()
    victim = pods[-1]["spec"]["nodeName"]
    await sandbox.fault_chip(victim, 0)
    began = time.monotonic()
    await watch.until_bound(1, size)
    recovery = time.monotonic() - began

    await operator.stop()
    await sandbox.api.delete(f"{JOBS}/{workload.NAME}")
    await watch.until_empty()
    await sandbox.heal(victim)
    return {START: start, RECOVERY: recovery}, pods


def as_submitted(pod, attempt):
    meta = pod["metadata"]
    annotations = {k: v for k, v in meta["annotations"].items() if not k.startswith(_BOUND_WITH)}
    annotations["piton.sh/attempt"] = str(attempt)
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    kept = {"name": meta["name"], "labels": meta["labels"], "annotations": annotations}
    return {"metadata": kept, "spec": spec}


async def measure_floor(sandbox, watch, pods):
    """The very pods that Piton made, to the same nodes, with the operator stopped."""
    bindings = {
        pod["metadata"]["name"]: (
            pod["spec"]["nodeName"],
            {k: v for k, v in pod["metadata"]["annotations"].items() if k.startswith(_BOUND_WITH)},
        )
        for pod in pods
    }
    times = {}
    async with bare_client(sandbox) as floor:
        for attempt, measure in enumerate((START, RECOVERY)):
            bodies = [as_submitted(pod, attempt) for pod in pods]
            await until_idle()
            began = time.monotonic()
            if attempt:
                await floor.delete(grace_seconds=1)
                await watch.until_empty()
            await floor.create(bodies)
            await floor.bind(bindings)
            await watch.until_bound(attempt, len(pods))
            times[measure] = time.monotonic() - began
        await floor.delete(grace_seconds=0)
    await watch.until_empty()
    return times


async def measure(size, rounds):
    results = []
    async with Sandbox(progress=print) as sandbox:
        await sandbox.add_nodes(size + 1)
        watch = PodWatch()
        following = asyncio.create_task(watch.follow(sandbox))
        # On two cores the kubelets' own writes would hide the difference.
        with sandbox.hold_kubelets():
            for number in range(rounds):
                print(f"Round {number + 1} of {rounds}", flush=True)
                piton, pods = await measure_piton(sandbox, watch, size)
                results.append((piton, await measure_floor(sandbox, watch, pods)))
        following.cancel()
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    results = asyncio.run(measure(args.pods, args.rounds))

    print(f"\n{args.pods} pods of 8 chips; median of {args.rounds} (lowest to highest)")
    print(f"{'':18}{'Piton, s':22}{'floor, s':22}ratio")
    ratios = []
    for name in (START, RECOVERY):
        sides = [[result[side][name] for result in results] for side in (0, 1)]
        cells = [f"{statistics.median(s):.2f} ({min(s):.2f} to {max(s):.2f})" for s in sides]
        ratios.append(statistics.median(sides[0]) / statistics.median(sides[1]))
        print(f"{name:18}{cells[0]:22}{cells[1]:22}{ratios[-1]:.2f}")
    if max(ratios) > TARGET_RATIO:
        sys.exit(f"Over the target of {TARGET_RATIO} times the floor.")


if __name__ == "__main__":
    main()
