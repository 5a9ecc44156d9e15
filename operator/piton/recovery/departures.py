"""A guest's pods leave for their controller's own reasons, which must not restart the others."""

from collections.abc import Container, Iterable, Iterator

from piton.api.gang import Cause, Phase, Remedy, Seat
from piton.api.reasons import Reason
from piton.cluster.actions import earliest
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger
from piton.queueing.turns import out_of_line
from piton.recovery import incidents
from piton.recovery.failures import pod_trouble
from piton.recovery.holds import as_hold
from piton.workloads.external.ranks import is_present
from piton.workloads.external.volcano_jobs import is_doomed
from piton.workloads.gang_info import Roster
from piton.workloads.transition import Step

# How long a controller gets to make a pod's successor before the seat goes to others.
_SUCCESSOR_SECONDS = 30


def release_leavers(ledger: Ledger, roster: Roster) -> Step:
    """Free the seats of those that leave in peace. The rest are troubles, as in any job."""
    if not (guest := roster.guest):
        return Step(roster)
    absent = [(s, pod) for s, pod in roster.seated if not _stays(s, pod, flexible=guest.flexible)]
    crashed = {s.rank for s, pod in absent if _has_crashed(s, pod) and roster.options.reschedules}
    leaving = {seat.rank for seat, _ in absent} - crashed
    # Volcano's controller may answer our replacement of one pod by deleting all the others.
    is_its_answer = roster.status.replacing and all(p and is_doomed(p) for _, p in absent)
    if is_its_answer or not _breaks_the_gang(roster, len(roster.seated) - len(leaving)):
        roster = vacate(ledger, _without_rejected(ledger, roster), leaving)
    roster, wake_at = _expire_holds(ledger, roster)
    status = roster.status
    if roster.seated or status.replacing or roster.retiring:
        return Step(roster, wake_at)
    return Step(_starting_over(ledger, roster))


def vacate(ledger: Ledger, roster: Roster, ranks: Container[int]) -> Roster:
    """Each seat is kept a little while for the pod's successor."""
    leaving = [(seat, pod) for seat, pod in roster.seated if seat.rank in ranks]
    if not leaving:
        return roster
    deadlines = (pod.meta.deletion_timestamp or 0 for _, pod in leaving if pod)
    seats = (as_hold(roster, s) if s.rank in ranks else s for s in roster.status.seats)
    vacated = roster.changed(seats=tuple(seats), vacated_at=max([ledger.now, *deadlines]))
    return vacated.without_pods({seat.pod_uid for seat, _ in leaving})


def _without_rejected(ledger: Ledger, roster: Roster) -> Roster:
    """Its controller replaces a refused pod at once. That one waits, and tries another node."""
    troubles = filter(None, (pod_trouble(*member) for member in roster.seated))
    if not (refused := [each for each in troubles if each.cause is Cause.POD_REJECTED]):
        return roster
    status, ranks = roster.status, {each.rank for each in refused}
    if not status.replacing:
        roster = incidents.opened(
            roster, refused, Remedy.RESTART_PODS, ledger.now, checkpoint=False
        )
        # The other pods are not waiting for it.
        closed = incidents.over_at_once(roster.status.incidents)
        roster = roster.changed(incidents=closed, false_starts=status.false_starts + 1)
    seats = tuple(seat for seat in status.seats if seat.rank not in ranks)
    return roster.changed(seats=seats).without_pods({pod.uid for pod in roster.members(ranks)})


def successor_due_at(roster: Roster) -> float | None:
    vacated_at = roster.status.vacated_at
    return None if vacated_at is None else vacated_at + _SUCCESSOR_SECONDS


def untaken(ledger: Ledger, seats: Iterable[Seat]) -> Iterator[Seat]:
    """All but the holds that another revision's pod has moved into."""
    for seat in seats:
        pods = () if seat.pod_uid else ledger.view.pods.on_node(seat.node)
        if not any(pod.is_live and pod.chips.intersection(seat.chips) for pod in pods):
            yield seat


def reopen(ledger: Ledger, roster: Roster) -> Step:
    """Whether a guest's job has ended is for its controller to say, and it has made new pods."""
    if not roster.guest or not (roster.guest.unranked or roster.candidates):
        return Step(roster)
    ended = {seat.pod_uid for seat in roster.status.seats}
    return Step(_starting_over(ledger, roster.changed(seats=()).without_pods(ended)))


def _starting_over(ledger: Ledger, roster: Roster) -> Roster:
    fresh = out_of_line(roster).changed(
        attempt=roster.status.attempt + 1,
        replacements=0,
        running_at=None,
        backlog=None,
        spares=(),
        unhandled_fault=None,
    )
    return fresh.entering(Phase.WAITING, ledger.now, Reason.WAITING_FOR_PODS, "")


def _stays(seat: Seat, pod: Pod | None, *, flexible: bool) -> bool:
    return bool((seat.succeeded and not flexible) or (pod and is_present(pod, flexible=flexible)))


def _has_crashed(seat: Seat, pod: Pod | None) -> bool:
    trouble = pod_trouble(seat, pod)
    return trouble is not None and trouble.cause is Cause.POD_FAILED


def _breaks_the_gang(roster: Roster, staying: int) -> bool:
    """The others would hang without the lost pod, so they are stopped too if the job allows it."""
    if staying >= roster.minimum or staying == len(roster.seated) or not staying:
        return False
    if roster.status.phase is Phase.BINDING:
        return bool(roster.to_bind)
    winding_up = any(seat.succeeded for seat in roster.status.seats)
    fixed = roster.guest is not None and not roster.guest.flexible
    return fixed and roster.options.evicts and not winding_up


def _expire_holds(ledger: Ledger, roster: Roster) -> tuple[Roster, float | None]:
    status, now = roster.status, ledger.now
    is_full = len(roster.seated) >= roster.terms.replicas
    replacing, given_up_at = status.replacing, None
    if replacing and roster.guest and roster.guest.flexible and not roster.retiring:
        # It may have been scaled down since, and no pod is coming.
        stopped_at = status.incidents[-1].stopped_at or now
        given_up_at = stopped_at + ledger.view.settings.restart_hold_seconds
        seated = {seat.rank for seat, _ in roster.seated}
        if is_full or given_up_at <= now:
            replacing, given_up_at = tuple(rank for rank in replacing if rank in seated), None
    due_at = successor_due_at(roster) or now
    expected = now < due_at and (not is_full or bool(roster.guest and roster.guest.has_successor))
    kept = (s for s in status.seats if s.pod_uid or s.rank in replacing or expected)
    seats = tuple(untaken(ledger, kept) if status.vacated_at else kept)
    waits = expected and any(not seat.pod_uid for seat in seats)
    roster = roster.changed(
        seats=seats, replacing=replacing, vacated_at=status.vacated_at if waits else None
    )
    return roster, earliest(given_up_at, due_at if waits else None)
