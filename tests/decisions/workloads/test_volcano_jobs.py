"""A Volcano Job's controller may restart it too. One fault is still one restart."""

import pytest

from piton.api.base import Key
from piton.api.resources import GANG
from tests.simulation.volcano import WithVolcanoJob
from tests.support.objects import FORCE, GRACE

RESTART_JOB = {"restarts_on": ["PodEvicted"]}
BY_POD = FORCE | {"pod-rescheduling": "on"}


def running(replicas, labels, **controller):
    world = WithVolcanoJob(replicas + 1, replicas, labels, **controller).wait(1)
    assert len(world.serving("vc")) == replicas, "a first start waits for nothing"
    world.ever_bound.clear()
    world.first = {raw["metadata"]["uid"] for raw in world.named("vc")}
    return world


def started_since(world):
    return sorted(name for uid, name in world.ever_bound.items() if uid not in world.first)


@pytest.mark.parametrize("labels", [FORCE, GRACE, BY_POD], ids=["force", "grace", "by pod"])
@pytest.mark.parametrize(("replicas", "pace"), [(1, 0), (2, 0), (2, 1), (8, 1)])
def test_one_fault_is_one_restart(labels, replicas, pace):
    world = running(replicas, labels, **RESTART_JOB)
    world.seconds_per_write = pace
    world.break_chip("n0", 0)
    world.wait(10 + 3 * replicas * pace)
    everyone = [f"vc-w-{index}" for index in range(replicas)]
    assert started_since(world) == sorted(world.serving("vc")) == everyone
    assert [cause for cause, _ in world.incidents()] == ["CardUnhealthy"]
    assert world.job_version == 1
    assert world.only(GANG)["status"]["attempt"] <= 1
    assert len(world.table("vc")["server_list"]) == replicas


@pytest.mark.parametrize("labels", [FORCE, {}], ids=["force", "no recovery"])
def test_one_deleted_pod_is_one_restart(labels):
    world = running(2, labels, **RESTART_JOB)
    world.delete_pod(Key("default", "vc-w-0"))
    assert started_since(world.wait(10)) == sorted(world.serving("vc")) == ["vc-w-0", "vc-w-1"]


@pytest.mark.parametrize(("labels", "started"), [(FORCE, 2), (BY_POD, 1)])
def test_without_the_policy_the_first_replacements_run(labels, started):
    world = running(2, labels)
    world.break_chip("n0", 0)
    assert (len(started_since(world.wait(3))), len(world.serving("vc"))) == (started, 2)
    assert world.job_version == 0
