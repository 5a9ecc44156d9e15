"""The arithmetic of shares, for one resource: queues, then their users, then their jobs.

Shares follow demand and not use, so an eviction does not move them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, TypeVar

from piton.api.base import Key
from piton.cluster.objects.queue import Rules

_Name = TypeVar("_Name")


@dataclass(frozen=True)
class Claimant:
    """What the arithmetic needs to know about a gang. Amounts are in units of the resource."""

    key: Key
    queue: str
    minimum: int
    full: int
    used: int = 0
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


class Demand(NamedTuple):
    weight: int
    amount: int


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
    members: dict[str, list[Claimant]] = {name: [] for name in pools}
    for claimant in claimants:
        members[claimant.queue].append(claimant)
    # What is never lent or taken back is set aside before any tier is served.
    shares = {name: _set_aside(pool, members[name]) for name, pool in pools.items()}
    in_order = sorted(pools, key=lambda name: (pools[name].rules.serving_order, name))
    for _, level in groupby(in_order, key=lambda name: pools[name].rules.serving_order):
        tier = {name: pools[name] for name in level}
        left = max(capacity - sum(shares.values()), 0)
        if next(iter(tier.values())).rules.is_fair:
            shares |= _by_weight(left + sum(map(shares.__getitem__, tier)), tier, members)
        else:
            shares |= _first_come(left, tier, members, shares)
    return shares


def job_shares(
    shares: Mapping[str, int], pools: Mapping[str, Pool], claimants: Iterable[Claimant]
) -> dict[Key, int]:
    """What each job of a fair-share queue should have, with what is left over lent out."""
    members: dict[str, list[Claimant]] = {}
    for claimant in sorted(claimants, key=lambda each: each.precedence):
        if pools[claimant.queue].rules.is_fair:
            members.setdefault(claimant.queue, []).append(claimant)
    given: dict[Key, int] = {}
    for queue, jobs in members.items():
        given |= _within_queue(shares[queue], jobs)

    def held(queue: str) -> int:
        return sum(given[job.key] for job in members[queue])

    spare = sum(max(shares[q] - max(held(q), pools[q].guarantee), 0) for q in members)
    for queue in sorted(members, key=lambda name: (held(name) / max(shares[name], 1), name)):
        before, limit = held(queue), pools[queue].rules.borrowing_limit
        ceilings = (pools[queue].cap, None if limit is None else shares[queue] + limit)
        loan = min([spare, *(each - before for each in ceilings if each is not None)])
        _lend(loan, members[queue], given)
        spare -= held(queue) - before
    return given


def _set_aside(pool: Pool, jobs: Sequence[Claimant]) -> int:
    held = 0 if pool.rules.is_fair else sum(job.used for job in jobs)
    return max(held, pool.reserved, _capped(pool, pool.guarantee))


def _capped(pool: Pool, amount: int) -> int:
    return amount if pool.cap is None else min(amount, pool.cap)


def _by_weight(
    amount: int, tier: Mapping[str, Pool], members: Mapping[str, Sequence[Claimant]]
) -> dict[str, int]:
    demands = {
        name: Demand(pool.rules.weight, _capped(pool, sum(job.full for job in members[name])))
        for name, pool in sorted(tier.items(), key=lambda each: (-each[1].rules.weight, each[0]))
    }
    floors = {name: _capped(pool, pool.guarantee) for name, pool in tier.items()}
    # A queue that would get less than its guarantee is pinned there, and the rest divided again.
    pinned: dict[str, int] = {}
    while True:
        unpinned = {name: demand for name, demand in demands.items() if name not in pinned}
        given = divide(amount - sum(pinned.values()), unpinned)
        if not (short := {name: floors[name] for name in given if given[name] < floors[name]}):
            return given | pinned
        pinned |= short


def _first_come(
    left: int,
    tier: Mapping[str, Pool],
    members: Mapping[str, Sequence[Claimant]],
    set_aside: Mapping[str, int],
) -> dict[str, int]:
    shares = {name: set_aside[name] for name in tier}
    taken, by_user = Counter[str](), Counter[tuple[str, str]]()
    jobs = sorted((job for name in tier for job in members[name]), key=lambda job: job.precedence)
    for job in jobs:
        taken[job.queue] += job.used
        by_user[job.queue, job.user] += job.used
    for job in jobs:
        pool, allotment = tier[job.queue], tier[job.queue].rules.max_allotment
        for more in (max(size - job.used, 0) for size in (job.full, job.minimum)):
            total = taken[job.queue] + more
            extra = max(total - shares[job.queue], 0)
            allowed = allotment is None or by_user[job.queue, job.user] + more <= allotment
            if allowed and extra <= left and _capped(pool, total) == total:
                taken[job.queue] = total
                by_user[job.queue, job.user] += more
                shares[job.queue] += extra
                left -= extra
                break
    return shares


def _within_queue(share: int, jobs: Sequence[Claimant]) -> dict[Key, int]:
    by_user: dict[str, list[Claimant]] = {}
    for job in jobs:
        by_user.setdefault(job.user, []).append(job)
    oldest_first = sorted(by_user, key=lambda user: (min(j.age for j in by_user[user]), user))
    demands = {user: Demand(1, sum(job.full for job in by_user[user])) for user in oldest_first}
    given = dict.fromkeys((job.key for job in jobs), 0)
    for user, left in divide(share, demands).items():
        for job in by_user[user]:
            if job.minimum <= left:
                given[job.key] = job.minimum
                left -= job.minimum
        growing = {job.key: job for job in by_user[user] if job.step and given[job.key]}
        growth = {key: Demand(1, job.full - job.minimum) for key, job in growing.items()}
        for key, more in divide(left, growth).items():
            given[key] += more - more % growing[key].step
    _lend(share - sum(given.values()), jobs, given)
    return given


def _lend(spare: int, jobs: Sequence[Claimant], given: dict[Key, int]) -> None:
    """Adds `spare` to `given`: to whole gangs first, then to elastic ones a step at a time."""
    by_user = Counter[str]()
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
