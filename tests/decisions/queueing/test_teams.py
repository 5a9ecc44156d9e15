"""A namespace's default queue, and Queues that admit only some namespaces."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import POD, POD_GROUP
from tests.decisions.queueing.test_guarantees import FORCE
from tests.simulation.external import Hosting, pod, pod_group, template
from tests.simulation.teams import Shared, nested

GROUP = Key("default", "group")


def naming(queue):
    return {"spec": {"runPolicy": {"schedulingPolicy": {"queue": queue}}}}


def queue_of(world, name="train"):
    """Every place that shows it must agree."""
    job = world.job(name)
    group = world.stored[POD_GROUP][Key("default", f"{name}-{job['metadata']['uid']}")]
    shown = job["status"]["queue"], world.gang(name)["queue"], group["spec"]["queue"] or "default"
    [queue] = set(shown)
    return queue


def with_group(world, queue):
    world.put(POD_GROUP, pod_group(GROUP.name, {"minMember": 1, "queue": queue}))
    world.put(POD, pod("solo", template(annotations={"scheduling.k8s.io/group-name": GROUP.name})))
    return world.settle()


@pytest.mark.parametrize(("named", "want"), [("", "x"), ("default", "x"), ("y", "y")])
def test_where_a_job_goes(named, want):
    world = Shared(1).default_to("x").add("train", named)
    assert (queue_of(world), world.allocated(want)) == (want, [8])


def test_other_workloads_go_there_too():
    world = Hosting(3).default_to("x").deploy()
    assert with_group(world.wait(5), "").allocated("x") == [24]
    assert world.default_to("y").wait(5).allocated("x", "y") == [24, 0]


@pytest.mark.parametrize(("before", "after"), [("x", "y"), ("x", None), (None, "y"), ("x", "gone")])
def test_a_started_job_stays_when_its_namespace_changes(before, after):
    world = Shared(3).default_to(before).add("train", "", 2, labels=FORCE)
    uids = world.uids()
    world.default_to(after).restart_operator()
    assert world.wait(5).uids() == uids
    assert not world.condition("SpecAccepted")
    world.break_chip("n0", 0)
    assert (world.wait(60, 5).state(), queue_of(world)) == ("Running", before or "default")


def test_a_waiting_job_follows_its_namespace_and_keeps_its_pods():
    world = Shared(1).add_queue("x", nested(cap=8)).default_to("x").add("one", "").add("train", "")
    uids = world.uids()
    assert (queue_of(world.default_to("y")), world.uids()) == ("y", uids)


def test_a_missing_default_names_the_annotation():
    why = Shared(1).default_to("gone").add("train", "").why("train")
    assert why.startswith("QueueNotFound")
    assert "namespace's annotation" in why


@pytest.mark.parametrize("closed", ["x", "lab"])
def test_a_job_waits_until_its_namespace_is_listed(closed):
    world = Shared(1).add_queue("lab").add_queue("x", nested("lab"))
    spec = nested("lab" if closed == "x" else "")
    why = world.add_queue(closed, spec, namespaces="a, b").add("train", "x").why("train")
    assert why.startswith(f"QueueNotAllowed: Queue {closed}")
    assert "can name default, y." in why
    assert not world.pods()
    assert world.add_queue(closed, spec, namespaces="a, default ").settle().running() == ["train"]


def test_taking_a_namespace_off_the_list_kills_nothing():
    world = Shared(4).add("train", "x", 2, labels=FORCE).add_queue("x", namespaces="other")
    world.add("late", "x").break_chip("n0", 0)
    assert world.wait(60, 5).running() == ["train"]


def test_no_edit_moves_a_running_job_where_it_is_not_admitted():
    world = Shared(2).add_queue("y", namespaces="other").add("train", "x")
    assert queue_of(world.edit(naming("y"))) == "x"
    assert "does not admit namespace default" in world.condition("SpecAccepted")["message"]
    [key] = world.stored[POD_GROUP]
    world.edit(naming("x")).patch(POD_GROUP, key, {"spec": {"queue": "y"}})
    assert world.cache.groups.get(key).queue == "x"
    assert queue_of(world.settle()) == "x"
    assert queue_of(world.edit(naming("y")).add_queue("y").settle()) == "y"


SHAKES = {
    "a suspension": [{"spec": {"runPolicy": {"suspend": each}}} for each in (True, False)],
    "a resize": [{"spec": {"replicaSpecs": {"Worker": {"replicas": 2}}}}],
    "a restart": [{"metadata": {"annotations": {"piton.sh/restart": "train-{uid}/0"}}}],
}


@pytest.mark.parametrize("edits", SHAKES.values(), ids=SHAKES)
def test_no_edit_passes_a_waiting_job_off_as_one_that_recovers(edits):
    world = Shared(3).add_queue("y", namespaces="other").add("first", "x", 3).add("train", "x", 2)
    uid = world.edit(naming("y")).job()["metadata"]["uid"]
    for edit in edits:
        world.edit(json.loads(json.dumps(edit).replace("{uid}", uid))).wait(5)
    assert world.finish("first").wait(30, 5).why("train").startswith("QueueNotAllowed")


def test_a_running_pod_group_stays_when_it_is_edited_or_made_again():
    world = with_group(Hosting(1).add_queue("y", namespaces="other"), "x")
    world.patch(POD_GROUP, GROUP, {"spec": {"queue": "y"}})
    world.restart_operator()
    assert world.settle().allocated("x", "y") == [8, 0]
    assert "stays in Queue x" in world.cache.gangs.get(GROUP).status.warnings[0].message
    world.remove(POD_GROUP, GROUP)
    world.collect_garbage()
    world.put(POD_GROUP, pod_group(GROUP.name, {"minMember": 1, "queue": "y"}))
    assert world.wait(5).allocated("x", "y") == [8, 0]


def test_leftovers_stay_where_their_job_ran():
    world = Shared(2).add_queue("y", namespaces="other").default_to("x")
    world.add("old", "", 2).end_pod("old-worker-0", 1)
    assert world.wait(15).state("old") == "Failed"
    assert world.default_to(None).allocated("x") == [8]
    assert world.edit(naming("y"), "old").allocated("x", "y") == [8, 0]
