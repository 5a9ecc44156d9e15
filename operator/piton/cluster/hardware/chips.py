"""Parses chip names, such as Ascend910-3, into the chip numbers that Piton uses inside.

Those plain numbers are always physical ids. The other kind of id is a `LogicId`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from piton.api import names
from piton.cluster.hardware.families import Family

_FAMILY = f"({'|'.join(Family)})"
_WHOLE = re.compile(rf"{_FAMILY}-(\d{{1,3}})")
_SLICE = re.compile(rf"{_FAMILY}-[\w.]+-\d+-(\d{{1,3}})(?:_(\d+))?")


@dataclass(frozen=True, slots=True)
class LogicId:
    """The number by which a node's driver, and so a container, knows a chip.

    It is no int, so that mypy refuses one in place of a physical id, and the other way round.
    """

    number: int


def logic_names(family: Family, ids: Iterable[LogicId]) -> str:
    return family.chips(each.number for each in ids)


def parse_logic_list(text: str) -> frozenset[LogicId]:
    return frozenset(map(LogicId, parse_chip_list(text)))


def family_in(texts: Iterable[str]) -> Family | None:
    """The family that these chip names or resource names belong to."""
    words = {text.removeprefix(names.VENDOR_PREFIX).partition("-")[0] for text in texts}
    return next((family for family in Family if family in words), None)


def whole_chip(name: str) -> int | None:
    match = _WHOLE.fullmatch(name)
    return int(match[2]) if match else None


def static_slices_in(listed: Iterable[str]) -> dict[str, frozenset[int]]:
    """By resource name: the chips that the static vNPUs among these names are cut from."""
    chips: dict[str, frozenset[int]] = {}
    for name in listed:
        if match := _SLICE.fullmatch(name):
            resource = names.VENDOR_PREFIX + name.rsplit("-", 2)[0]
            chips[resource] = chips.get(resource, frozenset()) | {int(match[2])}
    return chips


def slice_group(name: str) -> str | None:
    match = _SLICE.fullmatch(name)
    return match[3] if match else None


def physical_chip(name: str) -> int:
    """The chip that is named, or that a named vNPU slice is cut from."""
    match = _WHOLE.fullmatch(name) or _SLICE.fullmatch(name)
    if not match:
        raise ValueError(f"{name[:40]!r} is not a chip name like Ascend910-0")
    return int(match[2])


def parse_chip_list(text: str) -> frozenset[int]:
    return frozenset(physical_chip(name.strip()) for name in text.split(",") if name.strip())
