"""Warm spares: which nodes a running job keeps, and when it uses or releases them."""

import pytest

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


GREEDY = {"piton.sh/spare-nodes": "999"}


def test_spares_beyond_the_jobs_own_size_yield_to_a_waiting_job():
    world = World(6).submit(pods=1, chips=1, annotations=GREEDY)
    assert spares(world) == ["n1", "n2", "n3", "n4", "n5"]
    assert world.submit("other", 4).nodes("other") == ["n2", "n3", "n4", "n5"]
    assert spares(world) == ["n1"]
    assert world.submit("late", 1).state("late") == "Created"


@pytest.mark.parametrize("preemption", [False, True])
@pytest.mark.parametrize("labels", [{}, {"pod-rescheduling": "on"}])
def test_any_recovery_beats_another_jobs_spare(preemption, labels):
    world = World(4, preemption=preemption).submit("other", labels=FORCE | labels)
    assert spares(world.submit(pods=1, annotations=GREEDY)) == ["n3"]
    world.break_chip("n1", 0)
    assert (world.settle().nodes("other"), spares(world)) == (["n0", "n3"], [])
    assert len(world.remedies("other")) == 1


@pytest.mark.parametrize("labels", [{}, {"subHealthyStrategy": "hotSwitch"}])
def test_so_does_a_move_off_slow_hardware(labels):
    world = World(4).submit("other", labels=FORCE | labels).submit(pods=1, annotations=ONE)
    world.slow_chip("n1")
    assert (world.settle().nodes("other"), spares(world)) == (["n0", "n3"], [])


def test_a_recovery_takes_another_jobs_spare_only_as_a_last_resort():
    world = World(5).submit("other", labels=FORCE).submit(pods=1, annotations=ONE)
    world.break_chip("n1", 0)
    assert (world.settle().nodes("other"), spares(world)) == (["n0", "n4"], ["n3"])


def test_two_greedy_jobs_never_list_one_node_and_each_holds_its_own_size():
    world = World(6).submit(pods=1, annotations=GREEDY).submit("other", 1, annotations=GREEDY)
    theirs, ours = world.gang("other")["spares"], world.gang()["spares"]
    assert len({seat["node"] for seat in (*ours, *theirs)}) == len(ours) + len(theirs) == 4
    assert [sum(bool(seat["chips"]) for seat in each) for each in (ours, theirs)] == [1, 1]


def test_a_recovery_that_has_lost_its_nodes_and_had_to_wait_still_beats_a_spare():
    world = World(5).submit("other", labels=FORCE).submit("short", 1)
    world.submit(pods=1, annotations=ONE)
    for node in world.nodes("other"):
        world.break_chip(node, 0)
    world.wait(3).end_pod("short-master-0")
    assert (sorted(world.settle().nodes("other")), spares(world)) == (["n2", "n4"], [])
