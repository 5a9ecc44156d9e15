"""Wire formats about the network: the switch map, the level trees, and a job's layout."""

from enum import StrEnum

from pydantic import Field

from piton.api.base import Wire

NODES_PER_RACK = 8
RACKS_PER_GROUP = 16
"""The racks of an Atlas 950 super pod whose chips can reach each other's memory."""


class TorServer(Wire):
    server_ip: str = Field(alias="server_ip")
    slice_id: int = Field(alias="slice_id")


class Tor(Wire):
    tor_ip: str = Field(alias="tor_ip", min_length=1)
    server: tuple[TorServer, ...] = ()


class TorInfo(Wire):
    """The key `tor_info` of `basic-tor-node-cm`."""

    tor_count: int = Field(alias="tor_count", gt=0)
    """Nodes under each switch, in spite of its name."""
    server_list: tuple[Tor, ...] = Field(alias="server_list", min_length=1)


class Level(Wire):
    label: str = Field(min_length=1)
    reserved_node: int = Field(0, ge=0)


class Policy(StrEnum):
    SUPER_POD = "superPod"
    RACKS = "racks"
    LEVELS = "multilevel"
    LARGE_MODEL = "large-model-schema"
    NORMAL = "normal-schema"


class Layout(Wire):
    """How a job's pods with chips, one to a node, must be placed in the network."""

    policy: Policy
    pods: int
    runs: tuple[int, ...] = ()
    """From the smallest level up: each aligned run of this many ranks shares a domain."""
    soft: bool = False
    in_rack_group: bool | None = None
    """All of the pods must be in one group of 16 racks."""

    @property
    def has_blocks(self) -> bool:
        """Whether its largest runs are those of sp-block."""
        return self.policy in (Policy.SUPER_POD, Policy.RACKS)

    @property
    def block(self) -> int:
        """How many consecutive ranks HCCL takes for one super pod."""
        return self.runs[-1 if self.has_blocks else 0]

    @property
    def by_switch(self) -> bool:
        return self.policy in (Policy.LARGE_MODEL, Policy.NORMAL)

    @property
    def is_one_block(self) -> bool:
        """Whether the job's traffic stays in one super pod, and so needs no network ports."""
        return self.policy is Policy.SUPER_POD and self.runs == (self.pods,) and not self.soft
