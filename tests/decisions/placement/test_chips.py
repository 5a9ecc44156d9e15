"""Which chips a pod gets, and on which node."""

import random
from collections import Counter
from itertools import combinations

import pytest

from piton.cluster.hardware.families import Family
from piton.cluster.hardware.kinds import KINDS, ChipRule, kind_of_node
from piton.placement.chips import choose_chips
from tests.simulation.world import World
from tests.support.objects import FORCE, role

ALL = range(8)
BY_CARD, DUO = {"npu-310-strategy": "card"}, {"duo": "true"}
# Each kind's nodes, and the job labels that choose it.
HARDWARE = {
    "module": ("Ascend910", 8, {}),
    "half": ("Ascend910", 4, {}),
    "card-910b-2": ("Ascend910", 2, {}),
    "module-910b-8": ("Ascend910", 8, {}),
    "module-910b-16": ("Ascend910", 16, {}),
    "module-a3-16": ("Ascend910", 16, {}),
    "310-card": ("Ascend310", 16, BY_CARD),
    "310-chip": ("Ascend310", 16, {}),
    "310p": ("Ascend310P", 8, {}),
    "310p-duo-card": ("Ascend310P", 8, DUO | BY_CARD),
    "310p-duo-chip": ("Ascend310P", 8, DUO),
    "310p-duo-distributed": ("Ascend310P", 8, DUO | BY_CARD | {"distributed": "true"}),
}
OFFSET_RINGS = [0, 1, 2, 3, 4, 9, 10, 11, 12, 13]

# Kind, chips wanted, free chips by node, and where the pod lands.
CASES = {
    "a ring of 3 beats a ring of 2": ("module", 1, {"a": [1, 2, 5, 6, 7]}, ("a", (5,))),
    "a lone chip is best of all": ("module", 1, {"a": [0, 1, 2], "b": [4]}, ("b", (4,))),
    "two leave an even ring": ("module", 2, {"a": [1, 2, 3], "b": [4, 5, 6, 7]}, ("b", (4, 5))),
    "four chips never span rings": ("module", 4, {"a": [1, 2, 3, 4, 5, 6]}, None),
    "eight chips are the node": ("module", 8, {"a": ALL[:7], "b": ALL}, ("b", tuple(ALL))),
    "half takes any two": ("half", 2, {"a": [0, 3]}, ("a", (0, 3))),
    "a card": ("card-910b-2", 1, {"a": [0, 1], "b": [1]}, ("b", (1,))),
    "the fullest node": ("module-910b-8", 3, {"a": ALL, "b": [1, 3, 4, 6]}, ("b", (1, 3, 4))),
    "a tie goes by name": ("module-910b-8", 1, {"b": ALL, "a": ALL}, ("a", (0,))),
    "the tighter ring": ("module-910b-16", 3, {"a": [*ALL, 9, 10, 13, 15]}, ("a", (9, 10, 13))),
    "alone, ten need mirrored pairs": ("module-910b-16", 10, {"a": OFFSET_RINGS}, None),
    "the lowest pairs": (
        "module-910b-16",
        10,
        {"a": range(1, 16)},
        ("a", (1, 2, 3, 4, 5, *range(9, 14))),
    ),
    "whole packages": ("module-a3-16", 4, {"a": [1, 2, 3, 4, 8, 9]}, ("a", (2, 3, 8, 9))),
    "a half-used package": (
        "module-a3-16",
        1,
        {"a": [6, 7], "b": [8, 9, 10, 11, 15]},
        ("b", (15,)),
    ),
    "the tighter card": ("310-card", 2, {"a": [0, 1, 2, 3, 5, 6, 7]}, ("a", (5, 6))),
    "cards are drained": ("310-chip", 4, {"a": [0, 1, 2, 7, 8, 9]}, ("a", (0, 7, 8, 9))),
    "310P takes any": ("310p", 3, {"a": ALL, "b": [1, 4, 6]}, ("b", (1, 4, 6))),
    "one duo card": ("310p-duo-card", 2, {"a": [1, 2], "b": [0, 4, 5]}, ("b", (4, 5))),
    "duo chips are drained": ("310p-duo-chip", 2, {"a": [0, 1, 2, 5]}, ("a", (2, 5))),
    "an odd duo chip": ("310p-duo-distributed", 3, {"a": [0, 1, 2, 3, 6]}, ("a", (0, 1, 6))),
}


def cluster_of(kind, free):
    (family, size, _), world = HARDWARE[kind], World()
    for node, chips in free.items():
        named = kind if family == "Ascend910" else None
        world.add_node(
            node, named, chips=size, family=family, labels={"infer-card-type": "card-300i-duo"}
        )
        world.add_foreign_pod(
            f"on-{node}", node, [c for c in range(size) if c not in chips], family=family
        )
    return world


