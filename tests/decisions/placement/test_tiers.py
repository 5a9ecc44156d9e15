"""Volcano's HyperNodes, networkTopology and subGroupPolicy."""

import pytest

from piton.api.base import Key
from piton.api.resources import HYPER_NODE, POD, POD_GROUP
from piton.diagnostics.explain.explanation import explain_job
from piton.reconcile.hyper_nodes import hyper_node_warnings
from tests.simulation.diagnosing import about, reviewed
from tests.simulation.external import pod, pod_group, template
from tests.simulation.serving import GROUP_NAME, Serving
from tests.support import objects
from tests.support.objects import CHIP, FORCE

PARTITION = "volcano.sh/partition-id"
MODE, TIER = "volcano.sh/network-topology-mode", "volcano.sh/network-topology-highest-tier"


def hard(tier):
    return {
        "mode": "hard",
        "highestTierAllowed" if isinstance(tier, int) else "highestTierName": tier,
    }


def add_domain(world, name, tier, kind, *selectors, **spec):
    members = [{"type": kind, "selector": each} for each in selectors]
    world.put(
        HYPER_NODE, {"metadata": {"name": name}, "spec": {"tier": tier, "members": members, **spec}}
    )


def exactly(*names):
    return [{"exactMatch": {"name": name}} for name in names]


def tree(*sizes, **settings):
    """Leaves s0, s1 and s2 have nodes a0.., b0.. and c0... The first two are under s4."""
    world = Serving(**settings)
    for letter, size in zip("abc", sizes, strict=False):
        for number in range(size):
            world.add_node(f"{letter}{number}", labels={"leaf": letter})
    add_domain(world, "s0", 1, "Node", *exactly(*(f"a{n}" for n in range(9))), tierName="leaf")
    add_domain(world, "s1", 1, "Node", {"regexMatch": {"pattern": "^b[0-9]$"}}, tierName="leaf")
    add_domain(world, "s2", 1, "Node", {"labelMatch": {"matchLabels": {"leaf": "c"}}})
    add_domain(world, "s4", 2, "HyperNode", *exactly("s0", "s1"), tierName="spine")
    return world


