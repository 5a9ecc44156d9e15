"""When ClusterD counts as alive, given that it has no heartbeat and reshuffles its shards."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP
from piton.diagnostics.doctor.node_checks import check_health
from tests.simulation.diagnosing import visible_cluster_of
from tests.simulation.world import World
from tests.support.objects import FORCE, chip_fault, clusterd_shard, node_report, reset_config

BROKEN = {"unhealthy": [0], "faults": [chip_fault(0)]}
ISOLATED = {"unhealthy": [0], "faults": [chip_fault(0, "ManuallySeparateNPU", "")]}
PRE_SEPARATE = {"faults": [chip_fault(0, "PreSeparateNPU")]}
LINK_DOWN = {"unlinked": [0], "faults": [chip_fault(0, "PreSeparateNPU", network=True)]}


def public(level, **lists):
    return {"faults": [chip_fault(0, level, "220001001") | {"fault_type": "PublicFault"}], **lists}


PUBLIC = public("SeparateNPU", unhealthy=[0])


def quiet(world, seconds):
    """Every device plugin repeats itself each five minutes."""
    for _ in range(seconds // 300):
        world.wait(300)
        for key, raw in list(world.stored[CONFIG_MAP].items()):
            if key.namespace == "kube-system":
                world.put(CONFIG_MAP, raw)
    return world.wait(seconds % 300)


def alive(world):
    """Whether ClusterD is alive to the operator, to a command, and to a restarted operator."""
    caches = [world.cache, visible_cluster_of(world).cache]
    world.restart_operator()
    return [cache.clusterd.alive(world.now) for cache in (*caches, world.cache)]


# What ClusterD said, what the node says afterwards -> whether ClusterD owes a write
NEWS = {
    "a heartbeat": ({}, {}, False),
    "a heartbeat with a standing fault": (BROKEN, BROKEN, False),
    "a public fault is ClusterD's own": (PUBLIC, {}, False),
    "so is an isolation": (ISOLATED, {}, False),
    "a pod on an isolated chip": (ISOLATED, {"free": range(1, 8)}, False),
    "it closes a pre-separate chip": (PRE_SEPARATE | {"unhealthy": [0]}, PRE_SEPARATE, False),
    "it does not relay the plugin's isolation list": ({}, {"isolated": [3]}, False),
    "it may hide a link for minutes": ({}, LINK_DOWN, False),
    "it discards a bad report": ({}, {"data": {"DeviceInfoCfg": "{"}}, False),
    "a fault": ({}, BROKEN, True),
    "a fault on a chip with a public one": (public("SubHealthFault"), BROKEN, True),
    "sub-health": ({}, {"faults": [chip_fault(0, "SubHealthFault")]}, True),
    "a healed fault": (BROKEN, {}, True),
    "chips in use": ({}, {"free": []}, True),
    "a switch fault": ({}, {"switch": "UnHealthy"}, True),
}


@pytest.mark.parametrize(("relayed", "own", "owes"), NEWS.values(), ids=NEWS)
def test_only_a_change_that_it_would_relay_counts_against_it(relayed, own, owes):
    (world := World(1)).relay(n0=relayed)
    world.now += 3600
    world.report("n0", **own)
    assert alive(world.wait(89)) == [True] * 3
    assert alive(world.wait(1)) == [not owes] * 3


@pytest.mark.parametrize(
    ("key", "value", "seconds"),
    [
        ("faultCode", "80E01801:300,80C98008", 330),
        ("faultLevel", "RestartRequest\N{FULLWIDTH COLON} 200", 230),
        ("faultCode", "80E01801:20", 90),
        ("faultCode", "80E01801:86401", 90),
    ],
)
def test_it_may_hide_a_fault_for_as_long_as_the_job_asks(key, value, seconds):
    (world := World(3)).relay()
    world.submit(labels=FORCE, annotations={f"huawei.com/schedule.filter.{key}": value})
    world.break_chip("n1", 0)
    assert alive(world.wait(seconds - 1)) == [True] * 3
    assert (world.settle().remedies(), len(world.wait(1).remedies())) == ([], 1)


def test_two_hidden_faults_in_a_row_are_timed_apart():
    world = World(3).submit(labels=FORCE)
    world.relay(n0={}, n1={"free": []}, n2={})
    world.report("n1", free=[], **BROKEN)
    world.wait(50).report("n1", free=[], unhealthy=[0], faults=[chip_fault(0, code="80C98008")])
    assert world.wait(80).remedies() == []


def test_once_dead_it_is_revived_by_a_write_and_not_by_a_fault_that_heals():
    (world := World(1)).relay()
    world.break_chip("n0", 0)
    world.wait(120).report("n0")
    assert not world.wait(5).cache.clusterd.alive(world.now)
    world.relay()
    assert world.cache.clusterd.alive(world.now)


def test_a_heartbeat_does_not_excuse_it():
    (world := World(1)).relay()
    world.break_chip("n0", 0)
    world.wait(60).break_chip("n0", 0)
    assert not world.wait(30).cache.clusterd.alive(world.now)


@pytest.mark.parametrize("heals", [False, True])
def test_noded_counts_too(heals):
    (world := World(1)).relay()
    world.put(CONFIG_MAP, node_report("n0", "UnHealthy"))
    if heals:
        entries = {"mindx-dl-nodeinfo-n0": {"NodeStatus": "UnHealthy"}}
        world.put(CONFIG_MAP, clusterd_shard("node-cm", entries))
        world.wait(100).remove(CONFIG_MAP, Key("mindx-dl", "mindx-dl-nodeinfo-n0"))
    assert world.wait(89).cache.clusterd.alive(world.now)
    assert not world.wait(1).cache.clusterd.alive(world.now)


def test_faults_that_heal_while_hidden_need_no_write():
    (world := World(3)).relay()
    world.submit(labels=FORCE)
    for chips in ([0], [0, 1], [1], []):
        world.wait(30).report("n1", unhealthy=chips)
    assert (alive(world.wait(100)), world.remedies()) == ([True] * 3, [])


@pytest.mark.parametrize("mode", ["auto", "true"])
def test_a_report_is_as_old_as_the_nodes_own(mode):
    (world := World(1, use_cluster_info_manager=mode)).relay()
    (said,) = check_health(visible_cluster_of(quiet(world, 1300)))
    assert said.message == "Fresh for every node."
    assert world.submit(pods=1, chips=1).state() == "Running"
    world.wait(900).relay()
    assert "without fresh health data" in world.submit("new", 1, 1).gang("new")["message"]


def test_a_public_fault_counts_after_a_heartbeat():
    world = World(3).submit(labels=FORCE)
    world.relay(n0={}, n1=PUBLIC, n2={})
    world.report("n1")
    assert world.settle().nodes() == ["n0", "n2"]


def recovery_after(seconds):
    """A job that has had one pod replaced rests, then meets a fault that is hidden at first."""
    world, said = World(5), {f"n{number}": {} for number in range(5)} | {"n0": ISOLATED}
    world.put(CONFIG_MAP, reset_config())
    world.relay(**said)
    world.submit(labels=FORCE, annotations={"recover-strategy": "retry,recover"})
    steps = []

    def note():
        reset = world.stored[CONFIG_MAP][Key("default", "reset-config-train")]["data"]
        steps.append((world.nodes(), json.loads(reset["reset.json"]).get("RetryTime", 0)))

    for node, rest in (("n2", 0), ("n3", seconds)):
        quiet(world, rest).break_chip(node, 0)
        world.wait(55)
        note()
        said[node] = BROKEN
        world.relay(**said)
        world.settle()
        note()
    return steps, world.remedies()


def test_after_twenty_quiet_minutes_a_job_recovers_as_in_the_first():
    steps = [(["n1", node], 0) for node in ("n2", "n3", "n3", "n4")]
    remedies = [("CardUnhealthy", "RestartPods")] * 2
    assert recovery_after(1200) == recovery_after(0) == (steps, remedies)


@pytest.mark.parametrize("mode", ["auto", "true"])
def test_its_last_entry_holds_while_a_node_is_in_no_shard(mode):
    world = World(3, use_cluster_info_manager=mode)
    world.relay(0, n0=ISOLATED, n1={}, n2={})
    world.submit(pods=1, labels=FORCE).break_chip("n1", 0)
    world.relay(0, n2={})
    assert world.submit("new", 2).nodes("new") == []
    world.relay(1, n0=ISOLATED, n1={})
    assert (world.wait(200).nodes(), world.nodes("new")) == (["n1"], [])


def test_a_node_that_stays_in_no_shard_is_judged_by_its_own_reports():
    world = World(2)
    world.relay(n0=PUBLIC, n1={})
    world.relay(n1={})
    assert world.submit().wait(89).nodes() == []
    assert world.wait(1).nodes() == ["n0", "n1"]


def test_its_last_entry_does_not_replace_a_report_that_is_gone():
    world = World(2)
    world.relay()
    world.remove(CONFIG_MAP, Key("kube-system", "mindx-dl-deviceinfo-n0"))
    world.relay(n1={})
    assert world.submit().nodes() == []


def test_a_node_that_leaves_the_list_of_node_faults_has_healed():
    (world := World(1)).relay()
    entries = {"mindx-dl-nodeinfo-n0": {"NodeStatus": "UnHealthy"}}
    world.put(CONFIG_MAP, clusterd_shard("node-cm", entries))
    assert world.submit(pods=1).nodes() == []
    world.put(CONFIG_MAP, clusterd_shard("node-cm", {}))
    assert world.settle().nodes() == ["n0"]


def test_a_shuffle_wakes_nobody():
    world = World(2)
    world.relay(0, n0=ISOLATED)
    world.relay(1, n1={})
    world.settle().relay(0, n1={})
    world.relay(1, n0=ISOLATED)
    changes = world.cache_writer.take_changes()
    assert (changes.nodes, changes.capacity) == (set(), False)
