"""No path takes what another queue is guaranteed, and a guarantee takes nothing from a job."""

import pytest

from piton.api.base import Key
from piton.api.resources import NODE
from piton.reconcile.queue import queue_warnings
from tests.simulation.teams import Shared, team_job
from tests.support.objects import CHIP

FORCE = {"fault-scheduling": "force", "fault-retry-times": "5"}
GRACE = FORCE | {"fault-scheduling": "grace"}
SPARE = {"piton.sh/spare-nodes": "1"}


def beside_a_guarantee(labels, nodes=3, **settings):
    """The job is on n0 and n1, and one node's worth is Queue y's."""
    world = Shared(nodes, preemption=False, **settings).add_guarantee("y", 8)
    return world.add("train", "x", 2, labels=labels)


def drain(world):
    world.patch(NODE, Key("", "n1"), {"spec": {"unschedulable": True}})
    world.delete_pod(Key("default", "train-worker-0"))


def broken(world):
    world.break_chip("n1", 0)


def slow(world):
    world.slow_chip("n1")


PATHS = {
    "a restart": (FORCE, broken),
    "a graceful restart, which holds its new seats early": (GRACE, broken),
    "a restart after a drain": (FORCE, drain),
    "a restart after a node's loss": (FORCE, lambda world: world.set_ready("n1", False)),
    "a replacement": (FORCE | {"pod-rescheduling": "on"}, broken),
    "a graceful replacement": (GRACE | {"pod-rescheduling": "on"}, broken),
    "a move off slow hardware": (FORCE, slow),
    "a graceful exit": (FORCE | {"subHealthyStrategy": "graceExit"}, slow),
    "a hot switch": (FORCE | {"subHealthyStrategy": "hotSwitch"}, slow),
    "a warm spare": (FORCE | SPARE, lambda _: None),
}


@pytest.mark.parametrize(("labels", "upset"), PATHS.values(), ids=PATHS)
def test_no_path_takes_a_guaranteed_node_until_the_guarantee_goes(labels, upset):
    world = beside_a_guarantee(labels)
    upset(world)

    def has_n2():
        seats = (*world.gang()["seats"], *world.gang()["spares"])
        return "n2" in {seat["node"] for seat in seats}

    for _ in range(12):
        world.wait(10)
        assert not has_n2()
    world.add_guarantee("y", 0).wait(120)
    assert has_n2()
    assert world.state() == "Running"


def test_a_restart_that_waits_names_the_guarantee_and_leaves_room_for_its_owner():
    world = beside_a_guarantee(FORCE)
    broken(world)
    why = world.wait(30).why("train")
    assert "8 are guaranteed to Queue y" in why
    assert "spec.guarantee" in why
    assert world.add("theirs", "y").running() == ["theirs"]


@pytest.mark.parametrize("strategy", [{}, {"subHealthyStrategy": "hotSwitch"}])
def test_a_job_that_stays_on_slow_hardware_names_the_guarantee(strategy):
    world = beside_a_guarantee(FORCE | strategy)
    slow(world)
    assert "guaranteed to Queue y" in world.settle().condition("HardwareHealthy")["message"]


@pytest.mark.parametrize("labels", [FORCE, FORCE | {"pod-rescheduling": "on"}])
def test_a_job_gets_its_own_seats_back_although_a_guarantee_is_short(labels):
    world = beside_a_guarantee(labels)
    world.break_chip("n2", 0)
    world.end_pod("train-worker-0", 1)
    assert (world.wait(60).state(), world.nodes()) == ("Running", ["n0", "n1"])
    assert world.gang()["incidents"]


@pytest.mark.parametrize(
    ("labels", "upset"), [(FORCE, broken), (FORCE | {"subHealthyStrategy": "hotSwitch"}, slow)]
)
def test_a_job_moves_to_its_own_spare_although_a_guarantee_is_short(labels, upset):
    world = beside_a_guarantee(labels | SPARE, nodes=4)
    world.break_chip("n3", 0)
    upset(world)
    assert (world.wait(60).state(), sorted(world.nodes())) == ("Running", ["n0", "n2"])


def test_a_second_spare_does_not_count_the_first_as_free():
    world = beside_a_guarantee({"piton.sh/spare-nodes": "2"}, nodes=4).wait(30)
    assert [seat["node"] for seat in world.gang()["spares"]] == ["n2"]


def test_a_spare_is_given_up_once_a_recovery_has_left_a_guarantee_short():
    world = beside_a_guarantee(FORCE, nodes=5).add("other", "x", labels=SPARE)
    assert world.gang("other")["spares"]
    broken(world)
    assert (world.wait(60).state(), world.gang("other")["spares"]) == ("Running", [])
    assert "theirs" in world.add("theirs", "y").running()


