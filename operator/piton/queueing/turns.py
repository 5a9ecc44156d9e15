"""The order in which a cycle takes the gangs, and the messages about a gang's place in it."""

import math

from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Phase, Seat
from piton.api.quantity import tidy
from piton.api.reasons import Reason
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.queue import Queue
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count
from piton.queueing.admission import precedence
from piton.queueing.fair_shares import fair_shares_of, use_of
from piton.queueing.queue_limits import full_queue
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import all_gangs

_NOT_QUEUED, _FAVOURED, _WAITING, _GROWING, _WANTS_SPARES = range(5)
# In a longer queue, the total would put every message out of date with each arrival.
_MOST_COUNTED = 50


def turn_of(snapshot: Snapshot, gang: GangInfo) -> tuple[int, float, tuple[object, ...]]:
    """Lower goes first: recovery, then the waiting gangs, then growth, and last warm spares."""
    status, order = gang.status, precedence(snapshot.cache, gang)
    if status.phase is Phase.RUNNING and not status.replacing:
        is_due = status.rolling or status.reclaim or status.earmarks
        if gang.candidates and (is_due or _next_pod_is_within_share(snapshot, gang)):
            return _FAVOURED, 1, order
        if gang.unseated or gang.terms.replicas < gang.asked.replicas:
            return _GROWING, 0, order
        # A job that waits has a better use for a node than one that wants it as a spare.
        wants_spares = len(status.spares) < gang.options.spare_nodes
        return (_WANTS_SPARES if wants_spares else _NOT_QUEUED), 0, order
    if not status.is_unplaced or gang.has_had_its_turn or gang.group.is_check:
        return _NOT_QUEUED, 0, order
    if status.reclaim or status.earmarks:
        return _FAVOURED, 0, order
    if gang.external and gang.external.rolling:
        return _FAVOURED, 1, order
    has_pods = len(gang.candidates) >= gang.minimum
    if not gang.terms.resource or not (has_pods or gang.terms.elastic):
        return _WAITING, math.inf, order
    positions = fair_shares_of(snapshot, gang.terms.resource).positions
    return _WAITING, positions.get(gang.key, math.inf), order


def held_behind(snapshot: Snapshot, gang: GangInfo) -> Notice | None:
    """Says which earlier gang of its Queue this one may not overtake, if any. Overtaking is barred
    in a fifo Queue, and past a gang that the Queue's own limits have starved."""
    cache, resource = snapshot.cache, gang.terms.resource
    if not resource or gang.has_had_its_turn:
        return None
    for queue in cache.queues.chain(gang.group.queue):
        is_own = queue.name == gang.group.queue
        is_strict = is_own and queue.rules.in_strict_order
        if not (is_strict or _is_capped(queue)) or (not is_own and _is_guaranteed(snapshot, gang)):
            continue
        own = precedence(cache, gang)
        for other in snapshot.once(_blockers).get((queue.name, resource), ()):
            status = _status_now(snapshot, other)
            if precedence(cache, other) >= own:
                break
            if status.is_unplaced and not status.unplaceable:
                strict = f"Queue {queue.name} has dequeueStrategy fifo" if is_strict else ""
                why = strict or f"it has waited long for room in Queue {queue.name}"
                message = f"Job {job_name(cache, other.key)} goes first: {why}."
                return Notice(reason=Reason.QUEUE_ORDER, message=message)
    return None


def _is_capped(queue: Queue) -> bool:
    limits = queue.rules.max_processes, queue.rules.max_instances
    return bool(queue.spec.capability) or limits != (None, None)


def _is_guaranteed(snapshot: Snapshot, gang: GangInfo) -> bool:
    """Whether it needs only what its Queue is guaranteed, which no sibling's job can wait for."""
    resource, queue = gang.terms.resource, gang.group.queue
    used = use_of(snapshot, resource).get(queue, 0) + gang.terms.least_units
    return used <= fair_shares_of(snapshot, resource).pools[queue].guarantee


