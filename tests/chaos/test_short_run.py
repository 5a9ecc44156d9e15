"""One round of every disturbance, and proof that each of the run's checks can fail."""

import copy
from dataclasses import replace

import pytest

from tests.chaos.disturbances import OF_CONNECTIONS, OF_PROCESSES
from tests.chaos.recording import in_order
from tests.chaos.storm import Plan, run
from tests.chaos.usage import watched_seconds
from tests.chaos.verdict import UNDELAYED, Verdict
from tests.support.objects import chips_of
from tests.support.promises import is_live, share_of

# Nothing here may depend on how soon a loaded machine lets the operator react.
ANY_TIME = 600


@pytest.fixture(scope="module")
async def record(tmp_path_factory):
    # With no length of its own, it lasts until each disturbance is done and a job was hit.
    return await run(Plan(seed=1, minutes=0), tmp_path_factory.mktemp("chaos"))


def failed(record):
    return Verdict(record, ANY_TIME).failed


def test_every_job_survives_every_kind_of_disturbance(record):
    verdict = Verdict(record, ANY_TIME)

    assert not verdict.failed, "\n".join([*verdict.report(), f"Logs: {record.logs[0].parent}"])
    assert record.disturbances.keys() == {*OF_PROCESSES, *OF_CONNECTIONS}
    assert verdict.causes.culprits


def test_a_long_run_needs_its_faults_and_a_long_lived_leader(record):
    long_run = replace(record, plan=Plan(seed=1, minutes=600))
    watched = watched_seconds(in_order(record.history))

    problems = failed(replace(long_run, chip_seconds=watched * 1.009))

    assert problems.keys() == {"enough faults", "memory flat", UNDELAYED}
    assert "usage counted right" in failed(replace(long_run, chip_seconds=watched * 1.011))
    assert record.chip_seconds > 0


def test_a_slow_recovery_breaks_the_tenth_promise(record):
    slowly = [each._replace(seen_at=each.seen_at * 1e6) for each in record.history]
    faults = [replace(f, began=f.began * 1e6, ended=f.ended * 1e6) for f in record.faults]

    problems = failed(replace(record, history=slowly, faults=faults, disturbed=[]))

    assert "s into the run" in problems[UNDELAYED][0]


def test_a_missed_change_is_a_gap(record):
    second = next(
        each
        for each in record.history
        if each.kind == "Gang" and each.raw["metadata"]["generation"] == 2
    )
    history = [each for each in record.history if each is not second]

    assert "no gap in the history" in failed(replace(record, history=history))


def test_a_chip_held_twice_breaks_a_promise(record):
    bound = next(
        c
        for c in record.history
        if c.kind == "Pod" and is_live(c.raw) and chips_of(c.raw) and not share_of(c.raw)
    )
    twin = copy.deepcopy(bound)
    twin.raw["metadata"] |= {"name": "twin", "uid": "twin"}

    problems = failed(replace(record, history=[*record.history, twin]))

    assert "both hold" in problems["no promise broken"][0]


@pytest.mark.parametrize("state", ["Failed", None])
def test_a_job_must_succeed(record, state):
    problems = failed(replace(record, outcomes=record.outcomes | {"job-0": state}))

    assert problems.keys() == {"every job succeeded"}


@pytest.mark.parametrize(
    "other",
    [{"node": "elsewhere", "pod_uid": "another"}, {"kind": "another"}, {"began": 1e12}],
    ids=str,
)
def test_only_the_right_fault_explains_a_restart(record, other):
    faults = [replace(each, **other) for each in record.faults]

    assert failed(replace(record, faults=faults, outages=[])).keys() == {
        "no restart without a cause"
    }


def test_a_restart_needs_an_incident(record):
    history = copy.deepcopy(record.history)
    for each in history:
        if each.kind == "Gang":
            each.raw["status"]["incidents"] = []

    problems = failed(replace(record, history=history))

    assert "restarted with no incident" in problems["no restart without a cause"][0]


def test_a_traceback_is_found(record, tmp_path):
    log = tmp_path / "operator.log"
    log.write_text("Traceback (most recent call last):\n")

    assert failed(replace(record, logs=[*record.logs, log])) == {"no traceback": ["operator.log"]}