def test_one_ranks_hold_does_not_pay_for_anothers_replacement():
    labels = FORCE | {"pod-rescheduling": "on", "fault-retry-times": "3"}
    world = Shared(4, preemption=False).add_guarantee("y", 8).add("train", "x", 3, labels=labels)
    world.end_pod("train-worker-1", 1)
    broken(world)
    assert "worker-0" not in world.wait(10).seats()


def test_a_recovery_does_not_take_a_spare_that_is_within_a_guarantee():
    world = Shared(4, preemption=False).add_guarantee("y", 16).add("train", "x", 2, labels=FORCE)
    world.add("theirs", "y", labels=SPARE)
    broken(world)
    assert "guaranteed to Queue y" in world.wait(30).why("train")
    assert world.gang("theirs")["spares"]


def test_an_elastic_job_grows_only_into_what_is_not_guaranteed():
    world = Shared(2, preemption=False).add_guarantee("y", 8)
    job = team_job("train", "x", 4, labels=FORCE, annotations={"piton.sh/elastic": "true"})
    job["spec"]["runPolicy"]["schedulingPolicy"]["minAvailable"] = 1
    assert len(world.submit(job).nodes()) == 1
    world.add_node("n2")
    assert len(world.wait(300).nodes()) == 2
    world.break_chip(world.nodes()[1], 0)
    assert len(world.wait(300).nodes()) == 1


@pytest.mark.parametrize(("guaranteed", "moves"), [(0, True), (4, False)])
def test_defragmentation_leaves_a_guarantee_its_chips(guaranteed, moves):
    world = Shared(2).add_guarantee("z", guaranteed)
    world.add("a", "x", 1, 4).add("gone", "x", 1, 4).add("b", "x", 1, 4).finish("gone")
    assert ("whole" in world.add("whole", "y").wait(130).running()) == moves
    assert bool(world.evicted()) == moves


def warnings_of(world):
    return [each.body["message"] for each in queue_warnings(world.cache, world.now).values()]


def test_a_guarantee_above_the_clusters_size_stops_nobody_and_is_warned_of():
    world = Shared(2).add_guarantee("y", 160).add("train", "x", 2)
    assert world.running() == ["train"]
    (warning,) = warnings_of(world)
    assert "160 huawei.com/Ascend910" in warning
    assert "the cluster has 16" in warning


def test_of_guarantees_that_exceed_the_cluster_together_the_newest_is_cut():
    world = Shared(4).add_guarantee("y", 24).wait(5).add_guarantee("a", 16)
    assert world.add("a1", "a").add("a2", "a").add("y1", "y", 3).running() == ["a1", "y1"]
    (warning,) = warnings_of(world)
    assert "24 are guaranteed to older Queues. It counts as 8" in warning


def test_a_starved_job_does_not_earmark_what_is_guaranteed():
    world = Shared(3, preemption=False).add_guarantee("y", 8).add("a", "x").add("big", "x", 2)
    for _ in range(5):
        world.skip(200)
    assert len(world.gang("big")["earmarks"]) == 2
    assert world.add("theirs", "y").running() == ["a", "theirs"]
    assert "big" in world.finish("a").running()


def test_a_tainted_node_does_not_stand_in_for_a_guaranteed_one():
    world = Shared(3, preemption=False).add_guarantee("y", 8).add("train", "x", 2, labels=FORCE)
    world.patch(NODE, Key("", "n1"), {"spec": {"taints": [{"key": "a", "effect": "NoSchedule"}]}})
    world.delete_pod(Key("default", "train-worker-0"))
    assert world.wait(60).add("theirs", "y").running() == ["theirs"]


def test_a_fault_does_not_make_a_guarantee_impossible():
    world = Shared(2).add_guarantee("y", 16)
    broken(world)
    assert not world.add("train", "x").running()
    assert not warnings_of(world)


def test_a_guarantee_counts_only_up_to_its_queues_capability():
    spec = {"guarantee": {"resource": {CHIP: 16}}, "capability": {CHIP: 8}}
    assert Shared(2).add_queue("y", spec).add("train", "x").running() == ["train"]


def test_a_running_job_cannot_leave_its_cap_for_a_queue_that_is_missing():
    world = Shared(3).add_queue("x", {"capability": {CHIP: 8}}).add("train", "x").add("next", "x")
    world.edit({"spec": {"runPolicy": {"schedulingPolicy": {"queue": "xx"}}}})
    assert world.wait(30).running() == ["train"]
    assert "stays in Queue x." in world.condition("SpecAccepted")["message"]
    assert world.add_queue("xx").wait(30).running() == ["next", "train"]
    assert not world.condition("SpecAccepted")
