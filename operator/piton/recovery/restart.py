"""Ending an attempt, or some of its pods. A restart is a record: the cleanup follows from it."""

import math
from collections.abc import Collection
from dataclasses import replace

from piton.api.causes import CAUSES, Cause
from piton.api.gang import Phase, Remedy, Seat
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.objects.pod import given_up_at
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.search import relocate
from piton.placement.volumes.binding import awaited_volumes
from piton.queueing.turns import leave_queue
from piton.recovery import incidents
from piton.recovery.eviction import awaited, evictions
from piton.recovery.holds import as_hold, healthy_holds, left_behind
from piton.recovery.responses import FORCE_GRACE_SECONDS, Restart
from piton.workloads.gang_info import NO_PODS_YET, GangInfo
from piton.workloads.transition import Transition


def begin_restart(snapshot: Snapshot, gang: GangInfo, restart: Restart) -> GangInfo:
    """Everything that counts the incident goes into one write, so it is counted once."""
    status = gang.status
    action = Remedy.RESTART_JOB if restart.whole else Remedy.RESTART_PODS
    ranks = {each.rank for each in (status.seats if restart.whole else restart.failures)}
    if restart.continues and status.stop_grace_seconds:
        # What cut the grace short, a lost node say, is as true as it was.
        restart = replace(
            restart, grace_seconds=min(restart.grace_seconds, status.stop_grace_seconds)
        )
    holds = _holds(snapshot, gang, restart, ranks)
    if restart.continues:
        recorded = gang.changed(incidents=incidents.reopened(gang, restart.failures, action))
    else:
        saves = restart.checkpoint
        recorded = incidents.opened(gang, restart.failures, action, snapshot.now, checkpoint=saves)
    waits_anew = CAUSES[restart.cause].gives_up_turn and gang.terms.elastic
    counted = leave_queue(recorded).changed(
        seats=(*(seat for seat in status.seats if seat.rank not in ranks), *holds),
        previous=left_behind(status, ranks, holds),
        stop_grace_seconds=restart.grace_seconds,
        restarts=status.restarts + restart.counted,
        software_restarts=status.software_restarts
        + (restart.counted and restart.cause is Cause.POD_FAILED),
        false_starts=status.false_starts + 1 if CAUSES[restart.cause].pauses else 0,
        spares=() if CAUSES[restart.cause].gives_up_turn else status.spares,
        vacated_at=None,
        unhandled_fault=None,
        switch=None,
        size=restart.size or (gang.asked.sizes[0] if waits_anew else status.size),
        sized=bool(restart.size) or None,
    )
    retiring = (*status.retiring, *(pod.uid for pod in gang.members(ranks)))
    if restart.whole:
        # A guest's pods are not made for an attempt, so those that must go are named. While its
        # volumes are awaited no bind has been sent, and its pods can simply be placed again.
        untouched = len(gang.to_bind) == len(gang.seated) and awaited_volumes(snapshot, gang)
        named = retiring if gang.external and not untouched else ()
        stopping = _next_attempt(counted).changed(retiring=named)
        return _stopping(snapshot, stopping)
    return counted.changed(
        retiring=retiring,
        replacing=tuple(sorted({*status.replacing, *ranks})),
        replacements=status.replacements + 1,
    )


def stop_outgoing(snapshot: Snapshot, gang: GangInfo) -> Transition:
    if not gang.outgoing:
        return Transition(
            gang.entering(Phase.WAITING, snapshot.now, NO_PODS_YET.reason, NO_PODS_YET.message)
        )
    transition = evict(
        snapshot, gang.changed(incidents=incidents.with_later_faults(snapshot, gang))
    )
    return transition._replace(gang=_stopping(snapshot, transition.gang))


def evict(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Delete the pods that are on their way out, and let go of holds that have gone bad."""
    plan, seats = evictions(snapshot, gang), gang.status.seats
    gang = gang.changed(first_deadline=plan.first_deadline)
    # A pod that a finalizer keeps may never go, and others could be running on these chips.
    overdue_at = given_up_at(gang.outgoing, gang.status) or math.inf
    until = overdue_at + snapshot.settings.restart_hold_seconds
    holds = (
        s
        for s in seats
        if not s.pod_uid and s.node not in plan.abandoned_nodes and snapshot.now < until
    )
    gang = gang.changed(
        seats=(*(seat for seat in seats if seat.pod_uid), *healthy_holds(snapshot, gang, holds)),
        spares=healthy_holds(snapshot, gang, gang.status.spares),
    )
    wake_at = earliest(plan.wake_at, until if snapshot.now < until < math.inf else None)
    return Transition(gang, wake_at, tuple(plan.deletes))


def suspend(snapshot: Snapshot, gang: GangInfo) -> Transition:
    status = gang.status
    if gang.current:
        gang = _next_attempt(gang).changed(stop_grace_seconds=None)
    gang = leave_queue(gang).changed(
        seats=(),
        previous=left_behind(status, {seat.rank for seat in status.seats}, ()),
        spares=(),
        switch=None,
        unhandled_fault=None,
    )
    message = "The job gives up its pods and chips. Set spec.runPolicy.suspend to false to run it."
    return evict(snapshot, gang.entering(Phase.SUSPENDED, snapshot.now, Reason.SUSPENDED, message))


def _holds(
    snapshot: Snapshot, gang: GangInfo, restart: Restart, ranks: Collection[int]
) -> tuple[Seat, ...]:
    """The healthy seats of the restarting ranks, and new ones for the rest."""
    if CAUSES[restart.cause].gives_up_turn or restart.cause is Cause.MOVED or restart.size:
        return tuple(restart.destination or ())
    blamed = {
        each.rank for each in restart.failures if each.fault or CAUSES[each.cause].is_false_start
    }
    destination = restart.destination
    if destination is None and restart.grace_seconds > FORCE_GRACE_SECONDS:
        # The old pods may take minutes to exit, and a free node may not wait that long.
        destination = relocate(snapshot, gang, gang.members(ranks), blamed)
    own = (seat for seat in gang.status.seats if seat.rank in ranks and seat.rank not in blamed)
    by_rank = {seat.rank: as_hold(gang, seat) for seat in (*own, *(destination or ()))}
    return healthy_holds(snapshot, gang, by_rank.values())


def _next_attempt(gang: GangInfo) -> GangInfo:
    return gang.changed(
        attempt=gang.status.attempt + 1,
        shape=gang.terms.shape,
        retiring=(),
        replacing=(),
        replacements=0,
        running_at=None,
        room_since=None,
        backlog=None,
        published_at=None,
    )


def _stopping(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    message = f"Stopping the last attempt. {awaited(snapshot, gang)}"
    return gang.entering(Phase.STOPPING, snapshot.now, Reason.STOPPING, message)
