"""What the commands say about nested queues and namespaces' defaults."""

import yaml

from piton.api.resources import NAMESPACE
from piton.api.settings import Settings
from piton.cli.text import queues as queues_text
from piton.diagnostics.check.review import together
from piton.diagnostics.doctor.queue_checks import check_queues
from piton.diagnostics.explain.explanation import explain_job
from piton.diagnostics.queues import queue_report
from tests.simulation.diagnosing import about, reviewed, shown, visible_cluster_of
from tests.simulation.teams import Shared, namespace, nested, queue, team_job

TREE = """\
huawei.com/Ascend910
  QUEUE    POLICY      TIER  WEIGHT  CAP  DESERVED  SHARE  USED  DEMAND
  default  FAIR_SHARE  10    100     -    -         0      0     0
  lab      FAIR_SHARE  10    100     16   8         16     16    24
  |- unit  FAIR_SHARE  10    100     -    -         8      16    16
  |  `- x  FAIR_SHARE  10    100     -    -         8      16    16
  `- y     FAIR_SHARE  10    100     -    -         8      0     8
"""


def at_the_cap():
    world = Shared(4, preemption=False).add_queue("lab", nested(cap=16, deserved=8))
    world.add_queue("unit", nested("lab")).add_queue("x", nested("unit"))
    return world.add_queue("y", nested("lab")).add("first", "x", 2).add("train", "y")


def test_queues_draws_the_tree():
    visible = visible_cluster_of(at_the_cap())
    assert shown(queues_text.show, queue_report(visible)).startswith(TREE)
    assert [each.queue for each in queue_report(visible, names=["unit"]).accounts] == ["unit", "x"]


def test_explain_names_the_parents_cap():
    world = at_the_cap().add("huge", "y", 4)
    for name, cap in (("train", 24), ("huge", 32)):
        steps = [s.message for each in about(explain_job, world, name).changes for s in each.steps]
        assert any(f"of Queue lab from 16 to {cap}" in each for each in steps)


def test_a_user_who_cannot_read_namespaces_sees_the_same_queue():
    world = Shared(1).default_to("x").add("first", "").add("train", "")
    visible = visible_cluster_of(world, hidden=[NAMESPACE])
    assert {each.queue for each in (*visible.cache.jobs, *visible.cache.groups)} == {"x"}


def test_doctor_finds_bad_links_and_defaults():
    world = Shared(1).add_queue("x", nested("x")).default_to("gone")
    found = " ".join(each.message for each in check_queues(visible_cluster_of(world)))
    assert "makes a loop" in found
    assert 'There is no Queue "gone"' in found


def test_check_reads_parents_and_namespaces_across_files():
    first = [queue("a", nested("b")), queue("c", nested("gone")), namespace("default", "c")]
    second = [queue("b", nested("a")), team_job("train", "")]
    files = together([reviewed(yaml.safe_dump_all(e)) for e in (first, second)], Settings()).files
    codes = [[each.code for each in file.findings] for file in files]
    assert codes == [["InvalidParent", "ParentNotFound"], ["InvalidParent"]]
    assert files[1].jobs[0].outlook.queue == "c"
