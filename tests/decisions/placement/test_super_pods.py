"""Super pods and multi-level trees: aligned runs of ranks that share a domain."""

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, NODE
from tests.simulation.world import World
from tests.support.objects import FORCE, apart_from, chip_fault, env_of, pod_term, role

BY_POD = FORCE | {"pod-rescheduling": "on"}
SOFT = {"super-pod-affinity": "soft"}


def cluster(*sizes, **settings):
    """Nodes a0, a1... are super pod 0; b0, b1... are super pod 1."""
    world = World(**settings)
    for number, size in enumerate(sizes):
        for index in range(size):
            world.add_node(f"{'abcd'[number]}{index}", "module-a3-16", chips=16, super_pod=number)
    return world


def submit(world, pods, block, name="train", annotations=None, **options):
    asked = {"sp-block": str(16 * block)} | (annotations or {})
    return world.submit(name, pods, 16, annotations=asked, **options)


def super_pods(world, name="train"):
    return "".join("abcd"[int(each)] if each else "-" for each in world.marks("super-pod-id", name))


# Free nodes by super pod, pods, nodes in a block; and each rank's super pod. The reserve is 2.
CHOICES = {
    "the one that keeps its reserve": ((2, 3), 1, 1, "b"),
    "the one that it can use up": ((4, 3), 1, 1, "b"),
    "small ones first": ((6, 7, 12), 8, 4, "aaaabbbb"),
    "then the smallest larger one": ((20, 14), 4, 4, "bbbb"),
    "the reserve keeps no job waiting": ((2, 2), 4, 2, "aabb"),
    "blocks may share a super pod": ((1, 6), 4, 2, "bbbb"),
    "a block is never split": ((3, 3), 4, 4, "----"),
}


@pytest.mark.parametrize(("sizes", "pods", "block", "expected"), CHOICES.values(), ids=CHOICES)
def test_choice_of_super_pod(sizes, pods, block, expected):
    assert super_pods(submit(cluster(*sizes), pods, block)) == expected


def test_the_reserve_is_a_setting():
    assert super_pods(submit(cluster(2, 3, reserve_nodes=0), 1, 1)) == "a"


def test_each_pod_gets_the_number_of_its_block():
    world = submit(cluster(2, 2), 4, 2)
    assert world.marks("super-pod-rank") == ["0", "0", "1", "1"]
    assert [env_of(pod)["HCCL_LOGIC_SUPERPOD_ID"] for pod in world.pods().values()] == list("0011")


def test_a_wait_gives_the_numbers_of_free_nodes():
    world = submit(cluster(3, 5, 1), 8, 4)
    said = "Needs 2 blocks of 4 nodes; super pod 1 has 5 free, the next has 3, the next has 1."
    assert world.condition("Scheduled")["message"].startswith(said)


def test_a_node_that_reports_no_super_pod_is_in_none():
    world = cluster(1)
    world.add_node("z", "module-a3-16", chips=16)
    assert not submit(world, 2, 2).seats()


@pytest.mark.parametrize(("block", "state"), [(2, "Running"), (1, "Created")])
def test_ports_matter_only_between_blocks(block, state):
    world = cluster(2)
    world.report("a0", unlinked=[3])
    assert submit(world, 2, block).state() == state


def test_a_chipless_scheduler_lies_outside_the_blocks():
    roles = {"Scheduler": role(1, 0), "Worker": role(2, 16)}
    assert super_pods(submit(cluster(1, 2), 3, 2, framework="mindspore", roles=roles)) == "bb-"


def test_soft_affinity_falls_back_to_smaller_groups():
    world = submit(cluster(5, 2, 1), 8, 4, labels=SOFT)
    assert (super_pods(world), world.marks("super-pod-rank")) == ("aaaabbac", list("00001123"))
    reference = {"fieldPath": "metadata.annotations['super-pod-rank']"}
    assert env_of(world.pods()["worker-0"])["HCCL_LOGIC_SUPERPOD_ID"] == reference
    assert [len(each["server_list"]) for each in world.table()["super_pod_list"]] == [4, 2, 1, 1]


@pytest.mark.parametrize(("sizes", "where", "groups"), [((3, 1), "aa", "00"), ((2, 1), "ab", "01")])
def test_a_soft_replacement_joins_its_group_or_else_starts_one(sizes, where, groups):
    world = submit(cluster(*sizes), 2, 2, labels=SOFT | BY_POD)
    world.break_chip("a1", 0)
    assert (super_pods(world.settle()), world.marks("super-pod-rank")) == (where, list(groups))


