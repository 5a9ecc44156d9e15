"""What watching costs, and how a kubelet's answers are read."""

from collections import Counter

import pytest

from piton.api.base import Key
from piton.api.logs import LogRead, Tail
from tests.simulation.training import STEP, Training

STAMP = b"2027-01-15T08:00:00.123456789"
ANSWERS = {
    "empty after a rotation": (b"", [], False),
    "a node's own zone": (STAMP + b"+08:00 step 1\n", ["step 1"], False),
    "a progress bar": (STAMP + b"Z 1%\r2%\r\n", ["1%\r2%\r"], False),
    "an unfinished line": (STAMP + b"Z a\n" + STAMP + b"Z b", ["a"], False),
    "only an unfinished line": (STAMP + b"Z b", [], False),
    "bytes that are not text": (STAMP + b"Z \xff\n", ["\ufffd"], False),
    "cut at the limit": ((STAMP + b"Z a\n" + STAMP + b"Z " + b"x" * 99)[:100], ["a"], True),
}


@pytest.mark.parametrize(("payload", "texts", "is_cut"), ANSWERS.values(), ids=ANSWERS)
def test_a_kubelets_answer(payload, texts, is_cut):
    tail = Tail.parse(LogRead(Key("a", "b"), "ascend", limit_bytes=100), payload)
    assert ([line.text for line in tail.lines], tail.is_cut) == (texts, is_cut)
    assert all(line.time for line in tail.lines)


def test_evidence_has_a_last_line_that_lacks_its_newline():
    read = LogRead(Key("a", "b"), "ascend", takes_unfinished_line=True)
    for name, texts in (("an unfinished line", ["a", "b"]), ("a progress bar", ["1%\r2%\r"])):
        assert [line.text for line in Tail.parse(read, ANSWERS[name][0]).lines] == texts


def test_an_error_that_comes_as_a_log_is_a_failed_read():
    answer = b"unable to retrieve container logs for containerd://1f"
    assert Tail.parse(LogRead(Key("a", "b"), "ascend"), answer) is None


def test_a_large_job_costs_two_reads_a_look_and_one_sweep_a_verdict():
    world = Training(40).start(pods=40, keys=STEP).talk().run(1199)
    ends = {"train-master-0": 10, "train-worker-38": 10}
    assert Counter(read.pod.name for _, read in world.logs.reads) == ends
    world.freeze().run(800)
    assert world.progressing() == ("False", "Hung")
    reads = Counter(read.pod.name for _, read in world.logs.reads if read.pod.name not in ends)
    # The evidence reads six of them again.
    assert Counter(reads.values()) == {1: 32, 2: 6}


def test_routine_reads_are_capped_and_a_namespace_with_many_jobs_starves_no_other():
    world = Training(4, hang_seconds=5)
    for number in range(24):
        world.submit(f"j{number}", 1, 1, namespace="busy")
    world.submit("lone", 1, 1).wait(20)
    times = [at for at, _ in world.logs.reads]
    assert len(times) > 90
    assert all(later - at >= 0.99 for at, later in zip(times, times[5:], strict=False))
    assert sum(read.pod.namespace == "default" for _, read in world.logs.reads) >= 15


def test_deeper_reads_count_against_the_cap():
    world = Training(2, hang_seconds=5)
    for name in "abcdefgh":
        world.start(name, 1, STEP, chips=1).talk(name=name, seconds=0.01, text="noise")
    assert 80 < len(world.wait(20).logs.reads) <= 102


def test_edits_do_not_force_sweep_after_sweep():
    world = Training(3).start(pods=3, keys=STEP).talk().run(100).freeze().run(730)
    before = len(world.logs.reads)
    for number in range(10):
        world.edit({"metadata": {"annotations": {"piton.sh/pause-text": f"x{number}"}}}).wait(1)
    assert sum(read.pod.name == "train-worker-0" for _, read in world.logs.reads[before:]) <= 1
