"""What, if anything, is wrong with each member of a gang."""

from typing import NamedTuple

from piton.api import names
from piton.api.gang import Cause, Seat
from piton.model.health import ChipFaults, Fault
from piton.model.ledger import Ledger
from piton.model.pod import Pod

# Reasons for which a kubelet fails a pod without ever starting it.
_REJECTIONS = ("UnexpectedAdmissionError", "OutOf", "NodeAffinity", "NodePorts", "NodeName")
_DISRUPTIONS = ("Evicted", "Preempting", "NodeShutdown", "Shutdown", "Terminated")


class Trouble(NamedTuple):
    cause: Cause
    rank: int
    text: str
    fault: Fault | None = None
    node_lost: bool = False


def hardware_trouble(ledger: Ledger, seat: Seat, pod: Pod | None) -> Trouble | None:
    """First match wins. A member that is gone is still judged, as its hardware may be why."""
    view = ledger.view
    node = view.nodes.named(seat.node)

    def trouble(cause: Cause, fault: Fault, *, node_lost: bool = False) -> Trouble:
        return Trouble(cause, seat.rank, f"{fault}, under {_who(seat, pod)}", fault, node_lost)

    if view.liveness.lost(seat.node, ledger.now):
        fault = Fault(seat.node, "not Ready" if node else "deleted")
        return trouble(Cause.NODE_UNHEALTHY, fault, node_lost=True)
    if not node:
        return None
    health = ledger.health(node)
    if health.broken:
        return trouble(Cause.NODE_UNHEALTHY, health.broken)
    if faulty := _on(seat, health.faulty_chips):
        return trouble(Cause.CARD_UNHEALTHY, faulty)
    label = pod.meta.labels.get(names.FAULT_TYPE) if pod else None
    if label == "Separate":
        detail = f"pod label {names.FAULT_TYPE}=Separate"
        return trouble(Cause.RELATION_FAULT, Fault(seat.node, "blamed by ClusterD", detail=detail))
    degraded = health.sub_healthy or _on(seat, health.sub_healthy_chips)
    if label == "SubHealth" and not degraded:
        degraded = Fault(seat.node, "sub-healthy", detail=f"pod label {names.FAULT_TYPE}=SubHealth")
    return trouble(Cause.SUB_HEALTH, degraded) if degraded else None


def pod_trouble(seat: Seat, pod: Pod | None) -> Trouble | None:
    """Cause comes before exit code: a pod that was told to stop also exits 137 or 143."""
    who = f"{_who(seat, pod)} on node {seat.node}"
    if pod is None or pod.meta.terminating:
        why = f" ({pod.ending.disruption})" if pod and pod.ending.disruption else ""
        return Trouble(Cause.POD_DISRUPTED, seat.rank, f"{who} was deleted{why}")
    if pod.phase != "Failed":
        return None
    ending = pod.ending
    said = ": ".join(filter(None, (ending.reason or ending.disruption, ending.message.rstrip("."))))
    if ending.reason.startswith(_REJECTIONS):
        return Trouble(Cause.POD_REJECTED, seat.rank, f"the kubelet refused {who} ({said})")
    over_own_limit = "exceed" in ending.message and "limit" in ending.message
    if ending.disruption or (ending.reason in _DISRUPTIONS and not over_own_limit):
        return Trouble(Cause.POD_DISRUPTED, seat.rank, f"{who} was evicted ({said})")
    code = "failed" if ending.exit_code is None else f"exited with code {ending.exit_code}"
    why = said or (ending.exit_reason if ending.exit_reason != "Error" else "")
    return Trouble(Cause.POD_FAILED, seat.rank, f"{who} {code}" + (f" ({why})" if why else ""))


def _who(seat: Seat, pod: Pod | None) -> str:
    return f"pod {pod.name}" if pod else f"the pod of rank {seat.rank}"


def _on(seat: Seat, faults: ChipFaults) -> Fault | None:
    return next((faults[chip] for chip in seat.chips if chip in faults), None) if faults else None
