"""The arithmetic of shares and order in a tree of queues."""

import random

import pytest

from piton.api.base import Key
from piton.cluster.objects.queue import Queue, QueuePolicy, Rules
from piton.cluster.objects.queue_tree import MOST_LEVELS, QueueTree
from piton.queueing.share_arithmetic import (
    Claimant,
    Pool,
    job_shares,
    levels,
    queue_shares,
    summed_up,
)
from piton.queueing.waiting_order import waiting_order
from tests.simulation.teams import queue

FIXED = Rules(QueuePolicy.FIXED_SHARE)


def tree(pools):
    """Links pools whose names are paths: `a1` is under `a`."""
    return {
        name: pool._replace(
            above=tuple(name[:n] for n in range(len(name) - 1, 0, -1)),
            is_parent=any(other != name and other.startswith(name) for other in pools),
        )
        for name, pool in pools.items()
    }


def asking(**amounts):
    return [Claimant(Key("ann", name), name, full, full) for name, full in amounts.items()]


PLAIN = {"a": Pool(), "a1": Pool(), "a2": Pool(), "b": Pool()}
DESERVING = {
    "a": Pool(deserved=32, guarantee=16, cap=48),
    "a1": Pool(deserved=24, guarantee=8),
    "a2": Pool(deserved=8, guarantee=8),
    "b": Pool(deserved=32, guarantee=8),
}
ALL = asking(a1=64, a2=64, b=64)
SHARES = {
    "two children do not double a share": (PLAIN, ALL, [32, 16, 16, 32]),
    "a sibling gets what is not wanted": (PLAIN, asking(a1=64, a2=4, b=64), [32, 28, 4, 32]),
    "a parent's cap": (PLAIN | {"a": Pool(cap=8)}, ALL, [8, 4, 4, 56]),
    "a parent asks only for what its children may have": (
        PLAIN | {"a1": Pool(cap=4), "a2": Pool(cap=4)},
        ALL,
        [8, 4, 4, 56],
    ),
    "a child's tier": (PLAIN | {"a2": Pool(Rules(tier=1))}, ALL, [32, 0, 32, 32]),
    "a parent's tier": (PLAIN | {"a": Pool(Rules(tier=1))}, ALL, [64, 32, 32, 0]),
    "a parent's policy does nothing": (PLAIN | {"a": Pool(FIXED)}, ALL, [32, 16, 16, 32]),
    "a running fixed share raises its parent's": (
        PLAIN | {"a2": Pool(FIXED)},
        [*asking(a1=64, b=64), Claimant(Key("ann", "a2"), "a2", 40, 40, used=40)],
        [40, 0, 40, 24],
    ),
    "a parent's own jobs are one more child": (PLAIN, asking(a=64, a1=64, b=64), [32, 16, 0, 32]),
    "a child alone": (DESERVING, asking(a1=64), [48, 40, 8, 8]),
    "all get what they deserve": (DESERVING, ALL, [32, 24, 8, 32]),
    "the rest goes in proportion": (DESERVING, asking(a1=64, a2=64), [48, 36, 12, 8]),
    "deserved comes before a better tier": (
        PLAIN | {"a": Pool(deserved=16), "b": Pool(Rules(tier=1))},
        ALL,
        [16, 8, 8, 48],
    ),
    "too much is deserved": (
        PLAIN | {"a": Pool(deserved=96), "b": Pool(deserved=32)},
        asking(a1=96, b=64),
        [48, 48, 0, 16],
    ),
}


@pytest.mark.parametrize(("pools", "jobs", "want"), SHARES.values(), ids=SHARES)
def test_shares(pools, jobs, want):
    shares = queue_shares(64, tree(pools), jobs)
    assert [shares[name] for name in PLAIN] == want


def order_of(capacity, pools, jobs):
    shares, waiting = queue_shares(capacity, pools, jobs), {j.key for j in jobs if not j.used}
    return [job.key for job in waiting_order(shares, pools, jobs, waiting)]


