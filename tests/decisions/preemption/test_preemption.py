"""Reclaim, preemption and defragmentation."""

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, DISRUPTION_BUDGET
from piton.cluster.actions import Delete, Patch
from tests.simulation.teams import Shared, team_job

BY_INVESTMENT, BY_MACHINE = "SHRINK_BY_INVESTMENT", "SHRINK_BY_MACHINE"


def example_c(*, checkpoint=True):
    world = Shared(4, eviction_policy=BY_INVESTMENT)
    world.add("j2", "x").skip(6300).add("j3", "x").skip(300).add("j1", "x", 2).skip(600)
    return world.checkpoint("j2", 60) if checkpoint else world


@pytest.mark.parametrize(
    ("checkpoint", "pods", "victims"),
    [(True, 1, ["j2"]), (False, 1, ["j3"]), (True, 2, ["j2", "j3"]), (True, 3, [])],
)
def test_example_c_investment(checkpoint, pods, victims):
    world = example_c(checkpoint=checkpoint).add("new", "y", pods).wait(120)
    assert world.evicted() == victims
    assert ("new" in world.running()) == bool(victims)


def test_example_c_a_gang_above_its_share_earmarks_and_is_then_left_in_peace():
    world = example_c().add("new", "y", 3).skip(600)
    assert (len(world.gang("new")["earmarks"]), world.evicted()) == (3, [])
    world.finish("j1").finish("j2").add("more", "x")
    assert world.wait(590).running() == ["j3", "new"]
    assert world.wait(20).evicted() == ["new"]


@pytest.mark.parametrize(("policy", "victim"), [(BY_INVESTMENT, "k3"), (BY_MACHINE, "k5")])
def test_example_d_the_two_policies(policy, victim):
    world = Shared(eviction_policy=policy)
    world.add_node("n1")
    world.add_node("n2")
    world.add_node("n3", "module-910b-16", chips=16)
    world.add("k2", "x", 1, 4, on="n1").skip(1000).add("k4", "x", on="n3").skip(2000)
    world.add("k5", "x", on="n3").skip(1700).add("k3", "x", on="n2").skip(200)
    world.add("k1", "x", 1, 4, on="n1").skip(100).add("new", "y")
    assert (world.evicted(), world.state("new")) == ([victim], "Running")


def example_e(policy="FAIR_SHARE", **settings):
    world = Shared(2, **settings).add_queue("x", policy=policy)
    world.add("d1", "x", 1, 4).add("filler", "x", 1, 4).skip(540).add("d2", "x", 1, 4)
    return world.finish("filler").skip(60).add("new", "y")


def test_example_e_defragmentation():
    world = example_e()
    assert world.running() == ["d1", "d2"]
    assert world.wait(60).remedies("d2") == [("Defragmented", "RestartJob")]
    assert [world.nodes(name) for name in ("d1", "d2", "new")] == [["n0"], ["n0"], ["n1"]]
    assert (
        "so that job default/new of Queue y fits" in world.condition("Restarted", "d2")["message"]
    )


@pytest.mark.parametrize("options", [{"policy": "FIXED_SHARE"}, {"preemption": False}])
def test_example_e_nothing_moves(options):
    assert example_e(**options).wait(130).running() == ["d1", "d2"]


@pytest.mark.parametrize(
    ("settings", "due"), [({"scheduling_ratio": 4}, 720), ({"scheduling_rate_ms": 100_000}, 700)]
)
def test_defragmentation_waits_for_a_rebalance(settings, due):
    world = example_e(**settings)
    assert not world.wait(due - 604 - 1).evicted()
    assert world.wait(1).evicted() == ["d2"]


def test_nobody_is_moved_who_would_not_fit_again():
    world = Shared(2).add("d1", "x", 1, 4, on="n0").add("d2", "x", 1, 4, on="n1").add("new", "y")
    assert not world.wait(130).evicted()


def protect(world, name):
    spec = {"selector": {"matchLabels": {"job-name": name}}}
    world.put(DISRUPTION_BUDGET, {"metadata": {"name": name, "namespace": "default"}, "spec": spec})
    return world


