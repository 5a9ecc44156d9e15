"""What conditions, Events and commands say of a job that is in trouble, or has ended."""

import pytest

from piton.api.base import Key
from piton.api.resources import EVENT, POD
from piton.cli.text import explain, timeline
from piton.diagnostics.explain.explanation import explain_job
from piton.diagnostics.timeline import timeline_of
from tests.diagnostics.test_timeline import checked_timeline, life
from tests.simulation.diagnosing import about, shown
from tests.simulation.external import Hosting
from tests.simulation.world import World
from tests.support.objects import FORCE

WORKER = "train-worker-0"
RETRIES = FORCE | {"fault-retry-times": "3"}


def all_that_is_said(world):
    conditions = world.job()["status"]["conditions"]
    texts = [each["message"] for each in (*conditions, *world.stored[EVENT].values())]
    texts += [shown(explain.show, about(explain_job, world))]
    texts += [shown(timeline.show, checked_timeline(world))]
    return " ".join(" ".join(texts).split())


def back_off(world, name=WORKER):
    world.restart_container(name)
    (main,) = world.stored[POD][Key("default", name)]["status"]["containerStatuses"]
    waiting = {"state": {"waiting": {"reason": "CrashLoopBackOff"}}}
    world.write_status(name, {"containerStatuses": [main | waiting]})
    return world


def test_a_job_on_a_dead_machine_loses_time_until_the_machine_is_back():
    world = World(3).submit().wait(100)
    world.set_ready("n1", False)
    world.wait(150).restart_operator()
    answer = checked_timeline(world.wait(150))
    assert life(answer) == [("running", 100), ("stalled", 300)]
    assert answer.running_share == 0.25
    assert answer.chip_hours_lost == pytest.approx(16 * 300 / 3600, abs=1e-3)
    assert world.condition("Running")["message"] == "Attempt 0 is stalled: node n1 is not Ready."
    assert about(explain_job, world).reason == "NodeUnhealthy"
    assert "fault-scheduling" in shown(timeline.show, answer)
    assert "left running" not in all_that_is_said(world)
    assert "for up to 10 s" not in all_that_is_said(world), "it has no label, so it stays"
    world.set_ready("n1", True)
    assert life(checked_timeline(world.wait(50)))[1:] == [("stalled", 300), ("running", 50)]


def test_a_stall_that_ends_in_a_restart_is_charged_once():
    world = World(3).submit().wait(100)
    world.set_ready("n1", False)
    world.wait(200).edit({"metadata": {"labels": FORCE}})
    answer = checked_timeline(world.wait(100))
    assert (answer.running_seconds, answer.incident_count) == (200, 1)
    assert answer.chip_hours_lost == pytest.approx(16 * 200 / 3600, abs=1e-3)


def test_a_crash_loop_is_lost_time_however_long_it_goes_on():
    world = World(2).submit(restart="OnFailure")
    for _ in range(20):
        back_off(world.wait(4)).wait(36).restart_container(WORKER)
    answer = checked_timeline(world.settle())
    assert answer.running_share == 0.1
    assert answer.chip_hours_lost == pytest.approx(20 * 16 * 36 / 3600, abs=1e-3)
    assert world.events().count(("Normal", "JobRunning")) == 1


def test_a_service_is_stalled_only_when_all_its_replicas_are():
    world = Hosting(2).deploy()
    for name, doing in zip(world.serving(), ("running", "stalled"), strict=True):
        back_off(world, name).wait(10)
        assert about(timeline_of, world, "serve").spans[-1].doing == doing


def test_an_attempt_ran_until_its_crash_and_not_until_the_verdict():
    world = World(2).submit(labels=FORCE).wait(4)
    world.end_pod(WORKER, 1)
    assert life(checked_timeline(world.wait(5))) == [("running", 4), ("stalled", 5)]
    answer = checked_timeline(world.wait(100))
    assert (answer.state, life(answer)) == ("Failed", [("running", 4), ("stalled", 10)])
    assert answer.chip_hours_lost == pytest.approx(16 * 10 / 3600, rel=0.1)


@pytest.mark.parametrize("deadline", [None, 8], ids=["the crash", "its deadline"])
def test_a_failed_job_waits_for_nothing_and_has_no_seats(deadline):
    policy = {"activeDeadlineSeconds": deadline} if deadline else {}
    world = World(2).submit(labels=FORCE, run_policy=policy).wait(4)
    world.end_pod(WORKER, 1)
    assert "for a fault to explain it" in world.wait(1).condition("HardwareHealthy")["message"]
    assert world.wait(100).state() == "Failed"
    assert "Waiting" not in all_that_is_said(world)
    assert not about(explain_job, world).seats
    assert world.condition("Scheduled")["message"].startswith("When it ended: ")


def test_a_budget_that_is_not_enforced_is_not_shown():
    world = World(2).submit(labels=RETRIES)
    for _ in range(4):
        world.end_pod(WORKER, 1)
        assert not world.wait(100).condition("FailureBudget")
    assert world.state() == "Failed"


LIMITS = {
    "none": (FORCE, {}, "under pod train-worker-0."),
    "retries": (RETRIES, {}, "0. Left: 3 of 3 retries for crashes (fault-retry-times)."),
    "both": (RETRIES, {"backoffLimit": 5}, "times), and 4 of 5 restarts (backoffLimit)."),
}


@pytest.mark.parametrize(("labels", "policy", "ending"), LIMITS.values(), ids=LIMITS)
def test_a_job_that_has_restarted_says_what_is_left_of_the_limits_it_has(labels, policy, ending):
    world = World(3).submit(labels=labels, run_policy=policy)
    world.break_chip("n1", 0)
    assert world.settle().condition("Restarted")["message"].endswith(ending)


def test_the_timeline_says_why_a_bound_job_has_not_started():
    world = World(2)
    world.plugins_paused = True
    world.submit().stall_pod(WORKER)
    assert "ImagePullBackOff" in shown(timeline.show, checked_timeline(world.wait(10)))
