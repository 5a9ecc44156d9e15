"""Recent use counts in who earmarks next, and only for a bounded time."""

import pytest

from piton.api.settings import Settings
from piton.cluster.cache.recent_use import PastUse, RecentUse
from tests.simulation.teams import Shared
from tests.support.objects import CHIP

DAY = 24 * 3600


def contended(past, **settings):
    """Queues x and y hold four nodes each. In each, a job waits for two; that of x is older."""
    world = Shared(8, preemption=False, **settings).add("a", "x", 4).add("b", "y", 4)
    used = (PastUse(queue, CHIP, chips * DAY, world.now) for queue, chips in past.items())
    world.cache.recent_use.seed(used, world.now)
    return world.add("from-x", "x", 2).add("from-y", "y", 2)


def earmarking(world):
    return [name for name in ("from-x", "from-y") if world.gang(name)["earmarks"]]


CASES = {
    "equal use goes by age": ({"x": 32, "y": 32}, {}, "from-x"),
    "the queue that had less goes first": ({"x": 60, "y": 4}, {}, "from-y"),
    "without a half-life, age alone": ({"x": 60}, {"usage_half_life_hours": 0}, "from-x"),
}


@pytest.mark.parametrize(("past", "settings", "first"), CASES.values(), ids=CASES)
def test_who_earmarks(past, settings, first):
    assert earmarking(contended(past, **settings).skip(600)) == [first]


def test_use_is_measured_against_the_weights():
    world = contended({"x": 32, "y": 32}).add_queue("y", {"weight": 3})
    assert earmarking(world.skip(600)) == ["from-y"]


def test_a_queue_gives_way_only_while_another_asks_for_more():
    world = contended({"x": 64}).edit({"spec": {"runPolicy": {"suspend": True}}}, "from-y")
    assert not earmarking(world.skip(600))
    assert earmarking(world.skip(3000)) == ["from-x"]


def test_a_gang_keeps_its_earmarks_against_all_but_a_better_priority():
    world = contended({"x": 32, "y": 32}).skip(600)
    world.cache.recent_use.seed([PastUse("x", CHIP, 64 * DAY, world.now)], world.now)
    assert earmarking(world.skip(600)) == ["from-x"]
    assert earmarking(world.add_queue("y", priority=1).settle()) == ["from-y"]


def test_the_delay_ends_with_no_event():
    world = contended({"x": 64}, usage_half_life_hours=1, health_stale_seconds=DAY)
    patient = {"metadata": {"annotations": {"volcano.sh/sla-waiting-time": "9h"}}}
    assert not earmarking(world.edit(patient, "from-y").wait(1400, 100))
    # Half of the half-life, and half of that as it needs a quarter of the chips.
    assert earmarking(world.wait(100, 100)) == ["from-x"]


def test_running_jobs_add_to_the_use():
    world = Shared(2).add("a", "x", 2).skip(300)
    before = world.cache.recent_use.of("x", CHIP)
    assert world.skip(600).cache.recent_use.of("x", CHIP) - before == pytest.approx(9600, rel=0.01)


def test_use_halves_in_a_half_life():
    use = RecentUse(Settings())
    use.seed([PastUse("x", CHIP, 800, 0), PastUse("x", CHIP, 200, DAY)], DAY)
    use.sample({}, 2 * DAY)
    assert use.of("x", CHIP) == 300
