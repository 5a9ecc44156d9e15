"""The best nodes for one shape of pod, so that a burst of like gangs need not each ask them all."""

from collections.abc import Sequence

from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.needs import Needs
from piton.placement.room import PodShape, has_common_room, local_part, rooms_of
from piton.workloads.gang_info import GangInfo

# A margin for the nodes that anti-affinity will rule out.
EXTRA_NODES = 8


def likeliest_nodes(
    snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod], needs: Needs
) -> list[Node] | None:
    """The few nodes on which the gang will probably land, or None if it must ask them all."""
    distinct = {r._replace(anti_affinity=frozenset()) for r in {pod.requirements for pod in pods}}
    requirements = distinct.pop()
    minds_others = requirements.affinity or requirements.spread or requirements.preferred_pods
    if distinct or minds_others or not requirements.chips or not has_common_room(snapshot, gang):
        return None
    rooms, shape = rooms_of(snapshot.lasting), PodShape(local_part(requirements), needs)
    # A ranking pays only from the second gang of its shape.
    if not rooms.has_seen(shape):
        return None
    best = rooms.room_for(snapshot, shape).best(len(pods) + EXTRA_NODES)
    return list(filter(None, map(snapshot.cache.nodes.named, best)))
