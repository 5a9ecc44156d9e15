"""Holds: seats that are kept for pods that do not exist yet."""

from collections.abc import Container, Iterable

from piton.api.gang import GangStatus, Seat
from piton.cluster.hardware.shares import places_for
from piton.cluster.objects.pod import hold_for
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import barred_chips
from piton.placement.needs import needs_of
from piton.workloads.gang_info import GangInfo


def as_hold(gang: GangInfo, seat: Seat) -> Seat:
    return hold_for(seat, gang.pods)


def held_for_stand_ins(gang: GangInfo, seats: Iterable[Seat]) -> tuple[Seat, ...]:
    """The seats, with a hold for each that was found for a pod that does not exist yet."""
    absent = {uid for uid, pod in gang.pods.items() if pod.is_stand_in}
    return tuple(as_hold(gang, seat) if seat.pod_uid in absent else seat for seat in seats)


def went_to_another(snapshot: Snapshot, gang: GangInfo, seat: Seat) -> bool:
    """An ended pod's chips are free at once, so a gang that was decided first may have them."""
    pod = gang.pods.get(seat.pod_uid or "")
    if not seat.pod_uid or (pod and pod.occupies_node):
        return False
    if seat.share:
        return not has_room_for(snapshot, gang, seat)
    others = (claim.seat for claim in snapshot.claims_on(seat.node) if claim.gang != gang.key)
    return any(each.rank != Seat.NO_RANK and set(each.chips) & set(seat.chips) for each in others)


def has_room_for(snapshot: Snapshot, gang: GangInfo, seat: Seat) -> bool:
    """Whether a share still fits beside those of other gangs."""
    if not (seat.share and (node := snapshot.cache.nodes.named(seat.node))):
        return False
    booked = snapshot.capacity(node, gang.key, gang.pods).shares.get(seat.chips[0], ())
    return places_for(seat.share, booked, node.chip_memory) > 0


def healthy_holds(snapshot: Snapshot, gang: GangInfo, holds: Iterable[Seat]) -> tuple[Seat, ...]:
    """The holds that the gang could still be bound to. A cordoned node is meant to empty."""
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


def previous_seats(
    status: GangStatus, ranks: Container[int] | None = None, kept: Iterable[Seat] = ()
) -> tuple[Seat, ...]:
    """`status.previous` once these ranks, or all, have given up their seats, except the `kept`."""
    held = {(seat.rank, seat.node) for seat in kept}
    left = {
        seat.rank: seat.vacated()
        for seat in status.seats
        if (ranks is None or seat.rank in ranks) and (seat.rank, seat.node) not in held
    }
    return tuple((left | {seat.rank: seat for seat in status.previous}).values())
