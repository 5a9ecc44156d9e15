"""Restarts of single pods: when they are enough, and when they give way to a whole restart."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, NODE, POD, POD_GROUP
from tests.simulation.world import World
from tests.support.objects import FORCE, chip_fault, reset_config, role

PODS = FORCE | {"pod-rescheduling": "on"}
PROCESS = {"recover-strategy": "recover"}
ELASTIC = {"recover-strategy": "recover,elastic-training"}
POD_PATH = {"huawei.com/recover_policy_path": "pod"}
WORKER = Key("default", "train-worker-0")


def replaced(before, world):
    return [name for name, uid in world.uids().items() if uid != before.get(name)]


def retry_time(world):
    data = world.stored[CONFIG_MAP][Key("default", "reset-config-train")]["data"]
    return json.loads(data["reset.json"]).get("RetryTime"), data.get("restartType")


ALL = ["master-0", "worker-0", "worker-1"]
SCOPES = {
    "by default, all": (FORCE, {}, "n1", ALL),
    "pod-rescheduling": (PODS, {}, "n1", ["worker-0"]),
    "but never the leader alone": (PODS, {}, "n0", ALL),
    "process recovery": (FORCE, PROCESS, "n2", ["worker-1"]),
    "process recovery and the leader": (FORCE, PROCESS, "n0", ALL),
    "process recovery paused": (FORCE | {"process-recover-enable": "pause"}, {}, "n1", ALL),
    "the pod path takes even the leader alone": (FORCE, POD_PATH, "n0", ["master-0"]),
    "the job path is as if absent": (
        PODS,
        {"huawei.com/recover_policy_path": "job"},
        "n1",
        ["worker-0"],
    ),
    "another platform drives": (PODS, {"ProcessRecoverStrategy": "x"}, "n1", []),
}


@pytest.mark.parametrize(("labels", "annotations", "node", "pods"), SCOPES.values(), ids=SCOPES)
def test_which_pods_restart(labels, annotations, node, pods):
    world = World(4).submit(pods=3, labels=labels, annotations=annotations)
    before = world.uids()
    world.break_chip(node, 0)
    assert replaced(before, world.settle()) == pods
    assert (world.state(), world.table()["status"]) == ("Running", "completed")
    assert world.gang()["attempt"] == (pods == ALL)


def test_a_worker_at_rank_0_is_replaced_alone():
    world = World(3).submit(
        framework="mindspore", roles={"Scheduler": role(1, 0), "Worker": role(2)}, labels=PODS
    )
    before = world.uids()
    world.break_chip("n0", 0)
    assert replaced(before, world.settle()) == ["worker-0"]


def test_survivors_are_told_once_and_a_new_attempt_starts_from_zero():
    world = World(5)
    world.put(CONFIG_MAP, reset_config())
    assert retry_time(world.submit(labels=PODS)) == (0, "podReschedule")
    world.plugins_paused = True
    world.break_chip("n1", 0)
    assert retry_time(world.settle())[0] == 0
    world.plugins_paused = False
    assert retry_time(world.settle())[0] == 1
    world.restart_operator()
    assert retry_time(world.settle())[0] == 1
    world.break_chip("n0", 0)
    assert retry_time(world.settle())[0] == 0


# The job, whether ClusterD is alive, and how long survivors wait for a place that never comes.
PATIENCE = {
    "pod-rescheduling": (PODS, {}, False, 12),
    "the pod path": (FORCE, POD_PATH, False, 300),
    "process recovery": (FORCE, PROCESS, False, 270),
    "its own timeout": (FORCE, PROCESS | {"wait-reschedule-timeout": "45"}, False, 45),
    "ClusterD gets to decide first": (FORCE, PROCESS, True, 570),
    "elastic training without ClusterD": (FORCE, ELASTIC, False, 270),
    "elastic training": (FORCE, ELASTIC, True, None),
}


@pytest.mark.parametrize(
    ("labels", "annotations", "clusterd", "seconds"), PATIENCE.values(), ids=PATIENCE
)
def test_escalation(labels, annotations, clusterd, seconds):
    world = World(2).submit(labels=labels, annotations=annotations)
    world.break_chip("n1", 0)
    if clusterd:
        world.relay(n0={}, n1={"unhealthy": [0]})
    assert world.wait((seconds or 800) - 1).nodes() == ["n0"]
    assert "Replacing rank 1. Needs 8 chips" in world.condition("Scheduled")["message"]
    assert next(iter(world.stored[POD_GROUP].values()))["status"]["phase"] == "Unknown"
    assert world.wait(1).nodes() == ([] if seconds else ["n0"])
    assert world.remedies() == [("CardUnhealthy", "RestartJob" if seconds else "RestartPods")]
    assert world.gang()["restarts"] == 1


def test_a_replacement_that_is_slow_to_be_created_does_not_escalate():
    world = World(3).submit(labels=PODS)
    world.refused.add(WORKER.name)
    world.break_chip("n1", 0)
    world.wait(100).refused.clear()
    assert (world.settle().nodes(), world.gang()["attempt"]) == (["n0", "n2"], 0)


def test_a_second_fault_during_a_recovery_is_handled_at_once():
    world = World(3).submit(pods=3, labels=FORCE, annotations=PROCESS)
    world.break_chip("n1", 0)
    world.wait(5).break_chip("n2", 0)
    assert world.settle().nodes() == ["n0"]
    for node in ("n3", "n4"):
        world.add_node(node)
    assert (world.settle().nodes(), world.gang()["attempt"]) == (["n0", "n3", "n4"], 0)


@pytest.mark.parametrize(
    ("pod", "action"), [("worker-1", "RestartPods"), ("master-0", "RestartJob")]
)
def test_a_survivor_that_dies_of_the_fault_costs_nothing(pod, action):
    world = World(4).submit(pods=3, labels=PODS)
    world.break_chip("n1", 0)
    world.wait(3).end_pod(f"train-{pod}", 1)
    assert (world.wait(30).state(), world.remedies()) == ("Running", [("CardUnhealthy", action)])
    assert (world.gang()["restarts"], world.gang()["softwareRestarts"]) == (1, 0)


def test_a_replacement_that_crashes_is_not_retried_for_free():
    world = World(3).submit(labels=PODS)
    world.break_chip("n1", 0)
    world.settle().end_pod(WORKER.name, 1)
    assert world.wait(60).state() == "Failed"


def test_a_crash_is_replaced_in_place_with_pods_that_reported_a_fault():
    world = World(4).submit(pods=4, labels=PODS | {"fault-retry-times": "1"})
    before = world.uids()
    world.patch(
        POD, Key("default", "train-worker-2"), {"metadata": {"labels": {"fault-type": "software"}}}
    )
    assert replaced(before, world.wait(60)) == []
    world.end_pod(WORKER.name, 1)
    assert replaced(before, world.wait(10)) == ["worker-0", "worker-2"]
    assert world.pods()["worker-0"]["metadata"]["annotations"]["reschedule-in-place"] == "true"
    assert world.gang()["softwareRestarts"] == 1


def test_after_clusterds_blame_a_link_that_is_down_counts_at_once_for_twenty_seconds():
    world = World(2).submit(labels=FORCE)
    world.report("n1", faults=[chip_fault(3, "NotHandleFault", "81078603", network=True)])
    world.patch(POD, WORKER, {"metadata": {"labels": {"fault-type": "Separate"}}})
    assert not world.wait(19).seats()
    assert world.wait(1).state() == "Running"


@pytest.mark.parametrize(("mode", "grace"), [("external-force", 1), ("external-grace", 30)])
def test_external_modes_mark_the_pod_and_leave_the_deleting(mode, grace):
    world = World(3).submit(labels={"fault-scheduling": mode})
    world.break_chip("n1", 0)
    said = [
        pod["metadata"]["annotations"].get("huawei.com/pod-status")
        for pod in world.wait(60).pods().values()
    ]
    assert (said, world.graces()) == ([None, "Unhealthy-CardUnhealthy"], [])
    world.remove(POD, WORKER)
    assert (world.settle().nodes(), world.graces()) == (["n0", "n2"], [("master-0", grace)])
    assert world.remedies() == [("CardUnhealthy", "RestartJob")]


@pytest.mark.parametrize("labels", [FORCE, PODS, {}])
def test_a_rolling_drain_costs_no_retry(labels):
    world = World(3).submit(labels=labels, run_policy={"backoffLimit": 1})
    for node in ("n0", "n1", "n2") * 2:
        world.patch(NODE, Key("", node), {"spec": {"unschedulable": True}})
        for name, (at, _) in world.seats().items():
            if at == node:
                world.delete_pod(Key("default", f"train-{name}"))
        assert node not in world.settle().nodes()
        world.patch(NODE, Key("", node), {"spec": {"unschedulable": False}})
    assert (world.settle().state(), world.gang()["restarts"]) == ("Running", 0)


def test_a_survivor_that_exits_on_the_signal_restarts_the_job():
    world = World(3).submit(labels=PODS)
    world.slow_to_stop.add(WORKER.name)
    world.slow_chip("n1")
    world.settle().end_pod("train-master-0", 0)
    assert (world.wait(30).state(), world.remedies()) == (
        "Running",
        [("SubHealthFault", "RestartJob")],
    )


def test_a_replacement_that_keeps_being_refused_is_not_retried_without_a_pause():
    world = World(2).submit(labels=PODS)
    world.plugins_paused = True
    for _ in range(2):
        world.end_pod(WORKER.name, 1, reason="UnexpectedAdmissionError")
        world.settle()
    assert world.condition("Scheduled")["reason"] == "BackOff"


def test_a_pod_that_never_goes_is_named_and_in_the_end_nothing_is_held_for_it():
    world = World(3).submit(labels=PODS)
    world.patch(POD, WORKER, {"metadata": {"finalizers": ["example.com/keep"]}})
    world.hung.add(WORKER.name)
    world.break_chip("n1", 0)
    assert "Pod train-worker-0 is overdue" in world.wait(62).condition("Scheduled")["message"]
    assert (world.wait(300).gang()["seats"], list(world.seats())) == ([], ["worker-0"])


EXTERNAL = {"fault-scheduling": "external-force"}


def test_external_modes_count_crashes_too():
    world = World(2).submit(labels=EXTERNAL | {"fault-retry-times": "1"})
    world.end_pod(WORKER.name, 1)
    assert (
        "Unhealthy-pod-failed"
        in world.wait(10).pods()["worker-0"]["metadata"]["annotations"].values()
    )
    world.remove(POD, WORKER)
    world.settle().end_pod(WORKER.name, 1)
    assert (world.wait(60).state(), world.remedies()) == (
        "Failed",
        [("PodFailed", "RestartJob"), ("PodFailed", "FailJob")],
    )


def test_a_reported_fault_stays_the_cause_after_it_heals():
    world = World(2).submit(labels=EXTERNAL)
    world.break_chip("n1", 0)
    world.settle().end_pod(WORKER.name, 1)
    world.settle().report("n1")
    world.wait(60).remove(POD, WORKER)
    assert world.settle().remedies() == [("CardUnhealthy", "RestartJob")]


def test_escalating_after_a_lost_node_keeps_the_survivors_grace_short():
    labels = {"fault-scheduling": "grace", "pod-rescheduling": "on"}
    world = World(2).submit(labels=labels, terminationGracePeriodSeconds=600)
    world.set_ready("n1", False)
    assert (
        "After 12 s without room, the whole job" in world.wait(11).condition("Scheduled")["message"]
    )
    assert world.wait(11).graces()[:2] == [("worker-0", 0), ("master-0", 10)]
