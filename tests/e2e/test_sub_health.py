"""Each strategy, with and without a spare node."""

import json

import pytest

from tests.support.live import CONFIG_MAPS
from tests.support.objects import FORCE, GRACE, attempt_of, condition, reset_config

SLOW = {"level": "SubHealthFault", "code": "80CD8008"}
LONG_GRACE = {"terminationGracePeriodSeconds": 360}


def resets(cluster):
    """Every reset.json that the job's ConfigMap has held."""
    versions = (each.raw for each in cluster.history if each.kind == "ConfigMap")
    return [
        json.loads(raw["data"]["reset.json"])
        for raw in versions
        if "reset.json" in raw.get("data", {})
    ]


def first_graces(cluster):
    graces = {}
    for meta in (each.raw["metadata"] for each in cluster.history if each.kind == "Pod"):
        if "deletionTimestamp" in meta:
            graces.setdefault(meta["uid"], meta["deletionGracePeriodSeconds"])
    return set(graces.values())


async def slowed(cluster, nodes, labels, node="npu-1"):
    await cluster.sandbox.add_nodes(nodes)
    await cluster.api.create(CONFIG_MAPS, reset_config())
    pods = await cluster.run(labels=labels, **LONG_GRACE)
    await cluster.sandbox.fault_chip(node, 2, **SLOW)
    return pods


async def switched(cluster):
    await cluster.until(
        lambda: any("-hot-" in name for name in cluster.pods()) and "worker-0" not in cluster.pods()
    )
    await cluster.until(
        lambda: cluster.gang()["incidents"] and "runningAt" in cluster.gang()["incidents"][0]
    )
    pods = await cluster.running(attempt=0)
    spare = list(pods.values())[1]
    await cluster.until(
        lambda: (
            cluster.table().get("server_list", [{}])[-1].get("container_ip")
            == spare["status"]["podIP"]
        )
    )
    assert cluster.nodes() == ["npu-0", "npu-2"]
    return pods


@pytest.mark.parametrize("nodes", [2, 3], ids=["no spare", "a spare"])
async def test_ignore_stays_and_also_lands_on_sub_health(cluster, sandbox, nodes):
    ignore = FORCE | {"subHealthyStrategy": "ignore"}
    await slowed(cluster, nodes, ignore)
    await cluster.submit("witness", pods=nodes - 1, labels=ignore)
    await cluster.says("Scheduled", "busy", "witness")
    assert {attempt_of(pod) for pod in cluster.pods().values()} == {0}
    await sandbox.kubectl("delete", "acjob", "train", "--wait=false")
    await cluster.run("next", pods=1, labels=ignore)
    await cluster.running("witness")
    assert "npu-1" in cluster.nodes("next") + cluster.nodes("witness")


@pytest.mark.parametrize("spare", [True, False], ids=["a spare", "no spare"])
@pytest.mark.parametrize(
    ("labels", "grace", "signals"),
    [
        (FORCE | {"subHealthyStrategy": "graceExit"}, 360, [1, 0]),
        (GRACE | {"subHealthyStrategy": "forceExit"}, 1, []),
    ],
    ids=["graceExit", "forceExit"],
)
async def test_the_exits(cluster, sandbox, labels, grace, signals, spare):
    await slowed(cluster, 2 + spare, labels)
    if not spare:
        await cluster.says("Scheduled", "npu-1 Ascend910-2 [code 80CD8008, SubHealthFault]")
        await sandbox.add_nodes(1)
    await cluster.running(attempt=1)
    assert cluster.nodes() == ["npu-0", "npu-2"]
    assert first_graces(cluster) == {grace}
    assert [each["GracefulExit"] for each in resets(cluster)[1:]] == signals


async def test_the_default_leaves_only_when_it_would_fit(cluster, sandbox):
    await slowed(cluster, 2, FORCE)
    await cluster.says("HardwareHealthy", "would not fit elsewhere")
    await sandbox.add_nodes(1)
    await cluster.running(attempt=1)


@pytest.mark.parametrize("spare", [True, False], ids=["a spare", "no spare"])
async def test_hot_switch(cluster, sandbox, spare):
    before = await slowed(cluster, 2 + spare, FORCE | {"subHealthyStrategy": "hotSwitch"})
    if not spare:
        await cluster.says("HardwareHealthy", "There is no spare node")
        await sandbox.add_nodes(1)
    after = await switched(cluster)
    assert after["master-0"]["metadata"]["uid"] == before["master-0"]["metadata"]["uid"]
    await cluster.until(lambda: resets(cluster)[-1].get("RetryTime") == 1)
    await cluster.says("Restarted", "Attempt 0 switches rank 1")


async def test_hot_switch_of_rank_0(cluster):
    await slowed(cluster, 3, FORCE | {"subHealthyStrategy": "hotSwitch"}, "npu-0")
    await cluster.running(attempt=1)
    assert (cluster.nodes(), first_graces(cluster)) == (["npu-2", "npu-1"], {360})


DRIVEN = FORCE | {"subHealthyStrategy": "hotSwitch", "process-recover-enable": "on"}


async def test_hot_switch_by_clusterd(cluster, sandbox):
    await sandbox.start_clusterd()
    await slowed(cluster, 3, DRIVEN)
    spare = list(await switched(cluster))[1]
    handshake = {"podType", "backupSourcePodName", "inHotSwitchFlow"}
    await cluster.until(
        lambda: not handshake & cluster.pods()[spare]["metadata"]["annotations"].keys()
    )
    old = [each.raw for each in cluster.history if each.raw["metadata"]["name"] == "train-worker-0"]
    assert (
        old[-1]["metadata"]["annotations"].items()
        >= {
            "inHotSwitchFlow": "true",
            "backupNewPodName": f"train-{spare}",
            "needVolcanoOpe": "delete",
        }.items()
    )


async def test_hot_switch_by_clusterd_with_no_spare(cluster, sandbox):
    await sandbox.start_clusterd(hot_switch_seconds=2)
    before = await slowed(cluster, 2, DRIVEN)
    await cluster.until(lambda: len(cluster.pods()) == 3)
    await cluster.until(lambda: list(cluster.pods()) == list(before))
    await cluster.running(attempt=0)
    assert not condition(cluster.job(), "Restarted")
