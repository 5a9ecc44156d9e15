"""Time limits and Queues' rules neither stop the wrong job, nor give way to an edit."""

import pytest

from piton.api.base import Key
from piton.api.names import TIME_LIMIT
from piton.api.resources import GANG, POD, POD_GROUP, QUEUE
from piton.diagnostics.explain.explanation import explain_job
from tests.decisions.preemption.test_backfill import RETRIES, add, draining
from tests.simulation.diagnosing import about
from tests.simulation.external import Hosting, pod, pod_group, template
from tests.simulation.rush import latest_start_of
from tests.simulation.teams import Shared, queue
from tests.support.promises import is_live

IN_GROUP = {"scheduling.k8s.io/group-name": "group"}


def live(world):
    return sorted(key.name for key, each in world.stored[POD].items() if is_live(each))


def moved_to(name):
    return {"spec": {"runPolicy": {"schedulingPolicy": {"queue": name}}}}


def test_a_limit_that_means_never_stops_no_earmark_and_no_explanation():
    world = draining("99999999h")
    assert about(explain_job, world, "big").latest_start > world.now + 50 * 365 * 24 * 3600


@pytest.mark.parametrize("keeps_pods", [False, True])
def test_each_run_of_a_standing_pod_group_has_the_whole_limit(keeps_pods):
    world = Hosting(1).add_queue("x", default_time_limit="1h")
    world.put(POD_GROUP, pod_group("group", {"minMember": 1, "queue": "x"}))
    for name in ("first", "second", "third", "fourth"):
        world.put(POD, pod(name, template(annotations=IN_GROUP)))
        assert live(world.wait(5).skip(1500).wait(5)) == [name]
        assert world.only(GANG)["status"]["held"]["limit"] == 3600
        world.end_pod(name)
        if world.wait(5) and not keeps_pods:
            world.remove(POD, Key("default", name))
        world.wait(120, 5).skip(80000)


def test_a_pod_without_chips_gets_no_limit_from_its_queue():
    world = Hosting(1).add_queue("default", default_time_limit="1h")
    world.put(POD, pod("board", template(0)))
    assert live(world.wait(5).skip(3700).wait(5)) == ["board"]


@pytest.mark.parametrize(("limit", "ends_in"), [(None, "y"), ("6m", "y"), ("5m", "x")])
def test_a_running_job_moves_only_to_a_queue_that_allows_its_limit(limit, ends_in):
    world = Shared(1, preemption=False).add_queue("x", max_time_limit="5m")
    world.add("train", "y", annotations={TIME_LIMIT: limit} if limit else {})
    assert world.edit(moved_to("x")).gang()["queue"] == ends_in


def test_a_running_job_does_not_move_to_a_closed_queue():
    world = Shared(1, preemption=False).add("train", "x")
    world.put(QUEUE, queue("y") | {"status": {"state": "Closed"}})
    assert world.edit(moved_to("y")).gang()["queue"] == "x"


def test_a_deployment_whose_queue_bars_it_goes_on_in_its_namespaces_queue():
    world = Hosting(3).deploy().default_to("x").add_queue("default", namespaces="other").wait(5)
    for name in live(world):
        world.delete_pod(Key("default", name))
        world.wait(60)
    assert (len(live(world)), world.only(GANG)["status"]["queue"]) == (2, "x")


def test_a_backfilled_job_gains_nothing_by_raising_its_grace_period():
    world = add(draining(), "small", "48m", labels=RETRIES)
    promised = latest_start_of(world, "big").at
    slow = {"template": {"spec": {"terminationGracePeriodSeconds": 900}}}
    world.edit({"spec": {"replicaSpecs": {"Master": slow}}}, "small")
    world.end_pod("small-master-0", 1)
    world.wait(30).slow_to_stop.add("small-master-0")
    while world.now < promised - 30:
        world.skip(30)
    assert world.state("big") == "Running"
