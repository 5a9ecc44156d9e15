"""When its watches fail, the operator notices, decides nothing, and loses no event."""

import asyncio
import os

import pytest
import yaml

from tests.support.live import IMPATIENT, PODS, paused, standing_by
from tests.support.objects import FORCE, condition
from tests.support.probes import Port
from tests.support.proxy import start_behind

OWN_NAMESPACE = "/api/v1/namespaces/piton-system"


def with_prelude(directory, code):
    """The environment for an operator that runs this code first."""
    (directory / "sitecustomize.py").write_text(code)
    paths = filter(None, [str(directory), os.environ.get("PYTHONPATH")])
    return {"PYTHONPATH": os.pathsep.join(paths)}


@pytest.mark.parametrize("status", [404, 410, 429, 500, "error"])
async def test_a_delete_during_an_outage_of_the_watches_is_not_lost(
    cluster, sandbox, proxy, status
):
    await sandbox.add_nodes(2)
    await start_behind(proxy, cluster)
    await cluster.run()
    proxy.upset_watches(503)
    await proxy.until_upset("pods")
    await cluster.api.delete(f"{PODS}/train-worker-0", {"gracePeriodSeconds": 0})
    proxy.upset_watches(status)
    await proxy.until_upset("pods")
    proxy.upset_watches(None)
    await cluster.running(attempt=1)


async def test_silent_watches_are_noticed_and_lose_no_node_meanwhile(cluster, sandbox, proxy):
    port = Port()
    await sandbox.add_nodes(3)
    await start_behind(proxy, cluster, "--listen", port.address, "--node-lost-seconds", "8")
    await cluster.run(labels=FORCE)
    await sandbox.kill_machine("npu-0")
    await cluster.says("HardwareHealthy", "NodeNotReady")

    # The node's deadline passes before the silence is noticed, and no watch reports its return.
    proxy.upset_watches("silence")
    await sandbox.revive_machine("npu-0")
    why = await port.until("/readyz", lambda status, _: status == 503, patience=30)
    assert "is not current" in why
    assert cluster.gang()["attempt"] == 0

    proxy.upset_watches(None)
    await cluster.running(attempt=1)
    assert await port.get("/readyz") == (200, "ok\n")


async def test_a_stall_fails_liveness_and_a_stale_cache_evicts_nothing(
    cluster, sandbox, proxy, tmp_path
):
    port = Port()
    stuck = (
        "import asyncio, piton.controllers.replica as replica\n"
        "replica._LONGEST_STALL_SECONDS = 1\n"
        "replica.ClusterController.run = lambda *_: asyncio.Event().wait()\n"
    )
    await sandbox.add_nodes(3)
    flags = ("--listen", port.address, "--resync-seconds", "1")
    await start_behind(proxy, cluster, *flags, env=with_prelude(tmp_path, stuck))
    await cluster.run(labels=FORCE)
    await port.until("/healthz", lambda *said: said == (503, "the cluster loop has stalled\n"))

    proxy.upset_watches(503)
    await port.until("/healthz", lambda status, why: status == 503 and "the watches" in why)
    await sandbox.fault_chip("npu-0", 0)
    # The periodic lists put the fault in its cache.
    await proxy.until_listed("ascendjobs", times=2)
    await cluster.quiet()
    assert cluster.gang()["attempt"] == 0
    proxy.upset_watches(None)
    await cluster.running(attempt=1)


async def test_rotated_tokens_are_taken_up_and_no_delete_is_lost(cluster, sandbox, tmp_path):
    # The API server refuses a token once the object that it is bound to is gone.
    await cluster.api.create(f"{OWN_NAMESPACE}/secrets", {"metadata": {"name": "anchor"}})
    anchor = {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": "anchor"}}
    old = await cluster.api.create(f"{OWN_NAMESPACE}/serviceaccounts/piton/token", {"spec": anchor})
    (token := tmp_path / "token").write_text(old["status"]["token"])
    (tmp_path / "namespace").write_text("piton-system")
    config = yaml.safe_load(sandbox.operator_kubeconfig.read_text())
    config["users"][0]["user"] = {"tokenFile": str(token)}
    (kubeconfig := tmp_path / "kubeconfig").write_text(yaml.safe_dump(config))
    mounts = (
        "import pathlib, piton.kube.credentials as ours\n"
        "import kubernetes_asyncio.config.incluster_config as theirs\n"
        f"theirs.SERVICE_TOKEN_FILENAME = '{token}'\n"
        f"theirs.SERVICE_CERT_FILENAME = '{sandbox.ca_file}'\n"
        f"ours._SERVICE_ACCOUNT_NAMESPACE = pathlib.Path('{tmp_path}/namespace')\n"
    )
    in_cluster = with_prelude(tmp_path, mounts) | {
        "KUBERNETES_SERVICE_HOST": "127.0.0.1",
        "KUBERNETES_SERVICE_PORT": sandbox.server.rpartition(":")[2],
        "KUBECONFIG": str(tmp_path / "none"),
    }
    first, second = Port(), Port()
    await sandbox.add_nodes(2)
    await cluster.operators.use(*IMPATIENT, "--listen", first.address, env=in_cluster)
    async with standing_by(
        sandbox, "--listen", second.address, env={"KUBECONFIG": str(kubeconfig)}
    ):
        await cluster.run()
        await second.until("/readyz", lambda status, _: status == 200)
        await cluster.api.delete(f"{OWN_NAMESPACE}/secrets/anchor")
        for port in (first, second):
            await port.until("/readyz", lambda _, why: " pods" in why)
        await cluster.api.delete(f"{PODS}/train-worker-0", {"gracePeriodSeconds": 0})
        token.write_text(f"{sandbox.operator_token}\n")
        await cluster.running(attempt=1)
        for port in (first, second):
            await port.until("/readyz", lambda status, _: status == 200)


async def test_an_api_server_restart_loses_no_delete_and_gives_nodes_their_time_again(
    cluster, sandbox
):
    port, patience = Port(), 5
    await sandbox.add_nodes(4)
    flags = ("--listen", port.address, "--node-lost-seconds", str(patience))
    operator = await cluster.operators.use(*IMPATIENT, *flags)
    await cluster.run()
    await cluster.run("silent", pods=1, labels=FORCE)
    await sandbox.kill_machine(cluster.nodes("silent")[0])
    await cluster.says("HardwareHealthy", "NodeNotReady", "silent")

    restart = asyncio.create_task(sandbox.restart_api_server(down_seconds=patience - 2))
    await port.until("/readyz", lambda status, _: status == 503)
    with paused(operator):
        await restart
        await cluster.api.delete(f"{PODS}/train-worker-0", {"gracePeriodSeconds": 0})
    # This condition is written after the first cycle, so the silent job has been decided too.
    await cluster.until(lambda: condition(cluster.job(), "Restarted"))
    assert cluster.gang("silent")["attempt"] == 0
    await cluster.running(attempt=1)
    await cluster.running("silent", attempt=1)
