"""A collective cannot span kinds of hardware, so a gang stays on one unless it asks otherwise."""

from collections.abc import Collection, Iterator, Sequence

from piton.api import names
from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.gang_info import GangInfo


def mixture(snapshot: Snapshot, gang: GangInfo, new: Collection[Seat]) -> str:
    """A sentence on the kinds that these seats would mix, if they would."""
    pods = [pod for pod in gang.current if pod.requirements.chips]
    if all(
        any(r.key == names.ACCELERATOR_TYPE for r in pod.requirements.node_selector) for pod in pods
    ):
        return ""
    moving = {seat.rank for seat in new}
    staying = (seat for seat, _ in gang.seated if seat.rank not in moving)
    nodes = (snapshot.cache.nodes.named(seat.node) for seat in (*staying, *new) if seat.chips)
    kinds = sorted({node.kind.name for node in nodes if node and node.kind})
    return f"It fits only by mixing {' and '.join(kinds)} nodes." if len(kinds) > 1 else ""


def by_kind(nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Each kind's nodes, along with those that have none, which a chipless pod may want."""
    for name in sorted({node.kind.name for node in nodes if node.kind}) or [""]:
        yield [node for node in nodes if not node.kind or node.kind.name == name]
