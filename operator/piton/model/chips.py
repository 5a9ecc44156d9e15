"""Chip names on the wire, and chip numbers inside."""

import re
from collections.abc import Iterable

from piton.api import names

_WHOLE = re.compile(rf"{names.CHIP_PREFIX}(\d{{1,3}})")
_SLICE = re.compile(rf"{names.CHIP_PREFIX}[\w.]+-\d+-(\d{{1,3}})(?:_\d+)?")


def chip_name(chip: int) -> str:
    return f"{names.CHIP_PREFIX}{chip}"


def chip_list(chips: Iterable[int]) -> str:
    return ",".join(map(chip_name, chips))


def whole_chip(name: str) -> int | None:
    match = _WHOLE.fullmatch(name)
    return int(match[1]) if match else None


def physical_chip(name: str) -> int:
    """The chip that is named, or that a named vNPU slice is cut from."""
    match = _WHOLE.fullmatch(name) or _SLICE.fullmatch(name)
    if not match:
        raise ValueError(f"{name[:40]!r} is not a chip name like {chip_name(0)}")
    return int(match[1])


def parse_chip_list(text: str) -> frozenset[int]:
    return frozenset(physical_chip(name.strip()) for name in text.split(",") if name.strip())