def test_jobs_are_compared_where_their_paths_part():
    teams = ["a1", "a1", "a2", "a2", "b", "b"]
    jobs = [Claimant(Key(team, str(n)), team, 8, 8, age=(n,)) for n, team in enumerate(teams)]
    order = [key.namespace for key in order_of(32, tree(PLAIN), jobs)]
    assert order[:4] == ["a1", "b", "a2", "b"]


def random_pool(luck):
    policy = luck.choice([QueuePolicy.FAIR_SHARE] * 3 + [QueuePolicy.FIXED_SHARE])
    rules = Rules(policy, tier=luck.choice([1, 10, 10]), weight=luck.choice([100, 200, 700]))
    return Pool(rules, luck.choice([None, None, 24, 40]), deserved=luck.choice([0, 0, 8, 30]))


def random_jobs(luck, pools):
    jobs = []
    for n in range(luck.randrange(20)):
        team, least, step = luck.choice(list(pools)), luck.choice([1, 4, 8, 16]), luck.randrange(2)
        key = Key(luck.choice(["ann", "bob"]), str(n))
        jobs.append(Claimant(key, team, least, least + 8 * step, age=(n,), step=step))
    return jobs


@pytest.mark.parametrize("seed", range(200))
def test_no_cap_or_guarantee_is_broken_at_any_level(seed):
    luck = random.Random(seed)
    names = ["a", "a1", "a11", "a12", "a2", "b", "b1", "b2", "c"]
    pools = tree({n: random_pool(luck)._replace(guarantee=luck.choice([0, 0, 4])) for n in names})
    jobs, capacity = random_jobs(luck, pools), luck.randrange(36, 128)
    shares = queue_shares(capacity, pools, jobs)
    due = job_shares(shares, pools, jobs)
    fair = {q: sum(due.get(j.key, 0) for j in jobs if j.queue == q) for q in pools}
    given = summed_up(pools, fair)
    assert sum(shares[name] for name in "abc") <= capacity
    assert sum(fair.values()) <= capacity
    for name, pool in pools.items():
        assert shares[name] >= pool.guarantee
        assert max(shares[name], given[name]) <= (pool.cap or capacity)
        parts = {lower for q in pools for lower in levels(pools, q)[:-1] if lower[:-1] == name}
        assert sum(map(shares.get, parts)) <= shares[name]
    assert sorted(order_of(capacity, pools, jobs)) == sorted(job.key for job in jobs)


@pytest.mark.parametrize("seed", range(100))
def test_one_parent_over_all_queues_changes_nothing(seed):
    luck = random.Random(seed)
    flat = {name: random_pool(luck) for name in ("p1", "p2", "p3", "p4")}
    jobs, capacity = random_jobs(luck, flat), luck.randrange(128)
    nested = tree({"p": Pool(guarantee=capacity), **flat})
    assert (
        queue_shares(capacity, flat, jobs).items() <= queue_shares(capacity, nested, jobs).items()
    )
    assert order_of(capacity, flat, jobs) == order_of(capacity, nested, jobs)


def linked(**parents):
    queues = QueueTree()
    for name, parent in parents.items():
        queues.put(Queue.parse(queue(name, {"parent": parent})))
    return queues


LINKS = {
    "root is the top": ({"root": "a", "a": "root", "b": "a"}, "ba", {}),
    "a missing parent": ({"a": "gone", "b": "a"}, "ba", {"a": "ParentNotFound"}),
    "its own parent": ({"b": "b"}, "b", {"b": "InvalidParent"}),
    "a loop": ({"b": "c", "c": "d", "d": "c"}, "bc", dict.fromkeys("cd", "InvalidParent")),
}


@pytest.mark.parametrize(("parents", "lineage", "codes"), LINKS.values(), ids=LINKS)
def test_links(parents, lineage, codes):
    queues = linked(**parents)
    assert queues.lineage("b") == tuple(lineage)
    assert {q.name: each.code for q in queues for each in queues.problems_of(q)} == codes


def test_a_queue_that_is_too_deep_stays_under_its_top():
    queues = linked(**{f"q{n}": f"q{n - 1}" if n else "" for n in range(2000)})
    lineage = queues.lineage("q1999")
    assert (len(lineage), lineage[-1]) == (MOST_LEVELS, "q0")
    assert "too deep" in next(queues.problems_of(queues.named("q1999"))).message
