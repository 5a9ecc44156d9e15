"""Jobs that end in time use earmarked nodes, and the starved job starts when it was told."""

import pytest

from piton.api.base import Key, format_time
from piton.api.names import TIME_LIMIT
from piton.api.resources import ASCEND_JOB
from piton.cli.text.explain import show
from piton.diagnostics.explain.explanation import explain_job
from tests.simulation.diagnosing import about, shown
from tests.simulation.rush import latest_start_of, rush
from tests.simulation.teams import Shared
from tests.support.objects import CHIP, FORCE

RETRIES = FORCE | {"fault-retry-times": "9"}


def add(world, name, limit, *size, **options):
    return world.add(name, "x", *size, annotations={TIME_LIMIT: limit} if limit else {}, **options)


def draining(limit="1h", **settings):
    """Job big has waited ten minutes for both nodes. One is idle, and job old has the other."""
    world = add(Shared(2, **{"preemption": False} | settings), "old", limit)
    world = add(world, "big", None, 2).skip(600)
    assert world.gang("big")["earmarks"] == ["n0", "n1"]
    return world


CASES = {
    "it ends in time": ("1h", "49m", {}, True),
    "it does not": ("1h", "51m", {}, False),
    "its grace period does not": ("1h", "49m", {"terminationGracePeriodSeconds": 120}, False),
    "it has no limit": ("1h", None, {}, False),
    "a short job, beside an unknown end": (None, "4m", {}, True),
    "a longer one": (None, "5m", {}, False),
}


@pytest.mark.parametrize(("running", "limit", "spec", "starts"), CASES.values(), ids=CASES)
def test_who_may_backfill(running, limit, spec, starts):
    world = add(draining(running), "small", limit, **spec)
    assert (world.state("small") == "Running") == starts


def test_short_jobs_backfill_for_a_bounded_time():
    world = add(draining(None).skip(3400), "early", "1m").finish("early")
    assert add(world.skip(120), "late", "1m").running() == ["old"]


def test_short_jobs_stop_once_only_they_are_in_the_way():
    world = add(draining(None), "first", "4m").skip(60).finish("old")
    assert add(world, "second", "4m").running() == ["first"]
    assert world.wait(180, 60).running() == ["big"]


def test_parked_jobs_backfill_one_after_another():
    world = draining()
    for number in range(12):
        add(world, f"s{number:02}", "2m" if number % 2 else "2h")
    assert world.wait(6 * 121, 60).running() == ["old"]
    assert [world.state(f"s{n:02}") for n in range(12)] == ["Created", "Failed"] * 6


def test_a_raised_limit_opens_the_nodes_to_parked_jobs():
    world = draining()
    for number in range(12):
        add(world, f"s{number:02}", "2h")
    world.edit({"metadata": {"annotations": {TIME_LIMIT: "3h"}}}, "old")
    assert world.running() == ["old", "s00"]


def test_a_backfilled_job_that_restarts_stays_only_while_it_still_ends_in_time():
    world = add(draining(), "small", "49m", labels=RETRIES)
    world.end_pod("small-master-0", 1)
    assert (world.wait(15).state("small"), world.gang("small")["attempt"]) == ("Running", 1)
    # The clock stands still while its pod is refused.
    world.refused.add("small-master-0")
    world.end_pod("small-master-0", 1)
    world.wait(120, 5).refused.clear()
    assert (world.wait(5).settle().running(), world.gang("small")["seats"]) == (["old"], [])


@pytest.mark.parametrize("is_awaited", [True, False])
def test_a_backfilled_jobs_limit_rises_only_if_nobody_waits_for_its_nodes(is_awaited):
    world = add(draining(), "small", "10m")
    world.edit({"metadata": {"annotations": {TIME_LIMIT: "5h"}}}, "small")
    assert "counts as 10m" in world.gang("small")["warnings"][0]["message"]
    if not is_awaited:
        world.remove(ASCEND_JOB, Key("default", "big"))
    assert world.wait(660, 60).state("small") == ("Failed" if is_awaited else "Running")


def test_the_nodes_that_are_free_first_are_earmarked():
    world = Shared(3, preemption=False)
    for name, limit, chips in (("long", "9h", 1), ("soon", "1h", 8), ("next", "2h", 8)):
        add(world, name, limit, 1, chips)
    marked = add(world, "big", None, 2).skip(600).gang("big")["earmarks"]
    assert marked == sorted(world.nodes("soon") + world.nodes("next"))


def test_a_latest_start_is_shown_and_kept_and_costs_no_write():
    world = draining()
    at, ends_at = latest_start_of(world, "big").at, world.now - 601 + 3600
    assert ends_at + 30 < at < ends_at + 180
    assert f"It starts by {format_time(at)}" in shown(show, about(explain_job, world, "big"))
    assert "Time limits free them by" in world.why("big")
    world.writes.clear()
    assert latest_start_of(world.wait(200, 20), "big").at == at
    assert not world.writes
    assert add(world, "small", "45m").skip(ends_at - world.now).running() == ["big"]


def test_the_earmarks_stay_while_a_deleted_jobs_pods_are_collected():
    world = add(add(Shared(3, preemption=False), "other", "9h"), "old", "1h")
    before = add(world, "big", None, 2).skip(600).gang("big")
    world.remove(ASCEND_JOB, Key("default", "old"))
    assert world.settle().gang("big")["earmarks"] == before["earmarks"]


def capped():
    return draining().add_queue("x", {"capability": {CHIP: 64}}).settle()


NO_START = {
    "needs chips of jobs that have no time limit": (lambda: draining(None), "big"),
    "job default/big goes first": (lambda: add(draining(), "next", None), "next"),
    "limit or guarantee of Queue x": (capped, "big"),
    "Time limits make room for it by": (lambda: add(add(Shared(1), "a", "1h"), "b", None), "b"),
}


@pytest.mark.parametrize("why", NO_START)
def test_explain_says_why_there_is_no_latest_start(why):
    make, name = NO_START[why]
    answer = about(explain_job, make(), name)
    assert answer.latest_start is None
    assert why in " ".join(answer.notes)


@pytest.mark.parametrize(("seed", "limited", "preemption"), [(0, 1, False), (7, 0.8, True)])
def test_in_a_rush_no_job_starts_later_than_it_was_told(seed, limited, preemption):
    world = rush(seed, 30, limited=limited, preemption=preemption)
    assert world.promised
    assert world.backfilled
