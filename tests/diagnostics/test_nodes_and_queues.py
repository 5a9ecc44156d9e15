"""`piton nodes` and `piton queues`: their figures, their layout, and users with few rights."""

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, GANG, NODE, POD, POD_GROUP
from piton.cli.text import nodes as nodes_text
from piton.cli.text import queues as queues_text
from piton.cli.text.formats import duration, folded
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.nodes import chip_map
from piton.diagnostics.queues import queue_report
from tests.simulation.diagnosing import shown, visible_cluster_of
from tests.simulation.teams import Shared
from tests.simulation.world import World
from tests.support.objects import CHIP, FORCE, chip_fault, switch_map

NODES = """\
module-910b-8: 9 nodes, 35 chips free
  n[0-1]  ########  default/train
  n2      hhhhhhhh  held for default/train
  n3      ...X....  chip 3 faulty 80E01801
  n4      #~#.....  chip 1 sub-healthy 80CD8008; chips 0,2 other/small
  n5      .......Q  chip 7 quarantined
  n6      --------  cordoned
  n[7-8]  ........

. 35 free   # 18 used   h 8 held   ~ 1 sub-healthy   X 1 faulty
Q 1 quarantined   - 8 unavailable
"""
NAMESPACED = (POD, POD_GROUP, GANG, ASCEND_JOB)


def with_every_chip_state():
    world = World(9).submit(labels=FORCE, annotations={"piton.sh/spare-nodes": "1"})
    world.break_chip("n3", 3)
    world.slow_chip("n4", 1)
    world.patch(
        NODE, Key("", "n5"), {"metadata": {"annotations": {"piton.sh/quarantine": "Ascend910-7"}}}
    )
    world.patch(NODE, Key("", "n6"), {"spec": {"unschedulable": True}})
    return world.submit("small", 1, 2, namespace="other")


def test_each_state_has_its_letter_and_its_words():
    assert shown(nodes_text.show, chip_map(visible_cluster_of(with_every_chip_state()))) == NODES


def test_a_thousand_nodes_fit_on_a_page():
    world = World()
    for number in range(1000):
        world.add_node(f"npu-{number}", "module-a3-16", chips=16, super_pod=number // 48)
    for number in range(100):
        world.add_foreign_pod(f"p{number}", f"npu-{number * 7}", range(number % 16 + 1))
    world.break_chip("npu-500", 3)
    text = shown(nodes_text.show, chip_map(visible_cluster_of(world)))
    assert len(text.splitlines()) < 50
    assert "npu-500  ...X............  chip 3 faulty 80E01801" in text


def test_nodes_are_grouped_by_switch():
    (world := World(4)).put(CONFIG_MAP, switch_map([[1, 2], [3, 4]], 2))
    groups = [each.group for each in chip_map(visible_cluster_of(world)).nodes]
    assert groups == ["switch 10.9.0.0"] * 2 + ["switch 10.9.0.1"] * 2


@pytest.mark.parametrize("hidden", [NAMESPACED, (CONFIG_MAP,), (NODE, CONFIG_MAP, *NAMESPACED)])
def test_no_chip_is_called_free_by_one_who_cannot_see(hidden):
    chips = chip_map(visible_cluster_of(with_every_chip_state(), hidden, "default"))
    states = {chip.state for node in chips.nodes for chip in node.chips}
    assert "free" not in states
    assert "used" in states
    assert "You may not list" in shown(nodes_text.show, chips)


def test_one_who_sees_only_their_own_full_nodes_is_not_told_that_none_is_free():
    visible = visible_cluster_of(World(4).submit(), (NODE, CONFIG_MAP, *NAMESPACED), "default")
    assert shown(nodes_text.show, chip_map(visible)).startswith("2 nodes\n")


def test_a_pattern_or_a_namespace_narrows_the_map():
    visible = visible_cluster_of(with_every_chip_state())
    assert [each.name for each in chip_map(visible, ["n[78]"]).nodes] == ["n7", "n8"]
    assert [each.name for each in chip_map(visible, [], "default").nodes] == ["n0", "n1"]
    with pytest.raises(NoAnswerError, match="named gpu"):
        chip_map(visible, ["gpu"])


def test_a_fault_code_cannot_steer_the_terminal():
    (world := World(1)).report("n0", unhealthy=[0], faults=[chip_fault(0, code="\x1b[2J\u202e\n")])
    assert r"faulty \x1b[2J\u202e\n" in shown(nodes_text.show, chip_map(visible_cluster_of(world)))


def contested():
    world = Shared(4, preemption=False).add_queue("x", {"weight": 3, "capability": {CHIP: 32}})
    return world.add("a", "x", 4).add("b", "y").add("c", "y", namespace="other").add("d", "y", 9)


def test_queues_gives_the_figures_that_the_jobs_are_told():
    answer = queue_report(visible_cluster_of(world := contested()))
    figures = {each.queue: (each.share, each.used, each.demand) for each in answer.accounts}
    assert figures == {"default": (0, 0, 0), "x": (24, 32, 32), "y": (8, 0, 16)}
    waiting = [(each.job, each.place, each.devices) for each in answer.waiting]
    assert waiting == [("default/b", 1, 8), ("other/c", 2, 8), ("default/d", None, 72)]
    why = world.why("c")
    assert "number 2 of 2 waiting in Queue y, which uses 0 chips and has a share of 8" in why
    assert "Waiting in y: 3 jobs" in shown(queues_text.show, answer)


def test_one_who_sees_a_part_gets_no_share_worked_out_from_it():
    answer = queue_report(visible_cluster_of(contested(), NAMESPACED, "other"))
    (account,) = (each for each in answer.accounts if each.queue == "x")
    assert (account.share, account.used) == (None, 32)
    assert [(each.job, each.place) for each in answer.waiting] == [("other/c", None)]


def test_names_fold_only_where_none_is_missing():
    names = ["n10", "n9", "n7", "a-008", "a-009", "a-010", "plain"]
    assert folded(names) == ["a-[008-010]", "n7", "n[9-10]", "plain"]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-1, "0.0s"), (9.96, "10s"), (59.9, "1m"), (3725, "1h2m"), (90000, "1d1h")],
)
def test_durations(seconds, text):
    assert duration(seconds) == text
