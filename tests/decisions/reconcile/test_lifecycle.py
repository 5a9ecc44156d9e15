"""Conditions, success, and what is left when a job has ended."""

import pytest

from piton.api.base import Key
from piton.api.resources import POD, POD_GROUP, SERVICE
from tests.simulation.world import World
from tests.support.objects import FORCE


def condition_states(world):
    return [(each["type"], each["status"]) for each in world.job()["status"]["conditions"]]


def test_the_state_is_always_the_last_condition():
    world = World(2).submit(labels=FORCE)
    details = [("Scheduled", "True"), ("RankTableReady", "True"), ("Created", "True")]
    assert condition_states(world) == [*details, ("Running", "True")]
    world.break_chip("n0", 0)
    assert condition_states(world.settle())[-2:] == [("Created", "True"), ("Restarting", "True")]
    world.report("n0")
    world.settle()
    for pod in ("train-master-0", "train-worker-0"):
        world.end_pod(pod)
    ended = [("Restarted", "True"), *details, ("Running", "False"), ("Succeeded", "True")]
    assert condition_states(world.settle()) == ended


@pytest.mark.parametrize(("policy", "state"), [("", "Succeeded"), ("AllWorkers", "Running")])
def test_success_policy_when_a_pod_cannot_be_created(policy, state):
    world = World(2)
    world.refused.add("train-worker-1")
    world.submit(
        pods=3, success_policy=policy, run_policy={"schedulingPolicy": {"minAvailable": 2}}
    )
    for pod in ("train-master-0", "train-worker-0"):
        world.end_pod(pod)
    assert world.settle().state() == state


def test_a_pod_that_vanished_has_not_succeeded():
    world = World(2).submit(success_policy="")
    world.end_pod("train-master-0")
    assert world.settle().state() == "Running"
    world.remove(POD, Key("default", "train-worker-0"))
    assert (world.settle().state(), world.gang()["attempt"]) == ("Running", 1)


def test_a_pod_that_ended_well_is_not_missed():
    world = World(2).submit(labels=FORCE)
    world.end_pod("train-master-0")
    world.settle().remove(POD, Key("default", "train-master-0"))
    world.break_chip("n0", 0)
    assert list(world.settle().pods()) == ["worker-0"]
    world.end_pod("train-worker-0")
    assert world.settle().state() == "Succeeded"


@pytest.mark.parametrize(
    ("policy", "left", "services"),
    [("None", ["master-0", "worker-0"], 1), ("Running", ["worker-0"], 0), ("All", [], 0)],
)
def test_clean_pod_policy(policy, left, services):
    run_policy = {"cleanPodPolicy": policy, "schedulingPolicy": {"minAvailable": 2}}
    world = World(2).submit(pods=3, run_policy=run_policy)
    world.end_pod("train-worker-0", 1)
    assert list(world.settle().pods()) == left
    assert (len(world.stored[SERVICE]), len(world.stored[POD_GROUP])) == (services, 0)
    assert world.job()["status"]["replicaStatuses"]["Worker"] == {"failed": 1}


def test_a_finished_job_stays_finished():
    world = World(2).submit(pods=1, labels=FORCE)
    world.end_pod("train-master-0")
    status = world.settle().job()["status"]
    world.remove(POD, Key("default", "train-master-0"))
    world.restart_operator()
    world.edit({"spec": {"successPolicy": "bad"}})
    assert (world.job()["status"], world.pods()) == (status, {})


@pytest.mark.parametrize("labels", [{}, {"framework": "none"}], ids=["ran", "invalid"])
def test_time_to_live(labels):
    world = World(1).submit(pods=1, labels=labels, run_policy={"ttlSecondsAfterFinished": 60})
    for pod in world.pods().values():
        world.end_pod(pod["metadata"]["name"])
    assert world.wait(59).job()
    assert not world.wait(1).job()


def test_the_deadline_does_not_run_while_suspended():
    world = World(2).submit(run_policy={"activeDeadlineSeconds": 100, "suspend": True})
    assert (world.wait(500).state(), world.pods()) == ("Suspended", {})
    assert world.edit({"spec": {"runPolicy": {"suspend": False}}}).wait(99).state() == "Running"
    assert world.wait(1).condition("Failed")["reason"] == "DeadlineExceeded"
    assert not world.pods()


def test_a_namesake_that_is_not_ours_is_reported_and_left_alone():
    world = World(2)
    world.add_foreign_pod("train-worker-0", "n0")
    assert "Pod train-worker-0 exists" in world.submit().condition("Scheduled")["message"]
    world.remove(POD, Key("default", "train-worker-0"))
    assert world.settle().state() == "Running"


@pytest.mark.parametrize("owner", [None, {"uid": "forged"}, {"kind": "Secret", "uid": "forged"}])
def test_an_author_cannot_reset_the_gang_through_the_pod_group(owner):
    world = World(3).submit(labels=FORCE)
    world.break_chip("n0", 0)
    before = world.settle().gang()
    ((key, group),) = world.stored[POD_GROUP].items()
    owners = [group["metadata"]["ownerReferences"][0] | owner] if owner else []
    world.patch(POD_GROUP, key, {"metadata": {"ownerReferences": owners}})
    world.job_controller_lags = lambda: True
    world.decide()
    del world.job_controller_lags
    world.settle().collect_garbage()
    assert (world.settle().gang(), before["restarts"]) == (before, 1)
    assert world.stored[POD_GROUP][key]["metadata"]["ownerReferences"][0]["uid"] != "forged"
