"""Binding, as the device plugin needs it done.

The kubelet tells the plugin only how many chips a container wants. The plugin then picks the
oldest pod on the node that wants that many and that it has not marked consumed. Two such pods
could be handed each other's chips, so there is never more than one.
"""

from collections.abc import Iterable

from piton.api import names
from piton.api.devices import SLICE_ADDRESS, BaseDeviceInfo, DeviceConfiguration, PodDevice
from piton.api.gang import Seat
from piton.cluster.actions import Bind
from piton.cluster.hardware.families import FAMILIES
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import fit
from piton.placement.needs import FilterFailure, needs_of
from piton.placement.volumes.binding import awaited_volumes, spoiled_volumes
from piton.workloads.gang_info import GangInfo

# Whole chips queue by their number. Slices all queue together, until the one before is cut.
_CORES_LINE = -1


def binds(snapshot: Snapshot, gang: GangInfo) -> list[Bind]:
    """The binds that are safe now. The rest follow as the plugin takes up those before them."""
    if awaited_volumes(snapshot, gang):
        return []
    result = []
    sent: set[tuple[str, int]] = set()
    for seat, pod in gang.to_bind:
        node, line = snapshot.cache.nodes.named(seat.node), _line(seat, pod)
        queued = (seat.node, line) in sent or snapshot.bind_in_flight(seat.node, line)
        if not node or (line and queued) or _blocker(snapshot, node, line):
            continue
        sent.add((node.name, line))
        marks = annotations(pod, node, seat, gang.terms.distributed, snapshot.now) if line else {}
        marks |= seat.annotations or {}
        marks |= gang.identity(pod)
        if seat.in_place:
            marks[names.RESCHEDULE_IN_PLACE] = "true"
        result.append(Bind(pod.meta.key, pod.uid, node.name, seat.chips, line, marks))
    return result


def blocked_seats(snapshot: Snapshot, gang: GangInfo) -> dict[int, str]:
    """By rank, what a bind that is overdue waits for. One that waits for nothing is just late."""
    refusal, blocked = snapshot.cache.refusals.get(gang.key), {}
    for seat, pod in gang.to_bind:
        node = snapshot.cache.nodes.named(seat.node)
        if why := (node and _blocker(snapshot, node, _line(seat, pod))) or (
            refusal and str(refusal)
        ):
            blocked[seat.rank] = why
    return blocked | awaited_volumes(snapshot, gang)


def spoiled_seats(snapshot: Snapshot, gang: GangInfo) -> dict[int, str]:
    """By rank, why a seat that was promised can no longer be taken."""
    needs, spoiled = needs_of(gang), spoiled_volumes(snapshot, gang)
    capacities: dict[str, NodeCapacity] = {}
    for seat, pod in gang.to_bind:
        if not (node := snapshot.cache.nodes.named(seat.node)):
            spoiled[seat.rank] = f"node {seat.node} was deleted"
            continue
        if snapshot.health(node).blind:
            # Bad data holds the bind back, but must not evict the pods that are bound already.
            continue
        if node.name not in capacities:
            capacities[node.name] = snapshot.capacity(node, gang.key)
        answer = fit(pod.requirements, needs, capacities[node.name], only=seat.chips)
        if isinstance(answer, FilterFailure):
            spoiled[seat.rank] = f"its node is now {answer.cause} ({answer.example or node.name})"
        else:
            capacities[node.name].seat(pod.requirements, seat)
    return spoiled


def annotations(pod: Pod, node: Node, seat: Seat, distributed: bool, now: float) -> dict[str, str]:
    marks = {
        names.PREDICATE_TIME: str(int(now * 1e9)),
        names.DISTRIBUTED_JOB: "true" if distributed else "false",
    }
    if pod.requirements.vnpu:
        # The plugin names the slice once it has cut it.
        chips = ",".join(map(str, seat.chips))
        marks[names.NPU_CORE] = f"{chips}-{seat.template}" if seat.template else chips
        if FAMILIES[node.family].plugin_describes_vnpus:
            return marks
    else:
        # For a whole-node pod the plugin adds no AscendReal and no configuration.
        marks[pod.requirements.resource] = marks[names.ASCEND_REAL] = node.family.chips(seat.chips)
    return marks | {names.DEVICE_CONFIGURATION: describe(pod, node, seat.chips).model_dump_json()}


def describe(pod: Pod, node: Node, chips: Iterable[int]) -> DeviceConfiguration:
    """What the plugin would write. A chip that is not in the inventory is cut into static vNPUs."""
    cut = BaseDeviceInfo(ip=SLICE_ADDRESS)
    return DeviceConfiguration(
        pod_name=pod.name,
        server_id=pod.uid,
        server_ip=node.address,
        host_ip=node.address,
        super_pod_id=node.super_pod,
        server_index=str(node.server_index),
        devices=tuple(
            PodDevice(
                device_id=str(chip),
                device_ip=info.ip,
                super_device_id=str(info.super_device_id),
            )
            for chip in sorted(chips)
            for info in [node.inventory.get(chip, cut)]
        ),
    )


def _line(seat: Seat, pod: Pod) -> int:
    """Pods in one line on a node are bound one at a time. 0 is no line."""
    return _CORES_LINE if pod.requirements.vnpu else len(seat.chips)


def _blocker(snapshot: Snapshot, node: Node, line: int) -> str:
    if closed := snapshot.health(node).closed:
        return str(closed)
    for pod in snapshot.cache.pods.on_node(node.name) if line else ():
        uncut = pod.occupies_node and pod.slice is not None and not pod.slice.cut
        in_line = line == (_CORES_LINE if pod.requirements.vnpu else pod.requirements.chips)
        if in_line and (pod.awaits_device_plugin or uncut):
            return f"the device plugin on node {node.name} did not take up pod {pod.name}"
    return ""
