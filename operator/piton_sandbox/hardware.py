"""The kinds of server that can be simulated."""

from collections.abc import Iterable
from dataclasses import dataclass

from piton_sandbox.errors import SandboxError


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

    @property
    def resource(self) -> str:
        return f"huawei.com/{self.family}"

    @property
    def cores(self) -> int:
        """AI cores per chip."""
        return int(self.server_type.split("-")[1])

    @property
    def is_for_training(self) -> bool:
        """Only these have an `accelerator-type` and report on their chips' network ports."""
        return self.family == "Ascend910"

    @property
    def is_a3(self) -> bool:
        return self.server_type.startswith("Ascend910A3")

    def ring_of(self, chip: int) -> range:
        """The chips of an Ascend910 node that are reset together with this one."""
        if self.name.startswith("card-910b"):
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
    )
}
DEFAULT_KIND = "module-910b-8"


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise SandboxError(f"Unknown kind {name!r}. Choose from: {', '.join(KINDS)}.")
    return KINDS[name]
