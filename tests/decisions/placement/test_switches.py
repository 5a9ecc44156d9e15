"""Switch affinity: which nodes a job gets under NSLB 1.0, NSLB 2.0 and a single layer."""

import json

import pytest

from piton.api import names
from piton.api.resources import CONFIG_MAP, NAMESPACE
from piton.status.mindcluster_records import reconcile_records
from tests.differential.volumes import among
from tests.simulation.world import World
from tests.support.objects import FORCE, config_map, switch_map

LARGE, NORMAL = ({"tor-affinity": f"{each}-schema"} for each in ("large-model", "normal"))
BY_POD = FORCE | {"pod-rescheduling": "on"}


def cluster(*switches, level="double_layer", **settings):
    """Each switch is a row of positions: x is a node and . is none. Nodes are a0, a1, b0..."""
    world, numbers = World(**settings), []
    for letter, row in zip("abcdef", switches, strict=False):
        numbers.append([])
        for position, mark in enumerate(row):
            if mark == "x":
                world.add_node(f"{letter}{position}")
            numbers[-1].append(len(world.cache.nodes) if mark == "x" else None)
    world.put(CONFIG_MAP, switch_map(numbers, len(switches[0]), tor_level=level))
    return world


def placed(world, pods, labels, name="train"):
    return " ".join(world.submit(name, pods, labels=labels).nodes(name))


NSLB_1 = {
    "one switch, the tightest": (("xxxx", "x.xx", "xx.."), 3, LARGE, "b0 b2 b3"),
    "a job of under four pods never crosses": (("xx..", "..xx"), 3, LARGE, ""),
    "whole switches, then first positions": (
        ("x.xx", "xxxx", "xxxx"),
        6,
        LARGE,
        "b0 b1 b2 b3 c0 c1",
    ),
    "partly free ones, evenly": (("xx..", "x.xx"), 4, LARGE, "a1 b0 b2 b3"),
    "a large job waits for even positions": (("xx..", "xx.."), 4, LARGE, ""),
    "a normal one does not": (("xx..", "xx.."), 4, NORMAL, "a0 a1 b0 b1"),
}


@pytest.mark.parametrize(("switches", "pods", "labels", "nodes"), NSLB_1.values(), ids=NSLB_1)
def test_nslb_1(switches, pods, labels, nodes):
    assert placed(cluster(*switches), pods, labels) == nodes


@pytest.mark.parametrize(
    ("first", "second", "may_cross"),
    [
        (LARGE, LARGE, False),
        (LARGE, NORMAL, False),
        (LARGE, {}, False),
        (NORMAL, NORMAL, True),
        (NORMAL, LARGE, False),
        ({}, LARGE, False),
    ],
)
def test_nslb_1_who_may_cross_through_a_switch_in_use(first, second, may_cross):
    world = cluster("xxxx", "xxxx", "xx..")
    assert placed(world, 6, first, "first") == "a0 a1 a2 a3 b0 b1"
    assert bool(placed(world, 4, second)) == may_cross
    assert world.marks("isSharedTor", "first") == [None] * 6


def test_a_job_under_one_switch_may_use_one_that_another_job_crosses():
    world = cluster("xxxx", "xxxx")
    placed(world, 6, LARGE, "first")
    assert placed(world, 2, LARGE) == "b2 b3"


def test_nslb_1_replaces_a_pod_at_the_position_that_was_lost():
    world = cluster("xxxx", "xxxx", "xxxx")
    placed(world, 6, LARGE | BY_POD)
    world.break_chip("a2", 0)
    assert (world.settle().nodes()[2], world.gang()["attempt"]) == ("b2", 0)


@pytest.mark.parametrize(("labels", "last"), [(NORMAL, ["c0"]), (LARGE, [])])
def test_nslb_1_lets_only_a_normal_job_replace_at_another_position(labels, last):
    world = cluster("xx", "xx", "x.")
    placed(world, 4, labels | BY_POD)
    world.break_chip("b1", 0)
    assert world.settle().nodes()[3:] == last


def test_a_single_layer_keeps_a_job_and_its_replacements_under_one_switch():
    world = cluster("xx..", "xxx.", "xxxx", level="single_layer")
    assert placed(world, 5, NORMAL, "wide") == ""
    assert (
        "Needs 5 nodes under one switch; switch 10.9.0.2 has 4 free, the next has 3"
        in world.condition("Scheduled", "wide")["message"]
    )
    assert placed(world, 2, NORMAL | BY_POD) == "a0 a1"
    world.break_chip("a1", 0)
    assert world.wait(11).nodes() == ["a0"]
    assert world.wait(1).nodes() == ["b0", "b1"]


def nslb_2_cluster(*switches, **settings):
    return cluster(*switches, nslb_version="2.0", **settings)


def states(world, name="train"):
    marks = zip(world.marks("isSharedTor", name), world.marks("isHealthy", name), strict=True)
    return " ".join(shared + healthy for shared, healthy in marks)


