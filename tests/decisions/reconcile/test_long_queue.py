"""A long queue is parked: it costs little, and nobody in it misses a turn."""

from random import Random

import pytest

from piton.api.base import Key
from piton.api.gang import Phase
from piton.api.resources import ASCEND_JOB, GANG, NODE, POD
from piton.placement import room
from piton.reconcile import cycle, rewording
from piton.reconcile.wakeups import every_gang
from tests.simulation.teams import Shared, team_job
from tests.support.objects import FORCE, apart_from, pod_term

HALF_THE_MEMORY = {"memory": "600Gi"}


@pytest.fixture
def decided(monkeypatch):
    """The name of the job of each decision."""
    names, reconcile = [], cycle.reconcile_gang

    def recorded(snapshot, gang):
        names.append(gang.job.name)
        return reconcile(snapshot, gang)

    monkeypatch.setattr(cycle, "reconcile_gang", recorded)
    return names


def queued(each_way=4, **settings):
    """Jobs wait for chips, memory, a node of their own, and their Queue's capability."""
    world = Shared(5, **{"preemption": False} | settings)
    world.add_queue("capped", {"capability": {"huawei.com/Ascend910": 8}})
    world.add("train", "x", 2, labels=FORCE).add("first", "capped")
    for node in ("n3", "n4"):
        world.add_foreign_pod(f"hog-{node}", node, requests=HALF_THE_MEMORY)
    for number in range(each_way):
        world.put(ASCEND_JOB, team_job(f"chips-{number}", "x", 3))
        world.put(ASCEND_JOB, team_job(f"memory-{number}", "y", requests=HALF_THE_MEMORY, on="n4"))
        world.put(ASCEND_JOB, team_job(f"own-{number}", "x", on="n2"))
        world.put(ASCEND_JOB, team_job(f"cap-{number}", "capped"))
    return world.wait(60)


def test_a_recovery_decides_nothing_for_the_jobs_that_wait(decided):
    world = queued()
    decided.clear()
    world.break_chip("n1", 0)
    assert world.settle().nodes() == ["n0", "n3"]
    assert set(decided) == {"train", "first"}


def test_only_the_nodes_that_changed_are_counted_again(monkeypatch):
    world, counted, count = queued(), set(), room._room_on
    monkeypatch.setattr(room, "_room_on", lambda *on: counted.add(on[1].name) or count(*on))
    world.break_chip("n1", 0)
    world.settle()
    assert counted == {"n0", "n1", "n3"}


FREEING = {
    "chips-0": lambda world: world.add_node("n5"),
    "memory-0": lambda world: world.remove(POD, Key("default", "hog-n4")),
    "cap-0": lambda world: world.add_queue("capped", {"capability": {"huawei.com/Ascend910": 16}}),
}


@pytest.mark.parametrize("name", FREEING)
def test_the_oldest_job_starts_as_soon_as_what_stopped_it_changes(name):
    world = queued()
    FREEING[name](world)
    assert world.settle().running() == sorted(["first", "train", name])


def test_messages_catch_up_a_few_at_a_time_and_then_nothing_is_decided(decided, monkeypatch):
    monkeypatch.setattr(rewording, "GANGS_PER_GAP", 5)
    world = queued(publish_rate_ms=6000).wait(5)
    world.writes.clear()
    world.break_chip("n1", 0)
    for _ in range(4):
        world.wait(1)
        waiting = {each.key for each in world.writes if each.resource == GANG}
        assert 0 < len([key for key in waiting if not key.name.startswith("train")]) <= 5
        world.writes.clear()
        if all("unfit" in world.why(f"chips-{number}") for number in range(4)):
            break
    else:
        pytest.fail("the messages stay out of date")
    world.wait(40)
    decided.clear()
    assert set(world.wait(130) and decided) <= {"train", "first"}


def test_starved_jobs_take_turns_to_earmark():
    world = queued(starvation_seconds=100).wait(45)

    def earmarking():
        return [key.name for key in world.stored[ASCEND_JOB] if world.gang(key.name)["earmarks"]]

    for _ in range(3):
        (name,) = earmarking()
        world.remove(ASCEND_JOB, Key("default", name))
        world.collect_garbage()
        world.settle()


def test_the_first_of_a_fifo_queue_is_not_overtaken_once_it_could_fit():
    world = queued().add_queue("fifo", {"dequeueStrategy": "fifo"})
    world.add("head", "fifo", nodeSelector={"zone": "a"}).wait(30)
    world.patch(NODE, Key("", "n0"), {"metadata": {"labels": {"zone": "a"}}})
    assert "head goes first" in world.settle().add("young", "fifo").why("young")


def random_job(random, name):
    pods, chips = random.choice([(1, 1), (1, 4), (1, 8), (2, 8), (3, 8)])
    options = random.choice(
        [
            {},
            {"labels": FORCE},
            {"labels": FORCE, "annotations": {"piton.sh/spare-nodes": "2"}},
            {"requests": HALF_THE_MEMORY},
            {"on": f"n{random.randrange(4)}"},
            {"nodeSelector": {"zone": "a"}},
            {"meta": {"labels": {"shy": "1"}}, "affinity": apart_from(pod_term({"shy": "1"}))},
        ]
    )
    return team_job(name, random.choice(["x", "capped", "fifo"]), pods, chips, **options)


@pytest.mark.parametrize("seed", range(1, 4))
def test_whatever_changes_no_parked_gang_could_have_started(seed):
    random, world = Random(seed), Shared(4, preemption=seed % 4 == 3, starvation_seconds=90)
    world.add_queue("capped", {"capability": {"huawei.com/Ascend910": 24}})
    world.add_queue("fifo", {"dequeueStrategy": "fifo"})
    started = set()
    for step in range(30):
        while len(world.stored[ASCEND_JOB]) < 18:
            world.put(ASCEND_JOB, random_job(random, f"job-{world.version}"))
        node, running = f"n{random.randrange(4)}", world.settle().running()
        match random.randrange(7):
            case 0:
                world.break_chip(node, random.randrange(8))
            case 1:
                world.report(node)
            case 2:
                world.patch(NODE, Key("", node), {"spec": {"unschedulable": step % 3 == 0}})
            case 3:
                labels = {"zone": random.choice("ab")}
                world.patch(NODE, Key("", node), {"metadata": {"labels": labels}})
            case _:
                ending = random.choice(running or [key.name for key in world.stored[ASCEND_JOB]])
                world.remove(ASCEND_JOB, Key("default", ending))
                world.collect_garbage()
        started.update(world.wait(random.choice([0, 0, 10])).running())
        for key, plan in cycle.plan_once(world.cache, every_gang(world.cache), world.now).items():
            assert not (plan.gang and plan.gang.phase is Phase.BINDING), f"{key} at step {step}"
    assert len(started) > 5


@pytest.mark.parametrize(("is_rewritten", "turns"), [(True, 1), (False, 4)])
def test_turns_hurry_only_while_they_write_little(is_rewritten, turns):
    rationing, taken = rewording.Rewording(gap_seconds=25), []
    for number in range(4 * rewording.GANGS_PER_GAP):
        rationing.worded(Key("", str(number)), 1, is_rewritten=True)
    rationing.note_change(0)
    for now in range(40):
        taken.append(keys := rationing.take_turn(now))
        for key in keys:
            rationing.worded(key, 1, is_rewritten=is_rewritten)
    assert not any(taken[:25])
    assert sum(map(bool, taken)) == turns
