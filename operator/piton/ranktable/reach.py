"""Holds back a job whose pods would wait for a rank table that their ConfigMap cannot hold."""

from piton.api.devices import MOST_TABLE_BYTES
from piton.api.gang import Notice
from piton.api.reasons import Reason
from piton.cluster.hardware.families import BY_RESOURCE, FAMILIES
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.binding import describe_devices
from piton.ranktable.fabric import fabric_table
from piton.workloads.gang_info import GangInfo
from piton.workloads.table_size import describe_overflow, reads_config_map


def table_overflow(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    """It goes by the cluster's own nodes, and by the kind of them that gives the smallest table."""
    terms, family = gang.asked, BY_RESOURCE.get(gang.asked.resource)
    if not (family and FAMILIES[family].has_fabric_levels) or gang.status.has_run:
        return None
    if not reads_config_map(terms, snapshot.settings) or gang.status.adopted:
        return None
    sizes = snapshot.once(_sizes_by_kind, gang.options.scaleout).items()
    per_chip = min((size for kind, size in sizes if terms.kind in (None, kind)), default=0)
    chips = terms.replicas if terms.shares_chips else int(terms.units)
    if chips * per_chip <= MOST_TABLE_BYTES:
        return None
    return Notice(reason=Reason.RANK_TABLE_TOO_LARGE, message=describe_overflow(chips, per_chip))


def _sizes_by_kind(snapshot: Snapshot, scaleout: str) -> dict[str, int]:
    nodes = (node for node in snapshot.cache.our_nodes() if FAMILIES[node.family].has_fabric_levels)
    samples = {node.kind.name: node for node in nodes if node.kind and node.inventory}
    return {kind: _bytes_per_chip(node, scaleout) for kind, node in samples.items()}


def _bytes_per_chip(node: Node, scaleout: str) -> int:
    on_all_chips = describe_devices(Pod(node.meta), node, node.inventory)
    # In a large job the ranks have three digits.
    entries = len(fabric_table([on_all_chips], scaleout)) - len(fabric_table([], scaleout))
    return entries // len(node.inventory) + 2
