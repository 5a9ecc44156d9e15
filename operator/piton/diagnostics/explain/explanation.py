"""Explains a job: its state, why each node does or does not fit, and what would start it."""

from collections import Counter
from collections.abc import Iterator

from piton.api import resources
from piton.api.base import Json, Time, Wire, format_time, key_of
from piton.api.gang import GangStatus, Phase
from piton.api.reasons import Reason
from piton.api.times import format_duration
from piton.cluster.snapshot.capacity import FOR_A_SERVICE
from piton.cluster.snapshot.reservations import holder_of
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.explain.change import Change
from piton.diagnostics.explain.edits import edits_that_start, raised_capability
from piton.diagnostics.explain.idle import IdleChips, idle_chips
from piton.diagnostics.explain.job_simulator import JobSimulator
from piton.diagnostics.explain.suggestions import MAX_AHEAD, ahead_of, ways_to_start, would_start
from piton.diagnostics.visible_cluster import Answer, Subject, VisibleCluster
from piton.placement.idle_room import idle_room, never_fits
from piton.placement.initial_seats import next_trial
from piton.placement.needs import Lack
from piton.placement.shortfall import failures_by_node
from piton.preemption.latest_start import describe_start, latest_start
from piton.queueing.admission import NO_ROOM
from piton.reconcile.gang import reconcile_gang
from piton.status import conditions
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import gang_of

_WARNINGS = (conditions.SPEC_ACCEPTED, conditions.HARDWARE_HEALTHY, conditions.UP_TO_DATE)


class Landing(Wire):
    rank: int
    node: str
    chips: tuple[int, ...]


class NodeVerdict(Wire):
    node: str
    pods: int
    """How many of the job's pods it has room for."""
    objection: str = ""
    """Why it takes no pod. Completes "the node is ..."."""
    detail: str = ""


class JobState(Wire):
    job: str
    state: str
    """Pending, Waiting, Starting (bound, but a pod does not run), Unseen (by the operator), Placed
    (in a simulation), or else an AscendJob's last condition or an external workload's phase."""
    reason: str = ""
    message: str = ""
    waiting_since: Time | None = None


class Explanation(JobState, Answer):
    on_paper: bool = False
    """The job was simulated from a file."""
    latest_start: Time | None = None
    """Absent unless time limits give one. A note then says why."""
    notes: tuple[str, ...] = ()
    seats: tuple[Landing, ...] = ()
    """Where the job's pods are, or would be placed."""
    nodes: tuple[NodeVerdict, ...] = ()
    changes: tuple[Change, ...] | None = None
    """Any one of these would let the job start. Absent if none were looked for."""
    jobs_ahead_left_out: int | None = None
    """The number of jobs ahead, if too many to simulate. They may take the room that is made."""


class Waits(Answer):
    namespace: str | None = None
    """Absent for all namespaces."""
    idle: tuple[IdleChips, ...] | None = None
    """Only for all namespaces, and if the whole cluster can be seen."""
    jobs: tuple[JobState, ...]


def waiting_jobs(visible: VisibleCluster, namespace: str) -> Waits:
    visible.require(resources.ASCEND_JOB, namespace)
    waiting = (each for each in visible.subjects(namespace) if _is_waiting(each))
    kinds = (resources.ASCEND_JOB, resources.GANG)
    unseen = visible.unseen(k for k in kinds if not (namespace and visible.sees_in(namespace, k)))
    waits = Waits(namespace=namespace or None, jobs=tuple(map(_state_of, waiting)), unseen=unseen)
    if namespace:
        return waits
    if not visible.sees(*resources.WATCHED):
        note = f"Idle chips are not counted. {visible.missing_rights()}"
        return waits.changed(unseen=(*unseen, note))
    return waits.changed(idle=tuple(idle_chips(Snapshot(visible.cache, visible.now))))


def explain_job(visible: VisibleCluster, subject: Subject) -> Explanation:
    if visible.sees(*resources.WATCHED):
        return _analyse(JobSimulator(visible), subject)
    unseen = visible.uncertainties(settings_matter=False)
    if _is_waiting(subject):
        unseen = (f"No node was asked and no change tried. {visible.missing_rights()}", *unseen)
    return _from_status(subject).changed(unseen=unseen)


