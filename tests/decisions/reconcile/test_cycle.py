"""The gang loop decides some gangs before it works out the line. That must pass nobody over."""

from types import SimpleNamespace

from piton.api.base import Key
from piton.api.resources import POD
from piton.controllers.gangs import GangController
from piton.kube.write_limiter import WriteLimiter
from piton.reconcile.gang import every_gang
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

    loop = GangController(world.cache, SimpleNamespace(limiter=WriteLimiter()), print, None)
    for plan in [decide() for _, decide in loop.decisions(every_gang(world.cache), world.now)]:
        world.carry_out(plan)
    assert "n3" in world.wait(10).nodes("old")
