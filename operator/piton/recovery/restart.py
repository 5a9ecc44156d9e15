"""Restarts a gang or some of its pods. The restart is stored, and the deletes follow from that."""

from collections.abc import Collection
from dataclasses import replace

from piton.api import names
from piton.api.causes import CAUSES, Cause
from piton.api.gang import Incident, Phase, Remedy, Seat
from piton.api.reasons import Reason
from piton.api.times import format_duration
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.search import relocate
from piton.placement.volumes.binding import awaited_volumes
from piton.queueing.time_limits import limit_of, promised_grace_seconds
from piton.queueing.turns import leave_queue
from piton.recovery import blame, incidents
from piton.recovery.eviction import describe_outgoing, evict
from piton.recovery.holds import as_hold, healthy_holds, previous_seats, went_to_another
from piton.recovery.responses import FORCE_GRACE_SECONDS, Restart
from piton.workloads.gang_info import NO_PODS_YET, GangInfo
from piton.workloads.transition import Transition


def begin_restart(snapshot: Snapshot, gang: GangInfo, restart: Restart) -> GangInfo:
    """Everything that counts the incident goes into one write, so it is counted once."""
    status, row = gang.status, CAUSES[restart.cause]
    action = Remedy.RESTART_JOB if restart.whole else Remedy.RESTART_PODS
    ranks = {each.rank for each in (status.seats if restart.whole else restart.failures)}
    if restart.continues and status.stop_grace_seconds:
        restart = _continued(restart, status.incidents[-1], status.stop_grace_seconds)
    holds = _holds(snapshot, gang, restart, ranks)
    saves = restart.checkpoint
    if restart.continues:
        recorded = incidents.reopened(gang, restart.failures, action, checkpoint=saves)
    else:
        recorded = incidents.opened(gang, restart.failures, action, snapshot.now, checkpoint=saves)
        recorded = recorded.changed(unsettled=blame.with_restart(snapshot, gang, restart))
    waits_anew = row.gives_up_turn and gang.terms.elastic
    spends_retry = restart.counted and row.is_crash
    counted = leave_queue(recorded).changed(
        seats=(*(seat for seat in status.seats if seat.rank not in ranks), *holds),
        previous=previous_seats(status, ranks, kept=holds),
        stop_grace_seconds=restart.grace_seconds,
        restarts=status.restarts + restart.counted,
        software_restarts=status.software_restarts + spends_retry,
        false_starts=status.false_starts + 1 if row.pauses and not restart.continues else 0,
        free_move_until=None,
        spares=() if row.gives_up_turn else status.spares,
        vacated_at=None,
        unhandled_fault=None,
        switch=None,
        size=restart.size or (gang.asked.sizes[0] if waits_anew else status.size),
        sized=bool(restart.size) or None,
    )
    retiring = (*status.retiring, *(pod.uid for pod in gang.members(ranks)))
    if restart.whole:
        # An external workload's pods are not made for an attempt, so those that must go are named.
        # While volumes are awaited no bind has been sent, so the pods can simply be placed again.
        untouched = len(gang.to_bind) == len(gang.seated) and awaited_volumes(snapshot, gang)
        named = retiring if gang.external and not untouched else ()
        return _stopping(snapshot, _next_attempt(counted).changed(retiring=named))
    return counted.changed(
        retiring=retiring,
        replacing=tuple(sorted({*status.replacing, *ranks})),
        replacements=status.replacements + 1,
    )


def stop_outgoing(snapshot: Snapshot, gang: GangInfo) -> Transition:
    if not gang.outgoing:
        gang = gang.entering(Phase.WAITING, snapshot.now, NO_PODS_YET.reason, NO_PODS_YET.message)
        return Transition(gang)
    gang = gang.changed(incidents=incidents.with_later_faults(snapshot, gang))
    gang, wake_at, deletes = evict(snapshot, gang)
    return Transition(_stopping(snapshot, gang), wake_at, deletes)


def suspend(snapshot: Snapshot, gang: GangInfo) -> Transition:
    if gang.current:
        gang = _next_attempt(gang).changed(stop_grace_seconds=None)
    gang = leave_queue(gang.changed(check=None)).changed(
        seats=(), previous=previous_seats(gang.status), spares=(), switch=None, unhandled_fault=None
    )
    message = "The job gives up its pods and chips. Set spec.runPolicy.suspend to false to run it."
    return evict(snapshot, gang.entering(Phase.SUSPENDED, snapshot.now, Reason.SUSPENDED, message))


def stop_at_limit(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """The gang fails only once its pods have had their grace period. It is no incident."""
    if gang.seated:
        named = (*gang.status.retiring, *(pod.uid for pod in gang.members()))
        gang = _next_attempt(gang).changed(stop_grace_seconds=promised_grace_seconds(gang))
        gang = gang.changed(retiring=named) if gang.external else gang
    gang = leave_queue(gang).changed(
        seats=(), spares=(), check=None, switch=None, unhandled_fault=None
    )
    limit = format_duration(limit_of(snapshot.cache, gang) or 0)
    message = f"The job has held its chips for its time limit of {limit}."
    gang, wake_at, deletes = evict(snapshot, gang)
    if any(pod.occupies_node for pod in gang.outgoing):
        phase, message = Phase.STOPPING, f"{message} {describe_outgoing(snapshot, gang)}"
    else:
        phase, gang = Phase.FAILED, blame.closed(gang)
        fix = "raise" if gang.external else "submit it again with a longer"
        message += f" For more time, {fix} {names.TIME_LIMIT}, as far as its Queue allows."
    gang = gang.entering(phase, snapshot.now, Reason.TIME_LIMIT_EXCEEDED, message)
    return Transition(gang, wake_at, deletes)


def _continued(restart: Restart, incident: Incident, grace_seconds: int) -> Restart:
    """An incident keeps the grace period that it began with. Only a fault shortens it."""
    if any(each.fault for each in restart.failures):
        return replace(restart, grace_seconds=min(restart.grace_seconds, grace_seconds))
    is_planned = incident.cause is Cause.POD_DISRUPTED and grace_seconds > FORCE_GRACE_SECONDS
    return replace(restart, grace_seconds=grace_seconds, checkpoint=is_planned and restart.whole)


def _holds(
    snapshot: Snapshot, gang: GangInfo, restart: Restart, ranks: Collection[int]
) -> tuple[Seat, ...]:
    """The healthy seats of the restarting ranks, and new ones for the rest."""
    if not CAUSES[restart.cause].keeps_seats or restart.size:
        return tuple(restart.destination or ())
    blamed = {f.rank for f in restart.failures if f.fault or CAUSES[f.cause].avoids_node}
    destination = restart.destination
    if destination is None and restart.grace_seconds > FORCE_GRACE_SECONDS:
        # The old pods may take minutes to exit, and a free node may not wait that long.
        destination = relocate(snapshot, gang, gang.members(ranks), blamed)
    own = (seat for seat in gang.status.seats if seat.rank in ranks and seat.rank not in blamed)
    kept = (seat for seat in own if not went_to_another(snapshot, gang, seat))
    by_rank = {seat.rank: as_hold(gang, seat) for seat in (*kept, *(destination or ()))}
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
    message = f"Stopping the last attempt. {describe_outgoing(snapshot, gang)}"
    return gang.entering(Phase.STOPPING, snapshot.now, Reason.STOPPING, message)
