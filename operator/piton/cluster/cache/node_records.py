"""What a node's record should hold: the points that Gangs have given it, and its reported faults.

It follows from the Gangs and the health data alone, so writing it twice changes nothing.
"""

from collections.abc import Iterator

from piton.api.causes import Cause
from piton.api.node_record import ENTRIES_KEPT, Entry
from piton.api.text import plain
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.health import standing
from piton.cluster.health.assessment import BEING_RESET, DUE_TO_BE_ISOLATED, ISOLATED, Fault
from piton.cluster.objects.node import Node

# ClusterD's code for a node that slows its job down.
_SLOW_NODE = "110001010"
# A whole node's chips often fail together, and must not push everything else out.
_MOST_CHIPS_AT_ONCE = 4


def wanted_record(cache: ClusterCache, node: Node, now: float) -> tuple[Entry, ...]:
    if not cache.settings.suspect_points:
        return node.record
    entries = (*_points(cache, node, now, settled_only=True), *_faults(cache, node, now))
    return tuple(sorted(entries, key=lambda each: each.time))


def is_becoming_suspect(cache: ClusterCache, node: Node, now: float) -> bool:
    """Also counts the points that a late fault report could still take back."""
    faults = (each for each in node.record if not each.job)
    entries = (*_points(cache, node, now, settled_only=False), *faults)
    return standing.is_suspect(entries, node, cache.settings, now)


def node_fault(cache: ClusterCache, node: Node, now: float) -> Fault | None:
    """A fault of the whole node, whoever reports it."""
    health = cache.health(node, now)
    if cache.liveness.lost(node.name, now):
        return Fault(node.name, "not Ready")
    is_due = health.closed and health.closed.state == DUE_TO_BE_ISOLATED
    return (
        (health.unfiltered or health).broken or health.broken or (health.closed if is_due else None)
    )


def _points(cache: ClusterCache, node: Node, now: float, *, settled_only: bool) -> list[Entry]:
    points = {(each.job_uid, each.incident): each for each in node.record if each.job}
    for gang in cache.gangs.suspecting(node.name):
        status, owner = gang.status, gang.meta.controller or gang.meta
        unsettled = {each.incident for each in status.unsettled if settled_only}
        if status.follows_rank:
            points = {key: each for key, each in points.items() if each.job_uid != owner.uid}
            continue
        for each in status.suspicions:
            is_recent = each.time > now - cache.settings.suspect_window_seconds
            if node.name in each.nodes and each.incident not in unsettled and is_recent:
                points[owner.uid, each.incident] = Entry(
                    time=each.time,
                    cause=each.cause,
                    share=round(1 / len(each.nodes), 4),
                    job=plain(f"{gang.meta.namespace}/{owner.name}"[:200]),
                    job_uid=owner.uid,
                    attempt=each.attempt,
                    incident=each.incident,
                    rank=each.rank,
                )
    kept = (each for each in points.values() if each.time > node.check.cleared_at)
    # Ties must break the same way each time, or two entries would keep displacing each other.
    return sorted(kept, key=lambda each: (each.time, each.job_uid or ""))[-ENTRIES_KEPT:]


def _faults(cache: ClusterCache, node: Node, now: float) -> list[Entry]:
    current = {each.fault: each for each in _current_faults(cache, node, now)}
    # Without data, nothing says that a fault has ended.
    is_seen = node.ready and not cache.health(node, now).blind
    faults = []
    for each in (each for each in node.record if not each.job):
        has_ended = not each.ended_at and not current.pop(each.fault, None) and is_seen
        faults.append(each.changed(ended_at=now) if has_ended else each)
    faults += current.values()
    return sorted(faults, key=lambda each: (not each.ended_at, each.time))[-ENTRIES_KEPT:]


def _current_faults(cache: ClusterCache, node: Node, now: float) -> Iterator[Entry]:
    health, (report, _) = cache.health(node, now), cache.reports_of(node.name)
    if fault := node_fault(cache, node, now):
        yield Entry(time=now, cause=Cause.NODE_UNHEALTHY, fault=plain(fault.state_with_evidence))
    chips = {**health.faulty_chips, **(health.unfiltered or health).faulty_chips}
    hung = report.devices.only_idle if report else frozenset()
    own = (
        f
        for c, f in sorted(chips.items())
        if f.state not in (BEING_RESET, ISOLATED) and c not in hung
    )
    for fault in list(own)[:_MOST_CHIPS_AT_ONCE]:
        text = plain(f"{fault.chip_name} {fault.state_with_evidence}")
        yield Entry(time=now, cause=Cause.CARD_UNHEALTHY, fault=text)
    if any(_SLOW_NODE in each.code.split(",") for each in health.slow_chips.values()):
        yield Entry(time=now, cause=Cause.SUB_HEALTH, share=1, fault=f"slow (code {_SLOW_NODE})")
