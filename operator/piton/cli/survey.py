"""Reads the cluster once for a command, as far as the user's rights go."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Collection
from typing import NamedTuple, TypeVar

import click

from piton.api import names
from piton.api.base import Json, key_of
from piton.api.resources import CONFIG_MAP, WATCHED, Resource
from piton.api.settings import Settings
from piton.diagnostics.doctor.installation import Installation, Leader
from piton.diagnostics.visible_cluster import Gap, NoAnswerError, VisibleCluster
from piton.kube import installation
from piton.kube.client import ApiError, Client, connect
from piton.kube.credentials import NoClusterError, Target
from piton.kube.election import is_held, is_on_standby

_T = TypeVar("_T")
_FIRST_ANSWER_SECONDS = 8
_NO_LEADER = "No operator leads, so nothing is placed, recovered or recorded. Run: piton doctor"
_NO_ISOLATION = f"You may not list {names.ISOLATED_CHIPS}, which may keep more chips out."
_DEFAULTS = "so the defaults are assumed. Give the real ones with --config."


class Visit(NamedTuple):
    client: Client
    release: tuple[int, ...]
    namespace: str
    """The one that was asked for, or else the context's."""

    async def look(
        self,
        kinds: Collection[Resource],
        settings: Settings | None,
        *,
        only_here: bool = False,
        minds_leader: bool = True,
    ) -> VisibleCluster:
        """Without `settings`, those that the leader has published."""
        wants_leases = minds_leader or not settings
        leases = await installation.visible_leases(self.client) if wants_leases else None
        settings, caveat = (settings, "") if settings else _published_settings(leases)
        visible = VisibleCluster(settings, self.release, time.time())
        visible.assumption = caveat
        if (
            minds_leader
            and leases is not None
            and not (leases and await is_held(self.client, leases[0]))
        ):
            visible.caveats.append(_NO_LEADER)
        for kind in (each for each in WATCHED if each in kinds and each != CONFIG_MAP):
            await self._list(visible, kind, only_here=only_here)
        if CONFIG_MAP in kinds:
            await self._list_config_maps(visible)
        visible.now = time.time()
        return visible

    async def installation(self) -> Installation:
        client, leases = self.client, await installation.visible_leases(self.client)
        held = await asyncio.gather(*(is_held(client, each) for each in leases or ()))
        leaders = [
            Leader(
                key_of(lease).namespace,
                lease.get("spec", {}).get("holderIdentity", ""),
                alive,
                is_on_standby(lease),
            )
            for lease, alive in zip(leases or (), held, strict=True)
        ]
        home = leaders[0].namespace if leaders else ""
        accounts = await installation.operator_accounts(client, home or names.USUAL_NAMESPACE)
        denied = None
        for account in accounts[:1] if accounts else ():
            denied = await installation.denied_rights(client, account, home or account.namespace)
        return Installation(
            leaders=None if leases is None else leaders,
            gang_definition=await installation.gang_definition(client),
            account=None if accounts is None else str(next(iter(accounts), "")),
            denied=denied,
        )

    async def _list(self, visible: VisibleCluster, kind: Resource, *, only_here: bool) -> None:
        here = [self.namespace] if kind.namespaced else []
        for place in here if only_here else ["", *here]:
            if not (refusal := await self._take(visible, kind, place)):
                visible.gaps |= {kind: Gap(place)} if place else {}
                return
        # Who may not list a kind is not told whether it exists.
        served = refusal == 403 and await self._is_served(kind)
        visible.gaps[kind] = Gap(is_installed=served)

    async def _is_served(self, kind: Resource) -> bool:
        try:
            found = await self.client.call("GET", kind.root)
        except ApiError as error:
            return error.code != 404
        return any(each["name"] == kind.plural for each in found["resources"])

    async def _list_config_maps(self, visible: VisibleCluster) -> None:
        """Not those of every namespace: they can be many and large, and say nothing."""
        for namespace in (names.DEVICE_INFO_NAMESPACE, names.MINDX_NAMESPACE):
            if await self._take(visible, CONFIG_MAP, namespace):
                visible.gaps[CONFIG_MAP] = Gap()
        refusal = await self._take(visible, CONFIG_MAP, names.ISOLATED_CHIPS.namespace)
        if refusal and visible.sees(CONFIG_MAP):
            visible.caveats.append(_NO_ISOLATION)
        ruled = (job for job in visible.cache.jobs if names.SCALING_RULE in job.meta.labels)
        for namespace in {self.namespace, *(job.meta.namespace for job in ruled)}:
            await self._take(visible, CONFIG_MAP, namespace)

    async def _take(self, visible: VisibleCluster, kind: Resource, namespace: str) -> int | None:
        """The code with which it was refused, if it was."""
        try:
            async for page in self.client.pages(kind, namespace):
                visible.take(kind, page["items"] or ())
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
    try:
        published = Settings.from_published(_annotations(leases[0]).get(names.SETTINGS, ""))
    except ValueError:
        return defaults, f"Lease {key_of(leases[0])} has no readable settings, {_DEFAULTS}"
    return published, which if leases[1:] else ""


def _annotations(raw: Json) -> dict[str, str]:
    return dict(raw["metadata"].get("annotations") or {})


def visit(target: Target, namespace: str | None, ask: Callable[[Visit], Awaitable[_T]]) -> _T:
    """Whatever goes wrong on the way is said in one line."""

    async def visiting() -> _T:
        async with connect(target) as client:
            release = await _greet(client)
            return await ask(Visit(client, release, namespace or client.own_namespace))

    try:
        return asyncio.run(visiting())
    except (NoClusterError, NoAnswerError, ApiError) as error:
        raise click.ClickException(str(error)) from None


async def _greet(client: Client) -> tuple[int, ...]:
    """Without retries: a person is waiting."""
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
