"""ClusterD through a real API server. The tests play the operator."""

import json
from collections.abc import AsyncIterator

import pytest

from piton_sandbox import ApiError, Sandbox, SandboxError, Timing, reports
from piton_sandbox.api import Json
from tests.support.waiting import until

CHIPS = "huawei.com/Ascend910"
PODS = "/api/v1/namespaces/default/pods"
MAPS = "/api/v1/namespaces/default/configmaps"
GROUPS = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups"
DEVICES = "/api/v1/namespaces/kube-system/configmaps/mindx-dl-deviceinfo-npu-0"
AGGREGATE = "/api/v1/namespaces/mindx-dl/configmaps/cluster-info-"
SERVICE = "/api/v1/namespaces/mindx-dl/services/clusterd-grpc-svc"


@pytest.fixture(scope="module")
async def cluster() -> AsyncIterator[Sandbox]:
    async with Sandbox(timing=Timing(clusterd_seconds=0.02, report_seconds=0.05)) as sandbox:
        yield sandbox


@pytest.fixture
async def sb(cluster: Sandbox, caplog: pytest.LogCaptureFixture) -> AsyncIterator[Sandbox]:
    await cluster.add_nodes(3)
    yield cluster
    await cluster.stop_clusterd(delete=True)
    await cluster.remove_nodes()
    assert not [record for record in caplog.get_records("call") if record.name == "piton_sandbox"]


def entries(aggregate: Json) -> Json:
    text = aggregate["data"][aggregate["metadata"]["name"]]
    return {name[-5:]: entry for name, entry in json.loads(text or "{}").items()}


def unhealthy(aggregate: Json, node: str = "npu-0") -> str:
    return entries(aggregate)[node]["DeviceList"][f"{CHIPS}-Unhealthy"]


def notes(pod: Json) -> dict[str, str]:
    return pod["metadata"]["annotations"]


async def test_shards_follow_the_fleet_across_restarts(sb: Sandbox) -> None:
    await sb.start_clusterd(nodes_per_shard=2)
    assert len(entries(await sb.api.get(f"{AGGREGATE}device-1"))) == 1
    await sb.stop_clusterd()
    dealt = [await sb.api.get(f"{AGGREGATE}device-{shard}") for shard in (0, 1)]
    await sb.fault_chip("npu-0", 3)
    await sb.api.get(SERVICE)
    with pytest.raises(SandboxError, match="needs ClusterD"):
        await sb.public_fault("npu-0", 1)
    assert [await sb.api.get(f"{AGGREGATE}device-{shard}") for shard in (0, 1)] == dealt

    await sb.start_clusterd()
    assert unhealthy(await sb.api.get(f"{AGGREGATE}device-0")) == "Ascend910-3"
    assert (await sb.api.get(f"{AGGREGATE}device-1"))["data"] == {"cluster-info-device-1": ""}
    await sb.stop_clusterd(delete=True)
    for path in (SERVICE, f"{AGGREGATE}device-1", f"{AGGREGATE}node-cm"):
        with pytest.raises(ApiError, match="404"):
            await sb.api.get(path)


async def test_every_kind_of_fault_arrives_and_heals(sb: Sandbox) -> None:
    await sb.start_clusterd()
    sb.hide_faults("npu-0")
    await sb.fault_chip("npu-0", 3)
    await sb.fault_switch("npu-0", level="PreSeparate")
    await sb.fault_node("npu-0")
    switch = entries(await until(sb, f"{AGGREGATE}switch-0", entries))["npu-0"]
    assert (switch["FaultLevel"], switch["NodeStatus"]) == ("PreSeparate", "UnHealthy")
    await until(sb, f"{AGGREGATE}node-cm", entries)
    await sb.public_fault("npu-0", 1)
    assert unhealthy(await sb.api.get(f"{AGGREGATE}device-0")) == "Ascend910-1"
    assert "PublicFault" not in str(await sb.api.get(DEVICES))
    sb.show_faults("npu-0")
    await until(sb, f"{AGGREGATE}device-0", lambda a: unhealthy(a) == "Ascend910-1,Ascend910-3")

    await sb.heal("npu-0")
    await until(sb, f"{AGGREGATE}device-0", lambda a: not unhealthy(a))
    await until(sb, f"{AGGREGATE}node-cm", lambda a: not entries(a))
    await until(sb, f"{AGGREGATE}switch-0", lambda a: not entries(a)["npu-0"]["FaultLevel"])


async def test_a_wrong_check_code_is_discarded(sb: Sandbox) -> None:
    await sb.start_clusterd()
    sb.freeze_reports("npu-0")
    report = (await sb.api.get(DEVICES))["data"]["DeviceInfoCfg"]
    forged = report.replace('-Unhealthy":""', '-Unhealthy":"Ascend910-5"')
    await sb.api.patch(DEVICES, {"data": {"DeviceInfoCfg": forged}})
    await sb.fault_chip("npu-1", 0)
    later = await until(sb, f"{AGGREGATE}device-0", lambda a: unhealthy(a, "npu-1"))
    assert unhealthy(later) == ""


