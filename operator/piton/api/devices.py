"""Chips on the wire: a node's inventory, a pod's devices and the rank table.

The order of the fields is their order in the JSON that Piton writes.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError
from pydantic.dataclasses import dataclass
from pydantic_core import to_json

from piton.api import names
from piton.api.base import Json, Wire, digest

# A device plugin that names its chips npu writes the second key. The first wins, as in MindCluster.
CONFIGURATION_KEYS = (names.DEVICE_CONFIGURATION, names.NPU_CONFIGURATION)
# The address that the device plugin gives a static vNPU.
SLICE_ADDRESS = "127.0.0.1"


class FabricLevel(BaseModel):
    """A chip's addresses at one level of Ascend 950's fabric."""

    level: int
    info: dict[str, Json]
    """By kind of network, such as UB or ROCE: what goes into the rank table, unchanged."""


_LEVELS = TypeAdapter(tuple[FabricLevel, ...])


def _as_json(levels: object) -> bytes:
    return _LEVELS.dump_json(_LEVELS.validate_python(levels)) if levels else b""


# Not a `Wire` model, which is five times the size: there is one for each chip in the cluster.
@dataclass(frozen=True, slots=True, config=ConfigDict(validate_by_name=True))
class BaseDeviceInfo:
    """One value of the node annotation `baseDeviceInfos`."""

    ip: Annotated[str, Field(alias="IP")] = ""
    super_device_id: Annotated[int, Field(alias="SuperDeviceID")] = 0
    device_id: Annotated[int | None, Field(alias="DeviceID", ge=0, le=999)] = None
    """The chip's logic id. The entry's key has its physical id."""
    levels: Annotated[bytes, Field(alias="levelList"), BeforeValidator(_as_json)] = b""
    """As JSON, which takes a tenth of the memory."""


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

    def as_text(self, levels: Sequence[bytes]) -> str:
        """With each device's `levelList`, which is long, and is passed on without being read."""
        if not any(levels):
            return self.model_dump_json()
        devices = b",".join(
            to_json(device)[:-1] + (b',"levelList":%b}' % own if own else b"}")
            for device, own in zip(self.devices, levels, strict=True)
        )
        rest = to_json(self, exclude={"devices"})[:-1]
        return (b'%b,"devices":[%b]}' % (rest, devices)).decode()


class FabricDevice(BaseModel):
    device_id: int
    levels: tuple[FabricLevel, ...] | None = Field(None, alias="levelList")


class FabricConfiguration(BaseModel):
    """What a rank table of version 2.0 takes from the same annotation."""

    devices: tuple[FabricDevice, ...]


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


class FabricRank(BaseModel):
    device_id: int
    level_list: tuple[Json, ...] | None = None


class FabricTable(BaseModel):
    """As much of version 2.0 as says whose table it is."""

    status: Literal["completed"]
    rank_list: tuple[FabricRank, ...]


_ANY_TABLE = TypeAdapter[RankTable | FabricTable](RankTable | FabricTable)


class RankTableStatus(BaseModel):
    status: str


def members_in(text: str | bytes) -> frozenset[tuple[str, str]] | None:
    """The (address, chip) pairs of a completed rank table, whatever their ranks."""
    try:
        table = _ANY_TABLE.validate_json(text)
    except ValidationError:
        return None
    if isinstance(table, FabricTable):
        ranks = table.rank_list
        return frozenset(
            (digest(list(each.level_list or ())), str(each.device_id)) for each in ranks
        )
    servers = table.server_list
    return frozenset(
        (server.container_ip, each.device_id) for server in servers for each in server.device
    )


INITIALIZING_TABLE = '{"status":"initializing"}'
# Not "completed": a reader that knows nothing of gzip must not take it for a table of no servers.
COMPRESSED_TABLE = '{"status":"compressed"}'
# Too large even for that. Only the file has it.
OMITTED_TABLE = '{"status":"omitted"}'
# A ConfigMap holds 1 MiB, other keys included.
MOST_TABLE_BYTES = 2**20 - 4096
