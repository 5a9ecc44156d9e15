"""A loopback proxy in front of the API server, which counts the operator's writes."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager, suppress

import aiohttp
from aiohttp import web

from tests.support.live import IMPATIENT


class HeldWrite:
    """A write that is on its way for as long as a test likes, even after its sender is dead."""

    def __init__(self, parts):
        self.parts = parts
        self.caught, self.let_go = asyncio.Event(), asyncio.Event()
        self.reply = asyncio.get_running_loop().create_future()

    async def deliver(self):
        """Return the API server's status and text."""
        self.let_go.set()
        reply = await self.reply
        return reply.status, reply.text


class Proxy:
    def __init__(self, session):
        self._session = session
        self._one_at_a_time = asyncio.Lock()
        self._fuse = None
        self._victim = None
        self.kubeconfig = None
        self.writes = []
        self.killed = asyncio.Event()
        self._lists, self._upsets = asyncio.Queue(), asyncio.Queue()
        self._log_reads = asyncio.Queue()
        self._upset, self._watches = None, []
        self._holds = []
        self.missing = None
        """Paths that begin so are not found."""
        self.deaf_to = None
        """Watch events that contain these bytes are dropped."""

    def hold(self, *parts):
        """Hold the next write that has all these in its method, path or body."""
        self._holds.append(HeldWrite(parts))
        return self._holds[-1]

    def upset_watches(self, how):
        """Cut them, and answer new ones with that status, "silence", or "error" in the stream.

        None ends the upset.
        """
        self._upset = how
        for request in self._watches:
            if request.transport:
                request.transport.close()
        self._watches.clear()

    async def until_upset(self, plural, times=1):
        for _ in range(times):
            while not (await self._upsets.get()).endswith(plural):
                pass

    def kill_after(self, writes, operator):
        """The write lands, and the operator dies before it hears so."""
        self.writes, self._fuse, self._victim = [], writes, operator

    async def disarm(self):
        """Return whether it went off."""
        async with self._one_at_a_time:
            went_off, self._fuse = self.killed.is_set(), None
            self.killed.clear()
        return went_off

    async def until_listed(self, plural, times):
        """Counting from now."""
        self._lists = asyncio.Queue()
        for _ in range(times):
            while not (await self._lists.get()).endswith(plural):
                pass

    async def until_logs_read(self, times):
        """Counting from now, and only those that were answered."""
        self._log_reads = asyncio.Queue()
        for _ in range(times):
            await self._log_reads.get()

    async def handle(self, request):
        if self.missing and request.path.startswith(self.missing):
            return web.Response(status=404)
        if "watch" in request.query:
            self._watches = [each for each in (*self._watches, request) if each.transport]
            if self._upset:
                return await self._answer_badly(request)
        if request.method == "GET" or "/leases" in request.path:
            if "limit" in request.query:
                self._lists.put_nowait(request.path)
            return await self._forward(request, await request.read())
        body = await request.read()
        text = f"{request.method} {request.path} {body.decode()}"
        held = next((each for each in self._holds if all(p in text for p in each.parts)), None)
        if not held:
            return await self._write(request, body)
        self._holds.remove(held)
        held.caught.set()
        await held.let_go.wait()
        held.reply.set_result(await self._write(request, body))
        return held.reply.result()

    async def _write(self, request, body):
        async with self._one_at_a_time:
            if self.killed.is_set():
                return web.Response(status=503)
            self.writes.append(f"{request.method} {request.path}")
            if len(self.writes) != self._fuse:
                return await self._forward(request, body)
            async with self._upstream(request, body) as reply:
                await reply.read()
            await self._victim.kill()
            self.killed.set()
            return web.Response(status=503)

    async def _answer_badly(self, request):
        self._upsets.put_nowait(request.path)
        if self._upset == "silence":
            await web.StreamResponse().prepare(request)
            await asyncio.Event().wait()
        code = 500 if self._upset == "error" else self._upset
        status = {"kind": "Status", "status": "Failure", "code": code, "message": "upset"}
        if self._upset in (410, "error"):
            return web.Response(text=json.dumps({"type": "ERROR", "object": status}) + "\n")
        return web.json_response(status, status=self._upset)

    def _upstream(self, request, body):
        headers = {
            k: request.headers[k] for k in ("Content-Type", "Accept") if k in request.headers
        }
        return self._session.request(
            request.method, request.path_qs, data=body or None, headers=headers
        )

    def passes(self, payload):
        """Sees each reply and watch event. An event for which this is False is dropped."""
        return not (self.deaf_to and self.deaf_to in payload)

    async def _forward(self, request, body):
        async with self._upstream(request, body) as reply:
            if "watch" not in request.query:
                self.passes(payload := await reply.read())
                if request.path.endswith("/log"):
                    self._log_reads.put_nowait(request.path)
                return web.Response(
                    status=reply.status, body=payload, content_type=reply.content_type
                )
            response = web.StreamResponse(status=reply.status)
            with suppress(ConnectionError, aiohttp.ClientError):
                await response.prepare(request)
                async for line in reply.content:
                    if self.passes(line):
                        await response.write(line)
            return response


@asynccontextmanager
async def proxied(sandbox, directory, kind=Proxy):
    context = ssl.create_default_context(cafile=sandbox.ca_file)
    async with aiohttp.ClientSession(
        sandbox.server,
        connector=aiohttp.TCPConnector(ssl=context, limit=0),
        headers={"Authorization": f"Bearer {sandbox.operator_token}"},
        timeout=aiohttp.ClientTimeout(),
        read_bufsize=2**21,
    ) as session:
        proxy = kind(session)
        runner = web.ServerRunner(web.Server(proxy.handle), shutdown_timeout=0.1)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        proxy.kubeconfig = directory / "kubeconfig"
        proxy.kubeconfig.write_text(_kubeconfig(f"http://127.0.0.1:{runner.addresses[0][1]}"))
        try:
            yield proxy
        finally:
            await runner.cleanup()


def _kubeconfig(server):
    return json.dumps(
        {
            "current-context": "proxy",
            "contexts": [{"name": "proxy", "context": {"cluster": "proxy", "user": "proxy"}}],
            "clusters": [{"name": "proxy", "cluster": {"server": server}}],
            "users": [{"name": "proxy", "user": {"token": "unused"}}],
        }
    )


async def start_behind(proxy, cluster, *args, env=None):
    env = {"KUBECONFIG": str(proxy.kubeconfig), **(env or {})}
    return await cluster.operators.use(*IMPATIENT, *args, env=env)
