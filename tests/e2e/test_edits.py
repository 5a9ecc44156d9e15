"""Editing a job: what `kubectl apply` warns of, corrections, and `piton restart`."""

import asyncio
import json

import pytest

from tests.support import objects
from tests.support.command import run
from tests.support.objects import CHIP, ROOT, job, role


def renamed(raw, old, new):
    return json.loads(json.dumps(raw).replace(old, new))


MISTAKES = {
    "Set label framework": job(labels={"framework": "torch"}),
    "must be Worker and Master": job(roles={"Chief": role(1, 8), "Worker": role(1, 8)}),
    "main container ascend": renamed(job(), '"ascend"', '"main"'),
    f"resource as {CHIP}": renamed(job(), CHIP, CHIP.lower()),
    "key as fault-scheduling": job(labels={"Fault_Scheduling": "grace"}),
    "Use one of on, off": job(labels={"pod-rescheduling": "true"}),
    "Use one of off, grace": job(labels={"fault-scheduling": "yes-please"}),
}


@pytest.fixture
def apply(sandbox):
    async def warnings(raw, *flags):
        command = (sandbox.tools / "kubectl", "apply", "-f", "-", *flags)
        result = await run(*command, stdin=json.dumps(raw).encode(), KUBECONFIG=sandbox.kubeconfig)
        assert result.status == 0, result
        return result.err

    return warnings


async def test_apply_warns_of_common_mistakes_and_of_an_edit_that_waits(cluster, sandbox, apply):
    await sandbox.helm("install", "advice", ROOT / "charts/piton", "--set", "replicas=0")
    try:
        # A new policy takes a moment to be enforced.
        async with asyncio.timeout(20):
            while not await apply(MISTAKES["Set label framework"], "--dry-run=server"):
                pass
        for words, raw in MISTAKES.items():
            (warning,) = (await apply(raw, "--dry-run=server")).splitlines()
            assert words in warning
            assert (
                "0 errors, 0 warnings"
                not in (await run("piton", "check", stdin=json.dumps(raw).encode())).out
            )
        await sandbox.add_nodes(2)
        assert not await apply(job(labels=objects.GRACE))
        await cluster.running()
        assert not await apply(job(labels=objects.FORCE))
        assert "piton restart default/train" in await apply(job(main={"image": "new"}))
        resized = job(pods=3, main={"image": "new"})
        assert "restarts the job now" in await apply(resized, "--dry-run=server")
        await sandbox.end_pod("default", "train-worker-0", 1)
        await cluster.reaches("Failed")
        assert "has ended" in await apply(job())
    finally:
        await sandbox.helm("uninstall", "advice")


async def test_a_job_is_corrected_edited_and_restarted(cluster, sandbox, apply):
    def piton(*args):
        return run("piton", *args, "--context=engineer", KUBECONFIG=sandbox.kubeconfig)

    await sandbox.add_nodes(2)
    # Only the API server knows what is wrong with this one, so it fails after its admission.
    await apply(job(main={"imagePullPolicy": "Sometimes"}))
    await cluster.says("Failed", "InvalidPodTemplate")
    refused = await piton("restart", "train")
    assert (refused.status, "apply the correction" in refused.err) == (1, True)
    await apply(job())
    await cluster.running()

    await apply(job(main={"image": "new"}))
    await cluster.says("UpToDate", "piton restart default/train")
    assert (await piton("restart", "train")).out == "Job train is restarting, as attempt 1.\n"
    pods = await cluster.running(attempt=1)
    assert {pod["spec"]["containers"][0]["image"] for pod in pods.values()} == {"new"}
    heading, row = (await sandbox.kubectl("get", "acjob")).splitlines()
    assert heading.split() == ["NAME", "STATE", "REASON", "QUEUE", "CHIPS", "RESTARTS", "AGE"]
    assert row.split()[:-1] == ["train", "Running", "JobRunning", "default", "16", "1"]

    await apply(job(main={"volumeMounts": [{"name": "absent", "mountPath": "/d"}]}))
    assert 'Not found: "absent"' in (await piton("restart", "train")).err
    await apply(job(labels={"framework": "torch"}))
    await cluster.says("SpecAccepted", "its pods stay")
    assert "could get no new pods" in (await piton("restart", "train")).err
    assert cluster.gang()["attempt"] == 1
