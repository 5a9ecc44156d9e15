"""Ascend 950: kinds of node, the choice of chips, and the two kinds of id."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, NODE, POD
from tests.simulation.diagnosing import reviewed
from tests.simulation.world import World
from tests.support import atlas, objects
from tests.support.atlas import NPU, RACKS
from tests.support.objects import FORCE, SAMPLES, env_of, needs_samples
from tests.support.promises import CONSUMED

REAL, CONF = "huawei.com/AscendReal", "ascend.kubectl.kubernetes.io/ascend-npu-configuration"
# By policy: the form of its nodes, and what else makes one.
NODES = {
    "chip1-node8": ("350", {"ids": range(8)}),
    "chip1-node16": ("350", {"ids": range(16)}),
    "chip4-node8": ("350-mesh", {"ids": range(8)}),
    "chip4-node16": ("350-mesh", {"ids": range(16)}),
    "chip8-node8": ("850", {}),
    "chip8-node8-sp": ("850-sp", {"super_pod": 1}),
    RACKS: ("950", {"super_pod": 1, "rack": 0}),
}
MESHES = [1, 2, 3, 5, 6, 7]
# Policy, chips wanted, free physical ids by node, and where the pod lands.
CHOICES = [
    ("chip4-node8", 2, {"a": [0, 1, 2, 3, 4, 6, 7]}, ("a", (4, 6))),
    ("chip4-node8", 4, {"a": range(1, 8)}, ("a", (4, 5, 6, 7))),
    ("chip4-node8", 4, {"a": MESHES}, None),
    ("chip4-node8", 6, {"a": MESHES}, ("a", tuple(MESHES))),
    ("chip4-node8", 1, {"a": [0, 4], "b": range(4)}, ("b", (0,))),
    ("chip4-node16", 8, {"a": [*range(1, 8), *range(12, 16)]}, ("a", (4, 5, 6, 7, 12, 13, 14, 15))),
    (RACKS, 2, {"a": range(9, 16)}, ("a", (9, 10))),
    (RACKS, 3, {"a": range(8, 16), "b": range(12, 16)}, ("b", (12, 13, 14))),
    ("chip8-node8-sp", 5, {"a": range(8, 16), "b": range(10, 16)}, ("b", (10, 11, 12, 13, 14))),
    ("chip8-node8", 3, {"a": range(8, 16), "b": [9, 10, 15]}, ("b", (9, 10, 15))),
    ("chip1-node16", 3, {"a": [2, 9, 10, 11]}, ("a", (2, 9, 10))),
]


def add(world, name, policy, **more):
    form, options = NODES[policy]
    world.add_atlas(name, form, **options | more)
    return world


@pytest.mark.parametrize(("policy", "chips", "free", "landing"), CHOICES)
def test_the_choice_of_chips(policy, chips, free, landing):
    world = World()
    for name, idle in free.items():
        taken = set(NODES[policy][1].get("ids", range(8, 16))).difference(idle)
        add(world, name, policy).add_foreign_pod(f"on-{name}", name, taken, family="npu")
    assert (
        world.submit(atlas.job(pods=1, chips=chips, policy=policy)).seats().get("master-0")
        == landing
    )


@pytest.mark.parametrize("node", NODES)
@pytest.mark.parametrize("policy", NODES)
def test_a_policy_runs_only_on_its_own_form(policy, node):
    world = add(World(), "a", node).submit(atlas.job(pods=1, chips=1, policy=policy))
    # A node that has lost its upper cards looks like a smaller one.
    suits = node in (policy, policy.replace("16", "8"))
    assert world.nodes() == ["a"] * suits
    if not suits:
        said = world.condition("Scheduled")["message"]
        assert "does not suit (a)" in said or "larger than kind" in said


@pytest.mark.parametrize(
    ("policy", "kind", "labels", "suits"),
    [
        ("chip8-node8", "module", {}, False),
        ("chip4-node8", "module", {}, True),
        ("chip4-node8", "module-910b-8", {}, False),
        ("chip2-node16-sp", "module-910b-8", {}, False),
        ("chip1-node8", "module-910b-8", {}, False),
        ("chip2-node8", "module-a3-8-super-pod", {}, True),
        ("chip2-node8", None, {"node.kubernetes.io/npu.chip.name": "910B3"}, False),
        ("chip1-node8", None, {"node.kubernetes.io/npu.chip.name": "910B3"}, True),
        ("chip8-node8", None, {}, True),
    ],
)
def test_an_older_policy_keeps_off_a_node_that_says_it_is_another_kind(policy, kind, labels, suits):
    world = World()
    world.add_node("a", kind, labels=labels, super_pod=1)
    world.submit(pods=1, chips=2, annotations={atlas.POLICY: policy})
    assert world.nodes() == ["a"] * suits
    assert suits or "does not suit" in world.condition("Scheduled")["message"]


@pytest.mark.parametrize("node", NODES)
def test_without_a_policy_the_node_decides(node):
    world = add(add(World(), "a", node), "b", node).submit(atlas.job(policy=None))
    assert (world.state(), world.table()["rank_count"]) == ("Running", 16)


def test_without_a_policy_a_job_is_one_block_until_it_says_otherwise():
    world = World().add_racks([1], [1]).submit(atlas.job(policy=None))
    assert "only across super pods. Set sp-block" in world.condition("Scheduled")["message"]
    assert world.submit(atlas.job("split", policy=None, sp=8)).state("split") == "Running"


def test_each_annotation_has_its_own_kind_of_id():
    world = add(World(), "a", RACKS, rack=3)
    world.add_foreign_pod("first", "a", [8], family="npu")
    pod = world.submit(atlas.job(pods=1, chips=2)).pods()["master-0"]
    marks = pod["metadata"]["annotations"]
    assert (marks[NPU], marks[REAL]) == ("npu-1,npu-2", "npu-9,npu-10")
    described = json.loads(marks[CONF])
    assert [(each["device_id"], each["device_ip"]) for each in described["devices"]] == [
        ("9", ""),
        ("10", ""),
    ]
    assert (described["rack_id"], len(described["devices"][0]["levelList"])) == (3, 3)
    assert env_of(pod)["ASCEND_VISIBLE_DEVICES"] == {"fieldPath": f"metadata.annotations['{NPU}']"}
    assert not {"super-pod-rank", "super-pod-id"} & marks.keys()


@pytest.mark.parametrize("real", [{}, {REAL: "npu-1,npu-0"}], ids=["none", "the plugin's mistake"])
@pytest.mark.parametrize("node_first", [True, False])
def test_a_pod_without_physical_ids_holds_the_chips_of_its_logic_ids(real, node_first):
    world = add(World(), "a", RACKS) if node_first else World()
    world.add_foreign_pod("theirs", "a", [0, 1], family="npu")
    marks = {REAL: None, NPU: "npu-0,npu-1", "predicate-time": CONSUMED} | real
    world.patch(POD, Key("default", "theirs"), {"metadata": {"annotations": marks}})
    world = world if node_first else add(world, "a", RACKS)
    assert world.submit(atlas.job(pods=1, chips=2)).seats() == {"master-0": ("a", (10, 11))}


@pytest.mark.parametrize("logic_id", [None, 0], ids=["missing", "repeated"])
def test_a_chip_without_a_logic_id_of_its_own_closes_the_node(logic_id):
    world = add(World(), "a", RACKS)
    listed = json.loads(
        world.stored[NODE][Key("", "a")]["metadata"]["annotations"]["baseDeviceInfos"]
    )
    listed["npu-12"]["DeviceID"] = logic_id
    marks = {"annotations": {"baseDeviceInfos": json.dumps(listed)}}
    world.patch(NODE, Key("", "a"), {"metadata": marks})
    said = world.submit(atlas.job(pods=1, chips=1)).condition("Scheduled")["message"]
    assert "gives npu-12 no DeviceID of its own" in said


@pytest.mark.parametrize(
    ("lists", "remedies", "takes_new_job"),
    [
        ({"faults": [objects.chip_fault(9, "NotHandleFault", "81B18603", family="npu")]}, [], True),
        (
            {"unhealthy": [9], "faults": [objects.chip_fault(9, code="020001002", family="npu")]},
            ["CardUnhealthy"],
            False,
        ),
        (
            {"faults": [objects.chip_fault(9, "SubHealthFault", "020000002", family="npu")]},
            ["SubHealthFault"],
            False,
        ),
        (
            {
                "unlinked": [9],
                "faults": [
                    objects.chip_fault(9, "PreSeparateNPU", "110001024", network=True, family="npu")
                ],
            },
            [],
            False,
        ),
    ],
)
def test_ub_faults_act_by_their_levels_and_lists(lists, remedies, takes_new_job):
    world = World().add_racks([3]).submit(atlas.job(labels=FORCE))
    world.report("s1r0n1", **lists)
    assert [cause for cause, _ in world.wait(30).remedies()] == remedies
    idle = World().add_racks([2])
    idle.report("s1r0n1", **lists)
    assert bool(idle.submit(atlas.job()).nodes()) == takes_new_job


def test_clusterd_s_rack_0_is_no_rack_without_the_node_s_annotation():
    world = add(World(use_cluster_info_manager="true"), "a", "chip8-node8-sp")
    entry = {
        "DeviceList": objects.device_lists(free=range(8, 16), family="npu"),
        "SuperPodID": 1,
        "RackID": 0,
    }
    world.put(CONFIG_MAP, objects.clusterd_shard("device-0", {"mindx-dl-deviceinfo-a": entry}))
    assert not world.submit(atlas.job(pods=1)).nodes()
    assert world.submit(atlas.job("on-850", 1, policy="chip8-node8-sp")).nodes("on-850") == ["a"]


@pytest.mark.parametrize("policy", [RACKS, "chip8-node8-sp"])
def test_the_logic_super_pod_is_a_number_under_soft_affinity_too(policy):
    world = World()
    for name in "abcd":
        add(world, name, policy)
    world.submit(atlas.job(pods=4, policy=policy, sp=16, labels={"super-pod-affinity": "soft"}))
    assert [env_of(pod)["HCCL_LOGIC_SUPERPOD_ID"] for pod in world.pods().values()] == list("0011")
    assert world.marks("super-pod-rank") == ([None] * 4 if policy == RACKS else list("0011"))


@needs_samples
def test_the_published_samples_have_no_errors():
    paths = (SAMPLES / "950-and-serving").glob("*950*.yaml")
    assert [reviewed(path.read_bytes()).count("error") for path in paths] == [0] * 4


def test_a_bound_pod_keeps_its_physical_ids_when_the_driver_counts_anew():
    world = add(World(), "a", RACKS, ids=range(8)).submit(atlas.job(pods=1, chips=2))
    world.submit(atlas.job("second", pods=1, chips=2))
    marks = atlas.node("a", "950", range(1, 8), super_pod=1, rack=0)["metadata"]["annotations"]
    world.patch(NODE, Key("", "a"), {"metadata": {"annotations": marks}})
    assert world.submit(atlas.job("third", 1, 1)).seats("third") == {"master-0": ("a", (4,))}


def test_a_job_that_runs_where_its_policy_does_not_suit_can_still_recover():
    world = World(3, "module").submit(labels=FORCE, annotations={atlas.POLICY: "chip4-node8"})
    for name in ("n0", "n1", "n2"):
        relabelled = {"labels": {"accelerator-type": "module-910b-8"}}
        world.patch(NODE, Key("", name), {"metadata": relabelled})
    world.restart_operator()
    world.break_chip("n1", 0)
    assert world.wait(5).nodes() == ["n0", "n2"]
