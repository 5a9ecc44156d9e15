"""The setting defaultFaultScheduling."""

import pytest

from piton.api.resources import POD_GROUP
from tests.simulation.world import World

ON_TEMPLATE = {"meta": {"labels": {"fault-scheduling": "grace"}}}
CASES = {
    "unset": ("", {}, None, []),
    "force": ("force", {}, "force", [1, 1]),
    "grace": ("grace", {}, "grace", [30, 30]),
    "the job opts out": ("force", {"labels": {"fault-scheduling": "off"}}, "off", []),
    "its template wins": ("force", ON_TEMPLATE, "grace", [30, 30]),
}


@pytest.mark.parametrize(("default", "written", "label", "graces"), CASES.values(), ids=CASES)
def test_it_moves_the_job_and_reaches_clusterd(default, written, label, graces):
    world = World(3, default_fault_scheduling=default).submit(**written)
    (group,) = world.stored[POD_GROUP].values()
    assert group["metadata"]["labels"].get("fault-scheduling") == label
    world.break_chip("n0", 0)
    assert [grace for _, grace in world.wait(5).graces()] == graces
    assert not world.condition("SpecAccepted")


@pytest.mark.parametrize(("before", "after"), [("", "force"), ("force", "")])
def test_changing_it_reaches_running_jobs_and_restarts_none(before, after):
    world = World(3, default_fault_scheduling=before).submit()
    uids = world.uids()
    world.settings = world.settings.model_copy(update={"default_fault_scheduling": after})
    world.restart_operator()
    assert (world.wait(5).uids(), world.condition("UpToDate")) == (uids, {})
    world.break_chip("n0", 0)
    assert world.wait(5).gang()["attempt"] == bool(after)
