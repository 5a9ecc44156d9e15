"""A wrong guess never restarts a healthy job. Every job here asks to be restarted for a hang."""

import random

import pytest

from tests.simulation.training import RESTART, STEP, Training


def untouched(world, name="train"):
    return world.attempt(name) == 0 and not world.said("Hung")


def test_a_slow_start():
    world = Training(2).start().run(1700)
    assert untouched(world.talk().run(3000))


def test_a_start_that_never_ends_is_a_hang():
    (incident,) = Training(2).start().run(1930).gang()["incidents"]
    assert "The logs have no whole line" in incident["message"]


def test_the_slow_start_of_a_replacement_beside_a_survivors_old_lines():
    labels = {"fault-scheduling": "force", "fault-retry-times": "3", "pod-rescheduling": "on"}
    world = Training(3).start(labels=labels).talk().run(600).freeze()
    world.break_chip("n1", 0)
    assert untouched(world.run(1700))
    assert world.remedies() == [("CardUnhealthy", "RestartPods")]


def test_the_slow_start_of_a_container_that_the_kubelet_restarted():
    world = Training(2).start(labels={}, restart="OnFailure").talk().run(600).freeze()
    world.restart_container("train-worker-0")
    assert untouched(world.run(1700))


@pytest.mark.parametrize("keys", [RESTART, RESTART | STEP], ids=["output", "text"])
@pytest.mark.parametrize("saver", ["master-0", "worker-1", "worker-2"])
def test_a_long_checkpoint_on_any_rank(keys, saver):
    world = Training(4).start(pods=4, keys=keys).talk("worker-2").run(2400).freeze()
    world.logs.print(world.pods()[saver], "Saving CHECKPOINT to /data")
    assert untouched(world.run(300).idle_chips("n0", "n1", "n2", "n3").run(1400))
    for node in world.nodes():
        world.report(node)
    # The pause ends with the next progress, although its rank prints nothing more.
    assert world.talk("worker-2").run(400).freeze().run(730).attempt() == 1


def test_a_heartbeat_from_another_thread_does_not_end_the_pause_of_the_text():
    world = Training(2).start().talk().run(600).freeze()
    world.logs.print(world.pods()["master-0"], "saving checkpoint")
    for beat in range(16):
        world.annotate("train-master-0", **{"piton.sh/heartbeat": str(beat)}).run(100)
    assert untouched(world)


def test_output_that_goes_to_a_file_after_a_noisy_start():
    world = Training(2).start(keys=RESTART).talk(seconds=1).run(1500).freeze()
    assert untouched(world.run(7200))


def test_output_that_is_rare():
    assert untouched(Training(2).start(keys=RESTART).talk(seconds=900).run(20_000))


def test_a_progress_text_with_a_typo_only_warns():
    world = Training(2).start(keys=RESTART | {"piton.sh/progress-text": "stpe"}).talk().run(7200)
    assert world.attempt() == 0
    assert "Check piton.sh/progress-text." in world.condition("Progressing")["message"]
    world.freeze().logs.print(world.pods()["master-0"], "saving checkpoint")
    assert world.run(1700).attempt() == 0


def test_an_edit_of_the_progress_text_starts_afresh():
    world = Training(2).start().talk().run(600)
    world.edit({"metadata": {"annotations": {"piton.sh/progress-text": "stpe"}}})
    assert world.run(7200).attempt() == 0


def test_a_heartbeat_that_was_copied_with_the_manifest_only_warns():
    world = Training(2).start(keys=RESTART | {"piton.sh/heartbeat": "17"}).talk().run(7200)
    assert world.attempt() == 0


def test_the_code_on_only_some_chips():
    world = Training(2).start(keys=RESTART).idle_chips("n0").idle_chips("n1", chips=range(7))
    assert untouched(world.run(7200))


def test_the_code_on_every_chip_of_a_job_that_shows_progress():
    assert untouched(Training(2).start().talk().idle_chips("n0", "n1").run(7200))


@pytest.mark.parametrize("clock_error", [0, -5000, 5000])
def test_only_a_middle_rank_goes_on_talking_whatever_its_clock_says(clock_error):
    world = Training(5)
    world.logs.clock_errors["n2"] = clock_error
    world.start(pods=5).talk().run(600).freeze().talk("worker-1")
    assert world.nodes()[2] == "n2"
    assert untouched(world.run(3600))
    swept = [read for _, read in world.logs.reads if read.pod.name == "train-worker-0"]
    assert len(swept) == 1, "the talker has joined the routine reads"
    assert world.freeze().run(730).attempt() == 1


def test_a_clock_that_is_set_back():
    world = Training(2).start().talk().run(600)
    world.logs.clock_errors = {"n0": -9000, "n1": -9000}
    assert untouched(world.run(3600))


