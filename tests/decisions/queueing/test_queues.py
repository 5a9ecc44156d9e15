"""Queue policies and limits, starvation, and the timeouts that affect shares."""

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, POD, POD_GROUP, QUEUE
from tests.simulation.teams import Shared, team_job
from tests.support.objects import CHIP


def unpreempted(nodes, **settings):
    return Shared(nodes, preemption=False, **settings)


def test_without_preemption_shares_order_admission_and_nobody_is_evicted():
    world = unpreempted(2).add("x1", "x").add("x2", "x").add("x3", "x").add("y1", "y").wait(30)
    assert world.running() == ["x1", "x2"]
    assert "number 1 of 1 waiting in Queue y, which uses 0 chips and has a share of 8" in world.why(
        "y1"
    )
    assert "Queue x, which uses 16 chips and has a share of 8" in world.why("x3")
    assert world.finish("x1").running() == ["x2", "y1"]


@pytest.mark.parametrize(
    ("rate", "slop", "gap"), [(30_000, 5_000, 25), (9_000, 1_000, 8), (2_000, 4_000, 4)]
)
def test_a_waits_numbers_are_refreshed_late_but_never_lost(rate, slop, gap):
    world = unpreempted(1, publish_rate_ms=rate, publish_slop_ms=slop).add("first", "x")
    world.add("second", "x").add("third", "x")
    assert "number 1 of 1" in world.wait(gap - 2).why("second")
    assert "number 1 of 2" in world.wait(1).why("second")


LIMITS = {
    "capability": (
        {"capability": {CHIP: 16}},
        {},
        "QueueFull: Needs 8 huawei.com/Ascend910; Queue q allows 16",
    ),
    "max-processes": ({}, {"max_processes": 2}, "allows 2 and uses 2"),
    "max-allotment": ({}, {"policy": "FIXED_SHARE", "max_allotment": 16}, "default holds 16"),
    "max-instances": ({}, {"policy": "RESERVE", "max_instances": 2}, "may have 2 and uses 2"),
}


@pytest.mark.parametrize(("spec", "marks", "why"), LIMITS.values(), ids=LIMITS)
def test_a_cap_holds_a_job_back_until_there_is_room_under_it(spec, marks, why):
    world = Shared(4).add_queue("q", spec, **marks).add("a", "q").add("b", "q").add("c", "q")
    assert why in world.why("c")
    assert world.finish("a").running() == ["b", "c"]


def test_an_allotment_is_for_each_namespace():
    world = Shared(3).add_queue("q", policy="FIXED_SHARE", max_allotment=8)
    world.add("a", "q").add("b", "q").add("c", "q", namespace="other")
    assert world.running() == ["a", "c"]


@pytest.mark.parametrize(("limit", "running"), [(0, 2), (8, 3)])
def test_borrowing_stops_at_the_limit(limit, running):
    world = unpreempted(4).add_queue("q", borrowing_limit=limit).add("a", "q").add("b", "q")
    world.add("big", "y", 3).add("c", "q").add("d", "q")
    assert len(world.running()) == running
    assert world.why("d").startswith("BorrowingLimit")


def test_a_guarantee_does_not_hide_what_would_stop_the_job_anyway():
    world = Shared(1).add_queue("y", {"guarantee": {"resource": {CHIP: 8}}})
    assert "memory" in world.add("x1", "x", requests={"memory": "9Ti"}).why("x1")


def test_a_guarantee_is_never_lent():
    world = Shared(3).add_queue("y", {"guarantee": {"resource": {CHIP: 8}}})
    world.add("x1", "x", 2).add("x2", "x")
    assert "8 are guaranteed to Queue y" in world.why("x2")
    assert world.add("y1", "y").running() == ["x1", "y1"]


def test_a_reservation_keeps_idle_nodes_and_shares_none():
    world = Shared(3).add_queue("r", policy="RESERVE").add("x1", "x", 1, 4).add("big", "x", 2)
    assert "1 reserved for Queue r (n2)" in world.why("big")
    assert world.queue_status("r")["reservation"] == {"nodes": ["n2"]}
    world.add("r1", "r", 1, 4).add("r2", "r", 1, 8)
    assert (world.nodes("r1"), world.nodes("r2")) == (["n2"], ["n1"])
    assert world.add("x2", "x", 1, 4).add("x3", "x", 1, 4).running() == ["r1", "r2", "x1", "x2"]
    assert world.add("chipless", "x", 1, 0).state("chipless") == "Running"


