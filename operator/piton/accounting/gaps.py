"""What a job used while nobody watched: between two leaders, or while the watches were cut."""

from collections.abc import Iterable

from piton.accounting.chip_time import Span
from piton.api.accounting import JobRecordStatus
from piton.cluster.objects.pod import Pod

# Kubernetes rounds its times down to the second.
_ROUNDING_SECONDS = 0.5
_LONGEST_GUESS_SECONDS = 300


def guessed_time(unseen_since: float, now: float) -> float:
    """When something that left no trace happened. Nobody pays for hours of our absence."""
    return unseen_since + min((now - unseen_since) / 2, _LONGEST_GUESS_SECONDS)


def spans_across_gap(
    record: JobRecordStatus, pods: Iterable[Pod], unseen_since: float, now: float
) -> list[Span]:
    """A pod that is still there says when it began and ended. For the rest there is a guess."""
    began_at, spans, vanished = record.counted_until, [], record.chips_held
    unseen_since = min(max(unseen_since, began_at), now)
    for pod in (each for each in pods if each.node and each.requirements.units):
        ended_at = min((pod.ending.finished_at or 0) + _ROUNDING_SECONDS, now) if pod.ended else now
        if ended_at >= unseen_since:
            bound_at = pod.bound_at + _ROUNDING_SECONDS if pod.bound_at else now
            vanished -= pod.requirements.units if bound_at <= began_at + _ROUNDING_SECONDS else 0
            spans.append(Span(max(bound_at, began_at), ended_at, pod.requirements.units))
    guess = guessed_time(unseen_since, now)
    return [*spans, Span(began_at, guess, max(vanished, 0), record.chips_awaited)]
