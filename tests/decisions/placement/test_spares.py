"""Warm spares: which nodes a running job keeps, and when it uses or releases them."""

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, NODE
from tests.simulation.world import World
from tests.support.objects import FORCE

ONE, TWO = ({"piton.sh/spare-nodes": number} for number in "12")


def spares(world):
    return [seat["node"] for seat in world.gang()["spares"]]


def test_spares_are_idle_healthy_and_fitting():
    world = World(5)
    world.add_node("a-wrong-kind", "module")
    world.add_foreign_pod("tenant", "n2", [0])
    world.break_chip("n3", 7)
    world.submit(annotations=TWO, nodeSelector={"accelerator-type": "module-910b-8"})
    assert spares(world) == ["n4"]
    said = world.condition("SparesReady")
    assert (said["status"], said["message"][:32]) == ("False", "Holding 1 of 2 spare nodes: n4. ")


def test_a_spare_is_kept_from_others_used_first_and_refilled():
    world = World(3).submit(labels=FORCE, annotations=ONE).submit("rival", 1, 1)
    assert "1 kept as a warm spare (n2)" in world.condition("Scheduled", "rival")["message"]
    world.remove(ASCEND_JOB, Key("default", "rival"))
    world.add_node("a")
    world.break_chip("n1", 0)
    assert (world.settle().nodes(), spares(world)) == (["n0", "n2"], ["a"])


def test_a_waiting_job_gets_a_free_node_before_a_spare_does():
    world = World(2).submit(annotations=ONE).wait(1).submit("waiting", 1)
    world.add_node("n2")
    assert (world.settle().nodes("waiting"), spares(world)) == (["n2"], [])


def test_a_cordon_or_a_fault_releases_a_spare():
    world = World(5).submit(labels=ONE)
    world.patch(NODE, Key("", "n2"), {"spec": {"unschedulable": True}})
    assert spares(world.settle()) == ["n3"]
    world.break_chip("n3", 0)
    assert spares(world.settle()) == ["n4"]


def test_spares_go_with_the_annotation_and_with_the_job():
    world = World(4).submit(annotations=TWO)
    assert spares(world.edit({"metadata": {"annotations": ONE}})) == ["n2"]
    world.end_pod("train-master-0", 1)
    assert world.submit("next", 3).state("next") == "Running"


def test_a_hot_switch_takes_the_spare():
    world = World(3).submit(labels=FORCE | {"subHealthyStrategy": "hotSwitch"}, annotations=ONE)
    world.slow_chip("n1")
    assert (world.settle().nodes(), spares(world)) == (["n0", "n2"], [])


def test_a_spare_keeps_what_a_pod_would_need_and_no_more():
    world = World(3).submit(annotations=ONE, requests={"cpu": 100})
    assert world.gang()["spares"][0]["requests"] == {"cpu": "100", "huawei.com/Ascend910": "8"}
