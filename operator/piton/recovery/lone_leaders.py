"""A leader that started before its workers, and that they cannot join, starts again."""

from piton.api.causes import Cause
from piton.api.gang import Phase
from piton.api.reasons import Reason
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.admission import NO_ROOM
from piton.recovery import scope
from piton.recovery.departures import awaits_workers
from piton.recovery.failures import RankFailure
from piton.recovery.responses import Restart
from piton.workloads.gang_info import GangInfo


def gives_up_at(snapshot: Snapshot, gang: GangInfo) -> float | None:
    status = gang.status
    has_no_room = status.backlog and status.backlog.reason in (*NO_ROOM, Reason.QUEUE_FULL)
    if not (has_no_room and status.waiting_since and awaits_workers(gang)):
        return None
    if len(gang.seated) > 1 or status.replacements or status.reclaim or status.adopted:
        return None
    due_at = status.waiting_since + snapshot.settings.restart_hold_seconds
    # What one leader gives up may be all that the others lack.
    return None if due_at <= snapshot.now and _another_gives_up(snapshot, gang) else due_at


def _another_gives_up(snapshot: Snapshot, gang: GangInfo) -> bool:
    own = gang.key.namespace, gang.status.service
    stopping = ((k, s) for k, s in snapshot.active.items() if s.phase is Phase.STOPPING)
    is_stopping = any((key.namespace, status.service) == own for key, status in stopping)
    return is_stopping or bool(gang.external and gang.external.is_successor)


def restart(snapshot: Snapshot, gang: GangInfo) -> Restart:
    text = f"its workers found no place in {snapshot.settings.restart_hold_seconds} s"
    failure = RankFailure(Cause.BIND_FAILED, 0, text)
    return Restart([failure], scope.grace_seconds(snapshot, gang))
