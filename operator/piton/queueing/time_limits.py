"""How long a gang may hold chips, and how long it has. Only a start or a stop is stored."""

import math

from piton.api import names
from piton.api.gang import GangStatus, Notice, Phase, TimeHeld
from piton.api.reasons import Reason
from piton.api.times import format_duration
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.queue import Rules
from piton.cluster.snapshot.snapshot import Snapshot
from piton.workloads.external.sizing import SET_KINDS, is_replica
from piton.workloads.gang_info import GangInfo

# Stored times are rounded.
_ROUNDING_SECONDS = 0.01


def limit_of(cache: ClusterCache, gang: GangInfo) -> float | None:
    """It is fixed when the gang first starts, so only an edit of the job changes it after that."""
    held, own = gang.status.held, gang.options.time_limit
    if held and held.asked == own:
        return held.limit
    if gang.group.is_check or _is_service(gang):
        return None
    default, most = _of_queue(cache, gang)
    if not held:
        # Pods that ran before Piton kept a clock were never told of the Queue's limits.
        was_running = any(pod.occupies_node for pod in gang.pods.values())
        return own if own or was_running else _finite(min(default, most))
    old = held.limit or math.inf
    new = min(own, max(most, old)) if own else max(min(default, most), old)
    return _finite(min(new, old) if held.backfilled_for else new)


def seconds_left(cache: ClusterCache, gang: GangInfo, now: float) -> float:
    """Infinite without a limit."""
    held = gang.status.held or TimeHeld()
    return (limit_of(cache, gang) or math.inf) - held.seconds_at(now)


def is_spent(cache: ClusterCache, gang: GangInfo, now: float) -> bool:
    return bool(gang.status.held) and seconds_left(cache, gang, now) < _ROUNDING_SECONDS


def runs_out_at(status: GangStatus, now: float) -> float | None:
    held = status.held
    at = held.since + held.limit - held.seconds if held and held.since and held.limit else now
    return at if at > now else None


def grace_seconds(cache: ClusterCache, gang: GangInfo) -> int:
    """How long its pods may take to exit at the limit."""
    most = promised_grace_seconds(gang) or cache.settings.grace_over_time
    return min(max((pod.grace_seconds for pod in gang.pods.values()), default=most), most)


def promised_grace_seconds(gang: GangInfo) -> int | None:
    """A backfilled gang's new pods get no more than those did with which it was let in."""
    held = gang.status.held
    return max(held.grace_seconds or 0, 1) if held and held.backfilled_for else None


def too_long(cache: ClusterCache, gang: GangInfo) -> Notice | None:
    own = gang.options.time_limit
    if not own or gang.status.held or not limit_of(cache, gang):
        return None
    if own <= (most := _of_queue(cache, gang)[1]):
        return None
    return Notice(
        reason=Reason.TIME_LIMIT_TOO_LONG,
        message=f"Its time limit is {format_duration(own)}, and Queue {gang.group.queue} allows"
        f" {format_duration(most)}. Lower annotation {names.TIME_LIMIT}, or use another queue.",
    )


def warning(gang: GangInfo) -> Notice | None:
    """Says why an edit of a started job's limit does not count in full."""
    held, own = gang.status.held, gang.options.time_limit
    if not (held and held.limit and own and own > held.limit):
        return None
    why = "its Queue allows no more"
    if held.backfilled_for and held.asked != own:
        why = "it backfills. The rest is granted at that limit, if no job waits for its nodes then"
    limit = format_duration(held.limit)
    message = f"Annotation {names.TIME_LIMIT} counts as {limit}, as {why}."
    return Notice(reason=Reason.SETTING_IGNORED, message=message)


def unpinned(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    """A backfilled gang's limit may rise once it is reached, if nobody waits for the nodes."""
    held = gang.status.held
    if not (held and held.backfilled_for and is_spent(snapshot.cache, gang, snapshot.now)):
        return gang
    is_awaited = held.backfilled_for in map(str, snapshot.reservations.earmarked.values())
    is_too_late = gang.status.reason == Reason.TIME_LIMIT_EXCEEDED
    return (
        gang if is_awaited or is_too_late else gang.changed(held=held.changed(backfilled_for=None))
    )


def clock(snapshot: Snapshot, was: GangInfo, gang: GangInfo) -> TimeHeld | None:
    """The time that the gang has held chips, after a decision that led from `was` to `gang`."""
    status, now, old = gang.status, snapshot.now, was.status.held
    if gang.external and gang.pods and all(pod.succeeded for pod in gang.pods.values()):
        # The next pods of a standing PodGroup are a new run.
        return None
    holds = status.phase in (Phase.BINDING, Phase.RUNNING) or (
        not status.is_over and any(pod.occupies_node for pod in gang.outgoing)
    )
    if not (old or holds):
        return None
    held, own = old or TimeHeld(), gang.options.time_limit
    limit = limit_of(snapshot.cache, was)
    is_deferred = held.backfilled_for and limit == held.limit != own
    held = held.changed(limit=limit, asked=held.asked if is_deferred else own)
    if holds and not held.since:
        starved = _earmarked_for(snapshot, gang) if not status.is_interrupted else None
        kept = held.backfilled_for if status.is_interrupted else None
        grace = grace_seconds(snapshot.cache, gang) if starved or kept else None
        return held.changed(since=now, backfilled_for=starved or kept, grace_seconds=grace)
    if held.since and not holds:
        return held.changed(seconds=round(held.seconds_at(now), 3), since=None)
    return held


def _earmarked_for(snapshot: Snapshot, gang: GangInfo) -> str | None:
    earmarked = snapshot.reservations.earmarked
    others = {earmarked.get(seat.node, gang.key) for seat in gang.status.seats if seat.chips}
    return min(map(str, others - {gang.key}), default=None) if not gang.status.rolling else None


def _is_service(gang: GangInfo) -> bool:
    if not gang.external:
        return False
    owner = gang.group.meta.controller
    return bool(owner and owner.kind in SET_KINDS) or any(map(is_replica, gang.pods.values()))


def _of_queue(cache: ClusterCache, gang: GangInfo) -> tuple[float, float]:
    """The default and the maximum, or infinity. MindIE and jobs without chips have neither."""
    is_exempt = gang.options.mindie or not gang.terms.resource
    rules = Rules() if is_exempt else cache.rules_of(gang.group)
    return rules.default_time_limit or math.inf, rules.max_time_limit or math.inf


def _finite(seconds: float) -> float | None:
    return seconds if seconds < math.inf else None
