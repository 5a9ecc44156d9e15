"""The operator's process: kopf runs it, and the loops live between its startup and cleanup."""

import asyncio
from typing import Any

import kopf
import tenacity

from piton.api.resources import WATCHED
from piton.api.settings import Settings
from piton.handlers.watches import kopf_settings, register_watches
from piton.kube.client import ApiError, Client, NoClusterError, connect
from piton.kube.election import LeadershipLostError
from piton.loops.leader import lead
from piton.loops.mirror import Mirror
from piton.model.view import View


class CannotRunError(Exception):
    """Something that an administrator must put right. The message says what."""


async def operate(settings: Settings) -> None:
    try:
        async with connect() as client:
            await _check_cluster(client)
            await _run(client, View(settings))
    except* (NoClusterError, LeadershipLostError, ApiError) as errors:
        raise CannotRunError(str(errors.exceptions[0])) from None


# A CRD that was applied a moment ago takes a moment to be served.
@tenacity.retry(
    retry=tenacity.retry_if_exception_message(match=r".*not installed.*"),
    stop=tenacity.stop_after_delay(3),
    wait=tenacity.wait_fixed(0.25),
    reraise=True,
)
async def _check_cluster(client: Client) -> None:
    """Given a missing kind or right, kopf would stay alive and see nothing."""
    for resource in WATCHED:
        try:
            await client.call("GET", resource.path(), limit="1")
        except ApiError as error:
            problem = f"cannot list {resource.plural} at {client.configuration.host}: {error}"
            if error.code == 404:
                problem = (
                    f"the {resource.kind} CRD is not installed. On an empty cluster, run:"
                    " kubectl apply --server-side -R -f crds/"
                )
            raise CannotRunError(problem) from None


async def _run(client: Client, view: View) -> None:
    registry, mirror = kopf.OperatorRegistry(), Mirror(view)
    stop = asyncio.Event()
    leading: list[asyncio.Task[None]] = []
    register_watches(registry, mirror)

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.ConnectionInfo:
        return await _credentials(client)

    @kopf.on.startup(registry=registry)
    async def start(**_: Any) -> None:
        leading.append(asyncio.create_task(lead(client, view, mirror)))
        leading[0].add_done_callback(lambda _: stop.set())

    @kopf.on.cleanup(registry=registry)
    async def finish(**_: Any) -> None:
        leading[0].cancel()
        await asyncio.wait(leading)

    await kopf.operator(
        registry=registry,
        settings=kopf_settings(),
        clusterwide=True,
        standalone=True,
        stop_flag=stop,
    )
    for task in leading:
        if not task.cancelled():
            task.result()


async def _credentials(client: Client) -> kopf.ConnectionInfo:
    configuration = client.configuration
    scheme, _, token = (await client.authorization()).partition(" ")
    return kopf.ConnectionInfo(
        server=str(configuration.host),
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        scheme=scheme or None,
        token=token or None,
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
        proxy_url=configuration.proxy,
    )
