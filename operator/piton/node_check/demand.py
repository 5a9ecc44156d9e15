"""The nodes that are due for a check: those that a gang asks about, returned ones, and suspects."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from piton.cluster.health import standing
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.node_check.availability import can_be_paired, is_available, likeness, neighbourhood
from piton.node_check.gate import is_pending

# More are checked as several at once, so that each fits into an annotation.
_MOST_NODES_IN_A_CHECK = 64


def asked_about(snapshot: Snapshot) -> Iterator[tuple[str, list[Node]]]:
    """Each gang that waits for a check, with its nodes that have no verdict yet."""
    cache = snapshot.cache
    for key in sorted(filter(cache.should_run, cache.gangs.checking)):
        if (gang := cache.gangs.get(key)) and (request := gang.status.check):
            held = {seat.node for seat in gang.status.seats}.intersection(request.nodes)
            nodes = filter(None, map(cache.nodes.named, held))
            yield str(key), [node for node in nodes if is_pending(node, request)]


def returned(snapshot: Snapshot) -> list[Node]:
    nodes = (node for node in snapshot.cache.our_nodes() if node.check.due_since)
    return [node for node in nodes if standing.awaits_check(node, snapshot.settings)]


def idle_suspects(snapshot: Snapshot) -> list[Node]:
    """A suspect never makes a job wait, so none is checked while a job wants room."""
    recorded = (node for node in snapshot.cache.our_nodes() if node.record)
    nodes = [n for n in recorded if _is_untried_suspect(snapshot, n) and is_available(snapshot, n)]
    gangs = snapshot.statuses.values() if nodes else ()
    waiting = (each for each in gangs if each.is_unplaced and each.waiting_since)
    return nodes if all(each.unplaceable for each in waiting) else []


def in_batches(snapshot: Snapshot, nodes: Iterable[Node]) -> Iterator[list[Node]]:
    ordered = sorted(nodes, key=lambda n: (likeness(n), neighbourhood(snapshot, n), n.name))
    for alike in (list(each) for _, each in groupby(ordered, likeness)):
        for first in range(0, len(alike), _MOST_NODES_IN_A_CHECK):
            yield alike[first : first + _MOST_NODES_IN_A_CHECK]


def _is_untried_suspect(snapshot: Snapshot, node: Node) -> bool:
    settings, now = snapshot.settings, snapshot.now
    is_news = any(each.share and each.time > node.check.time for each in node.record)
    is_suspect = is_news and standing.is_suspect(node.record, node, settings, now)
    return is_suspect and can_be_paired(node) and not standing.was_acquitted(node, settings, now)
