"""Counts of free chips, which settle many questions without a search for seats."""

import math
from collections import Counter
from collections.abc import Iterator

from piton.api.base import Key
from piton.api.quantity import UNIT
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.gang_info import GangInfo

_NEWCOMER = Key("", "")


def free_units(snapshot: Snapshot, gang: Key, resource: str) -> int:
    """An upper bound on how much of the resource the gang could get."""
    if resource in BY_RESOURCE:
        return free_chips(snapshot, gang, resource).total()
    capacities = _open_capacities(snapshot, gang, 0)
    left = (c.node.allocatable.get(resource, 0) - c.requested[resource] for c in capacities)
    return sum(max(amount, 0) // UNIT for amount in left)


def free_chips(snapshot: Snapshot, gang: Key, resource: str) -> Counter[str]:
    """By node."""
    nodes = (c for c in _open_capacities(snapshot, gang, 1) if c.node.family.resource == resource)
    return Counter({capacity.node.name: _count_free(capacity) for capacity in nodes})


def common_size(gang: GangInfo) -> int:
    """Each of the gang's pods takes a multiple of this many chips from one node."""
    return math.gcd(*{pod.requirements.chips for pod in gang.candidates})


def surely_lacks_chips(snapshot: Snapshot, gang: GangInfo) -> bool:
    """False means only that a search is needed."""
    resource, size = gang.terms.resource, common_size(gang)
    if not size:
        return False
    if gang.is_newcomer and gang.group.queue not in snapshot.reservations.reserved.values():
        nodes = snapshot.derived(_nodes_by_free_chips).get(resource, Counter())
    else:
        nodes = Counter(free_chips(snapshot, gang.key, resource).values())
    usable = sum(free // size * size * number for free, number in nodes.items())
    return usable < gang.terms.least_units


def _nodes_by_free_chips(snapshot: Snapshot) -> dict[str, Counter[int]]:
    nodes: dict[str, Counter[int]] = {}
    for capacity in _open_capacities(snapshot, _NEWCOMER, 1):
        nodes.setdefault(capacity.node.family.resource, Counter())[_count_free(capacity)] += 1
    return nodes


def _open_capacities(snapshot: Snapshot, gang: Key, idle_chips: int) -> Iterator[NodeCapacity]:
    capacities = (snapshot.capacity(node, gang) for node in snapshot.nodes_with_idle(idle_chips))
    return (each for each in capacities if not (each.reservation or each.health.closed))


def _count_free(capacity: NodeCapacity) -> int:
    taken = capacity.used | capacity.held | capacity.slices.keys()
    return len(capacity.node.inventory.keys() - taken - capacity.health.unfit_chips.keys())
