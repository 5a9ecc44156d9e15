"""Connects to the cluster and lists it once for a command, as far as the user's rights go."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple, TypeVar

import click

from piton.api import names
from piton.api.base import Json, key_of
from piton.api.resources import CONFIG_MAP, WATCHED, Resource
from piton.api.settings import Settings
from piton.cli.configuration import load_settings
from piton.cli.flags import SharedFlags
from piton.diagnostics.doctor.installation_checks import Installation, Leader
from piton.diagnostics.visible_cluster import JOB_KINDS, Gap, VisibleCluster
from piton.kube import installation
from piton.kube.client import ApiError, Client, connect
from piton.kube.credentials import NoClusterError, Target
from piton.kube.election import is_held, is_on_standby

_T = TypeVar("_T")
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
        settings, caveat = (settings, "") if settings else _published_settings(leases)
        visible = VisibleCluster(settings, self.release, self.namespace, time.time())
        visible.settings_caveat = caveat
        if checks_leader and leases is not None:
            has_leader = leases and await is_held(self.client, leases[0])
            if not has_leader:
                visible.caveats.append(_NO_LEADER)
        for kind in WATCHED:
            if kind in kinds and kind != CONFIG_MAP:
                await self._list(visible, kind, all_namespaces=all_namespaces)
        if CONFIG_MAP in kinds:
            await self._list_config_maps(visible)
        visible.now = time.time()
        return visible

    async def installation(self) -> Installation:
        client = self.client
        leases = await installation.visible_leases(client)
        leaders = await asyncio.gather(*map(self._leader, leases or ()))
        home = leaders[0].namespace if leaders else ""
        accounts = await installation.operator_accounts(client, home or names.USUAL_NAMESPACE)
        denied = None
        if accounts:
            account = accounts[0]
            denied = await installation.denied_rights(client, account, home or account.namespace)
        return Installation(
            leaders=None if leases is None else leaders,
            gang_definition=await installation.gang_definition(client),
            account=None if accounts is None else str(next(iter(accounts), "")),
            denied=denied,
        )

    async def _leader(self, lease: Json) -> Leader:
        holder = lease.get("spec", {}).get("holderIdentity", "")
        is_alive = await is_held(self.client, lease)
        return Leader(key_of(lease).namespace, holder, is_alive, is_on_standby(lease))

    async def _list(self, visible: VisibleCluster, kind: Resource, *, all_namespaces: bool) -> None:
        """If the user may not list the kind everywhere, fall back to their namespace."""
        own = [self.namespace] if kind.namespaced else []
        for namespace in ["", *own] if all_namespaces else own:
            refusal = await self._list_in(visible, kind, namespace)
            if not refusal:
                if namespace:
                    visible.gaps[kind] = Gap(namespace)
                return
        # The API server answers 403 whether or not the kind exists, so ask discovery.
        visible.gaps[kind] = Gap(is_installed=refusal == 403 and await self._is_served(kind))

    async def _is_served(self, kind: Resource) -> bool:
        try:
            found = await self.client.call("GET", kind.root)
        except ApiError as error:
            return error.code != 404
        return any(each["name"] == kind.plural for each in found["resources"])

    async def _list_config_maps(self, visible: VisibleCluster) -> None:
        """Only in the namespaces that matter: the others' can be many and large."""
        for namespace in (names.DEVICE_INFO_NAMESPACE, names.MINDX_NAMESPACE):
            if await self._list_in(visible, CONFIG_MAP, namespace):
                visible.gaps[CONFIG_MAP] = Gap()
        refusal = await self._list_in(visible, CONFIG_MAP, names.ISOLATED_CHIPS.namespace)
        if refusal and visible.sees(CONFIG_MAP):
            visible.caveats.append(_NO_ISOLATION)
        scaled = (job for job in visible.cache.jobs if names.SCALING_RULE in job.meta.labels)
        for namespace in {self.namespace, *(job.meta.namespace for job in scaled)}:
            await self._list_in(visible, CONFIG_MAP, namespace)

    async def _list_in(self, visible: VisibleCluster, kind: Resource, namespace: str) -> int | None:
        """Return the HTTP status if the list is refused."""
        try:
            async for page in self.client.pages(kind, namespace):
                visible.add(kind, page["items"] or ())
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            return error.code
        return None


def _published_settings(leases: list[Json] | None) -> tuple[Settings, str]:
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
    return with_connection(flags, lambda cluster: cluster.read(kinds, _settings(flags)))


def read_jobs(flags: SharedFlags, *, checks_leader: bool = True) -> VisibleCluster:
    """Read only the AscendJobs and Gangs, for which no setting matters."""
    defaults = Settings.from_published("{}")

    async def read(cluster: Connection) -> VisibleCluster:
        return await cluster.read(
            JOB_KINDS, defaults, all_namespaces=flags.all_namespaces, checks_leader=checks_leader
        )

    return with_connection(flags, read)


def read_installation(
    flags: SharedFlags, kinds: Collection[Resource]
) -> tuple[VisibleCluster, Installation]:
    async def read(cluster: Connection) -> tuple[VisibleCluster, Installation]:
        installed = await cluster.installation()
        return await cluster.read(kinds, _settings(flags), checks_leader=False), installed

    return with_connection(flags, read)


def _settings(flags: SharedFlags) -> Settings | None:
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
