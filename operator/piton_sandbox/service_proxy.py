"""Process mode's kube-proxy: a TCP connection to a ClusterIP reaches a pod that it selects."""

import asyncio
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from ipaddress import ip_address

from piton_sandbox.api import Json
from piton_sandbox.pod import Pod, Stage
from piton_sandbox.workers import Workers, cancel

Address = tuple[str, int]


def backend(service: Json, port: Json, pods: Iterable[Pod]) -> Address | None:
    target = port["targetPort"]
    for pod in pods:
        labels = pod.manifest["metadata"].get("labels", {})
        if (
            pod.key[0] == service["metadata"]["namespace"]
            and labels.items() >= service["spec"]["selector"].items()
            and pod.stage is Stage.RUNNING
            and not pod.deleting
        ):
            ports = (each for c in pod.spec["containers"] for each in c.get("ports", []))
            named = {each.get("name"): each["containerPort"] for each in ports}
            if number := target if isinstance(target, int) else named.get(target):
                return pod.ip, number
    return None


class ServiceProxy:
    def __init__(self, pods: Callable[[], Iterable[Pod]]) -> None:
        self._pods = pods
        # Both by ClusterIP, which a new Service can take over from a deleted one.
        self._services: dict[str, Json] = {}
        self._listeners: dict[str, list[asyncio.Server]] = {}
        self._syncs = Workers(self._listen)
        self._connections: set[asyncio.Task[None]] = set()

    async def close(self) -> None:
        await self._syncs.close()
        for address in list(self._listeners):
            self._stop_listening(address)
        await cancel(*self._connections)

    def observe(self, change: str, service: Json) -> None:
        address = service["spec"].get("clusterIP", "None")
        if address != "None" and ip_address(address).is_loopback:
            self._services[address] = service
            if change == "DELETED" or not service["spec"].get("selector"):
                del self._services[address]
            self._syncs.wake(address)

    def _stop_listening(self, address: str) -> None:
        for listener in self._listeners.pop(address, []):
            listener.close()

    async def _listen(self, address: str) -> None:
        self._stop_listening(address)
        if service := self._services.get(address):
            for port in service["spec"]["ports"]:
                if port["protocol"] == "TCP":
                    accept = partial(self._accept, service, port)
                    listener = await asyncio.start_server(accept, address, port["port"])
                    self._listeners.setdefault(address, []).append(listener)

    def _accept(
        self, service: Json, port: Json, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        task = asyncio.create_task(_relay(backend(service, port, self._pods()), reader, writer))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)


async def _relay(
    to: Address | None, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    writers = [writer]
    try:
        if to:
            with suppress(OSError):
                pod_reader, pod_writer = await asyncio.open_connection(*to)
                writers.append(pod_writer)
                await asyncio.gather(_copy(reader, pod_writer), _copy(pod_reader, writer))
    finally:
        for each in writers:
            each.close()


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
        writer.write_eof()
    except OSError:
        writer.close()
