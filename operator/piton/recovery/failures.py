"""What, if anything, is wrong with each member of a gang."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from piton.api import names
from piton.api.causes import Cause
from piton.api.gang import Notice, Seat
from piton.api.reasons import Reason
from piton.cluster.hardware.vnpu import STATIC_RESOURCES
from piton.cluster.health.assessment import BEING_RESET, ChipFaults, Fault
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_status import Ending, Outcome
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.placement.fit import uses_ports
from piton.placement.needs import needs_of
from piton.workloads.gang_info import GangInfo


class RankFailure(NamedTuple):
    cause: Cause
    rank: int
    text: str
    fault: Fault | None = None
    node_lost: bool = False
    since: float | None = None
    """When the failure was first seen, if it did not count at once."""


def describe(failures: Sequence[RankFailure]) -> str:
    text = first_few((each.text for each in failures), "; ")
    return text[0].upper() + text[1:]


def hardware_failure(
    snapshot: Snapshot,
    seat: Seat,
    pod: Pod | None,
    *,
    crashed: bool = False,
    gang: GangInfo | None = None,
) -> RankFailure | None:
    """The worst fault under one member, even one that is gone, as its hardware may be why.

    Faults of the chips' network ports count only if the member's `gang` is given.
    """
    cache = snapshot.cache
    node = cache.nodes.named(seat.node)

    def failure(cause: Cause, fault: Fault) -> RankFailure:
        return RankFailure(cause, seat.rank, f"{fault}, under {_who(seat, pod)}", fault)

    if cache.liveness.lost(seat.node, snapshot.now):
        lost = failure(Cause.NODE_UNHEALTHY, Fault(seat.node, "not Ready" if node else "deleted"))
        return lost._replace(node_lost=True, since=cache.liveness.silent_since(seat.node))
    if not node:
        return None
    health = snapshot.health(node)
    # ClusterD hides some faults to spare live processes. After a crash, those count too.
    for report in filter(None, (health, health.unfiltered if crashed else None)):
        if report.broken:
            return failure(Cause.NODE_UNHEALTHY, report.broken)
        if faulty := _chip_fault(node, seat, pod, report.faulty_chips):
            return failure(Cause.CARD_UNHEALTHY, faulty)
    if isolated := _port_fault(node, seat, gang, health.isolated_ports):
        return failure(Cause.CARD_UNHEALTHY, isolated)
    if pod and _has_rebooted(seat, pod):
        fault = Fault(seat.node, "back from a restart", detail="its containers were lost")
        return failure(Cause.NODE_UNHEALTHY, fault)
    label = pod.meta.labels.get(names.FAULT_TYPE) if pod else None
    if label == "Separate":
        detail = f"pod label {names.FAULT_TYPE}=Separate"
        return failure(Cause.RELATION_FAULT, Fault(seat.node, "blamed by ClusterD", detail=detail))
    degraded = health.sub_healthy or _chip_fault(node, seat, pod, health.sub_healthy_chips)
    degraded = degraded or _port_fault(node, seat, gang, health.sub_healthy_ports)
    if label == "SubHealth" and not degraded:
        degraded = Fault(seat.node, "sub-healthy", detail=f"pod label {names.FAULT_TYPE}=SubHealth")
    return failure(Cause.SUB_HEALTH, degraded) if degraded else None


def outages(
    snapshot: Snapshot, members: Iterable[tuple[Seat, Pod | None]], since: float
) -> Iterator[RankFailure]:
    """An outage that is too short for the node to count as lost can still crash the job."""
    for seat, pod in members:
        returned_at = snapshot.cache.liveness.returned_at(seat.node)
        was_on_node = pod and (pod.bound_at or pod.meta.creation_timestamp) < returned_at
        if was_on_node and returned_at >= since:
            yield outage(seat, pod)


def outage(seat: Seat, pod: Pod | None) -> RankFailure:
    fault = Fault(seat.node, "back from a short outage")
    return RankFailure(Cause.NODE_UNHEALTHY, seat.rank, f"{fault}, under {_who(seat, pod)}", fault)


def pod_eviction(seat: Seat, pod: Pod) -> RankFailure:
    fault = Fault(seat.node, "evicting pods") if pod.ending.evicted_by_node else None
    text = f"pod {pod.name} on node {seat.node} was evicted ({_kubelet_said(pod.ending)})"
    return RankFailure(Cause.POD_DISRUPTED, seat.rank, text, fault)


def minor_fault(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    """A problem with the job's hardware that is no reason to move the job."""
    cache, seats = snapshot.cache, [seat for seat, pod in gang.seated if pod and pod.occupies_node]
    if silent := sorted({seat.node for seat in seats if cache.liveness.lost_at(seat.node)}):
        patience = f"for up to {cache.settings.node_lost_seconds} s."
        if cache.liveness.braking:
            patience = "as most nodes are silent, so the fault may be in the control plane."
        elif all(map(cache.liveness.is_reprieved, silent)):
            patience = "for as long as the kubelet renews its Lease."
        message = f"Not Ready: {first_few(silent)}."
        if gang.options.evicts:
            message += f" The job is left in place {patience}"
        return Notice(reason=Reason.NODE_NOT_READY, message=message)
    nodes = ((seat, cache.nodes.named(seat.node)) for seat in seats if gang.terms.distributed)
    needs = needs_of(gang)
    links = (
        _chip_fault(node, seat, None, snapshot.health(node).unlinked_chips)
        for seat, node in nodes
        if node and uses_ports(needs, node)
    )
    if down := [str(fault) for fault in links if fault and fault.code]:
        message = f"The job may hang: {first_few(down, '; ')}. Delete a pod to move it."
        return Notice(reason=Reason.CARD_NETWORK_UNHEALTHY, message=message)
    return _static_vnpu_warning(snapshot, gang)


