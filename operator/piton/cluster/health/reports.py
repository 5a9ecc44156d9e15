"""Parses the health ConfigMaps. A bad one becomes an unreadable `Report`, never an exception."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from piton.api import health as wire
from piton.api.base import Json, ObjectMeta, first_problem
from piton.api.progress import HANG_CODE
from piton.cluster.hardware.chips import family_in, parse_chip_list, physical_chip, whole_chip
from piton.cluster.hardware.families import Family
from piton.cluster.wording import first_few

_FAULT_ENTRIES = TypeAdapter[list[wire.ChipFaultEntry] | None](list[wire.ChipFaultEntry] | None)
# ClusterD rewrites a pre-separate status by whether chips are busy. The level stays true.
_PRE_SEPARATE_LEVELS = ("PreSeparate", "PreSeparateFault")
# From the mildest to the worst. An unknown level counts as the worst.
_CHIP_LEVELS = (
    *("", "NormalNPU", "NormalNetwork", "NotHandleFault", "SubHealthFault"),
    *("RestartRequest", "RestartBusiness", "FreeRestartNPU", "RestartNPU"),
    *("PreSeparateNPU", "SeparateNPU", "ManuallySeparateNPU"),
)


class ChipFault(NamedTuple):
    """One fault entry. A chip may have several: its own, its port's, and one for each vNPU."""

    chip: int
    level: str
    code: str
    """One fault code, or several joined by commas."""
    network: bool

    @property
    def severity(self) -> int:
        return _CHIP_LEVELS.index(self.level) if self.level in _CHIP_LEVELS else len(_CHIP_LEVELS)

    @property
    def is_serious(self) -> bool:
        return self.severity > _CHIP_LEVELS.index("SubHealthFault")

    @property
    def calls_for_reset(self) -> bool:
        return "Restart" in self.level


class NodeFault(NamedTuple):
    """NodeD's or the switch monitor's verdict on a whole node."""

    status: str = "Healthy"
    code: str = ""
    parts: str = ""


@dataclass(frozen=True)
class Devices:
    family: Family = Family.ASCEND_910
    super_pod: int | None = None
    rack: int | None = None
    free: frozenset[int] | None = None
    unhealthy: frozenset[int] = frozenset()
    network_unhealthy: frozenset[int] | None = None
    recovering: frozenset[int] = frozenset()
    isolated_by_hand: frozenset[int] = frozenset()
    faults: tuple[ChipFault, ...] = ()
    switch: NodeFault = field(default_factory=NodeFault)

    def worst(self, *, network: bool) -> dict[int, ChipFault]:
        """By chip: the worst entry about its port, or about the chip itself."""
        entries = (fault for fault in self.faults if fault.network == network)
        return {fault.chip: fault for fault in sorted(entries, key=lambda each: each.severity)}

    @property
    def isolated_ports(self) -> frozenset[int]:
        """Healthy chips that are in ManuallySeparateNPU because their link keeps going down."""
        unlinked = self.isolated_by_hand & (self.network_unhealthy or frozenset())
        return unlinked - self.unhealthy

    @property
    def idle(self) -> frozenset[int]:
        """Chips whose process, by the plugin's own test, has hung."""
        return frozenset(each.chip for each in self.faults if HANG_CODE in each.code.split(","))

    @property
    def only_idle(self) -> frozenset[int]:
        """A site may raise the hang code's level. Such a chip is unhealthy for its user's bug."""
        others = (each for each in self.faults if each.is_serious and each.code != HANG_CODE)
        return self.idle.difference(each.chip for each in others if not each.network)

    @property
    def bystanders(self) -> frozenset[int]:
        """Chips that are unhealthy only for sharing a ring or a Duo card with one being reset."""
        entries = self.worst(network=False)
        faultless = self.unhealthy - {chip for chip, fault in entries.items() if fault.is_serious}
        if any(fault.calls_for_reset for fault in entries.values()):
            return faultless
        return faultless.intersection({*self.recovering, *entries})


@dataclass(frozen=True)
class Report:
    """One health ConfigMap: the device plugin's has `devices`, NodeD's has `verdict`."""

    meta: ObjectMeta = field(compare=False)
    written_at: float = field(compare=False)
    devices: Devices = field(default_factory=Devices)
    verdict: NodeFault = field(default_factory=NodeFault)
    unreadable: str = ""
    wrong_check_code: bool = False


class UnreadableError(Exception):
    pass


@contextmanager
def reading(key: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        raise UnreadableError(first_problem(error, key)) from None
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"{key}: {error}") from None


