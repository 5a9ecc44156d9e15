"""What each kind of node says of itself and of its place, with no cluster."""

import json

import pytest

from piton_sandbox import SandboxError, aggregates, reports
from piton_sandbox.faults import ChipFault
from piton_sandbox.hardware import KINDS
from piton_sandbox.machine import Machine
from piton_sandbox.node_objects import new_node
from piton_sandbox.pod import ASCEND_REAL, Pod, Stage
from piton_sandbox.slices import MODELS, cut
from piton_sandbox.topology import Positions, check_place, consecutive_runs, tor_info
from piton_sandbox.write_back import CONFIGURATION, annotations_owed


def machine(kind: str, serial: int = 0, slicing: str | None = None) -> Machine:
    return Machine("n", KINDS[kind], serial, {}, slicing=slicing)


# Kind, slices -> what is offered, some labels
NODES = [
    ("half", None, {"Ascend910": "4"}, {"accelerator-type": "half"}),
    ("card-910b-2", None, {"Ascend910": "2"}, {"host-arch": "huawei-arm"}),
    ("module-910b-16", None, {"Ascend910": "16"}, {"host-arch": "huawei-x86"}),
    ("310", None, {"Ascend310": "16"}, {"accelerator-type": None}),
    ("310p", None, {"Ascend310P": "8"}, {"infer-card-type": None}),
    ("310p-duo", None, {"Ascend310P": "8"}, {"infer-card-type": "card-300i-duo"}),
    ("310p", "dynamic", {"npu-core": "64"}, {"accelerator": "huawei-Ascend310P"}),
    ("module-910b-8", "dynamic", {"npu-core": "160"}, {"servertype": "Ascend910B-20"}),
    ("310p", "2c", {"Ascend310P": "7", "Ascend310P-2c": "3"}, {}),
    ("310p", "2c.1cpu", {"Ascend310P": "7", "Ascend310P-2c.1cpu": "4"}, {}),
]


@pytest.mark.parametrize(("kind", "slicing", "offered", "labels"), NODES)
def test_nodes(
    kind: str, slicing: str | None, offered: dict[str, str], labels: dict[str, str | None]
) -> None:
    node = new_node(machine(kind, slicing=slicing), {})
    capacity = node["status"]["capacity"]
    assert {key.split("/")[1]: n for key, n in capacity.items() if "/" in key} == offered
    assert {key: node["metadata"]["labels"].get(key) for key in labels} == labels


def test_super_device_ids_match_those_of_a_real_server() -> None:
    server = machine("module-a3-16-super-pod")
    server.server_index = 27
    ids = [server.super_device_id(chip) for chip in (0, 1, 2, 15)]
    assert ids == [113246208, 113311745, 113508354, 115146767]


def test_a_broken_cut_chip_is_reported_whole_and_never_free() -> None:
    server, chips = machine("310p", slicing="2c"), "huawei.com/Ascend310P"
    server.chip_faults = [ChipFault(7, False, "A1", "SeparateNPU", 0)]
    lists = reports.device_list(server)
    assert list(lists) == [chips + key for key in ("", "-Fault", "-Unhealthy")]
    assert lists[f"{chips}-Unhealthy"] == "Ascend310P-7"
    named = [entry["npu_name"] for entry in json.loads(lists[f"{chips}-Fault"])]
    assert named == [f"Ascend310P-2c-{number}-7" for number in (100, 101, 102)]
    assert server.allocatable() == {chips: "7", f"{chips}-2c": "0"}
    hidden = aggregates.device_list(
        lists, server.kind, in_use=set(), hidden=True, cut={"Ascend310P-7"}
    )
    assert hidden[chips] == lists[chips]


# Kind, slices -> whether the pod gets AscendReal, and the address in its configuration
WRITTEN_BACK = [
    ("310", None, True, None),
    ("310p", None, True, None),
    ("310p", "dynamic", True, None),
    ("310p", "2c", False, None),
    ("310p-duo", None, True, "172.16.0.8"),
    ("310p-duo", "2c", False, None),
    ("module-910b-8", "dynamic", True, "172.16.0.8"),
    ("module-910b-8", "5c.1cpu.16g", False, "127.0.0.1"),
]


@pytest.mark.parametrize(("kind", "slicing", "named", "address"), WRITTEN_BACK)
def test_what_the_plugin_writes_on_a_pod(
    kind: str, slicing: str | None, named: bool, address: str | None
) -> None:
    server = machine(kind, slicing=slicing)
    manifest = {"metadata": {"namespace": "a", "name": "b", "uid": "c", "annotations": {}}}
    pod = Pod(manifest, Stage.RUNNING, mounted_chips=[7], traceable=True)
    pod.slices = server.static_slices[:1]
    if slicing == "dynamic":
        pod.slices = [cut(server.kind, 7, MODELS[server.kind.chip_model].templates[0].name, [])]
    owed = annotations_owed(pod, server)
    devices = json.loads(owed.get(CONFIGURATION, "{}")).get("devices", [{}])
    assert (ASCEND_REAL in owed, devices[0].get("device_ip")) == (named, address)
    manifest["metadata"]["annotations"] |= owed
    assert not annotations_owed(pod, server)


def test_a_gap_under_a_switch_is_counted_and_then_filled() -> None:
    switches, nodes = Positions[str](), [machine("half", serial) for serial in range(4)]
    assert [switches.take("10.9.0.1", node) for node in nodes[:3]] == [0, 1, 2]
    switches.release(nodes[1])
    info = tor_info(switches.occupants)
    assert info["tor_count"] == 3
    assert [each["slice_id"] for each in info["server_list"][0]["server"]] == [0, 2]
    assert switches.take("10.9.0.1", nodes[3]) == 1


def test_consecutive_nodes_share_a_place() -> None:
    assert list(consecutive_runs(5, None, None)) == [(5, None, None)]
    assert list(consecutive_runs(5, 3, 2)) == [
        (2, 0, "10.9.0.1"),
        (1, 0, "10.9.0.2"),
        (1, 1, "10.9.0.2"),
        (1, 1, "10.9.0.3"),
    ]


@pytest.mark.parametrize(("super_pod", "switch", "words"), [(-1, None, "-1"), (0, "tor", "tor")])
def test_a_bad_place_is_refused(super_pod: int, switch: str | None, words: str) -> None:
    with pytest.raises(SandboxError, match=words):
        check_place(super_pod, switch)


@pytest.mark.parametrize(("kind", "want"), [("module-a3-16", "Healthy"), ("module", None)])
def test_only_a3_starts_with_a_switch_report(kind: str, want: str | None) -> None:
    report = reports.device_info(machine(kind), 0).get("SwitchInfoCfg", "{}")
    assert json.loads(report).get("NodeStatus") == want
