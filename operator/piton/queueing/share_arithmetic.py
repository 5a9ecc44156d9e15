"""The arithmetic of shares, for one resource: queues down their tree, then users, then jobs.

Shares follow demand and not use, so an eviction does not move them. A job may use a fraction of a
chip, but what a queue or a user is due is whole chips.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple, TypeVar

from piton.api.base import Key
from piton.api.quantity import Tally, tidy
from piton.cluster.objects.queue import QueuePolicy, Rules

_Name = TypeVar("_Name")


@dataclass(frozen=True)
class Claimant:
    """What the arithmetic needs to know about a gang. Amounts are in units of the resource."""

    key: Key
    queue: str
    minimum: float
    full: float
    used: float = 0
    priority: int = 0
    age: tuple[float, ...] = ()
    """Lower is older."""
    step: int = 0
    """What an elastic gang gains or loses at a time, and 0 for any other."""

    @property
    def user(self) -> str:
        """Anyone can forge a label, but not a namespace."""
        return self.key.namespace

    @property
    def precedence(self) -> tuple[object, ...]:
        return -self.priority, self.age, self.key


class Pool(NamedTuple):
    """What the arithmetic needs to know about a queue."""

    rules: Rules = Rules()
    cap: int | None = None
    guarantee: int = 0
    reserved: int = 0
    """How much of the resource its reserved nodes have."""
    deserved: int = 0
    above: tuple[str, ...] = ()
    """The queues above it, nearest first."""
    is_parent: bool = False


class Demand(NamedTuple):
    weight: int
    amount: int


class _Sibling(NamedTuple):
    """A queue as the other children of its parent see it."""

    pool: Pool
    floor: int
    """What is never lent or taken back."""
    demand: int
    jobs: Sequence[Claimant] = ()


def own_part(pools: Mapping[str, Pool], queue: str) -> str:
    """Where the queue's own jobs count. Those of a parent are like one more child of it."""
    return f"{queue}/" if pools[queue].is_parent else queue


def levels(pools: Mapping[str, Pool], queue: str) -> tuple[str, ...]:
    """Every share that a job of the queue counts in, from the lowest to the top."""
    pool = pools[queue]
    return (own_part(pools, queue), queue, *pool.above) if pool.is_parent else (queue, *pool.above)


def branch(pools: Mapping[str, Pool], queue: str, other: str) -> tuple[str, ...]:
    """The queue's levels below the one that it has in common with the other. The last is the
    one at which the two compete."""
    shared = levels(pools, other)
    return tuple(name for name in levels(pools, queue) if name not in shared)


def rules_at(pools: Mapping[str, Pool], level: str) -> Rules:
    """A parent's policy is only for its own jobs: among its siblings, it shares by weight."""
    if not (pool := pools.get(level)):
        return pools[queue_at(level)].rules
    return replace(pool.rules, policy=QueuePolicy.FAIR_SHARE) if pool.is_parent else pool.rules


def queue_at(level: str) -> str:
    return level.removesuffix("/")


def summed_up(pools: Mapping[str, Pool], amounts: Mapping[str, float]) -> Tally[str]:
    """From each queue's own amount, the total at every level."""
    totals = Tally[str]()
    for queue, amount in amounts.items():
        for name in levels(pools, queue):
            totals[name] = tidy(totals[name] + amount)
    return totals


