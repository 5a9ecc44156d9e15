"""The size that an elastic job starts at, and when it grows and shrinks."""

import pytest

from piton.api.base import Key
from piton.api.resources import POD, QUEUE
from piton.cluster.actions import Create
from tests.simulation.teams import Shared, team_job
from tests.support import objects
from tests.support.objects import FORCE, env_of, role

ELASTIC = {"piton.sh/elastic": "true"}


def elastic(world, pods=4, least=2, name="train", team="x", chips=8, annotations=None, **options):
    job = team_job(
        name,
        team,
        pods,
        chips,
        annotations=ELASTIC | (annotations or {}),
        **{"labels": FORCE} | options,
    )
    job["spec"]["runPolicy"]["schedulingPolicy"]["minAvailable"] = least
    world.now += 1
    return world.submit(job)


def size(world, name="train"):
    """The number of pods, once the ranks, WORLD_SIZE and the rank table are seen to agree."""
    pods = world.pods(name)
    assert world.state(name) == "Running"
    assert world.marks("hccl/rankIndex", name) == [str(rank) for rank in range(len(pods))]
    chips = sum(len(chips) for _, chips in world.seats(name).values())
    assert {env_of(pod)["WORLD_SIZE"] for pod in pods.values()} == {str(chips)}
    table = world.table(name, world.namespace_of(name))
    assert sum(len(server["device"]) for server in table["server_list"]) == chips
    return len(pods)


def instances(world, number):
    template = {"metadata": {"annotations": {"yarn.component.instances": str(number)}}}
    return world.edit({"spec": {"replicaSpecs": {"Worker": {"template": template}}}})


@pytest.mark.parametrize(("nodes", "pods"), [(5, 4), (3, 3), (2, 2)])
def test_it_starts_at_the_largest_size_that_fits_and_makes_each_pod_once(nodes, pods):
    world = elastic(Shared(nodes))
    made = [each for each in world.writes if isinstance(each, Create) and each.resource == POD]
    assert (size(world), len(made), world.gang()["attempt"]) == (pods, pods, 0)


def test_it_waits_for_its_minimum_and_then_takes_all_that_is_free():
    world = elastic(Shared(4).add("other", "x", 3))
    assert world.why("train").startswith("NotEnoughChips: Needs 16 chips")
    assert (size(world.finish("other")), world.gang()["attempt"]) == (4, 0)


def test_without_replicas_it_has_ten_workers_and_without_a_minimum_one():
    roles = {"Master": role(), "Worker": {"template": role()["template"]}}
    assert size(Shared(12).submit(roles=roles, annotations=ELASTIC)) == 11
    assert size(Shared(2).submit(roles=roles, annotations=ELASTIC)) == 2
    assert len(Shared(12).submit(roles=roles).pods()) == 2


@pytest.mark.parametrize("labels", [FORCE, FORCE | {"pod-rescheduling": "on"}])
def test_it_shrinks_for_a_fault_with_no_spare_and_grows_when_the_node_is_back(labels):
    world = elastic(Shared(4), labels=labels)
    world.set_ready("n1", False)
    assert (size(world.wait(23)), world.gang()["attempt"]) == (3, 1)
    assert "grows towards 4 pods" in world.why("train")
    world.set_ready("n1", True)
    assert size(world.wait(59)) == 3
    assert (size(world.wait(1)), world.gang()["restarts"]) == (4, 1)
    assert "It grows from 3 to 4 pods" in world.condition("Restarted")["message"]


def test_nodes_that_come_one_by_one_or_flap_cause_one_resize():
    world = elastic(Shared(2), pods=5)
    world.add_node("n2")
    world.wait(50).set_ready("n2", False)
    world.wait(20).set_ready("n2", True)
    for name in ("n3", "n4"):
        world.wait(20).add_node(name)
    assert size(world.wait(19)) == 2
    assert (size(world.wait(1)), world.gang()["attempt"]) == (5, 1)


def test_a_small_gain_must_last_longer():
    world = elastic(Shared(16, growth_seconds=10), pods=20)
    world.add_node("more")
    assert (size(world.wait(39)), size(world.wait(1))) == (16, 17)


def test_instances_resizes_it_at_once():
    world = elastic(Shared(4))
    assert (size(instances(world, 1)), list(world.pods())) == (2, ["master-0", "worker-0"])
    assert (size(world.wait(100)), size(instances(world, 2))) == (2, 3)
    assert "Use 1 to 3" in instances(world, 4).condition("SpecAccepted")["message"]
    assert (size(world), world.gang()["restarts"]) == (3, 0)


def test_raising_its_ceiling_on_a_full_cluster_restarts_nothing():
    world = elastic(Shared(3), pods=3)
    uids = world.uids()
    assert (
        world.edit({"spec": {"replicaSpecs": {"Worker": {"replicas": 9}}}}).wait(100).uids() == uids
    )


def test_becoming_elastic_restarts_nothing():
    world = Shared(3).submit(pods=3)
    uids = world.uids()
    assert world.edit({"metadata": {"annotations": ELASTIC}}).uids() == uids


def test_editing_the_replicas_of_a_fixed_job_is_a_clean_restart():
    world = Shared(4).submit(pods=2).edit({"spec": {"replicaSpecs": {"Worker": {"replicas": 3}}}})
    assert (size(world), world.remedies(), world.gang()["restarts"]) == (
        4,
        [("Resized", "RestartJob")],
        0,
    )


def test_it_gives_pods_to_another_queue_before_any_gang_goes_and_gets_them_back():
    world = elastic(Shared(6).add("fixed", "x"), pods=5).add("new", "y", 2)
    assert (size(world), world.running()) == (3, ["fixed", "new", "train"])
    assert world.nodes() == ["n1", "n2", "n3"]
    said = world.condition("Restarted")["message"]
    assert "It shrinks from 5 to 3 pods: the chips go to job default/new of Queue y" in said
    assert world.wait(200).gang()["attempt"] == 1
    assert (size(world.finish("new").wait(60)), world.gang()["restarts"]) == (5, 0)


