"""Seeded faults of chips, nodes and training processes, and their repairs."""

import asyncio
import json
import math
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

from piton_sandbox import ApiError
from piton_sandbox.errors import SandboxError
from piton_sandbox.processes import run
from tests.chaos.clock import sleep_unless
from tests.support.live import PODS
from tests.support.objects import chips_of
from tests.support.promises import annotation, chips_in, node_of

CHIP, SUB_HEALTH, NODE_FAULT, NODE_LOSS = "chip fault", "sub-health", "NodeD fault", "node loss"
CRASH, EVICTION, FULL_DISK = "pod crash", "eviction", "full disk"
OVER_STORAGE_LIMIT = "eviction for storage"
OF_A_POD = (CRASH, EVICTION, OVER_STORAGE_LIMIT)
_WEIGHTS = {CHIP: 4, SUB_HEALTH: 2, NODE_FAULT: 1, NODE_LOSS: 2, CRASH: 2}
_WEIGHTS |= {EVICTION: 0.7, OVER_STORAGE_LIMIT: 0.5, FULL_DISK: 0.5}
_AIMED_SHARE = 0.6


@dataclass(eq=False)
class Fault:
    kind: str
    node: str
    chip: int | None
    """None for the whole node."""
    pod: str | None
    """One that was running there."""
    began: float
    ended: float = math.inf
    pod_uid: str | None = None
    """Of the pod that was ended, as names are reused."""


class Hardware:
    def __init__(self, cluster, nodes, random):
        self._cluster, self._sandbox = cluster, cluster.sandbox
        self._nodes, self._random = nodes, random
        self.faults = []
        self.releases = 0

    async def break_things(self, per_minute, until):
        """Return once all is repaired. A node has one fault at a time."""
        random = self._random
        async with asyncio.TaskGroup() as tasks:
            while not until.is_set():
                (kind,) = random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
                # Drawn whatever the cluster's state, so that a seed gives one sequence.
                aimed, pick, seconds = (random.random() for _ in range(3))
                if fault := self._aim(kind, kind in OF_A_POD or aimed < _AIMED_SHARE, pick):
                    self.faults.append(fault)
                    tasks.create_task(self._live_through(fault, 0.5 + 12 * seconds**2, until))
                await sleep_unless(random.expovariate(per_minute / 60), until)

    async def release_quarantines(self):
        """The rest of a repair: a chip that failed thrice stays out until someone says so."""
        cluster = self._cluster

        def quarantined():
            nodes = cluster.seen["Node"].items()
            return [key[1] for key, node in nodes if annotation(node, "piton.sh/quarantine")]

        while True:
            for node in await cluster.until(quarantined, patience=None):
                async with cluster.api_server_up:
                    command = [sys.executable, "-m", "piton", "release", node]
                    await run(command, {"KUBECONFIG": str(self._sandbox.kubeconfig)})
                self.releases += 1
            await asyncio.sleep(1)

    def _aim(self, kind, at_a_job, pick):
        running = {
            (node_of(pod), chip): key[1]
            for key, pod in self._cluster.seen["Pod"].items()
            if pod["status"]["phase"] == "Running" and "deletionTimestamp" not in pod["metadata"]
            if key[0] == "default"
            for chip in chips_of(pod)
        }
        broken = {each.node for each in self.faults if each.ended == math.inf}
        chips = running if at_a_job else [(n, c) for n in self._nodes for c in self._chips_on(n)]
        if not (targets := sorted(each for each in chips if each[0] not in broken)):
            return None
        node, chip = targets[int(pick * len(targets))]
        if kind in (NODE_FAULT, NODE_LOSS, FULL_DISK):
            pod = next((name for (on, _), name in running.items() if on == node), None)
            return Fault(kind, node, None, pod, time.monotonic())
        return Fault(kind, node, chip, running.get((node, chip)), time.monotonic())

    def _chips_on(self, node):
        listed = annotation(self._cluster.seen["Node"]["", node], "baseDeviceInfos")
        return chips_in(",".join(json.loads(listed)))

    async def _live_through(self, fault, seconds, until):
        async with self._cluster.api_server_up:
            fault.began = time.monotonic()
            await self._inject(fault)
        if fault.kind not in OF_A_POD:
            await sleep_unless(seconds, until)
            async with self._cluster.api_server_up:
                await self._sandbox.heal(fault.node)
        fault.ended = time.monotonic()

    async def _inject(self, fault):
        sandbox = self._sandbox
        if fault.kind == CHIP:
            await sandbox.fault_chip(fault.node, fault.chip)
        elif fault.kind == SUB_HEALTH:
            await sandbox.fault_chip(fault.node, fault.chip, level="SubHealthFault")
        elif fault.kind == NODE_FAULT:
            await sandbox.fault_node(fault.node)
        elif fault.kind == NODE_LOSS:
            await sandbox.kill_machine(fault.node)
        elif fault.kind == FULL_DISK:
            await sandbox.fill_disk(fault.node)
        else:
            await self._end_pod(fault)

    async def _end_pod(self, fault):
        with suppress(SandboxError, ApiError):
            pod = await self._sandbox.api.get(f"{PODS}/{fault.pod}")
            if pod["status"]["phase"] == "Running":
                fault.pod_uid = pod["metadata"]["uid"]
                if fault.kind == CRASH:
                    await self._sandbox.end_pod("default", fault.pod, exit_code=1)
                else:
                    cause = "pressure" if fault.kind == EVICTION else "storage"
                    await self._sandbox.evict_pod("default", fault.pod, cause)
                return
        # It ended by itself first.
        self.faults.remove(fault)
