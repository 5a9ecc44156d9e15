"""The device plugin's side of the handshake: Allocate, and the annotations it writes back."""

import asyncio
from collections.abc import Callable, Iterable

from piton_sandbox.admission import amount
from piton_sandbox.api import Api, ApiError, Json
from piton_sandbox.machine import SLICE_ADDRESS, Machine
from piton_sandbox.pod import ASCEND_REAL, Pod, Stage, is_finished, pod_path
from piton_sandbox.reports import go_json
from piton_sandbox.slices import CORES, CoreOrder, DoesNotFitError, cut, parse_order
from piton_sandbox.timing import Timing

PREDICATE_TIME = "predicate-time"
CONSUMED = str(2**64 - 1)
KUBELET_DEVICES = "huawei.com/kltDev"
CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
RPC_ERROR = "rpc error: code = Unknown desc ="
NO_POD = f"{RPC_ERROR} not get valid pod"


class AllocateError(Exception):
    pass


def chip_limit(container: Json, resource: str) -> int:
    return amount(resource, container.get("resources", {}).get("limits", {}).get(resource, "0"))


def _count_names(annotation: str) -> int:
    return len(annotation.split(","))


def choose(
    pods: Iterable[Json], resource: str, count: int, measure: Callable[[str], int] = _count_names
) -> Json | None:
    """Allocate is told a number of devices, never a pod. This is its guess at the pod."""
    candidates = (
        pod
        for pod in pods
        if _is_waiting(pod, resource) and measure(pod["metadata"]["annotations"][resource]) == count
    )
    return min(candidates, key=_predicate_time, default=None)


def _is_waiting(pod: Json, resource: str) -> bool:
    annotations = pod["metadata"].get("annotations", {})
    status = pod.get("status", {})
    waiting = (each["state"].get("waiting", {}) for each in status.get("containerStatuses", []))
    return (
        not is_finished(pod)
        and any(chip_limit(container, resource) for container in pod["spec"]["containers"])
        and resource in annotations
        and "deletionTimestamp" not in pod["metadata"]
        and status.get("reason") != "UnexpectedAdmissionError"
        and not any("PreStartContainer check failed" in w.get("message", "") for w in waiting)
        and annotations.get(PREDICATE_TIME) != CONSUMED
    )


def _predicate_time(pod: Json) -> int:
    text = pod["metadata"]["annotations"].get(PREDICATE_TIME, "")
    well_formed = text.isascii() and text.isdecimal() and len(text) <= len(CONSUMED)
    return min(int(text), 2**64) if well_formed else 2**64


def annotations_owed(pod: Pod, machine: Machine) -> dict[str, str]:
    owed = {}
    if pod.consumed and pod.annotations.get(PREDICATE_TIME) != CONSUMED:
        owed[PREDICATE_TIME] = CONSUMED
    # The whole-node shortcut records no swap, so the plugin has nothing to say of such a pod.
    if not pod.traceable or pod.stage is not Stage.RUNNING or ASCEND_REAL in pod.annotations:
        return owed
    kind, is_static = machine.kind, bool(pod.slices and machine.static_slices)
    if not is_static:
        owed[KUBELET_DEVICES] = ",".join(sorted(pod.kubelet_devices))
        slices = ",".join(sorted(each.name for each in pod.slices))
        owed[ASCEND_REAL] = slices or kind.chip_list(pod.mounted_chips)
    if kind.is_for_training or (kind.duo and not is_static):
        configuration = _configuration(pod, machine, is_static=is_static)
        if pod.annotations.get(CONFIGURATION) != configuration:
            owed[CONFIGURATION] = configuration
    return owed


def _configuration(pod: Pod, machine: Machine, *, is_static: bool) -> str:
    devices = [
        {"device_id": str(chip), "device_ip": SLICE_ADDRESS}
        if is_static
        else {
            "device_id": str(chip),
            "device_ip": machine.chip_address(chip) or "-1",
            "super_device_id": str(machine.super_device_id(chip)),
        }
        for chip in sorted(pod.mounted_chips)
    ]
    return go_json(
        {
            "pod_name": pod.key[1],
            "server_id": pod.uid,
            "host_ip": machine.ip,
            "super_pod_id": machine.super_pod,
            "devices": devices,
            "rack_id": 0,
            "server_index": str(machine.server_index),
            "server_ip": machine.ip,
        }
    )


