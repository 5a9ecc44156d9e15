"""The recipe for going back: the last release takes over from this one, and hands back."""

import os
import subprocess

import pytest

from piton_sandbox import Sandbox
from tests.support.command import run
from tests.support.live import IMPATIENT, Operators, checked_cluster
from tests.support.objects import FORCE, ROOT

LAST_RELEASE = "ae5ad49"
RELEASE = ("--namespace", "piton-system")
# The sandbox's pods run nothing, so the test starts each operator. The account's name is taken.
NAME, NO_PODS = "released", ("--set", "replicas=0")


@pytest.fixture
def last_release(tmp_path):
    git = ["git", "-C", ROOT, "archive", LAST_RELEASE, "operator", "charts", "crds"]
    archive = subprocess.run(git, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip("this checkout lacks the last release's commit")
    subprocess.run(["tar", "-xC", tmp_path], input=archive.stdout, check=True)
    return tmp_path


def uids(pods):
    return [pod["metadata"]["uid"] for pod in pods.values()]


async def test_jobs_run_on_and_recover_after_a_rollback(last_release):
    async with Sandbox() as sandbox, checked_cluster(sandbox, Operators(sandbox)) as cluster:
        old_chart, chart = last_release / "charts/piton", ROOT / "charts/piton"
        await sandbox.helm("install", NAME, old_chart, *RELEASE, *NO_PODS, "--skip-crds")
        await sandbox.helm("upgrade", NAME, chart, *RELEASE, *NO_PODS)
        await sandbox.add_nodes(5)
        await cluster.run(labels=FORCE)
        # The Gang and the Node get what only this release can write.
        for command in (["restart", "train"], ["quarantine", "npu-4", "--reason", "noisy fan"]):
            assert (await run("piton", *command, KUBECONFIG=sandbox.kubeconfig)).status == 0
        await cluster.running(attempt=1)
        await sandbox.fault_chip(cluster.nodes()[0], 0)
        before = uids(await cluster.running(attempt=2))

        await sandbox.helm("rollback", NAME, *RELEASE)
        kubeconfig = last_release / "kubeconfig"
        token = await sandbox.kubectl("create", "token", NAME, *RELEASE)
        kubeconfig.write_text(
            sandbox.operator_kubeconfig.read_text().replace(sandbox.operator_token, token.strip())
        )
        env = {"PYTHONPATH": os.fspath(last_release / "operator"), "KUBECONFIG": str(kubeconfig)}
        old = await cluster.operators.use(*IMPATIENT, env=env)
        await cluster.quiet()
        assert uids(cluster.pods()) == before
        await sandbox.fault_chip(cluster.nodes()[0], 0)
        before = uids(await cluster.running(attempt=3))
        assert "Traceback" not in old.log.read_text()
        gang_crd = await sandbox.kubectl("get", "crd/gangs.piton.sh", "-o", "yaml")
        assert "unsettled" not in gang_crd, "the operator was not the last release's"

        await sandbox.helm("upgrade", NAME, chart, *RELEASE, *NO_PODS)
        await cluster.operators.use(*IMPATIENT)
        await cluster.quiet()
        assert uids(cluster.pods()) == before
        assert (len(cluster.gang()["incidents"]), cluster.gang()["restarts"]) == (3, 2)