async def test_a_heartbeat_is_not_passed_on(sb: Sandbox) -> None:
    await sb.start_clusterd()
    before = entries(await sb.api.get(f"{AGGREGATE}device-0"))["npu-0"]
    sb.freeze_reports("npu-0")
    report = json.loads((await sb.api.get(DEVICES))["data"]["DeviceInfoCfg"])
    report["DeviceInfo"]["UpdateTime"] += 300
    report["CheckCode"] = reports.check_code(report["DeviceInfo"])
    await sb.api.patch(DEVICES, {"data": {"DeviceInfoCfg": reports.go_json(report)}})
    await sb.fault_chip("npu-1", 0)
    later = await until(sb, f"{AGGREGATE}device-0", lambda a: unhealthy(a, "npu-1"))
    assert entries(later)["npu-0"] == before


async def test_each_round_deals_the_nodes_afresh(sb: Sandbox) -> None:
    await sb.start_clusterd(nodes_per_shard=2)
    alone = set()
    # Forty like deals have a chance of one in 10**18.
    for number in range(40):
        await sb.public_fault("npu-0", 0, code=f"{220001000 + number}")
        alone |= entries(await sb.api.get(f"{AGGREGATE}device-1")).keys()
        if len(alone) > 1:
            break
    assert len(alone) > 1


async def test_deleting_its_name_releases_a_separated_chip(sb: Sandbox) -> None:
    for chip in (1, 2):
        await sb.fault_chip("npu-0", chip, level="ManuallySeparateNPU")
    await sb.api.patch(DEVICES, {"data": {"ManuallySeparateNPU": "Ascend910-2"}})
    await until(sb, DEVICES, lambda r: '-Unhealthy":"Ascend910-2"' in r["data"]["DeviceInfoCfg"])


async def add_pod(sb: Sandbox, owner: Json, name: str, node: str, annotations: Json) -> str:
    metadata = {"name": name, "ownerReferences": [owner], "annotations": annotations}
    spec = {"nodeName": node, "containers": [{"name": "main", "image": "none"}]}
    await sb.api.create(PODS, {"metadata": metadata, "spec": spec})
    return f"{PODS}/{name}"


async def begin_switch(sb: Sandbox, job: str, backup_node: str) -> tuple[str, str]:
    """Slow down rank 1 of a new job, and answer ClusterD with a backup pod."""
    uid = (await sb.api.create(MAPS, {"metadata": {"name": job}}))["metadata"]["uid"]
    owner = {"apiVersion": "v1", "kind": "ConfigMap", "name": job, "uid": uid, "controller": True}
    labels = {
        "framework": "pytorch",
        "subHealthyStrategy": "hotSwitch",
        "process-recover-enable": "on",
    }
    group = {
        "apiVersion": "scheduling.volcano.sh/v1beta1",
        "kind": "PodGroup",
        "metadata": {"name": job, "labels": labels, "ownerReferences": [owner]},
        "spec": {"minMember": 2},
    }
    await sb.api.create(GROUPS, group)
    await add_pod(sb, owner, f"{job}-0", "npu-0", {"hccl/rankIndex": "0"})
    ranked = {"hccl/rankIndex": "1", "huawei.com/AscendReal": "Ascend910-4"}
    old = await add_pod(sb, owner, f"{job}-1", "npu-1", ranked)
    await sb.fault_chip("npu-1", 4, level="SubHealthFault")
    asked = await until(sb, old, lambda pod: notes(pod).get("needOperatorOpe") == "create")
    assert notes(asked)["inHotSwitchFlow"] == "true"
    marks = {"inHotSwitchFlow": "true", "podType": "backup", "backupSourcePodName": f"{job}-1"}
    return old, await add_pod(sb, owner, f"{job}-1-hot-0001", backup_node, marks)


async def test_hot_switch(sb: Sandbox) -> None:
    await sb.start_clusterd()
    old, backup = await begin_switch(sb, "moves", "npu-2")
    retired = await until(sb, old, lambda pod: "labels" in pod["metadata"])
    assert retired["metadata"]["labels"] == {"fault-type": "SubHealth"}
    assert notes(retired)["needVolcanoOpe"] == "delete"
    assert "inHotSwitchFlow" in notes(await sb.api.get(backup))
    await sb.api.delete(old)
    await until(sb, backup, lambda pod: "inHotSwitchFlow" not in notes(pod))


async def test_a_late_backup_cancels_the_switch_for_good(sb: Sandbox) -> None:
    await sb.start_clusterd(hot_switch_seconds=1)
    old, backup = await begin_switch(sb, "stays", "no-such-node")
    await until(sb, backup, lambda pod: notes(pod).get("needOperatorOpe") == "delete")
    await sb.api.delete(backup, {"gracePeriodSeconds": 0})
    # Two more rounds, the first of which would have asked again.
    for chip in (0, 1):
        await sb.fault_chip("npu-2", chip)
        await until(sb, f"{AGGREGATE}device-0", lambda a, c=chip: f"-{c}" in unhealthy(a, "npu-2"))
    assert notes(await sb.api.get(old)).keys() == {"hccl/rankIndex", "huawei.com/AscendReal"}
