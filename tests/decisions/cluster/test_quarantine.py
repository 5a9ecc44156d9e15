"""A chip that keeps failing stays out."""

import pytest

from piton.api.base import Key
from piton.api.resources import NODE
from piton.cli.text import nodes as nodes_text
from piton.cluster.health.quarantine import released, taken_out
from piton.diagnostics.explain.explanation import explain_job
from piton.diagnostics.nodes import chip_map
from piton.reconcile.node import write_fault_counts
from tests.simulation.diagnosing import about, shown, visible_cluster_of
from tests.simulation.world import World
from tests.support.objects import FORCE

N0 = Key("", "n0")


def flap(world, times=1, hours_apart=0):
    for _ in range(times):
        world.now += hours_apart * 3600
        world.break_chip("n0", 2)
        world.settle().restart_operator()
        world.settle().report("n0")
        world.settle()
    return world.stored[NODE][N0]["metadata"]["annotations"].get("piton.sh/quarantine")


def test_the_third_fault_keeps_the_chip_out_until_it_is_released():
    world = World(1).submit(pods=1, labels=FORCE)
    assert (flap(world, 2), world.state()) == (None, "Running")
    assert (flap(world), world.state()) == ("Ascend910-2", "Restarting")
    message = world.wait(25).condition("Scheduled")["message"]
    assert "n0 Ascend910-2 [in quarantine until: piton release n0]" in message
    assert world.events().count(("Warning", "ChipQuarantined")) == 1

    node = world.cache.nodes.named("n0")
    world.perform(write_fault_counts(node, released(node, [2])))
    assert world.settle().state() == "Running"
    assert flap(world, 2) is None


def test_faults_outside_the_window_are_forgotten():
    assert flap(World(1), 5, hours_apart=12.1) is None
    assert flap(World(1, quarantine_window_hours=48), 3, hours_apart=12.1)


def test_the_threshold_is_a_setting():
    assert flap(World(1, quarantine_faults=1))
    assert flap(World(1, quarantine_faults=0), 5) is None


def test_a_gap_in_the_data_is_not_a_recovery():
    world = World(1)
    for _ in range(3):
        world.break_chip("n0", 2)
        world.settle().report("n0", data={"DeviceInfoCfg": "?"})
        world.settle()
    assert flap(world) is None


def test_quarantine_is_off_while_clusterd_is_alive():
    world = World(2)
    world.patch(
        NODE, Key("", "n1"), {"metadata": {"annotations": {"piton.sh/quarantine": "Ascend910-0"}}}
    )
    assert world.submit().state() == "Created"
    world.relay()
    assert world.settle().state() == "Running"
    assert flap(world, 3) is None


def test_an_unreadable_annotation_closes_the_node_and_is_kept():
    world = World(1)
    world.patch(NODE, N0, {"metadata": {"annotations": {"piton.sh/quarantine": "chip 3"}}})
    message = world.submit(pods=1).condition("Scheduled")["message"]
    assert "piton.sh/quarantine is unreadable" in message
    assert flap(world, 3) == "chip 3"


def take_out(world, chips, reason, name="n0"):
    node = world.cache.nodes.named(name)
    world.perform(write_fault_counts(node, taken_out(node, chips, reason)))
    return world.settle()


@pytest.mark.parametrize("automatic", ["on", "off", "left to ClusterD"])
def test_a_chip_that_was_taken_out_keeps_its_job_and_gets_no_other(automatic):
    world = World(1, quarantine_faults=0 if automatic == "off" else 3)
    if automatic == "left to ClusterD":
        world.relay()
    before = world.submit(pods=1, labels=FORCE).uids()
    assert take_out(world, [2], "ticket 41").wait(5).uids() == before
    world.end_pod("train-master-0")
    message = world.submit("next", 1).wait(25).condition("Scheduled", "next")["message"]
    assert 'Ascend910-2 ["ticket 41", in quarantine until: piton release n0]' in message
    node = world.cache.nodes.named("n0")
    world.perform(write_fault_counts(node, released(node, [2])))
    assert world.settle().state("next") == "Running"


def test_each_chip_keeps_its_reason_through_other_chips_faults():
    world = take_out(take_out(World(1), [0, 1, 5], "a: b"), [1], "c")
    assert flap(world, 3) == "Ascend910-0,Ascend910-1,Ascend910-2,Ascend910-5"
    assert world.cache.nodes.named("n0").quarantine_reasons == {0: "a: b", 1: "c", 5: "a: b"}


def test_the_first_releases_release_lifts_it_too():
    world = take_out(World(1), [2], "ticket 41")
    world.patch(NODE, N0, {"metadata": {"annotations": {"piton.sh/quarantine": None}}})
    assert world.submit(pods=1).state() == "Running"


def test_nodes_and_explain_give_the_reason_even_while_the_chip_is_faulty():
    world = take_out(World(1), [2], "ticket 41")
    world.relay()
    world.break_chip("n0", 2)
    world.submit(pods=1)
    drawn = shown(nodes_text.show, chip_map(visible_cluster_of(world)))
    assert "..Q.....  chip 2 quarantined (ticket 41) 80E01801" in drawn
    assert "piton release n0  # taken out for: ticket 41" in str(about(explain_job, world))
