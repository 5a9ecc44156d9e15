"""Lets an external workload's controller remove pods without that restarting the other pods."""

from collections.abc import Container, Iterable, Iterator

from piton.api.causes import CAUSES, Cause
from piton.api.gang import SUCCESSOR_SECONDS, Phase, Remedy, Seat
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.turns import leave_queue
from piton.recovery import incidents
from piton.recovery.failures import pod_failure
from piton.recovery.holds import as_hold, has_room_for
from piton.workloads.external.ranks import is_present
from piton.workloads.external.volcano_jobs import is_doomed
from piton.workloads.gang_info import GangInfo
from piton.workloads.transition import Transition


def release_departing_pods(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Free the seats of pods that leave in the normal way. The rest fail, as in any job."""
    if not (external := gang.external):
        return Transition(gang)
    absent = [(s, pod) for s, pod in gang.seated if not _stays(s, pod, flexible=external.flexible)]
    crashed = {s.rank for s, pod in absent if _has_crashed(s, pod) and gang.options.reschedules}
    leaving = {seat.rank for seat, _ in absent} - crashed
    # Volcano's controller may answer our replacement of one pod by deleting all the others.
    by_volcano = gang.status.replacing and all(pod and is_doomed(pod) for _, pod in absent)
    if by_volcano or not _breaks_the_gang(gang, len(gang.seated) - len(leaving)):
        gang = vacate(snapshot, _without_rejected(snapshot, gang), leaving)
    gang, wake_at = _expire_holds(snapshot, gang)
    if gang.seated or gang.status.replacing or gang.retiring:
        return Transition(gang, wake_at)
    return Transition(_starting_over(snapshot, gang))


def vacate(snapshot: Snapshot, gang: GangInfo, ranks: Container[int]) -> GangInfo:
    """Let these ranks' pods go, and hold each seat a little while for the pod's successor."""
    leaving = [(seat, pod) for seat, pod in gang.seated if seat.rank in ranks]
    if not leaving:
        return gang
    deadlines = (pod.meta.deletion_timestamp or 0 for _, pod in leaving if pod)
    seats = (as_hold(gang, s) if s.rank in ranks else s for s in gang.status.seats)
    vacated = gang.changed(seats=tuple(seats), vacated_at=max([snapshot.now, *deadlines]))
    return vacated.without_pods({seat.pod_uid for seat, _ in leaving})


def _without_rejected(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    """The controller replaces a refused pod at once. The new pod waits, and tries another node."""
    failures = filter(None, (pod_failure(*member) for member in gang.seated))
    if not (refused := [each for each in failures if each.cause is Cause.POD_REJECTED]):
        return gang
    status, ranks = gang.status, {each.rank for each in refused}
    if not status.replacing:
        gang = incidents.opened(gang, refused, Remedy.RESTART_PODS, snapshot.now)
        # The other pods do not wait for the new one, so no time is lost.
        closed = incidents.closed_at_once(gang.status.incidents)
        gang = gang.changed(incidents=closed, false_starts=status.false_starts + 1)
    seats = tuple(seat for seat in status.seats if seat.rank not in ranks)
    return gang.changed(seats=seats).without_pods({pod.uid for pod in gang.members(ranks)})


def awaits_workers(gang: GangInfo) -> bool:
    """Whether a leader has its seat and lacks workers, which may come only once it is Ready."""
    instance = gang.external.instance if gang.external else None
    is_led = instance and instance.has_leader and any(p.is_live for p in gang.members({0}))
    return bool(is_led) and len(gang.seated) < gang.terms.replicas


def successor_due_at(gang: GangInfo) -> float | None:
    vacated_at = gang.status.vacated_at
    return None if vacated_at is None else vacated_at + SUCCESSOR_SECONDS


def untaken(snapshot: Snapshot, gang: GangInfo, seats: Iterable[Seat]) -> Iterator[Seat]:
    """The seats, without the holds that another revision's pod has moved into."""
    for seat in seats:
        pods = () if seat.pod_uid else snapshot.cache.pods.on_node(seat.node)
        is_in_use = any(pod.is_live and pod.chips.intersection(seat.chips) for pod in pods)
        if not is_in_use or has_room_for(snapshot, gang, seat):
            yield seat


def reopen(snapshot: Snapshot, gang: GangInfo) -> Transition:
    """Start an ended external workload again if its controller, which decides, makes new pods."""
    if not gang.external or not (gang.external.unranked or gang.candidates):
        return Transition(gang)
    ended = {seat.pod_uid for seat in gang.status.seats}
    return Transition(_starting_over(snapshot, gang.changed(seats=()).without_pods(ended)))


def _starting_over(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    fresh = leave_queue(gang).changed(
        attempt=gang.status.attempt + 1,
        replacements=0,
        running_at=None,
        backlog=None,
        spares=(),
        unhandled_fault=None,
    )
    return fresh.entering(Phase.WAITING, snapshot.now, Reason.WAITING_FOR_PODS, "")


def _stays(seat: Seat, pod: Pod | None, *, flexible: bool) -> bool:
    return bool((seat.succeeded and not flexible) or (pod and is_present(pod, flexible=flexible)))


def _has_crashed(seat: Seat, pod: Pod | None) -> bool:
    failure = pod_failure(seat, pod)
    return failure is not None and CAUSES[failure.cause].is_crash


def _breaks_the_gang(gang: GangInfo, staying: int) -> bool:
    """The others would hang without the lost pod, so they are stopped too if the job allows it."""
    if staying >= gang.minimum or staying == len(gang.seated) or not staying:
        return False
    if gang.status.phase is Phase.BINDING:
        return bool(gang.to_bind)
    winding_up = any(seat.succeeded for seat in gang.status.seats)
    fixed = gang.external is not None and not gang.external.flexible
    return fixed and gang.options.evicts and not winding_up


def _expire_holds(snapshot: Snapshot, gang: GangInfo) -> tuple[GangInfo, float | None]:
    status, now = gang.status, snapshot.now
    is_full = len(gang.seated) >= gang.terms.replicas
    replacing, given_up_at = status.replacing, None
    if replacing and gang.external and gang.external.flexible and not gang.retiring:
        # The workload may have been scaled down since, and then no replacement is coming.
        stopped_at = status.incidents[-1].stopped_at or now
        given_up_at = stopped_at + snapshot.settings.restart_hold_seconds
        seated = {seat.rank for seat, _ in gang.seated}
        if is_full or given_up_at <= now:
            replacing, given_up_at = tuple(rank for rank in replacing if rank in seated), None
    due_at = successor_due_at(gang) or now
    expected = now < due_at and (not is_full or bool(gang.external and gang.external.has_successor))
    is_kept = expected or awaits_workers(gang)
    kept = (s for s in status.seats if s.pod_uid or s.rank in replacing or is_kept)
    seats = tuple(untaken(snapshot, gang, kept) if status.vacated_at else kept)
    waits = expected and any(not seat.pod_uid for seat in seats)
    vacated_at = status.vacated_at if waits else None
    gang = gang.changed(seats=seats, replacing=replacing, vacated_at=vacated_at)
    return gang, earliest(given_up_at, due_at if waits else None)
