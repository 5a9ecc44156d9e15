"""Chips on the wire: a node's inventory, a pod's devices and the rank table.

The order of the fields is their order in the JSON that Piton writes.
"""

from collections.abc import Mapping
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic.dataclasses import dataclass

from piton.api import names
from piton.api.base import Wire

# A device plugin that names its chips npu writes the second key. The first wins, as in MindCluster.
CONFIGURATION_KEYS = (
    names.DEVICE_CONFIGURATION,
    "ascend.kubectl.kubernetes.io/ascend-npu-configuration",
)
# The address that the device plugin gives a static vNPU.
SLICE_ADDRESS = "127.0.0.1"


# Not a `Wire` model, which is five times the size: there is one for each chip in the cluster.
@dataclass(frozen=True, slots=True, config=ConfigDict(validate_by_name=True))
class BaseDeviceInfo:
    """One value of the node annotation `baseDeviceInfos`."""

    ip: Annotated[str, Field(alias="IP")] = ""
    super_device_id: Annotated[int, Field(alias="SuperDeviceID")] = 0


class FaultRecord(Wire):
    """One value of the node annotation `piton.sh/fault-history`."""

    faulty: bool = False
    times: tuple[int, ...] = ()
    """When the chip turned faulty, in Unix seconds."""


class PodDevice(BaseModel):
    device_id: str
    device_ip: str = ""
    super_device_id: str = ""


class DeviceConfiguration(BaseModel):
    """The pod annotation that the device plugin, ClusterD and the rank table read."""

    pod_name: str = ""
    server_id: str = ""
    server_ip: str = ""
    host_ip: str = ""
    super_pod_id: int = -2
    rack_id: int = 0
    devices: tuple[PodDevice, ...]
    server_index: str = ""


def configuration_text(annotations: Mapping[str, str]) -> str:
    return next(filter(None, map(annotations.get, CONFIGURATION_KEYS)), "")


def configuration_in(annotations: Mapping[str, str]) -> DeviceConfiguration | None:
    try:
        return DeviceConfiguration.model_validate_json(configuration_text(annotations))
    except ValidationError:
        return None


class RankedDevice(BaseModel):
    device_id: str
    device_ip: str
    super_device_id: str | None = None
    rank_id: str


class Server(BaseModel):
    device: tuple[RankedDevice, ...]
    hardware_type: str | None = None
    server_id: str
    host_ip: str
    container_ip: str


class ServerName(BaseModel):
    server_id: str


class SuperPod(BaseModel):
    super_pod_id: str
    server_list: tuple[ServerName, ...]


class RankTable(BaseModel):
    status: Literal["completed"] = "completed"
    server_list: tuple[Server, ...]
    server_count: str
    version: Literal["1.0", "1.2"] = "1.0"
    super_pod_list: tuple[SuperPod, ...] | None = None


class RankTableStatus(BaseModel):
    status: str


def members_in(text: str | bytes) -> frozenset[tuple[str, str]] | None:
    """The (pod address, chip) pairs of a completed rank table, whatever their ranks."""
    try:
        servers = RankTable.model_validate_json(text).server_list
    except ValidationError:
        return None
    return frozenset(
        (server.container_ip, each.device_id) for server in servers for each in server.device
    )


INITIALIZING_TABLE = '{"status":"initializing"}'
# Not "completed": a reader that knows nothing of gzip must not take it for a table of no servers.
COMPRESSED_TABLE = '{"status":"compressed"}'
