"""Which of a node's chip faults are under one member of a gang."""

from piton.api.gang import Cause, Notice, Seat
from piton.cluster.hardware.vnpu import STATIC_RESOURCES
from piton.cluster.health.assessment import BEING_RESET, ChipFaults, Fault
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.fit import uses_ports
from piton.placement.needs import needs_of
from piton.workloads.gang_info import Roster


def on_chips(node: Node, seat: Seat, pod: Pod | None, faults: ChipFaults) -> Fault | None:
    if not faults:
        return None
    # Which chip a static vNPU is cut from shows only once the pod runs, if ever.
    if chips := seat.chips or (sorted(pod.chips) if pod else ()):
        # In a ring's reset, the chip that caused it is to blame.
        under = (faults[chip] for chip in chips if chip in faults)
        return min(under, key=lambda fault: fault.state == BEING_RESET, default=None)
    possible = _possible_chips(node, pod)
    return faults[min(possible)] if possible and possible <= faults.keys() else None


def doubt_about_slices(ledger: Ledger, roster: Roster) -> Notice | None:
    """A fault on some of the chips that a static vNPU may be cut from moves nobody."""
    for pod in roster.members() if roster.terms.resource in STATIC_RESOURCES else ():
        node = ledger.view.nodes.named(pod.node) if pod.occupies_node else None
        faults = ledger.health(node).faulty_chips if node else {}
        if node and (faulty := _possible_chips(node, pod) & faults.keys()):
            message = (
                f"Pod {pod.name} may be on a broken chip: {faults[min(faulty)]}, and the device"
                " plugin does not say which chip its vNPU is cut from. Delete the pod to move it."
            )
            return Notice(reason=Cause.CARD_UNHEALTHY, message=message)
    return None


def on_ports(node: Node, seat: Seat, roster: Roster | None, faults: ChipFaults) -> Fault | None:
    """A port matters only to a job whose traffic goes through it."""
    fault = on_chips(node, seat, None, faults)
    if fault and roster and roster.terms.distributed and uses_ports(needs_of(roster), node):
        return fault
    return None


def _possible_chips(node: Node, pod: Pod | None) -> frozenset[int]:
    if not pod or pod.chips:
        return frozenset()
    return node.static_slices.get(pod.demand.resource, frozenset())
