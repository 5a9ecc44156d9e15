"""The simulated machines, and what can be done to them."""

import asyncio
import itertools
import ssl
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from dataclasses import replace

from piton_sandbox import clusterd, faults
from piton_sandbox.api import Api, Json
from piton_sandbox.errors import SandboxError
from piton_sandbox.hardware import DEFAULT_KIND, check_form, kind_named
from piton_sandbox.kubelet import Kubelets
from piton_sandbox.log_server import LogServer
from piton_sandbox.machine import Machine
from piton_sandbox.network import Network
from piton_sandbox.node_objects import new_node
from piton_sandbox.pod import pod_path
from piton_sandbox.publisher import Publisher
from piton_sandbox.runtime import Runtime
from piton_sandbox.service_proxy import ServiceProxy
from piton_sandbox.slices import checked_slicing
from piton_sandbox.timing import Timing
from piton_sandbox.topology import Topology, check_place
from piton_sandbox.workers import cancel, feed, for_each


class Fleet:
    def __init__(self, timing: Timing, network: Network) -> None:
        self.timing = timing
        self._network = network
        self._machines: dict[str, Machine] = {}
        self._numbered: Counter[str] = Counter()
        self._serials = itertools.count()
        self._clusterd: clusterd.ClusterD | None = None

    @asynccontextmanager
    async def _simulating(
        self, connect: Callable[[int], Api], runtime: Runtime | None, kubelet_tls: ssl.SSLContext
    ) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            self._writes = await stack.enter_async_context(connect(16))
            leases = await stack.enter_async_context(connect(8))
            watches = await stack.enter_async_context(connect(0))
            if runtime:
                # Last of all, when no kubelet is left to start another.
                stack.push_async_callback(runtime.kill)
            self._topology = Topology(self._writes)
            self._publisher = Publisher(self._writes, leases, self.timing)
            stack.push_async_callback(self._publisher.close)
            self._kubelets = Kubelets(
                self._writes, self._machines, self._publisher, self.timing, runtime
            )
            if runtime:
                await stack.enter_async_context(self._running_processes(watches, runtime))
            stack.push_async_callback(self._kubelets.close)
            logs = LogServer(self._machines, self._kubelets.find)
            self._kubelet_port = await stack.enter_async_context(logs.listening(kubelet_tls))
            pods = watches.follow("/api/v1/pods", fieldSelector="spec.nodeName!=")
            stack.push_async_callback(
                cancel,
                asyncio.create_task(feed(pods, self._kubelets.observe)),
                asyncio.create_task(feed(watches.follow("/api/v1/nodes"), self._observe_node)),
            )
            self._clusterd_api = await stack.enter_async_context(connect(0))
            stack.push_async_callback(self.stop_clusterd)
            yield

    @asynccontextmanager
    async def _running_processes(self, api: Api, runtime: Runtime) -> AsyncIterator[None]:
        proxy = ServiceProxy(self._kubelets.reachable_pods)
        async with AsyncExitStack() as stack:
            stack.push_async_callback(proxy.close)
            config_maps = api.follow("/api/v1/configmaps")
            stack.push_async_callback(
                cancel,
                asyncio.create_task(feed(config_maps, runtime.observe_config_map)),
                asyncio.create_task(feed(api.follow("/api/v1/services"), proxy.observe)),
            )
            yield

    async def add_nodes(
        self,
        count: int,
        kind: str = DEFAULT_KIND,
        *,
        prefix: str = "npu",
        labels: Mapping[str, str] | None = None,
        super_pod: int | None = None,
        rack: int | None = None,
        switch: str | None = None,
        slices: str | None = None,
    ) -> list[str]:
        """Add Ready nodes with their health published. Numbering continues per prefix."""
        hardware = kind_named(kind)
        slicing = checked_slicing(hardware, slices)
        check_place(super_pod, switch)
        check_form(hardware, in_super_pod=super_pod is not None, rack=rack)
        self._topology.check_room(count, hardware, super_pod, rack)
        if count < 0:
            raise SandboxError(f"Cannot add {count} nodes.")
        first = self._numbered[prefix]
        self._numbered[prefix] += count
        names = [f"{prefix}-{number}" for number in range(first, first + count)]

        async def join(name: str) -> None:
            pods = self._kubelets.pods_by_node[name]
            machine = Machine(name, hardware, next(self._serials), pods, self._network, slicing)
            self._topology.place(machine, super_pod, switch, rack)
            self._machines[name] = machine
            try:
                node = new_node(machine, labels or {}, self._kubelet_port)
                await self._publisher.register(machine, node)
            finally:
                if not machine.node:
                    del self._machines[name]
                    self._topology.release(machine)
            self._kubelets.resume(machine)

        await for_each(names, join)
        await self._topology.publish()
        return names

    async def remove_nodes(self, *names: str) -> None:
        """Remove nodes with all that was theirs. With no names, all; numbering then restarts."""
        leaving = {name: self._machine(name) for name in names or self._machines}
        for name, machine in leaving.items():
            del self._machines[name]
            self._topology.release(machine)
        if not names:
            self._numbered.clear()
            self._serials = itertools.count()
            await self._topology.clear()
        await self._topology.publish()
        await for_each(leaving.values(), self._kubelets.power_off)
        await for_each(leaving.values(), self._publisher.unregister)
        bound = await self._writes.get("/api/v1/pods", fieldSelector="spec.nodeName!=")
        paths = [pod_path(pod) for pod in bound["items"] if pod["spec"]["nodeName"] in leaving]
        await for_each(paths, lambda path: self._writes.discard(path, {"gracePeriodSeconds": 0}))

    async def fault_chip(
        self,
        node: str,
        chip: int,
        *,
        code: str | None = None,
        level: str = "SeparateNPU",
        network: bool = False,
        reset_ring: bool = False,
    ) -> None:
        """`chip` is a physical id. Faults add up. Repeating a code changes its level.

        With `reset_ring`, the chip's ring is reported as in a hot reset until the fault heals.
        """
        machine = self._machine(node)
        if reset_ring and not machine.kind.has_ports:
            raise SandboxError(f"{node} is a {machine.kind.name}, which has no rings.")
        if network:
            if not machine.kind.has_ports:
                raise SandboxError(f"{node} is a {machine.kind.name}, which has no network faults.")
            faults.checked_level(level, faults.NETWORK_LEVELS, "network fault")
        else:
            faults.checked_level(level, faults.CHIP_LEVELS, "chip fault")
        if code is None:
            port = faults.DEFAULT_UBOE_CODE if machine.kind.is_950 else faults.DEFAULT_NETWORK_CODE
            code = port if network else faults.DEFAULT_CHIP_CODE
        code = faults.checked_code(code)
        machine.checked_chip(chip)
        fault = faults.ChipFault(chip, network, code, level, _unix_ms(), reset_ring)
        machine.chip_faults = faults.with_fault(machine.chip_faults, fault)
        await self._publisher.publish(machine)

    async def fault_node(
        self, node: str, *, code: str = faults.DEFAULT_NODE_CODE, level: str = "SeparateFault"
    ) -> None:
        """Have NodeD report a fault of the server itself."""
        machine = self._machine(node)
        level = faults.checked_level(level, faults.NODE_STATUS, "node fault")
        machine.node_faults[faults.checked_code(code)] = level
        await self._publisher.publish(machine)

    async def fault_switch(
        self, node: str, *, code: str = faults.DEFAULT_SWITCH_CODE, level: str = "Separate"
    ) -> None:
        """Have the device plugin report a fault of the node's interconnect switch."""
        machine = self._machine(node)
        level = faults.checked_level(level, faults.SWITCH_STATUS, "switch fault")
        fault = faults.SwitchFault(level, _unix_ms())
        machine.switch_faults = {**(machine.switch_faults or {}), code: fault}
        await self._publisher.publish(machine)

    async def fault_silent(self, node: str, how: str = "crash") -> None:
        """Until it is healed, the node's pods `crash`, `hang` or are `slow`. Nothing says so."""
        machine = self._machine(node)
        machine.silent_fault = faults.checked_manner(how, faults.SILENT_FAULTS)
        self._kubelets.silent_faults.apply_to_node(machine)

    async def fail_logs(self, node: str, how: str = "drop") -> None:
        """Until the node is healed, reads of its logs `drop`, `stall` or fail in the `runtime`."""
        self._machine(node).log_failure = faults.checked_manner(how, faults.LOG_FAILURES)

    async def start_clusterd(
        self, *, nodes_per_shard: int | None = None, hot_switch_seconds: float | None = None
    ) -> None:
        """Return once it has published. By default, shards are cut by size alone."""
        if self._clusterd:
            raise SandboxError("ClusterD is already running.")
        if nodes_per_shard is not None and nodes_per_shard < 1:
            raise SandboxError(f"A shard cannot hold {nodes_per_shard} nodes.")
        timing = self.timing
        if hot_switch_seconds is not None:
            timing = replace(timing, hot_switch_seconds=hot_switch_seconds)
        self._clusterd = clusterd.ClusterD(
            self._clusterd_api, self._machines, timing, nodes_per_shard
        )
        try:
            await self._clusterd.start()
        except BaseException:
            await self.stop_clusterd()
            raise

    async def stop_clusterd(self, *, delete: bool = False) -> None:
        """It dies and leaves its ConfigMaps and Service behind; with `delete`, they go too."""
        dying, self._clusterd = self._clusterd, None
        if dying:
            await dying.close()
        if delete:
            await clusterd.uninstall(self._clusterd_api)

    async def public_fault(
        self, node: str, chip: int, *, code: str | None = None, level: str = "SeparateNPU"
    ) -> None:
        """Tell ClusterD of a fault that the node's own reports do not show."""
        machine = self._machine(node)
        level = faults.checked_level(level, faults.PUBLIC_LEVELS, "public fault")
        code = faults.checked_code(faults.DEFAULT_PUBLIC_CODE if code is None else code)
        fault = faults.ChipFault(machine.checked_chip(chip), False, code, level, _unix_ms())
        if not self._clusterd:
            raise SandboxError("A public fault needs ClusterD: up --clusterd, or start_clusterd().")
        machine.public_faults = faults.with_fault(machine.public_faults, fault)
        await self._clusterd.publish()

    def hide_faults(self, node: str) -> None:
        """Have ClusterD filter out the node's chip faults, as during a recovery in place."""
        self._set_faults_hidden(node, hidden=True)

    def show_faults(self, node: str) -> None:
        self._set_faults_hidden(node, hidden=False)

    def _set_faults_hidden(self, node: str, *, hidden: bool) -> None:
        self._machine(node).faults_hidden = hidden
        if self._clusterd:
            self._clusterd.publish_soon()

    async def kill_machine(self, node: str, *, at_once: bool = True) -> None:
        """Cut the power. Without `at_once`, Kubernetes finds out when the Lease runs out."""
        machine = self._machine(node)
        machine.alive = False
        await self._kubelets.power_off(machine)
        # Wait out a report in flight: nothing may be published after we return.
        async with machine.publishing:
            if at_once:
                await self._publisher.mark_silent(machine)

    async def heal(self, node: str, chip: int | None = None) -> None:
        """Heal one chip, or every fault of the node and then its dead machine."""
        machine = self._machine(node)
        public = machine.public_faults
        if chip is None:
            machine.chip_faults = []
            machine.public_faults = []
            if machine.switch_faults:
                machine.switch_faults = {}
            machine.node_faults = {}
            machine.silent_fault = machine.log_failure = None
            self._kubelets.silent_faults.apply_to_node(machine)
            self._kubelets.full_disks.discard(machine)
            await self.revive_machine(node)
        else:
            machine.checked_chip(chip)
            machine.chip_faults = [fault for fault in machine.chip_faults if fault.chip != chip]
            machine.public_faults = [fault for fault in public if fault.chip != chip]
        await self._publisher.publish(machine)
        if public and self._clusterd:
            await self._clusterd.publish()

    async def revive_machine(self, node: str) -> None:
        """Undo `kill_machine` alone. The machine boots, so its processes are gone."""
        machine = self._machine(node)
        if not machine.alive:
            self._kubelets.reboot(machine)
            machine.alive, machine.boot_id = True, uuid.uuid4()
            await self._publisher.boot(machine)
            self._kubelets.resume(machine)

    async def reboot_machine(self, node: str) -> None:
        """So fast that the node stays Ready. Only its boot ID and its containers show it."""
        await self.kill_machine(node, at_once=False)
        await self.revive_machine(node)

    async def set_chip_address(self, node: str, chip: int, ip: str) -> None:
        """An empty address is one that the driver cannot read."""
        machine = self._machine(node)
        if machine.kind.is_950:
            raise SandboxError(f"The chips of {node} have no IP, only the addresses in levelList.")
        machine.changed_addresses[machine.checked_chip(chip)] = ip
        await self._publisher.publish(machine)

    async def end_pod(self, namespace: str, name: str, exit_code: int = 0) -> None:
        """Make a pod's main process exit, once it has started."""
        await self._kubelets.end_pod(namespace, name, exit_code)

    async def log(self, namespace: str, name: str, line: str) -> None:
        """Make a pod's main container print a line, once it has started."""
        (await self._kubelets.main_log(namespace, name)).write(f"{line}\n".encode())

    async def rotate_log(self, namespace: str, name: str) -> None:
        """What the pod's main container has printed so far can no longer be read."""
        (await self._kubelets.main_log(namespace, name)).rotate()

    async def evict_pod(self, namespace: str, name: str, cause: str = "pressure") -> None:
        """Have the kubelet stop a pod: for `pressure`, a `shutdown`, or the pod's own `storage`."""
        await self._kubelets.evict_pod(namespace, name, cause)

    async def fail_probe(self, namespace: str, name: str) -> None:
        """Have the kubelet stop a pod's process for a failed liveness probe."""
        await self._kubelets.fail_probe(namespace, name)

    async def fill_disk(self, node: str) -> None:
        """Until the node is healed, its kubelet evicts its pods and rejects new ones."""
        await self._kubelets.fill_disk(self._machine(node))

    def mounted_chips(self, namespace: str, name: str) -> list[int]:
        """The physical ids that Allocate mounted, whatever the pod says. Empty before that."""
        return self._kubelets.mounted_chips(namespace, name)

    def allocated_env(self, namespace: str, name: str) -> dict[str, str]:
        """The variables that Allocate gave the main container. The pod's own override them."""
        return self._kubelets.allocated_env(namespace, name)

    def freeze_reports(self, node: str) -> None:
        self._machine(node).frozen = True

    def thaw_reports(self, node: str) -> None:
        machine = self._machine(node)
        machine.frozen = False
        # Someone else may have written the ConfigMap meanwhile.
        machine.refresh_at = 0
        machine.listed_as_separated = set()
        self._publisher.publish_soon(machine)

    @contextmanager
    def hold_kubelets(self) -> Iterator[None]:
        """Keep the simulation's own writes out of a measurement. Deletions are still confirmed."""
        already_held = self._kubelets.held
        self._kubelets.held = self._publisher.held = True
        try:
            yield
        finally:
            self._kubelets.held = self._publisher.held = already_held
            for machine in self._machines.values():
                self._kubelets.resume(machine)
                self._publisher.publish_soon(machine)

    async def publish_reports(self) -> None:
        """Write every report that is due, even in a hold, where they would otherwise go stale."""
        await for_each(list(self._machines.values()), self._publisher.publish)

    def _machine(self, name: str) -> Machine:
        if name not in self._machines:
            known = list(self._machines)
            shown = ", ".join(known if len(known) <= 6 else [*known[:3], "...", known[-1]])
            raise SandboxError(f"Unknown node {name!r}. The sandbox has: {shown or 'none'}.")
        return self._machines[name]

    def _observe_node(self, change: str, node: Json) -> None:
        machine = self._machines.get(node["metadata"]["name"])
        # Names are reused, and events about a removed node can arrive after its successor.
        if machine and machine.node and machine.node["metadata"]["uid"] == node["metadata"]["uid"]:
            machine.node = {} if change == "DELETED" else node


def _unix_ms() -> int:
    return time.time_ns() // 10**6
