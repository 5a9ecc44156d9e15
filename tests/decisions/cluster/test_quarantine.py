"""A chip that keeps failing stays out."""

from piton.api.base import Key
from piton.api.resources import NODE
from piton.cluster.health.quarantine import released
from piton.reconcile.node import write_fault_counts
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
