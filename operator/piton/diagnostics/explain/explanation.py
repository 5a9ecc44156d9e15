"""Where a job stands, what each node says to it, and what would let it start."""

from collections import Counter
from collections.abc import Iterator

from piton.api import resources
from piton.api.base import Json, Time, Wire, key_of
from piton.api.gang import GangStatus, Phase, Seat
from piton.api.reasons import Reason
from piton.cluster.snapshot.reservations import holder_of
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.diagnostics.explain.change import Change
from piton.diagnostics.explain.edits import edits_that_get_in_line, edits_that_start
from piton.diagnostics.explain.job_simulator import JobSimulator
from piton.diagnostics.explain.suggestions import MOST_AHEAD, ahead_of, ways_to_start, would_start
from piton.diagnostics.visible_cluster import Answer, NoAnswerError, Subject, VisibleCluster
from piton.placement.initial_seats import next_trial
from piton.placement.needs import Lack
from piton.placement.shortfall import failures_by_node
from piton.queueing.admission import NO_ROOM
from piton.reconcile.gang import reconcile_gang
from piton.status import conditions
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import gang_of

UNSEEN, STARTING = "Unseen", "Starting"
_WARNINGS = (conditions.SPEC_ACCEPTED, conditions.HARDWARE_HEALTHY)


class Landing(Wire):
    rank: int
    node: str
    chips: tuple[int, ...]


class NodeVerdict(Wire):
    node: str
    pods: int
    """How many of the job's pods it has room for."""
    objection: str = ""
    """To one more. Completes "the node is ..."."""
    detail: str = ""


class JobState(Wire):
    job: str
    state: str
    """Pending, Waiting, Starting (bound, but a pod does not run), Unseen (by the operator), Placed
    (on paper), or else an AscendJob's last condition or another job's phase."""
    reason: str = ""
    message: str = ""
    waiting_since: Time | None = None


class Explanation(JobState, Answer):
    on_paper: bool = False
    notes: tuple[str, ...] = ()
    seats: tuple[Landing, ...] = ()
    """Where it is, or would land."""
    nodes: tuple[NodeVerdict, ...] = ()
    changes: tuple[Change, ...] | None = None
    """Each would let it start. Absent if none were looked for."""
    jobs_ahead_left_out: int | None = None
    """Too many to try. They may take the room that a change makes."""


class Waits(Answer):
    namespace: str | None = None
    """Absent for all."""
    jobs: tuple[JobState, ...]


def waits(visible: VisibleCluster, namespace: str) -> Waits:
    visible.insist_on(resources.ASCEND_JOB, namespace)
    waiting = (each for each in visible.subjects(namespace) if _waits(each))
    kinds = (resources.ASCEND_JOB, resources.GANG)
    unseen = visible.unseen(k for k in kinds if not (namespace and visible.sees_in(namespace, k)))
    return Waits(namespace=namespace or None, jobs=tuple(map(_state_of, waiting)), unseen=unseen)


def explain(visible: VisibleCluster, subject: Subject) -> Explanation:
    if not visible.sees(*resources.WATCHED):
        lacks = f"No node was asked and no change tried. {visible.hidden()}"
        unseen = (
            *([lacks] if _waits(subject) else ()),
            *visible.uncertainties(settings_matter=False),
        )
        return _as_told(subject).changed(unseen=unseen)
    return _worked_out(visible, JobSimulator(visible), subject)


def explain_simulated(visible: VisibleCluster, simulator: JobSimulator, job: Json) -> Explanation:
    if not visible.sees(*resources.WATCHED):
        raise NoAnswerError(
            f"to place a job on paper, the whole cluster must be seen. {visible.hidden()}"
        )
    replaces = visible.cache.jobs.get(key_of(job))
    with simulator.trying(job) as subject:
        told = _worked_out(visible, simulator, subject)
    notes = [f"Job {told.job} exists. This is as if it had been deleted first."] if replaces else []
    starts = {"state": "Placed", "reason": "", "message": ""} if told.seats else {}
    changes = {"on_paper": True, "waiting_since": None, "notes": (*notes, *told.notes)}
    return told.changed(**changes | starts)


def _waits(subject: Subject) -> bool:
    if subject.job and subject.job.finished:
        return False
    if not subject.gang:
        scheduled = (c for c in subject.job.status.conditions) if subject.job else ()
        return not any(c.type in (conditions.RUNNING, conditions.SUSPENDED) for c in scheduled)
    status = subject.gang.status
    has_no_pods = not subject.job and status.reason == Reason.WAITING_FOR_PODS
    if status.stall and not status.running_at:
        return True
    return not has_no_pods and bool(status.is_unplaced or status.backlog or status.replacing)


