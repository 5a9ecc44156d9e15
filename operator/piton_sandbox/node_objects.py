"""The Node and the Lease of a machine."""

from collections.abc import Mapping

from piton_sandbox.api import Json
from piton_sandbox.fabric import level_list
from piton_sandbox.hardware import Form
from piton_sandbox.machine import SLICE_ADDRESS, Machine
from piton_sandbox.network import KUBELET_ADDRESS, KUBELET_ADDRESS_TYPE
from piton_sandbox.reports import go_json
from piton_sandbox.soft_sharing import ENABLE_LABEL
from piton_sandbox.timing import micro_timestamp, timestamp

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
CAPACITY = {"cpu": "192", "memory": "1Ti", "ephemeral-storage": "2Ti", "pods": "110"}
HEALTHY_CONDITIONS = (
    ("MemoryPressure", "False", "KubeletHasSufficientMemory"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID"),
    ("Ready", "True", "KubeletReady"),
)
SILENT_REASON = "NodeStatusUnknown"
CARD_TYPES = {Form.CARDS: "300I-Atlas350", Form.MESHES: "300I-Atlas350-4p"}


def new_node(machine: Machine, labels: Mapping[str, str], kubelet_port: int = 0) -> Json:
    architecture = "amd64" if machine.kind.x86 else "arm64"
    resources = CAPACITY | machine.allocatable()
    return {
        "metadata": {
            "name": machine.name,
            "labels": {
                "kubernetes.io/hostname": machine.name,
                "kubernetes.io/arch": architecture,
                "kubernetes.io/os": "linux",
                "node-role.kubernetes.io/worker": "worker",
                "workerselector": "dls-worker-node",
                **_hardware_labels(machine),
                "nodeDEnable": "on",
                **labels,
            },
            "annotations": _hardware_annotations(machine),
        },
        "status": {
            "capacity": resources,
            "allocatable": resources,
            # No Hostname address: the API server would look that name up.
            "addresses": [
                {"type": "InternalIP", "address": machine.ip},
                {"type": KUBELET_ADDRESS_TYPE, "address": KUBELET_ADDRESS},
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": kubelet_port}},
            "conditions": healthy_conditions(),
            "nodeInfo": {
                "architecture": architecture,
                "bootID": str(machine.boot_id),
                "operatingSystem": "linux",
                "kubeletVersion": "v1.34.3",
                "osImage": "Piton sandbox",
            },
        },
    }


def _hardware_labels(machine: Machine) -> dict[str, str]:
    kind = machine.kind
    labels = {
        "host-arch": "huawei-x86" if kind.x86 else "huawei-arm",
        "accelerator": f"huawei-{kind.family}",
        "servertype": kind.server_type,
        "node.kubernetes.io/npu.chip.name": kind.chip_model,
        "mind-cluster/npu-chip-memory": kind.chip_memory,
    }
    if kind.is_for_training:
        labels["accelerator-type"] = kind.name
    if kind.duo:
        labels["infer-card-type"] = "card-300i-duo"
    if machine.super_pod >= 0:
        labels["huawei.com/topotree.superpodid"] = str(machine.super_pod)
    if kind.is_950 and machine.server_index >= 0:
        labels["huawei.com/topotree.serverid"] = str(machine.server_index)
    if machine.rack is not None:
        labels["huawei.com/topotree.rackid"] = str(machine.rack)
    if machine.is_shared:
        labels[ENABLE_LABEL] = "true"
    return labels


def _hardware_annotations(machine: Machine) -> dict[str, str]:
    kind = machine.kind
    annotations = {
        "baseDeviceInfos": inventory(machine),
        "superPodID": str(machine.super_pod),
        "serverIndex": str(machine.server_index),
        "serverType": "npu" if kind.is_950 else "A3" if kind.is_a3 else "",
    }
    if machine.rack is not None:
        annotations["rackID"] = str(machine.rack)
    if kind.form in CARD_TYPES:
        annotations["cardType"] = CARD_TYPES[kind.form]
    return annotations


def inventory(machine: Machine) -> str:
    chips = {machine.kind.chip_name(chip): _entry(machine, chip) for chip in machine.uncut_chips}
    slices = {
        each.name: {"IP": SLICE_ADDRESS, "SuperDeviceID": 0} for each in machine.static_slices
    }
    # In Go's order for map keys, where chip 10 comes before chip 9.
    return go_json(dict(sorted((chips | slices).items())))


def _entry(machine: Machine, chip: int) -> Json:
    if not machine.kind.is_950:
        return {"IP": machine.chip_address(chip), "SuperDeviceID": machine.super_device_id(chip)}
    return {
        "DeviceID": machine.logic_id(chip),
        "IP": "",
        "SuperDeviceID": machine.super_device_id(chip),
        "levelList": level_list(machine, chip),
    }


def healthy_conditions() -> list[Json]:
    return [_condition(*condition, "") for condition in HEALTHY_CONDITIONS]


def silent_conditions() -> list[Json]:
    """What the node lifecycle controller writes when a Lease runs out."""
    message = "Kubelet stopped posting node status."
    return [_condition(name, "Unknown", SILENT_REASON, message) for name, *_ in HEALTHY_CONDITIONS]


def is_marked_silent(node: Json) -> bool:
    conditions = node.get("status", {}).get("conditions", [])
    return any(c["type"] == "Ready" and c.get("reason") == SILENT_REASON for c in conditions)


def lease(machine: Machine, renew_seconds: float, *, expired: bool = False) -> Json:
    duration = max(1, round(renew_seconds * 4))
    return {
        "metadata": {"name": machine.name},
        "spec": {
            "holderIdentity": machine.name,
            "leaseDurationSeconds": duration,
            "renewTime": micro_timestamp(seconds_ago=2 * duration if expired else 0),
        },
    }


def _condition(name: str, status: str, reason: str, message: str) -> Json:
    now = timestamp()
    return {
        "type": name,
        "status": status,
        "reason": reason,
        "message": message,
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    }
