"""The operator's process: kopf runs it, and the loops live between its startup and cleanup."""

import asyncio
import logging
from contextlib import AsyncExitStack, suppress
from typing import Any, cast

import kopf
import tenacity

from piton.api import names
from piton.api.resources import GANG, RESOURCE_QUOTA, WATCHED, Resource
from piton.api.settings import Settings
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.reflector import Reflector
from piton.controllers.replica import Replica
from piton.handlers.probes import serving
from piton.handlers.watches import kopf_settings, register_watches, shortcuts
from piton.kube.client import ApiError, Client, connect
from piton.kube.credentials import NoClusterError
from piton.kube.definition import apply_definition
from piton.kube.election import usual_namespace

logger = logging.getLogger(__name__)


class CannotRunError(Exception):
    """Something that an administrator must put right. The message says what."""


class CrdMissingError(CannotRunError):
    """The API server does not serve a kind that Piton watches."""


async def operate(settings: Settings, *, dry_run: bool = False) -> None:
    try:
        async with connect() as client:
            if not dry_run:
                with suppress(ApiError):  # The check that follows says it better.
                    await apply_definition(client, overwrite=False)
            # A dry run comes before anything is installed. An older role has no right to quotas.
            optional = [RESOURCE_QUOTA, GANG] if dry_run else [RESOURCE_QUOTA]
            watched = await _check_cluster(client, optional)
            await _run(client, ClusterCache(settings), watched, dry_run=dry_run)
    except* (NoClusterError, ApiError) as errors:
        first: BaseException = errors
        while isinstance(first, BaseExceptionGroup):
            first = first.exceptions[0]
        raise CannotRunError(str(first)) from None


# A CRD that was applied a moment ago takes a moment to be served.
@tenacity.retry(
    retry=tenacity.retry_if_exception_type(CrdMissingError),
    stop=tenacity.stop_after_delay(3),
    wait=tenacity.wait_fixed(0.25),
    reraise=True,
)
async def _check_cluster(client: Client, optional: list[Resource]) -> list[Resource]:
    """Return the kinds to watch. Without a kind or a right, kopf would live and see nothing."""
    watched = list(WATCHED)
    for resource in WATCHED:
        try:
            await client.call("GET", resource.path(), limit="1")
        except ApiError as error:
            if resource in optional and error.code in (403, 404):
                watched.remove(resource)
                continue
            if error.code == 404:
                raise CrdMissingError(
                    f"the {resource.kind} CRD is not installed. On an empty cluster, run:"
                    " kubectl apply --server-side -R -f crds/"
                ) from None
            server = client.configuration.host
            raise CannotRunError(f"cannot list {resource.plural} at {server}: {error}") from None
    return watched


async def _run(
    client: Client, cache: ClusterCache, watched: list[Resource], *, dry_run: bool
) -> None:
    registry, reflector = kopf.OperatorRegistry(), Reflector(cache, await client.release(), watched)
    namespace = cache.settings.namespace or await usual_namespace(client)
    replica, stop = Replica(client, cache, reflector, namespace), asyncio.Event()
    living: list[asyncio.Task[None]] = []
    register_watches(registry, reflector)

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        session = client.session_for_watches(reflector.watch_health, shortcuts(reflector))
        return kopf.AiohttpSession(server=str(client.configuration.host), aiohttp_session=session)

    @kopf.on.startup(registry=registry)
    async def start(**_: Any) -> None:
        living.append(asyncio.create_task(replica.live(dry_run=dry_run)))
        living[0].add_done_callback(lambda _: stop.set())

    @kopf.on.cleanup(registry=registry)
    async def finish(**_: Any) -> None:
        living[0].cancel()
        await asyncio.wait(living)

    async with AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(serving(cache.settings.listen, replica))
        except (OSError, OverflowError) as error:
            raise CannotRunError(f"setting listen is {cache.settings.listen}: {error}") from None
        await kopf.operator(
            registry=registry,
            settings=kopf_settings(),
            clusterwide=True,
            standalone=True,
            # Unused without peering. The default needs a user name, which a container may not have.
            identity=cast(Any, names.FIELD_MANAGER),
            stop_flag=stop,
        )
    for task in living:
        if not task.cancelled():
            task.result()
