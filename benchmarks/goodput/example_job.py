"""The training example in process mode, and how each kind of incident is done to it."""

import asyncio
import re
import time
from pathlib import Path

import yaml

from benchmarks.floor import PODS
from benchmarks.goodput.incidents import Kind
from benchmarks.rig import JOBS

_EXAMPLE = Path(__file__).parents[2] / "examples" / "training"
_PACKAGES = ("python=3.12", "pytorch-cpu=2.8", "numpy")
_LEADER, _PATIENCE_SECONDS = "training-master-0", 120


class ExampleJob:
    def __init__(self, sandbox):
        self._sandbox = sandbox

    async def manifest(self, storage, given):
        """Also installs what the job needs."""
        code = (f"--from-file={_EXAMPLE / name}" for name in ("launch.py", "train.py"))
        await self._sandbox.kubectl("create", "configmap", "training-code", *code)
        job = yaml.safe_load((_EXAMPLE / "job.yaml").read_text())
        job["metadata"]["labels"]["fault-retry-times"] = "100"
        job["spec"]["runPolicy"] = {}
        pod = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]  # the workers' too
        pod["volumes"][-1]["hostPath"]["path"] = str(storage)
        changes = {
            "PATH": await self._sandbox.install(*_PACKAGES),
            "GLOO_SOCKET_IFNAME": "lo",
            "OMP_NUM_THREADS": 1,
            "STEPS": 10**6,
            "CHECKPOINT_STEPS": given.checkpoint_seconds // given.step_seconds,
            "STEP_SECONDS": given.step_seconds,
        }
        [container] = pod["containers"]
        container["env"] = [each for each in container["env"] if each["name"] not in changes]
        container["env"] += [{"name": name, "value": str(value)} for name, value in changes.items()]
        return job

    async def submit(self, job):
        await self._sandbox.api.create(JOBS, job)

    def steps(self):
        """The number of each step that was made, in all attempts."""
        return [int(n) for n in re.findall(r"step (\d+) loss", self._log())]

    async def until_logged(self, text, times=1):
        """Return the time at which the leader had printed it this often."""
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while self._log().count(text) < times:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        return time.monotonic()

    async def suffer(self, incident):
        """A person finds a bad node as soon as the job has stopped."""
        sandbox, kind = self._sandbox, incident.kind
        pod = await self._pod(lambda p: _rank(p) == incident.rank)
        name, uid, node = pod["metadata"]["name"], pod["metadata"]["uid"], pod["spec"]["nodeName"]
        if kind is Kind.LOST_NODE:
            await sandbox.kill_machine(node)
        elif kind.hangs:
            await sandbox.fault_silent(node, "hang")
        elif kind in (Kind.REPORTED_FAULT, Kind.SLOW_NODE):
            [chip] = sandbox.mounted_chips("default", name)
            level = "SubHealthFault" if kind is Kind.SLOW_NODE else "SeparateNPU"
            await sandbox.fault_chip(node, chip, level=level)
        else:
            await sandbox.end_pod("default", name, 1)
        new = await self._pod(lambda p: _rank(p) == incident.rank and p["metadata"]["uid"] != uid)
        if kind is Kind.OTHER_HANG:
            await sandbox.heal(node)
        if kind.recurs:
            await sandbox.api.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": True}})
            if new["spec"]["nodeName"] == node:
                await sandbox.api.delete(f"{PODS}/{name}", {"gracePeriodSeconds": 1})

    async def _pod(self, suits):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while True:
                pods = (await self._sandbox.api.get(PODS))["items"]
                if pod := next((p for p in pods if p["spec"].get("nodeName") and suits(p)), None):
                    return pod
                await asyncio.sleep(0.1)

    def _log(self):
        return self._sandbox.pod_log("default", _LEADER)


def _rank(pod):
    return int(pod["metadata"]["annotations"]["hccl/rankIndex"])
