"""The cycle decides some gangs before it works out the queue order. That must pass nobody over."""

from piton.api.base import Key
from piton.api.resources import POD
from piton.reconcile.cycle import plan_once
from piton.reconcile.wakeups import every_gang
from tests.simulation.world import World
from tests.support.objects import FORCE


def test_a_recovering_gang_gets_a_freed_node_before_a_younger_one_that_is_only_slow():
    world = World(4)
    world.add_foreign_pod("hog", "n3", range(8))
    world.submit("old", labels=FORCE).wait(5)
    world.submit("young", pods=1, labels=FORCE | {"subHealthyStrategy": "hotSwitch"}).wait(5)
    world.break_chip(world.nodes("old")[0], 0)
    world.wait(5).remove(POD, Key("default", "hog"))
    world.slow_chip(world.nodes("young")[0])

    for plan in plan_once(world.cache, every_gang(world.cache), world.now).values():
        world.carry_out(plan)
    assert "n3" in world.wait(10).nodes("old")
