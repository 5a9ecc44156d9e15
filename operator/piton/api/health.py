"""What the device plugin, NodeD and ClusterD publish in their ConfigMaps."""

import hashlib
import json
from typing import Literal

from pydantic import Field

from piton.api.base import Wire

_GO_ESCAPES = {ord(char): f"\\u{ord(char):04x}" for char in "<>&\u2028\u2029"}

Verdict = Literal["", "Healthy", "SubHealthy", "PreSeparate", "UnHealthy"]


def check_code(parsed: object) -> str:
    """The SHA-256 of a value as Go's JSON encoder would write it."""
    text = json.dumps(parsed, separators=(",", ":"), ensure_ascii=False).translate(_GO_ESCAPES)
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


class DeviceInfo(Wire):
    device_list: dict[str, str] = Field(alias="DeviceList")
    super_pod_id: int | None = Field(None, alias="SuperPodID")
    """This and the rack are set only in ClusterD's entries, which have no `DeviceInfoCfg`."""
    rack_id: int | None = Field(None, alias="RackID")


class DeviceInfoCfg(Wire):
    device_info: DeviceInfo = Field(alias="DeviceInfo")
    super_pod_id: int | None = Field(None, alias="SuperPodID")
    rack_id: int | None = Field(None, alias="RackID")
    check_code: str = Field("", alias="CheckCode")


class ChipFaultEntry(Wire):
    """One element of the JSON array inside the `-Fault` string."""

    fault_type: str = Field("", alias="fault_type")
    npu_name: str = Field(alias="npu_name")
    fault_handling: str = Field("", alias="fault_handling")
    fault_code: str = Field("", alias="fault_code")


class SwitchInfoCfg(Wire):
    fault_code: tuple[str, ...] = Field((), alias="FaultCode")
    """Each element is itself a JSON document."""
    fault_level: str = Field("", alias="FaultLevel")
    node_status: Verdict = Field("", alias="NodeStatus")


class SwitchFault(Wire):
    code: str = Field(alias="AssembledFaultCode")


class FaultDevice(Wire):
    device_type: str = Field("", alias="DeviceType")
    device_id: int = Field(0, alias="DeviceId")
    fault_code: tuple[str, ...] = Field((), alias="FaultCode")
    fault_level: str = Field("", alias="FaultLevel")


class NodeInfo(Wire):
    fault_dev_list: tuple[FaultDevice, ...] = Field((), alias="FaultDevList")
    node_status: Verdict = Field(alias="NodeStatus")


class NodeInfoCfg(Wire):
    node_info: NodeInfo = Field(alias="NodeInfo")
    check_code: str = Field("", alias="CheckCode")


class IsolatedChips(Wire):
    """One node's chips that ClusterD isolated. An administrator releases one from `Total`."""

    total: tuple[str, ...] = Field((), alias="Total")
