"""The oldest Kubernetes that Piton supports."""

import asyncio

import pytest

from piton_sandbox import Sandbox
from tests.support.live import IMPATIENT, Operators, checked_cluster
from tests.support.objects import FORCE, ROOT


@pytest.fixture(scope="module")
async def sandbox():
    async with Sandbox(kubernetes="1.21") as started:
        assert (await started.api.get("/version"))["gitVersion"].startswith("v1.21.")
        yield started


@pytest.fixture(scope="module")
def operators(sandbox):
    return Operators(sandbox)


@pytest.fixture
async def cluster(sandbox, operators):
    async with checked_cluster(sandbox, operators) as live:
        yield live
        assert "WARNING" not in operators.current.log.read_text()


async def test_a_job_runs_recovers_from_a_broken_chip_and_succeeds(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run(labels=FORCE)
    await sandbox.fault_chip("npu-0", 5, code="80CB8009")
    pods = await cluster.running(attempt=1)
    assert cluster.nodes() == ["npu-2", "npu-1"]
    assert "80CB8009" in await cluster.says("Restarted", "CardUnhealthy")

    await cluster.submit("next")
    await cluster.says("Scheduled", "NotEnoughChips", "next")
    for pod in pods.values():
        await sandbox.end_pod("default", pod["metadata"]["name"])
    await cluster.reaches("Succeeded")
    await cluster.running("next")


async def test_the_chart_installs(cluster, sandbox):
    where = ("--namespace", "charted")
    await sandbox.helm("install", "second", ROOT / "charts/piton", "--create-namespace", *where)
    try:
        await cluster.until(lambda: sum(key[0] == "charted" for key in cluster.seen["Pod"]) == 2)
        identity = "--as=system:serviceaccount:charted:second"
        right = ("create", "pods", "--subresource=binding")
        assert await sandbox.kubectl("auth", "can-i", *right, identity) == "yes\n"
    finally:
        await sandbox.helm("uninstall", "second", *where)


async def test_a_new_report_is_fresh_though_its_managed_fields_keep_their_time(cluster, sandbox):
    await sandbox.add_nodes(1)
    await cluster.run(pods=1, labels=FORCE)
    await cluster.operators.use(*IMPATIENT, "--health-stale-seconds", "3")
    await asyncio.sleep(3)  # The age of the report is the subject.
    await sandbox.fault_chip("npu-0", 0)
    await cluster.says("Restarted", "CardUnhealthy")
