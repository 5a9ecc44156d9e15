"""What the device plugin and NodeD put in their ConfigMaps, byte for byte."""

import hashlib
import json
from collections.abc import Mapping

from piton_sandbox.api import Json
from piton_sandbox.faults import MANUAL, NODE_STATUS, ChipFault, worst_level
from piton_sandbox.machine import Machine

NO_SUPER_POD = -1
GO_ESCAPES = {ord(character): f"\\u{ord(character):04x}" for character in "<>&\u2028\u2029"}


def go_json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False).translate(GO_ESCAPES)


def check_code(value: object) -> str:
    return hashlib.sha256(go_json(value).encode()).hexdigest()


def device_list(machine: Machine) -> dict[str, str]:
    kind = machine.kind
    unhealthy = machine.unhealthy_chips()
    faults = [
        _fault_entry(kind.chip_name(chip), network, faults)
        for (chip, network), faults in machine.grouped_faults().items()
    ]
    # In Go's order for map keys, which the check code depends on.
    return {
        kind.resource: kind.chip_list(set(machine.chips) - unhealthy - machine.chips_in_use()),
        f"{kind.resource}-Fault": go_json(faults),
        f"{kind.resource}-NetworkUnhealthy": kind.chip_list(machine.network_unhealthy_chips()),
        f"{kind.resource}-Recovering": "",
        f"{kind.resource}-Unhealthy": kind.chip_list(unhealthy),
    }


def device_info(machine: Machine, unix_seconds: int) -> dict[str, str]:
    info = {"DeviceList": device_list(machine), "UpdateTime": unix_seconds}
    separated = {fault.chip for fault in machine.chip_faults if fault.level == MANUAL}
    return {
        "DeviceInfoCfg": go_json(
            {
                "DeviceInfo": info,
                "SuperPodID": NO_SUPER_POD,
                "ServerIndex": NO_SUPER_POD,
                "CheckCode": check_code(info),
            }
        ),
        "ManuallySeparateNPU": machine.kind.chip_list(separated),
        "UpgradeFaultReason": "{}",
        "Description": "Simulated by piton-sandbox.",
    }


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


def _fault_entry(chip_name: str, network: bool, faults: list[ChipFault]) -> Json:
    level = worst_level(faults)
    return {
        "fault_type": "CardNetworkUnhealthy" if network else "CardUnhealthy",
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