@pytest.mark.parametrize("labels", [FORCE, BY_POD], ids=["whole job", "one pod"])
def test_a_replacement_comes_from_the_same_super_pod_and_the_rest_keep_their_nodes(labels):
    world = submit(cluster(3, 2, 2, reserve_nodes=0), 6, 2, labels=labels)
    before = world.nodes()
    world.break_chip("a1", 0)
    assert world.settle().nodes() == ["a2" if node == "a1" else node for node in before]


def test_a_block_moves_whole_when_its_super_pod_has_no_room():
    world = submit(cluster(2, 2), 4, 2, labels=FORCE)
    for index in range(2):
        world.add_node(f"c{index}", "module-a3-16", chips=16, super_pod=2)
    world.break_chip("b1", 0)
    assert world.settle().nodes() == ["a0", "a1", "c0", "c1"]


def test_pod_rescheduling_widens_to_the_block_and_then_to_the_job():
    world = submit(cluster(2, 2), 4, 2, labels=BY_POD)
    world.add_node("c0", "module-a3-16", chips=16, super_pod=2)
    world.break_chip("b1", 0)
    assert world.wait(5).nodes() == ["a0", "a1", "b0"]
    assert (
        "Block 1 needs 1 node in super pod 1, which has 0 free"
        in world.condition("Scheduled")["message"]
    )
    assert world.wait(6).nodes() == ["a0", "a1"]
    assert world.wait(1).nodes() == []
    assert (world.remedies(), world.gang()["restarts"]) == ([("CardUnhealthy", "RestartJob")], 1)


def test_a_block_moves_under_pod_rescheduling_without_disturbing_the_others():
    world = submit(cluster(2, 2), 4, 2, labels=BY_POD)
    for index in range(2):
        world.add_node(f"c{index}", "module-a3-16", chips=16, super_pod=2)
    world.break_chip("b1", 0)
    assert (world.wait(6).nodes(), world.gang()["attempt"]) == (["a0", "a1", "c0", "c1"], 0)


def test_a_hot_switch_stays_inside_the_super_pod():
    world = submit(
        cluster(2, reserve_nodes=0), 2, 1, labels=FORCE | {"subHealthyStrategy": "hotSwitch"}
    )
    world.add_node("b0", "module-a3-16", chips=16, super_pod=1)
    world.slow_chip("a1")
    assert world.settle().nodes() == ["a0", "a1"]
    world.add_node("z", "module-a3-16", chips=16, super_pod=0)
    assert (world.settle().nodes(), super_pods(world)) == (["a0", "z"], "aa")


def test_warm_spares_are_spread_over_the_jobs_own_super_pods():
    world = submit(cluster(4, 4, 1), 4, 2, annotations={"piton.sh/spare-nodes": "2"})
    assert [seat["node"] for seat in world.gang()["spares"]] == ["a2", "b2"]


SERVER = {"app": "mindie-ms-server", "jobID": "chat"}
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
PEERS = {"weight": 1, "podAffinityTerm": pod_term({"jobID": "chat"}, "x")}
NEAR_PEERS = {"podAffinity": {PREFERRED: [PEERS]}}


@pytest.mark.parametrize(("annotations", "expected"), [({}, "b"), ({"sp-fit": "idlest"}, "c")])
def test_mindie_keeps_the_reserve_and_then_takes_the_fullest_or_the_idlest(annotations, expected):
    assert (
        super_pods(submit(cluster(2, 4, 6), 1, 1, labels=SERVER, annotations=annotations))
        == expected
    )


def test_mindie_instances_join_their_peers():
    world = submit(cluster(4, 6), 1, 1, "first", {"sp-fit": "idlest"}, labels=SERVER)
    assert super_pods(submit(world, 1, 1, labels=SERVER, affinity=NEAR_PEERS)) == "b"
    assert super_pods(submit(world, 1, 1, "stranger", labels=SERVER), "stranger") == "a"


def test_an_inference_service_stays_together_and_ignores_the_reserve():
    service = {"inferserviceid": "s"}
    world = submit(cluster(3, 4), 3, 3, "first", labels=service)
    assert super_pods(world, "first") + super_pods(submit(world, 1, 1, labels=service)) == "bbbb"


TREE = {"level1": {"label": "rack", "reservedNode": 1}, "level2": {"label": "row"}}


def tree(*racks):
    """Each rack is given as its row, its name and its number of nodes."""
    world = World(resource_level_config={"default": TREE, "other": TREE})
    for row, rack, size in racks:
        for index in range(size):
            world.add_node(f"{rack}{index}", labels={"rack": rack, "row": row})
    return world


