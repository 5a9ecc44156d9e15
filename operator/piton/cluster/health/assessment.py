"""The decision table: what a node's reports mean for new pods and for running ones."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from piton.api import names
from piton.cluster.hardware.families import Family
from piton.cluster.health.reports import Devices, NodeFault, Report
from piton.cluster.objects.node import Node

NO_DATA, STALE = "without health data", "without fresh health data"
UNREADABLE = "sending unreadable health data"
# NodeD repeats a standing fault only this often.
_NODE_REPORT_PERIOD_SECONDS = 1800
_LINK_DOWN = "81078603"
ISOLATED, BEING_RESET = "isolated", "being reset"


class Fault(NamedTuple):
    """Something wrong with a node, or with one chip of it."""

    node: str
    state: str
    """Completes "the node is ..." or "the chip is ..."."""
    chip: int | None = None
    code: str = ""
    detail: str = ""
    family: Family = Family.ASCEND_910

    @property
    def chip_name(self) -> str | None:
        return None if self.chip is None else self.family.chip(self.chip)

    @property
    def evidence(self) -> str:
        return ", ".join(filter(None, (self.code and f"code {self.code}", self.detail)))

    @property
    def place(self) -> str:
        chip = "" if self.chip is None else f" {self.chip_name}"
        return self.node + chip + (f" [{self.evidence}]" if self.evidence else "")

    def __str__(self) -> str:
        chip = "" if self.chip is None else f"chip {self.chip_name} on "
        evidence = f" ({self.evidence})" if self.evidence else ""
        return f"{chip}node {self.node} is {self.state}{evidence}"


ChipFaults = Mapping[int, Fault]


@dataclass(frozen=True)
class Health:
    # For new pods
    closed: Fault | None = None
    """None may land."""
    blind: bool = False
    """It is closed only because its data cannot be trusted."""
    slow: Fault | None = None
    """Only one that ignores sub-health may land."""
    unfit_chips: ChipFaults = field(default_factory=dict)
    slow_chips: ChipFaults = field(default_factory=dict)
    unlinked_chips: ChipFaults = field(default_factory=dict)
    """Given to no pod of a distributed job."""
    flickering_chips: ChipFaults = field(default_factory=dict)
    """Their link is down, but not yet for long enough that the plugin minds."""
    listed_free: frozenset[int] | None = None
    super_pod: int | None = None

    # For running pods
    broken: Fault | None = None
    """Every pod here is faulty. Silence is judged separately, with patience."""
    sub_healthy: Fault | None = None
    faulty_chips: ChipFaults = field(default_factory=dict)
    sub_healthy_chips: ChipFaults = field(default_factory=dict)
    isolated_ports: ChipFaults = field(default_factory=dict)
    """As `faulty_chips`, for a job that uses the ports."""
    sub_healthy_ports: ChipFaults = field(default_factory=dict)
    unfiltered: "Health | None" = None
    """The node's own word, where ClusterD's counts instead."""


def ages_at(reports: Iterable[Report], stale_seconds: float) -> Iterator[float]:
    """The times at which the same reports may come to mean something else."""
    for report in reports:
        yield report.written_at + stale_seconds
        yield report.written_at + stale_seconds + _NODE_REPORT_PERIOD_SECONDS


def assess(
    node: Node, plugin: Report | None, noded: Report | None, now: float, stale_seconds: float
) -> Health:
    blind = _blindness(node, plugin, now, stale_seconds)
    # Data that cannot be trusted closes the node, and says nothing about running pods.
    devices = plugin.devices if plugin and not blind else Devices()
    switch = devices.switch
    broken = _broken(node, switch, noded, now - stale_seconds)
    silent = None if node.ready else Fault(node.name, "not Ready")
    bad = silent or broken or _shunned(node.name, switch, noded)
    if noded and noded.unreadable:
        blind = blind or _unreadable(node.name, noded)
    unknown = blind or _bare(node)
    slow = _fault(node.name, "sub-healthy", switch) if switch.status == "SubHealthy" else None
    faulty = _faulty_chips(node.name, devices)
    slow_chips = _at_level(node.name, "sub-healthy", "SubHealthFault", devices)
    return Health(
        closed=bad or unknown,
        blind=bool(unknown and not bad),
        slow=slow,
        unfit_chips=_chips(node.name, BEING_RESET, devices.recovering, devices)
        | _spared_chips(node.name, devices)
        | faulty,
        slow_chips=slow_chips,
        unlinked_chips=_unlinked_chips(node, devices),
        flickering_chips=_flickering_chips(node.name, devices),
        listed_free=devices.free,
        super_pod=devices.super_pod,
        broken=broken,
        sub_healthy=slow,
        faulty_chips=faulty,
        sub_healthy_chips=slow_chips,
        isolated_ports=_isolated(node.name, devices.isolated_ports, devices, network=True),
        sub_healthy_ports=_at_level(
            node.name, "sub-healthy", "SubHealthFault", devices, network=True
        ),
    )


def with_quarantine(health: Health, node: Node) -> Health:
    if node.quarantine_problem:
        fault = Fault(node.name, "in quarantine", detail=node.quarantine_problem)
        return replace(health, closed=health.closed or fault)
    detail = f"in quarantine until: piton release {node.name}"
    out = {
        chip: Fault(node.name, "unreliable", chip, "", detail, node.family)
        for chip in node.quarantined
    }
    return replace(health, unfit_chips={**out, **health.unfit_chips}) if out else health


def _unreadable(node: str, report: Report) -> Fault:
    detail = f"ConfigMap {report.meta.key}: {report.unreadable}"
    return Fault(node, UNREADABLE, detail=detail)


def _blindness(node: Node, plugin: Report | None, now: float, stale_seconds: float) -> Fault | None:
    if plugin is None:
        missing = (
            f"no ConfigMap {names.DEVICE_INFO_NAMESPACE}/{names.DEVICE_INFO_PREFIX}{node.name}"
        )
        return Fault(node.name, NO_DATA, detail=missing) if node.has_npus else None
    if plugin.unreadable:
        return _unreadable(node.name, plugin)
    if now - plugin.written_at > stale_seconds and node.has_npus:
        detail = f"no report for over {stale_seconds} s; check its device plugin"
        return Fault(node.name, STALE, detail=detail)
    return None


def _bare(node: Node) -> Fault | None:
    if node.has_npus and node.inventory_problem:
        return Fault(node.name, "without a chip inventory", detail=node.inventory_problem)
    return None


def _fault(node: str, state: str, verdict: NodeFault) -> Fault:
    return Fault(node, state, code=verdict.code, detail=verdict.parts)


def _broken(node: Node, switch: NodeFault, noded: Report | None, stale_at: float) -> Fault | None:
    if node.isolated:
        return Fault(node.name, "unhealthy", detail=f"annotation {names.NODE_HEALTHY_STATUS}")
    verdicts = [switch]
    if noded and noded.written_at + _NODE_REPORT_PERIOD_SECONDS >= stale_at:
        verdicts.insert(0, noded.verdict)
    bad = (verdict for verdict in verdicts if verdict.status == "UnHealthy")
    return next((_fault(node.name, "unhealthy", verdict) for verdict in bad), None)


def _shunned(node: str, switch: NodeFault, noded: Report | None) -> Fault | None:
    if noded and noded.verdict.status != "Healthy":
        # An older NodeD says SubHealthy where today's says PreSeparate.
        stale_fault = noded.verdict.status == "UnHealthy"
        return _fault(node, "unhealthy" if stale_fault else "due to be isolated", noded.verdict)
    if switch.status == "PreSeparate":
        return _fault(node, "due to be isolated", switch)
    return None


def _chips(
    node: str, state: str, chips: Iterable[int], devices: Devices, *, network: bool = False
) -> dict[int, Fault]:
    entries = devices.worst(network=network)
    return {
        chip: Fault(node, state, chip, entries[chip].code, entries[chip].level, devices.family)
        if chip in entries and (entries[chip].code or entries[chip].is_serious)
        else Fault(node, state, chip, family=devices.family)
        for chip in chips
    }


def _at_level(
    node: str, state: str, level: str, devices: Devices, *, network: bool = False
) -> dict[int, Fault]:
    return {
        fault.chip: Fault(node, state, fault.chip, fault.code, level, devices.family)
        for fault in devices.faults
        if (fault.level, fault.network) == (level, network)
    }


def _isolated(
    node: str, chips: Iterable[int], devices: Devices, *, network: bool = False
) -> dict[int, Fault]:
    faults = _chips(node, ISOLATED, chips, devices, network=network).items()
    return {chip: fault._replace(detail="listed in ManuallySeparateNPU") for chip, fault in faults}


def _faulty_chips(node: str, devices: Devices) -> dict[int, Fault]:
    return (
        _chips(node, "faulty", devices.unhealthy, devices)
        | _chips(node, BEING_RESET, devices.bystanders, devices)
        | _isolated(node, devices.isolated_by_hand - devices.isolated_ports, devices)
    )


def _spared_chips(node: str, devices: Devices) -> dict[int, Fault]:
    """At these levels the plugin calls a chip healthy for as long as a pod has it."""
    due_for_reset = _at_level(node, "due to be reset", "FreeRestartNPU", devices)
    return due_for_reset | _at_level(node, "due to be isolated", "PreSeparateNPU", devices)


def _flickering_chips(node: str, devices: Devices) -> dict[int, Fault]:
    return {
        fault.chip: Fault(
            node, "losing its link", fault.chip, _LINK_DOWN, fault.level, devices.family
        )
        for fault in devices.faults
        if fault.level == "NotHandleFault" and _LINK_DOWN in fault.code.split(",")
    }


def _unlinked_chips(node: Node, devices: Devices) -> dict[int, Fault]:
    if devices.network_unhealthy is None:
        detail = "the device plugin reports no -NetworkUnhealthy list"
        state = "of unknown network health"
        return {chip: Fault(node.name, state, chip, detail=detail) for chip in node.inventory}
    ports = devices.worst(network=True).values()
    down = {port.chip for port in ports if port.is_serious or port.level == "SubHealthFault"}
    down |= devices.network_unhealthy
    return _chips(node.name, "network-unhealthy", down, devices, network=True)


def filtered(own: Health, relayed: Health, *, behind: bool) -> Health:
    """The node's own reports together with ClusterD's version of them.

    A new pod avoids what either mistrusts. A running pod is judged by ClusterD, which hides faults
    that a job is recovering from and adds public ones. But where ClusterD is `behind` the node it
    may be repeating a fault that has healed, so there the two must agree.
    """

    def confirmed(theirs: ChipFaults, ours: ChipFaults) -> dict[int, Fault]:
        trusted = not behind and not own.blind
        return {chip: fault for chip, fault in theirs.items() if trusted or chip in ours}

    # ClusterD does not relay this list.
    by_hand = {chip: fault for chip, fault in own.faulty_chips.items() if fault.state == ISOLATED}
    return replace(
        own,
        closed=own.closed or relayed.closed,
        blind=own.blind if own.closed else relayed.blind,
        unfit_chips={**own.unfit_chips, **relayed.unfit_chips},
        slow_chips={**own.slow_chips, **relayed.slow_chips},
        unfiltered=own,
        broken=own.broken and relayed.broken,
        sub_healthy=own.sub_healthy and relayed.sub_healthy,
        faulty_chips=confirmed(relayed.faulty_chips, own.faulty_chips) | by_hand,
        sub_healthy_chips=confirmed(relayed.sub_healthy_chips, own.sub_healthy_chips),
        sub_healthy_ports={
            chip: fault
            for chip, fault in own.sub_healthy_ports.items()
            if chip in relayed.sub_healthy_ports
        },
    )
