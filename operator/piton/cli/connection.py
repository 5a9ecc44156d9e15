"""Connects to the cluster and lists it once for a command, as far as the user's rights go."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import click

from piton.api import names
from piton.api.base import Json, Key, key_of
from piton.api.resources import CONFIG_MAP, NODE, WATCHED, Resource
from piton.api.settings import Settings
from piton.cli.configuration import load_settings
from piton.cli.flags import SharedFlags
from piton.diagnostics.visible_cluster import JOB_KINDS, Gap, VisibleCluster
from piton.kube import installation
from piton.kube.client import ApiError, Client, connect, or_none
from piton.kube.credentials import NoClusterError, Target
from piton.kube.election import is_held

if TYPE_CHECKING:
    from piton.diagnostics.check.review import Review

_T = TypeVar("_T")
_Turn = asyncio.Task[None] | None
"""Kinds are listed at once, but join the cache in a fixed order: each after the one before."""
_FIRST_ANSWER_SECONDS = 8
_NO_LEADER = "No operator leads, so nothing is placed, recovered or recorded. Run: piton doctor"
_NO_ISOLATION = f"You may not list {names.ISOLATED_CHIPS}, which may keep more chips out."
_DEFAULTS = "so the defaults are assumed. Give the real ones with --config."


class Connection(NamedTuple):
    client: Client
    release: tuple[int, ...]
    namespace: str
    """The namespace that the user named, or else the context's."""

    async def read(
        self,
        kinds: Collection[Resource],
        settings: Settings | None,
        *,
        all_namespaces: bool = True,
        checks_leader: bool = True,
    ) -> VisibleCluster:
        """Without `settings`, use those that the leader has published on its Lease."""
        needs_leases = checks_leader or not settings
        leases = await installation.visible_leases(self.client) if needs_leases else None
        settings, caveat = (settings, "") if settings else published_settings(leases)
        visible = VisibleCluster(settings, self.release, self.namespace, time.time())
        visible.settings_caveat = caveat
        try:
            async with asyncio.TaskGroup() as tasks:
                if checks_leader and leases is not None:
                    tasks.create_task(self._check_leader(visible, leases))
                last: _Turn = None
                for kind in (each for each in WATCHED if each in kinds and each != CONFIG_MAP):
                    listing = self._list(visible, kind, last, all_namespaces=all_namespaces)
                    last = tasks.create_task(listing)
                if CONFIG_MAP in kinds:
                    tasks.create_task(self._list_config_maps(visible, last))
        except* ApiError as errors:
            raise errors.exceptions[0] from None
        visible.now = time.time()
        return visible

    async def read_scaling_rules(self, visible: VisibleCluster, keys: Iterable[Key]) -> None:
        """By name, as a tenant's other ConfigMaps can be many and large."""
        for namespace, name in sorted(set(keys)):
            await self._list_in(visible, CONFIG_MAP, namespace, name=name)

    async def config_map(self, key: Key) -> Json | None:
        """Empty if there is none, and None if the user may neither get nor list it."""
        listed = await or_none(anext(self._named(CONFIG_MAP, *key)), (403,))
        if listed is not None:
            return next(iter(listed["items"] or ()), {})
        try:
            return await or_none(self.client.call("GET", CONFIG_MAP.path(*key))) or {}
        except ApiError as error:
            if error.code != 403:
                raise
            return None

    async def _check_leader(self, visible: VisibleCluster, leases: list[Json]) -> None:
        if not (leases and await is_held(self.client, leases[0])):
            visible.caveats.insert(0, _NO_LEADER)

    async def _list(
        self, visible: VisibleCluster, kind: Resource, after: _Turn, *, all_namespaces: bool
    ) -> None:
        """If the user may not list the kind everywhere, fall back to their namespace."""
        own = [self.namespace] if kind.namespaced else []
        for namespace in ["", *own] if all_namespaces else own:
            refusal = await self._list_in(visible, kind, namespace, after)
            if not refusal:
                if namespace:
                    visible.gaps[kind] = Gap(namespace)
                return
        # The API server answers 403 whether or not the kind exists, so ask discovery.
        visible.gaps[kind] = Gap(is_installed=refusal == 403 and await self.is_served(kind))

    async def is_served(self, kind: Resource) -> bool:
        try:
            found = await self.client.call("GET", kind.root)
        except ApiError as error:
            return error.code != 404
        return any(each["name"] == kind.plural for each in found["resources"])

    async def _list_config_maps(self, visible: VisibleCluster, after: _Turn) -> None:
        for namespace in (names.DEVICE_INFO_NAMESPACE, names.MINDX_NAMESPACE):
            if await self._list_in(visible, CONFIG_MAP, namespace, after):
                visible.gaps[CONFIG_MAP] = Gap()
        namespace, name = names.ISOLATED_CHIPS
        refusal = await self._list_in(visible, CONFIG_MAP, namespace, name=name)
        if refusal and visible.sees(CONFIG_MAP):
            visible.caveats.append(_NO_ISOLATION)
        await self.read_scaling_rules(visible, visible.scaling_rules())

    async def _list_in(
        self,
        visible: VisibleCluster,
        kind: Resource,
        namespace: str,
        after: _Turn = None,
        name: str = "",
    ) -> int | None:
        """Return the HTTP status if the list is refused. Nothing is added until `after` is done."""
        pages = self._named(kind, namespace, name) if name else self.client.pages(kind, namespace)
        items, refusal = list[Json](), None
        try:
            async for page in pages:
                items += page["items"] or ()
                if not after or after.done():
                    visible.add(kind, items)
                    items = []
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            refusal = error.code
        if after:
            await after
        visible.add(kind, items)
        return refusal

    async def _named(self, kind: Resource, namespace: str, name: str) -> AsyncIterator[Json]:
        """A list of one, as the chart's viewers may list but not get."""
        path = kind.path(namespace)
        yield await self.client.call("GET", path, fieldSelector=f"metadata.name={name}")


