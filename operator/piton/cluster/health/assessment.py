"""Decides what a node's reports mean for new pods and for running ones."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from piton.api import names
from piton.cluster.hardware.families import Family
from piton.cluster.health.reports import Devices, NodeFault, Report
from piton.cluster.objects.node import Node

NO_DATA, STALE = "without health data", "without fresh health data"
UNREADABLE = "sending unreadable health data"
# NodeD repeats an ongoing fault only this often.
_NODE_REPORT_PERIOD_SECONDS = 1800
_LINK_DOWN = "81078603"
ISOLATED, BEING_RESET, DUE_TO_BE_ISOLATED = "isolated", "being reset", "due to be isolated"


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

    @property
    def state_with_evidence(self) -> str:
        return self.state + (f" ({self.evidence})" if self.evidence else "")

    def __str__(self) -> str:
        chip = "" if self.chip is None else f"chip {self.chip_name} on "
        return f"{chip}node {self.node} is {self.state_with_evidence}"


ChipFaults = Mapping[int, Fault]


@dataclass(frozen=True)
class Health:
    # For new pods
    closed: Fault | None = None
    """No new pod may land on the node."""
    blind: bool = False
    """The node is closed only because its data cannot be trusted."""
    slow: Fault | None = None
    """Only a pod that tolerates sub-health may land on the node."""
    unfit_chips: ChipFaults = field(default_factory=dict)
    slow_chips: ChipFaults = field(default_factory=dict)
    unlinked_chips: ChipFaults = field(default_factory=dict)
    """Chips whose network port is faulty. No pod of a distributed job gets one."""
    flickering_chips: ChipFaults = field(default_factory=dict)
    """Chips whose link is down, but not yet for long enough that the plugin calls it a fault."""
    is_suspect: bool = False
    """The node is used last."""
    listed_free: frozenset[int] | None = None
    super_pod: int | None = None
    rack: int | None = None

    # For running pods
    broken: Fault | None = None
    """Every pod on the node is faulty. A node that is not Ready is left to `Liveness`."""
    sub_healthy: Fault | None = None
    faulty_chips: ChipFaults = field(default_factory=dict)
    sub_healthy_chips: ChipFaults = field(default_factory=dict)
    isolated_ports: ChipFaults = field(default_factory=dict)
    """Like `faulty_chips`, but only for a job that uses the network ports."""
    sub_healthy_ports: ChipFaults = field(default_factory=dict)
    idle_chips: frozenset[int] = frozenset()
    """Those that have the device plugin's code for a hang."""
    unfiltered: "Health | None" = None
    """If ClusterD's data is used: the health by the node's own reports alone."""


def expiries(reports: Iterable[Report], stale_seconds: float) -> Iterator[float]:
    """The times at which these reports may go stale."""
    for report in reports:
        yield report.written_at + stale_seconds
        yield report.written_at + stale_seconds + _NODE_REPORT_PERIOD_SECONDS


def assess(
    node: Node, plugin: Report | None, noded: Report | None, now: float, stale_seconds: float
) -> Health:
    bad_data = _bad_data(node, plugin, now, stale_seconds)
    # Data that cannot be trusted closes the node, and says nothing about running pods.
    devices = plugin.devices if plugin and not bad_data else Devices()
    switch, chips = devices.switch, _ChipAssessor(node, devices)
    broken = _broken(node, switch, noded, now - stale_seconds)
    silent = None if node.ready else Fault(node.name, "not Ready")
    bad = silent or broken or _closed_to_new_pods(node.name, switch, noded)
    if noded and noded.unreadable:
        bad_data = bad_data or _unreadable(node.name, noded)
    unknown = bad_data or _no_inventory(node)
    slow = _fault(node.name, "sub-healthy", switch) if switch.status == "SubHealthy" else None
    faulty = chips.faulty()
    slow_chips = chips.at_level("sub-healthy", "SubHealthFault")
    return Health(
        closed=bad or unknown,
        blind=bool(unknown and not bad),
        slow=slow,
        unfit_chips=chips.in_state(BEING_RESET, devices.recovering) | chips.draining() | faulty,
        slow_chips=slow_chips,
        unlinked_chips=chips.unlinked(),
        flickering_chips=chips.flickering(),
        listed_free=devices.free,
        super_pod=devices.super_pod,
        rack=devices.rack,
        broken=broken,
        sub_healthy=slow,
        faulty_chips=faulty,
        sub_healthy_chips=slow_chips,
        idle_chips=devices.idle,
        isolated_ports=chips.isolated(devices.isolated_ports, network=True),
        sub_healthy_ports=chips.at_level("sub-healthy", "SubHealthFault", network=True),
    )


def with_quarantine(health: Health, node: Node, *, automatic: bool) -> Health:
    """Without `automatic`, only the chips that an administrator took out stay out."""
    if node.quarantine_problem and (automatic or node.quarantine_reasons):
        fault = Fault(node.name, "in quarantine", detail=node.quarantine_problem)
        return replace(health, closed=health.closed or fault)
    detail = f"in quarantine until: piton release {node.name}"
    out = {
        chip: Fault(node.name, "unreliable", chip, "", detail, node.family)
        for chip in (node.quarantined if automatic else ())
    }
    for chip, reason in node.quarantine_reasons.items():
        out[chip] = Fault(node.name, "taken out", chip, "", f'"{reason}", {detail}', node.family)
    return replace(health, unfit_chips={**out, **health.unfit_chips}) if out else health


