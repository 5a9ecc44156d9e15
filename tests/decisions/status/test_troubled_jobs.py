"""Which jobs the metrics name, so that their teams are alerted."""

import pytest

from piton.status.troubled_jobs import MOST_IN_A_NAMESPACE, RECENT_SECONDS, find
from tests.simulation.admitting import Admitting
from tests.simulation.external import Hosting
from tests.simulation.world import World
from tests.support.objects import FORCE


def troubles(world):
    found = find(world.settle().cache, world.now)
    return [(kind, *job, amount) for kind, jobs in found.items() for job, amount in jobs.items()]


def in_queue(name):
    return {"schedulingPolicy": {"queue": name}}


def test_running_waiting_suspended_and_succeeded_jobs_are_not_named():
    world = World(2).submit("done")
    for pod in world.pods("done"):
        world.end_pod(f"done-{pod}")
    world.submit("runs").submit("waits").submit("rests", run_policy={"suspend": True})
    assert troubles(world.wait(30)) == []


def test_a_failure_is_named_for_an_hour_whoever_leads():
    world = World(2).submit()
    world.end_pod("train-worker-0", 1)
    world.wait(30).restart_operator()
    assert troubles(world) == [("failed", "default", "train", "default", "JobFailed", 1)]
    assert not any(find(world.cache, world.now + RECENT_SECONDS).values())


def test_an_invalid_job_is_named_though_it_has_no_gang():
    world = World(2).submit(success_policy="some")
    assert troubles(world) == [("failed", "default", "train", "default", "JobValidFailed", 1)]


@pytest.mark.parametrize(
    ("options", "queue", "reason"),
    [
        ({"pods": 3}, "default", "NotEnoughChips"),
        ({"run_policy": in_queue("typo")}, "", "QueueNotFound"),
        ({"nodeSelector": {"zone": "none"}}, "default", "NoMatchingNode"),
    ],
)
def test_a_job_that_no_other_jobs_end_would_start_is_blocked(options, queue, reason):
    world = World(2).submit(**options)
    assert troubles(world) == [("blocked", "default", "train", queue, reason, 1)]


def test_a_refused_pod_and_one_that_cannot_start_block_their_job():
    world = Admitting(4)
    world.refused.add("refused-worker-0")
    world.submit("refused").submit("stalls").stall_pod("stalls-worker-0")
    assert {(each[0], each[2], each[4]) for each in troubles(world.wait(90))} == {
        ("blocked", "refused", "PodCreateFailed"),
        ("blocked", "stalls", "PodNotRunning"),
    }


def test_another_controllers_workload_is_named_as_people_know_it():
    world = Hosting(1).deploy(annotations={"scheduling.volcano.sh/queue-name": "typo"})
    assert troubles(world) == [("blocked", "default", "serve", "", "QueueNotFound", 1)]


def test_faults_count_for_an_hour_and_an_eviction_does_not():
    world = World(4).submit(labels=FORCE)
    for node in ("n0", "n1"):
        world.break_chip(node, 0)
        world.wait(60)
    world.evict_pod("train-worker-0")
    assert troubles(world.wait(60)) == [
        ("recent_restarts", "default", "train", "default", "CardUnhealthy", 2)
    ]
    assert world.gang()["attempt"] == 3
    assert not any(find(world.cache, world.now + RECENT_SECONDS).values())


def test_a_failed_sweep_names_its_latest_jobs_and_hides_no_other_namespaces():
    world = World(1).submit("theirs", namespace="other", success_policy="some")
    for number in range(MOST_IN_A_NAMESPACE + 1):
        world.wait(1).submit(f"try-{number}", success_policy="some")
    latest = {f"try-{number + 1}" for number in range(MOST_IN_A_NAMESPACE)}
    assert {each[2] for each in troubles(world)} == latest | {"theirs"}