def test_defragmentation_never_breaks_a_disruption_budget():
    assert protect(example_e(), "d2").wait(60).evicted() == ["d1"]
    assert not protect(protect(example_e(), "d2"), "d1").wait(130).evicted()


def full(**settings):
    return Shared(2, **settings).add("old", "x").add("young", "x")


def test_reclaim_spares_a_disruption_budget_if_it_can():
    assert protect(full(), "young").add("new", "y").evicted() == ["old"]
    assert protect(protect(full(), "young"), "old").add("new", "y").evicted() == ["young"]


def test_an_evicted_job_names_who_got_its_chips_spends_nothing_and_keeps_its_age():
    world = full().add("younger", "x").add("new", "y")
    assert world.condition("Restarted", "young")["message"].startswith(
        "Attempt 0 ended: Its chips go to job default/new of Queue y, which is within its share"
        " of 8; Queue x used 16 with a share of 8."
    )
    assert world.gang("young")["restarts"] == 0
    marked, deleted = (
        next(
            n
            for n, each in enumerate(world.writes)
            if isinstance(each, kind) and each.key.name == "young-master-0"
        )
        for kind in (Patch, Delete)
    )
    assert marked < deleted
    assert world.writes[marked].body["status"]["conditions"][0]["reason"] == "PreemptionByScheduler"
    assert world.finish("new").running() == ["old", "young"]


def test_freed_chips_are_held_through_a_slow_exit_and_a_crash_of_the_operator():
    world = Shared(3).add("a", "x").add("b", "x").add("c", "x")
    world.slow_to_stop.add("c-master-0")
    world.add_queue("y", share_weight=200).add("new", "y", 2).restart_operator()
    world.add_queue("first", priority=1, policy="FIXED_SHARE")
    assert world.wait(10).why("new").startswith("Reclaiming: Chips on n1, n2 are held for it")
    assert "held for job default/new" in world.add("small", "x", 1, 1).why("small")
    assert (world.wait(25).running(), world.evicted()) == (["a", "new"], ["b", "c"])


def test_the_hold_goes_with_the_job_that_it_was_for():
    world = full()
    world.slow_to_stop.add("young-master-0")
    world.add("new", "y").remove(ASCEND_JOB, Key("default", "new"))
    world.collect_garbage()
    assert world.wait(31).running() == ["old", "young"]


def test_pods_that_are_stopping_anyway_are_no_reason_for_a_victim():
    world = Shared(3).add("a", "x").add("b", "x").add("done", "x")
    world.slow_to_stop.add("done-master-0")
    world.remove(ASCEND_JOB, Key("default", "done"))
    world.collect_garbage()
    world.add("backlog", "x", 2).add("new", "y")
    assert (world.wait(31).running(), world.evicted()) == (["a", "b", "new"], [])


def test_nobody_is_evicted_unless_the_gang_then_fits():
    world = full()
    for node in ("n0", "n1"):
        world.add_foreign_pod(f"hog-{node}", node, requests={"cpu": "190"})
    assert not world.add("new", "y", requests={"cpu": "8"}).wait(130).evicted()


SHIELDS = {
    "FIXED_SHARE": lambda world: world.add_queue("x", policy="FIXED_SHARE"),
    "RESERVE": lambda world: world.add_queue("x", policy="RESERVE"),
    "not reclaimable": lambda world: world.add_queue("x", {"reclaimable": False}),
    "a better tier": lambda world: world.add_queue("x", priority=1),
    "a guarantee": lambda world: world.add_queue(
        "x", {"guarantee": {"resource": {"huawei.com/Ascend910": 16}}}
    ),
    "preemptable false": lambda world: [
        world.edit({"metadata": {"labels": {"volcano.sh/preemptable": "false"}}}, name)
        for name in ("old", "young")
    ],
    "preemptionPolicy Never": lambda world: world.add_priority("p", 1, preemptionPolicy="Never"),
}


@pytest.mark.parametrize("shield", SHIELDS.values(), ids=SHIELDS)
def test_what_keeps_a_job_from_being_evicted(shield):
    world = full()
    world.add_priority("p", 1)
    shield(world)
    assert not world.add("new", "y", priority="p").wait(130).evicted()