class DevicePlugin:
    def __init__(self, api: Api, timing: Timing) -> None:
        self._api = api
        self._timing = timing

    async def allocate(self, machine: Machine, pod: Pod, resource: str, chosen: list[str]) -> None:
        """Mount devices for `pod`: the kubelet's `chosen` ones, or a scheduler's in their place."""
        kind, offered = machine.kind, machine.devices[resource]
        if resource == CORES:

            def cores(annotation: str) -> int:
                order = parse_order(annotation, kind)
                return order.cores if order else 0

            order = parse_order(await self._consume(machine, CORES, len(chosen), cores), kind)
            assert order
            mount_cores(machine, pod, order)
        elif resource == machine.static_resource:
            pod.slices += [each for each in machine.static_slices if each.name in chosen]
            pod.mounted_chips = sorted({*pod.mounted_chips, *(offered[name] for name in chosen)})
        elif len(chosen) == kind.chips:
            pod.mounted_chips += machine.chips
            return
        else:
            # Neither health nor use is checked: whatever the scheduler named is mounted.
            names = await self._consume(machine, resource, len(chosen), _count_names)
            if not offered.keys() >= set(names.split(",")):
                raise AllocateError(f"{RPC_ERROR} unknown device in {names}")
            pod.mounted_chips += [offered[name] for name in names.split(",")]
        pod.traceable = True

    async def _consume(
        self, machine: Machine, resource: str, count: int, measure: Callable[[str], int]
    ) -> str:
        """Mark the pod that seems to be meant, and return what its scheduler chose."""
        winner = await self._find_pod(machine, lambda pods: choose(pods, resource, count, measure))
        mark = {"uid": winner["metadata"]["uid"], "annotations": {PREDICATE_TIME: CONSUMED}}
        try:
            marked = await self._api.patch(pod_path(winner), {"metadata": mark})
        except ApiError as error:
            raise AllocateError(NO_POD) from error
        if pod := machine.pods.get(winner["metadata"]["uid"]):
            pod.update(marked)
            pod.consumed = True
        return str(winner["metadata"]["annotations"][resource])

    async def _find_pod(
        self, machine: Machine, pick: Callable[[Iterable[Json]], Json | None]
    ) -> Json:
        for _ in range(2):
            if winner := pick(pod.manifest for pod in machine.pods.values()):
                return winner
            await asyncio.sleep(self._timing.allocate_retry_seconds)
        live = await self._api.get("/api/v1/pods", fieldSelector=f"spec.nodeName={machine.name}")
        if winner := pick(live["items"]):
            return winner
        raise AllocateError(NO_POD)


def mount_cores(machine: Machine, pod: Pod, order: CoreOrder) -> None:
    holders = machine.holders(pod)
    usable = set(machine.chips) - machine.unhealthy_chips()
    if order.template is None:
        usable -= {chip for holder in holders for chip in holder.mounted_chips}
        if lacking := set(order.chips) - usable:
            names = machine.kind.chip_list(lacking)
            raise AllocateError(f"{RPC_ERROR} NoNPUResource: not free and healthy: {names}")
    else:
        [chip] = order.chips
        usable -= {chip for holder in holders if not holder.slices for chip in holder.mounted_chips}
        on_node = [each for holder in holders for each in holder.slices]
        failure = f"{RPC_ERROR} NPUSegmentFailed: cannot cut {order.template} from chip {chip}"
        if chip not in usable:
            raise AllocateError(f"{failure}: it is unknown, unhealthy or held whole")
        try:
            pod.slices.append(cut(machine.kind, chip, order.template, on_node))
        except DoesNotFitError as error:
            raise AllocateError(f"{failure}: {error}") from None
    pod.mounted_chips += order.chips
