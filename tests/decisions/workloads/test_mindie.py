"""MindIE's jobs: their environment, their restarts and their scaling rule."""

import json

import pytest

from piton.api.resources import ASCEND_JOB, CONFIG_MAP
from tests.simulation.world import World
from tests.support.objects import FORCE, config_map, env_of, job


def labels(app="server", **more):
    return {"app": f"mindie-ms-{app}", "jobID": "chat"} | FORCE | more


def test_its_environment():
    env = env_of(World(1).submit(pods=1, labels=labels()).pods()["master-0"])
    assert list(env.items())[:2] == [("MINDX_TASK_ID", "chat"), ("APP_TYPE", "mindie-ms-server")]
    assert list(env)[2:] == ["MINDX_SERVER_IP", "MINDX_SERVER_DOMAIN"]


def test_a_training_job_may_have_labels_of_the_same_names():
    world = World(1).submit(pods=1, labels={"app": "bert", "jobID": "7"})
    assert "WORLD_SIZE" in env_of(world.pods()["master-0"])


@pytest.mark.parametrize(
    ("app", "action"),
    [("server", "RestartJob"), ("controller", "RestartPods"), ("coordinator", "RestartPods")],
)
def test_its_restart_scope_never_widens(app, action):
    world = World(1).submit(pods=1, chips=0, labels=labels(app))
    world.set_ready("n0", False)
    assert world.wait(800).remedies() == [("NodeUnhealthy", action)]


def rule(*steps):
    listed = [
        {
            "group_list": [
                {"group_name": name, "group_num": str(n), "server_num_per_group": "2"}
                for name, n in step.items()
            ]
        }
        for step in steps
    ]
    return config_map(
        "default", "rule", {"elastic_scaling.json": json.dumps({"elastic_scaling_list": listed})}
    )


def instance(name):
    scaled = {"mind-cluster/scaling-rule": "rule", "mind-cluster/group-name": name[0]}
    return job(name, 1, labels=labels(**scaled))


def started(world):
    return sorted(key.name for key in world.stored[ASCEND_JOB] if world.pods(key.name))


def test_the_rule_starts_the_smallest_working_service_first():
    world = World(8)
    world.put(CONFIG_MAP, rule({"p": 2, "d": 1}, {"p": 1, "d": 1}))
    for name in ("p0", "p1", "p2"):
        world.put(ASCEND_JOB, instance(name))
    assert started(world.settle()) == ["p0"]
    assert "0 of 1 of group d" in world.condition("Scheduled", "p1")["message"]
    assert started(world.submit(instance("d0"))) == ["d0", "p0", "p1"]
    assert started(world.submit(instance("d1"))) == ["d0", "p0", "p1"]
    assert "no room for more" in world.condition("Scheduled", "d1")["message"]


def test_a_group_that_the_next_step_lacks_waits():
    world = World(2)
    world.put(CONFIG_MAP, rule({"p": 1, "d": 1}, {"p": 1}))
    assert started(world.submit(instance("d0"))) == []
    assert started(world.submit(instance("p0"))) == ["d0", "p0"]


def test_a_missing_or_invalid_rule_is_named_until_it_is_fixed():
    world = World(1).submit(instance("p0"))
    assert "no such ConfigMap" in world.condition("Scheduled", "p0")["message"]
    world.put(CONFIG_MAP, rule({"p": 1}, {"p": 2}))
    assert "elastic_scaling_list[1]" in world.settle().condition("Scheduled", "p0")["message"]
    world.put(CONFIG_MAP, rule({"p": 1}))
    assert started(world.settle()) == ["p0"]
    assert (
        "has no group q. Use p."
        in world.submit(instance("q0")).condition("Scheduled", "q0")["message"]
    )
