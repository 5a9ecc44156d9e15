"""Counts of free chips, which settle many questions without a search for seats."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from piton.api.base import Key
from piton.api.quantity import UNIT, tidy
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.node import repelling_taint
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.snapshot.snapshot import Snapshot, takes_spares
from piton.workloads.gang_info import GangInfo

_NEWCOMER = Key("", "")


def free_units(snapshot: Snapshot, gang: GangInfo) -> float:
    """An upper bound on how much of its resource the gang could get."""
    resource, shares = gang.terms.resource, gang.terms.shares_chips
    if resource in BY_RESOURCE and not shares:
        return free_chips(snapshot, gang.key, resource).total()
    # For shares, whole chips elsewhere count too: they can meet another queue's guarantee.
    capacities = _open_capacities(snapshot, gang.key, 0)
    left = (c.node.allocatable.get(resource, 0) - c.requested[resource] for c in capacities)
    return tidy(sum(max(amount, 0) for amount in left) / UNIT)


def free_chips(snapshot: Snapshot, gang: Key, resource: str) -> Counter[str]:
    """By node."""
    nodes = (c for c in _open_capacities(snapshot, gang, 1) if c.node.family.resource == resource)
    return Counter({capacity.node.name: len(_free(capacity)) for capacity in nodes})


def own_and_open(
    snapshot: Snapshot, gang: GangInfo, moving: Sequence[Pod] = ()
) -> tuple[float, float]:
    """How much is free for the gang alone, and how much more is free for any queue.

    Its own are its holds, its Queue's reserved nodes, the chips of its `moving` pods, and the
    spares that it is about to use. Only hardware that a job would be placed on counts.
    """
    status, resource = gang.status, gang.terms.resource
    moving = [pod for pod in moving if pod.node and pod.uid not in snapshot.gone]
    holds = [seat for seat in status.seats if not seat.pod_uid]
    holds += status.spares if takes_spares(status) else ()
    if gang.terms.shares_chips or resource not in BY_RESOURCE:
        held = tidy(sum((seat.requests or {}).get(resource, 0) for seat in holds) / UNIT)
        others = max(tidy(free_units(snapshot, gang) - held), 0)
        return held + sum(pod.requirements.units for pod in moving), others
    mine = {(seat.node, chip) for seat in holds for chip in seat.chips}
    mine.update((pod.node, chip) for pod in moving for chip in pod.chips)
    # A gang that is supposed to have stopped has no seats, whatever its stored status says.
    filled = (s for s in status.seats if s.pod_uid and s.pod_uid not in snapshot.gone)
    spoken_for = (*status.spares, *(seat for seat in filled if not seat.succeeded))
    taken = {(seat.node, chip) for seat in spoken_for for chip in seat.chips}
    seated = snapshot.derived(_seated_chips)
    kinds_of_pod = {pod.requirements for pod in gang.pods.values() if pod.requirements.units}
    leaving, own, others = {pod.uid for pod in moving}, 0, 0
    for node in snapshot.nodes_with_idle(1, leaving):
        if node.family.resource != resource:
            continue
        if node.taints and kinds_of_pod and all(repelling_taint(k, node) for k in kinds_of_pod):
            continue
        is_reserved = snapshot.reservations.reserved.get(node.name) == gang.group.queue
        for chip in _placeable_chips(snapshot.capacity(node, gang.key, leaving), gang):
            if is_reserved or (node.name, chip) in mine:
                own += 1
            elif (node.name, chip) not in taken:
                others += seated.get((node.name, chip), gang.key) == gang.key
    return own, others


def _seated_chips(snapshot: Snapshot) -> dict[tuple[str, int], Key]:
    """A seat may look free, as its pod has just gone or a later revision may take it."""
    seats = ((key, seat) for key, status in snapshot.active.items() for seat in status.seats)
    return {(s.node, chip): key for key, s in seats if not s.succeeded for chip in s.chips}


def _placeable_chips(capacity: NodeCapacity, gang: GangInfo) -> set[int]:
    health, free = capacity.health, _free(capacity) - capacity.withheld
    if capacity.reservation or health.closed or capacity.node.cordoned:
        return set()
    if gang.options.strategy.tolerates_sub_health:
        return free
    return set() if health.slow else free - health.slow_chips.keys()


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
        nodes.setdefault(capacity.node.family.resource, Counter())[len(_free(capacity))] += 1
    return nodes


def _open_capacities(snapshot: Snapshot, gang: Key, idle_chips: int) -> Iterator[NodeCapacity]:
    capacities = (snapshot.capacity(node, gang) for node in snapshot.nodes_with_idle(idle_chips))
    return (each for each in capacities if not (each.reservation or each.health.closed))


def _free(capacity: NodeCapacity) -> set[int]:
    taken = capacity.used | capacity.held | capacity.divided
    return capacity.node.inventory.keys() - taken - capacity.health.unfit_chips.keys()
