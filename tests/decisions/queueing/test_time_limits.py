"""A time limit counts the time that a job holds chips, and ends the job gracefully."""

import json

import pytest

from piton.api.base import Key
from piton.api.names import TIME_LIMIT
from piton.api.resources import CONFIG_MAP, GANG, POD
from piton.api.times import format_duration, parse_duration
from tests.simulation.external import Hosting
from tests.simulation.teams import Shared, team_job
from tests.simulation.volcano import WithVolcanoJob
from tests.support.objects import FORCE, reset_config


def limited(limit, nodes=1, **queue):
    world = Shared(nodes, preemption=False).add_queue("x", **queue)
    return world.add("train", "x", annotations={TIME_LIMIT: limit} if limit else {}, labels=FORCE)


def set_limit(world, limit):
    return world.edit({"metadata": {"annotations": {TIME_LIMIT: limit}}})


def lasts(world, seconds):
    """Whether the job runs for just that much longer."""
    runs = world.wait(seconds - 1, 60).state() == "Running"
    return runs and world.wait(1).state() == "Failed"


def test_a_job_gets_the_signal_and_its_grace_period_and_then_fails():
    world = limited("10m")
    world.put(CONFIG_MAP, reset_config())
    world.slow_to_stop.add("train-master-0")
    world.settle().writes.clear()
    assert not world.wait(599, 20).writes

    reset = world.wait(1).stored[CONFIG_MAP][Key("default", "reset-config-train")]
    assert json.loads(reset["data"]["reset.json"])["GracefulExit"] == 1
    assert (world.graces(), world.state()) == ([("master-0", 30)], "Running")
    failed = world.wait(30).settle().condition("Failed")
    assert failed["reason"] == "TimeLimitExceeded"
    assert "time limit of 10m" in failed["message"]
    assert not world.pods()
    assert not world.gang()["incidents"]


def test_no_pod_is_made_while_the_others_stop():
    world = Shared(2).submit(annotations={TIME_LIMIT: "1m"})
    world.slow_to_stop.add("train-worker-0")
    assert list(world.wait(70).pods()) == ["worker-0"]


def test_waiting_and_suspension_do_not_count_and_attempts_add_up():
    world = Shared(1, preemption=False).add("first", "x")
    world.add("train", "x", annotations={TIME_LIMIT: "10m"}).skip(700).finish("first")
    world.skip(200).edit({"spec": {"runPolicy": {"suspend": True}}}).skip(5000)
    world.edit({"spec": {"runPolicy": {"suspend": False}}}).skip(100).restart_operator()
    assert lasts(world, 300)


def test_a_job_that_ended_while_the_operator_was_down_keeps_its_outcome():
    world = limited("1m")
    world.end_pod("train-master-0")
    assert world.skip(100).state() == "Succeeded"


QUEUES = {
    "its own": ("5m", {"default_time_limit": "2m", "max_time_limit": "5m"}, 300),
    "the default": (None, {"default_time_limit": "2m", "max_time_limit": "5m"}, 120),
    "the maximum": (None, {"max_time_limit": "5m"}, 300),
    "no more than the maximum": (None, {"default_time_limit": "9m", "max_time_limit": "5m"}, 300),
    "a bad value is unset": ("1:30:00", {"default_time_limit": "2m"}, 120),
    "days": ("0d2m", {"max_time_limit": "2d"}, 120),
}


@pytest.mark.parametrize(("own", "queue", "seconds"), QUEUES.values(), ids=QUEUES)
def test_which_limit_applies(own, queue, seconds):
    assert lasts(limited(own, **queue), seconds)


EDITS = {
    "raised": ("5m", "8m", {}, 480),
    "lowered": ("5m", "3m", {}, 180),
    "added": (None, "3m", {}, 180),
    "raised to the maximum at most": ("5m", "1h", {"max_time_limit": "6m"}, 360),
    "removed, which never shortens it": ("5m", None, {"default_time_limit": "1m"}, 300),
}


@pytest.mark.parametrize(("old", "new", "queue", "seconds"), EDITS.values(), ids=EDITS)
def test_an_edit_counts_at_once(old, new, queue, seconds):
    assert lasts(set_limit(limited(old, **queue).skip(100), new), seconds - 100)


def test_a_limit_below_the_time_held_stops_the_job_now():
    assert set_limit(limited("1h").skip(100), "1m").state() == "Failed"


@pytest.mark.parametrize("own", [None, "2h"])
def test_a_queues_new_limits_spare_the_jobs_that_have_started(own):
    world = limited(own, nodes=2).skip(100).add_queue("x", max_time_limit="1m").skip(100)
    world.break_chip(world.nodes()[0], 0)
    assert (world.wait(30).skip(600).state(), world.gang()["attempt"]) == ("Running", 1)


def test_a_job_above_the_maximum_waits_without_pods():
    world = limited("2h", max_time_limit="90m")
    assert "TimeLimitTooLong: Its time limit is 2h, and Queue x allows 1h30m" in world.why("train")
    assert not world.pods()
    assert set_limit(world, "1h").state() == "Running"


@pytest.mark.parametrize("value", ["0", "90", "-1h", "d", ""])
def test_a_bad_value_gets_a_warning(value):
    world = Shared(1).submit(team_job("train", "x", annotations={TIME_LIMIT: value}))
    assert "counts as unset. Write it like 90m" in world.condition("SpecAccepted")["message"]


def test_a_deployment_has_no_limit():
    world = Hosting(2).add_queue("default", default_time_limit="1m", max_time_limit="1m")
    before = world.deploy(annotations={TIME_LIMIT: "2m"}).serving()
    assert len(before) == 2
    assert world.skip(600).serving() == before
    assert any("does nothing, as its replicas never end" in e for e in world.told("Deployment"))


@pytest.mark.parametrize("restarts_on", [(), ("PodEvicted",)])
def test_a_volcano_job_gets_no_chips_after_its_limit(restarts_on):
    world = WithVolcanoJob(2, 2, {}, restarts_on=restarts_on)
    assert len(world.add_queue("default", default_time_limit="1m").wait(50).serving("vc")) == 2
    assert not world.wait(60).serving("vc")
    assert len(world.ever_bound) == 2
    assert world.only(GANG)["status"]["reason"] == "TimeLimitExceeded"
    assert any("TimeLimitExceeded" in each for each in world.told("Job"))
    assert all("nodeName" not in pod["spec"] for pod in world.stored[POD].values())


@pytest.mark.parametrize("text", ["1h30m", "45s", "720h", "1m0.5s"])
def test_a_duration_is_shown_as_it_is_written(text):
    assert format_duration(parse_duration(text)) == text
