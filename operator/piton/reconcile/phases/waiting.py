"""A gang that has its pods and wants room: it starts, reclaims chips, or waits its turn."""

import math

from piton.api.base import format_time
from piton.api.gang import GangStatus, Notice, Phase, Reclaim, Seat
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.cache.recent_use import next_sample_at
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.node_check.gate import before_start
from piton.placement.initial_seats import start_seats
from piton.preemption import leftovers, reclaim, starvation
from piton.preemption.backfill import backfill_seats
from piton.preemption.defragmentation import defragment
from piton.queueing import turns
from piton.queueing.admission import NO_ROOM
from piton.queueing.free_chips import surely_lacks_chips
from piton.queueing.seniority import earmarks_from, is_outranked
from piton.recovery.holds import held_for_stand_ins
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition


def seat_or_wait(snapshot: Snapshot, gang: GangInfo) -> Transition:
    status, now = gang.status, snapshot.now
    is_muted = bool(status.published_at) and gang.key in snapshot.muted
    quiet_until = None if is_muted else message_due_at(snapshot, status)
    is_quiet = is_muted or bool(quiet_until)
    found: tuple[Seat, ...] | Notice | None = (
        None if status.reclaim else turns.held_behind(snapshot, gang)
    )
    if not found and is_quiet and _surely_waits_on(snapshot, gang):
        # A search could only reword the message, which is not due yet.
        found = Notice(reason=status.reason, message="")
    found = found or start_seats(snapshot, gang)
    if isinstance(found, Notice) and found.reason in NO_ROOM and gang.key not in snapshot.parked:
        lent = backfill_seats(snapshot, gang)
        # A check of the nodes would take time that its limit does not count.
        found = lent if lent and not before_start(snapshot, gang, lent) else found
    if not isinstance(found, Notice):
        return before_start(snapshot, gang, found) or _binding(snapshot, gang, found)
    if gang.group.is_check:
        # It is in no queue, and nothing is stopped or set aside for it.
        return Transition(gang.entering(Phase.WAITING, now, found.reason, found.message))
    is_news = not is_quiet or found.reason != status.reason or not status.waiting_since
    gang = gang.changed(waiting_since=status.waiting_since or now, reason=found.reason)
    if is_news and gang.terms.resource and not status.reclaim:
        gang = gang.changed(unplaceable=not starvation.could_ever_fit(snapshot, gang) or None)
    gang = gang.changed(leftovers=leftovers.needed(snapshot, gang, found.reason))
    gang, wake_at, _ = make_room(snapshot, gang)
    if promised := gang.status.reclaim:
        return Transition(gang.entering(Phase.WAITING, now, Reason.RECLAIMING, promised.message))
    if not is_news and _means(gang.status) == _means(status):
        return Transition(gang, earliest(wake_at, quiet_until))
    return Transition(_explained(snapshot, gang, found, status.reason), wake_at)


def _binding(snapshot: Snapshot, gang: GangInfo, seats: tuple[Seat, ...]) -> Transition:
    gang = turns.take_seats(snapshot, gang, held_for_stand_ins(gang, seats)).changed(check=None)
    message = f"Binding {count(len(gang.seated), 'pod')}."
    return Transition(gang.entering(Phase.BINDING, snapshot.now, Reason.BINDING, message))


def _surely_waits_on(snapshot: Snapshot, gang: GangInfo) -> bool:
    """Whether the gang's reason to wait still holds. False means only that a search is needed."""
    if gang.key in snapshot.parked:
        return gang.status.reason != Reason.QUEUE_ORDER
    return gang.status.reason == Reason.NOT_ENOUGH_CHIPS and surely_lacks_chips(snapshot, gang)


def make_room(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Reclaim chips for a gang that has found no room, or else earmark nodes if it is starved."""
    if promised := _reclaim(snapshot, gang):
        return Transition(gang.changed(reclaim=promised, earmarks=()))
    gang = gang.changed(reclaim=None)
    marked = starvation.earmarks(snapshot, gang) if gang.terms.resource else starvation.Earmarks()
    nodes, clear_at = marked or starvation.Earmarks()
    # A flag that is off is stored as absent.
    gang = gang.changed(earmarks=nodes, clear_at=clear_at, outlasted=marked is None or None)
    return Transition(gang, _next_chance_at(snapshot, gang))


def _next_chance_at(snapshot: Snapshot, gang: GangInfo) -> float | None:
    """When time alone may let the gang earmark. One that gives up its earmarks wakes the next."""
    now = snapshot.now
    if now < gang.starves_at or not gang.terms.resource:
        return gang.starves_at if now < gang.starves_at < math.inf else None
    if gang.status.earmarks or (due_at := earmarks_from(snapshot, gang)) <= now:
        return None
    return None if is_outranked(snapshot, gang) else min(due_at, next_sample_at(now))


def _means(status: GangStatus) -> object:
    """What is being done for the gang. Its message says so at once."""
    clear_at = status.clear_at if status.earmarks else None
    return bool(status.earmarks), clear_at, bool(status.outlasted), leftovers.describe(status)


def _reclaim(snapshot: Snapshot, gang: GangInfo) -> Reclaim | None:
    if promised := reclaim.renew_reclaim(snapshot, gang):
        return promised
    status = gang.status
    if status.unplaceable or status.wait_reason not in (*NO_ROOM, Reason.QUEUE_FULL):
        return None
    if leftovers.are_coming(status, snapshot.now):
        return None
    if status.reclaim or not reclaim.may_evict(snapshot, gang):
        # A reclaim that has gone bad is withdrawn first, so that its victims count as staying.
        return None
    return reclaim.reclaim(snapshot, gang) or defragment(snapshot, gang)


def _explained(snapshot: Snapshot, gang: GangInfo, notice: Notice, old_reason: str) -> GangInfo:
    if not notice.message and isinstance(again := start_seats(snapshot, gang), Notice):
        notice = again
    marked = gang.status.earmarks
    kept = f"As it has waited long, nothing new starts on {first_few(marked)}." if marked else ""
    if marked and gang.status.clear_at:
        kept = f"As it has waited long, only jobs that end in time start on {first_few(marked)}."
        kept += f" Time limits free them by {format_time(gang.status.clear_at)}."
    if gang.status.outlasted:
        kept = (
            "No nodes are set aside for it, as Deployments or StatefulSets would never leave them."
        )
    stopped, position = leftovers.describe(gang.status), turns.describe_position(snapshot, gang)
    message = " ".join(filter(None, (notice.message, stopped, position, kept)))
    if not turns.shares_are_current(snapshot, gang):
        # The figures are right only in the next cycle, which this write brings.
        gang = gang.changed(published_at=None)
    elif (notice.reason, message) != (old_reason, gang.status.message):
        gang = gang.changed(published_at=snapshot.now)
    return gang.entering(Phase.WAITING, snapshot.now, notice.reason, message)


def message_due_at(snapshot: Snapshot, status: GangStatus) -> float | None:
    """When the numbers in a waiting gang's message may next be rewritten, or None for now."""
    if status.published_at is None:
        return None
    due = status.published_at + snapshot.settings.publish_gap_seconds
    return due if due > snapshot.now else None
