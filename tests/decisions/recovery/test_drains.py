"""A stop on healthy hardware leaves time for a checkpoint, whatever `fault-scheduling` says."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, NODE, POD, POD_GROUP
from tests.simulation.external import (
    VOLCANO_JOB,
    Hosting,
    reference,
    volcano_group,
    volcano_pod,
)
from tests.support.objects import FORCE, GRACE, reset_config

OWN = 120
PODS = FORCE | {"pod-rescheduling": "on"}
NAMES = ("master-0", "worker-0", "worker-1")


def training(labels=FORCE, nodes=4, **settings):
    world = Hosting(nodes, **settings)
    world.put(CONFIG_MAP, reset_config())
    world.slow_to_stop |= {f"train-{name}" for name in NAMES}
    return world.add("train", "x", 3, labels=labels, terminationGracePeriodSeconds=OWN)


def drain(world, name="train-worker-0", grace=None):
    key = Key("default", name)
    node = world.stored[POD][key]["spec"]["nodeName"]
    world.patch(NODE, Key("", node), {"spec": {"unschedulable": True}})
    world.patch(POD, key, world.with_condition(key, "DisruptionTarget", "EvictionByEvictionAPI"))
    world.delete_pod(key, grace)
    return world.settle()


def given(world):
    """The seconds that each pod that is being deleted has."""
    metas = {key.name.removeprefix("train-"): p["metadata"] for key, p in world.stored[POD].items()}
    graces = {name: meta.get("deletionGracePeriodSeconds") for name, meta in metas.items()}
    return {name: grace for name, grace in graces.items() if grace is not None}


def is_told_to_save(world):
    written = world.stored[CONFIG_MAP][Key("default", "reset-config-train")]["data"]["reset.json"]
    return json.loads(written).get("GracefulExit") == 1


STOPS = {
    "drain": drain,
    "delete": lambda world: world.delete_pod(Key("default", "train-worker-0")),
    "node pressure": lambda world: world.evict_pod("train-worker-0"),
    "preemption": lambda world: world.add_queue("y", priority=1).add("urgent", "y", 4),
    "suspension": lambda world: world.edit({"spec": {"runPolicy": {"suspend": True}}}),
}


@pytest.mark.parametrize("labels", [FORCE, GRACE, {"fault-scheduling": "external-force"}, {}])
@pytest.mark.parametrize("stop", STOPS.values(), ids=STOPS)
def test_every_pod_gets_its_own_grace_period_and_the_signal(stop, labels):
    world = training(labels, preemption=True, init_stability=0)
    stop(world)
    world.wait(5).restart_operator()
    assert {"master-0", "worker-1"} <= given(world.settle()).keys()
    assert (set(given(world).values()), is_told_to_save(world)) == ({OWN}, True)
    assert not is_told_to_save(world.wait(OWN))
    assert world.gang()["restarts"] == 0


def test_a_longer_time_that_the_drain_gave_is_not_cut():
    assert given(drain(training(), grace=600)) == {**dict.fromkeys(NAMES, OWN), "worker-0": 600}


def test_a_peer_that_crashes_as_the_drained_pod_leaves_shortens_nothing():
    world = training()
    world.end_pod("train-worker-1", 1)
    assert given(drain(world)) == {"master-0": OWN, "worker-0": OWN}


@pytest.mark.parametrize("is_first", [True, False], ids=["before", "meanwhile"])
def test_a_real_fault_still_forces(is_first):
    world = training()
    world.break_chip("n2", 0) if is_first else drain(world).break_chip("n2", 0)
    drain(world)
    assert given(world) == dict.fromkeys(NAMES, 1)


def test_a_delete_that_clusterd_asks_for_is_part_of_a_fault():
    world = training().annotate("train-worker-0", needOperatorOpe="delete")
    assert (given(world), is_told_to_save(world)) == (dict.fromkeys(NAMES, 1), False)


def test_survivors_are_not_told_to_exit_while_one_pod_is_replaced():
    world = drain(training(PODS))
    assert (given(world), is_told_to_save(world)) == ({"worker-0": OWN}, False)
    assert (world.wait(OWN).state(), world.gang()["attempt"]) == ("Running", 0)


@pytest.mark.parametrize("exit_code", [0, 1])
def test_a_survivor_that_ends_does_not_cut_the_others_short(exit_code):
    world = drain(training(PODS))
    world.end_pod("train-master-0", exit_code)
    assert given(world.settle()) == {"worker-0": OWN, "worker-1": OWN}


def test_survivors_get_their_time_when_the_replacement_finds_no_room():
    world = drain(training(PODS, nodes=3)).wait(OWN + 15)
    assert (given(world), is_told_to_save(world)) == ({"master-0": OWN, "worker-1": OWN}, True)


def test_another_controllers_pods_get_their_time_too():
    world = Hosting(3)
    stored = world.put(VOLCANO_JOB, {"metadata": {"name": "train", "namespace": "default"}})
    owner = reference(VOLCANO_JOB, stored)
    world.put(POD_GROUP, volcano_group(owner, {"worker": 2}, FORCE))
    world.put(CONFIG_MAP, reset_config())
    for index in range(2):
        world.put(POD, volcano_pod(owner, "worker", index, terminationGracePeriodSeconds=OWN))
        world.slow_to_stop.add(f"train-worker-{index}")
    drain(world.wait(3))
    assert (given(world), is_told_to_save(world)) == ({"worker-0": OWN, "worker-1": OWN}, True)