def add_pods(world, numbers, size=1, chips=8, **options):
    for number in numbers:
        labels = {PARTITION: str(number // size)} | options.get("labels", {})
        world.put(POD, pod(f"g-{number}", template(chips, labels, {GROUP_NAME: "g"})))
    return world.wait(1)


def run(world, pods, least=None, size=1, chips=8, labels=None, **spec):
    world.put(POD_GROUP, pod_group("g", {"minMember": least or pods, **spec}, labels=labels or {}))
    return add_pods(world, range(pods), size, chips)


def leaves(world, prefix="g-"):
    return "".join(node[0] for _, node in sorted(world.places(prefix).items()))


@pytest.mark.parametrize(
    ("free", "pods", "limit", "landing"),
    [
        ((2, 3), 3, hard(1), "bbb"),
        ((2, 3), 4, hard(1), ""),
        ((2, 3), 4, hard(2), "aabb"),
        ((2, 3), 4, hard("spine"), "aabb"),
        ((2, 3), 4, hard("leaf"), ""),
        ((3, 2), 2, hard(2), "bb"),
        ((1, 1, 3), 2, hard(2), "cc"),
        ((1, 1, 1), 3, hard(2), ""),
        ((1, 1, 1), 3, hard(3), "abc"),
        ((1, 1, 1), 3, {"mode": "hard"}, "abc"),
        ((1, 1, 1), 3, {"mode": "soft", "highestTierAllowed": 1}, "abc"),
        ((1, 1, 2), 2, {"mode": "soft"}, "cc"),
    ],
)
def test_the_lowest_tier_and_then_the_fullest_domain(free, pods, limit, landing):
    assert leaves(run(tree(*free), pods, networkTopology=limit)) == landing


def test_pods_may_share_a_node():
    assert leaves(run(tree(2, 1), 4, chips=2, networkTopology=hard(1))) == "bbbb"


@pytest.mark.parametrize(
    ("limit", "said"),
    [
        (hard(1), "under one HyperNode of tier 1 or lower; the roomiest, s1, has room for 3."),
        (hard("leaf"), "of tier 1 (leaf) or lower"),
        (hard("rack"), "no HyperNode has that tierName (there are: leaf, spine)"),
        (hard(0), "tier 0 or lower; there is none"),
        ({"mode": "firm"}, "spec.networkTopology.mode"),
    ],
)
def test_a_wait_names_the_tier_and_the_roomiest_domain(limit, said):
    assert said in run(tree(2, 3), 4, networkTopology=limit).group_says()


def test_explain_knows_what_keeps_the_job_out_of_a_domain():
    world = tree(2, 4)
    world.add_foreign_pod("squatter", "b0", range(8))
    answer = about(explain_job, run(world, 4, networkTopology=hard(1)), "g")
    assert "the roomiest, s1, has room for 3" in answer.message
    assert [step.target for change in answer.changes for step in change.steps] == [
        "default/squatter"
    ]


@pytest.mark.parametrize(("tier", "landing"), [(1, "aa"), (2, "aab")])
def test_later_pods_stay_within_the_allowed_ancestor(tier, landing):
    world = add_pods(run(tree(2, 3, 3), 2, networkTopology=hard(tier)), [2])
    assert leaves(world) == landing


def test_a_minimum_starts_in_the_roomiest_domain():
    assert leaves(run(tree(2, 3), 5, least=2, networkTopology=hard(1))) == "bbb"


def test_a_new_hyper_node_wakes_a_waiting_job():
    world = run(tree(1, 0, 1), 2, networkTopology=hard(2))
    add_domain(world, "s5", 2, "HyperNode", {"regexMatch": {"pattern": "s[02]"}})
    assert leaves(world.wait(1)) == "ac"


def test_pod_annotations_set_the_limit_and_a_replacement_keeps_it():
    world = tree(1, 3, 4).deploy(
        replicas=2, labels=FORCE | {"pod-rescheduling": "on"}, annotations={TIER: "1"}
    )
    world.break_chip("b0", 0)
    assert sorted(world.wait(10).places().values()) == ["b1", "b2"]
    world.break_chip("b1", 0)
    assert list(world.wait(10).places().values()) == ["b2"]


@pytest.mark.parametrize(
    ("keys", "said"), [({MODE: "firm"}, "counts as hard"), ({TIER: "one"}, "counts as unset")]
)
def test_a_bad_annotation_gets_a_warning(keys, said):
    assert any(said in each for each in tree(2).deploy(annotations=keys).told("Deployment"))


def test_preemption_frees_one_domain():
    world = tree(2, 2, preemption=True)
    for node in ("a0", "b0", "a1", "b1"):
        world.add(node, "x", on=node)
    run(world, 2, networkTopology=hard(1), queue="y").wait(60)
    assert (len(set(leaves(world))), len(leaves(world)), len(world.evicted())) == (1, 2, 2)


@pytest.mark.parametrize(
    ("selector", "said"),
    [
        ({"exactMatch": {"name": "s4"}}, "makes a loop of HyperNodes s4, s5"),
        ({"regexMatch": {"pattern": "(s"}}, "spec.members[0].selector.regexMatch"),
        ({"regexMatch": {"pattern": "((a{100}){10}){1}" * 50}}, "too complex"),
    ],
)
def test_a_broken_hyper_node_stops_only_the_jobs_that_need_it(selector, said):
    world = tree(2, 2)
    add_domain(world, "s5", 2, "HyperNode", selector)
    add_domain(world, "s4", 2, "HyperNode", *exactly("s0", "s1", "s5"))
    is_loop = "loop" in said
    assert (said in run(world, 4, networkTopology=hard(2)).group_says()) == is_loop
    assert all(
        said in each.body["message"] for each in hyper_node_warnings(world.cache, 0).values()
    )
    assert len(hyper_node_warnings(world.cache, 0)) == 1 + is_loop
    assert len(world.deploy(annotations={TIER: "1"}).places()) == (2 if is_loop else 4)


def test_a_pattern_that_would_backtrack_for_ever_is_just_a_pattern():
    world = tree()
    for name in ("a" * 60 + "b", "a" * 60):
        world.add_node(name)
    add_domain(world, "s9", 1, "Node", {"regexMatch": {"pattern": "^(a+)+$"}})
    assert run(world, 1, networkTopology=hard(1)).places() == {"g-0": "a" * 60}


def test_patterns_that_are_too_complex_together_still_match():
    world = tree(1)
    patterns = (f"^a0$|x{n}[a-z]{{1000}}[0-9]{{500}}" for n in range(255))
    add_domain(world, "s9", 0, "Node", *({"regexMatch": {"pattern": p}} for p in patterns))
    assert run(world, 1, networkTopology=hard(0)).places() == {"g-0": "a0"}


def partitions(size, least=0, limit=None, **more):
    policy = {
        "name": "worker",
        "matchLabelKeys": [PARTITION],
        "subGroupSize": size,
        "minSubGroups": least,
    }
    return [policy | ({"networkTopology": limit} if limit else {}) | more]


def test_one_partition_runs_and_the_other_waits_whole():
    world = run(tree(5, 3), 8, least=4, size=4, subGroupPolicy=partitions(4, 1, hard(1)))
    assert leaves(world) == "aaaa"
    said = "Subgroup worker/1 needs room for 4 pods under one HyperNode of tier 1 or lower;"
    assert f"{said} the roomiest, s1, has room for 3." in world.gang_of("g")["backlog"]["message"]
    world.add_node("b3")
    assert leaves(world.wait(1)) == "aaaabbbb"


@pytest.mark.parametrize(
    ("free", "least", "needed", "limit", "outer", "landing"),
    [
        ((2, 1, 2), 4, 2, hard(1), None, "aacc"),
        ((2, 1, 2), 4, 2, hard(1), hard(2), ""),
        ((2, 2, 2), 4, 2, hard(1), hard(2), "aabb"),
        ((2, 1), 1, 2, None, None, ""),
        ((2, 1), 1, 1, None, None, "aa"),
        ((2, 1), 3, 0, None, None, ""),
        ((1, 1), 1, 0, None, None, "ab"),
        ((1,), 1, 0, None, None, ""),
    ],
)
def test_a_subgroup_binds_whole_inside_both_limits(free, least, needed, limit, outer, landing):
    spec = {"subGroupPolicy": partitions(2, needed, limit), "networkTopology": outer}
    assert leaves(run(tree(*free), 4, least, size=2, **spec)) == landing


def test_a_cap_that_cuts_through_a_subgroup_is_named():
    world = tree(4).add_queue("default", {"capability": {CHIP: 24}})
    run(world, 4, least=2, size=2, subGroupPolicy=partitions(2, 1))
    assert (leaves(world), world.gang_of("g")["backlog"]["reason"]) == ("aa", "QueueFull")


def test_a_subgroup_waits_for_all_of_its_pods():
    world = run(tree(4), 3, least=2, size=2, subGroupPolicy=partitions(2))
    assert (leaves(world), leaves(add_pods(world, [3], size=2))) == ("aa", "aaaa")


@pytest.mark.parametrize(
    "more",
    [
        {"matchLabelKeys": []},
        {"labelSelector": {"matchLabels": {"a": "b"}}},
        {"matchLabelKeys": ["absent"]},
    ],
)
def test_a_pod_that_no_entry_matches_is_in_no_subgroup(more):
    assert leaves(run(tree(1), 2, least=1, size=2, subGroupPolicy=partitions(2, **more))) == "a"


def test_a_subgroup_s_replacement_stays_beside_its_peers():
    world = run(tree(3, 2, 3), 4, least=2, size=2, subGroupPolicy=partitions(2, 1, hard(1)))
    assert leaves(world) == "bbaa"
    world.remove(POD, Key("default", "g-3"))
    world.break_chip("a1", 0)
    assert add_pods(world.wait(40), [3], size=2).places()["g-3"] == "a2"


@pytest.mark.parametrize(("least", "starts"), [(3, False), (2, True)])
def test_task_minimums_count_only_if_they_are_part_of_the_minimum(least, starts):
    world = tree(3)
    world.put(
        POD_GROUP,
        pod_group("g", {"minMember": least, "minTaskMember": {"prefill": 1, "decode": 2}}),
    )
    for number in range(3):
        world.put(
            POD,
            pod(
                f"g-{number}",
                template(annotations={GROUP_NAME: "g", "volcano.sh/task-spec": "prefill"}),
            ),
        )
    assert bool(world.wait(1).places()) == starts


def test_piton_check_accepts_the_fields_and_names_what_does_nothing():
    good = pod_group(
        "g", {"networkTopology": hard(1), "subGroupPolicy": partitions(2, 1, hard("leaf"))}
    )
    idle = pod_group("g", {"networkTopology": {"mode": "hard"}, "subGroupPolicy": [{"name": "a"}]})
    assert [len(reviewed(each).findings) for each in (good, idle)] == [0, 2]


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"tier": 1, "members": [{"type": "Node", "selector": exactly("a")[0]}]}, None),
        ({"tier": "one"}, "number"),
        (
            {
                "tier": 1,
                "members": [{"type": "Node", "selector": {"regexMatch": {"pattern": "("}}}],
            },
            "no regular expression",
        ),
    ],
)
def test_piton_check_judges_a_hyper_node(spec, said):
    head = {"apiVersion": HYPER_NODE.api_version, "kind": "HyperNode", "metadata": {"name": "s0"}}
    findings = reviewed(head | {"spec": spec}).findings
    assert [said in each.message for each in findings] == [True] * bool(said)


def test_an_ascend_job_is_told_that_the_annotations_do_nothing():
    findings = reviewed(objects.job(annotations={TIER: "1"})).findings
    assert sum("does nothing on an AscendJob" in each.message for each in findings) == 1
