"""Each shortcut that is taken for speed gives what the long way gives."""

import copy
from random import Random

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, GANG
from piton.cluster.cache.changes import Changes
from piton.cluster.objects.pod import Pod
from piton.placement import initial_seats, search, tentative
from piton.reconcile.cycle import plan_once
from piton.reconcile.job import reconcile_job
from tests.simulation import external
from tests.simulation.world import World
from tests.support.objects import FORCE, apart_from, job, pod_term


def after_a_burst(seed):
    """Where each job runs, or why it waits, when all are decided in one cycle."""
    random, world = Random(seed), World()
    for number in range(30):
        kind = random.choice(["module-910b-8", "module"])
        world.add_node(f"n{number}", kind, labels={"zone": f"z{number % 10}"})
        if (luck := random.random()) < 0.15:
            world.break_chip(f"n{number}", random.randrange(8))
        elif luck < 0.6:
            shuns = {"affinity": apart_from(pod_term({"shy": "yes"}, "zone"))} if luck < 0.2 else {}
            chips = range(random.choice([1, 4, 8, 8]))
            world.add_foreign_pod(f"other-{number}", f"n{number}", chips, **shuns)
    names = [f"job-{number}" for number in range(30)]
    for name in names:
        pods, chips = random.choice([(1, 1), (1, 4), (1, 8), (2, 8)])
        options = random.choice(
            [
                {},
                {"meta": {"labels": {"shy": "yes"}}},
                {"affinity": apart_from(pod_term({"job-name": name}))},
                {"nodeSelector": {"accelerator-type": "module"}},
            ]
        )
        world.put(ASCEND_JOB, job(name, pods, chips, **options))
    world.wait(30)
    return {name: world.seats(name) or world.gang(name)["message"] for name in names}


@pytest.mark.parametrize("seed", range(4))
def test_a_burst_is_placed_and_explained_as_if_each_gang_had_asked_every_node(seed, monkeypatch):
    quickly = after_a_burst(seed)
    monkeypatch.setattr(search, "is_ordinary", lambda *_: False)
    monkeypatch.setattr(initial_seats, "_common_question", lambda *_: None)
    monkeypatch.setattr(tentative, "nodes_near", lambda *_: None)
    assert quickly == after_a_burst(seed)
    assert {type(each) for each in quickly.values()} == {dict, str}


def test_like_pods_share_their_requirements_and_unlike_ones_do_not():
    spread = [{"topologyKey": "zone", "labelSelector": {}, "matchLabelKeys": ["shard"]}]

    def requirements(name, shard="a", chips=8, namespace="default"):
        labels = {"shard": shard, "own": name}
        template = external.template(chips, labels, topologySpreadConstraints=spread, nodeName=name)
        raw = external.pod(name, copy.deepcopy(template), namespace=namespace)
        return Pod.parse(raw, 0).requirements

    assert requirements("one") is requirements("two")
    unlike = [
        requirements("one"),
        requirements("one", "b"),
        requirements("one", chips=4),
        requirements("one", namespace="x"),
    ]
    assert len(set(unlike)) == len(unlike)


def test_a_report_that_changes_nothing_wakes_nobody():
    world = World(2).submit().submit("waits").wait(130)
    world.report("n0")
    changes = world.cache_writer.take_changes()
    assert changes == Changes()
    world.cache_writer.tick(world.now + 60)
    assert not world.cache_writer.take_changes().epoch


def test_a_report_that_goes_stale_is_noticed_with_no_event():
    world = World(1).submit().submit("waits", pods=1).submit("also", pods=1)
    assert "without fresh health data" in world.wait(1000).gang("also")["message"]


def test_replacing_one_pod_takes_as_many_writes_in_a_large_job_as_in_a_small_one():
    def writes(pods):
        world = World(pods + 1).submit(pods=pods, labels=FORCE | {"pod-rescheduling": "on"})
        before = len(world.writes)
        world.break_chip(world.nodes()[-1], 0)
        assert world.settle().remedies() == [("CardUnhealthy", "RestartPods")]
        return len(world.writes) - before

    assert writes(4) == writes(100)


def test_postponing_a_jobs_reports_keeps_its_objects():
    world = World(2)
    world.put(ASCEND_JOB, job())
    (stored,) = world.cache.jobs
    plan = reconcile_job(world.cache, stored.meta.key, world.now).postponing_reports(world.now + 1)
    assert [each.resource.kind for each in plan.actions] == ["PodGroup"]
    assert plan.wake_at == world.now + 1


def test_the_write_that_only_says_that_a_gang_is_bound_can_wait():
    world = World(1)
    world.run_kubelets = lambda: None
    ((key, raw),) = world.submit(pods=1).stored[GANG].items()
    world.put(GANG, raw | {"status": raw["status"] | {"phase": "Binding", "reason": "Binding"}})
    plan = plan_once(world.cache, {key}, world.now)[key]
    assert GANG in {each.resource for each in plan.reports}


def test_neither_a_warning_nor_a_stopped_clock_can_wait():
    def plan_after(change):
        world = World(3).submit(labels=FORCE)
        change(world)
        world.job_controller_lags = lambda: True
        world.decide()
        return reconcile_job(world.cache, Key("default", "train"), world.now)

    def suspend(world):
        world.patch(ASCEND_JOB, Key("default", "train"), {"spec": {"runPolicy": {"suspend": True}}})
        world.decide()

    for plan in map(plan_after, [lambda world: world.break_chip("n0", 0), suspend]):
        assert ASCEND_JOB in {each.resource for each in plan.actions}
        assert not plan.reports
