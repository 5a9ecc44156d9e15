"""Matching many selectors at once gives the same answers as matching them one by one."""

import random

import pytest

from piton.cluster.objects.matcher import Matcher
from piton.cluster.objects.selectors import Requirement, matches

KEYS, VALUES = "abcd", ["", "x", "-1", "0", "1", "2", "02", "1_0"]
OPERATORS = ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]


def selector(rng):
    values = (frozenset(rng.sample(VALUES, rng.choice([0, 1, 1, 1, 4]))) for _ in range(3))
    written = [Requirement(rng.choice(KEYS), rng.choice(OPERATORS), each) for each in values]
    return tuple(written[: rng.choice([0, 1, 1, 2, 3])])


def labels(rng):
    return {key: rng.choice(VALUES) for key in rng.sample(KEYS, rng.randint(0, 4))}


@pytest.mark.parametrize("seed", range(20))
def test_the_rules_met_are_those_whose_selectors_all_match(seed):
    rng = random.Random(seed)
    rules = [(selector(rng), selector(rng)) for _ in range(seed * 5)]
    matcher = Matcher(rules)
    for sources in [(labels(rng), labels(rng)) for _ in range(50)]:
        met = [n for n, rule in enumerate(rules) if all(map(matches, rule, sources))]
        assert matcher.matching(*sources) == matcher.mask_of(met)
        assert sorted(matcher.numbers_in(matcher.mask_of(met))) == met