def _unreadable(node: str, report: Report) -> Fault:
    detail = f"ConfigMap {report.meta.key}: {report.unreadable}"
    return Fault(node, UNREADABLE, detail=detail)


def _bad_data(node: Node, plugin: Report | None, now: float, stale_seconds: float) -> Fault | None:
    if plugin is None:
        missing = f"{names.DEVICE_INFO_NAMESPACE}/{names.DEVICE_INFO_PREFIX}{node.name}"
        detail = f"no ConfigMap {missing}"
        return Fault(node.name, NO_DATA, detail=detail) if node.has_npus else None
    if plugin.unreadable:
        return _unreadable(node.name, plugin)
    if now - plugin.written_at > stale_seconds and node.has_npus:
        detail = f"no report for over {stale_seconds} s; check its device plugin"
        return Fault(node.name, STALE, detail=detail)
    return None


def _no_inventory(node: Node) -> Fault | None:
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


def _closed_to_new_pods(node: str, switch: NodeFault, noded: Report | None) -> Fault | None:
    if noded and noded.verdict.status != "Healthy":
        # An older NodeD says SubHealthy where today's says PreSeparate.
        stale_fault = noded.verdict.status == "UnHealthy"
        return _fault(node, "unhealthy" if stale_fault else DUE_TO_BE_ISOLATED, noded.verdict)
    if switch.status == "PreSeparate":
        return _fault(node, DUE_TO_BE_ISOLATED, switch)
    return None


class _ChipAssessor(NamedTuple):
    """Turns a device report into faults by chip. With `network`, it reads the chips' ports."""

    node: Node
    devices: Devices

    def fault(self, state: str, chip: int, code: str = "", detail: str = "") -> Fault:
        return Fault(self.node.name, state, chip, code, detail, self.devices.family)

    def in_state(self, state: str, chips: Iterable[int], network: bool = False) -> dict[int, Fault]:
        """Each fault quotes the chip's worst entry, if that has a code or is serious."""
        faults = {chip: self.fault(state, chip) for chip in chips}
        for chip, entry in self.devices.worst(network=network).items():
            if chip in faults and (entry.code or entry.is_serious):
                faults[chip] = self.fault(state, chip, entry.code, entry.level)
        return faults

    def at_level(self, state: str, level: str, network: bool = False) -> dict[int, Fault]:
        entries = (e for e in self.devices.faults if (e.level, e.network) == (level, network))
        return {entry.chip: self.fault(state, entry.chip, entry.code, level) for entry in entries}

    def isolated(self, chips: Iterable[int], network: bool = False) -> dict[int, Fault]:
        faults, detail = self.in_state(ISOLATED, chips, network), "listed in ManuallySeparateNPU"
        return {chip: fault._replace(detail=detail) for chip, fault in faults.items()}

    def faulty(self) -> dict[int, Fault]:
        return (
            self.in_state("faulty", self.devices.unhealthy)
            | self.in_state(BEING_RESET, self.devices.bystanders)
            | self.isolated(self.devices.isolated_by_hand - self.devices.isolated_ports)
        )

    def draining(self) -> dict[int, Fault]:
        """At these levels the plugin calls a chip healthy for as long as a pod has it."""
        due_for_reset = self.at_level("due to be reset", "FreeRestartNPU")
        return due_for_reset | self.at_level(DUE_TO_BE_ISOLATED, "PreSeparateNPU")

    def flickering(self) -> dict[int, Fault]:
        return {
            entry.chip: self.fault("losing its link", entry.chip, _LINK_DOWN, entry.level)
            for entry in self.devices.faults
            if entry.level == "NotHandleFault" and _LINK_DOWN in entry.code.split(",")
        }

    def unlinked(self) -> dict[int, Fault]:
        node, devices = self
        if devices.network_unhealthy is None:
            detail = "the device plugin reports no -NetworkUnhealthy list"
            state = "of unknown network health"
            return {chip: self.fault(state, chip, detail=detail) for chip in node.inventory}
        ports = devices.worst(network=True).values()
        down = {port.chip for port in ports if port.is_serious or port.level == "SubHealthFault"}
        down |= devices.network_unhealthy
        return self.in_state("network-unhealthy", down, network=True)


def combined(own: Health, relayed: Health, *, behind: bool) -> Health:
    """The node's own reports together with ClusterD's version of them.

    A new pod avoids a fault in either. A running pod is judged by ClusterD, which hides faults
    that a job is recovering from and adds public ones. But where ClusterD is `behind` the node it
    may be repeating a fault that has healed, so there the two must agree.
    """

    def confirmed(theirs: ChipFaults, ours: ChipFaults) -> dict[int, Fault]:
        trusted = not behind and not own.blind
        return {chip: fault for chip, fault in theirs.items() if trusted or chip in ours}

    # ClusterD does not relay the plugin's list of manually isolated chips.
    by_hand = {chip: fault for chip, fault in own.faulty_chips.items() if fault.state == ISOLATED}
    slow_ports = own.sub_healthy_ports.items()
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
        sub_healthy_ports={chip: f for chip, f in slow_ports if chip in relayed.sub_healthy_ports},
    )