def _state_of(subject: Subject) -> JobState:
    status = subject.gang.status if subject.gang else GangStatus()
    said = status.backlog or status
    state, reason, message = str(status.phase), said.reason, said.message
    if job := subject.job:
        if not job.status.conditions:
            message = "Piton has not looked at it. If that lasts, run: piton doctor"
            return JobState(job=str(subject.key), state=UNSEEN, message=message)
        last = job.status.conditions[-1]
        scheduled = next((c for c in job.status.conditions if c.type == conditions.SCHEDULED), last)
        told = last if job.finished else scheduled
        is_unplaced = last.type == conditions.CREATED and scheduled.status != "True"
        state = Phase.WAITING if is_unplaced else last.type
        reason, message = (reason, message) if status.backlog else (told.reason, told.message)
    if (stall := status.stall) and not status.running_at:
        state, reason, message = STARTING, stall.reason, stall.message
    return JobState(
        job=str(subject.key),
        state=state,
        reason=reason,
        message=message,
        waiting_since=status.waiting_since,
    )


def _as_told(subject: Subject) -> Explanation:
    status = subject.gang.status if subject.gang else GangStatus()
    notes = [each.message for each in (*status.warnings, status.unhandled_fault) if each]
    listed = subject.job.status.conditions if subject.job else ()
    notes += [c.message for c in listed if c.type in _WARNINGS and c.status == "False"]
    fair_shares, seats = _state_of(subject), () if status.is_over else status.seats
    return Explanation(
        **dict(fair_shares),
        notes=tuple(each for each in dict.fromkeys(notes) if each not in fair_shares.message),
        seats=tuple(_landing(seat) for seat in seats if seat.pod_uid),
    )


def _landing(seat: Seat) -> Landing:
    return Landing(rank=seat.rank, node=seat.node, chips=seat.chips)


def _worked_out(visible: VisibleCluster, simulator: JobSimulator, subject: Subject) -> Explanation:
    told = _as_told(subject).changed(unseen=visible.unseen())
    if not _waits(subject) or not subject.gang:
        return told
    snapshot, status = Snapshot(visible.cache, visible.now), subject.gang.status
    gang = gang_of(visible.cache, subject.gang.meta.key, visible.now)
    nodes, ways, notes = list[NodeVerdict](), list[Change](), list(told.notes)
    contends = status.waiting_since or status.backlog or status.replacing
    if gang and gang.candidates and contends and not status.reclaim:
        nodes, told = list(_verdicts(snapshot, gang)), _refreshed(told, visible, gang)
        if would_start(snapshot, gang):
            notes.append("There is room for it now. If it does not start, run: piton doctor")
            return told.changed(nodes=tuple(nodes), notes=tuple(notes))
        ways = ways_to_start(snapshot, gang)
        if ways and (ahead := len(ahead_of(snapshot, gang))):
            notes.append(f"Room that comes free is first offered to {count(ahead, 'job')} ahead.")
            if ahead > MOST_AHEAD:
                told = told.changed(jobs_ahead_left_out=ahead)
    elif status.phase is not Phase.PENDING and told.reason != Reason.QUEUE_NOT_FOUND:
        return told
    if subject.job and not told.seats:
        fitting = sum(each.pods for each in nodes)
        ways += edits_that_start(visible.cache, simulator, subject.job, fitting)
        if not ways and (status.unplaceable or not status.waiting_since):
            ways += edits_that_get_in_line(visible.cache, simulator, subject.job)
    # Any other refusal names its own remedy.
    looked = ways or nodes or told.reason in NO_ROOM
    changes = tuple(ways) if looked else None
    return told.changed(nodes=tuple(nodes), changes=changes, notes=tuple(notes))


def _refreshed(told: Explanation, visible: VisibleCluster, gang: GangInfo) -> Explanation:
    """The operator rewords a wait only now and then, and the nodes are asked now."""
    if told.message != gang.status.message:
        return told
    fresh = reconcile_gang(
        Snapshot(visible.cache, visible.now), gang.changed(published_at=None)
    ).gang
    if not fresh or not fresh.waiting_since or fresh.reclaim or not fresh.is_unplaced:
        return told
    return told.changed(reason=fresh.reason, message=fresh.message)


def _verdicts(snapshot: Snapshot, gang: GangInfo) -> Iterator[NodeVerdict]:
    trial = next_trial(snapshot, gang)
    seated = Counter(seat.node for seat in trial.seats.values())
    failures = {} if trial.complete else failures_by_node(trial)
    for node in snapshot.cache.our_nodes():
        name, objection = node.name, failures.get(node.name)
        if seated[name]:
            yield NodeVerdict(node=name, pods=seated[name])
        elif objection:
            detail = objection.example.removeprefix(name).strip(": ")
            detail = _tenants(snapshot, name) if objection.lack is Lack.IDLE_CHIPS else detail
            yield NodeVerdict(node=name, pods=0, objection=objection.cause, detail=detail)
        elif not trial.complete:
            yield NodeVerdict(node=name, pods=0, objection="free, but not where the job needs it")


def _tenants(snapshot: Snapshot, node: str) -> str:
    pods = (pod for pod in snapshot.cache.pods.usage(node).pods if pod.requirements.units)
    return first_few(sorted({holder_of(snapshot.cache, pod) for pod in pods}))
