"""False starts: a gang that fails to start pauses, for longer each time, and tries other nodes."""

from piton.api.causes import Cause
from piton.api.gang import GangStatus, Notice
from piton.api.reasons import Reason
from piton.cluster.wording import count
from piton.placement.history import false_starts

# The first pause and the longest, in seconds.
_PAUSES, _PAUSES_AFTER_TIMEOUT = (1, 300), (60, 3600)


def retry_at(status: GangStatus) -> float:
    """The time before which none of the gang's pods is bound."""
    if not (failed := false_starts(status)):
        return (status.budget and status.budget.restart_at) or 0
    first, longest = _PAUSES_AFTER_TIMEOUT if failed[-1].cause is Cause.START_TIMEOUT else _PAUSES
    pause: int = min(first * 2 ** min(status.false_starts - 1, 16), longest)
    return failed[-1].detected_at + pause


def pause_notice(status: GangStatus) -> Notice:
    budget = status.budget
    failures = budget.short_in_a_row if budget and budget.restart_at else status.false_starts
    message = f"Pausing after {count(failures, 'failed start')} in a row."
    if last := status.last_incident:
        message += f" {last.message}"
    return Notice(reason=Reason.BACK_OFF, message=message)