@pytest.mark.parametrize(("kind", "size", "free", "seat"), CASES.values(), ids=CASES)
def test_choice(kind, size, free, seat):
    family, _, labels = HARDWARE[kind]
    world = cluster_of(kind, free).submit(pods=1, chips=size, family=family, labels=labels)
    assert world.seats().get("master-0") == seat
    assert world.state() == ("Running" if seat else "Created")


def test_a_distributed_job_needs_no_mirrored_pairs():
    world = cluster_of("module-910b-16", {"a": OFFSET_RINGS, "b": range(16)})
    assert world.submit(chips=10).seats()["master-0"] == ("a", tuple(OFFSET_RINGS))


def test_a_mixed_cluster_gives_each_job_its_own_family_and_names_its_faults():
    world = World(1)
    for name in ("p0", "p1"):
        world.add_node(name, None, family="Ascend310P")
    world.submit("infer", 1, 2, family="Ascend310P", labels=FORCE).submit(pods=1, chips=2)
    assert world.marks("huawei.com/Ascend310P", "infer") == ["Ascend310P-0,Ascend310P-1"]
    assert (world.nodes(), world.nodes("infer")) == (["n0"], ["p0"])
    world.report("p0", unhealthy=[1])
    assert (
        "Chip Ascend310P-1 on node p0" in world.settle().condition("Restarted", "infer")["message"]
    )


def test_duo_chips_need_a_duo_node():
    world = World()
    world.add_node("plain", None, family="Ascend310P")
    world.submit(pods=1, chips=2, family="Ascend310P", labels=DUO)
    assert "without label infer-card-type=card-300i-duo" in world.condition("Scheduled")["message"]


@pytest.mark.parametrize(("kind", "state"), [("card", "Running"), ("module", "Created")])
def test_only_networked_kinds_mind_a_dead_port(kind, state):
    world = World(2, kind)
    world.report("n0", unlinked=[0])
    assert world.submit().state() == state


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
        ({}, 16, "module-a3-16"),
        ({"node.kubernetes.io/npu.chip.name": "910B2C"}, 16, "module-910b-16"),
        ({"accelerator-type": "card-910b-infer"}, 4, "card"),
        ({"accelerator-type": "quantum"}, 4, None),
    ],
)
def test_kind_of_node(labels, chips, name):
    kind = kind_of_node(labels, chips, Family.ASCEND_910)
    assert (kind and kind.name) == name


@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.name)
@pytest.mark.parametrize("distributed", [False, True])
def test_a_choice_exists_exactly_when_the_rule_allows_one(kind, distributed):
    width = kind.group_size

    def legal(chips):
        groups = sorted(Counter(chip // width for chip in chips).values(), reverse=True)
        mirrored = distributed or {chip + width for chip in chips if chip < width} < set(chips)
        return {
            ChipRule.ANY: True,
            ChipRule.DRAIN: True,
            ChipRule.ONE_GROUP: len(groups) == 1,
            ChipRule.WHOLE_GROUPS: all(size == width for size in groups[: len(chips) // width]),
            ChipRule.HALF_OF_EACH: groups == [len(chips) // 2] * 2 and mirrored,
        }[kind.rules[len(chips)]]

    chance, every = random.Random(kind.name), range(min(kind.node_size, 16))
    for _ in range(60):
        free = chance.sample(every, chance.randint(0, min(len(every), 13)))
        size = chance.choice([size for size in kind.rules if size <= 16])
        if choice := choose_chips(kind, size, set(free), distributed=distributed):
            assert set(choice.chips) <= set(free)
            assert len(set(choice.chips)) == size
            assert legal(choice.chips)
        else:
            assert not any(map(legal, combinations(sorted(free), size)))


def test_a_gang_does_not_mix_kinds_unless_each_role_names_its_own():
    world = World(1, "module")
    world.add_node("p", "module-910b-8")
    assert "mixing module and module-910b-8" in world.submit().condition("Scheduled")["message"]
    world.add_node("q", "module-910b-8")
    assert world.settle().nodes() == ["p", "q"]
    world.add_node("r", "module-910b-8")
    named = {"Master": "module", "Worker": "module-910b-8"}
    roles = {name: role(nodeSelector={"accelerator-type": kind}) for name, kind in named.items()}
    assert world.submit("both", roles=roles).nodes("both") == ["n0", "r"]


def test_a_node_that_is_too_small_is_not_called_busy():
    world = World()
    for name in "ab":
        world.add_node(name, None, family="Ascend310P")
    assert (
        "2 with only 8 chips"
        in world.submit(pods=1, chips=9, family="Ascend310P").condition("Scheduled")["message"]
    )