def published_settings(leases: list[Json] | None) -> tuple[Settings, str]:
    defaults = Settings.from_published("{}")
    if not leases:
        why = "You may not read the operator's settings" if leases is None else "No operator ran"
        return defaults, f"{why}, {_DEFAULTS}"
    which = f"The settings are those on Lease {key_of(leases[0])}, one of {len(leases)}."
    annotations = leases[0]["metadata"].get("annotations") or {}
    try:
        published = Settings.from_published(annotations.get(names.SETTINGS, ""))
    except ValueError:
        return defaults, f"Lease {key_of(leases[0])} has no readable settings, {_DEFAULTS}"
    return published, which if len(leases) > 1 else ""


def with_connection(flags: SharedFlags, use: Callable[[Connection], Awaitable[_T]]) -> _T:
    """Run `use`, and turn any failure to reach or read the cluster into a one-line error."""

    async def connect_and_use() -> _T:
        async with connect(Target(flags.kubeconfig, flags.context)) as client:
            release = await _kubernetes_release(client)
            return await use(Connection(client, release, flags.namespace or client.own_namespace))

    try:
        return asyncio.run(connect_and_use())
    except (NoClusterError, ApiError) as error:
        raise click.ClickException(str(error)) from None


def read_cluster(flags: SharedFlags, kinds: Collection[Resource]) -> VisibleCluster:
    return with_connection(flags, lambda cluster: cluster.read(kinds, given_settings(flags)))


def read_cluster_and_files(
    flags: SharedFlags, review: Callable[[Settings], Iterable["Review"]]
) -> tuple[VisibleCluster, Sequence["Review"]]:
    """Files are reviewed under the cluster's settings, and may name more that is to be read."""

    async def read(cluster: Connection) -> tuple[VisibleCluster, Sequence["Review"]]:
        visible = await cluster.read(WATCHED, given_settings(flags))
        reviews = list(review(visible.cache.settings))
        jobs = (job.stored for each in reviews for job in each.jobs if job.stored)
        await cluster.read_scaling_rules(visible, visible.scaling_rules(jobs))
        return visible, reviews

    return with_connection(flags, read)


def read_jobs(flags: SharedFlags, *, checks_leader: bool = True) -> VisibleCluster:
    """Read only the AscendJobs and Gangs, for which no setting matters."""
    defaults = Settings.from_published("{}")

    async def read(cluster: Connection) -> VisibleCluster:
        return await cluster.read(
            JOB_KINDS, defaults, all_namespaces=flags.all_namespaces, checks_leader=checks_leader
        )

    return with_connection(flags, read)


def node_names(flags: SharedFlags, selector: str) -> set[str]:
    """The API server reads the selector, so that it means what it means to kubectl."""

    async def read(cluster: Connection) -> set[str]:
        pages = cluster.client.pages(NODE, params={"labelSelector": selector}, only_versions=True)
        return {key_of(raw).name async for page in pages for raw in page["items"] or ()}

    return with_connection(flags, read)


def given_settings(flags: SharedFlags) -> Settings | None:
    return load_settings(flags.config, {}) if flags.config else None


async def _kubernetes_release(client: Client) -> tuple[int, ...]:
    """The first call is not retried, because a person is waiting."""
    server = client.configuration.host
    try:
        async with asyncio.timeout(_FIRST_ANSWER_SECONDS):
            return await client.release(patient=False)
    except TimeoutError:
        raise NoClusterError(f"the cluster at {server} does not answer") from None
    except (KeyError, TypeError):
        raise NoClusterError(f"what answers at {server} is not Kubernetes") from None
    except ApiError as error:
        if error.code == 401:
            raise NoClusterError(f"the cluster at {server} refuses your credentials") from None
        raise NoClusterError(f"cannot reach the cluster at {server}: {error}") from None
