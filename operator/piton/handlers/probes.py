"""Serves metrics, readiness and liveness on Piton's only port."""

from collections.abc import Callable
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from piton.controllers.replica import Replica


async def start_probes(address: str, replica: Replica) -> web.AppRunner:
    """They share the controllers' event loop, so the probes fail if that loop is blocked."""

    async def metrics(_: web.Request) -> web.Response:
        body = generate_latest(replica.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/readyz", partial(_answer_probe, replica.why_not_ready))
    app.router.add_get("/healthz", partial(_answer_probe, replica.why_not_alive))
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.1)
    await runner.setup()
    if address:
        host, _, port = address.rpartition(":")
        await web.TCPSite(runner, host.strip("[]") or None, int(port)).start()
    return runner


async def _answer_probe(why_not: Callable[[], str], _: web.Request) -> web.Response:
    problem = why_not()
    return web.Response(status=503 if problem else 200, text=f"{problem or 'ok'}\n")