def explain_simulated(simulator: JobSimulator, job: Json) -> Explanation:
    visible = simulator.visible
    if not visible.sees(*resources.WATCHED):
        problem = "to place a job on paper, the whole cluster must be seen."
        raise NoAnswerError(f"{problem} {visible.missing_rights()}")
    replaces = visible.cache.jobs.get(key_of(job))
    with simulator.trying(job) as subject:
        answer = _analyse(simulator, subject).changed(on_paper=True, waiting_since=None)
    if replaces:
        note = f"Job {answer.job} exists. This is as if it had been deleted first."
        answer = answer.changed(notes=(note, *answer.notes))
    if (status := subject.status).reason == Reason.CHECKING_NODES:
        return answer.changed(state=Phase.WAITING, reason=status.reason, message=status.message)
    return answer.changed(state="Placed", reason="", message="") if answer.seats else answer


def _is_waiting(subject: Subject) -> bool:
    job, status = subject.job, subject.status
    if job and job.finished:
        return False
    if not subject.gang:
        listed = job.status.conditions if job else ()
        return not any(c.type in (conditions.RUNNING, conditions.SUSPENDED) for c in listed)
    if status.stall and not status.running_at:
        return True
    has_no_pods = not job and status.reason == Reason.WAITING_FOR_PODS
    return not has_no_pods and bool(status.is_unplaced or status.backlog or status.replacing)


def _state_of(subject: Subject) -> JobState:
    name, status = str(subject.key), subject.status
    source = status.backlog or status
    state, reason, message = str(status.phase), source.reason, source.message
    if job := subject.job:
        if not job.status.conditions:
            message = "Piton has not looked at it. If that lasts, run: piton doctor"
            return JobState(job=name, state="Unseen", message=message)
        last = job.status.conditions[-1]
        scheduled = next((c for c in job.status.conditions if c.type == conditions.SCHEDULED), last)
        is_unplaced = last.type == conditions.CREATED and scheduled.status != "True"
        state = Phase.WAITING if is_unplaced else last.type
        if not status.backlog:
            condition = last if job.finished else scheduled
            reason, message = condition.reason, condition.message
    if not (job and job.finished):
        if status.stall and not status.running_at:
            state, reason, message = "Starting", status.stall.reason, status.stall.message
        elif status.stalled_by and (
            cause := status.unhandled_fault or status.stall or subject.hang
        ):
            reason, message = cause.reason, cause.message
    return JobState(
        job=name, state=state, reason=reason, message=message, waiting_since=status.waiting_since
    )


def _from_status(subject: Subject) -> Explanation:
    """Repeat what the operator has written on the job and its Gang."""
    state, status = _state_of(subject), subject.status
    if subject.job and subject.job.finished:
        # A deadline ends a job without its Gang, which goes on saying what it last knew.
        status = GangStatus()
    notes = [each.message for each in (*status.warnings, status.unhandled_fault) if each]
    listed = subject.job.status.conditions if subject.job and not subject.job.finished else ()
    notes += [c.message for c in listed if c.type in _WARNINGS and c.status == "False"]
    if (held := status.held) and held.limit and not status.is_over:
        end = held.since and held.since + held.limit - held.seconds
        when = f", which it reaches at {format_time(end)}" if end else ""
        notes.append(f"Its time limit is {format_duration(held.limit)}{when}.")
    if is_checking := status.reason == Reason.CHECKING_NODES:
        notes.append("It holds these chips meanwhile. A node that fails is replaced.")
    seats = [] if status.is_over else [s for s in status.seats if s.pod_uid or is_checking]
    return Explanation(
        **dict(state),
        notes=tuple(each for each in dict.fromkeys(notes) if each not in state.message),
        seats=tuple(Landing(rank=seat.rank, node=seat.node, chips=seat.chips) for seat in seats),
    )


def _despite_room(message: str) -> str:
    if FOR_A_SERVICE in message:
        return "Only the operator sees what is held for an instance that has just gone."
    return "There is room for it now. If it does not start, run: piton doctor"


