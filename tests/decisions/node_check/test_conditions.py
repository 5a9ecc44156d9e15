"""Node conditions that the site chooses count as faults."""

import pytest
from pydantic import ValidationError

from piton.api.base import Key
from piton.api.resources import NODE
from piton.api.settings import Settings
from piton.reconcile.node import node_warnings
from tests.simulation.training import Training

CHOSEN = {
    "faulty_node_conditions": "KernelDeadlock, XfsShutdown",
    "closed_node_conditions": "Tired",
}


def set_condition(world, kind, *nodes, status="True"):
    for node in nodes:
        old = world.stored[NODE][Key("", node)]["status"]["conditions"]
        conditions = [*(c for c in old if c["type"] != kind), {"type": kind, "status": status}]
        world.patch(NODE, Key("", node), {"status": {"conditions": conditions}})
        world.wait(1)
    return world


def test_a_faulty_condition_moves_jobs_and_is_recorded():
    world = set_condition(Training(3, **CHOSEN).start(), "XfsShutdown", "n1").wait(10)
    assert (world.remedies(), world.nodes()) == ([("NodeUnhealthy", "RestartJob")], ["n0", "n2"])
    assert "n1 is unhealthy (condition XfsShutdown)" in world.gang()["incidents"][0]["message"]
    assert world.record("n1")[0]["fault"] == "unhealthy (condition XfsShutdown)"
    assert not world.start("next", 1).nodes("next")
    assert set_condition(world, "XfsShutdown", "n1", status="False").nodes("next") == ["n1"]


def test_a_closing_condition_only_keeps_new_pods_off():
    world = set_condition(Training(3, **CHOSEN).start(), "Tired", "n1", "n2").wait(60)
    assert (world.attempt(), world.start("next", 1).nodes("next")) == (0, [])
    assert "condition Tired" in world.condition("Scheduled", "next")["message"]


@pytest.mark.parametrize(("kind", "status"), [("ReadonlyFilesystem", "True"), ("Tired", "Unknown")])
def test_any_other_condition_does_nothing(kind, status):
    world = set_condition(Training(2, **CHOSEN), kind, "n0", status=status).wait(60)
    assert world.start().nodes() == ["n0", "n1"]


def test_a_condition_on_most_nodes_moves_nobody_and_each_type_has_its_own_guard():
    world = Training(7, **CHOSEN).start()
    set_condition(world, "KernelDeadlock", "n0", "n1", "n2", "n3").wait(60)
    (warning,) = node_warnings(world.cache, "n0", world.now)
    assert (world.attempt(), warning.reason) == (0, "NodeConditionIgnored")
    assert set_condition(world, "XfsShutdown", "n1").wait(10).nodes() == ["n4", "n5"]
    assert world.start("next").nodes("next") == ["n6", "n0"]


def test_nodes_that_recover_one_by_one_lose_no_job():
    world = set_condition(Training(4, **CHOSEN).start(), "KernelDeadlock", "n0", "n1", "n2").wait(
        60
    )
    set_condition(world, "KernelDeadlock", "n2", "n1", "n0", status="False")
    assert world.wait(60).attempt() == 0


BAD_SETTINGS = {
    "faulty_node_conditions": "Ready",
    "closed_node_conditions": "A B",
    "node_check_template": "pair",
}


@pytest.mark.parametrize(("name", "value"), BAD_SETTINGS.items())
def test_a_bad_setting_is_refused(name, value):
    with pytest.raises(ValidationError, match=name):
        Settings(**{name: value})


def test_the_new_settings_reach_the_command_through_the_lease():
    settings = Settings(**CHOSEN, node_check_template="a/b", default_on_hang="restart")
    assert Settings.from_published(settings.published()) == settings
