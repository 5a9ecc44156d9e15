"""`piton quarantine` takes a node's chips out of use, and `piton release` gives them back."""

import time
from collections.abc import Callable, Sequence

import click

from piton.api import names
from piton.api.resources import CONFIG_MAP, NODE, POD
from piton.cli.connection import Connection
from piton.cli.node_release import node_release
from piton.cli.text.formats import ranges
from piton.cluster.actions import Patch
from piton.cluster.cache.cache_writer import CacheWriter
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.health import quarantine
from piton.cluster.health.assessment import assess
from piton.cluster.health.quarantine import FaultCounts
from piton.cluster.objects.node import LONGEST_REASON, Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.records import owning_job
from piton.kube.client import ApiError, Client
from piton.reconcile.node import write_fault_counts
from piton.reconcile.node_record import annotate

_TRIES = 5


async def quarantine_chips(
    connection: Connection, name: str, asked: Sequence[str], reason: str
) -> list[str]:
    """Take out the chips that were `asked` for, or else all, and return the lines to print."""
    if not (0 < len(reason := reason.strip()) <= LONGEST_REASON and reason.isprintable()):
        raise click.UsageError(f"--reason takes one line of 1 to {LONGEST_REASON} characters.")

    def take_out(node: Node) -> Patch | None:
        if node.quarantine_problem:
            problem = f"on node {name}, {node.quarantine_problem}"
            raise click.ClickException(f"{problem}. Clear it with: piton release {name}")
        if not (chips := _chips(node, asked) or _every_chip(node)):
            raise click.ClickException(f"node {name} lists no chips. Use: kubectl cordon {name}")
        return _with_counts(node, quarantine.taken_out(node, chips, reason))

    _, node = await _change(connection.client, name, take_out)
    chips = _chips(node, asked) or _every_chip(node)
    said = f"Quarantined chip{'s' * (len(chips) > 1)} {ranges(sorted(chips))} on {name}."
    try:
        return [said, *await _still_running(connection.client, name, chips)]
    except ApiError as error:
        return [said, f"Any pod that runs there stays. Could not see whether one does: {error}"]


async def release(
    connection: Connection, name: str, asked: Sequence[str], *, force: bool
) -> list[str]:
    """Release the chips that were `asked` for, or else all and the node. Return what to print."""
    visible = await connection.read(kinds=(), settings=None)
    cache, client = visible.cache, connection.client

    def release_chips(node: Node) -> Patch | None:
        counts = quarantine.released(node, _chips(node, asked) or node.quarantined)
        return _with_counts(node, counts)

    def release_node(node: Node) -> Patch | None:
        found = node_release(visible, node, force=force)
        return annotate(node, {names.CHECK_RESULT: found[0].text}) if found else None

    before, node = await _change(client, name, release_chips)
    lifted = sorted(before.quarantined - node.quarantined)
    lines = [f"Released {node.family.chip(chip)} on {name}." for chip in lifted]
    if not asked and release_node(node):
        held, node = await _change(client, name, release_node)
        lines += [found[1]] if (found := node_release(visible, held, force=force)) else []
    lines = lines or [f"Piton has no {'such ' if asked else ''}chip of {name} in quarantine."]
    try:
        await _read_health(client, visible.cache_writer, name)
    except ApiError as error:
        return [*lines, f"Could not see whether others keep chips out: {error}"]
    return [*lines, *_still_out(cache, node, _chips(before, asked))]


def _every_chip(node: Node) -> set[int]:
    return set(node.inventory).union(*node.static_slices.values())


def _chips(node: Node, asked: Sequence[str]) -> set[int]:
    """A chip is given by its number, or by its name as messages print it."""
    known = _every_chip(node) | node.quarantined
    by_word = {word: chip for chip in known for word in (str(chip), node.family.chip(chip))}
    if unknown := [word for word in asked if word not in by_word]:
        has = f". It has {ranges(sorted(known))}" if known else ""
        raise click.ClickException(f"node {node.name} has no chip {unknown[0]}{has}")
    return {by_word[word] for word in asked}


def _with_counts(node: Node, counts: FaultCounts) -> Patch | None:
    is_news = counts != quarantine.stored(node) or node.quarantine_problem
    return write_fault_counts(node, counts) if is_news else None


async def _change(
    client: Client, name: str, change: Callable[[Node], Patch | None]
) -> tuple[Node, Node]:
    """Return the node before and after. The operator writes the same annotations."""
    tries_left = _TRIES
    while True:
        node = Node.parse(await client.call("GET", NODE.path(name=name)))
        if not (patch := change(node)):
            return node, node
        try:
            return node, Node.parse(await client.call("PATCH", NODE.path(name=name), patch.body))
        except ApiError as error:
            if error.code != 409 or not (tries_left := tries_left - 1):
                raise


async def _still_running(client: Client, node: str, chips: set[int]) -> list[str]:
    pages = client.pages(POD, params={"fieldSelector": f"spec.nodeName={node}"})
    pods = [Pod.parse(raw, time.time()) async for page in pages for raw in page["items"] or ()]
    lines = set()
    for pod in (each for each in pods if each.occupies_node and not chips.isdisjoint(each.chips)):
        if job := owning_job(pod.meta):
            lines.add(
                f"Job {job} keeps running there. Given room, this moves it: piton restart {job}"
            )
        else:
            lines.add(f"Pod {pod.meta.key} keeps running there until it is deleted.")
    return sorted(lines)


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


def _still_out(cache: ClusterCache, node: Node, asked: set[int]) -> list[str]:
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
