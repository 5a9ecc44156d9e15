"""Counts of free chips, which settle many questions without a search for seats."""

import math
from collections import Counter
from collections.abc import Iterator

from piton.api.base import Key
from piton.api.quantity import UNIT
from piton.cluster.hardware.chips import BY_RESOURCE
from piton.cluster.snapshot.capacity import Room
from piton.cluster.snapshot.snapshot import Ledger
from piton.workloads.gang_info import Roster

_NEWCOMER = Key("", "")


def free_units(ledger: Ledger, gang: Key, resource: str) -> int:
    """At most this much is open to the gang."""
    if resource in BY_RESOURCE:
        return free_chips(ledger, gang, resource).total()
    rooms = _open_rooms(ledger, gang, 0)
    left = (room.node.allocatable.get(resource, 0) - room.requested[resource] for room in rooms)
    return sum(max(amount, 0) // UNIT for amount in left)


def free_chips(ledger: Ledger, gang: Key, resource: str) -> Counter[str]:
    """By node."""
    rooms = (r for r in _open_rooms(ledger, gang, 1) if r.node.family.resource == resource)
    return Counter({room.node.name: _free_chips(room) for room in rooms})


def common_size(roster: Roster) -> int:
    """Each of its pods takes a multiple of this many chips from one node."""
    return math.gcd(*{pod.demand.chips for pod in roster.candidates})


def surely_lacks_chips(ledger: Ledger, roster: Roster) -> bool:
    """False means only that a search is needed."""
    resource, size = roster.terms.resource, common_size(roster)
    if not size:
        return False
    if roster.is_newcomer and roster.group.queue not in ledger.fences.reserved.values():
        nodes = ledger.derived(_nodes_by_free_chips).get(resource, Counter())
    else:
        nodes = Counter(free_chips(ledger, roster.key, resource).values())
    usable = sum(free // size * size * number for free, number in nodes.items())
    return usable < roster.terms.least_units


def _nodes_by_free_chips(ledger: Ledger) -> dict[str, Counter[int]]:
    nodes: dict[str, Counter[int]] = {}
    for room in _open_rooms(ledger, _NEWCOMER, 1):
        nodes.setdefault(room.node.family.resource, Counter())[_free_chips(room)] += 1
    return nodes


def _open_rooms(ledger: Ledger, gang: Key, idle_chips: int) -> Iterator[Room]:
    rooms = (ledger.room(node, gang) for node in ledger.nodes_with_idle(idle_chips))
    return (room for room in rooms if not (room.fence or room.health.closed))


def _free_chips(room: Room) -> int:
    taken = room.used | room.held | room.slices.keys() | room.health.unfit_chips.keys()
    return len(room.node.inventory.keys() - taken)
