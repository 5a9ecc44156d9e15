"""Crashes and hangs in the commands: `piton timeline` shows their evidence, and no other does."""

import json

import pytest

from piton.cli.terminal import print_answer
from piton.cli.text.timeline import show
from piton.cli.timeline_page import page
from piton.diagnostics.explain.explanation import explain_job
from piton.diagnostics.nodes import chip_map
from piton.diagnostics.timeline import timeline_of, with_evidence
from tests.diagnostics.test_timeline import Page
from tests.simulation.diagnosing import about, reviewed, shown, visible_cluster_of
from tests.simulation.training import RESTART, RETRIES, STEP, Training
from tests.support.objects import job

CRASH = """\
                     Rank 1, train-worker-0 on n1: failed first, exit code 137,
                         out of memory
                       Termination message:
                       | no room
                       Log:
                       | line 4
                       | line 5
                       | line 6
                       | line 7
                       | ValueError: secret
"""


def crashed():
    world = Training(2).start().run(100)
    world.logs.print(world.pods()["master-0"], "waiting for rank 1")
    lines = (f"line {number}" for number in range(8))
    world.logs.print(world.pods()["worker-0"], *lines, "ValueError: secret")
    ending = {"exitCode": 137, "reason": "OOMKilled", "message": "no room"}
    main = {"name": "ascend", "state": {"terminated": ending}}
    world.write_status("train-worker-0", {"phase": "Failed", "containerStatuses": [main]})
    return world.run(100)


def hung(keys=STEP, labels=RETRIES):
    return Training(2).start(keys=keys, labels=labels).talk().run(300).freeze().run(800)


def timeline(world, data):
    return about(lambda seen, job: with_evidence(timeline_of(seen, job), job, data), world)


def test_a_crash_shows_a_few_lines_of_the_most_suspect_pod():
    text = shown(show, timeline(world := crashed(), world.evidence()))
    assert CRASH in text
    assert "waiting for rank 1" not in text


@pytest.mark.parametrize("output", ["wide", "json", "yaml"])
def test_the_other_forms_leave_nothing_out(output, capsys):
    print_answer(timeline(world := crashed(), world.evidence()), show, output)
    text = capsys.readouterr().out
    assert all(each in text for each in ("line 0", "waiting for rank 1", "no room", "chip codes"))


def test_no_other_answer_has_log_text():
    answers = about(explain_job, world := crashed()), chip_map(visible_cluster_of(world))
    assert "secret" not in json.dumps([each.to_wire() for each in answers])


def test_a_hung_job_does_not_look_well_and_its_stall_has_the_evidence():
    answer = timeline(world := hung(), world.evidence())
    text = shown(show, answer)
    assert text.startswith("default/train: Running but stalled, in attempt 0\n")
    assert answer.running_share < 0.5
    assert answer.warnings[0].startswith('No pod has logged "step"')
    assert [bool(each.evidence) for each in answer.spans] == [False, True]
    assert "| step" in text
    assert "Z step" in Page(page(answer)).text
    assert about(explain_job, world).reason == "Hung"


def test_a_stall_keeps_its_evidence_once_the_job_goes_on():
    answer = timeline(world := hung().talk().run(300), world.evidence())
    assert [bool(each.evidence) for each in answer.spans] == [False, True, False]
    assert shown(show, answer).startswith("default/train: Running, in attempt 0\n")


def test_a_restart_for_a_hang_has_the_evidence_beside_its_incident():
    answer = timeline(world := hung(RESTART | STEP), world.evidence())
    assert answer.incidents[0].evidence.pods[0].log
    assert not any(each.evidence for each in answer.spans)


@pytest.mark.parametrize(("data", "said"), [(None, "You may not read"), ({}, "No evidence was")])
def test_missing_evidence_is_noted_only_where_there_should_be_some(data, said):
    for world in (crashed(), hung()):
        (note,) = timeline(world, data).unseen
        assert note.startswith(said)
        assert "ConfigMap default/piton-evidence-train" in note
    assert not timeline(Training(2).start(), data).unseen


def test_an_earlier_job_of_the_same_name_lends_it_no_evidence():
    world = Training(2).run(600).start().crash()
    assert not timeline(world, crashed().evidence()).incidents[0].evidence


def test_edited_evidence_stays_text(capsys):
    data, text = dict((world := crashed()).evidence()), "\x1b[2J\u202e</pre><script src=x>"
    facts = json.loads(data["crash-1.json"])
    edits = dict.fromkeys(("pod", "node", "container", "exitReason", "terminationMessage"), text)
    facts["pods"][0] |= edits | {"finishedAt": 1e300}
    data |= {"crash-1.json": json.dumps(facts), "crash-1.rank-1.log": f"{text}\rNote: forged"}
    data |= {"crash-1.ranks": f"{text}\tb\nragged\n", "crash-2.json": "{", "x.json": "[]"}
    answer = timeline(world, data)
    for output in (None, "wide", "json", "yaml"):
        print_answer(answer, show, output)
    printed = capsys.readouterr().out
    assert all(line.isprintable() for line in printed.split("\n"))
    assert "| Note: forged" in printed
    parsed = Page(page(answer))
    assert "</pre><script src=x>" in parsed.text
    assert not parsed.names & {"script", "src"}


OUTLOOKS = {
    "It is left running, with a Warning after 600 s": ({}, RETRIES, ("False", 0)),
    "The whole job restarts after 600 s": (RESTART, RETRIES, (None, 1)),
    "The whole job restarts after 90 s": (
        {"piton.sh/hang-seconds": "90"},
        RETRIES | RESTART | {"pod-rescheduling": "on"},
        (None, 1),
    ),
    "It is left running": (RESTART, {}, ("False", 0)),
    "It is not watched": ({"piton.sh/on-hang": "ignore"}, RETRIES, (None, 0)),
}


@pytest.mark.parametrize(("said", "case"), OUTLOOKS.items(), ids=OUTLOOKS)
def test_what_check_says_of_a_hang_comes_true(said, case):
    keys, labels, outcome = case
    outlook = reviewed(job("train", 2, annotations=keys | STEP, labels=labels)).jobs[0].outlook
    assert outlook.responses.hang.startswith(said)
    world = hung(keys | STEP, labels)
    assert (world.progressing()[0], world.attempt()) == outcome
