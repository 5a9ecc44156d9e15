"""Each gang as it will be once it has given up what it has been asked for."""

from collections.abc import Collection, Mapping

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase
from piton.cluster.snapshot.snapshot import Snapshot


def remaining(snapshot: Snapshot) -> Mapping[Key, GangStatus]:
    return snapshot.derived(_remaining)


def without(status: GangStatus, spare: str | None, ranks: Collection[int]) -> GangStatus:
    """A gang that has given up one warm spare, some pods, or else everything."""
    if ranks:
        kept = tuple(seat for seat in status.seats if seat.rank not in ranks)
        return status.changed(seats=kept)
    if spare:
        kept = tuple(seat for seat in status.spares if seat.node != spare)
        return status.changed(spares=kept)
    return GangStatus(phase=Phase.WAITING, attempt=status.attempt + 1)


def _remaining(snapshot: Snapshot) -> dict[Key, GangStatus]:
    statuses = dict(snapshot.statuses)
    for reclaim in (each.reclaim for each in snapshot.statuses.values() if each.reclaim):
        for victim in reclaim.victims:
            if (status := statuses.get(victim.gang)) and status.attempt == victim.attempt:
                left = without(status, victim.spare, victim.ranks)
                moved = {"seats": victim.destination} if victim.destination else {}
                statuses[victim.gang] = left.changed(**moved)
    return statuses