def test_nslb_2_takes_whole_switches_for_itself_and_shares_the_last():
    world = nslb_2_cluster("xxxx", "xxxx", "xxx.")
    assert placed(world, 5, LARGE) == "a0 a1 a2 a3 b0"
    assert states(world) == "20 20 20 20 10"
    assert world.marks("sharedTorIp") == [None] * 4 + ["10.9.0.1"]
    assert placed(world, 5, LARGE, "next") == "b1 b2 c0 c1 c2"
    assert states(world, "next") == "10 10 20 20 20"

    world.put(NAMESPACE, {"metadata": {"name": "volcano-system"}})
    world.carry_out(reconcile_records(world.cache, [], world.now))
    data = world.stored[CONFIG_MAP][names.SWITCH_SHARING]["data"]
    shared = json.loads(data["global-tor-info"])["10.9.0.1"]
    assert shared["IsSharedTor"] == 1
    assert [each["JobName"] for each in shared["nodes"]] == [["train"], ["next"], ["next"]]


def test_nslb_2_a_job_under_one_switch_prefers_one_that_is_taken_already():
    world = nslb_2_cluster("xxxx", "xxxx", "xx..")
    placed(world, 5, LARGE, "first")
    assert (placed(world, 2, LARGE), states(world)) == ("b1 b2", "00 00")


def two_shared_switches(**settings):
    world = nslb_2_cluster("xxxx", "xxxx", "xxxx", "xxxx", **settings)
    for name, switches in (("one", ["a", "b"]), ("two", ["c", "d"])):
        nodes = [f"{switch}{position}" for switch in switches for position in range(4)]
        terms = [among("kubernetes.io/hostname", *nodes)]
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        world.submit(name, 5, labels=NORMAL, affinity={"nodeAffinity": required})
    return world


@pytest.mark.parametrize(
    ("most", "labels", "expected"),
    [(2, LARGE, "10 10 10 10"), (1, LARGE, None), (1, NORMAL, "11 11 11 11")],
)
def test_nslb_2_limits_shared_switches(most, labels, expected):
    world = two_shared_switches(shared_tor_num=most)
    assert bool(placed(world, 4, labels)) == bool(expected)
    assert not expected or states(world) == expected


def test_nslb_2_replaces_from_its_own_switches_first():
    world = nslb_2_cluster("xxxx", "xxxx", "xxxx")
    placed(world, 5, LARGE | BY_POD)
    world.break_chip("a1", 0)
    assert (world.settle().nodes()[1], states(world)) == ("b1", "20 10 20 20 10")


def listing(*switches, count=2):
    servers = [
        {"tor_ip": ip, "server": [{"server_ip": s, "slice_id": at} for s, at in under]}
        for ip, under in switches
    ]
    return {"tor_info": json.dumps({"tor_count": count, "server_list": servers})}


BAD_MAPS = {
    "no key": ({}, "no key tor_info"),
    "not JSON": ({"tor_info": "{"}, "tor_info: Invalid JSON"),
    "no switch": (listing(), "tor_info.server_list"),
    "a level": (listing(("t", [])) | {"tor_level": "single"}, "tor_level is 'single'"),
    "a switch twice": (listing(("t", []), ("t", [])), "server_list[1] repeats tor_ip t"),
    "a node twice": (listing(("t", [("n", 0)]), ("u", [("n", 0)])), "repeats server_ip n"),
    "a position twice": (listing(("t", [("n", 0), ("m", 0)])), "repeats slice_id 0"),
    "tor_count taken for the switches": (
        listing(("t", [("n", 1)]), count=1),
        "nodes under one switch, is 1",
    ),
}


@pytest.mark.parametrize(("data", "said"), BAD_MAPS.values(), ids=BAD_MAPS)
def test_a_bad_map_is_named_and_stops_only_the_jobs_that_need_it(data, said):
    world = World(2)
    world.put(CONFIG_MAP, config_map("kube-system", "basic-tor-node-cm", data))
    assert said in world.submit(labels=LARGE).condition("Scheduled")["message"]
    assert world.submit("plain").state("plain") == "Running"


def test_a_job_that_loses_its_only_pod_under_a_switch_still_crosses():
    world = nslb_2_cluster("xxxx", "xxxx")
    placed(world, 5, LARGE | BY_POD)
    world.break_chip("b0", 0)
    assert (world.settle().nodes()[4], world.gang()["attempt"]) == ("b1", 0)


def test_a_multilevel_job_keeps_out_of_a_large_jobs_uplink_too():
    tree = {"default": {"level1": {"label": "accelerator-type"}}}
    world = cluster("xxxx", "xxxx", "xx..", resource_level_config=tree)
    placed(world, 6, LARGE, "first")
    asked = {"huawei.com/schedule_policy": "multilevel", "huawei.com/affinity-config": "level1=2"}
    assert (
        "cross through switch 10.9.0.1"
        in world.submit(pods=4, annotations=asked).condition("Scheduled")["message"]
    )


def test_a_plain_shortage_is_not_blamed_on_a_switch():
    world = cluster("xxxx", "xxxx", "xx..")
    placed(world, 6, LARGE, "first")
    assert "4 of 6 pods fit" in world.submit(pods=6).condition("Scheduled")["message"]


def test_nslb_1_spreads_warm_spares_over_the_positions():
    world = cluster("xx", "xx", "x.", "xx")
    world.submit(pods=4, labels=LARGE, annotations={"piton.sh/spare-nodes": "2"})
    assert [seat["node"] for seat in world.gang()["spares"]] == ["c0", "d1"]
