"""The cache keeps little of what tenants store, and no gang acts on a ConfigMap that it lacks."""

import copy

import pytest

from piton.api import names
from piton.api.base import Key, key_of
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, POD, REPLICA_SET
from piton.cluster.actions import Delete, Read
from piton.cluster.cache.changes import MINDCLUSTER_RECORDS
from piton.cluster.cache.slimming import slim
from piton.kube.sources import SYSTEM_NAMESPACES
from piton.reconcile.cycle import plan_once
from piton.reconcile.wakeups import every_gang
from tests.simulation.world import World
from tests.support.objects import FORCE, config_map, job


def version_of(name, version, uid="uid"):
    raw = config_map("default", name, {})
    raw["metadata"] |= {"uid": uid, "resourceVersion": str(10**6 + version)}
    return raw


def hear_of(world, raw):
    world.cache_writer.take_changes()
    world.cache_writer.hear_of(raw, world.now)
    return world.cache_writer.take_changes().gangs


def actions(world):
    (plan,) = plan_once(world.cache, every_gang(world.cache), world.now).values()
    return plan.actions


@pytest.mark.parametrize("name", ["rings-config-train", "reset-config-train", "steps"])
def test_a_gang_first_reads_a_config_map_that_it_has_never_seen(name):
    labels = {names.SCALING_RULE: "steps", names.SCALING_GROUP: "p", names.JOB_ID: "chat"}
    world = World(2).submit(pods=1, labels=labels | {"app": "mindie-ms-server"})
    assert hear_of(world, version_of(name, 1)) == every_gang(world.cache)
    assert actions(world) == [Read(CONFIG_MAP, Key("default", name))]


@pytest.mark.parametrize("name", ["rings-config-other", "reset-config-other", "steps"])
def test_no_gang_reads_what_it_does_not_use(name):
    world = World(2).submit()
    assert (hear_of(world, version_of(name, 1)), actions(world)) == (set(), [])


def test_a_config_map_that_keeps_changing_holds_up_no_recovery():
    world = World(3).submit(labels=FORCE)
    table = world.cache.table_of(Key("default", "train")).meta
    hear_of(world, version_of(table.name, 1, table.uid))
    world.break_chip("n0", 0)
    assert {Read, Delete} <= set(map(type, actions(world)))


ORDERS = {
    "our write's reply, then its event": ([("read", 1), ("heard", 1)], False),
    "its event, then the reply": ([("heard", 1), ("read", 1)], False),
    "a reply that another's write overtook": ([("heard", 2), ("read", 1)], True),
    "a list older than the watch": ([("heard", 2), ("heard", 1), ("read", 1)], True),
    "a list older than the delete": ([("heard", 1), ("deleted", 2), ("heard", 1)], False),
}


@pytest.mark.parametrize(("steps", "is_unread"), ORDERS.values(), ids=ORDERS)
def test_lists_watches_and_replies_may_come_in_any_order(steps, is_unread):
    world = World(0)
    for step, version in steps:
        raw = version_of("rings-config-train", version)
        if step == "heard":
            hear_of(world, raw)
        else:
            world.deliver(CONFIG_MAP, raw, deleted=step == "deleted")
    assert (key_of(raw) in world.cache.unread) == is_unread


def test_mindclusters_records_are_watched_whole():
    assert {key.namespace for key in MINDCLUSTER_RECORDS} <= set(SYSTEM_NAMESPACES)


@pytest.mark.parametrize("kind", [POD, REPLICA_SET, CONFIG_MAP], ids=lambda kind: kind.kind)
def test_long_annotations_are_not_kept(kind):
    read = {names.RANK_INDEX: "1", names.DEVICE_CONFIGURATION: "x" * 100_000}
    slim(kind, raw := {"metadata": {"annotations": {"bulk": "x" * 100_000, **read}}})
    assert raw["metadata"]["annotations"] == read


def test_a_job_is_kept_whole_only_until_it_ends():
    raw = job(annotations={"bulk": "x" * 20_000}, run_policy={"ttlSecondsAfterFinished": 5})
    raw["status"] = {"conditions": [{"type": "Failed", "status": "False"}]}
    slim(ASCEND_JOB, live := copy.deepcopy(raw))
    assert live == raw
    raw["status"]["conditions"][0]["status"] = "True"
    slim(ASCEND_JOB, raw)
    assert (raw["spec"], raw["metadata"]["annotations"]) == (
        {"runPolicy": live["spec"]["runPolicy"]},
        {},
    )
