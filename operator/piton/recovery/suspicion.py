"""Which nodes a crash or hang points to. A point can make a node a suspect, and nothing worse."""

from piton.api.causes import CAUSES, Cause
from piton.api.gang import Incident, Remedy, Seat
from piton.api.node_record import Suspicion
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery.failures import has_restarted
from piton.workloads.gang_info import GangInfo

# `finishedAt` is by each node's own clock, and in whole seconds.
_CLEAR_LEAD_SECONDS = 2
_MOST_SHARERS, _POINTS_A_DAY, _KEPT = 4, 4, 8
_DAY_SECONDS = 24 * 3600


def crashed_members(gang: GangInfo) -> list[tuple[Seat, Pod]]:
    """The earliest first."""
    crashed = (
        (seat, pod)
        for seat, pod in gang.seated
        if pod and (pod.failed_at or (has_restarted(seat, pod) and pod.last_exit.exit_code))
    )
    return sorted(crashed, key=lambda each: (each[1].last_exit.finished_at or 0, each[0].rank))


def failed_first(crashed: list[tuple[Seat, Pod]]) -> Seat | None:
    times = [pod.last_exit.finished_at for _, pod in crashed[:2]]
    has_lead = len(times) == 2 and times[0] and times[0] + _CLEAR_LEAD_SECONDS <= (times[1] or 0)
    return crashed[0][0] if has_lead or len(crashed) == 1 else None


def busy_nodes(snapshot: Snapshot, gang: GangInfo) -> tuple[list[str], int]:
    """The nodes where a chip of the job lacks the hang code, and how many of its chips have it."""
    busy, idle = set[str](), 0
    for seat in (seat for seat, _ in gang.seated if seat.chips and not seat.succeeded):
        node = snapshot.cache.nodes.named(seat.node)
        coded = snapshot.health(node).idle_chips.intersection(seat.chips) if node else frozenset()
        idle += len(coded)
        if len(coded) < len(seat.chips):
            busy.add(seat.node)
    return sorted(busy), idle


def with_point(snapshot: Snapshot, was: GangInfo, gang: GangInfo) -> GangInfo:
    """Note any new incident that a node may be behind. `was` is the gang before that incident."""
    status, incident = gang.status, gang.status.incident_since(was.status)
    if not incident or not _may_be_a_nodes_fault(was, incident):
        return gang
    gang = gang.changed(incidents=(*status.incidents[:-1], incident.changed(unexplained=True)))
    every = sorted({seat.node for seat, _ in was.seated})
    if len(every) < 2 or status.follows_rank or not snapshot.settings.suspect_points:
        return gang
    first = None if incident.cause is Cause.HUNG else failed_first(crashed_members(was))
    last = next((each for each in reversed(status.suspicions) if each.rank is not None), None)
    if first and last and last.rank == first.rank and last.nodes != (first.node,):
        return gang.changed(follows_rank=True)
    busy = busy_nodes(snapshot, was)[0] if incident.cause is Cause.HUNG else []
    nodes = [first.node] if first else busy or every
    today = [each for each in status.suspicions if each.time > snapshot.now - _DAY_SECONDS]
    if len(nodes) > _MOST_SHARERS or len(today) >= _POINTS_A_DAY:
        return gang
    point = Suspicion(
        incident=incident.number,
        attempt=incident.attempt,
        cause=incident.cause,
        time=snapshot.now,
        nodes=tuple(nodes),
        rank=first.rank if first else None,
    )
    return gang.changed(suspicions=(*status.suspicions, point)[-_KEPT:])


def _may_be_a_nodes_fault(gang: GangInfo, incident: Incident) -> bool:
    if not CAUSES[incident.cause].is_crash or incident.action is Remedy.IN_PLACE:
        return False
    # A job that is left on a reported fault crashes with no mystery about it.
    fault = gang.status.unhandled_fault
    if gang.group.is_check or (fault and fault.reason in CAUSES):
        return False
    crashed = [pod for _, pod in crashed_members(gang)]
    return incident.cause is Cause.HUNG or (bool(crashed) and not any(map(_is_own_doing, crashed)))


def _is_own_doing(pod: Pod) -> bool:
    ending = pod.last_exit
    never_ran = ending.exit_reason in ("StartError", "ContainerCannotRun")
    is_past_own_limit = ending.exit_reason == "OOMKilled" or bool(ending.reason)
    return never_ran or is_past_own_limit or ending.container != pod.main_container