@pytest.mark.parametrize("noise", ["x", "x" * 3000], ids=["many lines", "long lines"])
def test_noise_that_pushes_the_progress_text_out_of_the_tail(noise):
    world = Training(2).start().talk(seconds=200).talk(seconds=1, text=noise)
    assert untouched(world.run(3000))
    assert world.freeze(text="step").run(900).attempt() == 1


def test_rotations_between_all_reads():
    world = Training(2).start().talk(seconds=50)
    for _ in range(100):
        world.run(40)
        for pod in world.pods().values():
            world.logs.rotate(pod)
    assert untouched(world)


def test_failing_reads_stop_the_clock():
    world = Training(2).start().talk().run(600).freeze().run(300)
    world.logs.unreachable.add("n1")
    assert untouched(world.run(7200))
    assert world.progressing() == ("Unknown", "NoProgressSignal")
    world.logs.unreachable.clear()
    assert untouched(world.run(300))
    assert world.run(400).attempt() == 1


def test_a_sweep_that_misses_a_pod_only_warns():
    world = Training(3).start(pods=3).talk().run(600).freeze()
    world.logs.unreachable.add("n1")
    assert world.run(7200).attempt() == 0
    assert "not every pod's log could be read" in world.condition("Progressing")["message"]
    world.logs.unreachable.clear()
    assert world.run(730).attempt() == 1


def test_a_silent_node_stops_the_clock():
    world = Training(3, node_lost_seconds=9000).start(pods=3).talk().run(600).freeze()
    world.set_ready("n1", False)
    assert untouched(world.run(3600))
    world.set_ready("n1", True)
    assert untouched(world.run(400))


def test_an_operator_that_is_killed_mid_silence_is_only_late():
    world = Training(2).start(keys=RESTART).talk().run(2400).freeze().run(500)
    world.restart_operator()
    assert untouched(world.run(590))
    assert world.run(130).attempt() == 1


def test_the_quiet_end_of_a_job_whose_talker_has_succeeded():
    world = Training(2).start().talk("worker-0").run(600)
    world.end_pod("train-worker-0")
    assert untouched(world.run(1700))


def many(limits):
    world = Training(len(limits))
    for number, limit in enumerate(limits):
        keys = RESTART | STEP | {"piton.sh/hang-seconds": str(limit)}
        world.start(f"j{number}", 1, keys).talk(name=f"j{number}")
    return world.run(600), [f"j{number}" for number in range(len(limits))]


@pytest.mark.parametrize(
    "limits", [[600] * 5, [60, 600, 600, 600, 600]], ids=["alike", "one hasty"]
)
def test_a_stall_of_most_jobs_only_warns_and_they_may_wake_one_by_one(limits):
    world, jobs = many(limits)
    for job in jobs[:4]:
        world.freeze(job)
    world.run(3600)
    assert "most jobs fell silent together" in world.condition("Progressing", "j0")["message"]
    for job in jobs[:4]:
        world.talk(name=job).run(100)
    world.run(200)
    assert [(world.attempt(job), world.progressing(job)[0]) for job in jobs] == [(0, "True")] * 5


def test_two_hangs_among_five_jobs_are_no_stall():
    world, jobs = many([600] * 5)
    world.freeze("j0").freeze("j1").run(730)
    assert [world.attempt(job) for job in jobs] == [1, 1, 0, 0, 0]


def test_jobs_that_are_rarely_read_do_not_put_off_anothers_verdict():
    world, _ = many([600, 86400, 86400, 86400])
    assert world.run(40_000).freeze("j0").run(730).attempt("j0") == 1


def test_jobs_that_hung_long_ago_do_not_shield_a_new_hang():
    world = Training(4)
    for job in "abc":
        world.start(job, 1, STEP).talk(name=job).run(200).freeze(job)
    world.start(pods=1).talk().run(3600).freeze()
    assert world.run(730).attempt() == 1


@pytest.mark.parametrize("seed", range(6))
def test_a_job_that_keeps_within_its_limits_survives_any_mix_of_troubles(seed):
    chance, world = random.Random(seed), Training(4).start(pods=4)
    for _ in range(25):
        pods = list(world.pods().values())
        talker, node = chance.choice(pods), chance.choice(world.nodes())
        world.logs.print(talker, "step", *["noise"] * chance.choice([0, 0, 70]))
        match chance.randrange(6):
            case 0:
                world.run(130).logs.print(chance.choice(pods), "checkpoint")
                world.run(chance.uniform(0, 1000))
            case 1:
                world.logs.unreachable ^= {node}
            case 2:
                world.restart_operator()
            case 3:
                world.logs.rotate(chance.choice([pod for pod in pods if pod is not talker]))
        world.run(chance.uniform(0, 560))
    assert world.attempt() == 0
