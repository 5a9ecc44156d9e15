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
NETWORK_LEVELS = ("NotHandleFault", "SubHealthFault", "PreSeparateNPU", "SeparateNPU", MANUAL)
NODE_STATUS = {
    "NotHandleFault": "Healthy",
    "PreSeparateFault": "PreSeparate",
    "SeparateFault": "UnHealthy",
}
SWITCH_STATUS = {
    "NotHandle": "Healthy",
    "SubHealthFault": "SubHealthy",
    "PreSeparate": "PreSeparate",
    "RestartRequest": "UnHealthy",
    "Separate": "UnHealthy",
}
PUBLIC_LEVELS = ("NotHandleFault", "SubHealthFault", "PreSeparateNPU", "SeparateNPU", MANUAL)
SILENT_FAULTS = ("crash", "hang", "slow")
LOG_FAILURES = ("drop", "stall", "runtime")

DEFAULT_CHIP_CODE = "80E01801"
DEFAULT_NETWORK_CODE = "81078603"
DEFAULT_UBOE_CODE = "110001024"
DEFAULT_NODE_CODE = "0300AA01"
DEFAULT_SWITCH_CODE = "[0x08520003,na,L2,na]"
DEFAULT_PUBLIC_CODE = "010001001"


@dataclass(frozen=True)
class ChipFault:
    chip: int
    network: bool
    code: str
    level: str
    unix_ms: int
    # While it lasts, the chip's whole ring is reported as being reset.
    resets_ring: bool = False


@dataclass(frozen=True)
class SwitchFault:
    level: str
    unix_ms: int


def with_fault(faults: Iterable[ChipFault], new: ChipFault) -> list[ChipFault]:
    """Faults add up. Repeating a code changes its level."""
    same = (new.chip, new.network, new.code)
    return [*(f for f in faults if (f.chip, f.network, f.code) != same), new]


def worst_level(faults: Iterable[ChipFault]) -> str:
    return max((fault.level for fault in faults), key=CHIP_LEVELS.index, default="NormalNPU")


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


def checked_manner(how: str, manners: Iterable[str]) -> str:
    if how not in manners:
        raise SandboxError(f"Unknown way to fail {how!r}. Choose from: {', '.join(manners)}.")
    return how


def checked_code(code: str) -> str:
    if not re.fullmatch("[0-9A-Fa-f]+", code):
        raise SandboxError(f"A fault code is hexadecimal, like {DEFAULT_CHIP_CODE}, not {code!r}.")
    return code.upper()