def test_below_its_minimum_it_goes_whole():
    world = elastic(Shared(4).add_queue("y", priority=1), least=3).add("new", "y", 2)
    assert (world.running(), world.remedies()) == (["new"], [("Preempted", "RestartJob")])


def test_it_gives_pods_to_another_user_of_its_own_queue():
    world = elastic(Shared(4)).add("bobs", "x", 2, namespace="bob")
    assert (size(world), world.running()) == (2, ["bobs", "train"])


def test_without_preemption_it_does_not_grow_into_what_a_waiting_job_is_due():
    world = elastic(Shared(4, preemption=False).add("a", "x").add("b", "x")).add("next", "y", 2)
    assert size(world.finish("a").wait(200)) == 2
    assert world.finish("b").running() == ["next", "train"]


def test_example_b_comes_about_through_rebalances():
    world = Shared(8).add_queue("f", policy="FIXED_SHARE").add_queue("dev", share_weight=50)
    world.add("fixed", "f", 2).add("d", "dev")
    elastic(world, 16, 2, "a1", chips=2)
    elastic(world, 16, 2, "a2", chips=2)
    elastic(world, 4, 1, "b", namespace="bob").wait(600)
    assert [size(world, name) for name in ("a1", "a2", "b")] == [6, 6, 2]
    attempts = [world.gang(name)["attempt"] for name in ("a1", "a2", "b")]
    assert [world.wait(200).gang(name)["attempt"] for name in ("a1", "a2", "b")] == attempts


def test_a_leader_without_chips_stays_last():
    roles = {"Master": role(1, 0), "Worker": role(3)}
    world = elastic(Shared(3), roles=roles).add("new", "y")
    assert (size(world), world.marks("volcano.sh/task-spec")) == (3, ["worker", "worker", "master"])
    assert size(world.finish("new").wait(60)) == 4


@pytest.mark.parametrize(("block", "pods"), [({"sp-block": "32"}, 4), ({}, 5)])
def test_on_super_pods_it_keeps_its_blocks_whole(block, pods):
    world = Shared(reserve_nodes=0)
    for number in range(5):
        world.add_node(f"n{number}", "module-a3-16", chips=16, super_pod=0)
    marks = block | {"huawei.com/schedule_policy": "chip2-node16-sp"}
    assert size(elastic(world, 8, chips=16, annotations=marks)) == pods


def test_it_stays_within_its_queues_cap():
    world = Shared(4).add_queue("x", {"capability": {objects.CHIP: 24}})
    assert (size(elastic(world).wait(200)), world.gang()["attempt"]) == (3, 0)


def test_it_succeeds_at_any_size():
    assert elastic(Shared(3)).finish("train").state() == "Succeeded"


def edit_worker(world, fields):
    return world.edit({"spec": {"replicaSpecs": {"Worker": fields}}})


NO_GROWTH = {
    "an invalid edit": lambda world: edit_worker(world, {"restartPolicy": "Nevr"}),
    "an edit that fits nowhere": lambda world: world.edit(
        {"metadata": {"annotations": {"yarn.vcores": "4000"}}}
    ),
    "an edit that clashes with its keys": lambda world: world.edit(
        {"metadata": {"annotations": {"recover-strategy": "retry"}}}
    ),
    "a deleted queue": lambda world: world.remove(QUEUE, Key("", "x")),
}


@pytest.mark.parametrize("mishap", NO_GROWTH.values(), ids=NO_GROWTH)
def test_it_does_not_stop_to_grow_unless_it_could_start_again(mishap):
    world = elastic(Shared(3))
    uids = world.uids()
    mishap(world)
    world.add_node("n3")
    assert world.wait(200).uids() == uids


def test_growth_does_not_swallow_a_crash():
    world = elastic(Shared(3))
    world.add_node("n3")
    world.wait(55).end_pod("train-worker-0", 1)
    assert world.wait(60).state() == "Failed"


def test_it_runs_with_the_pods_that_a_quota_allows_and_does_not_keep_trying():
    world = Shared(4)
    world.refused.add("train-worker-2")
    assert (size(elastic(world).wait(30)), world.wait(600).gang()["attempt"]) == (3, 0)


def test_a_second_taker_shrinks_it_again_while_it_is_still_restarting():
    world = elastic(Shared(6).add_queue("z"), pods=6)
    world.slow_to_stop.add("train-master-0")
    world.add("one", "y").add("two", "z").wait(70)
    assert (size(world), [cause for cause, _ in world.remedies()]) == (4, ["Shrunk", "Shrunk"])


def test_after_a_wait_it_gets_back_what_it_had():
    world = elastic(Shared(4), least=3)
    for node in ("n2", "n3"):
        world.break_chip(node, 0)
    world.wait(5)
    for node in ("n2", "n3"):
        world.report(node)
    assert (size(world.settle()), world.gang()["attempt"]) == (4, 1)


def test_becoming_elastic_with_a_higher_ceiling_restarts_nothing():
    world = Shared(3).submit(pods=3)
    uids, edit = world.uids(), {"spec": {"replicaSpecs": {"Worker": {"replicas": 5}}}}
    assert world.edit(edit | {"metadata": {"annotations": ELASTIC}}).uids() == uids


def test_it_does_not_grow_onto_a_node_that_it_avoids():
    world = elastic(Shared(4), annotations={"yarn.node.failure.threshold": "0"})
    world.break_chip("n1", 0)
    world.settle().report("n1")
    assert size(world.wait(200)) == 3