def read_device_report(meta: ObjectMeta, data: Mapping[str, str], written_at: float) -> Report:
    try:
        with reading("DeviceInfoCfg"):
            if "DeviceInfoCfg" not in data:
                raise ValueError("the key is missing")
            parsed = json.loads(data["DeviceInfoCfg"])
            config = wire.DeviceInfoCfg.model_validate(parsed)
            wrong = config.check_code != wire.check_code(parsed.get("DeviceInfo"))
        devices = devices_of(config.device_info.device_list, config, data)
    except UnreadableError as error:
        return Report(meta, written_at, unreadable=str(error))
    return Report(meta, written_at, devices=devices, wrong_check_code=wrong)


def read_node_report(meta: ObjectMeta, data: Mapping[str, str], written_at: float) -> Report:
    if "NodeInfo" not in data:  # Older NodeD creates its ConfigMap empty.
        return Report(meta, written_at)
    try:
        with reading("NodeInfo"):
            parsed: Json = json.loads(data["NodeInfo"])
            config = wire.NodeInfoCfg.model_validate(parsed)
            wrong = config.check_code != wire.check_code(parsed.get("NodeInfo"))
    except UnreadableError as error:
        return Report(meta, written_at, unreadable=str(error))
    return Report(meta, written_at, verdict=node_verdict(config.node_info), wrong_check_code=wrong)


def devices_of(
    lists: Mapping[str, str], at: wire.DeviceInfo | wire.DeviceInfoCfg, data: Mapping[str, str]
) -> Devices:
    with reading("SwitchInfoCfg"):
        switch = wire.SwitchInfoCfg.model_validate_json(data.get("SwitchInfoCfg") or "{}")
    isolated = data.get("ManuallySeparateNPU", "")
    devices = _devices(tuple(lists.items()), at.super_pod_id, switch_verdict(switch), isolated)
    return devices if at.rack_id is None else replace(devices, rack=at.rack_id)


# Most nodes say the same, and say it again every few minutes.
@lru_cache(maxsize=1024)
def _devices(
    written: tuple[tuple[str, str], ...], super_pod: int | None, switch: NodeFault, by_hand: str
) -> Devices:
    lists = dict(written)
    family = family_in(lists) or Family.ASCEND_910
    resource = family.resource

    def listed(suffix: str) -> frozenset[int] | None:
        text = lists.get(resource + suffix)
        with reading(f"DeviceList[{resource}{suffix}]"):
            return None if text is None else parse_chip_list(text)

    with reading(f"DeviceList[{resource}-Fault]"):
        entries = _FAULT_ENTRIES.validate_json(lists.get(f"{resource}-Fault") or "[]")
        faults = tuple(map(_chip_fault, entries or ()))
    with reading("ManuallySeparateNPU"):
        isolated = parse_chip_list(by_hand)
    return Devices(
        family=family,
        super_pod=super_pod,
        free=_whole_chips(lists.get(resource)),
        unhealthy=listed("-Unhealthy") or frozenset(),
        network_unhealthy=listed("-NetworkUnhealthy"),
        recovering=listed("-Recovering") or frozenset(),
        isolated_by_hand=isolated,
        faults=faults,
        switch=switch,
    )


def _whole_chips(text: str | None) -> frozenset[int] | None:
    if text is None:
        return None
    return frozenset(chip for chip in map(whole_chip, text.split(",")) if chip is not None)


def _chip_fault(entry: wire.ChipFaultEntry) -> ChipFault:
    network = entry.fault_type == "CardNetworkUnhealthy"
    code = entry.fault_code[:200]
    return ChipFault(physical_chip(entry.npu_name), entry.fault_handling[:40], code, network)


def _status(status: str, levels: list[str]) -> str:
    if levels and all(level in _PRE_SEPARATE_LEVELS for level in levels):
        return "PreSeparate"
    return status or "Healthy"


def switch_verdict(switch: wire.SwitchInfoCfg) -> NodeFault:
    codes = dict.fromkeys(map(_switch_code, switch.fault_code))
    return NodeFault(_status(switch.node_status, [switch.fault_level]), first_few(codes), "switch")


def _switch_code(text: str) -> str:
    try:
        return wire.SwitchFault.model_validate_json(text).code[:60]
    except ValidationError:
        return text[:60]


def node_verdict(info: wire.NodeInfo) -> NodeFault:
    faulty = [each for each in info.fault_dev_list if each.fault_level != "NotHandleFault"]
    return NodeFault(
        _status(info.node_status, [each.fault_level for each in faulty]),
        first_few(code[:60] for each in faulty for code in each.fault_code),
        first_few(f"{each.device_type[:40]} {each.device_id}" for each in faulty),
    )
