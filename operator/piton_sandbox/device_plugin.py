"""The device plugin's side of the handshake: Allocate."""

import asyncio
from collections.abc import Callable, Iterable, Mapping

from piton_sandbox.admission import amount
from piton_sandbox.api import Api, ApiError, Json
from piton_sandbox.fabric import TOPOLOGY_FILES
from piton_sandbox.machine import Machine
from piton_sandbox.pod import Pod, is_finished, pod_path
from piton_sandbox.slices import CORES, CoreOrder, DoesNotFitError, cut, parse_order
from piton_sandbox.soft_sharing import CORE_QUOTA, quota
from piton_sandbox.timing import Timing

PREDICATE_TIME = "predicate-time"
CONSUMED = str(2**64 - 1)
VISIBLE_DEVICES = "ASCEND_VISIBLE_DEVICES"
RPC_ERROR = "rpc error: code = Unknown desc ="
NO_POD = f"{RPC_ERROR} not get valid pod"
# How many devices a pod seems to ask for, by its annotations.
Measure = Callable[[Mapping[str, str]], int | None]


class AllocateError(Exception):
    pass


def chip_limit(container: Json, resource: str) -> int:
    return amount(resource, container.get("resources", {}).get("limits", {}).get(resource, "0"))


def choose(
    pods: Iterable[Json], resource: str, count: int, measure: Measure | None = None
) -> Json | None:
    """Allocate is told a number of devices, never a pod. This is its guess at the pod."""
    measure = measure or (lambda annotations: len(annotations[resource].split(",")))
    candidates = (
        pod
        for pod in pods
        if _is_waiting(pod, resource) and measure(pod["metadata"]["annotations"]) == count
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


def _core_quota(annotations: Mapping[str, str]) -> int | None:
    return quota(annotations, CORE_QUOTA)


def _variables(machine: Machine, chips: Iterable[int]) -> dict[str, str]:
    variables = {VISIBLE_DEVICES: ",".join(str(machine.logic_id(chip)) for chip in chips)}
    if machine.kind.form:
        variables["HCCL_TOPO_FILE_PATH"] = TOPOLOGY_FILES[machine.kind.form]
    return variables


class DevicePlugin:
    def __init__(self, api: Api, timing: Timing) -> None:
        self._api = api
        self._timing = timing

    async def allocate(
        self, machine: Machine, pod: Pod, resource: str, chosen: list[str]
    ) -> dict[str, str]:
        """Mount devices for `pod`: the kubelet's `chosen` ones, or a scheduler's in their place.

        Returns variables for the container, except for vNPUs.
        """
        kind, offered = machine.kind, machine.devices[resource]
        if resource == CORES:

            def cores(annotations: Mapping[str, str]) -> int:
                order = parse_order(annotations[CORES], kind)
                return order.cores if order else 0

            order = parse_order(await self._consume(machine, CORES, len(chosen), cores), kind)
            assert order
            mount_cores(machine, pod, order)
        elif resource == machine.static_resource:
            pod.slices += [each for each in machine.static_slices if each.name in chosen]
            pod.mounted_chips = sorted({*pod.mounted_chips, *(offered[name] for name in chosen)})
        else:
            if len(chosen) == kind.chips and not machine.is_shared:
                chips = [offered[name] for name in chosen]
            else:
                chips = await self._scheduled_chips(machine, len(chosen))
                pod.traceable = True
            pod.mounted_chips += chips
            return _variables(machine, chips)
        pod.traceable = True
        return {}

    async def _scheduled_chips(self, machine: Machine, count: int) -> list[int]:
        """Neither health, use nor quota is checked: whatever the scheduler named is mounted."""
        measure = _core_quota if machine.is_shared else None
        names = await self._consume(machine, machine.kind.resource, count, measure)
        known = machine.chips_by_logic_name
        # The real plugin passes such a number on, and the container then fails to start.
        if not known.keys() >= set(names.split(",")):
            raise AllocateError(f"{RPC_ERROR} unknown device in {names}")
        return [known[name] for name in names.split(",")]

    async def _consume(
        self, machine: Machine, resource: str, count: int, measure: Measure | None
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
