"""What is kept of a crash or a hang before its pods go."""

from collections.abc import Mapping, Sequence

from piton.api.base import format_time
from piton.api.causes import CAUSES, Cause
from piton.api.evidence import PODS_KEPT, Evidence, PodEvidence, evidence_key, termination_text
from piton.api.gang import GangStatus, Remedy, Seat
from piton.api.logs import LogRead
from piton.api.text import plain
from piton.cluster.actions import KeepEvidence
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import hangs, suspicion
from piton.workloads.external.gangs import gang_owner
from piton.workloads.gang_info import GangInfo

# How long the restart may wait for its evidence.
_CRASH_SECONDS, _HANG_SECONDS = 2, 10
_Member = tuple[Seat, Pod]


def evidence_of(snapshot: Snapshot, was: GangInfo, status: GangStatus) -> KeepEvidence | None:
    """For a new crash or hang. `was` is the gang before it, and `status` what is to be stored."""
    if not (evidence := _news(was.status, status, snapshot.now)):
        return None
    is_hang, report = evidence.cause is Cause.HUNG, hangs.report_on(snapshot, was)
    crashed = [] if is_hang else suspicion.crashed_members(was)
    suspects = _on_busy_nodes(snapshot, was) if is_hang else crashed
    members = _most_telling_first(was, suspects)
    first, told = suspicion.failed_first(crashed), members[:PODS_KEPT]
    evidence = evidence.changed(
        failed_first=first.rank if first else None,
        pods=tuple(_facts(seat, pod, has_crashed=(seat, pod) in crashed) for seat, pod in told),
    )
    logs = {seat.rank: _log_of(pod, has_crashed=(seat, pod) in crashed) for seat, pod in told}
    owner = was.external.owner if was.external else gang_owner(was.group)
    return KeepEvidence(
        evidence_key(was.job),
        owner.changed(controller=False, block_owner_deletion=False),
        evidence,
        _table(snapshot, members, report.last_lines if report and is_hang else {}),
        logs if snapshot.settings.read_pod_logs else {},
        _HANG_SECONDS if is_hang else _CRASH_SECONDS,
    )


def _news(before: GangStatus, status: GangStatus, now: float) -> Evidence | None:
    if incident := status.incident_since(before):
        if not CAUSES[incident.cause].is_crash or incident.action is Remedy.IN_PLACE:
            return None
        facts = incident.model_dump(include={"cause", "attempt", "message"})
        return Evidence(incident=incident.number, time=now, **facts)
    old, new = (each.progress.hang if each.progress else None for each in (before, status))
    if new and not old:
        return Evidence(cause=Cause.HUNG, attempt=status.attempt, time=now, message=new.message)
    return None


def _on_busy_nodes(snapshot: Snapshot, gang: GangInfo) -> list[_Member]:
    busy, idle_chips = suspicion.busy_nodes(snapshot, gang)
    nodes = set(busy if idle_chips else ())
    return [(seat, pod) for seat, pod in gang.seated if pod and seat.node in nodes]


def _most_telling_first(gang: GangInfo, suspects: Sequence[_Member]) -> list[_Member]:
    """Frameworks print on the first rank or the last, so those two are always among the few."""
    every = [(seat, pod) for seat, pod in gang.seated if pod and pod.node]
    every.sort(key=lambda each: each[0].rank)
    ordered = (*suspects[: PODS_KEPT - 2], *every[:1], *every[-1:], *suspects, *every)
    return list({pod.uid: (seat, pod) for seat, pod in ordered}.values())


def _facts(seat: Seat, pod: Pod, *, has_crashed: bool) -> PodEvidence:
    ending = pod.last_exit if has_crashed else pod.ending
    return PodEvidence(
        rank=seat.rank,
        pod=pod.name,
        node=seat.node,
        container=ending.container or pod.main_container,
        exit_code=ending.exit_code,
        exit_reason=ending.reason or ending.exit_reason or None,
        finished_at=ending.finished_at,
        termination_message=termination_text(ending.termination_message),
    )


def _log_of(pod: Pod, *, has_crashed: bool) -> LogRead:
    container = (has_crashed and pod.last_exit.container) or pod.main_container
    previous = has_crashed and not pod.outcome
    return LogRead(pod.meta.key, container, previous=previous, takes_unfinished_line=True)


def _table(snapshot: Snapshot, members: Sequence[_Member], last_lines: Mapping[str, str]) -> str:
    rows = ["rank\tnode\tlast line or exit\texit code\tchip codes"]
    for seat, pod in members:
        ending, (report, _) = pod.ending, snapshot.cache.reports_of(seat.node)
        ended = format_time(ending.finished_at) if ending.finished_at else "-"
        faults = (
            (each for each in report.devices.faults if each.chip in seat.chips) if report else ()
        )
        codes = ",".join(sorted({code for each in faults for code in each.code.split(",")}))
        code = "-" if ending.exit_code is None else f"{ending.exit_code} {ending.exit_reason}"
        cells = (str(seat.rank), seat.node, last_lines.get(pod.uid, ended), code, codes or "-")
        rows.append("\t".join(plain(cell.strip()) for cell in cells))
    return "\n".join(rows) + "\n"
