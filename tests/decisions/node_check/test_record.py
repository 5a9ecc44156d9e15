"""Failures make a node a suspect, which is used last. A user's bug does not."""

import pytest

from piton.api.base import Key, format_time
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, POD
from tests.simulation.training import RETRIES, Training
from tests.support import objects


def crash_in_own_job(world, name, pod="worker-0", **options):
    world.start(name, labels={}, **options).crash(pod, name)
    world.remove(ASCEND_JOB, Key("default", name))
    world.collect_garbage()
    return world.settle()


def test_failures_of_two_jobs_make_a_suspect_that_is_used_last_and_never_makes_a_job_wait():
    world = crash_in_own_job(Training(3), "a")
    (entry,) = world.record("n1")
    assert entry.keys() == {
        "time",
        "cause",
        "share",
        "job",
        "jobUID",
        "attempt",
        "incident",
        "rank",
    }
    assert not world.said("NodeSuspected", "Node")
    ((node, message),) = crash_in_own_job(world, "b").said("NodeSuspected", "Node")
    assert node == "n1"
    assert message.startswith(
        "It has 2 points in 168 h, from default/b, default/a. It is used last"
    )
    assert world.start().nodes() == ["n0", "n2"]
    assert world.start("last", 1).nodes("last") == ["n1"]


def test_points_expire_without_a_write():
    world = Training(3, suspect_window_hours=1)
    writes = len(crash_in_own_job(crash_in_own_job(world, "a"), "b").writes)
    assert len(world.run(3600).writes) == writes
    assert world.start().nodes() == ["n0", "n1"]


@pytest.mark.parametrize("labels", [{}, {"fault-scheduling": "grace"}, {"pod-rescheduling": "on"}])
def test_the_restart_after_the_second_crash_leaves_the_node(labels):
    world = Training(3).start(labels=RETRIES | labels)
    assert world.crash().nodes() == ["n0", "n1"]
    assert world.crash().nodes() == ["n0", "n2"]


def test_a_job_goes_back_to_a_suspect_if_nothing_else_is_free():
    world = Training(2).start().submit("waits")
    assert world.crash().crash().nodes() == ["n0", "n1"]
    assert (world.state(), world.points()) == ("Running", {"n1": 2})


def test_a_suspect_is_used_last_under_a_network_policy():
    world = Training()
    for number in range(3):
        world.add_node(f"n{number}", "module-a3-16-super-pod", super_pod=1, chips=16)
    options = {"chips": 16, "keys": {"sp-block": "32"}}
    crash_in_own_job(crash_in_own_job(world, "a", **options), "b", **options)
    assert world.start(**options).nodes() == ["n0", "n2"]


def end_at(world, pod, seconds):
    exit = {"exitCode": 1, "finishedAt": format_time(world.now + seconds)}
    main = {"name": "ascend", "state": {"terminated": exit}}
    world.write_status(f"train-{pod}", {"phase": "Failed", "containerStatuses": [main]})


SHARES = {
    "a lead of 2 s": (3, {"master-0": 2, "worker-1": 0}, {"n2": 1}),
    "together": (3, {"master-0": 1, "worker-1": 0}, {"n0": 0.33, "n1": 0.33, "n2": 0.33}),
    "together in a large job": (5, {"master-0": 0, "worker-1": 0}, {}),
    "a job on one node": (1, {"master-0": 0}, {}),
}


@pytest.mark.parametrize(("pods", "ends", "points"), SHARES.values(), ids=SHARES)
def test_who_gets_a_crashs_point(pods, ends, points):
    world = Training(5).start(pods=pods)
    for pod, seconds in ends.items():
        end_at(world, pod, seconds)
    assert world.wait(70).points() == points


@pytest.mark.parametrize(
    ("idle", "points"), [(4, {"n4": 0.5, "n5": 0.5}), (1, {}), (0, {}), (6, {})]
)
def test_a_hangs_point_goes_to_the_few_nodes_whose_chips_still_work(idle, points):
    world = Training(6).start(pods=6).talk().run(300).freeze()
    assert world.idle_chips(*world.nodes()[:idle]).run(800).attempt() == 1
    assert world.points() == points


def init_failure(world):
    state = {"name": "fetch", "state": {"terminated": {"exitCode": 1}}}
    world.write_status("train-worker-0", {"phase": "Failed", "initContainerStatuses": [state]})


def explained_later(world):
    world.end_pod("train-worker-0", 1)
    world.wait(5).break_chip("n0", 3)


