"""A stand-in for the Ascend device plugin: the sandbox's machine, behind the kubelet's gRPC."""

import asyncio
import time
from pathlib import Path

import grpc

from piton_sandbox import faults, reports
from piton_sandbox.device_plugin import CONSUMED, PREDICATE_TIME, choose
from piton_sandbox.node_objects import new_node
from piton_sandbox.pod import Pod, pod_path
from piton_sandbox.publisher import DEVICE_PREFIX, DEVICE_REPORTS

RIGHTS = Path(__file__).with_suffix(".yaml")
# Not ASCEND_VISIBLE_DEVICES: Piton sets that one, and would hide a wrong answer of Allocate's.
ALLOCATED = "ALLOCATED_CHIPS"
_ENDPOINT = "ascend.sock"

messages, services = grpc.protos_and_services("tests/cluster/device_plugin.proto")


class DevicePlugin:
    def __init__(self, api, machine, directory):
        self._api = api
        self._machine = machine
        self._directory = directory
        self._on_node = {"fieldSelector": f"spec.nodeName={machine.name}"}
        self._health_changed = asyncio.Event()

    async def serve(self):
        machine = self._machine
        await self._api.patch(machine.path, {"metadata": new_node(machine, {})["metadata"]})
        server = grpc.aio.server()
        services.add_DevicePluginServicer_to_server(self, server)
        server.add_insecure_port(f"unix:{self._directory / _ENDPOINT}")
        await server.start()
        try:
            await self._register()
            await self._publish()
            await self._follow_pods()
        finally:
            await server.stop(None)

    async def break_chip(self, chip):
        now_ms = time.time_ns() // 10**6
        fault = faults.ChipFault(chip, False, faults.DEFAULT_CHIP_CODE, "SeparateNPU", now_ms)
        self._machine.chip_faults.append(fault)
        self._health_changed.set()
        await self._publish()

    async def GetDevicePluginOptions(self, *_):  # noqa: N802
        return messages.Empty()

    async def ListAndWatch(self, *_):  # noqa: N802
        machine = self._machine
        while True:
            self._health_changed.clear()
            broken = machine.unhealthy_chips()
            devices = [
                {"id": name, "health": "Unhealthy" if chip in broken else "Healthy"}
                for name, chip in machine.devices[machine.kind.resource].items()
            ]
            yield messages.Devices(devices=devices)
            await self._health_changed.wait()

    async def Allocate(self, request, context):  # noqa: N802
        kind = self._machine.kind
        [container] = request.containers
        names = list(container.device_ids)
        # A pod that takes the whole node is not looked up.
        if len(names) < kind.chips:
            pods = await self._api.get("/api/v1/pods", **self._on_node)
            if not (pod := choose(pods["items"], kind.resource, len(names))):
                await context.abort(grpc.StatusCode.UNKNOWN, "not get valid pod")
            mark = {"annotations": {PREDICATE_TIME: CONSUMED}}
            await self._api.patch(pod_path(pod), {"metadata": mark})
            names = pod["metadata"]["annotations"][kind.resource].split(",")
        envs = {ALLOCATED: ",".join(sorted(names))}
        return messages.AllocateResponse(containers=[{"envs": envs}])

    async def _register(self):
        request = messages.RegisterRequest(
            version="v1beta1", endpoint=_ENDPOINT, resource_name=self._machine.kind.resource
        )
        async with grpc.aio.insecure_channel(f"unix:{self._directory}/kubelet.sock") as channel:
            await services.RegistrationStub(channel).Register(request, wait_for_ready=True)

    async def _follow_pods(self):
        pods = self._machine.pods
        async for change, manifest in self._api.follow("/api/v1/pods", **self._on_node):
            uid, in_use = manifest["metadata"]["uid"], self._machine.chips_in_use()
            pods.setdefault(uid, Pod(manifest)).update(manifest)
            if change == "DELETED":
                del pods[uid]
            if self._machine.chips_in_use() != in_use:
                await self._publish()

    async def _publish(self):
        machine = self._machine
        metadata = {"name": DEVICE_PREFIX + machine.name, "labels": {"mx-consumer-cim": "true"}}
        async with machine.publishing:
            data = reports.device_info(machine, int(time.time()))
            await self._api.put(DEVICE_REPORTS, {"metadata": metadata, "data": data})
