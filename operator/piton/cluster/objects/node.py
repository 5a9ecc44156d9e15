"""A node and its inventory of chips."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Self, TypeVar

from pydantic import TypeAdapter, ValidationError

from piton.api import core, names
from piton.api.base import Json, ObjectMeta, first_problem
from piton.api.devices import BaseDeviceInfo, FaultRecord
from piton.api.node_check import CheckResult
from piton.api.node_record import Entry, read_record
from piton.api.quantity import UNIT
from piton.api.share import ALL_CORES
from piton.cluster.hardware import shares
from piton.cluster.hardware.chips import (
    LogicId,
    family_in,
    parse_chip_list,
    static_slices_in,
    whole_chip,
)
from piton.cluster.hardware.families import FAMILIES, Family
from piton.cluster.hardware.kinds import Form, Kind, kind_of_form, kind_of_node
from piton.cluster.objects.matcher import Matcher
from piton.cluster.objects.requirements import NPU_PREFIXES, NodeTerm, PodRequirements
from piton.cluster.objects.selectors import matches

_INVENTORY = TypeAdapter(dict[str, BaseDeviceInfo])
_HISTORY = TypeAdapter(dict[str, FaultRecord])
_Value = TypeVar("_Value")
_UNKNOWN_POSITION = -2
# `kubectl describe` cuts an annotation's line at 138 characters, and 16 chips take 39 of them.
LONGEST_REASON = 99
_REASON_LINE = re.compile(r"^([0-9]{1,3}(?:,[0-9]{1,3})*): (.+)$", re.MULTILINE)


def is_usable_address(text: str) -> bool:
    """The plugin writes "" or "-1" for an address that it could not read."""
    try:
        return not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        return False


@dataclass(frozen=True)
class Node:
    # Left out of comparison, so that a heartbeat is not a change.
    meta: ObjectMeta = field(compare=False)
    labels: Mapping[str, str]
    ready: bool
    ready_since: float | None
    """By the node's own clock."""
    marked_silent_at: float | None
    """When Kubernetes set Ready to Unknown. None if the condition is the kubelet's own."""
    cordoned: bool
    taints: tuple[core.Taint, ...]
    allocatable: Mapping[str, int]
    """Shared chips count as chips here, though the kubelet counts their per cents."""
    per_cents: int
    """How many of those the node has in all. 0 if its device plugin does not share chips."""
    address: str
    has_npus: bool
    family: Family
    inventory: Mapping[int, BaseDeviceInfo]
    """The whole chips, without those that an administrator has cut into vNPUs."""
    static_slices: Mapping[str, frozenset[int]]
    """By resource: the chips that are cut into vNPUs of that size."""
    inventory_problem: str
    isolated: bool
    """ClusterD has marked the whole node unhealthy."""
    super_pod: int
    rack: int | None
    card_form: str
    server_index: int
    quarantined: frozenset[int]
    quarantine_reasons: Mapping[int, str]
    """For the quarantined chips that an administrator took out."""
    quarantine_problem: str
    fault_history: Mapping[int, FaultRecord]
    conditions: frozenset[str]
    """The types that are True."""
    boot_id: str
    record: tuple[Entry, ...]
    check: CheckResult

    @classmethod
    def parse(cls, raw: Json) -> Self:
        node = core.NodeObject.model_validate(raw)
        annotations, status = node.metadata.annotations, node.status
        listed, problem = _inventory(annotations.get(names.BASE_DEVICE_INFOS))
        static_slices = static_slices_in(listed)
        sliced = {chip for chips in static_slices.values() for chip in chips}
        inventory = {chip: info for chip, info in _by_number(listed).items() if chip not in sliced}
        since = {c.status: c.last_transition_time for c in status.conditions if c.type == "Ready"}
        capacity = (name for name, amount in status.capacity.items() if amount)
        quarantined, quarantine_problem = _quarantine(annotations.get(names.QUARANTINE, ""))
        reasons = _quarantine_reasons(annotations.get(names.QUARANTINE_REASONS, ""))
        if not quarantine_problem:
            # An older `piton release` leaves the reasons behind.
            reasons = {chip: text for chip, text in reasons.items() if chip in quarantined}
        family = family_in(listed) or family_in(status.capacity) or Family.ASCEND_910
        units = status.capacity.get(family.resource, 0) // UNIT
        offers_shares = units >= ALL_CORES and FAMILIES[family].most_shared_memory > 0
        allocatable = dict(status.allocatable)
        if offers_shares:
            allocatable[family.resource] = allocatable.get(family.resource, 0) // ALL_CORES
        if FAMILIES[family].has_logic_ids:
            problem = problem or _without_logic_id(listed)
        return cls(
            meta=node.metadata.changed(annotations={}),
            labels=node.metadata.labels,
            ready="True" in since,
            ready_since=since.get("True"),
            marked_silent_at=since.get("Unknown"),
            cordoned=node.spec.unschedulable,
            taints=node.spec.taints,
            allocatable=allocatable,
            per_cents=units if offers_shares else 0,
            address=next((a.address for a in status.addresses if a.type == "InternalIP"), ""),
            has_npus=bool(inventory) or any(name.startswith(NPU_PREFIXES) for name in capacity),
            family=family,
            inventory=inventory,
            static_slices=static_slices,
            inventory_problem=problem,
            isolated=annotations.get(names.NODE_HEALTHY_STATUS) == "UnHealthy",
            super_pod=_position(annotations.get(names.SUPER_POD_ID, "")),
            rack=_position(annotations[names.RACK_ID]) if names.RACK_ID in annotations else None,
            card_form=annotations.get(names.CARD_FORM, ""),
            server_index=_position(annotations.get(names.SERVER_INDEX, "")),
            quarantined=quarantined,
            quarantine_reasons=reasons,
            quarantine_problem=quarantine_problem,
            fault_history=_fault_history(annotations.get(names.FAULT_HISTORY, "{}")),
            conditions=frozenset(c.type for c in status.conditions if c.status == "True"),
            boot_id=status.node_info.boot_id,
            record=read_record(annotations.get(names.SUSPICION)),
            check=CheckResult.read(annotations.get(names.CHECK_RESULT)),
        )

    @cached_property
    def name(self) -> str:
        return self.meta.name

    @cached_property
    def kind(self) -> Kind | None:
        # The size comes from the highest chip number, so a missing chip does not change the kind.
        size = max((each.number for each in self.physical_ids), default=-1) + 1
        if not FAMILIES[self.family].has_fabric_levels:
            return kind_of_node(self.labels, size, self.family)
        in_super_pod = self.super_pod >= 0 and not self.card_form
        form = Form(self.card_form, in_super_pod, in_super_pod and self.rack is not None)
        return kind_of_form(form, size)

    def suits(self, kind: Kind) -> bool:
        """Whether the node is wired as the kind's rules assume, as far as it says."""
        if not self.kind or kind.suits(self.kind):
            return True
        if self.kind.form is not None or names.ACCELERATOR_TYPE in self.labels:
            return False
        # A chip's name does not tell a server from a host with cards.
        return names.CHIP_NAME not in self.labels or not kind.networked

    def logic_id(self, chip: int) -> LogicId:
        info = self.inventory.get(chip) if FAMILIES[self.family].has_logic_ids else None
        return LogicId(info.device_id if info and info.device_id is not None else chip)

    @property
    def physical_ids(self) -> dict[LogicId, int]:
        return {self.logic_id(chip): chip for chip in self.inventory}

    @cached_property
    def is_shared(self) -> bool:
        """Whether whole-chip pods must keep off. The kubelet would refuse them."""
        return self.per_cents > 0 or self.labels.get(names.SHARED_NODE) == "true"

    @cached_property
    def chip_memory(self) -> int:
        return shares.chip_memory(self.labels)

    @property
    def sharing_problem(self) -> str:
        """Nothing ties the administrator's label to the device plugin's flags."""
        if not self.is_shared or not self.inventory:
            return ""
        if self.per_cents < ALL_CORES * len(self.inventory):
            return f"its device plugin lacks -shareDevCount={ALL_CORES}"
        if self.labels.get(names.SHARED_NODE) != "true":
            return f"it lacks label {names.SHARED_NODE}=true"
        return "" if self.chip_memory else f"label {names.CHIP_MEMORY} is not like 64G"

    @cached_property
    def unaddressed(self) -> frozenset[int]:
        chips = () if FAMILIES[self.family].has_fabric_levels else self.inventory.items()
        return frozenset(chip for chip, info in chips if not is_usable_address(info.ip))