def test_instances_says_how_many_idle_nodes_are_kept():
    world = Shared(3).add_queue("r", policy="RESERVE", instances=2).add("a", "x").add("b", "x")
    assert world.running() == ["a"]
    assert world.add_queue("r", policy="RESERVE", instances=0).settle().running() == ["a", "b"]


@pytest.mark.parametrize(("strategy", "running"), [("traverse", ["a", "small"]), ("fifo", ["a"])])
def test_small_jobs_pass_unless_the_queue_is_fifo(strategy, running):
    world = Shared(2).add_queue("q", {"dequeueStrategy": strategy})
    assert world.add("a", "q").add("big", "q", 2).add("small", "q").running() == running


def test_a_missing_or_closed_queue_is_waited_for():
    world = Shared(1).add("a", "nowhere")
    assert world.why("a").startswith("QueueNotFound")
    world.add_queue("nowhere").patch(QUEUE, Key("", "nowhere"), {"status": {"state": "Closed"}})
    assert world.settle().why("a").startswith("QueueClosed")
    world.patch(QUEUE, Key("", "nowhere"), {"status": {"state": "Open"}})
    assert world.settle().running() == ["a"]


def test_a_queues_status_counts_its_groups_and_chips():
    status = Shared(1).add("a", "x").add("b", "x").add("c", "x", 9).queue_status("x")
    assert (status["state"], status["allocated"][CHIP]) == ("Open", "8")
    assert [status[each] for each in ("running", "inqueue", "pending")] == [1, 1, 1]


def test_a_warm_spare_counts_towards_its_queue():
    world = Shared(4).add_queue("q", {"capability": {CHIP: 16}})
    world.add("a", "q", annotations={"piton.sh/spare-nodes": "2"})
    assert [len(seat["chips"]) for seat in world.gang("a")["spares"]] == [8, 0]
    assert world.add("b", "q").why("b").startswith("QueueFull")


def test_a_job_gets_no_more_spares_than_its_queue_allows():
    world = Shared(6).add_queue("q", {"capability": {CHIP: 24}})
    world.add("a", "q", 2, annotations={"piton.sh/spare-nodes": "3"})
    assert len(world.gang("a")["spares"]) == 1


def test_a_big_gang_that_has_waited_earmarks_the_emptiest_nodes_and_others_backfill():
    world = unpreempted(3).add("a", "x", on="n0").add("b", "x", 1, 4, on="n1").add("big", "y", 2)
    assert world.skip(590).add("early", "x", 1, 2, on="n1").state("early") == "Running"
    world.wait(10).add("late", "x", 1, 2).add("chipless", "x", 1, 0, on="n2")
    assert world.gang("big")["earmarks"] == ["n1", "n2"]
    assert "nothing new starts on n1, n2" in world.why("big")
    assert "2 earmarked for job default/big" in world.why("late")
    assert world.state("chipless") == "Running"
    # n0 is now nearer to empty than n1, and the gang does not wait for its first choice.
    assert sorted(world.finish("a").nodes("big")) == ["n0", "n2"]
    assert world.nodes("late") == ["n1"]


def test_a_job_can_say_how_long_it_will_wait():
    world = unpreempted(2).add("a", "x")
    world.add("big", "y", 2, annotations={"volcano.sh/sla-waiting-time": "1m"})
    assert not world.wait(59).gang("big")["earmarks"]
    assert world.wait(1).gang("big")["earmarks"]


def test_only_one_gang_earmarks_and_never_one_that_cannot_fit():
    world = unpreempted(3).add("a", "x", 2).add("never", "y", 2, on="n2")
    world.add("first", "y", 2).add("second", "y", 3).skip(700)
    assert [bool(world.gang(name)["earmarks"]) for name in ("never", "first", "second")] == [
        False,
        True,
        False,
    ]
    assert "would not fit even if all other jobs ended" in world.why("never")


def test_a_recovering_job_may_use_an_earmarked_node():
    world = unpreempted(3).add("a", "x", 2, labels={"fault-scheduling": "force"})
    assert "n2" in world.add("big", "y", 2).skip(700).gang("big")["earmarks"]
    world.break_chip("n0", 0)
    assert sorted(world.settle().nodes("a")) == ["n1", "n2"]


