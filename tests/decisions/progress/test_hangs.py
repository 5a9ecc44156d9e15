"""A hang is found by each signal, and what the job asked for is done."""

import pytest

from piton.api.resources import ASCEND_JOB
from piton.status import troubled_jobs
from tests.simulation.training import RESTART, RETRIES, STEP, Training

HUNG, FINE = ("False", "Hung"), ("True", "ProgressSeen")


def frozen(keys=RESTART | STEP, pods=2, labels=RETRIES, nodes=4, after=300, **options):
    world = Training(nodes).start(pods=pods, keys=keys, labels=labels, **options)
    return world.talk().run(after).freeze()


def test_by_default_a_job_whose_output_stops_gets_one_warning_and_runs_on():
    world = frozen(keys={}, after=2400)
    assert world.progressing() == FINE
    assert world.run(590).progressing() == FINE
    assert world.run(130).progressing() == HUNG
    world.run(7200)
    ((_, message),) = world.said("Hung")
    assert message == world.condition("Progressing")["message"]
    assert message.startswith("No pod has logged since 2027-01-15T08:4")
    assert "(limit 600 s; the last was train-" in message
    assert "ConfigMap piton-evidence-train. Set piton.sh/on-hang: restart" in message
    assert (world.attempt(), world.job()["status"]["reason"]) == (0, "Hung")
    assert "stalled: it makes no progress" in world.condition("Running")["message"]
    assert [job.name for job in troubled_jobs.find(world.cache, world.now)["hung"]] == ["train"]


def test_a_hang_restarts_a_job_that_asks_and_costs_what_a_crash_does():
    world = frozen()
    before = world.uids()
    assert world.run(590).attempt() == 0
    assert world.run(130).remedies() == [("Hung", "RestartJob")]
    assert (world.state(), world.progressing()) == ("Running", (None, None))
    assert not set(world.uids().values()) & set(before.values())
    gang = world.gang()
    assert (gang["restarts"], gang["softwareRestarts"]) == (1, 1)
    assert gang["incidents"][0]["chipSecondsLost"] >= 16 * 600


def test_a_hung_job_is_not_given_time_to_save_what_it_cannot():
    world = frozen(labels=RETRIES | {"fault-scheduling": "grace"}).run(720)
    assert world.graces() == [("master-0", 10), ("worker-0", 10)]


def test_a_warning_becomes_a_restart_as_soon_as_the_job_asks():
    world = frozen(keys=STEP).run(1000)
    assert world.edit({"metadata": {"annotations": RESTART}}).wait(2).attempt() == 1


def test_a_job_that_woke_up_just_before_it_asked_is_not_restarted():
    world = frozen(keys=STEP).run(1000).talk()
    assert world.edit({"metadata": {"annotations": RESTART}}).wait(2).attempt() == 0
    assert world.progressing() == FINE


NO_RESTART = {
    "no labels": ({"labels": {}}, "a restart needs labels fault-scheduling"),
    "left to another controller": (
        {"labels": RETRIES | {"fault-scheduling": "external-force"}},
        "a restart needs labels",
    ),
    "retries used": ({"labels": RETRIES | {"fault-retry-times": "1"}}, "no retry left"),
    "backoffLimit used": ({"run_policy": {"backoffLimit": 1}}, "no retry left"),
}


@pytest.mark.parametrize(("options", "why"), NO_RESTART.values(), ids=NO_RESTART)
def test_a_hang_never_fails_a_job(options, why):
    world = frozen(**options).run(730)
    if world.attempt():
        world.talk().run(300).freeze().run(730)
    assert (world.state(), world.progressing()) == ("Running", HUNG)
    assert why in world.condition("Progressing")["message"]


def test_the_progress_text_sees_past_a_thread_that_keeps_printing():
    for keys, attempt in ((RESTART, 0), (RESTART | STEP, 1)):
        world = Training(2).start(keys=keys).talk().talk(seconds=1, text="memory is fine")
        assert world.run(2400).freeze(text="step").run(720).attempt() == attempt


@pytest.mark.parametrize("owner", ["job", "pod"])
def test_a_heartbeat_on_the_job_or_any_pod_is_progress(owner):
    world = Training(3, read_pod_logs=False).start(pods=3, keys=RESTART)
    groups = [each for each in world.writes if each.resource.kind == "PodGroup"]
    for beat in range(8):
        marks = {"piton.sh/heartbeat": str(beat)}
        if owner == "job":
            world.edit({"metadata": {"annotations": marks}})
        else:
            world.annotate("train-worker-0", **marks)
        assert world.run(400).attempt() == 0
    assert [each for each in world.writes if each.resource.kind == "PodGroup"] == groups
    assert world.run(330).attempt() == 1
    assert not world.logs.reads


