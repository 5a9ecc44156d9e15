"""How long a plan's reports may wait, so that they hold up no write that a job needs."""

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.api.reasons import Reason
from piton.cluster.objects.store import discard

_RETRY_SECONDS, _IN_A_JAM_SECONDS = 1, 5
# The more jobs a namespace sends at once, the longer each step of each takes.
_SECONDS_PER_POSTPONED_JOB, _IN_A_RUSH_SECONDS = 0.1, 120


class PostponedReports:
    def __init__(self) -> None:
        self._postponed: dict[str, dict[str, tuple[float, float]]] = {}
        """By namespace and name: since when, and for how long if the job is still setting out."""

    def next_try_at(
        self, key: Key, status: GangStatus | None, now: float, *, is_jammed: bool
    ) -> float | None:
        """None if the reports must go now. `status` is the Gang that they tell of."""
        others = self._postponed.setdefault(key.namespace, {})
        since, patience = others.pop(key.name, (now, _RETRY_SECONDS))
        rush = min(len(others) * _SECONDS_PER_POSTPONED_JOB, _IN_A_RUSH_SECONDS)
        # It outlasts a jam, as the step that a job waits for may be a postponed report too.
        patience = max(patience, rush, _IN_A_JAM_SECONDS if is_jammed else 0)
        if _is_setting_out(status):
            # The next step wakes the key, and its report replaces this one.
            due_at = since + patience
        else:
            due_at = min(since + _IN_A_JAM_SECONDS, now + _RETRY_SECONDS) if is_jammed else now
        if due_at <= now:
            self.forget(key)
            return None
        others[key.name] = since, patience
        return due_at

    def forget(self, key: Key) -> None:
        discard(self._postponed, key.namespace, key.name)


def _is_setting_out(status: GangStatus | None) -> bool:
    """Whether a new job is between two steps, each of which normally takes milliseconds."""
    passing = (Reason.WAITING_FOR_PODS, Reason.BINDING)
    return not status or (not (status.attempt or status.incidents) and status.reason in passing)
