"""The operator's process: check the cluster, open the probes' port, then run a replica in kopf."""

from contextlib import suppress

import tenacity

from piton.api import resources
from piton.api.resources import GANG, RESOURCE_QUOTA, WATCHED, Resource
from piton.api.settings import Settings
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.reflector import Reflector
from piton.controllers.replica import Replica
from piton.handlers import jobs, node_health, others, pod_groups, pods
from piton.handlers.kopf_adapter import Handler, run_kopf
from piton.handlers.probes import start_probes
from piton.kube.client import ApiError, Client, connect
from piton.kube.credentials import NoClusterError
from piton.kube.definition import apply_definition
from piton.kube.election import usual_namespace

HANDLERS: dict[Resource, Handler] = {
    resources.ASCEND_JOB: jobs.ascend_job_changed,
    resources.SERVICE: jobs.service_changed,
    resources.POD_GROUP: pod_groups.pod_group_changed,
    resources.GANG: pod_groups.gang_changed,
    resources.POD: pods.pod_changed,
    resources.NODE: node_health.node_changed,
    resources.CONFIG_MAP: node_health.config_map_changed,
    resources.QUEUE: others.queue_changed,
    **dict.fromkeys(others.CONSTRAINTS, others.constraint_changed),
}


class CannotRunError(Exception):
    """Something that an administrator must put right. The message says what."""


class CrdMissingError(CannotRunError):
    """The API server does not serve a kind that Piton watches."""


async def operate(settings: Settings, *, dry_run: bool = False) -> None:
    try:
        async with connect() as client:
            if not dry_run:
                with suppress(ApiError):  # _check_cluster gives a clearer message.
                    await apply_definition(client, overwrite=False)
            # A dry run may precede the install, and an older ClusterRole cannot list quotas.
            optional = [RESOURCE_QUOTA, *resources.OPTIONAL, *([GANG] if dry_run else [])]
            watched = await _check_cluster(client, optional)
            await _run(client, settings, watched, dry_run)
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
    """Return the kinds to watch. kopf would not stop for a missing CRD or right, so we check."""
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


async def _run(client: Client, settings: Settings, watched: list[Resource], dry_run: bool) -> None:
    cache = ClusterCache(settings)
    reflector = Reflector(client, cache, await client.release(), watched)
    replica = Replica(client, cache, reflector, settings.namespace or await usual_namespace(client))
    try:
        probes = await start_probes(settings.listen, replica)
    except (OSError, OverflowError) as error:
        raise CannotRunError(f"setting listen is {settings.listen}: {error}") from None
    try:
        await run_kopf(client, reflector, HANDLERS, replica.run(dry_run=dry_run))
    finally:
        await probes.cleanup()