def _inventory(text: str | None) -> tuple[dict[str, BaseDeviceInfo], str]:
    if text is None:
        return {}, f"annotation {names.BASE_DEVICE_INFOS} is missing"
    try:
        listed = _INVENTORY.validate_json(text)
    except ValidationError as error:
        return {}, f"annotation {names.BASE_DEVICE_INFOS} is unreadable: {first_problem(error)}"
    return {name: info for name, info in listed.items() if family_in([name])}, ""


def _without_logic_id(listed: Mapping[str, BaseDeviceInfo]) -> str:
    """With a wrong id, a container would get another pod's chip."""
    seen: set[int | None] = {None}
    for name, info in listed.items():
        if info.device_id in seen:
            return f"annotation {names.BASE_DEVICE_INFOS} gives {name[:40]} no DeviceID of its own"
        seen.add(info.device_id)
    return ""


def _quarantine(text: str) -> tuple[frozenset[int], str]:
    try:
        return parse_chip_list(text), ""
    except ValueError as error:
        return frozenset(), f"annotation {names.QUARANTINE} is unreadable: {error}"


def _quarantine_reasons(text: str) -> dict[int, str]:
    lines = _REASON_LINE.findall(text)
    return {int(chip): why[:LONGEST_REASON] for chips, why in lines for chip in chips.split(",")}


