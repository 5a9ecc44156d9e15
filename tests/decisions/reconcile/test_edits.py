"""Edits of a job: those that wait for a restart, the restart, and the correction of a bad job."""

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, POD, POD_GROUP
from piton.workloads.ascendjob.edits import restart_request
from tests.simulation.world import World
from tests.support import objects
from tests.support.objects import FORCE


def new_image(world, role="Worker"):
    template = world.job()["spec"]["replicaSpecs"][role]["template"]
    containers = [each | {"image": "new"} for each in template["spec"]["containers"]]
    return {"spec": {"replicaSpecs": {role: {"template": {"spec": {"containers": containers}}}}}}


def ask_for_restart(world, attempt=0):
    (group,) = (key for key in world.stored[POD_GROUP] if key.name.startswith("train"))
    marks = {"piton.sh/restart": restart_request(group, attempt)}
    return world.edit({"metadata": {"annotations": marks}})


def images(world):
    return [pod["spec"]["containers"][0]["image"] for pod in world.pods().values()]


class TestAnEditThatWaits:
    @pytest.mark.parametrize("made_by_the_last_release", [False, True])
    def test_says_so_until_the_restart(self, made_by_the_last_release):
        world = World(2).submit()
        for name in ("train-master-0", "train-worker-0") if made_by_the_last_release else ():
            world.annotate(name, **{"piton.sh/template-hash": None})
        assert not world.condition("UpToDate")
        before = world.uids()
        message = world.edit(new_image(world)).condition("UpToDate")["message"]
        assert "piton restart default/train" in message
        assert ("Master" in message) == made_by_the_last_release
        assert (world.uids(), world.job()["status"]["reason"]) == (before, "EditWaits")
        assert not ask_for_restart(world).wait(5).condition("UpToDate")
        assert images(world)[1] == "new"

    def test_is_forgotten_once_undone(self):
        world = World(2).submit()
        world.edit(new_image(world)).edit({"spec": objects.job()["spec"]})
        assert not world.condition("UpToDate")

    @pytest.mark.parametrize(
        "patch",
        [
            {"metadata": {"labels": FORCE | {"subHealthyStrategy": "ignore", "team": "a"}}},
            {"spec": {"runPolicy": {"backoffLimit": 3, "schedulingPolicy": {"queue": "default"}}}},
            {"spec": {"replicaSpecs": {"Worker": {"replicas": 2}}}},
        ],
    )
    def test_is_not_one_that_applies_at_once(self, patch):
        world = World(3).submit().edit(patch).wait(5)
        assert (world.state(), world.condition("UpToDate")) == ("Running", {})
        assert ("Warning", "EditWaits") not in world.events()


class TestARequestedRestart:
    def test_is_graceful_and_free_and_keeps_the_chips(self):
        labels = FORCE | {"fault-retry-times": "1"}
        world = World(3).submit(labels=labels, run_policy={"backoffLimit": 1})
        world.submit("waits")
        seats = world.seats()
        for attempt in range(3):
            ask_for_restart(world, attempt).wait(5)
        gang = world.gang()
        assert (gang["attempt"], gang["restarts"], gang["softwareRestarts"]) == (3, 0, 0)
        assert (world.seats(), world.job()["status"]["restarts"]) == (seats, 3)
        assert {grace for _, grace in world.graces()} == {30}
        assert all(each["checkpoint"] for each in gang["incidents"])

    def test_happens_once(self):
        world = ask_for_restart(World(2).submit()).wait(5)
        world.restart_operator()
        assert world.wait(60).gang()["attempt"] == 1

    def test_is_not_copied_with_the_manifest(self):
        world = ask_for_restart(World(4).submit())
        world.submit("copy", annotations=world.job()["metadata"]["annotations"])
        assert world.wait(5).gang("copy")["attempt"] == 0


class TestAnInvalidJob:
    def test_starts_once_every_mistake_is_corrected(self):
        world = World(2).submit(labels={"framework": "torch"}, success_policy="All")
        first = world.job()["status"]["reason"]
        world.edit({"spec": {"successPolicy": "AllWorkers"}})
        assert (first, world.state()) == ("InvalidSuccessPolicy", "Failed")
        assert "InvalidFramework" in world.condition("Failed")["message"]
        assert world.edit({"metadata": {"labels": {"framework": "pytorch"}}}).state() == "Running"
        assert not world.condition("Failed")
        assert "completionTime" not in world.job()["status"]

    def test_does_not_start_because_the_operator_changed(self):
        world = World(2).submit(labels={"framework": "torch"})
        refused = world.job()["status"]
        assert world.edit({"metadata": {"finalizers": []}}).job()["status"] == refused
        # As MindCluster or the last release leaves a job that this one would accept.
        failed = {"conditions": [refused["conditions"][-1]]}
        world.put(ASCEND_JOB, objects.job("old") | {"status": failed})
        assert world.settle().state("old") == "Failed"

    def test_is_the_only_kind_that_starts_again(self):
        world = World(2).submit()
        world.end_pod("train-worker-0", 1)
        assert world.wait(30).edit(new_image(world)).state() == "Failed"
        assert world.stored[POD][Key("default", "train-worker-0")]["status"]["phase"] == "Failed"
