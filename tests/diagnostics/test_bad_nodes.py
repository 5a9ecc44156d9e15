"""Nodes' records and pair checks in the commands: nodes, release, explain, queues and doctor."""

from functools import partial

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, NODE
from piton.api.rights import Right
from piton.cli.node_release import node_release
from piton.cli.text import explain as explain_text
from piton.cli.text.node_records import show_failing
from piton.cli.text.nodes import show
from piton.diagnostics.doctor.diagnosis import diagnose
from piton.diagnostics.explain.explanation import explain_job, explain_simulated, waiting_jobs
from piton.diagnostics.explain.job_simulator import JobSimulator
from piton.diagnostics.nodes import chip_map, worst_first
from piton.diagnostics.queues import queue_report
from tests.diagnostics.test_doctor import HEALTHY
from tests.simulation.diagnosing import about, shown, visible_cluster_of
from tests.simulation.training import POD_YAML, Checked, Training
from tests.support.objects import job

FAILING = """\
NODE  POINTS  FAILURES  FAULTS  LATEST (UTC)         STATE
n1    2       2         0       2027-01-15 08:01:10  suspect
n0    0       0         1       2027-01-15 08:02:20

For a node's record: piton nodes NODE
"""
RECORD = """\
Record of n1: 2 points (times are in UTC)
  2027-01-15 08:00:00  Job default/train crashed in attempt 0, rank 1 first (1
                       point)
"""


def with_a_suspect():
    world = Training(3).start().crash().crash()
    world.break_chip("n0", 1)
    world.wait(20).report("n0")
    return world.settle()


def with_a_node_out():
    world = Checked(5, bad=["n1"], node_check_min_nodes=2).start(pods=4).wait(100)
    assert world.verdicts("Failed") == ["n1"]
    return world


def checking():
    return Checked(4, node_check_min_nodes=2).start()


def nodes_text(world, *named):
    return shown(partial(show, named=named), chip_map(visible_cluster_of(world), named))


def release(world, name="n1", *, force=False, caveat=""):
    (visible := visible_cluster_of(world)).settings_caveat = caveat
    if not (found := node_release(visible, visible.cache.nodes.named(name), force=force)):
        return None
    annotations = {"piton.sh/check-result": found[0].text}
    world.patch(NODE, Key("", name), {"metadata": {"annotations": annotations}})
    world.settle()
    return found[1]


def reboot(world, name, boot_id):
    world.patch(NODE, Key("", name), {"status": {"nodeInfo": {"bootID": boot_id}}})
    return world.settle()


def free_nodes(world):
    nodes = chip_map(visible_cluster_of(world)).nodes
    return [node.name for node in nodes if all(chip.state == "free" for chip in node.chips)]


def test_the_nodes_that_keep_failing_come_worst_first():
    world = with_a_suspect()
    assert shown(show_failing, worst_first(chip_map(visible_cluster_of(world)))) == FAILING
    assert "suspect (2 points)" in nodes_text(world)
    assert "Earlier failures on 2 nodes: piton nodes --failing" in nodes_text(world)
    assert RECORD in nodes_text(world, "n1")
    assert "Reported: Ascend910-1 faulty (code 80E01801" in nodes_text(world, "n0")


def test_a_cluster_without_records_says_nothing_of_them():
    chips = chip_map(visible_cluster_of(Training(2).start()))
    assert "record" not in str(chips.to_wire())
    assert shown(show_failing, worst_first(chips)).startswith("No node that you can see has")


def test_a_node_that_is_out_says_why_even_while_it_is_down():
    world = with_a_node_out()
    assert [each.name for each in worst_first(chip_map(visible_cluster_of(world))).nodes] == ["n1"]
    assert "Last check: Failed. Failed with n0" in nodes_text(world, "n1")
    assert waiting_jobs(visible_cluster_of(world), "").idle[0].message == "out after a failed check"
    world.set_ready("n1", False)
    assert "not Ready; out after a failed check" in nodes_text(world)


@pytest.mark.parametrize(("is_repaired", "verdict"), [(True, "Passed"), (False, "Failed")])
def test_a_released_node_is_checked_again(is_repaired, verdict):
    world = with_a_node_out().edit({"spec": {"runPolicy": {"suspend": True}}})
    if is_repaired:
        world.bad.clear()
    assert "It stays closed until a new check ends" in release(world)
    assert "It is due for a check after a release." in nodes_text(world, "n1")
    assert world.wait(100).result("n1")["verdict"] == verdict
    assert ("n1" in free_nodes(world)) == is_repaired


