"""What an Ascend 950 node says of itself and writes on its pods, with no cluster."""

import json

import pytest

from piton_sandbox import SandboxError, reports
from piton_sandbox.api import Json
from piton_sandbox.faults import ChipFault
from piton_sandbox.hardware import KINDS, check_form
from piton_sandbox.machine import Machine
from piton_sandbox.node_objects import inventory, new_node
from piton_sandbox.pod import ASCEND_REAL, Pod, Stage
from piton_sandbox.write_back import NPU_CONFIGURATION, annotations_owed

NPU = "huawei.com/npu"


def machine(kind: str = "atlas-950", index: int = 1) -> Machine:
    server = Machine("n", KINDS[kind], 0, {})
    if kind in ("atlas-950", "atlas-850-super-pod"):
        server.super_pod, server.server_index = 5, index
    return server


def elements(entry: Json) -> list[Json]:
    return [element for level in entry["levelList"] for element in level["info"].values()]


# Kind -> cardType, rackID, addresses by level, and a chip's bytes in a rank table
FORMS = {
    "atlas-350-8": ("300I-Atlas350", None, {3: 1}, 240),
    "atlas-350-16": ("300I-Atlas350", None, {3: 1}, 240),
    "atlas-350-mesh-8": ("300I-Atlas350-4p", None, {0: 3, 3: 1}, 620),
    "atlas-350-mesh-16": ("300I-Atlas350-4p", None, {0: 3, 3: 1}, 620),
    "atlas-850": (None, None, {0: 7, 2: 1, 3: 1}, 990),
    "atlas-850-super-pod": (None, None, {0: 7, 1: 1, 2: 1, 3: 1}, 1215),
    "atlas-950": (None, "0", {0: 7, 1: 2, 3: 1}, 1300),
}


@pytest.mark.parametrize("kind", FORMS)
def test_a_node_shows_its_form(kind: str) -> None:
    card, rack, addresses, size = FORMS[kind]
    metadata = new_node(machine(kind), {})["metadata"]
    annotations = metadata["annotations"]
    assert (annotations.get("cardType"), annotations.get("rackID")) == (card, rack)
    assert "accelerator-type" not in metadata["labels"]
    assert metadata["labels"]["node.kubernetes.io/npu.chip.name"].startswith("Ascend950")
    chips = json.loads(annotations["baseDeviceInfos"])
    assert sorted(entry["DeviceID"] for entry in chips.values()) == list(range(KINDS[kind].chips))
    for name, entry in chips.items():
        assert name != f"npu-{entry['DeviceID']}"
        assert entry["IP"] == ""
        assert {e["net_layer"]: len(e["rank_addr_list"]) for e in elements(entry)} == addresses
    # A table has level 2 or level 3, never both.
    levels = [element for element in elements(chips["npu-9"]) if element["net_layer"] != 2]
    rank = {"rank_id": 100, "local_id": 9, "device_id": 9, "level_list": levels}
    assert len(reports.go_json(rank)) == pytest.approx(size, rel=0.05)


@pytest.mark.parametrize(("index", "rack", "first"), [(0, 0, 0), (7, 0, 56), (9, 1, 8)])
def test_a_rack_numbers_its_chips_through(index: int, rack: int, first: int) -> None:
    server = machine(index=index)
    chips = json.loads(inventory(server))
    assert [chips[f"npu-{first + n}"]["DeviceID"] for n in range(8)] == list(range(8))
    instances = [element["net_instance_id"] for element in elements(chips[f"npu-{first}"])]
    assert instances == [f"5_{index}", "5", "CLUSTER1"]
    report = json.loads(reports.device_info(server, 0)["DeviceInfoCfg"])
    assert list(report.items())[-1] == ("RackID", rack)


def test_the_report_of_a_server() -> None:
    server = machine("atlas-850")
    server.chip_faults = [ChipFault(9, False, "020001002", "SeparateNPU", 0, resets_ring=True)]
    data = reports.device_info(server, 0)
    report = json.loads(data["DeviceInfoCfg"])
    lists = report["DeviceInfo"]["DeviceList"]
    assert lists[NPU] == "npu-10,npu-11,npu-12,npu-13,npu-14,npu-15,npu-8"
    assert lists[f"{NPU}-Unhealthy"] == lists[f"{NPU}-Recovering"] == "npu-9"
    assert "RackID" not in report
    assert json.loads(data["SwitchInfoCfg"])["FaultCode"] is None


# Kind, the chip mounted, whether the pod has the variable -> AscendReal, the configured chip
WRITTEN_BACK = {
    "a logic id is taken for a physical one": ("atlas-950", 9, False, "npu-1", "9"),
    "a second translation fails": ("atlas-950", 9, True, "npu-9", None),
    "a second translation finds another chip": ("atlas-350-16", 9, True, "npu-9", "1"),
    "the variable hides a swap": ("atlas-950", 12, True, "npu-9", None),
}


@pytest.mark.parametrize(
    ("kind", "chip", "downward", "real", "configured"), WRITTEN_BACK.values(), ids=WRITTEN_BACK
)
def test_the_write_back_is_wrong(
    kind: str, chip: int, downward: bool, real: str, configured: str | None
) -> None:
    source = {"fieldRef": {"fieldPath": f"metadata.annotations['{NPU}']"}}
    env = [{"name": "ASCEND_VISIBLE_DEVICES", "valueFrom": source}] if downward else []
    metadata = {"namespace": "a", "name": "b", "uid": "c", "annotations": {NPU: "npu-1"}}
    manifest = {"metadata": metadata, "spec": {"containers": [{"env": env}]}}
    pod = Pod(manifest, Stage.RUNNING, mounted_chips=[chip], traceable=True)
    owed = annotations_owed(pod, machine(kind))
    [device] = json.loads(owed.get(NPU_CONFIGURATION, "{}")).get("devices", [{}])
    assert (owed[ASCEND_REAL], device.get("device_id")) == (real, configured)
    pod.annotations.update(owed)
    assert not annotations_owed(pod, machine(kind))


@pytest.mark.parametrize(("real", "used"), [("npu-9", {9}), ("npu-1", set()), ("", set())])
def test_a_chip_is_in_use_only_by_its_physical_name(real: str, used: set[int]) -> None:
    server = machine()
    manifest = {"metadata": {"annotations": {ASCEND_REAL: real}}}
    server.pods["a"] = Pod(manifest, Stage.RUNNING, mounted_chips=[9])
    assert server.chips_in_use() == used


@pytest.mark.parametrize(
    ("kind", "rack", "words"),
    [
        ("atlas-850", None, "no super pod"),
        ("atlas-850-super-pod", 0, "no rack"),
        ("atlas-950", -1, "0 to 127"),
    ],
)
def test_a_place_that_the_form_lacks_is_refused(kind: str, rack: int | None, words: str) -> None:
    with pytest.raises(SandboxError, match=words):
        check_form(KINDS[kind], in_super_pod=True, rack=rack)
