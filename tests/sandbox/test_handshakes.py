"""Ascend 950 and soft-shared nodes, through a real API server."""

import json
from collections.abc import AsyncIterator

import pytest

from piton_sandbox import Sandbox, SandboxError
from piton_sandbox.api import Json
from piton_sandbox.device_plugin import CONSUMED, PREDICATE_TIME
from piton_sandbox.pod import ASCEND_REAL
from piton_sandbox.soft_sharing import CORE_QUOTA, MEMORY_QUOTA, POLICY
from piton_sandbox.write_back import KUBELET_DEVICES, NPU_CONFIGURATION
from tests.support.waiting import until

PODS = "/api/v1/namespaces/default/pods"
AGGREGATE = "cluster-info-device-0"
NPU = "huawei.com/npu"
CHIPS = "huawei.com/Ascend910"


@pytest.fixture(scope="module")
async def cluster() -> AsyncIterator[Sandbox]:
    async with Sandbox(processes=True) as sandbox:
        yield sandbox


@pytest.fixture
async def sb(cluster: Sandbox, caplog: pytest.LogCaptureFixture) -> AsyncIterator[Sandbox]:
    yield cluster
    await cluster.stop_clusterd(delete=True)
    await cluster.remove_nodes()
    assert not [record for record in caplog.get_records("call") if record.name == "piton_sandbox"]


async def bind(
    sb: Sandbox, name: str, limits: Json, annotations: Json, node: str = "npu-0", **more: object
) -> None:
    container = {"name": "main", "image": "none", "resources": {"limits": limits}} | more
    metadata = {"name": name, "annotations": {PREDICATE_TIME: "1"} | annotations}
    spec = {"nodeName": node, "restartPolicy": "Never", "containers": [container]}
    await sb.api.create(PODS, {"metadata": metadata, "spec": spec})


async def share(sb: Sandbox, name: str, percent: int, chip: str, time: str = "1") -> None:
    resource = f"huawei.com/{chip.split('-')[0]}"
    quotas = {CORE_QUOTA: str(percent), MEMORY_QUOTA: "1024", POLICY: "elastic"}
    await bind(sb, name, {resource: percent}, quotas | {resource: chip, PREDICATE_TIME: time})


async def written_back(sb: Sandbox, name: str) -> Json:
    pod = await until(sb, f"{PODS}/{name}", lambda p: ASCEND_REAL in p["metadata"]["annotations"])
    return pod["metadata"]["annotations"]


async def status(sb: Sandbox, name: str, phase: str) -> Json:
    return (await until(sb, f"{PODS}/{name}", lambda p: p["status"]["phase"] == phase))["status"]


async def test_racks_fill_in_turn_and_repeat_between_super_pods(sb: Sandbox) -> None:
    await sb.add_nodes(9, "atlas-950")
    await sb.add_nodes(2, "atlas-950", super_pod=5, rack=1)
    await sb.add_nodes(1, "atlas-850-super-pod", super_pod=6)
    with pytest.raises(SandboxError, match="room for 6 more nodes, not 7"):
        await sb.add_nodes(7, "atlas-950", super_pod=5, rack=1)
    await sb.fault_chip("npu-10", 9)
    await sb.fault_chip("npu-10", 10, network=True)
    await sb.start_clusterd()
    await sb.public_fault("npu-10", 15)
    aggregate = await sb.api.get(f"/api/v1/namespaces/mindx-dl/configmaps/{AGGREGATE}")
    by_name = json.loads(aggregate["data"][AGGREGATE])
    entries = [by_name[f"mindx-dl-deviceinfo-npu-{number}"] for number in (7, 8, 10, 11)]
    assert [(e["SuperPodID"], e["RackID"]) for e in entries] == [(0, 0), (0, 1), (5, 1), (6, 0)]
    lists = entries[2]["DeviceList"]
    assert lists[f"{NPU}-Unhealthy"] == "npu-15,npu-9"
    assert lists[f"{NPU}-NetworkUnhealthy"] == "npu-10"
    assert (await sb.api.get("/api/v1/nodes/npu-10"))["status"]["allocatable"][NPU] == "7"


