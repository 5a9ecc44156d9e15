"""Other kinds, slices and topology, through a real API server."""

import asyncio
import json
from collections.abc import AsyncIterator
from contextlib import aclosing

import pytest

from piton_sandbox import ApiError, Sandbox, SandboxError
from piton_sandbox.api import Json
from piton_sandbox.device_plugin import CONSUMED
from piton_sandbox.pod import ASCEND_REAL
from piton_sandbox.slices import CORES
from piton_sandbox.write_back import CONFIGURATION

PODS = "/api/v1/namespaces/default/pods"
SWITCHES = "/api/v1/namespaces/kube-system/configmaps/basic-tor-node-cm"
AGGREGATE = "cluster-info-device-0"


@pytest.fixture(scope="module")
async def cluster() -> AsyncIterator[Sandbox]:
    async with Sandbox() as sandbox:
        yield sandbox


@pytest.fixture
async def sb(cluster: Sandbox, caplog: pytest.LogCaptureFixture) -> AsyncIterator[Sandbox]:
    yield cluster
    await cluster.stop_clusterd(delete=True)
    await cluster.remove_nodes()
    assert not [record for record in caplog.get_records("call") if record.name == "piton_sandbox"]


async def admit(sb: Sandbox, name: str, resource: str, count: int, chosen: str = "") -> Json:
    """Bind a pod to the first node, and return it once the plugin has no more to say."""
    annotations = {resource: chosen, "predicate-time": "1"} if chosen else {}
    container = {"name": "main", "image": "none", "resources": {"limits": {resource: count}}}
    spec = {"nodeName": "npu-0", "containers": [container]}
    await sb.api.create(
        PODS, {"metadata": {"name": name, "annotations": annotations}, "spec": spec}
    )
    events = sb.api.follow(PODS, fieldSelector=f"metadata.name={name}")
    async with asyncio.timeout(20), aclosing(events):
        async for _, pod in events:
            written = pod["metadata"].get("annotations", {})
            awaited = ("Failed",) if chosen else ("Failed", "Running")
            if ASCEND_REAL in written or pod["status"]["phase"] in awaited:
                return written | pod["status"]
    raise AssertionError


async def clusterd_entry(sb: Sandbox, node: str) -> Json:
    await sb.start_clusterd()
    aggregate = await sb.api.get(f"/api/v1/namespaces/mindx-dl/configmaps/{AGGREGATE}")
    return json.loads(aggregate["data"][AGGREGATE])[f"mindx-dl-deviceinfo-{node}"]


async def test_a_310_works_under_its_own_names(sb: Sandbox) -> None:
    chips = "huawei.com/Ascend310"
    await sb.add_nodes(1, "310")
    assert (await admit(sb, "a", chips, 1, "Ascend310-12"))[ASCEND_REAL] == "Ascend310-12"
    await sb.fault_chip("npu-0", 15)
    lists = (await clusterd_entry(sb, "npu-0"))["DeviceList"]
    assert (len(lists[chips].split(",")), lists[f"{chips}-Unhealthy"]) == (14, "Ascend310-15")
    with pytest.raises(SandboxError, match="no network faults"):
        await sb.fault_chip("npu-0", 0, network=True)


async def test_dynamic_slices(sb: Sandbox) -> None:
    await sb.add_nodes(1, "310p", slices="dynamic")
    first = await admit(sb, "a", CORES, 4, "3-vir04")
    assert (first[ASCEND_REAL], first["predicate-time"]) == ("Ascend310P-4c-100-3_0", CONSUMED)
    assert CONFIGURATION not in first
    second = await admit(sb, "b", CORES, 4, "3-vir04")
    assert second["reason"] == "UnexpectedAdmissionError"
    assert "NPUSegmentFailed" in second["message"]
    assert (await admit(sb, "c", CORES, 16, "0,1"))[ASCEND_REAL] == "Ascend310P-0,Ascend310P-1"
    await sb.fault_chip("npu-0", 7)
    assert (await sb.api.get("/api/v1/nodes/npu-0"))["status"]["allocatable"][CORES] == "56"


async def test_static_slices(sb: Sandbox) -> None:
    await sb.add_nodes(1, "310p", slices="2c")
    pods = [await admit(sb, name, "huawei.com/Ascend310P-2c", 1) for name in "abcd"]
    node = await sb.api.get("/api/v1/nodes/npu-0")
    inventory = json.loads(node["metadata"]["annotations"]["baseDeviceInfos"])
    whole = {f"Ascend310P-{chip}" for chip in range(7)}
    assert inventory.keys() - whole == {f"Ascend310P-2c-{number}-7" for number in (100, 101, 102)}
    assert [pod["phase"] for pod in pods] == ["Running", "Running", "Running", "Failed"]
    assert "Available: 0" in pods[3]["message"]


async def test_super_pods(sb: Sandbox) -> None:
    await sb.add_nodes(2, "module-a3-16-super-pod", super_pod=3)
    metadata = (await sb.api.get("/api/v1/nodes/npu-1"))["metadata"]
    assert metadata["labels"]["huawei.com/topotree.superpodid"] == "3"
    assert metadata["annotations"].items() >= {("superPodID", "3"), ("serverIndex", "1")}
    entry = await clusterd_entry(sb, "npu-1")
    assert (entry["SuperPodID"], entry["ServerIndex"]) == (3, 1)
    written = await admit(sb, "a", "huawei.com/Ascend910", 1, "Ascend910-1")
    configuration = json.loads(written[CONFIGURATION])
    assert configuration["super_pod_id"] == 3
    assert configuration["devices"][0]["super_device_id"] == "65537"


async def test_the_switch_map_follows_the_fleet(sb: Sandbox) -> None:
    await sb.add_nodes(2, switch="10.9.0.1")
    await sb.api.patch(SWITCHES, {"data": {"tor_level": "single_layer"}})
    await sb.add_nodes(1, switch="10.9.0.2")
    await sb.remove_nodes("npu-0")
    data = (await sb.api.get(SWITCHES))["data"]
    assert data["tor_level"] == "single_layer"
    assert {
        tor["tor_ip"]: [(each["server_ip"], each["slice_id"]) for each in tor["server"]]
        for tor in json.loads(data["tor_info"])["server_list"]
    } == {"10.9.0.1": [("10.0.0.12", 1)], "10.9.0.2": [("10.0.0.13", 0)]}
    await sb.remove_nodes()
    with pytest.raises(ApiError, match="404"):
        await sb.api.get(SWITCHES)
