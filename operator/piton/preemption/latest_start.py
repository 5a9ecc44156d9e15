"""The latest time at which a waiting gang starts. It is worked out when asked, and never stored."""

import math
from typing import NamedTuple

from piton.api.base import format_time
from piton.cluster.objects.pod import HUNG_SECONDS
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Snapshot
from piton.preemption.draining import sure_room
from piton.queueing.admission import NO_ROOM
from piton.queueing.guarantees import guarantees_of
from piton.workloads.gang_info import GangInfo


class LatestStart(NamedTuple):
    at: float | None
    why_not: str = ""
    """Without a time. Completes "It has no latest start, as ..."."""


def latest_start(snapshot: Snapshot, gang: GangInfo) -> LatestStart:
    """Only earmarks keep later jobs from overtaking, so only a gang that has them has one."""
    status = gang.status
    if status.reclaim:
        return LatestStart(None, "it starts once the jobs that make room for it have stopped")
    if status.unplaceable or status.outlasted or status.wait_reason not in NO_ROOM:
        return LatestStart(None, "it does not only wait for other jobs to end")
    if not status.earmarks:
        holders = (key for key, each in snapshot.active.items() if each.earmarks)
        if holder := min(holders, default=None):
            return LatestStart(None, f"job {job_name(snapshot.cache, holder)} goes first")
        return LatestStart(None, "no nodes are earmarked for it yet, so others may overtake it")
    if not status.clear_at:
        return LatestStart(None, "it needs chips of jobs that have no time limit")
    if queue := _limiting_queue(snapshot, gang):
        return LatestStart(None, f"a limit or guarantee of Queue {queue} may hold it back")
    if (at := _with_margin(status.clear_at)) < snapshot.now:
        return LatestStart(None, "pods on its nodes are overdue")
    return LatestStart(at)


def describe_start(snapshot: Snapshot, gang: GangInfo, start: LatestStart) -> str:
    """Costs a search for seats if the gang has no earmarks."""
    if start.at:
        when = format_time(start.at)
        return (
            f"It starts by {when}, unless a fault, a better priority or a raised limit delays it."
        )
    text, status = f"It has no latest start, as {start.why_not}.", gang.status
    is_in_line = status.wait_reason in NO_ROOM and not (status.earmarks or status.reclaim)
    room = sure_room(snapshot, gang, {}) if is_in_line else None
    if room and (at := _with_margin(room.at)) > snapshot.now:
        text += f" Time limits make room for it by {format_time(at)}, if no other job takes that."
    return text


def _with_margin(clear_at: float) -> float:
    """Pods take a moment to go after their grace period."""
    return math.ceil((clear_at + HUNG_SECONDS) / 60) * 60


def _limiting_queue(snapshot: Snapshot, gang: GangInfo) -> str | None:
    """Jobs that start on other nodes meanwhile could use up what such a Queue allows."""
    chain = snapshot.cache.queues.chain(gang.group.queue)
    for queue in chain:
        rules = queue.rules
        caps = rules.max_processes, rules.max_instances, rules.max_allotment, rules.borrowing_limit
        if queue.spec.capability or any(each is not None for each in caps):
            return queue.name
    guaranteed = snapshot.once(guarantees_of, gang.terms.resource)
    return min(guaranteed.keys() - {queue.name for queue in chain}, default=None)
