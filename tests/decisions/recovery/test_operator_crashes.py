"""Killing the operator after any write of any kind of recovery changes nothing."""

from contextlib import suppress
from itertools import count

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP
from tests.simulation.storm import OperatorKilledError
from tests.simulation.world import World
from tests.support.objects import FORCE, reset_config


class KillableWorld(World):
    writes_left = None

    def send(self, action):
        accepted = super().send(action)
        if self.writes_left:
            self.writes_left -= 1
            if not self.writes_left:
                raise OperatorKilledError
        return accepted


def break_all_but_two(world):
    for node in ("n1", "n3", "n4"):
        world.break_chip(node, 0)


RETRIES = {"fault-retry-times": "3"}
RECOVERIES = {
    "hot switch": ({"subHealthyStrategy": "hotSwitch"}, lambda world: world.slow_chip("n1")),
    "graceExit": ({}, lambda world: world.slow_chip("n1")),
    "a crash": (RETRIES, lambda world: world.end_pod("train-worker-0", 1, life=1)),
    "one pod's crash": (
        RETRIES | {"pod-rescheduling": "on"},
        lambda world: world.end_pod("train-worker-0", 1),
    ),
    "an elastic job shrinks": ({"piton.sh/elastic": "true"}, break_all_but_two),
    "one pod": ({"pod-rescheduling": "on"}, lambda world: world.break_chip("n1", 0)),
}


def end_state(labels, mishap, writes):
    world = KillableWorld(5, fault_settle_seconds=0)
    world.put(CONFIG_MAP, reset_config())
    world.submit(pods=3, labels=FORCE | labels).writes_left = writes
    mishap(world)
    with suppress(OperatorKilledError):
        world.settle()
    killed, world.writes_left = world.writes_left == 0, None
    world.restart_operator()
    reset = world.settle().stored[CONFIG_MAP][Key("default", "reset-config-train")]["data"]
    pods_deleted = len(world.checker.left[world.job()["metadata"]["uid"]])
    devices = [server["device"] for server in world.table().get("server_list", ())]
    counts = world.gang()["budget"]["roles"]["worker"]
    assert counts["failed"] + counts["nodeFailed"] == 1
    return killed, (world.seats(), world.remedies(), devices, reset, pods_deleted)


@pytest.mark.parametrize(("labels", "mishap"), RECOVERIES.values(), ids=RECOVERIES)
def test_the_end_state_is_the_same(labels, mishap):
    _, undisturbed = end_state(labels, mishap, None)
    for writes in count(1):
        killed, state = end_state(labels, mishap, writes)
        assert state == undisturbed, f"after a kill at write {writes}"
        if not killed:
            break
    assert writes > 10


def explained_crash(labels, writes):
    world = KillableWorld(4)
    world.submit(pods=3, labels=FORCE | RETRIES | labels).writes_left = writes
    for mishap in (lambda: world.end_pod("train-worker-0", 1), lambda: world.break_chip("n2", 0)):
        mishap()
        try:
            world.settle()
        except OperatorKilledError:
            world.restart_operator()
            world.settle()
    killed, gang = world.writes_left == 0, world.gang()
    counts = gang["restarts"], gang["softwareRestarts"], gang["budget"]["roles"], gang["unsettled"]
    return killed, (world.seats(), world.remedies(), counts)


@pytest.mark.parametrize("labels", [{}, {"pod-rescheduling": "on"}], ids=["whole job", "one pod"])
def test_a_retry_is_given_back_once(labels):
    _, undisturbed = explained_crash(labels, None)
    assert undisturbed[2][:2] == (1, 0)
    for writes in count(1):
        killed, state = explained_crash(labels, writes)
        assert state == undisturbed, f"after a kill at write {writes}"
        if not killed:
            break
    assert writes > 20
