"""`piton release`: lifts a node's quarantine, and says who else keeps its chips out."""

import time
from collections.abc import Sequence

import click

from piton.api import names
from piton.api.resources import CONFIG_MAP, NODE
from piton.cli.connection import Connection
from piton.cluster.cache.cache_writer import CacheWriter
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.health import quarantine
from piton.cluster.health.assessment import assess
from piton.cluster.objects.node import Node
from piton.kube.client import ApiError, Client
from piton.reconcile.node import write_fault_counts

_TRIES = 5


async def release_chips(connection: Connection, name: str, asked: Sequence[int]) -> list[str]:
    """Release the chips that were `asked` for, or else all, and return the lines to print."""
    visible = await connection.read(kinds=(), settings=None)
    cache, client = visible.cache, connection.client
    lifted = await _lift(client, visible.cache_writer, name, asked)
    lines = [f"Released {chip} on {name}." for chip in lifted]
    lines = lines or [f"Piton has no {'such ' if asked else ''}chip of {name} in quarantine."]
    try:
        await _read_health(client, visible.cache_writer, name)
    except ApiError as error:
        return [*lines, f"Could not see whether others keep chips out: {error}"]
    if cache.clusterd.alive(time.time()):
        lines.append("ClusterD is alive, so Piton's quarantine stands down.")
    node = cache.nodes.named(name)
    return [*lines, *(_still_out(cache, node, asked) if node else ())]


async def _lift(client: Client, writer: CacheWriter, name: str, asked: Sequence[int]) -> list[str]:
    for tries_left in reversed(range(_TRIES)):
        raw = await client.call("GET", NODE.path(name=name))
        node = Node.parse(raw)
        if unknown := set(asked) - node.inventory.keys() - node.quarantined:
            raise click.ClickException(f"node {name} has no chip {min(unknown)}")
        chips = set(asked) or node.quarantined
        try:
            if chips & node.quarantined or node.quarantine_problem:
                patch = write_fault_counts(node, quarantine.released(node, chips))
                raw = await client.call("PATCH", NODE.path(name=name), patch.body)
            break
        except ApiError as error:
            if error.code != 409 or not tries_left:
                raise
    writer.observe(NODE, raw, time.time())
    return [node.family.chip(chip) for chip in sorted(chips & node.quarantined)]


async def _read_health(client: Client, writer: CacheWriter, name: str) -> None:
    selectors = {
        names.DEVICE_INFO_NAMESPACE: f"metadata.name={names.DEVICE_INFO_PREFIX}{name}",
        names.MINDX_NAMESPACE: "",
        names.ISOLATED_CHIPS.namespace: f"metadata.name={names.ISOLATED_CHIPS.name}",
    }
    for namespace, selector in selectors.items():
        listed = await client.call("GET", CONFIG_MAP.path(namespace), fieldSelector=selector)
        for raw in listed["items"]:
            writer.observe(CONFIG_MAP, raw, time.time())


def _still_out(cache: ClusterCache, node: Node, asked: Sequence[int]) -> list[str]:
    health = cache.health(node, time.time())
    lines = [
        f"Still out: {fault}. It is kept out by {_kept_out_by(cache, node, chip)}."
        for chip, fault in sorted(health.unfit_chips.items())
        if not asked or chip in asked
    ]
    return lines + ([f"Still closed: {health.closed}."] if health.closed else [])


def _kept_out_by(cache: ClusterCache, node: Node, chip: int) -> str:
    plugin, noded = cache.reports_of(node.name)
    if plugin and chip in plugin.devices.isolated_by_hand:
        where = f"ManuallySeparateNPU in ConfigMap {plugin.meta.key}"
        return f"the device plugin, until you delete it from {where}"
    own = assess(node, plugin, noded, time.time(), cache.settings.health_stale_seconds)
    if chip in own.unfit_chips:
        return "the device plugin"
    return "Piton's quarantine" if chip in node.quarantined else "ClusterD"
