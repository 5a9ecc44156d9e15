"""Turns seats into binds, in the order and with the annotations that the device plugin needs.

The kubelet tells the plugin only how many chips a container wants. The plugin then picks the
oldest pod on the node that wants that many and that it has not marked consumed. Two such pods
could be handed each other's chips, so there is never more than one. The same goes for two shares
with one quota of cores.
"""

from collections.abc import Collection, Iterable

from piton.api import names
from piton.api.devices import SLICE_ADDRESS, BaseDeviceInfo, DeviceConfiguration, PodDevice
from piton.api.gang import Seat
from piton.cluster.actions import Bind
from piton.cluster.hardware.chips import logic_names
from piton.cluster.hardware.families import FAMILIES
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import fit
from piton.placement.needs import FilterFailure, needs_of
from piton.placement.volumes.binding import awaited_volumes, spoiled_volumes
from piton.workloads.gang_info import GangInfo

# All dynamic vNPUs are of one size class: each waits until the one before it is cut.
_ANY_VNPU = -1


def binds(snapshot: Snapshot, gang: GangInfo) -> list[Bind]:
    """The binds that are safe now. The rest follow as the plugin takes up the earlier pods."""
    if awaited_volumes(snapshot, gang):
        return []
    result = []
    sent: set[tuple[str, int]] = set()
    for seat, pod in gang.to_bind:
        node, size = snapshot.cache.nodes.named(seat.node), _size_class(pod)
        must_wait = (seat.node, size) in sent or snapshot.bind_in_flight(seat.node, size)
        if not node or (size and must_wait) or _blocker(snapshot, node, size):
            continue
        if gang.is_giving_up(pod):
            continue
        sent.add((node.name, size))
        marks = _for_plugin(pod, node, seat, gang.terms.distributed, snapshot.now) if size else {}
        marks |= seat.annotations or {}
        marks |= gang.identity(pod) | {names.CHARGED_TO: gang.group.queue}
        if seat.in_place:
            marks[names.RESCHEDULE_IN_PLACE] = "true"
        version = None if pod.meta.controller else pod.meta.resource_version
        result.append(Bind(pod.meta.key, pod.uid, node.name, seat.chips, size, marks, version))
    return result


def blocked_seats(snapshot: Snapshot, gang: GangInfo) -> dict[int, str]:
    """By rank, what an overdue bind waits for. A bind that is merely late is left out."""
    refusal, blocked = snapshot.cache.refusals.get(gang.key), {}
    for seat, pod in gang.to_bind:
        node = snapshot.cache.nodes.named(seat.node)
        if node and (blocker := _blocker(snapshot, node, _size_class(pod))):
            blocked[seat.rank] = blocker
        elif refusal:
            blocked[seat.rank] = str(refusal)
    return blocked | awaited_volumes(snapshot, gang)


def invalid_seats(snapshot: Snapshot, gang: GangInfo) -> dict[int, str]:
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
            if node.name in snapshot.reservations.earmarked:
                # The snapshot does not know yet of a seat that backfill has just found.
                capacities[node.name].reservation = ""
        answer = fit(pod.requirements, needs, capacities[node.name], only=seat.chips)
        if isinstance(answer, FilterFailure):
            spoiled[seat.rank] = f"its node is now {answer.cause} ({answer.example or node.name})"
        else:
            capacities[node.name].seat(pod.requirements, seat)
    return spoiled


def _for_plugin(pod: Pod, node: Node, seat: Seat, distributed: bool, now: float) -> dict[str, str]:
    """The annotations from which the device plugin learns the pod's chips."""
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
        # Where the two kinds of id differ, it would get one of those wrong.
        marks[pod.requirements.resource] = logic_names(node.family, map(node.logic_id, seat.chips))
        marks[names.ASCEND_REAL] = node.family.chips(seat.chips)
        marks |= seat.share.as_keys() if seat.share else {}
    has_levels = FAMILIES[node.family].has_fabric_levels
    key = names.NPU_CONFIGURATION if has_levels else names.DEVICE_CONFIGURATION
    return marks | {key: describe_devices(pod, node, seat.chips)}


def describe_devices(pod: Pod, node: Node, chips: Collection[int]) -> str:
    levels = [node.inventory[c].levels if c in node.inventory else b"" for c in sorted(chips)]
    return device_configuration(pod, node, chips).as_text(levels)


def device_configuration(pod: Pod, node: Node, chips: Iterable[int]) -> DeviceConfiguration:
    """What the plugin would write. A chip that is not in the inventory is cut into static vNPUs."""
    cut, devices = BaseDeviceInfo(ip=SLICE_ADDRESS), []
    for chip in sorted(chips):
        info = node.inventory.get(chip, cut)
        super_id = str(info.super_device_id)
        devices.append(PodDevice(device_id=str(chip), device_ip=info.ip, super_device_id=super_id))
    return DeviceConfiguration(
        pod_name=pod.name,
        server_id=pod.uid,
        server_ip=node.address,
        host_ip=node.address,
        super_pod_id=node.super_pod,
        rack_id=node.rack or 0,
        server_index=str(node.server_index),
        devices=tuple(devices),
    )


def _size_class(pod: Pod) -> int:
    """A node's pods of one size class are bound one at a time, except in class 0: no chips."""
    asked = pod.requirements
    return _ANY_VNPU if asked.vnpu else asked.share.cores if asked.share else asked.chips


def _blocker(snapshot: Snapshot, node: Node, size: int) -> str:
    if closed := snapshot.health(node).closed:
        return str(closed)
    for pod in snapshot.cache.pods.on_node(node.name) if size else ():
        uncut = pod.occupies_node and pod.slice is not None and not pod.slice.cut
        if size == _size_class(pod) and (pod.awaits_device_plugin or uncut):
            return f"the device plugin on node {node.name} did not take up pod {pod.name}"
    return ""
