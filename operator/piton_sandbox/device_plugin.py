"""The device plugin's side of the handshake: Allocate, and the annotations it writes back."""

import asyncio
from collections.abc import Iterable

from piton_sandbox.admission import amount
from piton_sandbox.api import Api, ApiError, Json
from piton_sandbox.machine import Machine
from piton_sandbox.pod import ASCEND_REAL, Pod, Stage, is_finished, pod_path
from piton_sandbox.reports import NO_SUPER_POD, go_json
from piton_sandbox.timing import Timing

PREDICATE_TIME = "predicate-time"
CONSUMED = str(2**64 - 1)
KUBELET_DEVICES = "huawei.com/kltDev"
CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
NO_POD = "rpc error: code = Unknown desc = not get valid pod"


class AllocateError(Exception):
    pass


def chip_limit(container: Json, resource: str) -> int:
    return amount(resource, container.get("resources", {}).get("limits", {}).get(resource, "0"))


def choose(pods: Iterable[Json], resource: str, count: int) -> Json | None:
    """Allocate is told a number of chips, never a pod. This is its guess at the pod."""
    candidates = (pod for pod in pods if _is_candidate(pod, resource, count))
    return min(candidates, key=_predicate_time, default=None)


def _is_candidate(pod: Json, resource: str, count: int) -> bool:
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
        and len(annotations[resource].split(",")) == count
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
    if pod.swapped and pod.stage is Stage.RUNNING and ASCEND_REAL not in pod.annotations:
        owed[KUBELET_DEVICES] = machine.kind.chip_list(pod.kubelet_chips)
        owed[ASCEND_REAL] = machine.kind.chip_list(pod.mounted_chips)
        owed[CONFIGURATION] = _configuration(pod, machine)
    return owed


def _configuration(pod: Pod, machine: Machine) -> str:
    devices = [
        {
            "device_id": str(chip),
            "device_ip": machine.chip_address(chip) or "-1",
            "super_device_id": "0",
        }
        for chip in sorted(pod.mounted_chips)
    ]
    return go_json(
        {
            "pod_name": pod.key[1],
            "server_id": pod.uid,
            "host_ip": machine.ip,
            "super_pod_id": NO_SUPER_POD,
            "devices": devices,
            "rack_id": 0,
            "server_index": str(NO_SUPER_POD),
            "server_ip": machine.ip,
        }
    )


class DevicePlugin:
    def __init__(self, api: Api, timing: Timing) -> None:
        self._api = api
        self._timing = timing

    async def allocate(self, machine: Machine, kubelet_chips: list[int]) -> list[int] | None:
        """The chips to mount in place of the kubelet's; None if its choice stands."""
        if len(kubelet_chips) == machine.kind.chips:
            return None
        winner = await self._find_pod(machine, len(kubelet_chips))
        mark = {"uid": winner["metadata"]["uid"], "annotations": {PREDICATE_TIME: CONSUMED}}
        try:
            marked = await self._api.patch(pod_path(winner), {"metadata": mark})
        except ApiError as error:
            raise AllocateError(NO_POD) from error
        if pod := machine.pods.get(winner["metadata"]["uid"]):
            pod.update(marked)
            pod.consumed = True
        # Neither health nor use is checked: whatever the scheduler named is mounted.
        names = winner["metadata"]["annotations"][machine.kind.resource]
        chips = machine.kind.parse_chips(names)
        if chips is None:
            raise AllocateError(f"rpc error: code = Unknown desc = unknown device in {names}")
        return chips

    async def _find_pod(self, machine: Machine, count: int) -> Json:
        resource = machine.kind.resource
        for _ in range(2):
            if winner := choose((pod.manifest for pod in machine.pods.values()), resource, count):
                return winner
            await asyncio.sleep(self._timing.allocate_retry_seconds)
        live = await self._api.get("/api/v1/pods", fieldSelector=f"spec.nodeName={machine.name}")
        if winner := choose(live["items"], resource, count):
            return winner
        raise AllocateError(NO_POD)
