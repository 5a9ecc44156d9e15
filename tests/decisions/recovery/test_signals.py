"""What survivors are told in `reset-config-<job>`: once, in time, and where the plugin looks."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, POD_GROUP
from tests.simulation.world import World
from tests.support.objects import FORCE, reset_config

RESET = Key("default", "reset-config-train")
PODS = FORCE | {"pod-rescheduling": "on"}


def retry_time(world):
    written = world.settle().stored[CONFIG_MAP][RESET]["data"]["reset.json"]
    return json.loads(written).get("RetryTime", 0)


def driven():
    world = World(4)
    world.put(CONFIG_MAP, reset_config())
    world.relay()
    return world.submit(labels=PODS, annotations={"recover-strategy": "recover"})


def replace_worker(world):
    world.delete_pod(Key("default", "train-worker-0"))
    return world.settle()


def pause(world):
    (group,) = world.stored[POD_GROUP]
    world.patch(POD_GROUP, group, {"metadata": {"labels": {"process-recover-enable": "pause"}}})


def die(world):
    world.report("n3", free=[])
    world.wait(90)


def uninstall(world):
    world.remove(CONFIG_MAP, Key("mindx-dl", "cluster-info-device-0"))


@pytest.mark.parametrize("let_go", [pause, die, uninstall])
def test_a_replacement_that_clusterd_drove_is_never_announced_but_the_next_is(let_go):
    world = replace_worker(driven())
    assert world.stored[CONFIG_MAP][RESET]["data"] == reset_config()["data"]
    world.restart_operator()
    let_go(world)
    assert retry_time(world) == 0
    assert retry_time(replace_worker(world)) == 1


@pytest.mark.parametrize("let_go", [pause, die, uninstall])
def test_a_replacement_that_clusterd_leaves_unfinished_is_announced(let_go):
    world = driven()
    world.plugins_paused = True
    let_go(replace_worker(world))
    assert retry_time(world) == 0
    world.plugins_paused = False
    assert retry_time(world) == 1


def test_a_config_map_that_is_made_afterwards_is_told_no_old_news():
    world = replace_worker(World(2).submit(labels=PODS))
    world.wait(60).put(CONFIG_MAP, reset_config())
    assert retry_time(world) == 0
    assert retry_time(replace_worker(world)) == 1


@pytest.mark.parametrize("labels", [PODS, FORCE], ids=["a new attempt", "a graceful exit"])
def test_what_is_written_gets_the_label_that_the_device_plugin_selects(labels):
    world = World(3)
    world.put(CONFIG_MAP, reset_config())
    world.patch(CONFIG_MAP, RESET, {"metadata": {"labels": {"team": "a"}}})
    world.slow_to_stop.add("train-worker-0")
    world.submit(labels=labels).slow_chip("n1")
    labels = world.settle().stored[CONFIG_MAP][RESET]["metadata"]["labels"]
    assert labels == {"team": "a", "reset": "true"}
