"""Reads the cluster for `piton doctor`, and with it how Piton is installed."""

import asyncio
from collections.abc import Collection

from piton.api import names
from piton.api.base import Json, key_of
from piton.api.resources import CONFIG_MAP, Resource
from piton.cli.connection import Connection, given_settings, published_settings, with_connection
from piton.cli.flags import SharedFlags
from piton.diagnostics.doctor.installation_checks import Installation, Leader
from piton.diagnostics.visible_cluster import VisibleCluster
from piton.kube import installation
from piton.kube.client import Client
from piton.kube.election import is_held, is_on_standby


def read_installation(
    flags: SharedFlags, kinds: Collection[Resource]
) -> tuple[VisibleCluster, Installation]:
    async def read(cluster: Connection) -> tuple[VisibleCluster, Installation]:
        installed = await _installation(cluster.client)
        visible = await cluster.read(kinds, given_settings(flags), checks_leader=False)
        key = visible.cache.settings.check_template
        if template := await cluster.config_map(key) if key else {}:
            visible.add(CONFIG_MAP, [template])
        return visible, installed._replace(sees_template=template is not None)

    return with_connection(flags, read)


async def _installation(client: Client) -> Installation:
    leases = await installation.visible_leases(client)
    leaders = await asyncio.gather(*(_leader(client, each) for each in leases or ()))
    home = leaders[0].namespace if leaders else ""
    accounts = await installation.operator_accounts(client, home or names.USUAL_NAMESPACE)
    denied = None
    if accounts:
        account = accounts[0]
        settings, _ = published_settings(leases)
        denied = await installation.denied_rights(
            client, account, home or account.namespace, settings
        )
    return Installation(
        leaders=None if leases is None else leaders,
        gang_definition=await installation.gang_definition(client),
        account=None if accounts is None else str(next(iter(accounts), "")),
        denied=denied,
    )


async def _leader(client: Client, lease: Json) -> Leader:
    holder = lease.get("spec", {}).get("holderIdentity", "")
    is_alive = await is_held(client, lease)
    return Leader(key_of(lease).namespace, holder, is_alive, is_on_standby(lease))
