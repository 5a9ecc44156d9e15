"""Every node's kubelet, behind one watch."""

import asyncio
import itertools
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping

from piton_sandbox import admission
from piton_sandbox.api import Api, ApiError, Json
from piton_sandbox.container_log import ContainerLog
from piton_sandbox.device_plugin import AllocateError, DevicePlugin, chip_limit
from piton_sandbox.errors import SandboxError
from piton_sandbox.machine import Machine
from piton_sandbox.pod import (
    EVICTIONS,
    PAST_DEADLINE,
    STOP_EXIT_CODE,
    STOP_SECONDS,
    WAITING,
    Pod,
    Rejection,
    Stage,
)
from piton_sandbox.pod_process import EXIT_ON_SIGKILL
from piton_sandbox.pod_status import pod_status
from piton_sandbox.publisher import Publisher
from piton_sandbox.runtime import MINIMUM_GRACE_SECONDS, Runtime, has_command
from piton_sandbox.silent_faults import SilentFaults
from piton_sandbox.timing import Timing, timestamp
from piton_sandbox.workers import Workers
from piton_sandbox.write_back import annotations_owed

EXIT_ON_SIGTERM = 143
EXIT_ON_REBOOT = 255
EVICTION_GRACE_SECONDS = 2
END_POD_SECONDS = 30
START_RETRY_SECONDS = 0.1