def _fault_history(text: str) -> dict[int, FaultRecord]:
    try:
        return _by_number(_HISTORY.validate_json(text))
    except ValidationError:
        return {}


def _by_number(by_name: Mapping[str, _Value]) -> dict[int, _Value]:
    numbered = ((whole_chip(name), value) for name, value in by_name.items())
    return {chip: value for chip, value in numbered if chip is not None}


def _position(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        return _UNKNOWN_POSITION


def selects(requirements: PodRequirements, node: Node) -> bool:
    if not matches(requirements.node_selector, node.labels):
        return False
    terms = requirements.node_terms
    return terms is None or bool(_matching(_required(terms), node))


def liking(requirements: PodRequirements, node: Node) -> int:
    """The weights of the preferred node terms that the node meets, added up."""
    if not requirements.preferred_nodes:
        return 0
    matcher, by_power = _preferred(requirements.preferred_nodes)
    met = _matching(matcher, node)
    return sum((met & terms).bit_count() << power for power, terms in enumerate(by_power))


def _matching(matcher: Matcher, node: Node) -> int:
    return matcher.matching(node.labels, {"metadata.name": node.name})


@lru_cache(maxsize=1024)
def _required(terms: frozenset[NodeTerm]) -> Matcher:
    # An empty term matches no node.
    return Matcher(filter(any, terms))


@lru_cache(maxsize=1024)
def _preferred(weighted: frozenset[tuple[NodeTerm, int]]) -> tuple[Matcher, list[int]]:
    """Also, for each power of two, the mask of the terms whose weight includes it."""
    weights = {term: weight for term, weight in weighted if any(term)}
    matcher = Matcher(weights)
    return matcher, [
        matcher.mask_of(n for n, weight in enumerate(weights.values()) if weight >> power & 1)
        for power in range(max(weights.values(), default=0).bit_length())
    ]


def repelling_taint(requirements: PodRequirements, node: Node) -> core.Taint | None:
    for taint in node.taints:
        if taint.effect != "PreferNoSchedule" and not requirements.tolerates(taint):
            return taint
    return None
