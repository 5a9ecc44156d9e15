"""What a soft-shared node offers and lists, with no cluster."""

import json

import pytest

from piton_sandbox import reports
from piton_sandbox.hardware import KINDS
from piton_sandbox.machine import Machine
from piton_sandbox.node_objects import new_node
from piton_sandbox.pod import ASCEND_REAL, Pod, Stage
from piton_sandbox.slices import checked_slicing
from piton_sandbox.soft_sharing import CORE_QUOTA, ENABLE_LABEL, MEMORY_QUOTA, POLICY


def machine(kind: str = "module-910b-8") -> Machine:
    return Machine("n", KINDS[kind], 0, {}, slicing=checked_slicing(KINDS[kind], "soft"))


@pytest.mark.parametrize(
    ("kind", "chips"), [("module-910b-8", 8), ("module-a3-16", 16), ("atlas-350-8", 8)]
)
def test_a_hundred_units_are_a_chip(kind: str, chips: int) -> None:
    node = new_node(machine(kind), {})
    assert node["status"]["capacity"][KINDS[kind].resource] == str(100 * chips)
    assert node["metadata"]["labels"][ENABLE_LABEL] == "true"
    assert len(json.loads(node["metadata"]["annotations"]["baseDeviceInfos"])) == chips


# The quotas and policy of the pods on chip 0 -> whether it is listed
LISTED = {
    "unused": ([], True),
    "room for both": ([("50", "1", "elastic"), ("49", "65534", "elastic")], True),
    "no cores left": ([("50", "1", "elastic"), ("50", "1", "elastic")], False),
    "no memory left": ([("1", "65536", "best-effort")], False),
    "a quota with a unit is not counted": ([("100", "1Gi", "elastic")], True),
    "an unknown policy is not counted": ([("100", "1", "fair")], True),
}


@pytest.mark.parametrize(("pods", "listed"), LISTED.values(), ids=LISTED)
def test_a_chip_is_listed_while_it_has_room(pods: list[tuple[str, ...]], listed: bool) -> None:
    server = machine()
    for number, values in enumerate(pods):
        annotations = dict(zip((CORE_QUOTA, MEMORY_QUOTA, POLICY), values, strict=True))
        manifest = {"metadata": {"annotations": annotations | {ASCEND_REAL: "Ascend910-0"}}}
        server.pods[str(number)] = Pod(manifest, Stage.RUNNING)
    assert ("Ascend910-0" in reports.device_list(server)[server.kind.resource]) == listed
