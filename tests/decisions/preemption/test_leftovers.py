"""Pods that outlive their job: they count against its queue, and give way to waiting jobs."""

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, GANG, POD
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.fair_shares import fair_shares_of, use_of
from tests.simulation.teams import Shared, team_job
from tests.support.objects import CHIP

FORCE = {"fault-scheduling": "force", "fault-retry-times": "5"}


def stopped(world):
    pods = world.stored[POD].items()
    return sorted(key.name for key, pod in pods if "activeDeadlineSeconds" in pod["spec"])


def use(world, queue="x"):
    return use_of(Snapshot(world.cache, world.now), CHIP).get(queue, 0)


def test_leftovers_count_in_their_queues_use_share_and_status():
    world = Shared(4, preemption=False).fail(pods=3)
    shares = fair_shares_of(Snapshot(world.cache, world.now), CHIP)
    assert (use(world), shares.shares["x"], shares.demands["x"]) == (16, 16, 16)
    assert world.queue_status("x")["allocated"][CHIP] == "16"


def test_a_queue_with_leftovers_goes_after_one_that_uses_nothing():
    world = Shared(2, preemption=False).fail(cleanPodPolicy="None").add("busy", "default")
    assert world.add("x1", "x").add("y1", "y").finish("busy").running() == ["y1"]


@pytest.mark.parametrize("lost", ["its Gang", "its job", "the annotation"])
def test_a_leftover_is_charged_whatever_else_is_gone(lost):
    world = Shared(2).fail()
    if lost == "the annotation":
        world.annotate("old-master-0", **{"piton.sh/charged-to": None})
    else:
        kind = GANG if lost == "its Gang" else ASCEND_JOB
        world.remove(kind, *world.stored[kind])
    world.restart_operator()
    assert use(world.settle()) == 8


LIMITS = {
    "capability": ({"capability": {CHIP: 16}}, {}),
    "max-processes": ({}, {"max_processes": 2}),
    "max-allotment": ({}, {"policy": "FIXED_SHARE", "max_allotment": 16}),
    "max-instances": ({}, {"policy": "RESERVE", "max_instances": 2}),
}


@pytest.mark.parametrize(("spec", "marks"), LIMITS.values(), ids=LIMITS)
def test_leftovers_fill_a_queues_limit_and_then_give_way(spec, marks):
    world = Shared(4, preemption=False).add_queue("x", spec, **marks).fail().add("new", "x", 2)
    assert "left by failed job default/old" in world.why("new")
    assert world.wait(270).running() == stopped(world) == []
    assert world.wait(30).running() == ["new"]


@pytest.mark.parametrize("preemption", [False, True])
def test_only_the_pods_that_are_needed_stop_and_they_are_kept(preemption):
    world = Shared(4, preemption=preemption).fail(pods=4).wait(600)
    assert not stopped(world)
    assert world.add("new", "y", 2).running() == ["new"]
    assert stopped(world) == ["old-master-0"]
    assert (len(world.pods("old")), world.graces()) == (4, [])
    assert ("Normal", "LeftoverStopped") in world.events()


def test_nothing_stops_for_a_job_that_would_still_not_fit():
    world = Shared(2, preemption=False).fail().add("busy", "y").add("new", "y", 2).wait(400)
    assert not stopped(world)
    assert world.finish("busy").running() == ["new"]


def test_nothing_stops_for_a_job_that_has_gone():
    world = Shared(2).fail().add("new", "y", 2)
    world.remove(ASCEND_JOB, Key("default", "new"))
    assert not stopped(world.wait(400))


def test_an_author_who_wrote_clean_pod_policy_keeps_the_pods():
    world = Shared(2).fail(cleanPodPolicy="None").add("new", "y", 2)
    assert world.wait(700).running() == stopped(world) == []


def test_what_a_job_that_succeeded_leaves_is_charged_and_not_stopped():
    world = Shared(1).add("old", "x")
    world.end_beside_sidecar("old-master-0", 0)
    assert world.wait(15).state("old") == "Succeeded"
    assert (use(world.add("new", "y").wait(400)), stopped(world)) == (8, [])


def test_chips_are_free_only_once_the_pod_has_ended_also_after_an_operator_crash():
    world = Shared(3).fail(pods=3).wait(300)
    world.slow_to_stop.add("old-master-0")
    world.add("new", "y", 2).restart_operator()
    assert (world.wait(25).running(), stopped(world), use(world)) == ([], ["old-master-0"], 16)
    assert world.wait(10).running() == ["new"]


def test_a_pod_that_does_not_end_is_given_up_for_another():
    world = Shared(3).fail(pods=3).wait(300)
    world.hung.add("old-master-0")
    assert world.add("new", "y", 2).wait(85).running() == []
    assert world.wait(10).running() == ["new"]


def test_a_running_job_is_not_preempted_where_leftovers_will_do():
    world = Shared(2).fail().add("live", "x").add("new", "y").wait(310)
    assert (world.running(), world.evicted()) == (["live", "new"], ["old"])


def test_leftovers_and_victims_make_room_together():
    world = Shared(2).fail().add("live", "x").wait(300).add_queue("y", priority=1)
    assert world.add("new", "y", 2).wait(15).running() == ["new"]


@pytest.mark.parametrize("labels", [FORCE, FORCE | {"pod-rescheduling": "on"}])
def test_a_recovery_gets_the_room_of_leftovers(labels):
    world = Shared(3, preemption=False).fail().add("train", "y", 2, labels=labels).wait(300)
    world.break_chip(world.nodes()[1], 0)
    assert (world.wait(10).state(), stopped(world)) == ("Running", ["old-master-0"])


def test_in_a_long_queue_one_job_asks_for_each_leftover():
    world = Shared(2, preemption=False).fail().add("busy", "y")
    for number in range(70):
        world.submit(team_job(f"w{number}", "y"))
    assert sum(bool(each["status"]["leftovers"]) for each in world.stored[GANG].values()) == 1
    assert world.wait(300).running() == ["busy", "w0"]


def test_a_long_grace_period_holds_up_nobody_for_long():
    world = Shared(3).submit(team_job("old", "x", 2, terminationGracePeriodSeconds=86400))
    world.end_pod("old-worker-0", 1)
    world.slow_to_stop.add("old-master-0")
    world.wait(15).add("a", "x").add("b", "x").wait(300).add_queue("y", priority=1).add("new", "y")
    assert "new" in world.wait(130).running()


def test_another_jobs_claim_on_a_leftover_costs_no_running_job_its_chips():
    world = Shared(2).fail().add("live", "x").wait(310).add_queue("y", priority=1)
    world.slow_to_stop.add("old-master-0")
    world.add("small", "x").add("urgent", "y").wait(60)
    assert (world.running(), world.remedies("live")) == (["live", "urgent"], [])


@pytest.mark.parametrize(("cap", "started"), [(8, 1), (32, 4)])
def test_no_more_are_stopped_than_a_queue_has_room_for(cap, started):
    world = Shared(5, preemption=False).add_queue("y", {"capability": {CHIP: cap}})
    world.fail(pods=5).add("busy", "default").wait(310)
    for number in range(4):
        world.put(ASCEND_JOB, team_job(f"new-{number}", "y"))
    assert (len(world.wait(30).running()) - 1, len(stopped(world))) == (started, started)


def test_a_clean_pod_policy_that_is_removed_later_counts():
    world = Shared(2, preemption=False).fail(cleanPodPolicy="None").add("new", "y", 2).wait(310)
    world.edit({"spec": {"runPolicy": {"cleanPodPolicy": None}}}, "old")
    assert world.wait(30).running() == ["new"]
