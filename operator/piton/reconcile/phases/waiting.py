"""A gang that has its pods and wants room: it starts, reclaims chips, or waits its turn."""

import math

from piton.api.gang import GangStatus, Notice, Phase, Reclaim, Seat
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.snapshot.snapshot import Ledger
from piton.cluster.wording import count, first_few
from piton.placement.initial_seats import opening_seats
from piton.preemption import reclaim, starvation
from piton.preemption.defragmentation import defragment
from piton.queueing import turns
from piton.queueing.admission import NO_ROOM
from piton.queueing.free_chips import surely_lacks_chips
from piton.queueing.turns import taking
from piton.workloads.gang_info import Roster
from piton.workloads.transition import Step


def contend(ledger: Ledger, roster: Roster) -> Step:
    status, now = roster.status, ledger.now
    quiet_until = refresh_at(ledger, status)
    if (
        quiet_until
        and status.reason == Reason.NOT_ENOUGH_CHIPS
        and surely_lacks_chips(ledger, roster)
    ):
        # A search could only reword the message, which is not due yet.
        found: tuple[Seat, ...] | Notice = Notice(reason=status.reason, message="")
    else:
        found = (None if status.reclaim else turns.held_behind(ledger, roster)) or opening_seats(
            ledger, roster
        )
    if not isinstance(found, Notice):
        return Step(_binding(ledger, roster, found))
    is_news = not quiet_until or found.reason != status.reason or not status.waiting_since
    roster = roster.changed(waiting_since=status.waiting_since or now, reason=found.reason)
    if is_news and roster.terms.resource and not status.reclaim:
        roster = roster.changed(unplaceable=not starvation.could_ever_fit(ledger, roster) or None)
    roster, wake_at, _ = press(ledger, roster)
    if promised := roster.status.reclaim:
        return Step(roster.entering(Phase.WAITING, now, Reason.RECLAIMING, promised.message))
    if not is_news and _starvation(roster.status) == _starvation(status):
        return Step(roster, earliest(wake_at, quiet_until))
    return Step(_explained(ledger, roster, found, status.reason), wake_at)


def press(ledger: Ledger, roster: Roster) -> Step:
    """What a gang that has found no room can do about it."""
    if promised := _reclaim(ledger, roster):
        return Step(roster.changed(reclaim=promised, earmarks=()))
    roster = roster.changed(reclaim=None)
    marked = starvation.earmarks(ledger, roster) if roster.terms.resource else ()
    roster = roster.changed(earmarks=marked or (), outlasted=marked is None or None)
    return Step(roster, roster.starves_at if ledger.now < roster.starves_at < math.inf else None)


def _starvation(status: GangStatus) -> tuple[bool, bool]:
    return bool(status.earmarks), bool(status.outlasted)


def _binding(ledger: Ledger, roster: Roster, seats: tuple[Seat, ...]) -> Roster:
    message = f"Binding {count(len(seats), 'pod')}."
    return taking(ledger, roster, seats).entering(
        Phase.BINDING, ledger.now, Reason.BINDING, message
    )


def _reclaim(ledger: Ledger, roster: Roster) -> Reclaim | None:
    if promised := reclaim.still_holds(ledger, roster):
        return promised
    status = roster.status
    if status.unplaceable or status.wait_reason not in (*NO_ROOM, Reason.QUEUE_FULL):
        return None
    if status.reclaim or not reclaim.may_evict(ledger, roster):
        # A plan that has gone bad is withdrawn first, so that its victims count as staying.
        return None
    return reclaim.reclaim(ledger, roster) or defragment(ledger, roster)


def _explained(ledger: Ledger, roster: Roster, notice: Notice, old_reason: str) -> Roster:
    if not notice.message and isinstance(again := opening_seats(ledger, roster), Notice):
        notice = again
    marked = roster.status.earmarks
    kept = f"As it has waited long, nothing new starts on {first_few(marked)}." if marked else ""
    if roster.status.outlasted:
        kept = (
            "No nodes are set aside for it, as Deployments or StatefulSets would never leave them."
        )
    message = " ".join(filter(None, (notice.message, turns.place_in_line(ledger, roster), kept)))
    if not turns.is_counted(ledger, roster):
        # The figures are right only in the next round, which this write brings.
        roster = roster.changed(published_at=None)
    elif (notice.reason, message) != (old_reason, roster.status.message):
        roster = roster.changed(published_at=ledger.now)
    return roster.entering(Phase.WAITING, ledger.now, notice.reason, message)


def refresh_at(ledger: Ledger, status: GangStatus) -> float | None:
    """When the numbers may next be rewritten, or None if they may be now."""
    if status.published_at is None:
        return None
    due = status.published_at + ledger.view.settings.publish_gap_seconds
    return due if due > ledger.now else None
