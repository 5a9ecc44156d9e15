"""The rounds alone, on many more clusters than the simulation could run."""

import random

import pytest

from piton.api.node_check import Check, Verdict
from piton.node_check import rounds


def run(wanted, spare, fails, places=None):
    places = places or dict.fromkeys([*wanted, *spare], "")
    check = Check(nodes=tuple(wanted), began_at=0, round_began_at=0)
    while pairs := rounds.next_pairs(
        check,
        {node: places[node] for node in check.members},
        {node: places[node] for node in spare if node not in check.members},
    ):
        nodes = [node for pair in pairs for node in pair.nodes]
        assert len(nodes) == len(set(nodes)), "a node is in two pairs at once"
        ended = (p.changed(verdict=Verdict.FAILED if fails(p) else Verdict.PASSED) for p in pairs)
        check = rounds.with_results(check.changed(pairs=(*check.pairs, *pairs)), list(ended))
    return check


def out(check):
    return {node for node in check.members if rounds.verdict_on(check, node) is Verdict.FAILED}


def cluster(chance):
    nodes = [f"n{number:02}" for number in range(chance.randint(1, 20))]
    cut = chance.randint(1, len(nodes))
    return nodes, nodes[:cut], nodes[cut:]


def test_no_good_node_is_out_however_many_are_bad():
    for seed in range(1500):
        nodes, wanted, spare = cluster(chance := random.Random(seed))
        bad = set(chance.sample(nodes, chance.randint(0, len(nodes))))
        assert out(run(wanted, spare, lambda pair, bad=bad: bad & {*pair.nodes})) <= bad, seed


@pytest.mark.parametrize(("flaky", "most_mistakes"), [(1, 0), (2, 30)])
def test_it_takes_two_nodes_that_fail_now_and_then_and_bad_luck(flaky, most_mistakes):
    mistakes = 0
    for seed in range(1000):
        nodes, wanted, spare = cluster(chance := random.Random(seed))
        bad = set(chance.sample(nodes, min(flaky, len(nodes))))
        check = run(wanted, spare, lambda p, b=bad, c=chance: b & {*p.nodes} and c.random() < 0.7)
        mistakes += not out(check) <= bad
    assert mistakes <= most_mistakes


def test_a_lone_bad_node_is_always_found_among_three_or_more():
    for seed in range(300):
        nodes, wanted, spare = cluster(chance := random.Random(seed))
        bad = chance.choice(wanted)
        check = run(wanted, spare, lambda pair, bad=bad: bad in pair.nodes)
        assert out(check) == ({bad} if len(nodes) > 2 else set()), seed


def test_neighbours_are_paired_and_only_odd_ones_across():
    places = dict(zip("abcdef", "121122", strict=True))
    pairs = run("abcdef", "", lambda _: False, places).pairs
    assert [pair.nodes for pair in pairs] == [("a", "c"), ("b", "e"), ("d", "f")]


@pytest.mark.parametrize(
    ("seconds", "slow"), [([9, 9, 9, 19], [3]), ([9, 9, 9, 18], []), ([9, 9, 90], [])]
)
def test_among_four_pairs_twice_the_median_is_a_failure(seconds, slow):
    nodes = dict.fromkeys("abcdefgh"[: 2 * len(seconds)], "")
    check = Check(nodes=tuple(nodes), began_at=0, round_began_at=0)
    pairs = rounds.next_pairs(check, nodes, {})
    timed = (
        p.changed(verdict=Verdict.PASSED, seconds=s) for p, s in zip(pairs, seconds, strict=True)
    )
    judged = rounds.with_results(check.changed(pairs=tuple(pairs)), list(timed)).pairs
    assert [number for number, p in enumerate(judged) if p.verdict is Verdict.FAILED] == slow


def test_a_pair_across_super_pods_is_not_held_to_the_time_of_one_within():
    places = dict(zip("abcdefghij", "1111111112", strict=True))
    check = Check(nodes=tuple(places), began_at=0, round_began_at=0)
    pairs = rounds.next_pairs(check, places, {})
    timed = [p.changed(verdict=Verdict.PASSED, seconds=50 if "j" in p.nodes else 9) for p in pairs]
    judged = rounds.with_results(check.changed(pairs=tuple(pairs)), timed).pairs
    assert {pair.verdict for pair in judged} == {Verdict.PASSED}
