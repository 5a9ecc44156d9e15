"""Which starved gang earmarks next: the oldest, but a queue that has had too much waits longer.

The delay has a bound, so every gang is in the end ahead of all that come after it.
"""

import math
from collections import Counter
from itertools import pairwise
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.api.quantity import Tally
from piton.cluster.cache.recent_use import next_sample_at
from piton.cluster.objects.queue import Rules
from piton.cluster.objects.queue_tree import MOST_LEVELS
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.admission import NO_ROOM
from piton.queueing.fair_shares import FairShares, fair_shares_of
from piton.workloads.gang_info import GangInfo

# A queue that has used this much more than its part gets the whole delay.
_MOST_EXCESS = 0.1
# A gang of this part of all chips gets no delay, as it has no other way to start.
_HUGE = 0.5
# A queue with a job this young is likely to bring more, even if none of its jobs waits now.
_ASKING_SECONDS = 3600


class _Place(NamedTuple):
    rank: tuple[object, ...]
    """Tier and priority. Only a better one takes earmarks away."""
    age: tuple[object, ...]
    delay: float
    gang: GangInfo


def next_to_earmark(
    snapshot: Snapshot, resource: str, asking: GangInfo | None = None
) -> Key | None:
    """Only one gang earmarks at a time, or they would drain the cluster between them.

    `asking` has a newer status than the snapshot.
    """
    for *_, gang in snapshot.derived(_due, resource):
        is_asking = asking is not None and asking.key == gang.key
        status = asking.status if asking and is_asking else snapshot.status_of(gang.key)
        if status and _lacks_room(status) and (is_asking or not status.outlasted):
            return gang.key
    return None


def is_outranked(snapshot: Snapshot, gang: GangInfo) -> bool:
    """Whether another gang has earmarks that this one could never take from it."""
    ranks = snapshot.once(_ranks, gang.terms.resource)
    holders = (key for key in earmarking(snapshot) if key in ranks)
    return gang.key in ranks and any(ranks[key] <= ranks[gang.key] for key in holders)


def earmarking(snapshot: Snapshot) -> dict[Key, GangStatus]:
    """The gangs that have earmarks."""
    return snapshot.derived(_earmarking)


def earmarks_from(snapshot: Snapshot, gang: GangInfo) -> float:
    """When the gang may earmark, if it is first and the queues' use stays as it is."""
    return gang.starves_at + _delay(snapshot, gang)


def _earmarking(snapshot: Snapshot) -> dict[Key, GangStatus]:
    return {key: status for key, status in snapshot.active.items() if status.earmarks}


def _ranks(snapshot: Snapshot, resource: str) -> dict[Key, tuple[object, ...]]:
    return {each.gang.key: each.rank for each in snapshot.once(_line, resource)}


def _lacks_room(status: GangStatus) -> bool:
    return status.wait_reason in NO_ROOM and not status.reclaim


def _due(snapshot: Snapshot, resource: str) -> list[_Place]:
    """A gang keeps its earmarks until it starts, or its latest start would mean nothing."""
    holders = earmarking(snapshot)
    line = snapshot.once(_line, resource)
    # The rest cannot earmark yet, and each decision would pass over them again.
    due = (e for e in line if e.gang.key in holders or e.gang.starves_at + e.delay <= snapshot.now)
    return sorted(due, key=lambda each: (each.rank, each.gang.key not in holders))


def _line(snapshot: Snapshot, resource: str) -> list[_Place]:
    shares, line = fair_shares_of(snapshot, resource), []
    tiers = {queue: _tier(shares, queue) for queue in shares.pools}
    for key, job in shares.claimants.items():
        if (gang := shares.gangs[key]).status.waiting_since:
            rank, delay = (tiers[job.queue], -job.priority), _delay(snapshot, gang)
            line.append(_Place(rank, (job.age[0] + delay, job.precedence), delay, gang))
    return sorted(line, key=lambda each: each.age)


def _delay(snapshot: Snapshot, gang: GangInfo) -> float:
    resource = gang.terms.resource
    excess, chips = snapshot.once(_excesses, resource)
    if not (over := excess.get(gang.group.queue)):
        return 0
    longest = snapshot.settings.usage_half_life_hours * 3600 / 2
    smallness = max(1 - gang.asked.least_units / chips / _HUGE, 0)
    return longest * min(over / _MOST_EXCESS, 1) * smallness


def _excesses(snapshot: Snapshot, resource: str) -> tuple[dict[str, float], float]:
    """By queue, how far its use is above its part, where 0.1 is a tenth. Second, all chips held."""
    shares, held, asking = fair_shares_of(snapshot, resource), Tally[str](), set()
    lately = next_sample_at(snapshot.now) - _ASKING_SECONDS
    for key, job in shares.claimants.items():
        held[job.queue] += job.used
        if job.age[0] > lately or _lacks_room(shares.gangs[key].status):
            asking.add(job.queue)
    tiers: dict[object, list[str]] = {}
    for queue in (each for each in held if shares.pools[each].rules.is_fair):
        tiers.setdefault(_tier(shares, queue), []).append(queue)
    excess = {}
    # A queue gives way only while another one asks for more too.
    for queues in (each for each in tiers.values() if len(asking.intersection(each)) > 1):
        recent = {each: snapshot.cache.recent_use.of(each, resource) for each in queues}
        total_recent, total_held = sum(recent.values()), sum(held[each] for each in queues)
        for queue, part in _parts(shares, queues).items() if total_recent and total_held else ():
            # Recent use alone would answer too late, and the queues would take turns in excess.
            current = held[queue] / total_held
            use = max(current, (current + recent[queue] / total_recent) / 2)
            pool = shares.pools[queue]
            part_owed = max(part, pool.guarantee / total_held, pool.deserved / total_held)
            excess[queue] = max(use / part_owed - 1, 0) if part_owed else math.inf
    return excess, held.total()


def _tier(shares: FairShares, queue: str) -> tuple[tuple[int, int], ...]:
    """Its tier at each level from the top. Levels below it count as having the default."""
    names = (*reversed(shares.pools[queue].above), queue)
    tiers = tuple(shares.pools[name].rules.serving_order for name in names)
    return tiers + (Rules().serving_order,) * (MOST_LEVELS - len(tiers))


def _parts(shares: FairShares, queues: list[str]) -> dict[str, float]:
    """Each queue's part of what they all use, by the weights on its way down the tree."""
    paths = {name: ("", *reversed(shares.pools[name].above), name) for name in queues}
    links = {link for path in paths.values() for link in pairwise(path)}
    weights = Counter[str]()
    for parent, child in links:
        weights[parent] += shares.pools[child].rules.weight
    return {
        name: math.prod(shares.pools[c].rules.weight / (weights[p] or 1) for p, c in pairwise(path))
        for name, path in paths.items()
    }
