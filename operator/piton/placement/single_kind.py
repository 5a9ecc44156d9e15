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
    classes = {_class_of(gang, node) for node in nodes if node and node.kind}
    if len(kinds := sorted({kind for kind, _ in classes})) > 1:
        return f"It fits only by mixing {' and '.join(kinds)} nodes."
    spans = f"It fits only across super pods. Set {names.SP_BLOCK} to say where it may be split."
    return spans if len(classes) > 1 else ""


def alike(gang: GangInfo, nodes: Sequence[Node]) -> Iterator[list[Node]]:
    """Each class of nodes, along with the nodes of no kind, which a chipless pod may want."""
    classes, others = dict[tuple[str, int], list[Node]](), [n for n in nodes if not n.kind]
    for node in (each for each in nodes if each.kind):
        classes.setdefault(_class_of(gang, node), []).append(node)
    for members in [classes[each] for each in sorted(classes)] or [[]]:
        yield sorted((*members, *others), key=lambda node: node.name)


def _class_of(gang: GangInfo, node: Node) -> tuple[str, int]:
    """An Ascend 950 job that names no policy is one block, as it is under its nodes' policy."""
    kind, are_replicas = node.kind, gang.external and gang.external.flexible
    is_free = gang.terms.layout or are_replicas or gang.group.is_check or node.is_shared
    in_block = kind and kind.form and kind.form.in_super_pod and not is_free
    return kind.name if kind else "", node.super_pod if in_block else 0
