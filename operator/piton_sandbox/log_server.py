"""The one listener at which the API server finds every kubelet's `containerLogs`."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress

from aiohttp import web

from piton_sandbox.container_log import ContainerLog
from piton_sandbox.log_query import LogQuery, NoLogError, chosen_log
from piton_sandbox.machine import Machine
from piton_sandbox.network import KUBELET_ADDRESS
from piton_sandbox.pod import Pod

FOLLOW_SECONDS = 0.05


class LogServer:
    def __init__(
        self, machines: Mapping[str, Machine], find_pod: Callable[[str, str], Pod | None]
    ) -> None:
        self._machines = machines
        self._find_pod = find_pod

    @asynccontextmanager
    async def listening(self, tls: ssl.SSLContext) -> AsyncIterator[int]:
        """Gives the port."""
        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self._answer)
        app.router.add_route("*", "/{other:.*}", _refuse)
        runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=FOLLOW_SECONDS
        )
        await runner.setup()
        try:
            await web.TCPSite(runner, KUBELET_ADDRESS, 0, ssl_context=tls).start()
            yield runner.addresses[0][1]
        finally:
            await runner.cleanup()

    async def _answer(self, request: web.Request) -> web.StreamResponse:
        name, container = request.match_info["pod"], request.match_info["container"]
        pod = self._find_pod(request.match_info["namespace"], name)
        if pod is None:
            return web.Response(status=404, text=f'pod "{name}" does not exist')
        machine = self._machines.get(pod.spec["nodeName"])
        while machine and machine.log_failure == "stall":  # noqa: ASYNC110 (rare, and ends on heal)
            await asyncio.sleep(FOLLOW_SECONDS)
        if machine is None or not _is_reachable(machine):
            return _hang_up(request)
        query = LogQuery.parse(request.query)
        try:
            log = chosen_log(pod, container, previous=query.previous)
        except NoLogError as error:
            return web.Response(status=400, text=str(error))
        if machine.log_failure == "runtime":
            # A kubelet has sent its 200 by the time that it asks the runtime.
            lost = pod.container_id(container)
            return web.Response(text=f"unable to retrieve container logs for {lost}")
        if query.follow:
            return await _follow(request, query, log, machine)
        return web.Response(body=query.render(log.read(query.tail)[0]), content_type="text/plain")


async def _follow(
    request: web.Request, query: LogQuery, log: ContainerLog, machine: Machine
) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/plain"})
    tail, mark = query.tail, 0
    with suppress(ConnectionError):
        await response.prepare(request)
        while _is_reachable(machine):
            was_closed = log.closed
            lines, mark = log.read(tail, mark)
            await response.write(query.render(lines))
            if was_closed or not query.bytes_left:
                return response
            tail = None
            await asyncio.sleep(FOLLOW_SECONDS)
    return _hang_up(request)


def _is_reachable(machine: Machine) -> bool:
    return machine.alive and machine.log_failure != "drop"


def _hang_up(request: web.Request) -> web.Response:
    """The API server then fails as it does when it cannot dial a node."""
    if request.transport:
        request.transport.abort()
    return web.Response()


async def _refuse(_: web.Request) -> web.Response:
    return web.Response(status=400, text="The sandbox's kubelets serve only logs.")
