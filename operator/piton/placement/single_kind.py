"""Keeps a gang on one kind of hardware unless it asks otherwise: HCCL cannot span kinds."""

from collections.abc import Collection, Iterator, Sequence

from piton.api import names
from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.gang_info import GangInfo


def mixing_obstacle(snapshot: Snapshot, gang: GangInfo, new: Collection[Seat]) -> str:
    """A sentence on the kinds that the new seats would mix, or "" if the gang may have them."""
    selectors = (pod.requirements.node_selector for pod in gang.current if pod.requirements.chips)
    if all(any(each.key == names.ACCELERATOR_TYPE for each in selector) for selector in selectors):
        return ""
    moving = {seat.rank for seat in new}
    staying = (seat for seat, _ in gang.seated if seat.rank not in moving)
    nodes = (snapshot.cache.nodes.named(seat.node) for seat in (*staying, *new) if seat.chips)
    kinds = sorted({node.kind.name for node in nodes if node and node.kind})
    return f"It fits only by mixing {' and '.join(kinds)} nodes." if len(kinds) > 1 else ""


def by_kind(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Each kind's nodes, along with the nodes of no kind, which a chipless pod may want."""
    for name in sorted({node.kind.name for node in nodes if node.kind}) or [""]:
        yield [node for node in nodes if not node.kind or node.kind.name == name]
