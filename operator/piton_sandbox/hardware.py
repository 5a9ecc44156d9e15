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

    @property
    def resource(self) -> str:
        return f"huawei.com/{self.family}"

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
        Kind("module-910b-8", 8, "910B3", "64G", "Ascend910B-20"),
    )
}
DEFAULT_KIND = "module-910b-8"


def kind_named(name: str) -> Kind:
    if name not in KINDS:
        raise SandboxError(f"Unknown kind {name!r}. Choose from: {', '.join(KINDS)}.")
    return KINDS[name]
