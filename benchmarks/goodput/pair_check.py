"""What the check before a large job costs the real operator, on the sandbox."""

import json
import time
from collections import Counter
from pathlib import Path

import yaml

from benchmarks import workload
from benchmarks.goodput.meter import piton_with
from benchmarks.goodput.targets import Target
from benchmarks.rig import JOBS, until_idle, watching

_EXAMPLE = Path(__file__).parents[2] / "examples" / "node-check" / "gloo.yaml"
_RUN_SECONDS = 1


async def measure(sandbox, nodes):
    template = await _install_template(sandbox)
    async with (
        piton_with(sandbox, "--node-check-template", template) as meter,
        watching(sandbox) as pods,
    ):
        await until_idle()
        before, cpu, began = await meter.calls(), meter.cpu_seconds(), time.monotonic()
        await sandbox.api.create(JOBS, workload.job(nodes))
        checked_at = await pods.until_bound(1)
        bound_at = await pods.until_bound(nodes)
        cpu, calls = meter.cpu_seconds() - cpu, await meter.calls() - before
    verdicts = await _verdicts(sandbox)
    print(
        f"  A check of {nodes:,} nodes, whose pods run for {_RUN_SECONDS} s: over after"
        f" {checked_at - began:.1f} s, and the job bound after {bound_at - began:.1f} s;"
        f" {cpu:.1f} CPU s, {calls.total():,} calls\n    {dict(calls.most_common())}"
        f"\n    {dict(verdicts)}",
        flush=True,
    )
    return [Target(f"A check of {nodes:,} good nodes: not passed", nodes - verdicts["Passed"], 0)]


async def _install_template(sandbox):
    """The example's, whose pods here only pretend to run."""
    namespace, stored = yaml.safe_load_all(_EXAMPLE.read_text())
    pod = yaml.safe_load(stored["data"]["pod.yaml"])
    pod["metadata"]["annotations"] = {"sandbox.piton.sh/run-seconds": str(_RUN_SECONDS)}
    stored["data"]["pod.yaml"] = yaml.safe_dump(pod)
    await sandbox.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all([namespace, stored]))
    return "{namespace}/{name}".format_map(stored["metadata"])


async def _verdicts(sandbox):
    nodes = (await sandbox.api.get("/api/v1/nodes"))["items"]
    results = (each["metadata"]["annotations"].get("piton.sh/check-result", "{}") for each in nodes)
    return Counter(json.loads(each).get("verdict") for each in results)
