"""ClusterD's rewrites and choices, with no cluster."""

import json

import pytest

from piton_sandbox import aggregates, hot_switch, reports
from piton_sandbox.api import Json
from piton_sandbox.faults import ChipFault, SwitchFault
from piton_sandbox.hardware import Kind
from piton_sandbox.machine import Machine

KIND = Kind("two", 2, "", "", "")
CHIPS = KIND.resource


def fault(level: str, *, network: bool = False) -> list[ChipFault]:
    return [ChipFault(0, network, "A1", level, 0)]


# The node's faults of chip 0, what ClusterD knows besides -> free, unhealthy, faults listed
BUSY = {"in_use": {"Ascend910-0"}}
REWRITES = {
    "a fault is copied": (fault("SeparateNPU"), {}, (False, True, 1)),
    "a hidden fault is not": (fault("SeparateNPU"), {"hidden": True}, (True, False, 0)),
    "a hidden busy chip is not free": (
        fault("SeparateNPU"),
        {"hidden": True, **BUSY},
        (False, False, 0),
    ),
    "a public fault is added": ([], {"public": fault("SeparateNPU")}, (False, True, 1)),
    "public sub-health is only listed": ([], {"public": fault("SubHealthFault")}, (True, False, 1)),
    "pre-separate takes an idle chip": (fault("PreSeparateNPU"), {}, (False, True, 1)),
    "pre-separate spares a busy chip": (fault("PreSeparateNPU"), BUSY, (False, False, 1)),
    "unless it is broken too": (
        fault("SeparateNPU"),
        {"public": fault("PreSeparateNPU"), **BUSY},
        (False, True, 2),
    ),
    "a pre-separate port takes nothing": (
        fault("PreSeparateNPU", network=True),
        {},
        (True, False, 1),
    ),
}


@pytest.mark.parametrize(("faults", "known", "want"), REWRITES.values(), ids=REWRITES)
def test_device_rewrites(faults: list[ChipFault], known: Json, want: tuple[object, ...]) -> None:
    reported = reports.device_list(Machine("n1", KIND, 0, {}, chip_faults=faults))
    lists = aggregates.device_list(reported, KIND, **{"in_use": set(), **known})
    free, unhealthy = ("Ascend910-0" in lists[key] for key in (CHIPS, f"{CHIPS}-Unhealthy"))
    assert (free, unhealthy, len(json.loads(lists[f"{CHIPS}-Fault"]))) == want


@pytest.mark.parametrize(
    ("level", "reported", "while_busy", "while_idle"),
    [
        ("NotHandle", "Healthy", "Healthy", "Healthy"),
        ("SubHealthFault", "SubHealthy", "SubHealthy", "SubHealthy"),
        ("PreSeparate", "PreSeparate", "Healthy", "UnHealthy"),
        ("RestartRequest", "UnHealthy", "UnHealthy", "UnHealthy"),
        ("Separate", "UnHealthy", "UnHealthy", "UnHealthy"),
    ],
)
def test_switch_status(level: str, reported: str, while_busy: str, while_idle: str) -> None:
    faults = {"a": SwitchFault("NotHandle", 0), "b": SwitchFault(level, 0)}
    info = json.loads(reports.switch_info(faults, 0))
    assert json.loads(info["FaultCode"][1])["AssembledFaultCode"] == "b"
    assert info["NodeStatus"] == reported
    for busy, want in ((True, while_busy), (False, while_idle)):
        settled = aggregates.settled_status(info, busy=busy)
        assert (settled["NodeStatus"], settled["FaultLevel"]) == (want, level)


def test_only_a_report_with_the_right_check_code_counts() -> None:
    good = reports.node_info({"A1": "SeparateFault"})
    assert aggregates.verified(good, "NodeInfo") == json.loads(good)["NodeInfo"]
    for bad in (good.replace("UnHealthy", "Healthy"), "junk", "[]", ""):
        assert aggregates.verified(bad, "NodeInfo") is None


def test_shards_are_cut_by_count_and_by_size() -> None:
    def cut(size: int, nodes_per_shard: int | None) -> list[str]:
        entries = {name: {"text": "x" * size} for name in "abc"}
        return ["".join(json.loads(text)) for text in aggregates.shards(entries, nodes_per_shard)]

    assert cut(1, None) == ["abc"]
    assert cut(1, 1) == ["a", "b", "c"]
    assert cut(300_000, None) == ["ab", "c"]
    assert aggregates.shards({}, 2) == [""]


# Each rank's phase, the sub-healthy ranks -> the rank that moves
CHOICES = {
    "one at a time": (["Running"] * 3, [2, 1], "1"),
    "never rank 0": (["Running"] * 3, [0], None),
    "not while a pod is missing": (["Running"] * 2, [1], None),
    "not while a pod is being replaced": (["Running", "Running", "Pending"], [1], None),
}


@pytest.mark.parametrize(("phases", "slow", "want"), CHOICES.values(), ids=CHOICES)
def test_next_to_switch(phases: list[str], slow: list[int], want: str | None) -> None:
    pods = [
        {
            "metadata": {"name": str(rank), "annotations": {"hccl/rankIndex": str(rank)}},
            "status": {"phase": phase},
        }
        for rank, phase in enumerate(phases)
    ]
    chosen = hot_switch.next_to_switch({"spec": {"minMember": 3}}, pods, [pods[r] for r in slow])
    assert (chosen and chosen["metadata"]["name"]) == want