def test_force_skips_the_check_even_after_a_reboot():
    world = reboot(Checked(5, bad=["n1"], node_check_min_nodes=2), "n1", "a").start(pods=4)
    reboot(world.wait(100), "n1", "b")
    assert release(world, force=True).endswith("It goes back in use without a check.")
    assert free_nodes(world) == ["n1"]


def test_only_force_opens_a_node_that_waits_for_its_check():
    world = reboot(reboot(Checked(1), "n0", "a"), "n0", "b")
    assert (release(world, "n0"), free_nodes(world)) == (None, [])
    assert "which was closed for a check" in release(world, "n0", force=True)
    assert free_nodes(world) == ["n0"]


@pytest.mark.parametrize(
    ("caveat", "said", "due"),
    [
        ("", "without a check, as setting nodeCheckTemplate is not set.", None),
        ("You may not read the settings", "If setting nodeCheckTemplate is set, it", "a release"),
    ],
)
def test_a_release_promises_no_check_that_may_not_come(caveat, said, due):
    world = with_a_node_out()
    world.settings = Training().settings
    world.restart_operator()
    assert said in release(world, caveat=caveat)
    assert (free_nodes(world), world.result("n1").get("due")) == (["n1"], due)


def test_a_released_suspect_loses_its_points_and_other_nodes_are_left_alone():
    world = with_a_suspect()
    assert release(world, "n0") is release(world, "n0", force=True) is None
    assert "which was a suspect" in release(world)
    assert "suspect" not in nodes_text(world.wait(100))


def test_a_job_that_waits_for_a_check_is_shown_its_seats_and_no_changes():
    answer = about(explain_job, checking())
    assert (answer.reason, len(answer.seats), answer.changes) == ("CheckingNodes", 2, None)
    simulator = JobSimulator(visible_cluster_of(Checked(4, node_check_min_nodes=2)))
    text = shown(explain_text.show, explain_simulated(simulator, job("new", 2)))
    assert text.startswith("default/new would wait: CheckingNodes\n")


def test_an_edit_helps_even_if_a_check_comes_first():
    (change,) = about(explain_job, Checked(4, node_check_min_nodes=2).start(pods=5)).changes
    assert "from 4 to 3" in change.steps[0].message


def test_a_job_that_needs_a_closed_node_is_told_to_repair_it_and_then_to_wait():
    (world := Checked(1)).set_ready("n0", False)
    world.wait(100).start(pods=1)
    assert about(explain_job, world).changes[0].steps[0].action == "repair"
    world.set_ready("n0", True)
    assert about(explain_job, world.settle()).changes[0].steps[0].action == "waitForCheck"


def test_a_checks_own_job_is_in_no_queue_and_gets_no_advice():
    world = Checked(2, pod_yaml=POD_YAML + "  nodeSelector: {a: b}\n", node_check_min_nodes=2)
    visible = visible_cluster_of(world.start())
    answer = explain_job(visible, *visible.subjects("checks"))
    assert (answer.state, answer.changes) == ("Waiting", None)
    assert answer.notes[-1].startswith("It is a node check")
    assert [each.job for each in queue_report(visible).waiting] == ["default/train"]


def findings(world, *checks, hidden=(), **installed):
    found = diagnose(visible_cluster_of(world, hidden), HEALTHY._replace(**installed)).findings
    return [f"{f.outcome}: {f.message} {f.fix}" for f in found if f.check in checks]


@pytest.mark.parametrize(
    ("pod_yaml", "said"), [(None, "does not exist"), ("a: [", "is not YAML"), ("a: b", "needs a")]
)
def test_the_doctor_finds_a_bad_template(pod_yaml, said):
    (found,) = findings(Checked(2, pod_yaml=pod_yaml), "checks")
    assert found.startswith("problem: No node can be checked")
    assert said in found


def test_the_doctor_finds_a_template_whose_pods_do_not_start():
    world = Checked(2, dict.fromkeys(("n0", "n1"), "ImagePullBackOff"), node_check_min_nodes=2)
    (found,) = findings(world.start().wait(1000, step=10), "checks")
    assert found.startswith("warning: The latest check, of n0, was inconclusive")


def test_the_doctor_on_checks_and_logs():
    assert not findings(Training(2), "checks")
    assert all(each.startswith("ok") for each in findings(checking(), "checks", "queues"))
    assert findings(with_a_node_out(), "checks")[0].startswith("warning: 1 node out after")
    (unseen,) = findings(Checked(2), "checks", hidden=[CONFIG_MAP], sees_template=False)
    assert unseen.startswith("unknown: You may not read ConfigMap checks/pair")
    (logs,) = findings(Training(2), "rights", denied=[Right("get", "", "pods/log")])
    assert ("may not get pods/log" in logs, "readPodLogs" in logs) == (True, True)
