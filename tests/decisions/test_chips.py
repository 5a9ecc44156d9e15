"""Which chips a pod gets, and on which node."""

from itertools import combinations

import pytest

from piton.model.kinds import KINDS, Rule, kind_of_node
from piton.policy.placement.chips import choose_chips
from tests.support.world import World

ALL = range(8)

# Kind, chips wanted, free chips by node, and where the pod lands.
CASES = {
    "a ring of 3 beats a ring of 2": ("module", 1, {"a": [1, 2, 5, 6, 7]}, ("a", (5,))),
    "a lone chip is best of all": ("module", 1, {"a": [0, 1, 2], "b": [4]}, ("b", (4,))),
    "two chips leave an even ring": (
        "module",
        2,
        {"a": [1, 2, 3], "b": [4, 5, 6, 7]},
        ("b", (4, 5)),
    ),
    "four chips never span rings": ("module", 4, {"a": [1, 2, 3, 4, 5, 6]}, None),
    "eight chips are the node": ("module", 8, {"a": ALL[:7], "b": ALL}, ("b", tuple(ALL))),
    "the fullest node that fits": (
        "module-910b-8",
        3,
        {"a": ALL, "b": [1, 3, 4, 6]},
        ("b", (1, 3, 4)),
    ),
    "a tie goes by name": ("module-910b-8", 1, {"b": ALL, "a": ALL}, ("a", (0,))),
}


@pytest.mark.parametrize(("kind", "size", "free", "seat"), CASES.values(), ids=CASES)
def test_choice(kind, size, free, seat):
    world = World()
    for node, chips in free.items():
        world.add_node(node, kind)
        world.add_foreign_pod(f"on-{node}", node, [chip for chip in ALL if chip not in chips])
    assert world.submit(pods=1, chips=size).seats().get("master-0") == seat


def test_an_intact_node_beats_a_better_fit_on_a_damaged_one():
    world = World(2)
    world.break_chip("n0", 7)
    assert world.submit(pods=1, chips=7).nodes() == ["n1"]


def test_the_nodes_own_kind_decides_when_the_job_names_none():
    world = World(1, "module")
    world.add_node("z", "module-910b-8")
    assert world.submit(pods=1, chips=3).nodes() == ["z"]


def test_the_schedule_policy_overrides_the_nodes_kind():
    policy = {"huawei.com/schedule_policy": "chip4-node8"}
    assert World(1, "module").submit(pods=1, chips=3, annotations=policy).nodes() == ["n0"]


@pytest.mark.parametrize(
    ("labels", "chips", "name"),
    [
        ({"accelerator-type": "850-Atlas-8p-8"}, 8, "module-910b-8"),
        ({"node.kubernetes.io/npu.chip.name": "910B3"}, 8, "module-910b-8"),
        ({"node.kubernetes.io/npu.chip.name": "910ProB"}, 8, "module"),
        ({}, 8, "module"),
        ({}, 16, None),
        ({"accelerator-type": "half"}, 4, None),
    ],
)
def test_kind_of_node(labels, chips, name):
    kind = kind_of_node(labels, chips)
    assert (kind and kind.name) == name


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
def test_a_choice_exists_exactly_when_the_rule_allows_one(kind):
    def legal(chips):
        groups = {chip // kind.group_size for chip in chips}
        return {
            Rule.ANY: True,
            Rule.ONE_GROUP: len(groups) == 1,
            Rule.WHOLE_GROUPS: len(groups) * kind.group_size == len(chips),
        }[kind.rules[len(chips)]]

    for mask in range(2**kind.node_size):
        free = {chip for chip in range(kind.node_size) if mask >> chip & 1}
        for size in kind.rules:
            options = set(filter(legal, combinations(sorted(free), size)))
            choice = choose_chips(kind, size, free)
            assert choice.chips in options if choice else not options
