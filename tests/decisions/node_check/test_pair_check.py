"""Only the site's own check takes a node out, and only when it is sure."""

import random

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, EVENT, NODE, POD, QUEUE
from piton.cluster.health import standing
from tests.simulation.training import POD_YAML, RETRIES, Checked
from tests.support import objects

CHECK = {"piton.sh/check-nodes": "true"}


def started(nodes, pods, bad=(), seconds=200, **settings):
    return Checked(nodes, bad, **settings).start(pods=pods, keys=CHECK).wait(seconds)


def test_a_large_job_holds_its_seats_while_they_are_checked_and_a_pass_lasts():
    world = Checked(6, node_check_min_nodes=4).start(pods=4).start("small", 3).wait(10)
    waits = world.condition("Scheduled")
    assert (waits["reason"], waits["message"]) == (
        "CheckingNodes",
        "Checking 4 nodes before the start.",
    )
    assert (world.nodes(), world.nodes("small")) == ([], [])
    assert world.wait(15).nodes() == ["n0", "n1", "n2", "n3"]
    assert sorted(world.tried) == [("n0", "n1"), ("n2", "n3")]
    assert not world.wait(2).live_checks()
    assert not [each for each in world.events() if each[1].startswith("NodeCheck")]
    world.remove(ASCEND_JOB, Key("default", "small"))
    world.remove(ASCEND_JOB, Key("default", "train"))
    assert world.wait(2).start("next", 4).state("next") == "Running"


def test_one_bad_node_is_found_in_two_rounds_and_its_replacement_is_checked():
    world = started(5, 4, ["n1"], seconds=30)
    assert world.condition("Scheduled")["message"] == (
        "Checking 4 nodes before the start, round 2 of 2. 1 of 2 pairs passed; trying n0, n1 with"
        " others."
    )
    assert world.wait(60).verdicts("Failed") == ["n1"]
    assert world.said("NodeCheckFailed", "Node") == [
        (
            "n1",
            "Failed with n0 (exit code 1; it passed with another) and with n3 (exit code 1; it"
            " passed with another). It takes no pods. Repair it, then run piton release n1.",
        )
    ]
    assert (world.nodes(), world.attempt()) == (["n0", "n4", "n2", "n3"], 0)
    assert world.verdicts("Passed") == ["n0", "n2", "n3", "n4"]
    assert not world.points()


FOUND = {
    "two in one pair": (8, 6, {"n2": "crash", "n3": "crash"}),
    "the odd node": (6, 5, {"n4": "crash"}),
    "the odd node, with none to borrow": (5, 5, {"n4": "crash"}),
    "the smallest cluster that can tell": (3, 3, {"n0": "crash"}),
    "with borrowed partners only": (4, 1, {"n0": "crash"}),
    "a bad partner": (5, 1, {"n1": "crash"}),
    "a hang": (5, 4, {"n2": "hang"}),
    "a slow node": (9, 8, {"n5": "slow"}),
}


@pytest.mark.parametrize(("nodes", "pods", "bad"), FOUND.values(), ids=FOUND)
def test_exactly_the_bad_nodes_are_out(nodes, pods, bad):
    world = Checked(nodes, node_check_max_percent=50, node_check_seconds=40)
    world.bad = bad
    assert world.start(pods=pods, keys=CHECK).wait(300).verdicts("Failed") == sorted(bad)
    assert (world.state() == "Running") == (nodes - len(bad) >= pods)
    assert not bad.keys() & world.nodes()
    assert not world.live_checks()


EVERY = [f"n{number}" for number in range(8)]
NOBODY = {
    "a two-node cluster": (2, 2, {"n1": "crash"}, {}, "no partner that passed"),
    "a template that always fails": (
        6,
        6,
        dict.fromkeys(EVERY, "crash"),
        {},
        "3 of 3 pairs failed",
    ),
    "the same, on few nodes": (8, 1, dict.fromkeys(EVERY, "crash"), {}, "no partner that passed"),
    "a missing image": (4, 4, dict.fromkeys(EVERY, "ImagePullBackOff"), {}, "(ImagePullBackOff)"),
    "an image missing on one node": (4, 4, {"n0": "ImagePullBackOff"}, {}, "pod on n0 did not"),
    "too many": (8, 8, {"n0": "crash", "n4": "crash"}, {}, "only 1 node out"),
    "no ConfigMap": (
        2,
        2,
        {},
        {"pod_yaml": None},
        "checks/pair (setting nodeCheckTemplate) does not",
    ),
    "not YAML": (2, 2, {}, {"pod_yaml": "a: ["}, "pod.yaml in ConfigMap checks/pair is not YAML"),
    "not a template": (2, 2, {}, {"pod_yaml": "spec: 3"}, "is not a pod template: spec"),
    "no main container": (2, 2, {}, {"pod_yaml": "spec: {}"}, "needs a container named ascend"),
    "an invalid job": (2, 2, {}, {"pod_yaml": POD_YAML.replace(", image: check", "")}, "image"),
    "an unplaceable job": (
        2,
        2,
        {},
        {"pod_yaml": POD_YAML + "  nodeSelector: {a: b}"},
        "did not get to run",
    ),
}


