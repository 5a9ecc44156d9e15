"""What a started gang does about its members' troubles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from piton.api import names
from piton.api.gang import Cause, Notice
from piton.api.settings import SubHealthStrategy
from piton.model.actions import earliest
from piton.model.ledger import Ledger
from piton.model.options import FaultScheduling
from piton.model.pod import Pod
from piton.model.roster import Roster
from piton.model.wording import count, first_few
from piton.policy.recovery.trouble import Trouble, hardware_trouble, pod_trouble

BACKOFF_LIMIT_EXCEEDED = "BackoffLimitExceeded"
# Even a forced delete leaves a second, so that the kubelet confirms the process is gone.
FORCE_GRACE_SECONDS = 1
_LOWEST_SIGNAL_EXIT = 128
_COUNTED = (
    Cause.NODE_UNHEALTHY,
    Cause.CARD_UNHEALTHY,
    Cause.RELATION_FAULT,
    Cause.SUB_HEALTH,
    Cause.POD_FAILED,
    Cause.POD_REJECTED,
)


@dataclass(frozen=True)
class Stay:
    notice: Notice | None = None
    wake_at: float | None = None


@dataclass(frozen=True)
class Restart:
    troubles: Sequence[Trouble]
    """The first one is blamed."""
    grace_seconds: int

    @property
    def cause(self) -> Cause:
        return self.troubles[0].cause

    @property
    def counted(self) -> bool:
        """Whether it spends backoffLimit."""
        return self.cause in _COUNTED


@dataclass(frozen=True)
class Fail:
    notice: Notice


@dataclass(frozen=True)
class Succeed:
    pass


Response = Stay | Restart | Fail | Succeed


def respond(ledger: Ledger, roster: Roster) -> Response:
    if _has_succeeded(roster):
        return Succeed()
    at_work = [(seat, pod) for seat, pod in roster.seated if not seat.succeeded]
    bound = [(seat, pod) for seat, pod in at_work if not pod or pod.node]
    hardware = list(filter(None, (hardware_trouble(ledger, *member) for member in bound)))
    faults = [each for each in hardware if each.cause is not Cause.SUB_HEALTH]
    if faults and roster.options.reschedules:
        return restart(ledger, roster, faults)

    troubles = list(filter(None, (pod_trouble(*member) for member in at_work)))
    if upsets := [each for each in troubles if each.cause is not Cause.POD_FAILED]:
        return restart(ledger, roster, upsets)

    liveness = ledger.view.liveness
    lost_at = earliest(
        *(at for seat, _ in bound if (at := liveness.lost_at(seat.node)) is not None)
    )
    verdict_at = lost_at if lost_at is not None and ledger.now < lost_at < math.inf else None
    if troubles:
        return _after_crash(ledger, roster, troubles, faults, verdict_at)
    return Stay(_left_on(roster, faults or hardware), verdict_at)


def restart(ledger: Ledger, roster: Roster, troubles: Sequence[Trouble]) -> Restart | Fail:
    settings, limit = ledger.view.settings, roster.terms.backoff_limit
    forced = roster.options.fault_scheduling is FaultScheduling.FORCE
    grace = settings.grace_over_time
    if forced and troubles[0].cause is not Cause.RESIZED:
        grace = FORCE_GRACE_SECONDS
    elif any(each.node_lost for each in troubles):
        grace = min(grace, settings.survivor_grace_seconds)
    response = Restart(troubles, grace)
    if response.counted and 0 < limit <= roster.status.restarts:
        message = (
            f"{told(troubles)}. The job has used its {count(limit, 'restart')}"
            " (spec.runPolicy.backoffLimit)."
        )
        return Fail(Notice(reason=BACKOFF_LIMIT_EXCEEDED, message=message))
    return response


def told(troubles: Sequence[Trouble]) -> str:
    text = first_few((each.text for each in troubles), "; ")
    return text[0].upper() + text[1:]


def _has_succeeded(roster: Roster) -> bool:
    done = sum(1 for seat, _ in roster.seated if seat.succeeded)
    if roster.terms.all_must_succeed:
        return done >= roster.terms.replicas
    others = (pod for seat, pod in roster.seated if not seat.succeeded)
    all_made = len(roster.seated) >= roster.terms.replicas
    return done > 0 and all_made and all(pod is None for pod in others)


def _after_crash(
    ledger: Ledger,
    roster: Roster,
    crashes: list[Trouble],
    faults: Sequence[Trouble],
    node_verdict_at: float | None,
) -> Response:
    options, status = roster.options, roster.status
    pods = {seat.rank: pod for seat, pod in roster.seated if pod}
    crashes.sort(key=lambda each: (pods[each.rank].failed_at, each.rank))
    first = pods[crashes[0].rank]
    if options.reschedules:
        # A process often dies before its chip's fault, or its peer's node, is reported.
        settled_at = (first.failed_at or 0) + ledger.view.settings.fault_settle_seconds
        if node_verdict_at or ledger.now < settled_at:
            return Stay(wake_at=node_verdict_at or settled_at)
    has_budget = options.reschedules and options.retry_times > 0
    if has_budget and status.software_restarts < options.retry_times:
        return restart(ledger, roster, crashes)
    if not has_budget and _retryable_exit(roster, first):
        return restart(ledger, roster, crashes)
    return Fail(Notice(reason="JobFailed", message=_obituary(roster, crashes, faults)))


def _retryable_exit(roster: Roster, pod: Pod) -> bool:
    code = pod.ending.exit_code
    killed = code is None or code >= _LOWEST_SIGNAL_EXIT
    return killed and pod.role in roster.terms.exit_code_roles


def _obituary(roster: Roster, crashes: Sequence[Trouble], faults: Sequence[Trouble]) -> str:
    options = roster.options
    if faults:
        advice = f"{told(faults)}. Label {names.FAULT_SCHEDULING} would have moved the job."
    elif options.reschedules and options.retry_times:
        advice = f"All {options.retry_times} of its {names.FAULT_RETRY_TIMES} are used."
    else:
        advice = (
            f"To retry crashes, set labels {names.FAULT_SCHEDULING} and {names.FAULT_RETRY_TIMES}."
        )
    return f"{told(crashes)}. {advice}"


def _left_on(roster: Roster, troubles: Sequence[Trouble]) -> Notice | None:
    if not troubles:
        return None
    if troubles[0].cause is not Cause.SUB_HEALTH:
        advice = f"Set its label {names.FAULT_SCHEDULING} to grace or force to move it."
    elif roster.options.sub_health is SubHealthStrategy.IGNORE:
        return None
    else:
        advice = "Delete that pod to move it."
    message = f"{told(troubles)}. The job is left running. {advice}"
    return Notice(reason=troubles[0].cause, message=message)
