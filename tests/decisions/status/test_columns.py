"""What `kubectl get acjob` shows, and where `Scheduled` says that a job is."""

import pytest

from piton.api.resources import ASCEND_JOB, CONFIG_MAP
from tests.simulation.world import World
from tests.support import objects
from tests.support.objects import FORCE

COLUMNS = ("reason", "queue", "chips", "restarts")


def row(world, name="train"):
    return world.state(name), *(world.job(name)["status"].get(each) for each in COLUMNS)


def test_a_jobs_row_through_its_life():
    world = World(3).submit(labels=FORCE).submit("waits")
    assert row(world) == ("Running", "JobRunning", "default", 16, 0)
    assert row(world, "waits") == ("Created", "NotEnoughChips", "default", 16, 0)
    world.break_chip("n0", 0)
    assert row(world.wait(5)) == ("Running", "JobRunning", "default", 16, 1)
    world.end_pod("train-worker-0", 1)
    assert row(world.wait(30)) == ("Failed", "JobFailed", "default", 16, 1)


def test_a_job_that_is_left_on_a_fault_says_so():
    world = World(2).submit()
    world.break_chip("n0", 0)
    assert row(world.wait(5))[:2] == ("Running", "CardUnhealthy")


def test_a_crd_that_drops_the_columns_causes_no_writes():
    class Pruning(World):
        def put(self, resource, raw):
            for each in COLUMNS if resource == ASCEND_JOB else ():
                raw.get("status", {}).pop(each, None)
            super().put(resource, raw)

    world = Pruning(2).submit()
    written = len(world.writes)
    world.review_all()
    assert (world.wait(60).state(), len(world.writes)) == ("Running", written)


def test_scheduled_names_the_super_pods():
    world = World()
    for number in (10, 2):
        world.add_node(f"n{number}", super_pod=number)
    assert world.submit().condition("Scheduled")["message"].endswith(", in super pods 2, 10.")


@pytest.mark.parametrize(("switches", "words"), [([[1, 2]], "switch "), ([[1], [2]], "switches ")])
def test_scheduled_names_the_switches(switches, words):
    world = World(2)
    world.put(CONFIG_MAP, objects.switch_map(switches, 2))
    assert f", under {words}" in world.submit().condition("Scheduled")["message"]


def test_an_invalid_edit_of_a_running_job_shows():
    world = World(2).submit().edit({"metadata": {"labels": {"framework": "jax"}}})
    assert row(world)[:2] == ("Running", "InvalidFramework")