def _blockers(snapshot: Snapshot) -> dict[tuple[str, str], list[GangInfo]]:
    """By queue and resource, in order: the waiting gangs that younger ones may not pass."""
    cache, found = snapshot.cache, dict[tuple[str, str], list[GangInfo]]()
    waiting = (gang for gang in snapshot.once(all_gangs).values() if gang.status.is_unplaced)
    for each in sorted(waiting, key=lambda gang: precedence(cache, gang)):
        resource, is_capped = each.terms.resource, each.status.reason == Reason.QUEUE_FULL
        if is_capped and each.starves_at < math.inf:
            snapshot.look_again_at(each.starves_at)
        is_starved = is_capped and each.starves_at <= snapshot.now
        blocks = is_starved or cache.rules_of(each.group).in_strict_order
        if blocks and resource and each.key in fair_shares_of(snapshot, resource).claimants:
            for queue in _starving(snapshot, each) if is_starved else (each.group.queue,):
                found.setdefault((queue, resource), []).append(each)
    return found


def _starving(snapshot: Snapshot, gang: GangInfo) -> tuple[str, ...]:
    """The Queues up to the one whose cap stops the gang. All of them if room has just come free."""
    lineage = snapshot.cache.queues.lineage(gang.group.queue)
    if len(lineage) == 1 or snapshot.cache.rules_of(gang.group).max_instances is not None:
        return lineage[:1]
    pods = sorted(gang.candidates, key=gang.bind_order)[: gang.minimum]
    full = full_queue(snapshot, gang, pods)
    return lineage[: lineage.index(full) + 1] if full else lineage


def _next_pod_is_within_share(snapshot: Snapshot, gang: GangInfo) -> bool:
    if not (resource := gang.terms.resource):
        return False
    fair_shares, use = fair_shares_of(snapshot, resource), use_of(snapshot, resource)
    units, levels = gang.candidates[0].requirements.units, fair_shares.levels(gang.group.queue)
    return all(tidy(use.get(level, 0) + units) <= fair_shares.shares[level] for level in levels)


def describe_position(snapshot: Snapshot, gang: GangInfo) -> str:
    resource, queue = gang.terms.resource, gang.group.queue
    if not resource:
        return ""
    figures = queue_figures(snapshot, gang)
    if gang.status.unplaceable:
        return f"It would not fit even if all other jobs ended, so it holds up nobody in {figures}"
    places = snapshot.derived(places_in, queue, resource)
    place = places.get(gang.key, len(places) + 1)
    total = f" of {max(len(places), place)}" if len(places) <= _MOST_COUNTED else ""
    return f"It is number {place}{total} waiting in {figures}"


def queue_figures(snapshot: Snapshot, gang: GangInfo) -> str:
    resource, queue = gang.terms.resource, gang.group.queue
    if not resource:
        return ""
    used = use_of(snapshot, resource).get(queue, 0)
    share = fair_shares_of(snapshot, resource).shares[queue]
    amount = count(used, "chip") if resource in BY_RESOURCE else f"{used} {resource}"
    return f"Queue {queue}, which uses {amount} and has a share of {share}."


def places_in(snapshot: Snapshot, queue: str, resource: str) -> dict[Key, int]:
    """Each waiting gang's place in its queue, from 1."""
    fair_shares = fair_shares_of(snapshot, resource)
    queued = fair_shares.waiting_by_queue.get(queue, ())
    waiting = (key for key in queued if _status_now(snapshot, fair_shares.gangs[key]).is_unplaced)
    return {key: number for number, key in enumerate(waiting, start=1)}


def shares_are_current(snapshot: Snapshot, gang: GangInfo) -> bool:
    """Whether this cycle's shares are right about the gang: it claims one unless unplaceable."""
    if not (resource := gang.terms.resource):
        return True
    claims_a_share = gang.key in fair_shares_of(snapshot, resource).claimants
    return claims_a_share != bool(gang.status.unplaceable)


def _status_now(snapshot: Snapshot, gang: GangInfo) -> GangStatus:
    return snapshot.status_of(gang.key) or gang.status


def leave_queue(gang: GangInfo) -> GangInfo:
    return gang.changed(
        waiting_since=None,
        published_at=None,
        unplaceable=None,
        reclaim=None,
        earmarks=(),
        outlasted=None,
        leftovers=(),
    )


def take_seats(snapshot: Snapshot, gang: GangInfo, seats: tuple[Seat, ...]) -> GangInfo:
    status, now = gang.status, snapshot.now
    # A starved gang may be above its share. Evicting it at once would waste the drain of its nodes.
    waited = now - (status.waiting_since or now) if status.earmarks else 0
    shielded_until = now + waited if waited else status.shielded_until
    return leave_queue(gang).changed(seats=seats, shielded_until=shielded_until, vacated_at=None)
