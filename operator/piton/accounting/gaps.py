"""What a job used while nobody watched: between two leaders, or while the watches lagged."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from piton.accounting.chip_time import Span
from piton.api.accounting import JobRecordStatus
from piton.cluster.cache.departures import ROUNDING_SECONDS, Departure
from piton.cluster.objects.pod import Pod

_LONGEST_GUESS_SECONDS = 300


def guessed_time(unseen_since: float, now: float) -> float:
    """When something that left no trace happened. Nobody pays for hours of our absence."""
    return unseen_since + min((now - unseen_since) / 2, _LONGEST_GUESS_SECONDS)


def refunds(record: JobRecordStatus, departures: Iterable[Departure]) -> Iterator[Span]:
    """Takes back the time by which we heard late of a pod's end."""
    for each in departures:
        if each.left_at and max(each.left_at, record.counted_until) < each.noticed_at:
            yield Span(each.left_at, each.noticed_at, -each.chips)


def spans_across_gap(
    record: JobRecordStatus,
    pods: Collection[Pod],
    departures: Mapping[str, Departure],
    unseen_since: float,
    now: float,
) -> list[Span]:
    """A pod that is there, or was seen to go, says when it held chips. The rest get a guess."""
    began_at, spans, vanished = record.counted_until, [], record.chips_held
    guess = guessed_time(min(max(unseen_since, began_at), now), now)
    unnoted = (pod for pod in pods if pod.node and pod.uid not in departures)
    for each in (*departures.values(), *(_as_found(pod, now) for pod in unnoted)):
        if each.noticed_at > began_at and each.chips:
            bound_at = each.bound_at or began_at
            vanished -= each.chips if bound_at <= began_at else 0
            since = began_at if bound_at <= began_at else bound_at + ROUNDING_SECONDS
            left_at = each.left_at or min(each.noticed_at, guess)
            spans.append(Span(since, left_at, each.chips))
    return [*spans, Span(began_at, guess, max(vanished, 0), record.chips_awaited)]


def _as_found(pod: Pod, now: float) -> Departure:
    """An ended pod's status may have been written again since, so its own time comes first."""
    ended_at = (pod.ending.finished_at or pod.ended_at or 0) + ROUNDING_SECONDS
    until = min(ended_at, now) if pod.ended else now
    return Departure(pod.requirements.units, pod.bound_at or now, until, until)
