"""What `explain`, `doctor` and `queues` say of guarantees, leftovers and idle chips."""

import pytest

from piton.api.base import Key
from piton.api.resources import NODE, POD, QUEUE
from piton.cli.text.explain import show_waits
from piton.diagnostics.doctor.diagnosis import diagnose
from piton.diagnostics.doctor.installation_checks import Installation
from piton.diagnostics.explain.explanation import explain_job, waiting_jobs
from piton.diagnostics.queues import queue_report
from tests.simulation.diagnosing import about, shown, visible_cluster_of
from tests.simulation.teams import Shared
from tests.support.objects import CHIP


def advice(world, name):
    changes = about(explain_job, world, name).changes
    return [step.message for change in changes for step in change.steps]


def warnings(world, check, **limits):
    found = diagnose(visible_cluster_of(world, **limits), Installation([], None, "", [])).findings
    return [each.message for each in found if (each.check, each.outcome) == (check, "warning")]


def test_explain_says_how_far_to_lower_a_guarantee():
    world = Shared(3).add_guarantee("y", 16).add("train", "x", 2)
    lower = f"Lower {CHIP} in spec.guarantee.resource of Queue y from 16 to 8."
    assert advice(world, "train")[0] == lower
    assert world.add_guarantee("y", 8).running() == ["train"]


def test_explain_prefers_a_repair_to_lowering_a_guarantee():
    world = Shared(3).add_guarantee("y", 8)
    world.add("train", "x", 2, labels={"fault-scheduling": "force"}).break_chip("n1", 0)
    assert "guaranteed to Queue y" in about(explain_job, world.wait(30)).message
    assert advice(world, "train")[0].startswith("Repair: chip Ascend910-0 on node n1")


def test_explain_raises_the_capability_for_a_job_that_is_not_admitted():
    world = Shared(2).add_queue("x", {"capability": {CHIP: 8}}).add("train", "x", 2)
    assert advice(world, "train")[0] == f"Raise {CHIP} in spec.capability of Queue x from 8 to 16."
    assert world.add_queue("x", {"capability": {CHIP: 16}}).settle().running() == ["train"]


@pytest.mark.parametrize(
    ("policy", "remedy", "fate"),
    [
        ({}, "Wait for Piton to stop", "are stopped"),
        ({"cleanPodPolicy": "None"}, "Delete", "never"),
    ],
)
def test_leftovers_are_named(policy, remedy, fate):
    world = Shared(2).fail("old", **policy).add("new", "y", 2)
    assert advice(world, "new")[0].startswith(f"{remedy} pod default/old-master-0 (8 chips), left")
    assert "default/old (ended)" in [each.detail for each in about(explain_job, world, "new").nodes]
    (warning,) = warnings(world, "leftovers")
    assert "job default/old still hold 8 chips" in warning
    assert fate in warning
    accounts = queue_report(visible_cluster_of(world), names=["x"]).accounts
    assert [each.used for each in accounts] == [8]
    world.remove(POD, Key("default", "old-master-0"))
    assert (world.settle().running(), warnings(world, "leftovers")) == (["new"], [])


def test_doctor_finds_a_queues_typos():
    world = Shared(2).add_guarantee("y", 80).add_queue("x", {"capability": {CHIP.lower(): 8}})
    case, size = warnings(world, "queues")
    assert case.startswith('Queue x: spec.capability has "huawei.com/ascend910"')
    assert size.startswith(f"Queue y: spec.guarantee.resource asks for 80 {CHIP}, but the cluster")
    assert warnings(world, "queues", hidden=[NODE]) == [case]


def idle_cluster():
    world = Shared(7, preemption=False).add_guarantee("y", 8)
    world.add_queue("x", {"capability": {CHIP: 16}}).add_queue("r", policy="RESERVE")
    world.fail("old", cleanPodPolicy="None").add("busy", "x")
    world.patch(NODE, Key("", "n2"), {"spec": {"unschedulable": True}})
    world.break_chip("n3", 0)
    for number in range(12):
        world.add(f"sweep-{number}", "x")
    return world.add("pair", "x", 2).add("lost", "nowhere")


def test_idle_chips_are_counted_by_cause():
    waits = waiting_jobs(visible_cluster_of(idle_cluster()), "")
    chips = {"free": 15, "leftover": 8, "unavailable": 8, "held": 8, "guaranteed": 8, "faulty": 1}
    assert {each.cause: each.chips for each in waits.idle} == chips
    text = shown(show_waits, waits)
    assert text.startswith("48 chips are idle\n  15  free, but Queue x is at its limit\n")


def test_jobs_that_wait_for_the_same_are_one_paragraph():
    waits = waiting_jobs(visible_cluster_of(idle_cluster()), "default")
    text = shown(show_waits, waits)
    assert (len(waits.jobs), waits.idle, text.count("Needs ")) == (14, None, 2)
    assert text.startswith("12 jobs have waited up to")


def test_idle_chips_are_not_guessed_from_a_part_of_the_cluster():
    waits = waiting_jobs(visible_cluster_of(idle_cluster(), hidden=[POD], only="default"), "")
    assert waits.idle is None
    assert "Idle chips are not counted" in waits.unseen[-1]


def test_doctor_finds_running_jobs_whose_queue_was_deleted():
    world = Shared(2).add("train", "x")
    world.remove(QUEUE, Key("", "x"))
    (warning,) = warnings(world.settle(), "queues")
    assert 'Queue "x", which is missing' in warning