def divide(amount: int, demands: Mapping[_Name, Demand]) -> dict[_Name, int]:
    """By weight, with the remainder one each in order. What is not wanted is divided again."""
    given = dict.fromkeys(demands, 0)
    while amount > 0 and (unmet := [n for n, each in demands.items() if given[n] < each.amount]):
        total = sum(demands[name].weight for name in unmet)
        portions = {name: amount * demands[name].weight // total for name in unmet}
        for name in unmet[: amount - sum(portions.values())]:
            portions[name] += 1
        for name, portion in portions.items():
            taken = min(portion, demands[name].amount - given[name])
            given[name] += taken
            amount -= taken
    return given


def queue_shares(
    capacity: int, pools: Mapping[str, Pool], claimants: Iterable[Claimant]
) -> dict[str, int]:
    """By level. A parent's share includes its children's."""
    members: dict[str, list[Claimant]] = defaultdict(list)
    for claimant in claimants:
        members[own_part(pools, claimant.queue)].append(claimant)
    families: dict[str, dict[str, _Sibling]] = defaultdict(dict)
    deepest_first = sorted(pools, key=lambda name: -len(pools[name].above))
    # 1. Up the tree: what each queue must have, and what it could use.
    for name in deepest_first:
        pool, own = pools[name], own_part(pools, name)
        if pool.is_parent:
            rest = Pool(pool.rules, pool.cap, reserved=pool.reserved)
            families[name][own] = _leaf(rest, members[own])
            sibling = _parent(pool._replace(rules=rules_at(pools, name)), families[name])
        else:
            sibling = _leaf(pool, members[own])
        families[pool.above[0] if pool.above else ""][name] = sibling
    # 2. Down the tree: each share is divided among the children.
    shares = _among(capacity, families[""])
    for name in reversed(deepest_first):
        if pools[name].is_parent:
            shares |= _among(shares[name], families[name])
    return shares


def job_shares(
    shares: Mapping[str, int], pools: Mapping[str, Pool], claimants: Iterable[Claimant]
) -> dict[Key, float]:
    """What each job of a fair-share queue should have, with what is left over lent out."""
    members: dict[str, list[Claimant]] = {}
    for claimant in sorted(claimants, key=lambda each: each.precedence):
        if pools[claimant.queue].rules.is_fair:
            members.setdefault(claimant.queue, []).append(claimant)
    given: dict[Key, float] = {}
    own = {queue: shares[own_part(pools, queue)] for queue in members}
    for queue, jobs in members.items():
        given |= _within_queue(own[queue], jobs)
    held = {queue: sum(given[job.key] for job in jobs) for queue, jobs in members.items()}
    totals = summed_up(pools, held)
    spare = sum(max(own[q] - max(held[q], pools[q].guarantee), 0) for q in members)

    def headroom(name: str) -> Iterator[float]:
        if (cap := pools[name].cap) is not None:
            yield cap - totals[name]
        if (limit := pools[name].rules.borrowing_limit) is not None:
            yield shares[name] + limit - totals[name]

    for queue in sorted(members, key=lambda name: (held[name] / max(own[name], 1), name)):
        rooms = (room for name in (queue, *pools[queue].above) for room in headroom(name))
        _lend(min([spare, *rooms]), members[queue], given)
        lent = sum(given[job.key] for job in members[queue]) - held[queue]
        for name in levels(pools, queue):
            totals[name] += lent
        spare -= lent
    return given


def _leaf(pool: Pool, jobs: Sequence[Claimant]) -> _Sibling:
    held = 0 if pool.rules.is_fair else _whole(sum(job.used for job in jobs))
    floor = max(held, pool.reserved, _capped(pool, pool.guarantee))
    return _Sibling(pool, floor, _capped(pool, _whole(sum(job.full for job in jobs))), jobs)


def _parent(pool: Pool, children: Mapping[str, _Sibling]) -> _Sibling:
    """A parent asks for what its children would take."""
    floor = max(sum(each.floor for each in children.values()), _capped(pool, pool.guarantee))
    plenty = _capped(pool, sum(each.floor + each.demand for each in children.values()))
    return _Sibling(pool, floor, sum(_among(plenty, children).values()))


def _among(amount: int, siblings: Mapping[str, _Sibling]) -> dict[str, int]:
    """The floors come first, then what is deserved and wanted, and then each tier in turn."""
    shares = {name: each.floor for name, each in siblings.items()}
    if any(each.pool.deserved for each in siblings.values()):
        deserved = ((n, each.pool.deserved, each.demand) for n, each in siblings.items())
        shares = _by_weight(amount, {n: Demand(d, min(d, want)) for n, d, want in deserved}, shares)
    in_order = sorted(siblings, key=lambda name: (siblings[name].pool.rules.serving_order, name))
    for _, level in groupby(in_order, key=lambda name: siblings[name].pool.rules.serving_order):
        tier = {name: siblings[name] for name in level}
        left = max(amount - sum(shares.values()), 0)
        if next(iter(tier.values())).pool.rules.is_fair:
            total = left + sum(map(shares.__getitem__, tier))
            shares |= _by_weight(total, _weighted(tier), shares)
        else:
            shares |= _first_come(left, tier, shares)
    return shares


def _whole(amount: float) -> int:
    return math.ceil(tidy(amount))


def _capped(pool: Pool, amount: int) -> int:
    return amount if pool.cap is None else min(amount, pool.cap)


def _weighted(tier: Mapping[str, _Sibling]) -> dict[str, Demand]:
    """As in Volcano, `deserved` takes the place of the weights, if all that want chips have it."""
    all_deserve = all(each.pool.deserved for each in tier.values() if each.demand)
    return {
        name: Demand(each.pool.deserved if all_deserve else each.pool.rules.weight, each.demand)
        for name, each in tier.items()
    }


def _by_weight(
    amount: int, demands: Mapping[str, Demand], floors: Mapping[str, int]
) -> dict[str, int]:
    heaviest_first = sorted(demands, key=lambda name: (-demands[name].weight, name))
    # A queue that would get less than its floor is pinned there, and the rest divided again.
    pinned: dict[str, int] = {}
    while True:
        unpinned = {name: demands[name] for name in heaviest_first if name not in pinned}
        given = divide(amount - sum(pinned.values()), unpinned)
        if not (short := {name: floors[name] for name in given if given[name] < floors[name]}):
            return given | pinned
        pinned |= short


def _first_come(
    left: int, tier: Mapping[str, _Sibling], set_aside: Mapping[str, int]
) -> dict[str, int]:
    shares = {name: set_aside[name] for name in tier}
    taken, by_user = Tally[str](), Tally[tuple[str, str]]()
    jobs = [(name, job) for name, each in tier.items() for job in each.jobs]
    jobs.sort(key=lambda each: each[1].precedence)
    for name, job in jobs:
        taken[name] += job.used
        by_user[name, job.user] += job.used
    for name, job in jobs:
        pool, allotment = tier[name].pool, tier[name].pool.rules.max_allotment
        for more in (max(size - job.used, 0) for size in (job.full, job.minimum)):
            total = tidy(taken[name] + more)
            extra = max(_whole(total) - shares[name], 0)
            allowed = allotment is None or tidy(by_user[name, job.user] + more) <= allotment
            if allowed and extra <= left and _capped(pool, _whole(total)) >= total:
                taken[name] = total
                by_user[name, job.user] += more
                shares[name] += extra
                left -= extra
                break
    return shares


def _within_queue(share: int, jobs: Sequence[Claimant]) -> dict[Key, float]:
    by_user: dict[str, list[Claimant]] = {}
    for job in jobs:
        by_user.setdefault(job.user, []).append(job)
    oldest_first = sorted(by_user, key=lambda user: (min(j.age for j in by_user[user]), user))
    demands = {user: Demand(1, _whole(sum(j.full for j in by_user[user]))) for user in oldest_first}
    given: dict[Key, float] = dict.fromkeys((job.key for job in jobs), 0)
    for user, due in divide(share, demands).items():
        left: float = due
        for job in by_user[user]:
            if job.minimum <= left:
                given[job.key] = job.minimum
                left = tidy(left - job.minimum)
        growing = {job.key: job for job in by_user[user] if job.step and given[job.key]}
        growth = {key: Demand(1, int(job.full - job.minimum)) for key, job in growing.items()}
        for key, more in divide(int(left), growth).items():
            given[key] += more - more % growing[key].step
    _lend(share - sum(given.values()), jobs, given)
    return given


def _lend(spare: float, jobs: Sequence[Claimant], given: dict[Key, float]) -> None:
    """Adds `spare` to `given`: to whole gangs first, then to elastic ones a step at a time."""
    by_user = Tally[str]()
    for job in jobs:
        if not given[job.key] and job.minimum <= spare:
            given[job.key] = job.minimum
            spare -= job.minimum
        by_user[job.user] += given[job.key]
    elastic = [job for job in jobs if job.step and given[job.key]]
    while able := [j for j in elastic if j.step <= min(spare, j.full - given[j.key])]:
        job = min(able, key=lambda each: (by_user[each.user], given[each.key], each.age))
        given[job.key] += job.step
        by_user[job.user] += job.step
        spare -= job.step
