"""What is kept of a crash or a hang, and that a log's text goes nowhere else."""

import json

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, POD
from piton.cluster.actions import Delete, KeepEvidence
from tests.simulation.training import STEP, Training

SECRET = "token=hunter2"


def exit_with(world, pod, code=1, reason="Error", message="", container="ascend"):
    state = {"terminated": {"exitCode": code, "reason": reason, "message": message}}
    field = "containerStatuses" if container == "ascend" else "initContainerStatuses"
    status = {"phase": "Failed", field: [{"name": container, "state": state}]}
    world.write_status(f"train-{pod}", status)


def test_a_crash_is_kept_before_any_pod_goes():
    world = Training(3).start(pods=3)
    world.logs.print(world.pods()["worker-0"], "Traceback:", f"\x1b[2JValueError: {SECRET}")
    exit_with(world, "worker-0", 137, "OOMKilled", f"out of memory\n{SECRET}")
    kept = world.settle().evidence()
    facts = json.loads(kept["crash-1.json"])
    assert (facts["incident"], facts["attempt"], facts["failedFirst"]) == (1, 0, 1)
    assert facts["pods"][0] == {
        **{"rank": 1, "pod": "train-worker-0", "node": "n1", "container": "ascend"},
        **{"exitCode": 137, "exitReason": "OOMKilled"},
        "terminationMessage": f"out of memory\n{SECRET}",
    }
    assert kept["crash-1.rank-1.log"].endswith(f" \\x1b[2JValueError: {SECRET}\n")
    assert kept["crash-1.ranks"].splitlines()[1] == "1\tn1\t-\t137 OOMKilled\t-"
    kinds = [type(each) for each in world.writes if isinstance(each, KeepEvidence | Delete)]
    assert kinds[:2] == [KeepEvidence, Delete]
    world.wait(100)
    every = (raw for kind, each in world.stored.items() if kind != POD for raw in each.values())
    assert [raw["metadata"]["name"] for raw in every if SECRET in str(raw)] == [
        "piton-evidence-train"
    ]


def test_the_crash_that_fails_a_job_is_kept_too_and_goes_with_the_job():
    world = Training(2).start(labels={}, run_policy={"cleanPodPolicy": "All"}).crash()
    assert (world.state(), world.pods()) == ("Failed", {})
    stored = world.stored[CONFIG_MAP][Key("default", "piton-evidence-train")]
    assert "crash-1.json" in stored["data"]
    assert stored["metadata"]["ownerReferences"][0]["uid"] == world.job()["metadata"]["uid"]


def test_the_log_is_that_of_the_container_and_the_run_that_failed():
    world = Training(2).start(initContainers=[{"name": "fetch", "image": "a"}], restart="OnFailure")
    exit_with(world, "worker-0", container="fetch")
    world.wait(100).restart_container("train-master-0")
    kept = (each for each in world.settle().writes if isinstance(each, KeepEvidence))
    reads = [next(iter(each.logs.values())) for each in kept]
    assert [(each.container, each.previous) for each in reads] == [
        ("fetch", False),
        ("ascend", True),
    ]


def test_a_hardware_fault_waits_for_no_evidence():
    world = Training(3).start()
    world.break_chip("n1", 0)
    world.end_pod("train-worker-0", 1)
    assert world.settle().attempt() == 1
    assert not world.evidence()


def test_a_hang_lists_every_rank_and_the_logs_of_those_whose_chips_still_work():
    world = Training(12).start(pods=12, keys=STEP).talk().run(300).freeze()
    world.idle_chips(*(node for node in world.nodes() if node != "n5")).run(730)
    kept, message = world.evidence(), world.condition("Progressing")["message"]
    assert "88 of 96 chips report 200001002, all but some of n5." in message
    pods = json.loads(kept["hang-0.json"])["pods"]
    assert (pods[0]["node"], pods[1]["rank"], pods[2]["rank"], len(pods)) == ("n5", 0, 11, 8)
    rows = [row.split("\t") for row in kept["hang-0.ranks"].splitlines()[1:]]
    assert {row[2] for row in rows} == {"2027-01-15T08:05:00.000000Z"}
    assert [row[4] for row in rows] == ["-", *["200001002"] * 11]


def test_three_incidents_are_kept_in_256_kib_whatever_the_logs_hold():
    world = Training(12, suspect_points=0).start(pods=12)
    for _ in range(5):
        for short, pod in world.pods().items():
            world.logs.print(pod, *["\x00é" * 200] * 60, "the last line")
            exit_with(world, short, message="\x00" * 4096)
        world.wait(100)
    kept = world.evidence()
    assert {key.partition(".")[0] for key in kept} == {"crash-3", "crash-4", "crash-5"}
    assert sum(len(key) + len(text.encode()) for key, text in kept.items()) <= 256 * 1024
    assert kept["crash-5.rank-0.log"].endswith("the last line\n")


def test_without_the_right_to_logs_the_rest_is_kept():
    world = Training(2, read_pod_logs=False).start().crash()
    assert sorted(world.evidence()) == ["crash-1.json", "crash-1.ranks"]
    assert not world.logs.reads
