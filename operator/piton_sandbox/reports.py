"""What the device plugin and NodeD put in their ConfigMaps, byte for byte."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import replace

from piton_sandbox.api import Json
from piton_sandbox.faults import (
    MANUAL,
    NODE_STATUS,
    SWITCH_STATUS,
    ChipFault,
    SwitchFault,
    worst_level,
)
from piton_sandbox.machine import Machine

FAULT_TYPES = {False: "CardUnhealthy", True: "CardNetworkUnhealthy"}
# Go's zero values, which an Ascend 950 node reports for want of a switch.
NO_SWITCH = {
    "FaultCode": None,
    "FaultLevel": "",
    "UpdateTime": 0,
    "NodeStatus": "",
    "FaultTimeAndLevelMap": None,
}
GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def go_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).translate(GO_ESCAPES)


def check_code(value: object) -> str:
    return hashlib.sha256(go_json(value).encode()).hexdigest()


def device_list(machine: Machine) -> dict[str, str]:
    kind = machine.kind
    unhealthy = machine.unhealthy_chips()
    faults = [
        fault_entry(name, FAULT_TYPES[network], list(map(_as_reported, faults)))
        for (chip, network), faults in machine.grouped_faults().items()
        for name in machine.device_names(chip)
    ]
    free = set(machine.uncut_chips) - unhealthy - machine.chips_without_room()
    lists = {
        kind.resource: kind.chip_list(free),
        f"{kind.resource}-Fault": go_json(faults),
        f"{kind.resource}-Unhealthy": kind.chip_list(unhealthy),
    }
    if kind.has_ports:
        cut_off = machine.network_unhealthy_chips()
        lists[f"{kind.resource}-NetworkUnhealthy"] = kind.chip_list(cut_off)
        lists[f"{kind.resource}-Recovering"] = kind.chip_list(machine.resetting_chips())
    # In Go's order for map keys, which the check code depends on.
    return dict(sorted(lists.items()))


def _as_reported(fault: ChipFault) -> ChipFault:
    """That a port is isolated shows only in the key ManuallySeparateNPU."""
    is_isolated_port = fault.network and fault.level == MANUAL
    return replace(fault, level="PreSeparateNPU") if is_isolated_port else fault


def device_info(machine: Machine, unix_seconds: int) -> dict[str, str]:
    info = {"DeviceList": device_list(machine), "UpdateTime": unix_seconds}
    data = {
        "DeviceInfoCfg": go_json(
            {
                "DeviceInfo": info,
                "SuperPodID": machine.super_pod,
                "ServerIndex": machine.server_index,
                "CheckCode": check_code(info),
                **({} if machine.rack is None else {"RackID": machine.rack}),
            }
        ),
        "ManuallySeparateNPU": machine.kind.chip_list(machine.separated_chips()),
        "UpgradeFaultReason": "{}",
        "Description": "Simulated by piton-sandbox.",
    }
    if machine.kind.is_950 and not machine.switch_faults:
        data["SwitchInfoCfg"] = go_json(NO_SWITCH)
    elif machine.switch_faults is not None:
        data["SwitchInfoCfg"] = switch_info(machine.switch_faults, unix_seconds)
    return data


def switch_info(faults: Mapping[str, SwitchFault], unix_seconds: int) -> str:
    levels = (fault.level for fault in faults.values())
    worst = max(levels, key=list(SWITCH_STATUS).index, default="")
    events = [
        {
            "EventType": 4,
            "AssembledFaultCode": code,
            "PeerPortDevice": 0,
            "PeerPortId": 0,
            "SwitchChipId": 0,
            "SwitchPortId": 0,
            "Severity": 1,
            "Assertion": 1,
            "AlarmRaisedTime": fault.unix_ms,
        }
        for code, fault in faults.items()
    ]
    return go_json(
        {
            "FaultCode": [go_json(event) for event in events],
            "FaultLevel": worst,
            "UpdateTime": unix_seconds,
            "NodeStatus": SWITCH_STATUS.get(worst, "Healthy"),
            "FaultTimeAndLevelMap": {
                f"{code}_0_0": {"fault_time": fault.unix_ms, "fault_level": fault.level}
                for code, fault in sorted(faults.items())
            },
        }
    )


def node_info(levels_by_code: Mapping[str, str]) -> str:
    worst = max(levels_by_code.values(), key=list(NODE_STATUS).index)
    info = {
        "FaultDevList": [
            {"DeviceType": "PSU", "DeviceId": device, "FaultCode": [code], "FaultLevel": level}
            for device, (code, level) in enumerate(levels_by_code.items(), start=1)
        ],
        "NodeStatus": NODE_STATUS[worst],
    }
    return go_json({"NodeInfo": info, "CheckCode": check_code(info)})


def fault_entry(chip_name: str, fault_type: str, faults: list[ChipFault]) -> Json:
    level = worst_level(faults)
    return {
        "fault_type": fault_type,
        "npu_name": chip_name,
        "large_model_fault_level": level,
        "fault_level": level,
        "fault_handling": level,
        "fault_code": ",".join(fault.code for fault in faults),
        "fault_time_and_level_map": {
            fault.code: {"fault_time": fault.unix_ms, "fault_level": fault.level}
            for fault in faults
        },
    }
