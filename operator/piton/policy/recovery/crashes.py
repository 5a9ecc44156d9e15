"""What a gang does when a process has failed and no hardware fault is known."""

import math
from collections.abc import Sequence
from dataclasses import replace

from piton.api import names
from piton.api.gang import Notice, Remedy
from piton.api.reasons import Reason
from piton.model.ledger import Ledger
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.policy.recovery import scope
from piton.policy.recovery.incidents import RANKS_KEPT
from piton.policy.recovery.responses import Fail, Response, Stay, told
from piton.policy.recovery.trouble import Trouble

_LOWEST_SIGNAL_EXIT = 128


def after_crash(
    ledger: Ledger,
    roster: Roster,
    crashes: Sequence[Trouble],
    faults: Sequence[Trouble],
    node_verdict_at: float | None,
) -> Response:
    """`node_verdict_at` is when a silent node of the gang will count as lost."""
    options, settle_seconds = roster.options, ledger.view.settings.fault_settle_seconds
    pods = {seat.rank: pod for seat, pod in roster.seated if pod}
    crashes = sorted(crashes, key=lambda each: (pods[each.rank].failed_at, each.rank))
    first = pods[crashes[0].rank]
    restart = scope.restart(ledger, roster, crashes)
    if _is_aftermath(roster, first, settle_seconds):
        return replace(restart, counted=False, continues=True)
    if options.reschedules:
        # A process often dies before its chip's fault, or its peer's node, is reported.
        decide_at = node_verdict_at or (first.failed_at or 0) + settle_seconds
        if ledger.now < decide_at:
            message = f"{told(crashes[:1])}. Waiting {settle_seconds} s for a fault to explain it."
            notice = (
                None
                if node_verdict_at
                else Notice(reason=Reason.CRASH_UNEXPLAINED, message=message)
            )
            return Stay(notice, decide_at if decide_at < math.inf else None)
    has_budget = options.reschedules and options.retry_times > 0
    if has_budget and roster.status.software_restarts < options.retry_times:
        return scope.within_limit(roster, restart)
    if not has_budget and _retryable_exit(roster, first):
        return scope.within_limit(roster, restart)
    return Fail(
        Notice(reason=Reason.JOB_FAILED, message=_obituary(roster, crashes, faults)), crashes
    )


def _is_aftermath(roster: Roster, pod: Pod, settle_seconds: float) -> bool:
    """A survivor that dies while a peer is being replaced has died of that."""
    last = roster.status.last_incident
    if (
        not last
        or last.action in (Remedy.RESTART_JOB, Remedy.IN_PLACE)
        or last.attempt != roster.status.attempt
    ):
        return False
    survivor = pod.rank not in last.ranks and len(last.ranks) < RANKS_KEPT
    return survivor and (pod.failed_at or 0) < (last.running_at or math.inf) + settle_seconds


def _retryable_exit(roster: Roster, pod: Pod) -> bool:
    code = pod.ending.exit_code
    killed = code is None or code >= _LOWEST_SIGNAL_EXIT
    return killed and pod.role in roster.terms.exit_code_roles


def _obituary(roster: Roster, crashes: Sequence[Trouble], faults: Sequence[Trouble]) -> str:
    options, mode, retries = roster.options, names.FAULT_SCHEDULING, names.FAULT_RETRY_TIMES
    if faults:
        advice = f"{told(faults)}. Label {mode} would have moved the job."
    elif options.reschedules and options.retry_times:
        advice = f"All {options.retry_times} of its {retries} are used."
    else:
        labels = f"label {retries}" if options.reschedules else f"labels {mode} and {retries}"
        advice = f"To retry crashes, set {labels}."
    return f"{told(crashes)}. {advice}"
