"""Lets a gang start on earmarked nodes if it will have left them before they are needed.

It is a second search, on a snapshot without the earmarks. So the first one, and every shortcut
that it takes, can treat all newcomers alike.
"""

from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Seat
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.initial_seats import start_seats
from piton.queueing.free_chips import surely_lacks_chips
from piton.queueing.seniority import earmarking
from piton.queueing.time_limits import grace_seconds, seconds_left
from piton.workloads.gang_info import GangInfo

# Where no limit says when the nodes are needed, they take short jobs for this many times the bound.
_SHORT_JOBS_IN_A_ROW = 12


def backfill_seats(snapshot: Snapshot, gang: GangInfo) -> tuple[Seat, ...] | None:
    if not may_backfill(snapshot, gang):
        return None
    found = start_seats(snapshot.derived(_without_earmarks, _lenders(snapshot, gang)), gang)
    return None if isinstance(found, Notice) else found


def may_backfill(snapshot: Snapshot, gang: GangInfo) -> bool:
    """True means only that a search is needed."""
    lenders = _lenders(snapshot, gang)
    return bool(lenders) and _has_chips(snapshot, gang, lenders)


def has_earmarked_room(snapshot: Snapshot, gang: GangInfo) -> bool:
    """Whether a gang of this size might backfill, if its limit were short enough."""
    holders = tuple(earmarking(snapshot))
    return bool(holders) and _has_chips(snapshot, gang, holders)


def last_start(snapshot: Snapshot, gang: GangInfo, starved: GangStatus) -> float:
    """Until when the gang may start on the nodes that are earmarked for the starved one."""
    cache, bound = snapshot.cache, snapshot.settings.short_job_seconds
    needed = seconds_left(cache, gang, snapshot.now) + grace_seconds(cache, gang)
    if starved.clear_at:
        return starved.clear_at - needed
    closes_at = (starved.earmarked_at or 0) + _SHORT_JOBS_IN_A_ROW * bound
    return closes_at - needed if needed <= bound else 0


def overstaying(snapshot: Snapshot, gang: GangInfo) -> tuple[set[str], float | None]:
    """The earmarked nodes that a restarting backfilled gang must give up, or else when it must."""
    backfilled_for = gang.status.held and gang.status.held.backfilled_for
    for key, starved in earmarking(snapshot).items() if backfilled_for else ():
        if str(key) == backfilled_for:
            until = last_start(snapshot, gang, starved)
            return (set(), until) if snapshot.now < until else (set(starved.earmarks), None)
    return set(), None


def _has_chips(snapshot: Snapshot, gang: GangInfo, lenders: tuple[Key, ...]) -> bool:
    return not surely_lacks_chips(snapshot.derived(_without_earmarks, lenders), gang)


def _lenders(snapshot: Snapshot, gang: GangInfo) -> tuple[Key, ...]:
    holders = earmarking(snapshot)
    if gang.key in holders or gang.status.reclaim:
        return ()
    return tuple(
        k for k, each in holders.items() if snapshot.now < last_start(snapshot, gang, each)
    )


def _without_earmarks(snapshot: Snapshot, holders: tuple[Key, ...]) -> Snapshot:
    return snapshot.supposing({k: snapshot.active[k].changed(earmarks=()) for k in holders}, set())
