"""One simulated server: its chips, its faults and its pods."""

import asyncio
import itertools
import uuid
from dataclasses import dataclass, field
from functools import cached_property
from ipaddress import IPv4Address

from piton_sandbox.api import Json
from piton_sandbox.errors import SandboxError
from piton_sandbox.faults import (
    MANUAL,
    ChipFault,
    SwitchFault,
    is_network_unhealthy,
    is_unhealthy,
    worst_level,
)
from piton_sandbox.hardware import RACK_NODES, Form, Kind
from piton_sandbox.network import SIMULATED, Network
from piton_sandbox.pod import ASCEND_REAL, Pod, Stage
from piton_sandbox.slices import CORES, DYNAMIC, Slice, static_slices
from piton_sandbox.soft_sharing import SHARES, SOFT, full_chips

# Only data, in process mode too: there is no chip to answer.
CHIP_NETWORK = IPv4Address("172.16.0.1")
NO_SUPER_POD = -1
SLICE_ADDRESS = "127.0.0.1"


@dataclass(eq=False, repr=False)
class Machine:
    name: str
    kind: Kind
    serial: int
    pods: dict[str, Pod]
    network: Network = SIMULATED
    # DYNAMIC, SOFT, or the size that the last chip is cut into.
    slicing: str | None = None
    super_pod: int = NO_SUPER_POD
    server_index: int = NO_SUPER_POD
    # The Node as the API server last showed it; empty once it has been deleted.
    node: Json = field(default_factory=dict)
    alive: bool = True
    boot_id: uuid.UUID = field(default_factory=uuid.uuid4)
    frozen: bool = False
    # Neither is published.
    silent_fault: str | None = None
    log_failure: str | None = None
    chip_faults: list[ChipFault] = field(default_factory=list)
    node_faults: dict[str, str] = field(default_factory=dict)  # code -> level
    # By code. None until the first, except on A3: no other server has a switch report of its own.
    switch_faults: dict[str, SwitchFault] | None = None
    # Known to ClusterD alone.
    public_faults: list[ChipFault] = field(default_factory=list)
    faults_hidden: bool = False
    # The chips that were last written under ManuallySeparateNPU.
    listed_as_separated: set[int] = field(default_factory=set)
    changed_addresses: dict[int, str] = field(default_factory=dict)
    # What was last written of each thing that the machine publishes.
    published: dict[str, object] = field(default_factory=dict)
    refresh_at: float = 0
    publishing: asyncio.Lock = field(default_factory=asyncio.Lock)
    renewing: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        if self.kind.is_a3 and self.switch_faults is None:
            self.switch_faults = {}

    def __repr__(self) -> str:
        return f"node {self.name}"

    @property
    def path(self) -> str:
        return f"/api/v1/nodes/{self.name}"

    @property
    def ip(self) -> str:
        return str(self.network.first_node + self.serial)

    @property
    def chips(self) -> range:
        """Physical ids, which the sandbox goes by wherever it does not say otherwise."""
        return self.kind.physical_ids(self.server_index)

    @property
    def rack(self) -> int | None:
        return self.server_index // RACK_NODES if self.kind.form is Form.RACK else None

    @property
    def is_shared(self) -> bool:
        return self.slicing == SOFT

    def logic_id(self, chip: int) -> int:
        """The number that the host's driver gives a chip."""
        if self.kind.is_950 and self.kind.chips == 16:
            # Both kinds of id run from 0 to 15 here, so only their order can differ.
            return (chip + 8) % 16
        return self.chips.index(chip)

    @property
    def chips_by_logic_name(self) -> dict[str, int]:
        """The chips, by the names that a scheduler gives them in a pod's annotation."""
        return {self.kind.chip_name(self.logic_id(chip)): chip for chip in self.uncut_chips}

    @cached_property
    def static_slices(self) -> list[Slice]:
        if self.slicing is None or self.slicing in (DYNAMIC, SOFT):
            return []
        return static_slices(self.kind, self.slicing)

    @property
    def static_resource(self) -> str | None:
        return f"{self.kind.resource}-{self.slicing}" if self.static_slices else None

    @property
    def uncut_chips(self) -> list[int]:
        cut = {each.chip for each in self.static_slices}
        return [chip for chip in self.chips if chip not in cut]

    def device_names(self, chip: int) -> list[str]:
        """A chip that an administrator has cut goes by the names of its slices."""
        slices = [each.name for each in self.static_slices if each.chip == chip]
        return slices or [self.kind.chip_name(chip)]

    @cached_property
    def devices(self) -> dict[str, dict[str, int]]:
        """What the kubelet is offered: by resource, the name of each device and its chip."""
        kind = self.kind
        if self.slicing == DYNAMIC:
            cores = range(kind.chips * kind.cores)
            return {CORES: {f"npu-core-{core}": core // kind.cores for core in cores}}
        if self.is_shared:
            shares = itertools.product(self.chips, range(SHARES))
            return {kind.resource: {f"{kind.chip_name(chip)}-{n}": chip for chip, n in shares}}
        offered = {kind.resource: {kind.chip_name(chip): chip for chip in self.uncut_chips}}
        if self.static_resource:
            offered[self.static_resource] = {each.name: each.chip for each in self.static_slices}
        return offered

    def allocatable(self) -> dict[str, str]:
        unhealthy = self.unhealthy_chips()
        return {
            resource: str(sum(chip not in unhealthy for chip in devices.values()))
            for resource, devices in self.devices.items()
        }

    def holders(self, admitting: Pod | None = None) -> list[Pod]:
        return [pod for pod in self.pods.values() if pod.holds_resources or pod is admitting]

    def super_device_id(self, chip: int) -> int:
        if self.kind.is_950 and self.server_index >= 0:
            return self.server_index * self.kind.chips + self.chips.index(chip)
        if not self.kind.is_a3:
            return 0
        # Bit fields, from the top: server, package, die and chip.
        package, die = divmod(chip, 2)
        return max(self.server_index, 0) % 1024 << 22 | package << 18 | die << 16 | chip

    def checked_chip(self, chip: int) -> int:
        if chip not in self.chips:
            known = f"chips {self.chips[0]} to {self.chips[-1]}"
            hint = " Give the physical id, as in baseDeviceInfos." if self.kind.is_950 else ""
            raise SandboxError(f"{self.name} has {known}, not {chip}.{hint}")
        return chip

    def chip_address(self, chip: int) -> str:
        return self.changed_addresses.get(chip, str(CHIP_NETWORK + self.serial * 16 + chip))

    def chips_in_use(self) -> set[int]:
        """The device plugin believes a pod's annotation over what it mounted."""
        if self.kind.is_950 or self.is_shared:
            # No fallback here: it would hide the harm of a missing or wrong annotation.
            return self._named({name for claim, _ in self._claims() for name in claim.split(",")})
        used: set[int] = set()
        for pod in self.pods.values():
            if pod.stage is not Stage.ENDED:
                claimed = self.kind.parse_chips(pod.annotations.get(ASCEND_REAL, ""))
                used.update(claimed or pod.mounted_chips)
        return used

    def chips_without_room(self) -> set[int]:
        if self.is_shared:
            return self._named(full_chips(self._claims(), self.kind.memory_mib))
        return self.chips_in_use()

    def _claims(self) -> list[tuple[str, dict[str, str]]]:
        live = (pod.annotations for pod in self.pods.values() if pod.stage is not Stage.ENDED)
        return [(annotations.get(ASCEND_REAL, ""), annotations) for annotations in live]

    def _named(self, names: set[str]) -> set[int]:
        return {chip for chip in self.chips if self.kind.chip_name(chip) in names}

    def grouped_faults(self) -> dict[tuple[int, bool], list[ChipFault]]:
        """By chip, and by whether it is the chip's network port that is at fault."""
        groups: dict[tuple[int, bool], list[ChipFault]] = {
            (chip, network): [] for chip in self.resetting_chips() for network in (True, False)
        }
        for fault in sorted(self.chip_faults, key=lambda f: f.code):
            groups.setdefault((fault.chip, fault.network), []).append(fault)
        # The plugin lists a chip's port first.
        return dict(sorted(groups.items(), key=lambda item: (item[0][0], not item[0][1])))

    def resetting_chips(self) -> set[int]:
        return {c for f in self.chip_faults if f.resets_ring for c in self.kind.ring_of(f.chip)}

    def unhealthy_chips(self) -> set[int]:
        return self.resetting_chips() | {
            chip
            for (chip, network), faults in self.grouped_faults().items()
            if not network and is_unhealthy(worst_level(faults), in_use=chip in self.chips_in_use())
        }

    def separated_chips(self) -> set[int]:
        return {fault.chip for fault in self.chip_faults if fault.level == MANUAL}

    def network_unhealthy_chips(self) -> set[int]:
        ports = (f for f in self.chip_faults if f.network and is_network_unhealthy(f.level))
        return self.resetting_chips() | {fault.chip for fault in ports}