def test_a_new_checkpoint_is_progress():
    world = frozen()
    for minute in range(10, 15):
        saved = {"piton.sh/last-checkpoint": f"2027-01-15T08:{minute}:00Z"}
        assert world.run(400).edit({"metadata": {"annotations": saved}}).attempt() == 0


def test_the_code_on_every_chip_counts_as_five_minutes_of_silence():
    world = Training(2).start(keys=RESTART).run(1900).idle_chips("n0", "n1")
    assert world.run(290).attempt() == 0
    assert world.run(140).attempt() == 1
    assert "16 of 16 chips report 200001002." in world.gang()["incidents"][0]["message"]


def test_a_silence_that_ends_by_itself_doubles_into_the_limit_of_a_job_that_set_none():
    for own, then in (({}, FINE), ({"piton.sh/hang-seconds": "600"}, HUNG)):
        world = frozen(keys=STEP | own).run(1000)
        assert world.progressing() == HUNG
        assert world.talk().run(130).progressing() == FINE
        world.run(1200).restart_operator()
        assert world.run(500).freeze().run(1500).progressing() == then
        assert world.run(1300).progressing() == HUNG


def test_the_last_words_of_a_job_that_times_out_teach_nothing():
    world = frozen(keys={}, after=2400).run(1836)
    world.logs.print(world.pods()["master-0"], "HCCL timeout")
    world.run(130).crash()
    assert world.talk().run(2400).freeze().run(730).progressing() == HUNG


def test_a_hang_is_caught_across_a_rotation_that_leaves_the_log_empty():
    world = frozen()
    for pod in world.pods().values():
        world.logs.rotate(pod)
    # What was printed last is gone, and may have begun a checkpoint.
    assert world.run(1700).attempt() == 0
    assert world.run(300).attempt() == 1


def test_a_verdict_outlives_the_leader_and_is_not_repeated():
    world = frozen(keys=STEP).run(720)
    writes = len(world.writes)
    world.restart_operator()
    assert world.run(3000).progressing() == HUNG
    assert len(world.writes) == writes
    assert world.talk().run(130).progressing() == FINE


def test_a_job_that_asks_for_restarts_is_told_if_nothing_would_show_a_hang():
    world = Training(4).start(keys=RESTART).start("other", keys={}).run(2600)
    assert world.progressing() == ("Unknown", "NoProgressSignal")
    assert world.progressing("other") == (None, None)
    assert world.talk().run(500).progressing() == FINE


IGNORED = {
    "asked": {"keys": STEP | {"piton.sh/on-hang": "ignore"}},
    "MindIE": {"keys": STEP, "labels": {"app": "mindie-ms-server", "jobID": "a"}},
}


@pytest.mark.parametrize("options", IGNORED.values(), ids=IGNORED)
def test_a_job_that_ignores_hangs_is_not_even_read(options):
    world = frozen(**options).run(3000)
    assert (world.state(), world.progressing()) == ("Running", (None, None))
    assert not world.logs.reads


ADVICE = {
    "a typo": ({"piton.sh/on-hang": "restrat"}, {}, "counts as warn. Use ignore, warn or restart"),
    "too short": ({"piton.sh/hang-seconds": "5"}, {}, "counts as 60, the least"),
    "a unit": ({"piton.sh/pause-seconds": "30m"}, {}, "Use a whole number of seconds"),
    "two lines": ({"piton.sh/progress-text": "a\nb"}, {}, "Use one line"),
    "no logs": (STEP, {"read_pod_logs": False}, "as setting readPodLogs is false"),
    "no retries": (RESTART, {}, "only warns without labels"),
    "no template": ({"piton.sh/check-nodes": "true"}, {}, "without setting nodeCheckTemplate"),
    "a misspelt key": ({"piton.sh/hang-second": "90"}, {}, "Did you mean piton.sh/hang-seconds?"),
}


@pytest.mark.parametrize(("keys", "settings", "said"), ADVICE.values(), ids=ADVICE)
def test_a_key_that_will_not_act_is_named(keys, settings, said):
    world = Training(2, **settings).start(keys=keys, labels={})
    assert said in world.condition("SpecAccepted")["message"]


def test_the_monitor_keeps_nothing_of_a_job_that_is_gone():
    world = frozen().run(10)
    assert world.cache.progress
    world.remove(ASCEND_JOB, next(iter(world.stored[ASCEND_JOB])))
    assert not world.wait(2).cache.progress