NO_POINT = {
    "out of memory": lambda w: w.end_pod("train-worker-0", 137, "OOMKilled"),
    "a start error": lambda w: w.end_pod("train-worker-0", 128, "StartError"),
    "its own storage limit": lambda w: w.evict_for_storage("train-worker-0", 137),
    "an init container": init_failure,
    "a fault reported later": explained_later,
    "a deleted pod": lambda w: w.delete_pod(Key("default", "train-worker-0")),
}


@pytest.mark.parametrize("fail", NO_POINT.values(), ids=NO_POINT)
def test_no_point_for(fail):
    world = Training(3).start(initContainers=[{"name": "fetch", "image": "a"}])
    fail(world)
    assert world.wait(100).attempt() >= 1
    assert not any("share" in str(each) for each in world.writes if each.resource.kind == "Node")


def test_a_fault_that_follows_the_rank_withdraws_the_jobs_points_for_good():
    world = crash_in_own_job(Training(3), "other").start()
    assert world.crash().points() == {"n1": 2}
    assert world.nodes() == ["n0", "n2"]
    assert world.crash().points() == {"n1": 1}
    assert world.crash("master-0").crash().points() == {"n1": 1}


def test_a_job_gives_four_points_a_day():
    world = Training(2, suspect_points=10).start(keys={}, labels=RETRIES)
    for _ in range(6):
        world.crash()
    assert world.points() == {"n1": 4}
    assert world.run(24 * 3600).crash().points() == {"n1": 5}


def test_a_point_is_written_once_whenever_the_operator_is_killed():
    world = Training(2).start()
    world.end_pod("train-worker-0", 1)
    for _ in range(30):
        world.restart_operator()
        world.wait(3)
    assert world.points() == {"n1": 1}


def test_with_no_points_to_reach_nothing_is_written_to_nodes():
    world = Training(3, suspect_points=0, quarantine_faults=0).start().crash().crash()
    world.break_chip("n0", 0)
    assert not [each for each in world.wait(60).writes if each.resource.kind == "Node"]


def faults(world, node):
    return [(e["cause"], e["fault"], "endedAt" in e) for e in world.settle().record(node)]


def test_reported_faults_are_recorded_once_each_and_are_worth_no_point():
    world = Training(4)
    world.break_chip("n0", 3)
    chip = "CardUnhealthy", "Ascend910-3 faulty (code 80E01801, SeparateNPU)"
    assert faults(world, "n0") == [(*chip, False)]
    world.restart_operator()
    world.report("n0")
    world.wait(1).put(CONFIG_MAP, objects.node_report("n0", "UnHealthy"))
    noded = "NodeUnhealthy", "unhealthy (code 0300AA01, PSU 1)"
    assert faults(world, "n0") == [(*chip, True), (*noded, False)]
    world.set_ready("n1", False)
    assert not faults(world.wait(5), "n1")
    assert faults(world.wait(10), "n1") == [("NodeUnhealthy", "not Ready", False)]
    world.restart_operator()
    assert faults(world.wait(60), "n1") == [("NodeUnhealthy", "not Ready", False)]
    assert not world.points()


def test_faults_do_not_push_points_out_of_the_record():
    world = crash_in_own_job(Training(2, quarantine_faults=0), "a")
    for _ in range(12):
        world.report("n1", unhealthy=range(8), faults=list(map(objects.chip_fault, range(8))))
        world.wait(1).report("n1")
        world.wait(1)
    assert (len(world.record("n1")), world.points()) == (11, {"n1": 1})


def test_clusterds_slow_node_code_gives_a_point():
    world = Training(2)
    world.report("n1", faults=[objects.chip_fault(0, "SubHealthFault", "110001010")])
    assert world.settle().points() == {"n1": 1}


def test_the_hang_code_raised_to_a_fault_counts_against_no_chip_or_node():
    world = Training(2)
    for _ in range(4):
        world.idle_chips("n0", level="SeparateNPU", unhealthy=range(8)).wait(1).report("n0")
        world.wait(1)
    assert not [each for each in world.writes if each.resource.kind == "Node"]
    assert len(world.start().stored[POD]) == len(world.nodes()) == 2


def test_two_points_of_one_instant_do_not_keep_displacing_each_other():
    world = Training(2, suspect_points=10)
    for names in (["x", "y"], *([f"j{number}"] for number in range(9))):
        for name in names:
            own = objects.apart_from(objects.pod_term({"job-name": name}))
            world.start(name, labels={}, chips=1, affinity=own)
        for name in names:
            on_n1 = next(pod for pod, seat in world.seats(name).items() if seat[0] == "n1")
            world.end_pod(f"{name}-{on_n1}", 1)
        world.wait(5)
        for name in names if len(names) == 1 else ():
            world.remove(ASCEND_JOB, Key("default", name))
        world.collect_garbage()
    assert len(world.settle().record("n1")) == 10
