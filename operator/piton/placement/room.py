"""Counts the room for a kind of pod, leaving out the rules between pods and about volumes.

The count is never too low. So a gang for which it is too small need not be searched for.
"""

import heapq
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from piton.api.base import Key
from piton.api.quantity import UNIT
from piton.cluster.cache.memo import Memos
from piton.cluster.objects.node import Node, selects
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.constraints.node_rules import preference_penalty
from piton.placement.fit import divisible_chips, fit, usable_chips
from piton.placement.needs import FilterFailure, Needs, needs_of
from piton.placement.selection import selected_among
from piton.placement.shares import places_by_chip
from piton.workloads.gang_info import GangInfo

_NEWCOMER = Key("", "")
# Besides those that parked gangs wait for. A room can list every node.
_MOST_SHAPES_KEPT = 8


class PodShape(NamedTuple):
    """All that `fit` reads of a pod and its gang. Pods of different jobs can have one shape."""

    requirements: PodRequirements
    needs: Needs


def has_common_room(snapshot: Snapshot, gang: GangInfo) -> bool:
    """Whether each node offers the gang just what it offers any newcomer."""
    return gang.is_newcomer and not snapshot.reservations.takes_whole_nodes(gang.group.queue)


def shapes_of(gang: GangInfo, pods: Sequence[Pod]) -> Counter[PodShape]:
    # Chips that all sit in one node need no addresses, so the laxer case is counted.
    needs, shapes = needs_of(gang)._replace(spans_nodes=False), Counter[PodShape]()
    for requirements, number in Counter(pod.requirements for pod in pods).items():
        shapes[PodShape(local_part(requirements), needs)] += number
    return shapes


def local_part(requirements: PodRequirements) -> PodRequirements:
    return requirements._replace(
        peers=None, affinity=(), anti_affinity=frozenset(), spread=(), preferred_pods=(), mounts=()
    )


def fits_nowhere(snapshot: Snapshot, shape: PodShape) -> bool:
    """Call this through `snapshot.derived`, so that gangs of one shape share the answer."""
    return not any(_room_on(snapshot, node, shape) for node in _candidates(snapshot, shape))


class _NodeRoom(NamedTuple):
    order: tuple[int, ...]
    penalty: int
    node: str
    pods: int


class Room:
    """Where pods of one shape fit, and how many."""

    def __init__(self, snapshot: Snapshot, shape: PodShape) -> None:
        self._shape = shape
        self._by_node: dict[str, _NodeRoom] = {}
        self.pods = 0
        self.changed_nodes = {node.name for node in _candidates(snapshot, shape)}

    def best(self, number: int) -> list[str]:
        return [each.node for each in heapq.nsmallest(number, self._by_node.values())]

    def recount(self, snapshot: Snapshot) -> None:
        cache, requirements = snapshot.cache, self._shape.requirements
        for name in self.changed_nodes:
            if old := self._by_node.pop(name, None):
                self.pods -= old.pods
            node = cache.nodes.named(name)
            is_open = node and selects(requirements, node) and cache.is_ours(node)
            if node and is_open and (new := _room_on(snapshot, node, self._shape)):
                self._by_node[name] = new
                self.pods += new.pods
        self.changed_nodes = set()


class Rooms:
    """Rooms that last from cycle to cycle. Only a node that has changed is counted again."""

    def __init__(self) -> None:
        self._rooms: dict[PodShape, Room | None] = {}
        """The most recently used is last."""
        self._changed_nodes: set[str] = set()
        self._kept: dict[str, object] = {}
        """What was claimed or reserved on each node, at the last count."""

    def note_changed(self, nodes: Iterable[str]) -> None:
        if self._rooms:
            self._changed_nodes.update(nodes)

    def has_seen(self, shape: PodShape) -> bool:
        seen = shape in self._rooms
        self._rooms.setdefault(shape, None)
        return seen

    def room_for(self, snapshot: Snapshot, shape: PodShape) -> Room:
        snapshot.derived(self._find_changes)
        room = self._rooms[shape] = self._rooms.pop(shape, None) or Room(snapshot, shape)
        room.recount(snapshot)
        return room

    def prune(self, needed: Container[PodShape]) -> None:
        if len(self._rooms) > _MOST_SHAPES_KEPT:
            for shape in [each for each in self._rooms if each not in needed][:-_MOST_SHAPES_KEPT]:
                del self._rooms[shape]

    def _find_changes(self, snapshot: Snapshot) -> None:
        before, self._kept = self._kept, snapshot.kept_by_node()
        changed, self._changed_nodes = self._changed_nodes, set()
        changed.update(n for n in before | self._kept if before.get(n) != self._kept.get(n))
        for room in filter(None, self._rooms.values()) if changed else ():
            room.changed_nodes |= changed


def rooms_of(lasting: Memos) -> Rooms:
    return lasting.call(_new_rooms, None)


def _new_rooms(_: None) -> Rooms:
    return Rooms()


def _candidates(snapshot: Snapshot, shape: PodShape) -> Iterable[Node]:
    idle = snapshot.nodes_with_idle(shape.requirements.chips)
    return selected_among(snapshot, idle, [shape.requirements])


def _room_on(snapshot: Snapshot, node: Node, shape: PodShape) -> _NodeRoom | None:
    requirements, needs = shape
    if any(amount > node.allocatable.get(name, 0) for name, amount in requirements.requests):
        return None
    pods, order = pods_that_fit(requirements, needs, snapshot.capacity(node, _NEWCOMER))
    if not pods:
        return None
    return _NodeRoom(order, preference_penalty(requirements, node), node.name, pods)


def pods_that_fit(
    requirements: PodRequirements, needs: Needs, capacity: NodeCapacity
) -> tuple[int, tuple[int, ...]]:
    """The most such pods that the node could take, and how good a place it is for the first."""
    if isinstance(answer := fit(requirements, needs, capacity), FilterFailure):
        return 0, ()
    bounds = [
        (capacity.node.allocatable.get(resource, 0) - capacity.requested[resource]) // amount
        for resource, amount in (*requirements.requests, ("pods", UNIT))
        if amount > 0
    ]
    if requirements.chips:
        bounds.append(len(usable_chips(needs, capacity)) // requirements.chips)
    if requirements.share:
        places = places_by_chip(requirements.share, capacity, divisible_chips(needs, capacity))
        bounds.append(sum(places.values()))
    return 1 if requirements.ports else min(bounds), answer.order
