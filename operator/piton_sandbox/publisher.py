"""Everything that a machine says about itself: Lease, Node status and health reports."""

import random
import time
from collections.abc import Awaitable, Callable

from piton_sandbox import node_objects, reports
from piton_sandbox.api import Api, ApiError, Json
from piton_sandbox.faults import MANUAL
from piton_sandbox.machine import Machine
from piton_sandbox.node_objects import LEASES
from piton_sandbox.timing import Timing, timestamp
from piton_sandbox.workers import Workers

DEVICE_REPORTS = "/api/v1/namespaces/kube-system/configmaps"
NODE_REPORTS = "/api/v1/namespaces/mindx-dl/configmaps"
DEVICE_PREFIX = "mindx-dl-deviceinfo-"
NODE_PREFIX = "mindx-dl-nodeinfo-"


class Publisher:
    def __init__(self, api: Api, lease_api: Api, timing: Timing) -> None:
        self._api = api
        # Its own connections: a burst of pod writes must not make nodes look dead.
        self._lease_api = lease_api
        self._timing = timing
        self._reports = Workers(self._report_when_due)
        self._leases = Workers(self._heartbeat)
        self.held = False

    async def close(self) -> None:
        await self._reports.close()
        await self._leases.close()

    async def register(self, machine: Machine, node: Json) -> None:
        machine.node = await self._api.create("/api/v1/nodes", node)
        machine.published = {
            "addresses": {},
            "allocatable": machine.allocatable(),
            "node faults": None,
        }
        await self._renew_lease(machine, new=True)
        await self.publish(machine)
        # Spread out, so that nodes added together do not renew together.
        self._leases.wake(machine, random.uniform(0.2, 1) * self._timing.lease_seconds)

    async def unregister(self, machine: Machine) -> None:
        machine.alive = False
        async with machine.publishing:
            await self._api.discard(machine.path)
            await self._api.discard(f"{LEASES}/{machine.name}")
            await self._api.discard(f"{DEVICE_REPORTS}/{DEVICE_PREFIX}{machine.name}")
            await self._api.discard(f"{NODE_REPORTS}/{NODE_PREFIX}{machine.name}")

    async def mark_silent(self, machine: Machine) -> None:
        """Skip ahead to when the Lease has run out and Kubernetes has noticed."""
        async with machine.renewing:
            await self._renew_lease(machine, expired=True)
            await self._set_conditions(machine, node_objects.silent_conditions())

    async def boot(self, machine: Machine) -> None:
        machine.refresh_at = 0
        await self._renew_lease(machine)
        await self.publish(machine)
        # In one write, so that nobody sees the node Ready with its old boot ID.
        status = {
            "conditions": node_objects.healthy_conditions(),
            "nodeInfo": {"bootID": str(machine.boot_id)},
        }
        await self._patch_node(f"{machine.path}/status", {"status": status})
        self._leases.wake(machine, self._timing.lease_seconds)

    def publish_soon(self, machine: Machine) -> None:
        self._reports.wake(machine, self._timing.report_seconds)

    async def publish(self, machine: Machine) -> None:
        """Write whatever has changed or is due for a refresh."""
        async with machine.publishing:
            if not machine.alive:
                return
            if time.monotonic() >= machine.refresh_at:
                machine.refresh_at = time.monotonic() + self._timing.refresh_seconds
                machine.published.pop("devices", None)
                if machine.node_faults:
                    machine.published.pop("node faults", None)
            if not machine.frozen:
                await self._lift_released(machine)
                devices = (reports.device_list(machine), dict(machine.switch_faults or {}))
                await self._if_changed(machine, "devices", devices, self._write_devices)
                addresses = dict(machine.changed_addresses)
                await self._if_changed(machine, "addresses", addresses, self._write_inventory)
            faults = dict(machine.node_faults) or None
            await self._if_changed(machine, "node faults", faults, self._write_node_faults)
            await self._if_changed(
                machine, "allocatable", machine.allocatable(), self._write_allocatable
            )
        self._reports.wake(machine, machine.refresh_at - time.monotonic())
        if machine.listed_as_separated:
            self.publish_soon(machine)

    async def _lift_released(self, machine: Machine) -> None:
        """An administrator releases a chip by deleting its name from the report."""
        if not machine.listed_as_separated:
            return
        try:
            report = await self._api.get(f"{DEVICE_REPORTS}/{DEVICE_PREFIX}{machine.name}")
        except ApiError as error:
            if error.status != 404:
                raise
            return
        names = report.get("data", {}).get(MANUAL, "").replace(" ", "").split(",")
        released = {
            c for c in machine.listed_as_separated if machine.kind.chip_name(c) not in names
        }
        machine.chip_faults = [
            f for f in machine.chip_faults if f.level != MANUAL or f.chip not in released
        ]

    async def _report_when_due(self, machine: Machine) -> None:
        if not self.held:
            await self.publish(machine)

    async def _if_changed(
        self,
        machine: Machine,
        subject: str,
        value: object,
        write: Callable[[Machine], Awaitable[None]],
    ) -> None:
        if subject not in machine.published or machine.published[subject] != value:
            await write(machine)
            machine.published[subject] = value

    async def _write_devices(self, machine: Machine) -> None:
        data = reports.device_info(machine, int(time.time()))
        separated = machine.separated_chips()
        await self._write_report(DEVICE_REPORTS, DEVICE_PREFIX + machine.name, data)
        machine.listed_as_separated = separated

    async def _write_node_faults(self, machine: Machine) -> None:
        name = NODE_PREFIX + machine.name
        if machine.node_faults:
            data = {"NodeInfo": reports.node_info(machine.node_faults), "updateTime": timestamp()}
            await self._write_report(NODE_REPORTS, name, data)
        else:
            await self._api.discard(f"{NODE_REPORTS}/{name}")

    async def _write_inventory(self, machine: Machine) -> None:
        annotations = {"baseDeviceInfos": node_objects.inventory(machine)}
        await self._patch_node(machine.path, {"metadata": {"annotations": annotations}})

    async def _write_allocatable(self, machine: Machine) -> None:
        allocatable = machine.allocatable()
        await self._patch_node(f"{machine.path}/status", {"status": {"allocatable": allocatable}})

    async def _set_conditions(self, machine: Machine, conditions: list[Json]) -> None:
        await self._patch_node(f"{machine.path}/status", {"status": {"conditions": conditions}})

    async def _patch_node(self, path: str, patch: Json) -> None:
        try:
            await self._api.patch(path, patch, strategic=True)
        except ApiError as error:
            # A machine carries on when its Node is deleted.
            if error.status != 404:
                raise

    async def _write_report(self, collection: str, name: str, data: dict[str, str]) -> None:
        report = {"metadata": {"name": name, "labels": {"mx-consumer-cim": "true"}}, "data": data}
        await self._api.put(collection, report)

    async def _heartbeat(self, machine: Machine) -> float | None:
        async with machine.renewing:
            if not machine.alive:
                return None
            await self._renew_lease(machine)
            # A starved simulation can miss renewals; a live kubelet then speaks up again.
            if machine.alive and node_objects.is_marked_silent(machine.node):
                await self._set_conditions(machine, node_objects.healthy_conditions())
        return self._timing.lease_seconds

    async def _renew_lease(
        self, machine: Machine, *, new: bool = False, expired: bool = False
    ) -> None:
        lease = node_objects.lease(machine, self._timing.lease_seconds, expired=expired)
        if new:
            try:
                await self._lease_api.create(LEASES, lease)
            except ApiError as error:
                if error.status != 409:
                    raise
            return
        try:
            await self._lease_api.patch(f"{LEASES}/{machine.name}", lease)
        except ApiError as error:
            if error.status != 404:
                raise
            if machine.alive:
                await self._renew_lease(machine, new=True)
