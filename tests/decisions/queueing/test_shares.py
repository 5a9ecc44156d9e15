"""The arithmetic of shares, and the order that follows from it."""

import random
from collections import Counter

import pytest

from piton.api.base import Key
from piton.api.volcano import QueueSpec
from piton.cluster.objects.queue import Queue, QueuePolicy, Rules, queue_problems
from piton.queueing.share_arithmetic import Claimant, Demand, Pool, divide, job_shares, queue_shares
from piton.queueing.waiting_order import waiting_order
from tests.simulation.teams import queue

FIXED, RESERVE = Rules(QueuePolicy.FIXED_SHARE), Rules(QueuePolicy.RESERVE)


def job(name, team, full, minimum=None, *, user="ann", age=0, **more):
    return Claimant(Key(user, name), team, minimum or full, full, age=(age,), **more)


def weighted(weight, **more):
    return Pool(Rules(weight=weight), **more)


ABC = {"a": weighted(200), "b": weighted(100), "c": weighted(100)}
HUNGRY = [job("a", "a", 64), job("b", "b", 64), job("c", "c", 6)]
SHARES = {
    "example A": (ABC, HUNGRY, [39, 19, 6]),
    "example A with a capability": (ABC | {"a": weighted(200, cap=24)}, HUNGRY, [24, 34, 6]),
    "a better tier takes all it can use": (ABC | {"b": Pool(Rules(tier=9))}, HUNGRY, [0, 64, 0]),
    "a guarantee is a floor": (ABC | {"b": weighted(100, guarantee=40)}, HUNGRY, [18, 40, 6]),
    "an idle guarantee is not lent": (
        ABC | {"c": weighted(100, guarantee=16)},
        HUNGRY,
        [32, 16, 16],
    ),
    "not even to a better tier": (
        ABC | {"a": Pool(Rules(tier=1)), "c": weighted(100, guarantee=16)},
        HUNGRY,
        [48, 0, 16],
    ),
    "a waiting fixed-share job comes first in its tier": (
        ABC | {"c": Pool(FIXED)},
        HUNGRY,
        [39, 19, 6],
    ),
    "but takes nothing if it is too big": (
        ABC | {"c": Pool(FIXED)},
        [*HUNGRY[:2], job("c", "c", 65)],
        [43, 21, 0],
    ),
    "or beyond its user's allotment": (
        ABC | {"c": Pool(Rules(QueuePolicy.FIXED_SHARE, max_allotment=4))},
        HUNGRY,
        [43, 21, 0],
    ),
    "a running one is out of every tier's reach": (
        ABC | {"a": Pool(Rules(tier=1)), "c": Pool(FIXED)},
        [*HUNGRY[:2], job("c", "c", 6, used=6)],
        [58, 0, 6],
    ),
    "a reserved node counts whole": (ABC | {"c": Pool(RESERVE, reserved=16)}, HUNGRY, [32, 16, 16]),
}


@pytest.mark.parametrize(("pools", "jobs", "want"), SHARES.values(), ids=SHARES)
def test_queue_shares(pools, jobs, want):
    shares = queue_shares(64, pools, jobs)
    assert [shares[name] for name in "abc"] == want


def test_example_b_three_levels():
    pools = {"fixed": Pool(FIXED), "lab": weighted(100), "dev": weighted(50)}
    jobs = [
        job("F", "fixed", 16, used=16),
        job("D", "dev", 8),
        job("A1", "lab", 32, 4, step=2, age=1),
        job("A2", "lab", 32, 4, step=2, age=2),
        job("B", "lab", 32, 8, step=8, age=3, user="bob"),
    ]
    shares = queue_shares(64, pools, jobs)
    assert shares == {"fixed": 16, "lab": 40, "dev": 8}
    due = {key.name: chips for key, chips in job_shares(shares, pools, jobs).items()}
    assert due == {"A1": 12, "A2": 12, "B": 16, "D": 8}


@pytest.mark.parametrize(("limit", "want"), [(None, 16), (4, 12), (0, 8)])
def test_what_a_queue_cannot_use_is_lent_up_to_the_borrowing_limit(limit, want):
    pools = {"a": Pool(Rules(borrowing_limit=limit)), "b": Pool()}
    jobs = [job("elastic", "a", 16, 2, step=2), job("whole", "b", 12)]
    due = job_shares(queue_shares(16, pools, jobs), pools, jobs)
    assert {key.name: chips for key, chips in due.items()} == {"elastic": want, "whole": 0}


def test_division_gives_out_all_that_is_wanted_and_no_more():
    rng = random.Random(0)
    for _ in range(500):
        demands = {
            n: Demand(rng.randint(1, 300), rng.randint(0, 40)) for n in range(rng.randint(1, 6))
        }
        amount = rng.randint(0, 120)
        given = divide(amount, demands)
        assert sum(given.values()) == min(amount, sum(each.amount for each in demands.values()))
        assert all(given[name] <= each.amount for name, each in demands.items())
        for name, demand in demands.items():
            fair = amount * demand.weight // sum(each.weight for each in demands.values())
            assert given[name] >= min(fair, demand.amount)


