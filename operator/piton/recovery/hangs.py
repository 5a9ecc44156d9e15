"""What a gang does about a hang that the progress monitor has found: warn, or restart."""

from piton.api import names
from piton.api.causes import Cause
from piton.api.gang import Notice, Phase
from piton.api.progress import OnHang, Progress, Signal
from piton.api.reasons import Reason
from piton.cluster.objects.progress_report import ProgressReport, run_of
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery import budgets, scope
from piton.recovery.failures import RankFailure
from piton.recovery.responses import Restart
from piton.workloads.gang_info import GangInfo

# The job may have woken up since an older sweep.
_SWEEP_COUNTS_SECONDS = 30


def is_at_work(gang: GangInfo) -> bool:
    """Whether the gang's pods have all started, and no recovery is under way."""
    status = gang.status
    return status.phase is Phase.RUNNING and bool(status.running_at) and not status.open_incident


def why_not_restarted(gang: GangInfo, now: float) -> str:
    """Empty if the job asks to be restarted for a hang, and may be. It is never failed for one."""
    options = gang.options
    if options.hang.on_hang is not OnHang.RESTART:
        return f"Set {names.ON_HANG}: restart to restart it, or raise {names.HANG_SECONDS}."
    if not (options.evicts and options.retry_times):
        needed = f"{names.FAULT_SCHEDULING} (grace or force) and {names.FAULT_RETRY_TIMES}"
        return f"It is left running, as a restart needs labels {needed}."
    failures = [_failure(gang, "it hangs", now)]
    is_spent = scope.over_limit(gang, failures) or budgets.over_threshold(gang, failures, now)
    if is_spent or gang.status.software_restarts >= options.retry_times:
        return "It is left running, as it has no retry left."
    return ""


def restart_for_hang(snapshot: Snapshot, gang: GangInfo) -> Restart | None:
    report, now = report_on(snapshot, gang), snapshot.now
    if not (report and (hang := report.progress.hang)) or hang.doubt or gang.status.switch:
        return None
    if now - (report.swept_at or 0) > _SWEEP_COUNTS_SECONDS or why_not_restarted(gang, now):
        return None
    # As after a lost node, the processes have nothing left to save.
    grace = scope.grace_seconds(snapshot, gang, node_lost=True)
    return Restart([_failure(gang, hang.message.rstrip("."), hang.since)], grace, counted=True)


def report_on(snapshot: Snapshot, gang: GangInfo) -> ProgressReport | None:
    report = snapshot.cache.progress.get(gang.key)
    return report if report and report.run == run_of(gang.status) and is_at_work(gang) else None


def progress_of(snapshot: Snapshot, gang: GangInfo) -> Progress | None:
    """What the Gang is to store. It stands until a new leader's monitor has a report."""
    stored, attempt = gang.status.progress, gang.status.attempt
    if gang.options.hang.on_hang is not OnHang.IGNORE and is_at_work(gang):
        report = report_on(snapshot, gang)
        progress = report.progress if report else stored
    else:
        progress = stored and Progress(attempt=attempt).changed(
            longest_silence_seconds=stored.longest_silence_seconds
        )
    return None if progress == Progress(attempt=attempt) else progress


def warning(gang: GangInfo, now: float) -> Notice | None:
    progress = gang.status.progress
    if progress and (hang := progress.hang):
        advice = hang.doubt or why_not_restarted(gang, now)
        return Notice(reason=Cause.HUNG, message=f"{hang.message} {advice}".rstrip())
    if progress and progress.unwatched:
        return Notice(reason=Reason.NO_PROGRESS_SIGNAL, message=progress.unwatched)
    return None


def describe_armed(progress: Progress) -> str:
    by = {Signal.TEXT: "progress text", Signal.HEARTBEAT: "heartbeat", Signal.OUTPUT: "log output"}
    return f"A hang would show in its {' and its '.join(by[each] for each in progress.armed)}."


def _failure(gang: GangInfo, text: str, since: float) -> RankFailure:
    """A hang has no rank of its own. Its role budget is the last rank's, a worker as a rule."""
    rank = max((seat.rank for seat, _ in gang.seated if seat.chips), default=0)
    return RankFailure(Cause.HUNG, rank, text, since=since)
