"""vNPUs: which template and chip a pod's AI cores get, and which slices may share a chip."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import NODE, POD
from tests.simulation.world import World
from tests.support.objects import FORCE, env_of, role

CORE = "huawei.com/npu-core"
MODELS = {
    "310P": ("Ascend310P", 8, "Ascend310P-8", "310P3", "ascend-310P"),
    "910B1": ("Ascend910", 25, "Ascend910B-25", "910B1", "ascend-910b"),
    "910B3": ("Ascend910", 20, "Ascend910B-20", "910B3", "ascend-910b"),
    "910B4": ("Ascend910", 20, "Ascend910B-20", "910B4", "ascend-910"),
    "A3": ("Ascend910", 24, "Ascend910A3-24", "Ascend910", "huawei.com.npu"),
}


def cluster(*models, chips=2):
    world = World(preset_virtual_device=False)
    for number, model in enumerate(models):
        family, cores, server_type, chip_name, _ = MODELS[model]
        labels = {"servertype": server_type, "node.kubernetes.io/npu.chip.name": chip_name}
        world.add_node(
            f"n{number}",
            None,
            chips=chips,
            family=family,
            labels=labels,
            offers={CORE: chips * cores},
        )
    return world


def ask(world, cores, level=None, dvpp=None, *, model="310P", group=0, **labels):
    """Submit a pod, play the device plugin for it, and return what it was given."""
    name = f"job{len(world.stored[POD])}"
    hints = {key: value for key, value in {"vnpu-level": level, "vnpu-dvpp": dvpp}.items() if value}
    labels |= {"ring-controller.atlas": MODELS[model][4]}
    world.submit(name, 1, 0, requests={CORE: cores}, labels=labels, meta={"labels": hints})
    if world.state(name) == "Failed":
        return "invalid"
    (given,) = world.marks(CORE, name)
    if given and "-" in given:
        real = f"{MODELS[model][0]}-{cores}c-100-{given[0]}_{group}"
        world.annotate(f"{name}-master-0", **{"huawei.com/AscendReal": real})
    return given


@pytest.mark.parametrize(
    ("model", "cores", "level", "dvpp", "given"),
    [
        ("310P", 1, None, None, "0-vir01"),
        ("310P", 2, "low", None, "0-vir02_1c"),
        ("310P", 2, "high", None, "0-vir02"),
        ("310P", 4, "unheard-of", None, "0-vir04_3c"),
        ("310P", 4, "high", "null", "0-vir04"),
        ("310P", 4, None, "no", "0-vir04_3c_ndvpp"),
        ("310P", 4, None, "yes", "0-vir04_4c_dvpp"),
        ("310P", 16, None, None, "0,1"),
        ("310P", 3, None, None, "invalid"),
        ("310P", 2, None, "yes", "invalid"),
        ("910B1", 6, None, None, "0-vir06_1c_16g"),
        ("910B1", 3, None, None, "invalid"),
        ("A3", 12, None, None, "0-vir12_3c_32g"),
        ("910B3", 5, None, None, "0-vir05_1c_16g"),
        ("910B3", 10, None, None, "0-vir10_3c_32g"),
        ("910B3", 5, "high", None, "invalid"),
        ("910B3", 10, None, "yes", None),
        ("910B4", 5, None, None, "0-vir05_1c_8g"),
        ("910B4", 10, None, None, "0-vir10_3c_16g"),
        ("910B4", 10, "high", "no", "0-vir10_3c_16g_nm"),
        ("910B4", 10, None, "yes", "0-vir10_4c_16g_m"),
    ],
)
def test_templates(model, cores, level, dvpp, given):
    assert ask(cluster(model), cores, level, dvpp, model=model) == given


def test_each_node_is_judged_by_its_own_model():
    world = cluster("910B3", "910B1")
    assert (ask(world, 6, model="910B1"), world.nodes("job0")) == ("0-vir06_1c_16g", ["n1"])


def test_the_fullest_chip_is_filled_and_high_drops_to_low_when_cpus_run_out():
    world = cluster("310P", chips=1)
    assert [ask(world, 4, "high") for _ in range(3)] == ["0-vir04", "0-vir04_3c", None]


@pytest.mark.parametrize(
    ("first", "second", "chip"),
    [
        ("null", "null", "0"),
        ("null", "yes", "1"),
        ("yes", "null", "1"),
        ("yes", "no", "0"),
        ("no", "yes", "0"),
    ],
)
def test_who_may_share_the_video_unit(first, second, chip):
    world = cluster("310P")
    ask(world, 4, dvpp=first)
    assert ask(world, 4, dvpp=second)[0] == chip


@pytest.mark.parametrize(
    ("groups", "cores", "fits"),
    [(2, 4, True), (3, 4, False), (3, 2, True), (4, 2, False), (4, 1, True)],
)
def test_core_groups_on_a_310p(groups, cores, fits):
    world = cluster("310P", chips=1)
    for group in range(groups):
        ask(world, 1, group=group)
    assert bool(ask(world, cores)) == fits


def test_a_gangs_slices_share_a_chip_and_are_bound_as_each_is_cut():
    world, labels = cluster("310P", chips=1), {"ring-controller.atlas": "ascend-310P"}
    roles = {"Master": role(1, 0, requests={CORE: 4}), "Worker": role(2, 0, requests={CORE: 2})}
    world.submit(roles=roles, labels=labels)
    for bound, pod in enumerate(world.pods(), start=1):
        assert len(world.seats()) == bound
        world.annotate(f"train-{pod}", **{"huawei.com/AscendReal": "Ascend310P-2c-100-0_0"})
    assert world.marks(CORE) == ["0-vir04_3c", "0-vir02_1c", "0-vir02_1c"]


def test_a_sliced_chip_is_never_handed_out_whole():
    world = cluster("310P")
    ask(world, 1)
    assert (ask(world, 8), ask(world, 8)) == ("1", None)


def test_a_slice_leaves_a_faulty_chip_and_its_size_is_left_to_the_plugin():
    world = cluster("310P")
    ask(world, 2, **FORCE)
    world.report("n0", unhealthy=[0])
    assert world.settle().marks(CORE, "job0") == ["1-vir02_1c"]
    env = env_of(world.pods("job0")["master-0"])
    assert env.keys() & {"WORLD_SIZE", "RANK", "ASCEND_VISIBLE_DEVICES"} == {"RANK"}


def test_a_static_slice_is_only_counted_and_its_chip_is_not_whole():
    world, static = World(), "huawei.com/Ascend310P-2c"
    world.add_node(
        "n0", None, chips=2, family="Ascend310P", offers={"huawei.com/Ascend310P": 2, static: 1}
    )
    listed = dict.fromkeys(("Ascend310P-0", "Ascend310P-1", "Ascend310P-2c-100-0"), {"IP": ""})  # noqa: RUF024
    world.patch(
        NODE, Key("", "n0"), {"metadata": {"annotations": {"baseDeviceInfos": json.dumps(listed)}}}
    )
    for name in ("first", "second"):
        world.wait(1).submit(name, 1, 0, requests={static: 1})
    assert (world.nodes("first"), world.nodes("second")) == (["n0"], [])
    assert world.marks("predicate-time", "first") == [None]
    assert world.submit(pods=1, chips=1, family="Ascend310P").seats() == {"master-0": ("n0", (1,))}
