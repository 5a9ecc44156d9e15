"""Fault levels, and what each does to a chip or a node."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from piton_sandbox.errors import SandboxError

MANUAL = "ManuallySeparateNPU"
# Each from the mildest to the worst.
CHIP_LEVELS = (
    "NotHandleFault",
    "SubHealthFault",
    "RestartRequest",
    "RestartBusiness",
    "FreeRestartNPU",
    "RestartNPU",
    "PreSeparateNPU",
    "SeparateNPU",
    MANUAL,
)
NETWORK_LEVELS = ("NotHandleFault", "SubHealthFault", "PreSeparateNPU", "SeparateNPU")
NODE_STATUS = {
    "NotHandleFault": "Healthy",
    "PreSeparateFault": "PreSeparate",
    "SeparateFault": "UnHealthy",
}

DEFAULT_CHIP_CODE = "80E01801"
DEFAULT_NETWORK_CODE = "81078603"
DEFAULT_NODE_CODE = "0300AA01"


@dataclass(frozen=True)
class ChipFault:
    chip: int
    network: bool
    code: str
    level: str
    unix_ms: int


def worst_level(faults: Iterable[ChipFault]) -> str:
    return max((fault.level for fault in faults), key=CHIP_LEVELS.index)


def is_unhealthy(level: str, *, in_use: bool) -> bool:
    if level == "PreSeparateNPU":
        return not in_use
    return level not in ("NotHandleFault", "SubHealthFault")


def is_network_unhealthy(level: str) -> bool:
    return level != "NotHandleFault"


def checked_level(level: str, levels: Iterable[str], what: str) -> str:
    if level not in levels:
        raise SandboxError(f"Unknown {what} level {level!r}. Choose from: {', '.join(levels)}.")
    return level


def checked_code(code: str) -> str:
    if not re.fullmatch("[0-9A-Fa-f]+", code):
        raise SandboxError(f"A fault code is hexadecimal, like {DEFAULT_CHIP_CODE}, not {code!r}.")
    return code.upper()
