"""Each gang's status as it will be once the victims of every reclaim have given up their chips."""

from collections.abc import Collection, Mapping

from piton.api.base import Key
from piton.api.gang import GangStatus, Phase
from piton.cluster.snapshot.snapshot import Snapshot


def remaining(snapshot: Snapshot) -> Mapping[Key, GangStatus]:
    return snapshot.derived(_remaining)


def without(status: GangStatus, spare: str | None, ranks: Collection[int]) -> GangStatus:
    """The status after giving up some ranks, or one warm spare, or with neither, everything."""
    if ranks:
        return status.changed(seats=tuple(seat for seat in status.seats if seat.rank not in ranks))
    if spare:
        return status.changed(spares=tuple(seat for seat in status.spares if seat.node != spare))
    return GangStatus(phase=Phase.WAITING, attempt=status.attempt + 1)


def _remaining(snapshot: Snapshot) -> dict[Key, GangStatus]:
    statuses = dict(snapshot.active)
    for reclaim in (each.reclaim for each in snapshot.active.values() if each.reclaim):
        for victim in reclaim.victims:
            if (status := statuses.get(victim.gang)) and status.attempt == victim.attempt:
                left = without(status, victim.spare, victim.ranks)
                statuses[victim.gang] = left.changed(seats=victim.destination or left.seats)
    return statuses