def order(capacity, pools, jobs):
    shares = queue_shares(capacity, pools, jobs)
    waiting = {each.key for each in jobs if not each.used}
    return [each.key.name for each in waiting_order(shares, pools, jobs, waiting)]


def test_queues_take_turns_by_weight():
    jobs = [job(f"{team}{n}", team, 8, age=n) for team in "ab" for n in range(6)]
    first = order(48, {"a": weighted(200), "b": weighted(100)}, jobs)[:6]
    assert Counter(name[0] for name in first) == {"a": 4, "b": 2}


def test_users_take_turns_inside_a_queue_and_priority_orders_one_users_jobs():
    jobs = [
        job("running", "a", 8, used=8),
        job("old", "a", 8, age=1),
        job("urgent", "a", 8, age=2, priority=5),
        job("bobs", "a", 8, age=3, user="bob"),
    ]
    assert order(64, {"a": Pool()}, jobs) == ["bobs", "urgent", "old"]
    assert order(64, {"a": Pool(FIXED)}, jobs) == ["urgent", "old", "bobs"]


def test_one_tier_serves_reserve_then_fixed_then_fair():
    pools = {"fair": Pool(), "fixed": Pool(FIXED), "reserve": Pool(RESERVE)}
    jobs = [job(name, name, 8, age=age) for age, name in enumerate(pools)]
    assert order(64, pools, jobs) == ["reserve", "fixed", "fair"]


RULES = {
    "defaults": ({}, {}, Rules(tier=10, weight=100), ""),
    "Volcano's own fields": ({"weight": 3, "priority": 4}, {}, Rules(tier=6, weight=300), ""),
    "ours win": (
        {"weight": 3, "priority": 4},
        {"priority": -1, "share_weight": 7},
        Rules(tier=-1, weight=7),
        "",
    ),
    "a reservation has one node": (
        {},
        {"policy": "RESERVE"},
        Rules(QueuePolicy.RESERVE, instances=1),
        "",
    ),
    "a misspelt policy": ({}, {"policy": "fixed_share"}, Rules(), "Did you mean FIXED_SHARE?"),
    "a word for a number": (
        {"weight": 2},
        {"share_weight": "big"},
        Rules(weight=200),
        'share-weight is "big"',
    ),
    "a weight of 0": ({}, {"share_weight": 0}, Rules(), "from 1 up"),
    "a misspelt key": ({}, {"max_proceses": 3}, Rules(), "Did you mean piton.sh/max-processes?"),
    "a key of another policy": (
        {},
        {"instances": 3},
        Rules(),
        "does nothing under policy FAIR_SHARE",
    ),
    "namespaces": ({}, {"namespaces": " a, b ,"}, Rules(namespaces=frozenset("ab")), ""),
    "no namespaces": ({}, {"namespaces": " "}, Rules(namespaces=frozenset()), "admits nobody"),
    "a pattern": ({}, {"namespaces": "*"}, Rules(namespaces=frozenset("*")), "Use whole names"),
    "deserved": ({"deserved": {"cpu": 1}}, {}, Rules(), "only chips can be deserved"),
}


@pytest.mark.parametrize(("spec", "marks", "rules", "warning"), RULES.values(), ids=RULES)
def test_a_queues_rules(spec, marks, rules, warning):
    parsed = Queue.parse(queue("q", spec, **marks))
    assert parsed.rules == rules
    assert len(parsed.problems) == bool(warning)
    assert warning in " ".join(problem.message for problem in parsed.problems)


CHIP, MEANT = "huawei.com/Ascend910", "Did you mean huawei.com/Ascend910?"
RESOURCES = {
    "the wrong case": ({"huawei.com/ascend910": 8}, {}, "UnknownResource", MEANT),
    "no domain": ({"Ascend910": 8}, {}, "UnknownResource", MEANT),
    "a wrong domain": ({}, {"hauwei.com/Ascend910": 8}, "UnknownResource", MEANT),
    "a lost letter": ({}, {"huawei.com/Asend910": 8}, "UnknownResource", MEANT),
    "a model's name": ({"huawei.com/Ascend910B": 8}, {}, "UnknownResource", MEANT),
    "a plural": ({"cpus": 8}, {}, "UnknownResource", "Did you mean cpu?"),
    "guaranteed CPUs": ({}, {"cpu": 8}, "NoEffect", "only chips can be guaranteed"),
    "a guarantee above the cap": ({CHIP: 8}, {CHIP: 16}, "ConflictingSettings", "counts as 8"),
}


@pytest.mark.parametrize(("cap", "guarantee", "code", "text"), RESOURCES.values(), ids=RESOURCES)
def test_a_resource_that_does_not_act_is_a_problem(cap, guarantee, code, text):
    spec = QueueSpec.model_validate({"capability": cap, "guarantee": {"resource": guarantee}})
    (problem,) = queue_problems({}, spec)
    assert (problem.code, problem.path[-1]) == (code, *(guarantee or cap))
    assert text in problem.message


def test_other_vendors_resources_may_be_capped():
    others = ("nvidia.com/gpu", "huawei.com/rdma", "hugepages-2Mi", f"{CHIP}-2c", "pods", CHIP)
    assert not queue_problems({}, QueueSpec(capability=dict.fromkeys(others, 1)))
