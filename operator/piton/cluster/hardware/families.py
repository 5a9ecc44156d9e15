"""The families of chips. A node has chips of one family. Adding a family is adding a row."""

from collections.abc import Iterable
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple

from piton.api import names
from piton.api.quantity import UNIT, format_quantity, tidy


class Family(StrEnum):
    """The value is the device plugin's prefix for the family's chips and its resource."""

    ASCEND_910 = "Ascend910"
    ASCEND_310P = "Ascend310P"
    ASCEND_310 = "Ascend310"
    ASCEND_950 = "npu"

    @cached_property
    def resource(self) -> str:
        return names.VENDOR_PREFIX + self

    def chip(self, number: int) -> str:
        return f"{self}-{number}"

    def chips(self, numbers: Iterable[int]) -> str:
        return ",".join(map(self.chip, numbers))

    @property
    def model(self) -> str:
        """How people, and the labels of its nodes, name the family."""
        return "Ascend950" if self is Family.ASCEND_950 else self.value


class FamilyRow(NamedTuple):
    node_chooses_kind: bool
    """The node's labels decide the kind of hardware. Otherwise the job's labels do."""
    checks_card_strategy: bool
    """A bad value of label npu-310-strategy fails the job. Otherwise it is ignored."""
    ring_controllers: tuple[str, ...]
    """The values of label ring-controller.atlas that ask for a dynamic vNPU of this family."""
    has_static_vnpus: bool
    plugin_describes_vnpus: bool
    """The device plugin writes the device configuration of a pod with a vNPU. Else Piton does."""
    most_shared_memory: int
    """The MiB of its largest chip. 0 if its chips cannot be shared."""
    has_logic_ids: bool
    """A container knows a chip by another number than the node's reports do."""
    has_fabric_levels: bool
    """A chip has addresses at each level of the fabric and no IP, and its rank table is 2.0."""


FAMILIES = {
    Family.ASCEND_310P: FamilyRow(
        node_chooses_kind=False,
        checks_card_strategy=False,
        ring_controllers=("ascend-310P",),
        has_static_vnpus=True,
        plugin_describes_vnpus=False,
        most_shared_memory=0,
        has_logic_ids=False,
        has_fabric_levels=False,
    ),
    Family.ASCEND_910: FamilyRow(
        node_chooses_kind=True,
        checks_card_strategy=False,
        ring_controllers=("ascend-910", "ascend-910b", "huawei.com.npu"),
        has_static_vnpus=True,
        plugin_describes_vnpus=True,
        most_shared_memory=64 * 1024,
        has_logic_ids=False,
        has_fabric_levels=False,
    ),
    Family.ASCEND_310: FamilyRow(
        node_chooses_kind=False,
        checks_card_strategy=True,
        ring_controllers=(),
        has_static_vnpus=False,
        plugin_describes_vnpus=False,
        most_shared_memory=0,
        has_logic_ids=False,
        has_fabric_levels=False,
    ),
    Family.ASCEND_950: FamilyRow(
        node_chooses_kind=True,
        checks_card_strategy=False,
        ring_controllers=(),
        has_static_vnpus=False,
        plugin_describes_vnpus=False,
        most_shared_memory=144 * 1024,
        has_logic_ids=True,
        has_fabric_levels=True,
    ),
}
BY_RESOURCE = {family.resource: family for family in Family}
BY_RING_CONTROLLER = {
    value: family for family, row in FAMILIES.items() for value in row.ring_controllers
}


def describe_amount(resource: str, thousandths: int) -> str:
    """As a quantity, but half a chip is 0.5 and not 500m."""
    return (
        str(tidy(thousandths / UNIT)) if resource in BY_RESOURCE else format_quantity(thousandths)
    )
