"""The kinds of server that can be simulated."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto

from piton_sandbox.errors import SandboxError

RACK_NODES = 8
MOST_RACKS = 128


class Form(Enum):
    """How the chips of an Ascend 950 node are linked."""

    CARDS = auto()
    MESHES = auto()
    SERVER = auto()
    SUPER_POD = auto()
    RACK = auto()


@dataclass(frozen=True)
class Kind:
    name: str
    chips: int
    chip_model: str
    chip_memory: str
    server_type: str
    family: str = "Ascend910"
    x86: bool = False
    duo: bool = False
    form: Form | None = None

    @property
    def resource(self) -> str:
        return f"huawei.com/{self.family}"

    @property
    def cores(self) -> int:
        """AI cores per chip."""
        return int(self.server_type.split("-")[1])

    @property
    def is_for_training(self) -> bool:
        """Only these have an `accelerator-type`."""
        return self.family == "Ascend910"

    @property
    def is_950(self) -> bool:
        return self.form is not None

    @property
    def has_ports(self) -> bool:
        """Only these report on their chips' network ports and on hot resets."""
        return self.is_for_training or self.is_950

    @property
    def can_share(self) -> bool:
        is_card = self.form in (Form.CARDS, Form.MESHES)
        return is_card or self.is_a3 or self.server_type.startswith("Ascend910B")

    @property
    def memory_mib(self) -> int:
        return int(self.chip_memory.removesuffix("G")) * 1024

    def physical_ids(self, server_index: int = 0) -> range:
        """A rack numbers its chips through. Other 950s start at 8, so that a mix-up shows."""
        if self.form is Form.RACK:
            first = max(server_index, 0) % RACK_NODES * self.chips
        else:
            first = 16 - self.chips if self.is_950 else 0
        return range(first, first + self.chips)

    @property
    def is_a3(self) -> bool:
        return self.server_type.startswith("Ascend910A3")

    def ring_of(self, chip: int) -> range:
        """The chips that are reset together with this one."""
        if self.is_950 or self.name.startswith("card-910b"):
            size = 1
        elif self.server_type.startswith("Ascend910B"):
            size = self.chips
        else:
            # An A3 resets two packages; which two is the driver's to say.
            size = min(4, self.chips)
        return range(chip - chip % size, chip - chip % size + size)

    def chip_name(self, chip: int) -> str:
        return f"{self.family}-{chip}"

    def chip_list(self, chips: Iterable[int]) -> str:
        # The device plugin sorts names, not numbers.
        return ",".join(sorted(map(self.chip_name, chips)))

    def parse_chips(self, names: str) -> list[int] | None:
        """None if a name is not one of this kind's chips."""
        known = {self.chip_name(chip): chip for chip in range(self.chips)}
        try:
            return [known[name] for name in names.split(",")]
        except KeyError:
            return None


def _ascend_950(name: str, chips: int, form: Form) -> Kind:
    model = "Ascend950PR" if form in (Form.CARDS, Form.MESHES) else "Ascend950DT"
    return Kind(name, chips, model, "112G", "npu-32", "npu", form=form)


KINDS = {
    kind.name: kind
    for kind in (
        Kind("module", 8, "910A", "32G", "Ascend910-32"),
        Kind("half", 4, "910A", "32G", "Ascend910-32"),
        Kind("card", 2, "910B", "32G", "Ascend910-30"),
        Kind("card-910b-2", 2, "910B4", "32G", "Ascend910B-20"),
        Kind("module-910b-8", 8, "910B3", "64G", "Ascend910B-20"),
        Kind("module-910b-16", 16, "910B2C", "64G", "Ascend910B-24", x86=True),
        Kind("module-a3-16", 16, "910_9392", "64G", "Ascend910A3-24"),
        Kind("module-a3-16-super-pod", 16, "910_9392", "64G", "Ascend910A3-24"),
        Kind("module-a3-8-super-pod", 8, "910_9392", "64G", "Ascend910A3-24"),
        Kind("310", 16, "310", "8G", "Ascend310-2", "Ascend310"),
        Kind("310p", 8, "310P3", "24G", "Ascend310P-8", "Ascend310P"),
        Kind("310p-duo", 8, "310P3", "48G", "Ascend310P-8", "Ascend310P", duo=True),
        _ascend_950("atlas-350-8", 8, Form.CARDS),
        _ascend_950("atlas-350-16", 16, Form.CARDS),
        _ascend_950("atlas-350-mesh-8", 8, Form.MESHES),
        _ascend_950("atlas-350-mesh-16", 16, Form.MESHES),
        _ascend_950("atlas-850", 8, Form.SERVER),
        _ascend_950("atlas-850-super-pod", 8, Form.SUPER_POD),
        _ascend_950("atlas-950", 8, Form.RACK),
    )
}
DEFAULT_KIND = "module-910b-8"


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise SandboxError(f"Unknown kind {name!r}. Choose from: {', '.join(KINDS)}.")
    return KINDS[name]


def check_form(kind: Kind, *, in_super_pod: bool, rack: int | None = None) -> None:
    """An Ascend 950 node shows its form by its place, so not every place will do."""
    if in_super_pod and kind.form in (Form.CARDS, Form.MESHES, Form.SERVER):
        raise SandboxError(
            f"Kind {kind.name} is in no super pod. Use atlas-850-super-pod or atlas-950."
        )
    if rack is not None and kind.form is not Form.RACK:
        raise SandboxError(f"Kind {kind.name} is in no rack. Use atlas-950.")
    if rack is not None and not 0 <= rack < MOST_RACKS:
        raise SandboxError(f"A rack's id is from 0 to {MOST_RACKS - 1}, not {rack}.")
