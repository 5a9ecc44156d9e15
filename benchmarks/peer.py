"""The peer: Indexed Jobs, with Kubernetes' own Job controller and scheduler at 5,000 QPS."""

import asyncio
import json
from contextlib import asynccontextmanager

from benchmarks import workload
from benchmarks.floor import PODS
from benchmarks.rig import until_idle, watching
from piton_sandbox.processes import tethered


def indexed_job(pods, name=workload.NAME):
    template = workload.template(name)
    template["spec"]["restartPolicy"] = "Never"
    spec = {"completionMode": "Indexed", "completions": pods, "parallelism": pods}
    return {"metadata": {"name": name}, "spec": spec | {"template": template}}


@asynccontextmanager
async def kube_scheduler(sandbox):
    """The sandbox runs the Job controller already."""
    connection = {"kubeconfig": str(sandbox.kubeconfig), "qps": 5000, "burst": 5000}
    configuration = {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "clientConnection": connection,
        "leaderElection": {"leaderElect": False},
    }
    (file := sandbox.logs / "scheduler.json").write_text(json.dumps(configuration))
    command = [sandbox.tools / "kube-scheduler", f"--config={file}", "--secure-port=0"]
    process = await asyncio.create_subprocess_exec(
        *tethered(command), stderr=asyncio.subprocess.DEVNULL
    )
    try:
        await _until_it_schedules(sandbox)
        yield
    finally:
        process.kill()
        await process.wait()


async def _until_it_schedules(sandbox):
    async with watching(sandbox) as watch:
        await sandbox.api.create(PODS, workload.template() | {"metadata": {"name": "first"}})
        await watch.until_bound(1)
        await sandbox.api.delete(f"{PODS}/first", {"gracePeriodSeconds": 0})
    await until_idle()