def test_small_jobs_do_not_starve_a_big_one_under_their_queues_cap():
    world = Shared(4).add_queue("q", {"capability": {CHIP: 16}}).add("a", "q").add("big", "q", 2)
    assert "Job default/big goes first" in world.skip(700).add("b", "q").why("b")
    assert world.finish("a").running() == ["big"]


def test_a_gang_that_does_not_start_gives_its_chips_back_and_pauses():
    world = Shared(1, start_timeout_seconds=100)
    world.hung.add("slow-master-0")
    world.add("slow", "x").add("next", "x").wait(99)
    world.hung.clear()
    world.plugins_paused = True
    assert world.settle().remedies("slow") == [("StartTimeout", "RestartJob")]
    world.plugins_paused = False
    assert world.settle().running() == ["next"]
    assert world.finish("next").wait(58).why("slow").startswith("BackOff")
    assert world.wait(2).running() == ["slow"]


@pytest.mark.parametrize(("ticks", "tick_ms"), [(5, 60_000), (2, 20_000)])
def test_a_silent_nodes_chips_count_until_it_is_written_off(ticks, tick_ms):
    world = Shared(4, node_stability=ticks, node_metrics_rate_ms=tick_ms)
    world.add("x1", "x", on="n0").add("x2", "x", on="n1").add("x3", "x", on="n2")
    world.set_ready("n3", False)
    assert not world.add("y1", "y").wait(ticks * tick_ms / 1000 - 3).evicted()
    assert len(world.wait(3).evicted()) == 1


def test_bad_health_data_shrinks_no_share():
    world = Shared(2).add("x1", "x", 1, 4, on="n0").add("x2", "x", 1, 4, on="n0")
    world.report("n1", data={"DeviceInfoCfg": "{"})
    assert not world.add("y1", "y", 1, 4).wait(5).evicted()


def test_waiting_pods_say_so_for_autoscalers_unless_a_node_would_not_help():
    world = unpreempted(1).add_queue("q", max_processes=0).add("a", "x").add("b", "x").add("c", "q")

    def said(name):
        (condition,) = world.stored[POD][Key("default", f"{name}-master-0")]["status"]["conditions"]
        return condition["type"], condition["status"], condition["reason"]

    assert said("b") == ("PodScheduled", "False", "Unschedulable")
    assert said("c") == ("PodScheduled", "False", "QueueFull")
    reasons = (g["status"]["conditions"][-1]["reason"] for g in world.stored[POD_GROUP].values())
    assert list(reasons)[1:] == ["NotEnoughResources", "JobEnqueueFailed"]


def test_other_nodes_are_left_to_another_scheduler():
    world = Shared(node_selector="pool=ours")
    world.add_node("theirs")
    world.add_node("zone", labels={"pool": "ours"})
    assert (world.add("a", "x").add("b", "x").running(), world.nodes("a")) == (["a"], ["zone"])


def test_borrowing_limits_do_not_keep_an_empty_cluster_idle_for_ever():
    world = Shared(4).add_queue("x", borrowing_limit=0).add_queue("y", borrowing_limit=0)
    world.put(ASCEND_JOB, team_job("a", "x", 3))
    assert not world.add("b", "y", 3).wait(5).running()
    assert world.skip(600).running() == ["a"]


def test_a_job_that_fits_once_a_reservation_has_shrunk_is_not_hopeless():
    world = Shared(3).add_queue("r", policy="RESERVE").add("r1", "r", 2).add("big", "x", 2)
    assert "It is number 1 of 1" in world.why("big")


@pytest.mark.parametrize(("rule", "runs"), [("required", False), ("preferred", True)])
def test_only_a_required_node_group_stops_a_queue_whatever_the_group_is_called(rule, runs):
    world = Shared(2)
    affinity = {
        "nodeGroupAffinity": {f"{rule}DuringSchedulingIgnoredDuringExecution": ["required"]}
    }
    world.patch(QUEUE, Key("", "x"), {"spec": {"affinity": affinity}})
    assert (world.submit(team_job("train", "x", 1, 8)).state() == "Running") is runs
