"""Names the racks, super pods or switches that some nodes are in."""

from collections.abc import Iterable

from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.placement.network.racks import rack_of
from piton.placement.network.super_pods import super_pod_of
from piton.placement.network.uplinks import position_of

_MOST_NAMED = 8


def describe_whereabouts(snapshot: Snapshot, node_names: Iterable[str]) -> str:
    """Like ", in super pods 1, 2". Empty on a cluster that has neither."""
    nodes = list(filter(None, map(snapshot.cache.nodes.named, node_names)))
    numbers = (super_pod_of(snapshot, node) for node in nodes)
    if super_pods := sorted({each for each in numbers if each is not None}):
        kind = "super pods" if len(super_pods) > 1 else "super pod"
        racks = sorted({at for node in nodes if (at := rack_of(snapshot, node)) is not None})
        if racks and len(super_pods) == 1:
            named = first_few(map(str, racks), limit=_MOST_NAMED)
            kind = f"rack{'s' * (len(racks) > 1)} {named} of {kind}"
        return f", in {kind} {first_few(map(str, super_pods), limit=_MOST_NAMED)}"
    positions = filter(None, (position_of(snapshot, node.name) for node in nodes))
    if switches := dict.fromkeys(each.switch for each in positions):
        kind = "switches" if len(switches) > 1 else "switch"
        return f", under {kind} {first_few(switches, limit=_MOST_NAMED)}"
    return ""
