"""Caps, guarantees and reclaims in a tree of queues."""

import pytest

from piton.reconcile.queue import queue_warnings
from tests.decisions.queueing.test_guarantees import FORCE, PATHS, SPARE
from tests.simulation.teams import Shared, nested, team_job


def fill(world, team, jobs):
    for n in range(jobs):
        world.add(f"{team}-{n}", team)
    return world.wait(60, 10)


def example(**settings):
    world = Shared(8, **settings).add_queue("a", nested(deserved=32, guarantee=16, cap=48))
    world.add_queue("a1", nested("a", deserved=24, guarantee=8))
    world.add_queue("a2", nested("a", deserved=8, guarantee=8))
    return world.add_queue("b", nested("root", deserved=32, guarantee=8))


def family(nodes, parent=None, **settings):
    """Queues x and y under lab, beside Queue far."""
    world = Shared(nodes, **settings).add_queue("lab", parent).add_queue("far")
    return world.add_queue("x", nested("lab")).add_queue("y", nested("lab"))


@pytest.mark.parametrize(("team", "ceiling"), [("a1", 40), ("a2", 40), ("b", 48)])
def test_the_ceilings_of_the_example(team, ceiling):
    assert fill(example(), team, 7).allocated(team) == [ceiling]


def test_the_reclaim_of_the_example():
    world = fill(example(), "a1", 6)
    assert "uses 40. Another 8 are guaranteed to Queue a2" in world.why("a1-5")
    world.add("big", "b", 4).wait(120, 10)
    assert world.allocated("a", "a1", "b") == [32, 32, 32]
    assert len(world.evicted()) == 1
    assert fill(world, "a2", 1).allocated("a1", "a2", "b") == [24, 8, 32]


def test_without_preemption_a_childs_guarantee_stays_idle():
    world = fill(fill(example(preemption=False), "a1", 5), "b", 3)
    assert world.allocated("a1", "b") == [40, 16]
    assert fill(world, "a2", 1).allocated("a2") == [8]


@pytest.mark.parametrize("owner", [nested("lab", guarantee=8), nested("far", guarantee=8)])
@pytest.mark.parametrize(("labels", "upset"), PATHS.values(), ids=PATHS)
def test_no_path_takes_the_guarantee_of_a_relative(labels, upset, owner):
    world = family(3, preemption=False).add_queue("y", owner).add("train", "x", 2, labels=labels)
    upset(world)
    world.wait(120, 20)
    assert "n2" not in {seat["node"] for seat in (*world.gang()["seats"], *world.gang()["spares"])}


def elastic():
    job = team_job("train", "x", 4, annotations={"piton.sh/elastic": "true"})
    job["spec"]["runPolicy"]["schedulingPolicy"]["minAvailable"] = 2
    return job


HOT = FORCE | {"subHealthyStrategy": "hotSwitch"}
GREEDY = {
    "a spare": team_job("train", "x", 2, labels=FORCE | SPARE),
    "a hot switch": team_job("train", "x", 2, labels=HOT),
    "growth": elastic(),
}


@pytest.mark.parametrize("job", GREEDY.values(), ids=GREEDY)
def test_no_path_passes_a_parents_cap(job):
    world = family(6, nested(cap=24)).add("other", "y").submit(job)
    if job is GREEDY["a hot switch"]:
        world.slow_chip(world.nodes()[1])
    gang = world.wait(300, 20).gang()
    assert (len(gang["seats"]), gang["spares"], gang["incidents"]) == (2, [], [])
    gang = world.add_queue("lab").wait(400, 20).gang()
    assert gang["spares"] or gang["incidents"]


def test_a_restart_keeps_its_part_of_a_parents_cap():
    world = family(4, nested(cap=16), preemption=False).add("train", "x", 2, labels=FORCE)
    world.add("next", "y").break_chip("n0", 0)
    assert world.wait(60, 5).running() == ["train"]


def test_a_job_above_a_parents_cap_gets_no_pods():
    world = family(4, nested(cap=8)).add("train", "x", 2)
    assert "Queue lab allows 8" in world.why("train")
    assert not world.pods()


def test_a_long_queue_at_a_parents_cap_wakes_when_a_sibling_ends():
    world = family(4, nested(cap=8), preemption=False).add("first", "y")
    assert fill(world, "x", 12).finish("first").running() == ["x-0"]


def test_siblings_do_not_starve_a_job_at_their_parents_cap():
    world = family(4, nested(cap=16), preemption=False).add("one", "y").add("big", "x", 2)
    assert "Job default/big goes first" in world.skip(700).add("two", "y").why("two")
    assert world.finish("one").running() == ["big"]


def test_the_nearest_relative_gives_way_first():
    world = family(4).add_queue("idle").add_queue("lab", {"weight": 2})
    world.add("x-0", "x").add("x-1", "x").add("far-0", "far").add("far-1", "far")
    world.add("huge", "idle", 4).add("mine", "y").wait(60, 10)
    assert world.evicted() == ["x-1"]
    assert "mine" in world.running()


def test_a_child_reclaims_under_a_full_parent():
    world = fill(family(4, nested(cap=16)), "x", 2).add("mine", "y").wait(60, 10)
    assert world.running() == ["mine", "x-0"]


def test_an_outsider_takes_nothing_from_a_parent_within_its_share():
    world = fill(fill(family(4), "x", 2), "far", 3)
    assert (world.evicted(), world.allocated("lab", "far")) == ([], [16, 16])


def test_a_parent_that_is_not_reclaimable_protects_from_outsiders_only():
    world = fill(family(4, {"reclaimable": False}), "x", 4).add("out", "far").wait(60, 10)
    assert not world.evicted()
    assert "mine" in world.add("mine", "y").wait(60, 10).running()


def test_a_job_recovers_in_a_queue_that_has_become_a_parent():
    world = Shared(4).add("train", "x", 2, labels=FORCE).add_queue("y", nested("x"))
    world.add("late", "x").break_chip("n0", 0)
    assert world.wait(60, 5).running() == ["train"]
    assert world.why("late").startswith("QueueNotAllowed: Queue x has child Queues")
    assert "can name y" in world.why("late")


def warnings_of(world):
    return " ".join(message for _, message in queue_warnings(world.cache, world.now))


def test_bad_links_stop_nobody():
    world = Shared(3).add_queue("x", nested("y")).add_queue("y", nested("x"))
    world.add_queue("z", nested("gone")).add("x", "x").add("y", "y").add("z", "z")
    assert world.running() == ["x", "y", "z"]
    assert "makes a loop" in warnings_of(world)
    assert '"gone", which is missing' in warnings_of(world)


def test_volcanos_root_is_harmless():
    world = Shared(2).add_queue("root", nested(deserved=16, guarantee=16, cap=0))
    assert world.add_queue("x", nested("root")).add("train", "x", 2).running() == ["train"]
    assert not warnings_of(world)


def test_a_parent_reserves_no_node():
    world = family(2).add_queue("lab", policy="RESERVE").add("train", "x", 2)
    assert world.running() == ["train"]
    assert "piton.sh/policy does not reach the child Queues" in warnings_of(world)


def test_guarantees_are_cut_to_a_parents_cap():
    world = family(4, nested(cap=16)).add_queue("x", nested("lab", guarantee=8))
    world.add_queue("y", nested("lab", guarantee=16))
    assert "does not fit the capability of Queue lab. It counts as 8" in warnings_of(world)
