"""The examples that run real PyTorch processes. `make demo-training` adds the faults."""

import re

import pytest
import yaml

from piton_sandbox import Sandbox
from scripts.demo_training import PACKAGES, Run
from tests.support import objects
from tests.support.live import JOBS
from tests.support.objects import ROOT
from tests.support.probes import Port
from tests.support.promises import check_result

# The first run downloads PyTorch.
pytestmark = pytest.mark.timeout(900)


@pytest.fixture(scope="module")
async def sandbox():
    async with Sandbox(processes=True) as started:
        await started.add_nodes(3)
        await started.start_operator("--node-check-template", "piton-checks/node-check")
        yield started


async def test_it_learns(sandbox, tmp_path):
    run = Run(sandbox, "example", tmp_path)
    await run.submit(await sandbox.install(*PACKAGES), step_seconds=0)
    assert await run.weights()
    assert (run.starts(), run.step()) == ([0], 400)


async def test_torchrun_starts_one_process_for_each_chip(sandbox):
    code, job = yaml.safe_load_all((ROOT / "examples" / "torchrun.yaml").read_text())
    [container] = job["spec"]["replicaSpecs"]["Master"]["template"]["spec"]["containers"]
    script = container["command"][-1]
    assert script in " ".join((ROOT / "docs" / "recipes.md").read_text().split())
    # Here pods share one network, so torchrun cannot listen on the Service's port on all addresses.
    container["command"][-1] = script.replace("$MASTER_PORT", Port().address.partition(":")[2])
    local = {"PATH": f"{await sandbox.install(*PACKAGES)}:/bin", "GLOO_SOCKET_IFNAME": "lo"}
    container["env"] = [{"name": name, "value": value} for name, value in local.items()]
    await sandbox.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all([code, job]))
    await sandbox.kubectl("wait", "--for=condition=Succeeded", "acjob/torchrun", "--timeout=3m")
    logs = (sandbox.pod_log("default", f"torchrun-{role}-0") for role in ("master", "worker"))
    ranks = [sorted(re.findall(r"rank (\d) of 4: the ranks add up to 6", each)) for each in logs]
    assert ranks == [["0", "1"], ["2", "3"]]


async def test_the_gloo_check_passes_good_nodes_before_a_job_starts(sandbox):
    namespace, stored = yaml.safe_load_all((ROOT / "examples/node-check/gloo.yaml").read_text())
    template = yaml.safe_load(stored["data"]["pod.yaml"])
    local = {"PATH": str(await sandbox.install(*PACKAGES)), "GLOO_SOCKET_IFNAME": "lo"}
    template["spec"]["containers"][0]["env"] += [{"name": k, "value": v} for k, v in local.items()]
    stored["data"]["pod.yaml"] = yaml.safe_dump(template)
    await sandbox.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all([namespace, stored]))

    await sandbox.api.create(JOBS, objects.job("checked", labels={"piton.sh/check-nodes": "true"}))
    await sandbox.kubectl("wait", "--for=condition=Running", "acjob/checked", "--timeout=3m")
    results = map(check_result, (await sandbox.api.get("/api/v1/nodes"))["items"])
    verdicts = [each for each in results if "verdict" in each]
    assert [each["verdict"] for each in verdicts] == ["Passed", "Passed"], verdicts
