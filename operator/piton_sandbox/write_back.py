"""The annotations that the device plugin adds to a pod after Allocate."""

from collections.abc import Iterable

from piton_sandbox.api import Json
from piton_sandbox.device_plugin import CONSUMED, PREDICATE_TIME, VISIBLE_DEVICES
from piton_sandbox.fabric import level_list
from piton_sandbox.machine import SLICE_ADDRESS, Machine
from piton_sandbox.pod import ASCEND_REAL, Pod, Stage
from piton_sandbox.reports import go_json

KUBELET_DEVICES = "huawei.com/kltDev"
CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
NPU_CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-npu-configuration"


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
        if kind.is_950:
            return owed | _with_ids_confused(pod, machine)
        slices = ",".join(sorted(each.name for each in pod.slices))
        owed[ASCEND_REAL] = slices or kind.chip_list(pod.mounted_chips)
    if kind.is_for_training or (kind.duo and not is_static):
        configuration = _configuration(pod, machine, pod.mounted_chips)
        if pod.annotations.get(CONFIGURATION) != configuration:
            owed[CONFIGURATION] = configuration
    return owed


def _with_ids_confused(pod: Pod, machine: Machine) -> dict[str, str]:
    """On Ascend 950, one list of numbers serves as physical ids here and as logic ids there."""
    numbers = _chips_in_variable(pod, machine) or list(map(machine.logic_id, pod.mounted_chips))
    owed = {ASCEND_REAL: machine.kind.chip_list(numbers)}
    physical = {machine.logic_id(chip): chip for chip in machine.chips}
    # If one is no logic id, the pod never gets a configuration.
    if physical.keys() >= set(numbers):
        owed[NPU_CONFIGURATION] = _configuration(pod, machine, (physical[n] for n in numbers))
    return owed


def _chips_in_variable(pod: Pod, machine: Machine) -> list[int]:
    """The chips that the pod takes from its own annotation through the downward API."""
    resource = machine.kind.resource
    if not any(
        variable["name"] == VISIBLE_DEVICES
        and variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath")
        == f"metadata.annotations['{resource}']"
        for container in pod.spec["containers"]
        for variable in container.get("env", [])
    ):
        return []
    known, names = machine.chips_by_logic_name, pod.annotations.get(resource, "").split(",")
    return [known[name] for name in names if name in known]


def _configuration(pod: Pod, machine: Machine, chips: Iterable[int]) -> str:
    return go_json(
        {
            "pod_name": pod.key[1],
            "server_id": pod.uid,
            "host_ip": machine.ip,
            "super_pod_id": machine.super_pod,
            "devices": [_device(pod, machine, chip) for chip in sorted(chips)],
            "rack_id": machine.rack or 0,
            "server_index": str(machine.server_index),
            "server_ip": machine.ip,
        }
    )


def _device(pod: Pod, machine: Machine, chip: int) -> Json:
    if pod.slices and machine.static_slices:
        return {"device_id": str(chip), "device_ip": SLICE_ADDRESS}
    device = {
        "device_id": str(chip),
        "device_ip": machine.chip_address(chip) or "-1",
        "super_device_id": str(machine.super_device_id(chip)),
    }
    if machine.kind.is_950:
        return {**device, "device_ip": "", "levelList": level_list(machine, chip)}
    return device
