"""Seats that are kept for a pod that does not exist yet."""

from collections.abc import Collection, Iterable

from piton.api.gang import GangStatus, Seat
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import barred_chips
from piton.placement.needs import needs_of
from piton.workloads.gang_info import GangInfo


def as_hold(gang: GangInfo, seat: Seat) -> Seat:
    """A hold keeps the pod's CPU and memory too. Chips without them would be of no use."""
    pod = gang.pods.get(seat.pod_uid or "")
    return seat.vacated().holding(
        pod.requirements.requests if pod else (seat.requests or {}).items()
    )


def healthy_holds(snapshot: Snapshot, gang: GangInfo, holds: Iterable[Seat]) -> tuple[Seat, ...]:
    """Those that the gang could still be bound to. A cordon says: make this node empty."""
    needs = needs_of(gang)._replace(spans_nodes=False)

    def is_healthy(seat: Seat) -> bool:
        node = snapshot.cache.nodes.named(seat.node)
        if not node or node.cordoned:
            return False
        health = snapshot.health(node)
        if health.closed or (health.slow and not needs.accepts_sub_health):
            return False
        return barred_chips(needs, node, health).keys().isdisjoint(seat.chips)

    return tuple(filter(is_healthy, holds))


def left_behind(
    status: GangStatus, ranks: Collection[int], holds: Iterable[Seat]
) -> tuple[Seat, ...]:
    """Where each rank last sat, for those that give up a seat that is not held."""
    kept = {(seat.rank, seat.node) for seat in holds}
    left = {
        seat.rank: seat.vacated()
        for seat in status.seats
        if seat.rank in ranks and (seat.rank, seat.node) not in kept
    }
    return tuple((left | {seat.rank: seat for seat in status.previous}).values())
