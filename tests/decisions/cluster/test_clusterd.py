"""Using ClusterD's health data, and switching from it and back without a false eviction."""

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP
from tests.simulation.world import World
from tests.support.objects import FORCE, chip_fault, clusterd_shard, node_report

PUBLIC = {
    "unhealthy": [0],
    "faults": [chip_fault(0, code="220001001") | {"fault_type": "PublicFault"}],
}


def running(**settings):
    world = World(3, **settings)
    world.relay()
    return world.submit(labels=FORCE)


def moved(world):
    return world.settle().nodes() != ["n0", "n1"]


@pytest.mark.parametrize(("mode", "moves"), [("auto", True), ("true", True), ("false", False)])
def test_a_public_fault(mode, moves):
    world = running(use_cluster_info_manager=mode)
    world.relay(n0={}, n1=PUBLIC, n2={})
    assert moved(world) == moves


def test_a_fault_that_clusterd_hides_evicts_nobody_until_it_shows_it():
    world = running()
    world.break_chip("n1", 0)
    world.relay()
    assert not moved(world.wait(300))
    world.relay(n0={}, n1={"unhealthy": [0]}, n2={})
    assert moved(world)


def test_a_slow_port_is_judged_by_clusterd_too():
    world, slow = running(), {"faults": [chip_fault(0, "SubHealthFault", network=True)]}
    node = world.cache.nodes.named("n1")
    world.report("n1", **slow)
    assert not world.cache.health(node, world.now).sub_healthy_ports
    world.relay(n0={}, n1=slow, n2={})
    assert list(world.cache.health(node, world.now).sub_healthy_ports) == [0]


def test_a_hidden_fault_still_keeps_new_pods_off():
    world = running()
    world.break_chip("n2", 0)
    world.relay()
    assert not world.submit("new", 1).seats("new")


@pytest.mark.parametrize(("mode", "moves"), [("auto", True), ("true", False)])
def test_when_clusterd_falls_silent(mode, moves):
    world = running(use_cluster_info_manager=mode)
    world.break_chip("n1", 0)
    world.wait(50).report("n1", unhealthy=[0, 1])
    assert not moved(world.wait(39))
    assert moved(world.wait(1)) == moves


def test_a_quiet_cluster_does_not_count_against_clusterd():
    world = running().wait(800)
    assert world.cache.clusterd.alive(world.now)


def test_when_its_config_maps_go_the_nodes_own_count_at_once():
    world = running()
    world.break_chip("n1", 0)
    world.settle().remove(CONFIG_MAP, Key("mindx-dl", "cluster-info-device-0"))
    assert moved(world)


@pytest.mark.parametrize("revive", [World.restart_operator, lambda world: world.relay(1, n2={})])
def test_what_a_dead_clusterd_last_said_never_evicts(revive):
    world = World(3)
    world.relay(n0={}, n1=PUBLIC, n2={})
    world.report("n2", free=[])
    assert not moved(world.wait(90).submit(labels=FORCE))
    for node in ("n1", "n2"):
        world.report(node, free=[])
    revive(world)
    assert world.cache.clusterd.alive(world.now)
    assert not moved(world)


def test_a_node_may_move_between_shards():
    world = running()
    world.relay(1, n1=PUBLIC)
    assert moved(world)
    world.relay(0, n0={}, n1={}, n2={})
    world.put(CONFIG_MAP, clusterd_shard("device-1", {}))
    assert world.submit("new", 1).nodes("new") == ["n1"]


def test_a_node_that_clusterd_omits_is_judged_by_its_own_reports_unless_it_must_be_used():
    for mode, state in (("auto", "Running"), ("true", "Created")):
        world = World(2, use_cluster_info_manager=mode)
        world.relay(n0={})
        assert world.submit().state() == state


def test_an_unreadable_entry_closes_one_node():
    world = World(2)
    entries = {
        "mindx-dl-deviceinfo-n0": {"DeviceList": 7},
        "mindx-dl-deviceinfo-n1": {"DeviceList": {}},
    }
    world.put(CONFIG_MAP, clusterd_shard("device-0", entries))
    assert world.submit(pods=1).nodes() == ["n1"]


def test_switch_and_node_faults_move_a_job_once_clusterd_relays_them():
    world = running()
    world.report("n1", switch="UnHealthy")
    assert not moved(world)
    entry = {"FaultLevel": "Separate", "NodeStatus": "UnHealthy"}
    world.put(CONFIG_MAP, clusterd_shard("switch-0", {"mindx-dl-switchinfo-n1": entry}))
    assert moved(world)

    world.put(CONFIG_MAP, node_report("n0", "UnHealthy"))
    entries = {"mindx-dl-nodeinfo-n0": {"NodeStatus": "UnHealthy"}}
    world.put(CONFIG_MAP, clusterd_shard("node-cm", entries))
    assert [cause for cause, _ in world.settle().remedies()] == ["NodeUnhealthy"] * 2


@pytest.mark.parametrize("rewritten", ["Healthy", "UnHealthy"])
def test_a_pre_separate_node_is_closed_whatever_its_status_was_rewritten_to(rewritten):
    world = World(1)
    world.relay()
    world.submit(pods=1, chips=1, labels=FORCE)
    entry = {"FaultDevList": [{"FaultLevel": "PreSeparateFault"}], "NodeStatus": rewritten}
    world.put(CONFIG_MAP, clusterd_shard("node-0", {"mindx-dl-nodeinfo-n0": entry}))
    assert (world.submit("new", 1, 1).seats("new"), world.remedies()) == ({}, [])


def test_a_hidden_fault_explains_a_crash():
    world = running()
    world.break_chip("n1", 0)
    world.relay()
    world.end_pod("train-master-0", 1)
    assert world.wait(10).remedies() == [("CardUnhealthy", "RestartJob")]