@pytest.mark.parametrize(("nodes", "pods", "bad", "options", "why"), NOBODY.values(), ids=NOBODY)
def test_in_doubt_nobody_is_out_and_the_job_starts(nodes, pods, bad, options, why):
    world = Checked(nodes, node_check_seconds=60, **options)
    world.bad = bad
    assert world.start(pods=pods, keys=CHECK).wait(90).state() == "Running"
    assert not world.verdicts("Failed")
    assert why in world.said("NodeCheckInconclusive", "Node")[0][1]
    assert not world.wait(2).live_checks()


def test_after_two_failed_sets_the_job_starts_on_nodes_that_are_not_out():
    world = Checked(8, ["n1", "n4", "n5"], node_check_max_percent=50)
    world.start(pods=4, keys=CHECK).wait(300)
    assert (world.state(), world.verdicts("Failed")) == ("Running", ["n1", "n4"])


@pytest.mark.parametrize("period", [1, 7])
def test_an_operator_that_is_killed_again_and_again_runs_each_pair_once(period):
    world, calm = Checked(5, ["n1"]).start(pods=4, keys=CHECK), started(5, 4, ["n1"])
    for _ in range(120 // period):
        world.restart_operator()
        world.decide()
        world.restart_operator()
        world.wait(period)
    assert (world.tried, world.nodes()) == (calm.tried, calm.nodes())
    assert len(world.said("NodeCheckFailed", "Node")) == 1


def test_a_job_restarts_at_once_after_one_failure_and_after_a_check_of_its_suspect_after_two():
    world = Checked(4, ["n1"]).start(pods=3)
    assert (world.crash().state(), world.tried) == ("Running", [])
    world.end_pod("train-worker-0", 1)
    assert (
        world.wait(5).condition("Scheduled")["message"]
        == "Checking 1 node after repeated failures."
    )
    assert (world.wait(60).verdicts("Failed"), world.nodes()) == (["n1"], ["n0", "n3", "n2"])
    assert world.gang()["softwareRestarts"] == 2


def test_with_no_suspect_all_its_nodes_are_checked_once_in_six_hours():
    world = Checked(6, suspect_points=10).start(pods=6, keys={})
    assert len(world.crash("worker-0").crash("worker-1").tried) == 3
    assert len(world.run(5 * 3600).crash("worker-2").crash("worker-3").tried) == 3
    assert len(world.run(3700).crash("worker-4").tried) == 3
    assert (len(world.crash("worker-0").tried), world.state()) == (6, "Running")


def test_a_job_may_refuse_checks():
    world = Checked(2, node_check_min_nodes=2).start(keys={"piton.sh/check-nodes": "false"})
    assert (world.crash().crash().state(), world.tried) == ("Running", [])


def fail_a_job_on_n1(world):
    world.start("a", labels={}, run_policy={"ttlSecondsAfterFinished": 5})
    assert world.nodes("a") == ["n0", "n1"]
    return world.crash(name="a")


def test_an_idle_suspect_is_checked_and_cleared_but_only_once():
    world = fail_a_job_on_n1(fail_a_job_on_n1(Checked(3)))
    assert (len(world.tried), world.points()) == (1, {})
    assert world.said("NodeCheckPassed", "Node") == [("n1", "Passed with n0.")]
    fail_a_job_on_n1(fail_a_job_on_n1(world)).wait(100)
    assert (len(world.tried), world.points()) == (1, {"n1": 2})
    assert "although it passed a check" in world.said("NodeSuspected", "Node")[-1][1]
    assert world.start(pods=3, keys=CHECK).wait(100).points() == {"n1": 2}


def test_no_suspect_is_checked_while_a_job_waits_for_room():
    world = fail_a_job_on_n1(Checked(4))
    world.start("a", labels={}, run_policy={"ttlSecondsAfterFinished": 0}).start("long", 1)
    assert not world.start("big", 4).crash(name="a").wait(100).tried


def lose_and_regain(world):
    world.set_ready("n0", False)
    world.wait(20).set_ready("n0", True)


def reboot(world):
    for boot in "ab":
        world.patch(NODE, Key("", "n0"), {"status": {"nodeInfo": {"bootID": boot}}})
        world.settle()


def release(world, *, checks_again=True):
    result = standing.released(world.cache.nodes.named("n0"), world.now, checks_again=checks_again)
    marks = {"piton.sh/check-result": result.text}
    world.patch(NODE, Key("", "n0"), {"metadata": {"annotations": marks}})


@pytest.mark.parametrize("come_back", [lose_and_regain, reboot])
@pytest.mark.parametrize("is_bad", [False, True])
def test_a_node_that_returns_is_closed_until_it_has_been_checked(come_back, is_bad):
    world = Checked(4, ["n0"] * is_bad)
    come_back(world)
    world.submit("pinned", 1, nodeSelector={"kubernetes.io/hostname": "n0"})
    assert not world.wait(10).nodes("pinned")
    assert "closed until a node check ends" in world.condition("Scheduled", "pinned")["message"]
    assert not world.gang("pinned").get("unplaceable")
    assert world.wait(60).nodes("pinned") == ["n0"] * (not is_bad)
    assert world.verdicts("Failed") == ["n0"] * is_bad


def test_a_node_that_returns_to_a_full_cluster_opens_when_no_partner_has_come():
    world = Checked(2).submit("busy", 1, nodeSelector={"kubernetes.io/hostname": "n1"})
    lose_and_regain(world)
    assert not world.submit("next", 1).wait(290).nodes("next")
    assert (world.wait(15).nodes("next"), world.tried) == (["n0"], [])


def test_a_node_stays_out_under_clusterd_and_until_it_is_released_and_passes():
    world = started(4, 2, ["n0"])
    world.relay()
    lose_and_regain(world)
    world.remove(ASCEND_JOB, Key("default", "train"))
    world.submit("pinned", 1, nodeSelector={"kubernetes.io/hostname": "n0"})
    assert "piton release n0" in world.wait(60).condition("Scheduled", "pinned")["message"]
    release(world)
    assert (world.wait(100).verdicts("Failed"), world.nodes("pinned")) == (["n0"], [])
    world.bad.clear()
    release(world)
    assert not world.wait(10).nodes("pinned")
    assert world.wait(20).nodes("pinned") == ["n0"]


def test_a_forced_release_skips_the_check():
    world = started(4, 2, ["n0"])
    release(world, checks_again=False)
    assert world.submit("last", 2).nodes("last").count("n0") == 1


def test_a_node_that_has_another_jobs_pod_is_never_checked():
    world = Checked(4).submit("helper", 1, 0, nodeSelector={"kubernetes.io/hostname": "n0"})
    assert world.start(pods=3, keys=CHECK).wait(100).state() == "Running"
    assert world.tried == [("n1", "n2")]


def test_a_check_is_outside_queues_and_a_tenants_label_gains_nothing():
    world = Checked(4)
    team = {"metadata": {"name": "team"}, "spec": {"guarantee": {"resource": {objects.CHIP: 32}}}}
    world.put(QUEUE, team)
    world.patch(QUEUE, Key("", "default"), {"spec": {"capability": {objects.CHIP: 0}}})
    world.start(pods=4, keys=CHECK, run_policy={"schedulingPolicy": {"queue": "team"}})
    world.start("cheat", labels={"piton.sh/node-check": "true"}).wait(30)
    assert (world.state(), world.verdicts("Passed")) == ("Running", ["n0", "n1", "n2", "n3"])
    assert world.condition("Scheduled", "cheat")["reason"] == "QueueFull"


@pytest.mark.parametrize("edit", [None, {"spec": {"runPolicy": {"suspend": True}}}])
def test_a_check_ends_cleanly_when_its_job_is_deleted_or_suspended(edit):
    world = Checked(4).start(pods=4, keys=CHECK).wait(5)
    world.edit(edit) if edit else world.remove(ASCEND_JOB, Key("default", "train"))
    assert world.start("next", 4).wait(30).state("next") == "Running"
    assert not any("check" in world.result(node) for node in world.nodes("next"))


def test_a_fault_that_is_reported_during_a_check_blames_nobody():
    world = Checked(5, ["n1"]).start(pods=4, keys=CHECK).wait(25)
    world.break_chip("n1", 0)
    assert (world.wait(100).state(), world.verdicts("Failed")) == ("Running", [])


def test_an_elastic_job_keeps_its_size_through_a_check():
    policy = {"schedulingPolicy": {"minAvailable": 2}}
    world = Checked(4).start(pods=6, keys=CHECK | {"piton.sh/elastic": "true"}, run_policy=policy)
    assert (len(world.wait(30).nodes()), len(world.tried)) == (4, 2)


def test_an_edit_during_a_check_does_not_escape_the_queues_limits():
    world = Checked(4).start(keys=CHECK, run_policy={"schedulingPolicy": {"queue": "default"}})
    marks = {"annotations": {"piton.sh/borrowing-limit": "0", "piton.sh/share-weight": "1"}}
    world.patch(QUEUE, Key("", "default"), {"metadata": marks})
    world.put(QUEUE, {"metadata": {"name": "team", "annotations": {"piton.sh/share-weight": "1"}}})
    world.wait(5).submit("rival", 4, run_policy={"schedulingPolicy": {"queue": "team"}})
    world.edit({"spec": {"replicaSpecs": {"Worker": {"replicas": 3}}}})
    assert not world.wait(100).nodes()


def test_a_job_whose_check_finds_a_bad_node_keeps_its_place_in_the_queue():
    world = Checked(4, ["n1"]).submit("first", 1).start(pods=4, keys=CHECK)
    since = world.gang()["waitingSince"]
    world.wait(50).remove(ASCEND_JOB, Key("default", "first"))
    assert world.wait(100).verdicts("Failed") == ["n1"]
    assert world.gang()["waitingSince"] == since


def test_a_borrowed_node_is_given_up_to_another_jobs_recovery():
    world = Checked(4).submit("running", labels=RETRIES)
    world.bad = {"n2": "hang"}
    world.start(pods=1, keys=CHECK).wait(5).break_chip("n1", 0)
    assert world.wait(5).nodes("running") == ["n0", "n3"]
    assert (world.state(), world.verdicts("Failed")) == ("Running", [])


def test_pairs_that_passed_while_the_operator_was_away_have_passed():
    world = Checked(6).start(pods=6, keys=CHECK).wait(5)
    world.now += 400
    world.run_kubelets()
    world.restart_operator()
    assert len(world.wait(5).verdicts("Passed")) == 6


def test_a_node_that_is_released_while_cordoned_is_checked_when_it_is_uncordoned():
    world = started(5, 2, ["n0"])
    world.patch(NODE, Key("", "n0"), {"spec": {"unschedulable": True}})
    release(world)
    world.run(400).patch(NODE, Key("", "n0"), {"spec": {"unschedulable": False}})
    assert world.wait(100).verdicts("Failed") == ["n0"]


def test_a_check_that_is_under_way_when_checks_are_turned_off_ends():
    world = Checked(4).start(pods=4, keys=CHECK).wait(5)
    world.settings = world.settings.model_copy(update={"node_check_template": ""})
    world.restart_operator()
    assert world.wait(30).state() == "Running"
    assert not any("check" in world.result(node) for node in world.nodes())


@pytest.mark.parametrize("rank", ["fixed", "random"])
def test_a_hundred_jobs_that_always_crash_leave_no_node_out_and_no_job_waiting(rank):
    chance, world = (
        random.Random(1),
        Checked(12, node_check_min_nodes=4, health_stale_seconds=99_999),
    )
    labels, policy = RETRIES | {"fault-retry-times": "3"}, {"cleanPodPolicy": "All"}
    jobs, alive = [f"j{number}" for number in range(100)], []
    while jobs or alive:
        while jobs and len(alive) < 4:
            alive.append(jobs.pop())
            world.start(alive[-1], chance.randint(2, 4), {}, labels, run_policy=policy)
        for job in [each for each in alive if world.state(each) == "Running"]:
            pod = "worker-0" if rank == "fixed" else chance.choice(list(world.pods(job)))
            world.end_pod(f"{job}-{pod}", 1, life=100)
        world.wait(20, step=20)
        for job in [each for each in alive if world.state(each) == "Failed"]:
            alive.remove(job)
            world.remove(ASCEND_JOB, Key("default", job))
        world.stored[EVENT].clear()
        assert not world.verdicts("Failed")
        assert world.now < 1_800_020_000, f"{alive} do not get to run"
    assert len(world.tried) > 20
    assert not world.wait(100, step=10).stored[POD]
    world.submit("all", 12, annotations={"piton.sh/check-nodes": "false"})
    assert world.state("all") == "Running"