def _analyse(simulator: JobSimulator, subject: Subject) -> Explanation:
    """Add to a waiting job's status a verdict on each node, and the changes that would help."""
    visible, status = simulator.visible, subject.status
    answer = _from_status(subject).changed(unseen=visible.unseen())
    if subject.job and visible.cache.settings.is_check(
        subject.key.namespace, subject.job.meta.labels
    ):
        note = "It is a node check, which Piton made and will remove. See: piton nodes NODE"
        return answer.changed(notes=(*answer.notes, note))
    if not _is_waiting(subject) or not subject.gang or status.reason == Reason.CHECKING_NODES:
        return answer
    snapshot = Snapshot(visible.cache, visible.now)
    gang = gang_of(visible.cache, subject.gang.meta.key, visible.now)
    changes: list[Change] = []
    wants_room = status.waiting_since or status.backlog or status.replacing
    fitting = 0
    if gang and status.unplaceable and never_fits(visible.cache, gang):
        # It has only a few of its pods, and placing those would prove nothing.
        fitting = idle_room(visible.cache, gang).pods
    elif gang and gang.candidates and wants_room and not status.reclaim:
        nodes = tuple(_verdicts(snapshot, gang))
        answer = _with_fresh_reason(answer, visible, gang).changed(nodes=nodes)
        if would_start(snapshot, gang):
            return answer.changed(notes=(*answer.notes, _despite_room(status.message)))
        start = latest_start(snapshot, gang)
        note = describe_start(snapshot, gang, start)
        answer = answer.changed(latest_start=start.at, notes=(*answer.notes, note))
        changes = ways_to_start(snapshot, gang)
        if changes and not gang.status.earmarks and (ahead := len(ahead_of(snapshot, gang))):
            note = f"Room that comes free is first offered to {count(ahead, 'job')} ahead."
            left_out = ahead if ahead > MAX_AHEAD else None
            answer = answer.changed(notes=(*answer.notes, note), jobs_ahead_left_out=left_out)
    elif status.phase is not Phase.PENDING and answer.reason != Reason.QUEUE_NOT_FOUND:
        return answer
    if subject.job and not answer.seats:
        if status.phase is Phase.PENDING:
            changes += raised_capability(simulator, subject.job)
        pods_that_fit = fitting or sum(each.pods for each in answer.nodes)
        changes += edits_that_start(simulator, subject.job, pods_that_fit)
        # The job could never start as it is, and the cluster has no room for it today either.
        if not changes and (status.unplaceable or not status.waiting_since):
            changes += edits_that_start(simulator, subject.job, then_waits=True)
    # For any other reason, the operator's message already names the remedy.
    if changes or answer.nodes or answer.reason in NO_ROOM:
        return answer.changed(changes=tuple(changes))
    return answer


def _with_fresh_reason(answer: Explanation, visible: VisibleCluster, gang: GangInfo) -> Explanation:
    """The operator rewrites its reason only now and then, and it must match the node verdicts."""
    if answer.message != gang.status.message:
        return answer
    # A cycle would read the stored status, so this one changed gang is reconciled directly.
    snapshot = Snapshot(visible.cache, visible.now)
    fresh = reconcile_gang(snapshot, gang.changed(published_at=None)).gang
    if not fresh or not fresh.waiting_since or fresh.reclaim or not fresh.is_unplaced:
        return answer
    return answer.changed(reason=fresh.reason, message=fresh.message)


def _verdicts(snapshot: Snapshot, gang: GangInfo) -> Iterator[NodeVerdict]:
    trial = next_trial(snapshot, gang)
    seated = Counter(seat.node for seat in trial.seats.values())
    failures = {} if trial.complete else failures_by_node(trial)
    for node in snapshot.cache.our_nodes():
        name, failure = node.name, failures.get(node.name)
        if seated[name]:
            yield NodeVerdict(node=name, pods=seated[name])
        elif failure:
            detail = failure.example.removeprefix(name).strip(": ")
            detail = _jobs_on(snapshot, name) if failure.lack is Lack.IDLE_CHIPS else detail
            yield NodeVerdict(node=name, pods=0, objection=failure.cause, detail=detail)
        elif not trial.complete:
            yield NodeVerdict(node=name, pods=0, objection="free, but not where the job needs it")


def _jobs_on(snapshot: Snapshot, node: str) -> str:
    pods = (pod for pod in snapshot.cache.pods.usage(node).pods if pod.requirements.units)
    return first_few(sorted({holder_of(snapshot.cache, pod) for pod in pods}))
