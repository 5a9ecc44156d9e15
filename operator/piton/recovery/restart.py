"""Ending an attempt, or some of its pods. A restart is a record: the cleanup follows from it."""

import math
from collections.abc import Collection
from dataclasses import replace

from piton.api.gang import Cause, Phase, Remedy, Seat
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.objects.pod import given_up_at
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.history import PAUSED_FOR
from piton.placement.search import relocate
from piton.placement.volumes.binding import awaited_volumes
from piton.queueing.turns import out_of_line
from piton.recovery import incidents
from piton.recovery.eviction import awaited, evictions
from piton.recovery.holds import as_hold, healthy_holds, left_behind
from piton.recovery.responses import FORCE_GRACE_SECONDS, Restart
from piton.workloads.gang_info import NO_PODS_YET, Roster
from piton.workloads.transition import Step

_FALSE_STARTS = (Cause.BIND_FAILED, Cause.POD_REJECTED)


def begin_restart(ledger: Ledger, roster: Roster, restart: Restart) -> Roster:
    """Everything that counts the incident goes into one write, so it is counted once."""
    status = roster.status
    action = Remedy.RESTART_JOB if restart.whole else Remedy.RESTART_PODS
    ranks = {each.rank for each in (status.seats if restart.whole else restart.troubles)}
    if restart.continues and status.stop_grace_seconds:
        # What cut the grace short, a lost node say, is as true as it was.
        restart = replace(
            restart, grace_seconds=min(restart.grace_seconds, status.stop_grace_seconds)
        )
    holds = _holds(ledger, roster, restart, ranks)
    if restart.continues:
        recorded = roster.changed(incidents=incidents.reopened(roster, restart.troubles, action))
    else:
        saves = restart.checkpoint
        recorded = incidents.opened(roster, restart.troubles, action, ledger.now, checkpoint=saves)
    waits_anew = restart.cause.gives_up_turn and roster.terms.elastic
    counted = out_of_line(recorded).changed(
        seats=(*(seat for seat in status.seats if seat.rank not in ranks), *holds),
        previous=left_behind(status, ranks, holds),
        stop_grace_seconds=restart.grace_seconds,
        restarts=status.restarts + restart.counted,
        software_restarts=status.software_restarts
        + (restart.counted and restart.cause is Cause.POD_FAILED),
        false_starts=status.false_starts + 1 if restart.cause in PAUSED_FOR else 0,
        spares=() if restart.cause.gives_up_turn else status.spares,
        vacated_at=None,
        unhandled_fault=None,
        switch=None,
        size=restart.size or (roster.asked.sizes[0] if waits_anew else status.size),
        sized=bool(restart.size) or None,
    )
    retiring = (*status.retiring, *(pod.uid for pod in roster.members(ranks)))
    if restart.whole:
        # A guest's pods are not made for an attempt, so those that must go are named. While its
        # volumes are awaited no bind has been sent, and its pods can simply be placed again.
        untouched = len(roster.to_bind) == len(roster.seated) and awaited_volumes(ledger, roster)
        named = retiring if roster.guest and not untouched else ()
        stopping = _next_attempt(counted).changed(retiring=named)
        return _stopping(ledger, stopping)
    return counted.changed(
        retiring=retiring,
        replacing=tuple(sorted({*status.replacing, *ranks})),
        replacements=status.replacements + 1,
    )


def stop_outgoing(ledger: Ledger, roster: Roster) -> Step:
    if not roster.outgoing:
        return Step(
            roster.entering(Phase.WAITING, ledger.now, NO_PODS_YET.reason, NO_PODS_YET.message)
        )
    step = evict(ledger, roster.changed(incidents=incidents.with_later_faults(ledger, roster)))
    return step._replace(roster=_stopping(ledger, step.roster))


def evict(ledger: Ledger, roster: Roster) -> Step:
    """Delete the pods that are on their way out, and let go of holds that have gone bad."""
    plan, seats = evictions(ledger, roster), roster.status.seats
    roster = roster.changed(first_deadline=plan.first_deadline)
    # A pod that a finalizer keeps may never go, and others could be running on these chips.
    overdue_at = given_up_at(roster.outgoing, roster.status) or math.inf
    until = overdue_at + ledger.view.settings.restart_hold_seconds
    holds = (
        s
        for s in seats
        if not s.pod_uid and s.node not in plan.abandoned_nodes and ledger.now < until
    )
    roster = roster.changed(
        seats=(*(seat for seat in seats if seat.pod_uid), *healthy_holds(ledger, roster, holds)),
        spares=healthy_holds(ledger, roster, roster.status.spares),
    )
    wake_at = earliest(plan.wake_at, until if ledger.now < until < math.inf else None)
    return Step(roster, wake_at, tuple(plan.deletes))


def suspend(ledger: Ledger, roster: Roster) -> Step:
    status = roster.status
    if roster.current:
        roster = _next_attempt(roster).changed(stop_grace_seconds=None)
    roster = out_of_line(roster).changed(
        seats=(),
        previous=left_behind(status, {seat.rank for seat in status.seats}, ()),
        spares=(),
        switch=None,
        unhandled_fault=None,
    )
    message = "The job gives up its pods and chips. Set spec.runPolicy.suspend to false to run it."
    return evict(ledger, roster.entering(Phase.SUSPENDED, ledger.now, Reason.SUSPENDED, message))


def _holds(
    ledger: Ledger, roster: Roster, restart: Restart, ranks: Collection[int]
) -> tuple[Seat, ...]:
    """The healthy seats of the restarting ranks, and new ones for the rest."""
    if restart.cause.gives_up_turn or restart.cause is Cause.MOVED or restart.size:
        return tuple(restart.destination or ())
    blamed = {each.rank for each in restart.troubles if each.fault or each.cause in _FALSE_STARTS}
    destination = restart.destination
    if destination is None and restart.grace_seconds > FORCE_GRACE_SECONDS:
        # The old pods may take minutes to exit, and a free node may not wait that long.
        destination = relocate(ledger, roster, roster.members(ranks), blamed)
    own = (seat for seat in roster.status.seats if seat.rank in ranks and seat.rank not in blamed)
    by_rank = {seat.rank: as_hold(roster, seat) for seat in (*own, *(destination or ()))}
    return healthy_holds(ledger, roster, by_rank.values())


def _next_attempt(roster: Roster) -> Roster:
    return roster.changed(
        attempt=roster.status.attempt + 1,
        shape=roster.terms.shape,
        retiring=(),
        replacing=(),
        replacements=0,
        running_at=None,
        room_since=None,
        backlog=None,
        published_at=None,
    )


def _stopping(ledger: Ledger, roster: Roster) -> Roster:
    message = f"Stopping the last attempt. {awaited(ledger, roster)}"
    return roster.entering(Phase.STOPPING, ledger.now, Reason.STOPPING, message)