async def test_allocate_takes_logic_ids(sb: Sandbox) -> None:
    await sb.add_nodes(2, "atlas-950", rack=3)
    await bind(sb, "a", {NPU: 2}, {NPU: "npu-1,npu-2"}, "npu-1")
    written = await written_back(sb, "a")
    assert sb.mounted_chips("default", "a") == [9, 10]
    assert sb.allocated_env("default", "a") == {
        "ASCEND_VISIBLE_DEVICES": "1,2",
        "HCCL_TOPO_FILE_PATH": "/usr/local/Ascend/driver/topo/950/atlas_950_1.json",
    }
    configuration = json.loads(written[NPU_CONFIGURATION])
    assert (configuration["rack_id"], configuration["server_index"]) == (3, "25")
    assert [device["device_id"] for device in configuration["devices"]] == ["9", "10"]
    await bind(sb, "b", {NPU: 1}, {NPU: "npu-11"}, "npu-1")
    assert "unknown device in npu-11" in (await status(sb, "b", "Failed"))["message"]


async def test_a_process_on_a_whole_node_sees_logic_ids(sb: Sandbox) -> None:
    await sb.add_nodes(1, "atlas-850")
    command = ["sh", "-c", "echo $ASCEND_VISIBLE_DEVICES $HCCL_TOPO_FILE_PATH"]
    await bind(sb, "whole", {NPU: 8}, {}, command=command)
    await status(sb, "whole", "Succeeded")
    ids, topology = sb.pod_log("default", "whole").split()
    assert sorted(ids.split(",")) == list("01234567")
    assert topology.endswith("atlas_850_1.json")


@pytest.mark.parametrize(("percent", "chips"), [(50, [1, 0]), (40, [0, 1])])
async def test_only_equal_quotas_are_swapped(sb: Sandbox, percent: int, chips: list[int]) -> None:
    await sb.add_nodes(1, slices="soft")
    with sb.hold_kubelets():
        await share(sb, "a", 50, "Ascend910-0", time="2")
        await share(sb, "b", percent, "Ascend910-1")
    for name, chip in zip("ab", chips, strict=True):
        written = await written_back(sb, name)
        assert (written[ASCEND_REAL], written[PREDICATE_TIME]) == (f"Ascend910-{chip}", CONSUMED)
        assert sb.allocated_env("default", name) == {"ASCEND_VISIBLE_DEVICES": str(chip)}


async def test_a_shared_node_has_no_whole_chips_and_no_shortcut(sb: Sandbox) -> None:
    await sb.add_nodes(1, slices="soft")
    await share(sb, "eight", 8, "Ascend910-3")
    assert len((await written_back(sb, "eight"))[KUBELET_DEVICES].split(",")) == 8
    assert sb.mounted_chips("default", "eight") == [3]
    await bind(sb, "whole", {CHIPS: 1}, {CHIPS: "Ascend910-0"})
    assert (await status(sb, "whole", "Failed"))["reason"] == "UnexpectedAdmissionError"


async def test_a_pod_on_a_broken_chip_keeps_the_ids_of_a_healthy_one(sb: Sandbox) -> None:
    await sb.add_nodes(1, "card-910b-2", slices="soft")
    await share(sb, "a", 60, "Ascend910-0")
    await written_back(sb, "a")
    await sb.fault_chip("npu-0", 0)
    assert (await sb.api.get("/api/v1/nodes/npu-0"))["status"]["allocatable"][CHIPS] == "100"
    await share(sb, "b", 50, "Ascend910-1")
    assert "Requested: 50, Available: 40" in (await status(sb, "b", "Failed"))["message"]


async def test_a_shared_atlas_350_writes_back_the_logic_id(sb: Sandbox) -> None:
    await sb.add_nodes(1, "atlas-350-8", slices="soft")
    await share(sb, "a", 100, "npu-1")
    assert (await written_back(sb, "a"))[ASCEND_REAL] == "npu-1"
    assert sb.mounted_chips("default", "a") == [9]