class Kubelets:
    def __init__(
        self,
        api: Api,
        machines: Mapping[str, Machine],
        publisher: Publisher,
        timing: Timing,
        runtime: Runtime | None,
    ) -> None:
        self._api = api
        self._machines = machines
        self._publisher = publisher
        self._timing = timing
        self._runtime = runtime
        self._plugin = DevicePlugin(api, timing)
        self._admissions = Workers(self._admit_batch)
        self._syncs = Workers(self._sync)
        self._pod_serials = itertools.count()
        self._by_name: dict[tuple[str, str], Pod] = {}
        # Not kept on machines alone: a pod can be bound to a node that has yet to join.
        self.pods_by_node: defaultdict[str, dict[str, Pod]] = defaultdict(dict)
        self.full_disks: set[Machine] = set()
        self.silent_faults = SilentFaults(machines, self._syncs.wake)
        self.held = False

    async def close(self) -> None:
        await self._admissions.close()
        await self._syncs.close()

    def observe(self, change: str, manifest: Json) -> None:
        node, uid = manifest["spec"]["nodeName"], manifest["metadata"]["uid"]
        pods = self.pods_by_node[node]
        pod = pods.get(uid)
        if pod is None:
            pod = pods[uid] = Pod(manifest)
            self._by_name[pod.key] = pod
        pod.update(manifest)
        if change == "DELETED":
            pod.gone = True
            del pods[uid]
            if self._runtime:
                self._runtime.release(pod)
            if not pod.process:
                pod.close_logs()
            if self._by_name.get(pod.key) is pod:
                del self._by_name[pod.key]
        self.silent_faults.apply(pod)
        if machine := self._machines.get(node):
            self._wake(machine, pod)

    def resume(self, machine: Machine) -> None:
        for pod in machine.pods.values():
            self._wake(machine, pod)

    def find(self, namespace: str, name: str) -> Pod | None:
        return self._by_name.get((namespace, name))

    async def main_log(self, namespace: str, name: str) -> ContainerLog:
        _, pod = await self._running(namespace, name)
        assert pod.run
        return pod.run.logs[pod.main_container]

    def reachable_pods(self) -> Iterator[Pod]:
        return (pod for pod in self._by_name.values() if self._live_machine(pod))

    async def power_off(self, machine: Machine) -> None:
        self.silent_faults.apply_to_node(machine)
        if self._runtime:
            await self._runtime.kill(machine.name)

    def reboot(self, machine: Machine) -> None:
        for pod in machine.pods.values():
            if pod.stage is Stage.ONLY_SIDECARS:
                pod.stage = Stage.ENDED
            elif pod.stage is Stage.RUNNING:
                pod.end(EXIT_ON_REBOOT, time.monotonic(), self._timing.restart_seconds, "Unknown")

    def mounted_chips(self, namespace: str, name: str) -> list[int]:
        pod = self.find(namespace, name)
        return sorted(pod.mounted_chips) if pod else []

    def allocated_env(self, namespace: str, name: str) -> dict[str, str]:
        pod = self.find(namespace, name)
        return dict(pod.allocated_env.get(pod.main_container, {})) if pod else {}

    async def end_pod(self, namespace: str, name: str, exit_code: int) -> None:
        machine, pod = await self._running(namespace, name)
        pod.end(exit_code, time.monotonic(), self._timing.restart_seconds)
        ended = (pod.stage, pod.restarts)
        self._syncs.wake(pod)
        while (pod.stage, pod.restarts) == ended and pod.unreported:
            if pod.gone or self.held or not machine.alive:
                return
            await asyncio.sleep(0.01)

    async def evict_pod(self, namespace: str, name: str, cause: str) -> None:
        if cause not in EVICTIONS:
            raise SandboxError(f"Unknown cause {cause!r}. Choose from: {', '.join(EVICTIONS)}.")
        await self._evict((await self._running(namespace, name))[1], cause)

    async def fill_disk(self, machine: Machine) -> None:
        self.full_disks.add(machine)
        for pod in list(machine.holders()):
            await self._evict(pod, "pressure")

    async def fail_probe(self, namespace: str, name: str) -> None:
        _, pod = await self._running(namespace, name)
        container = pod.spec["containers"][0]["name"]
        part = f"spec.containers{{{container}}}"
        await self._tell(pod, "Killing", f"Stopping container {container}", part)
        code = int(pod.number(STOP_EXIT_CODE, EXIT_ON_SIGTERM))
        pod.end(code, time.monotonic(), self._timing.restart_seconds, failed_probe=True)
        self._syncs.wake(pod)

    async def _evict(self, pod: Pod, cause: str) -> None:
        eviction = EVICTIONS[cause]
        if eviction.reason == "Evicted":
            await self._tell(pod, eviction.reason, eviction.message)
        pod.eviction = eviction
        self._syncs.wake(pod)

    async def _tell(self, pod: Pod, reason: str, message: str, field_path: str = "") -> None:
        namespace, name = pod.key
        subject = {"kind": "Pod", "namespace": namespace, "name": name, "uid": pod.uid}
        event = {
            "metadata": {"generateName": f"{name}."},
            "involvedObject": subject | {"fieldPath": field_path},
            "source": {"component": "kubelet"},
            "type": "Warning" if reason == "Evicted" else "Normal",
            "reason": reason,
            "message": message,
            "lastTimestamp": timestamp(),
        }
        await self._api.create(f"/api/v1/namespaces/{namespace}/events", event)

    async def _running(self, namespace: str, name: str) -> tuple[Machine, Pod]:
        # The caller's view of the pod may be ahead of our watch, or the pod still starting.
        manifest = await self._api.get(f"/api/v1/namespaces/{namespace}/pods/{name}")
        deadline = time.monotonic() + END_POD_SECONDS
        while True:
            pod = self.find(namespace, name)
            if pod and pod.uid == manifest["metadata"]["uid"]:
                machine = self._live_machine(pod)
                if machine and pod.stage is Stage.RUNNING:
                    return machine, pod
                if not machine or pod.stage in (Stage.ONLY_SIDECARS, Stage.ENDED):
                    deadline = 0
            if time.monotonic() > deadline:
                raise SandboxError(f"Pod {namespace}/{name} has no running process.")
            await asyncio.sleep(0.01)

    def _live_machine(self, pod: Pod) -> Machine | None:
        machine = self._machines.get(pod.spec["nodeName"])
        return machine if machine and machine.alive else None

    def _wake(self, machine: Machine, pod: Pod) -> None:
        if pod.deleting or not self.held:
            self._syncs.wake(pod)
        if not self.held:
            self._publisher.publish_soon(machine)
            if pod.stage is Stage.ARRIVED:
                self._admissions.wake(machine, self._timing.allocate_seconds)

    async def _admit_batch(self, machine: Machine) -> None:
        arrived = [pod for pod in machine.pods.values() if pod.stage is Stage.ARRIVED]
        # By creation, not by binding: this is how two pods come to get each other's chips.
        for pod in sorted(arrived, key=lambda pod: pod.manifest["metadata"]["creationTimestamp"]):
            if self.held or not machine.alive or not machine.node:
                return
            if pod.gone or pod.deleting or pod.stage is not Stage.ARRIVED:
                continue
            rejection = await self._admit(machine, pod)
            if pod.stage is Stage.ARRIVED:  # unless it was deleted during Allocate
                pod.rejection = rejection
                pod.stage = Stage.ENDED if rejection else Stage.ADMITTED
                self._syncs.wake(pod)

    async def _admit(self, machine: Machine, pod: Pod) -> Rejection | None:
        node = machine.node
        pod.kubelet_devices, pod.mounted_chips, pod.slices = [], [], []
        pod.allocated_env = {}
        if machine in self.full_disks:
            return Rejection("Evicted", "The node had condition: [DiskPressure]. ")
        # As in a real kubelet, devices are allocated before the rest is checked.
        try:
            for container, resource in itertools.product(pod.spec["containers"], machine.devices):
                if count := chip_limit(container, resource):
                    chosen = _choose_devices(machine, pod, resource, count)
                    variables = await self._plugin.allocate(machine, pod, resource, chosen)
                    pod.allocated_env.setdefault(container["name"], {}).update(variables)
                    pod.kubelet_devices += chosen
        except AllocateError as error:
            message = f"Allocate failed due to {error}, which is unexpected"
            return Rejection("UnexpectedAdmissionError", message)
        admitted = [other.spec for other in machine.holders()]
        return admission.rejection(pod.spec, node, admitted, machine.devices)

    async def _sync(self, pod: Pod) -> float | None:
        machine = self._live_machine(pod)
        if machine is None or pod.gone:
            return None
        try:
            if pod.holds_resources and not pod.stopping and pod.deadline <= time.monotonic():
                await self._tell(pod, PAST_DEADLINE.reason, PAST_DEADLINE.message)
                pod.eviction = PAST_DEADLINE
            if pod.stopping:
                return await self._terminate(machine, pod)
            return None if self.held else await self._run(machine, pod)
        except ApiError as error:
            if error.means_gone:  # the watch is about to say so
                return None
            raise

    async def _run(self, machine: Machine, pod: Pod) -> float | None:
        # No stage is left before it is reported, so watchers see every one.
        if not pod.unreported:
            self._advance(machine, pod, time.monotonic())
        await self._report(machine, pod)
        if owed := annotations_owed(pod, machine):
            patch = {"metadata": {"uid": pod.uid, "annotations": owed}}
            pod.update(await self._api.patch(pod.path, patch))
        if pod.holds_resources and (due_at := min(pod.next_stage_at, pod.deadline)) < math.inf:
            return due_at - time.monotonic()
        return None

    def _advance(self, machine: Machine, pod: Pod, now: float) -> None:
        if pod.stage is Stage.ADMITTED:
            if pod.spec.get("hostNetwork"):
                pod.ip = machine.ip
            else:
                pod.ip = str(machine.network.first_pod + next(self._pod_serials))
            pod.stage = Stage.CREATING
            pod.next_stage_at = now + self._timing.start_seconds
        elif pod.process and pod.process.exit_code.done():
            pod.finish(now, self._timing.restart_seconds)
        elif now >= pod.next_stage_at:
            if pod.stage in (Stage.CREATING, Stage.BACKING_OFF):
                self._start(machine, pod, now)
                self.silent_faults.apply(pod)
            elif pod.stage is Stage.RUNNING:
                pod.finish(now, self._timing.restart_seconds)

    def _start(self, machine: Machine, pod: Pod, now: float) -> None:
        if WAITING in pod.annotations and not pod.started_at:
            pod.next_stage_at = now + START_RETRY_SECONDS
        elif not (self._runtime and has_command(pod)):
            pod.start(now)
        elif process := self._runtime.start(pod, machine.ip):
            pod.start(now, process)
            process.exit_code.add_done_callback(lambda _: self._syncs.wake(pod))
        else:
            pod.next_stage_at = now + START_RETRY_SECONDS

    async def _terminate(self, machine: Machine, pod: Pod) -> float | None:
        now = time.monotonic()
        grace = EVICTION_GRACE_SECONDS
        if pod.eviction is PAST_DEADLINE:
            grace = pod.spec["terminationGracePeriodSeconds"]
        grace = pod.manifest["metadata"].get("deletionGracePeriodSeconds", grace)
        if pod.process:
            if not pod.process.exit_code.done():
                pod.process.stop(grace or MINIMUM_GRACE_SECONDS)
                return None
            pod.end(pod.process.exit_code.result(), now, 0)
        elif pod.stage is Stage.RUNNING and not self.held:
            if pod.killed_at == math.inf:
                # A later delete with a shorter grace is ignored, as in kubernetes#113717.
                pod.stops_at = now + pod.number(STOP_SECONDS, self._timing.stop_seconds)
                pod.killed_at = now + grace
            ends_at, code = min(
                (pod.next_stage_at, pod.own_exit_code),
                (pod.stops_at, int(pod.number(STOP_EXIT_CODE, EXIT_ON_SIGTERM))),
                (pod.killed_at, EXIT_ON_SIGKILL),
            )
            if now < ends_at:
                return ends_at - now
            pod.end(code, now, 0)
        elif pod.exit is None:
            pod.end(EXIT_ON_SIGKILL, now, 0, "ContainerStatusUnknown")
        pod.stage = Stage.ENDED
        if not self.held:
            await self._report(machine, pod)
        if machine.alive and pod.deleting:
            options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod.uid}}
            await self._api.delete(pod.path, options)
            pod.gone = True
        return None

    async def _report(self, machine: Machine, pod: Pod) -> None:
        if pod.unreported:
            reporting = (pod.stage, pod.restarts)
            patch = {"metadata": {"uid": pod.uid}, "status": pod_status(pod, machine.ip)}
            reply = await self._api.patch(f"{pod.path}/status", patch, strategic=True)
            pod.reported = reporting
            pod.update(reply)


def _choose_devices(machine: Machine, pod: Pod, resource: str, count: int) -> list[str]:
    """The kubelet's pick, which knows nothing of the scheduler's."""
    holders, offered = machine.holders(pod), machine.devices[resource]
    taken = {name for holder in holders for name in holder.kubelet_devices}
    free = [name for name in reversed(offered) if name not in taken]
    lost = machine.unhealthy_chips()
    if machine.is_shared:
        # A broken chip's own ids are lost, though its pods may hold the ids of another chip.
        free, lost = [name for name in free if offered[name] not in lost], set()
    elif resource != machine.static_resource:
        # A broken chip that is in use is already counted, as its holder's devices.
        lost -= {chip for holder in holders for chip in holder.mounted_chips}
    available = max(0, len(free) - sum(chip in lost for chip in offered.values()))
    if count > available:
        raise AllocateError(
            f"requested number of devices unavailable for {resource}. "
            f"Requested: {count}, Available: {available}"
        )
    return free[:count]
