"""What every measurement on the sandbox shares: the stopwatch, the operator's meter, tidying up."""

import asyncio
import re
import socket
import time
from collections import Counter, defaultdict
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.floor import PODS
from piton_sandbox.workers import for_each

JOBS = "/apis/mindxdl.gitee.com/v1/namespaces/default/ascendjobs"
GANGS = "/apis/piton.sh/v1alpha1/namespaces/default/gangs"
REPORTS = "/api/v1/namespaces/kube-system/configmaps"
BATCH_JOBS = "/apis/batch/v1/namespaces/default/jobs"
_PATIENCE_SECONDS = 900


class Watch:
    """Objects by name. It stops the clock for Piton, the floor and the peer alike."""

    def __init__(self):
        self.objects = {}
        self.bound = defaultdict(set)
        """UIDs of pods, by attempt."""
        self._changed = asyncio.Event()

    async def _follow(self, events):
        async for change, raw in events:
            meta = raw["metadata"]
            bound = self.bound[int(meta.get("annotations", {}).get("piton.sh/attempt", 0))]
            if change == "DELETED":
                self.objects.pop(meta["name"], None)
                bound.discard(meta["uid"])
            else:
                self.objects[meta["name"]] = raw
                if raw.get("spec", {}).get("nodeName"):
                    bound.add(meta["uid"])
            self._changed.set()

    async def until(self, holds):
        """Return the time at which it held."""
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not holds():
                self._changed.clear()
                await self._changed.wait()
        return time.monotonic()

    async def until_bound(self, count, attempt=0):
        return await self.until(lambda: len(self.bound[attempt]) >= count)


@asynccontextmanager
async def watching(sandbox, path=PODS, **selectors):
    watch, listed = Watch(), asyncio.Event()
    following = asyncio.create_task(
        watch._follow(sandbox.api.follow(path, listed=listed, **selectors))
    )
    try:
        await listed.wait()
        yield watch
    finally:
        following.cancel()


async def until_idle():
    """So that one measurement does not pay for the tail of the one before."""
    processes, deadline = [psutil.Process(), *psutil.Process().children()], time.monotonic() + 120

    def spent():
        return sum(cpu_seconds(each) for each in processes if each.is_running())

    calm = 0
    # Longer than the operator puts off its reports after a burst.
    while calm < 4 and time.monotonic() < deadline:
        before = spent()
        await asyncio.sleep(0.4)
        calm = calm + 1 if spent() - before < 0.12 else 0


def cpu_seconds(process):
    return sum(process.cpu_times()[:2])


class Cost(NamedTuple):
    cpu_seconds: float
    peak_mib: float
    calls: int
    writes: int
    """Without the Lease's."""
    placements: int
    """Cycles of the gang controller."""

    def since(self, earlier):
        spent = Cost(*(mine - theirs for mine, theirs in zip(self, earlier, strict=True)))
        return spent._replace(peak_mib=self.peak_mib)


class Meter:
    def __init__(self, pid, port):
        self._process, self._port = psutil.Process(pid), port

    def cpu_seconds(self):
        return cpu_seconds(self._process)

    def resident_mib(self):
        return self._process.memory_info().rss / 2**20

    async def cost_since(self, before):
        """A scrape costs CPU too, and neither of the two is counted."""
        cpu = self.cpu_seconds()
        return (await self.read())._replace(cpu_seconds=cpu).since(before)

    async def read(self):
        status = Path(f"/proc/{self._process.pid}/status")
        peak_kib = re.search(r"VmHWM:\s*(\d+)", await asyncio.to_thread(status.read_text))[1]
        async with aiohttp.request("GET", f"http://127.0.0.1:{self._port}/metrics") as reply:
            families = text_string_to_metric_families(await reply.text())
        counts = Counter()
        for name, labels, value, *_ in (each for family in families for each in family.samples):
            if name == "piton_api_calls_total" and labels["resource"] != "leases":
                counts["calls"] += int(value)
                counts["writes"] += int(value) * (labels["method"] != "GET")
            elif name == "piton_round_seconds_count" and labels["component"] == "RM":
                counts["rounds"] += int(value)
        cpu, peak_mib = self.cpu_seconds(), int(peak_kib) / 1024
        return Cost(cpu, peak_mib, counts["calls"], counts["writes"], counts["rounds"])


@asynccontextmanager
async def piton(sandbox):
    """A fresh operator with default settings, but for the port that its metrics are read from."""
    await sandbox.publish_reports()
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    operator = await sandbox.start_operator("--listen", f"127.0.0.1:{port}")
    try:
        await until_idle()
        yield Meter(operator.pid, port)
    except TimeoutError as error:
        # The sandbox takes both with it.
        for gang in (await sandbox.api.get(GANGS, limit=20))["items"]:
            name, status = gang["metadata"]["name"], gang["status"]
            error.add_note(f"{name}, attempt {status['attempt']}: {status['message']}")
        error.add_note(f"The operator's log ends:\n{operator.log.read_text()[-4000:]}")
        raise
    finally:
        await operator.stop()


async def repair(sandbox, pod):
    """Its node, with no record of the fault: one that broke in every round would be quarantined."""
    await sandbox.heal(node := pod["spec"]["nodeName"])
    forgotten = dict.fromkeys(("piton.sh/fault-history", "piton.sh/quarantine"))
    await sandbox.api.patch(f"/api/v1/nodes/{node}", {"metadata": {"annotations": forgotten}})


async def clear(sandbox):
    """Remove every job and pod."""
    # While the pods have their owners, as the garbage collector would delete each twice.
    if not (await sandbox.api.get(BATCH_JOBS))["items"]:
        names = [pod["metadata"]["name"] for pod in (await sandbox.api.get(PODS))["items"]]
        at_once = {"gracePeriodSeconds": 0}
        await for_each(names, lambda name: sandbox.api.discard(f"{PODS}/{name}", at_once))
    await sandbox.api.delete(JOBS)
    await sandbox.api.delete(BATCH_JOBS, {"propagationPolicy": "Background"})
    for path in (PODS, GANGS):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while (await sandbox.api.get(path, limit=1))["items"]:  # noqa: ASYNC110
                await asyncio.sleep(0.5)
    await until_idle()
