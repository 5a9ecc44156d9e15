"""The commands that change the cluster or wait for it, against the API server."""

import asyncio
from contextlib import asynccontextmanager, suppress
from functools import partial

import pytest

from tests.e2e.test_views import user
from tests.support.command import environment, run
from tests.support.live import JOBS


@pytest.fixture
def piton(sandbox):
    return partial(run, "piton", KUBECONFIG=sandbox.kubeconfig)


@asynccontextmanager
async def waiting(kubeconfig, *args):
    """`piton wait`, once it has printed its first line."""
    process = await asyncio.create_subprocess_exec(
        *("piton", "wait", *args),
        env=environment(KUBECONFIG=str(kubeconfig)),
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    try:
        async with asyncio.timeout(40):
            process.first_line = (await process.stdout.readline()).decode()
            yield process
    finally:
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def outcome(process):
    said = (await process.stdout.read()).decode()
    return await process.wait(), said


async def test_wait_follows_a_job_to_its_end_with_a_namespaces_view(cluster, sandbox, tmp_path):
    await cluster.submit(pods=1)
    await cluster.says("Scheduled", "NotEnoughChips")
    async with user(sandbox, tmp_path, "view-jobs", in_namespace=True) as piton:
        late, absent, other = await asyncio.gather(
            piton("wait", "train", "--timeout", "0.1s"),
            piton("wait", "trian"),
            piton("wait", "deploy/train"),
        )
        assert (late.status, late.err) == (124, "Timed out waiting for train.\n")
        assert (absent.status, "no AscendJob trian" in absent.err) == (1, True)
        assert (other.status, "is not an AscendJob" in other.err) == (1, True)
        async with waiting(tmp_path / "view-jobs", "acjob/train") as process:
            assert "train Created: " in process.first_line
            await sandbox.add_nodes(1)
            await cluster.running()
            await sandbox.end_pod("default", "train-master-0")
            status, said = await outcome(process)
        assert (status, said.count("train Running: "), said.count("Succeeded: ")) == (0, 1, 1)
        assert (await piton("wait", "train", "--timeout", "0")).status == 0


async def test_wait_for_a_sweep_outlasts_broken_watches(cluster, sandbox, proxy):
    await sandbox.add_nodes(1)
    policies = {"brief": {"ttlSecondsAfterFinished": 0}, "fails": {}, "deleted": {}}
    for name, policy in policies.items():
        await cluster.run(name, 1, 1, labels={"sweep": "a"}, run_policy=policy)
    await cluster.submit("unrelated", 1, 1)
    async with waiting(proxy.kubeconfig, "-l", "sweep=a") as process:
        proxy.upset_watches(503)
        await proxy.until_upset("ascendjobs")
        await sandbox.end_pod("default", "brief-master-0")
        await cluster.until(lambda: not cluster.job("brief"))
        proxy.upset_watches(None)
        while b"brief Succeeded" not in (line := await process.stdout.readline()):
            assert line
        # The API server has forgotten the version, so only a list can tell what was missed.
        proxy.upset_watches(410)
        await cluster.api.delete(f"{JOBS}/deleted")
        await cluster.submit("deleted", 1, 1, labels={"sweep": "a"})
        await sandbox.end_pod("default", "fails-master-0", 3)
        status, said = await outcome(process)
    assert (status, "2 of 3 did not succeed" in said) == (1, True)
    assert ("deleted Gone" in said, "fails Failed" in said) == (True, True)


async def test_a_quarantine_by_hand_holds_under_clusterd_and_stops_no_job(cluster, sandbox, piton):
    await sandbox.add_nodes(2)
    await sandbox.start_clusterd()
    await sandbox.kubectl("label", "node", "npu-0", "rack=a")
    pods = await cluster.run(pods=1)
    one, whole, *refused = await asyncio.gather(
        piton("quarantine", "npu-0", "3", "Ascend910-4", "--reason", "ECC errors"),
        piton("quarantine", "npu-1", "--reason", "new fans"),
        piton("quarantine", "npu-0", "8", "--reason", "typo"),
        piton("quarantine", "npu-0", "--reason", "two\n0: lines"),
    )
    assert one.out.splitlines() == [
        "Quarantined chips 3-4 on npu-0.",
        "Job default/train keeps running there. Given room, this moves it:"
        " piton restart default/train",
    ]
    assert whole.out == "Quarantined chips 0-7 on npu-1.\n"
    assert [each.status for each in refused] == [1, 2]
    assert "has no chip 8. It has 0-7" in refused[0].err
    assert "3,4: ECC errors" in await sandbox.kubectl("describe", "node", "npu-0")
    await cluster.submit("next", 1)
    await cluster.says("Scheduled", "new fans", "next")
    shown, bad = await asyncio.gather(*(piton("nodes", "-l", s) for s in ("rack in (a)", "a=(")))
    assert ("quarantined (ECC errors)" in shown.out, "npu-1" in shown.out) == (True, False)
    assert (bad.status, bad.err.count("\n")) == (1, 1)
    assert (await piton("release", "npu-1")).status == 0
    await cluster.running("next")
    assert cluster.pods() == pods


async def test_a_node_that_is_out_is_listed_and_released_only_as_a_whole(cluster, sandbox, piton):
    await sandbox.add_nodes(1)
    await sandbox.kubectl("annotate", "node", "npu-0", 'piton.sh/check-result={"verdict":"Failed"}')
    await cluster.submit(pods=1)
    await cluster.says("Scheduled", "out after a failed check")
    failing, chip, refused = await asyncio.gather(
        piton("nodes", "--failing"),
        piton("release", "npu-0", "--chip", "3"),
        piton("release", "npu-0", "3", "--force"),
    )
    assert "out, check failed" in failing.out
    assert ("Still closed: node npu-0 is out" in chip.out, refused.status) == (True, 2)
    assert (await piton("release", "npu-0")).out == (
        "Released npu-0, which was out after a failed check. It goes back in use without a check,"
        " as setting nodeCheckTemplate is not set.\n"
    )
    await cluster.running()