def pod_failure(seat: Seat, pod: Pod | None) -> RankFailure | None:
    """Why a pod was stopped counts before its exit code, as a stopped pod also exits 137 or 143."""
    who = f"{_who(seat, pod)} on node {seat.node}"
    if pod is None or pod.meta.terminating:
        why = f" ({pod.ending.disruption})" if pod and pod.ending.disruption else ""
        if seat.reported:
            fault = None if seat.reported is Cause.POD_FAILED else Fault(seat.node, "reported")
            text = f"{who} was deleted as {seat.reported}"
            return RankFailure(seat.reported, seat.rank, text, fault)
        return RankFailure(Cause.POD_DISRUPTED, seat.rank, f"{who} was deleted{why}")
    if pod.operator_request == "delete":
        return RankFailure(Cause.POD_DISRUPTED, seat.rank, f"ClusterD asked to delete {who}")
    ending, said = pod.ending, _kubelet_said(pod.ending)
    match pod.outcome:
        case Outcome.REJECTED:
            return RankFailure(Cause.POD_REJECTED, seat.rank, f"the kubelet refused {who} ({said})")
        case Outcome.DISRUPTED:
            return pod_eviction(seat, pod)
        case Outcome.CRASHED:
            text = f"{who} {how_it_failed(ending, said)}"
            return RankFailure(Cause.POD_FAILED, seat.rank, text, since=pod.failed_at)
        case Outcome.SUCCEEDED | None:
            return None


def has_restarted(seat: Seat, pod: Pod) -> bool:
    """Whether the kubelet has restarted a container since the seat last counted its restarts."""
    is_left_to_kubelet = not (pod.failed_at or pod.meta.terminating)
    return pod.restarts.total > (seat.restarts or 0) and is_left_to_kubelet


def how_it_failed(ending: Ending, kubelet_said: str = "") -> str:
    how = "failed" if ending.exit_code is None else f"exited with code {ending.exit_code}"
    why = kubelet_said or (ending.exit_reason if ending.exit_reason != "Error" else "")
    return f"{how} ({why})" if why else how


def _kubelet_said(ending: Ending) -> str:
    return ": ".join(filter(None, (ending.reason or ending.disruption, ending.message.rstrip("."))))


def _has_rebooted(seat: Seat, pod: Pod) -> bool:
    if has_restarted(seat, pod):
        return pod.restarts.is_recent and pod.restarts.last.containers_lost
    return pod.ending.containers_lost


def _who(seat: Seat, pod: Pod | None) -> str:
    return f"pod {pod.name}" if pod else f"the pod of rank {seat.rank}"


def _chip_fault(node: Node, seat: Seat, pod: Pod | None, faults: ChipFaults) -> Fault | None:
    if not faults:
        return None
    # Which chip a static vNPU is cut from shows only once the pod runs, if ever.
    if chips := seat.chips or (sorted(pod.chips) if pod else ()):
        # In a ring's reset, the chip that caused it is to blame.
        under = (faults[chip] for chip in chips if chip in faults)
        return min(under, key=lambda fault: fault.state == BEING_RESET, default=None)
    possible = _possible_chips(node, pod)
    return faults[min(possible)] if possible and possible <= faults.keys() else None


def _static_vnpu_warning(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    """A pod is not moved if only some of the chips that its vNPU may be cut from are faulty."""
    for pod in gang.members() if gang.terms.resource in STATIC_RESOURCES else ():
        node = snapshot.cache.nodes.named(pod.node) if pod.occupies_node else None
        faults = snapshot.health(node).faulty_chips if node else {}
        if node and (faulty := _possible_chips(node, pod) & faults.keys()):
            message = (
                f"Pod {pod.name} may be on a broken chip: {faults[min(faulty)]}, and the device"
                " plugin does not say which chip its vNPU is cut from. Delete the pod to move it."
            )
            return Notice(reason=Cause.CARD_UNHEALTHY, message=message)
    return None


def _port_fault(node: Node, seat: Seat, gang: GangInfo | None, faults: ChipFaults) -> Fault | None:
    """A port matters only to a job whose traffic goes through it."""
    fault = _chip_fault(node, seat, None, faults)
    if fault and gang and gang.terms.distributed and uses_ports(needs_of(gang), node):
        return fault
    return None


def _possible_chips(node: Node, pod: Pod | None) -> frozenset[int]:
    if not pod or pod.chips:
        return frozenset()
    return node.static_slices.get(pod.requirements.resource, frozenset())