def in_levels(world, pods, config, **options):
    asked = {"huawei.com/schedule_policy": "multilevel", "huawei.com/affinity-config": config}
    return "".join(
        node[0] for node in world.submit(pods=pods, annotations=asked, **options).nodes()
    )


def test_every_level_keeps_its_runs_together():
    world = tree(("1", "a", 3), ("2", "b", 2), ("2", "c", 2))
    assert in_levels(world, 4, "level1=2,level2=4") == "bbcc"
    assert [env_of(pod)["HCCL_LOGIC_SUPERPOD_ID"] for pod in world.pods().values()] == list("0011")
    assert (world.table()["version"], world.marks("super-pod-rank")) == ("1.2", [None] * 4)


def test_one_level_would_rather_not_cross_the_next_but_may():
    assert in_levels(tree(("1", "a", 3), ("2", "b", 3), ("2", "c", 3)), 4, "level1=2") == "bbcc"
    assert in_levels(tree(("1", "a", 2), ("2", "b", 2)), 4, "level1=2") == "aabb"


def test_reserved_nodes_are_left_alone():
    assert in_levels(tree(("1", "a", 2), ("1", "b", 3)), 2, "level1=2") == "bb"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda world: world.patch(
            NODE, Key("", "b0"), {"metadata": {"labels": {"huawei.com/topotree": "other"}}}
        ),
        lambda world: world.patch(NODE, Key("", "b0"), {"metadata": {"labels": {"row": None}}}),
        lambda world: world.remove(CONFIG_MAP, Key("kube-system", "mindx-dl-deviceinfo-b0")),
    ],
    ids=["another tree", "a missing label", "no health data"],
)
def test_what_makes_a_node_ineligible(spoil):
    world = tree(("1", "a", 1), ("1", "b", 1))
    spoil(world)
    assert in_levels(world, 2, "level1=1") == ""
    assert (
        "Needs 2 level1 groups of 1 node; tree default has room for 1"
        in world.condition("Scheduled")["message"]
    )


def test_a_leader_with_a_selector_of_its_own_is_laid_out_too():
    roles = {
        "Master": role(1, 16, nodeSelector={"kubernetes.io/hostname": "b1"}),
        "Worker": role(1, 16),
    }
    assert submit(cluster(2, 2), 2, 2, roles=roles).nodes() == ["b1", "b0"]


def test_a_layout_makes_way_for_the_pods_anti_affinity():
    world = cluster(3)
    for node, rack in {"a0": "1", "a1": "1", "a2": "2"}.items():
        world.patch(NODE, Key("", node), {"metadata": {"labels": {"rack": rack}}})
    apart = apart_from(pod_term({"job-name": "train"}, "rack"))
    assert submit(world, 2, 2, affinity=apart).nodes() == ["a0", "a2"]


def test_a_full_cluster_is_not_blamed_on_its_configuration():
    world = submit(submit(cluster(2), 2, 2, "first"), 2, 2)
    assert "none is free. Other nodes: 2 busy" in world.condition("Scheduled")["message"]


@pytest.mark.parametrize(("pods", "is_warned"), [(2, False), (4, True)])
def test_a_dead_port_worries_only_a_job_of_several_blocks(pods, is_warned):
    world = submit(cluster(2, 2), pods, 2)
    world.report("a1", unlinked=[0], faults=[chip_fault(0, code="81078603", network=True)])
    assert ("may hang" in str(world.settle().gang())) == is_warned


def test_a_job_of_one_block_moves_as_soon_as_any_block_would():
    world = submit(cluster(2, 2), 2, 2, labels=BY_POD)
    world.break_chip("a1", 0)
    assert super_pods(world.wait(6)) == "bb"


@pytest.mark.parametrize(
    ("config", "labels", "chips", "said"),
    [
        ("level1=1,level2=1,level3=1", {}, 8, "resourceLevelConfig has 2 levels for tree default"),
        ("level1=1", {"row": None}, 8, "such as a0, lack the label row"),
        ("level1=1", {}, 4, "asks for 4 of a0's 8"),
    ],
)
def test_why_no_node_is_in_a_tree(config, labels, chips, said):
    world = tree(("1", "a", 1))
    world.patch(NODE, Key("", "a0"), {"metadata": {"labels": labels}})
    in_levels(world, 1, config, chips=chips)
    assert said in world.condition("Scheduled")["message"]


def test_a_replacement_names_the_domain_that_it_needs():
    world = tree(("1", "a", 2))
    in_levels(world, 2, "level1=2", labels=BY_POD)
    world.add_node("b0", labels={"rack": "b", "row": "1"})
    world.break_chip("a1", 0)
    assert "in default/a, which has 0 free" in world.settle().condition("Scheduled")["message"]