def test_not_reclaimable_does_not_shield_from_a_better_tier():
    world = full().add_queue("x", {"reclaimable": False}).add_queue("y", {"priority": 1})
    assert world.add("new", "y").evicted() == ["young"]


def test_a_cooldown_puts_an_eviction_off():
    world = Shared(1).add("a", "x", annotations={"volcano.sh/cooldown-time": "90s"})
    assert not world.add_queue("y", priority=1).add("new", "y").wait(88).evicted()
    assert world.wait(1).evicted() == ["a"]


def test_nobody_is_evicted_for_sharing_in_the_first_ticks_of_a_leader():
    world = full(init_stability=3, node_metrics_rate_ms=10_000).skip(100)
    world.restart_operator()
    assert not world.add("new", "y").wait(28).evicted()
    assert world.wait(1).evicted() == ["young"]


@pytest.mark.parametrize(
    ("priority", "namespace", "victims"),
    [("high", "default", ["young"]), ("", "default", []), ("high", "other", [])],
)
def test_inside_a_queue_a_gang_yields_only_to_its_own_users_higher_priority(
    priority, namespace, victims
):
    world = full()
    world.add_priority("high", 10)
    assert (
        world.add("new", "x", priority=priority, namespace=namespace).wait(5).evicted() == victims
    )


def test_a_higher_priority_makes_room_under_its_queues_cap():
    world = Shared(3).add_queue("q", max_processes=1).add("low", "q")
    world.add_priority("high", 10)
    assert world.add("new", "q", priority="high").running() == ["new"]


def test_a_lower_priority_and_a_worse_tier_go_first():
    world = Shared(3).add_queue("z", priority=11).add_queue("y", priority=1)
    world.add_priority("high", 10)
    world.add("worst", "z", priority="high").add("low", "x").add("high", "x", priority="high")
    assert world.add("one", "y").evicted() == ["worst"]
    assert world.add("two", "y").evicted() == ["low", "worst"]


def test_an_idle_spare_goes_before_any_running_pod():
    world = Shared(3).add("a", "x", annotations={"piton.sh/spare-nodes": "1"}).add("b", "x")
    (spare,) = world.gang("a")["spares"]
    world.add("new", "y")
    assert (world.nodes("new"), world.evicted(), world.gang("a")["spares"]) == (
        [spare["node"]],
        [],
        [],
    )


def test_a_victim_cannot_evict_its_evictor():
    world = Shared(3).add("big", "x", 3).add("small", "y").wait(500)
    assert (world.running(), world.gang("big")["attempt"], world.evicted()) == (
        ["small"],
        1,
        ["big"],
    )


def test_two_gangs_with_small_minimums_settle_at_their_shares():
    world = Shared(4)
    # A victim's new pods take a while to be made.
    lags = iter([False, *[True] * 4] * 40)
    for name, team in (("a", "x"), ("b", "y")):
        job = team_job(name, team, 4)
        job["spec"]["runPolicy"]["schedulingPolicy"]["minAvailable"] = 1
        world.put(ASCEND_JOB, job)
        world.job_controller_lags = lambda: next(lags, False)
        for _ in range(100):
            world.decide()
            world.run_kubelets()
    assert [(len(world.nodes(name)), world.gang(name)["attempt"]) for name in "ab"] == [
        (2, 1),
        (2, 0),
    ]


def test_a_fixed_share_job_that_cannot_have_all_its_pods_reclaims_its_minimum():
    job = team_job("new", "f", 6)
    job["spec"]["runPolicy"]["schedulingPolicy"]["minAvailable"] = 1
    assert full().add_queue("f", policy="FIXED_SHARE").submit(job).evicted() == ["young"]


def test_a_fault_that_comes_with_an_eviction_is_still_counted():
    world = (
        Shared(3).add_queue("y", priority=1).add("a", "x", 2, labels={"fault-scheduling": "force"})
    )
    world.put(ASCEND_JOB, team_job("new", "y", 2))
    while not any(gang.status.reclaim for gang in world.cache.gangs):
        world.decide()
    world.break_chip("n1", 0)
    assert (world.settle().remedies("a")[0][0], world.running()) == ("CardUnhealthy", ["new"])
