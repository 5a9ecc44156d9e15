"""A crash restarts at once, and its blame is settled afterwards."""

import pytest

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.api.resources import GANG, POD
from piton.controllers.metrics import Metrics
from tests.simulation.external import DEPLOYMENT, Hosting
from tests.simulation.world import World
from tests.support.objects import FORCE, GRACE

RETRIES = FORCE | {"fault-retry-times": "3"}
ONE_POD = RETRIES | {"pod-rescheduling": "on"}
THRESHOLD = "yarn.container.failure.threshold"
SCOPES = pytest.mark.parametrize("labels", [RETRIES, ONE_POD], ids=["whole job", "one pod"])


def crashed(labels=RETRIES, **options):
    """Three pods run on n0 to n2, and the one on n1 has crashed."""
    world = World(5).submit(pods=3, labels=labels, **options).wait(100)
    return crash(world)


def crash(world, **how):
    world.end_pod("train-worker-0", 1, **how)
    return world.settle()


def spent(world):
    """Of backoffLimit, of the retries and of the roles' budgets, and the failures by node."""
    gang = world.gang()
    roles = gang["budget"]["roles"].values()
    assert all(role["failed"] == role["failedRecently"] for role in roles)
    nodes = {node: n for role in roles for node, n in role["nodes"].items()}
    return gang["restarts"], gang["softwareRestarts"], sum(r["failed"] for r in roles), nodes


def causes(world):
    return [cause for cause, _ in world.remedies()]


@SCOPES
def test_a_crash_is_bound_again_without_any_time_passing(labels):
    world = World(5).submit(pods=3, labels=labels)
    old, began = world.uids(), world.now
    assert (crash(world).state(), world.now) == ("Running", began)
    assert world.uids()["worker-0"] != old["worker-0"]
    assert spent(world.wait(60)) == (1, 1, 1, {"n1": 1})
    assert not world.gang()["unsettled"]


@SCOPES
@pytest.mark.parametrize("node", ["n0", "n1", "n2"])
def test_a_late_fault_gives_the_retry_back_and_leaving_it_is_the_same_incident(labels, node):
    world = crashed(labels, run_policy={"backoffLimit": 1})
    world.wait(9).break_chip(node, 0)
    assert (world.settle().state(), causes(world)) == ("Running", ["CardUnhealthy"])
    assert node not in world.nodes()
    assert spent(world.wait(100)) == (1, 0, 0, {node: 1})


@SCOPES
def test_a_fault_after_the_settle_time_is_another_incident(labels):
    world = crashed(labels)
    world.wait(10).break_chip("n2", 0)
    assert causes(world.settle()) == ["PodFailed", "CardUnhealthy"]
    assert spent(world) == (2, 1, 1, {"n1": 1, "n2": 1})


UNRELATED = {
    "an idle node": lambda world: world.break_chip("n4", 0),
    "a chip that the job does not have": lambda world: world.break_chip("n0", 7),
    "slow hardware": lambda world: world.slow_chip("n0"),
}


@pytest.mark.parametrize("mishap", UNRELATED.values(), ids=UNRELATED)
def test_what_explains_nothing(mishap):
    world = World(5).submit(chips=2, labels=RETRIES | {"subHealthyStrategy": "ignore"})
    mishap(crash(world))
    assert (causes(world.wait(100)), spent(world)[1]) == (["PodFailed"], 1)


def test_only_the_seats_of_the_crashed_attempt_count():
    moves = {"yarn.node.failure.threshold": "0"}
    for node, want in (("n1", ["CardUnhealthy"]), ("n3", ["PodFailed", "CardUnhealthy"])):
        world = crashed(annotations=moves)
        assert world.nodes() == ["n0", "n3", "n2"]
        world.wait(5).break_chip(node, 0)
        assert causes(world.settle()) == want


def test_only_one_further_move_is_free():
    world = crashed()
    world.break_chip("n1", 0)
    world.settle().break_chip("n3", 0)
    assert (causes(world.settle()), spent(world)[0]) == (["CardUnhealthy"] * 2, 2)


@SCOPES
def test_a_dead_machine_explains_a_crash_for_as_long_as_kubernetes_needs(labels):
    world = World(5).submit(pods=3, labels=labels).wait(100)
    world.dead.add("n2")
    crash(world).wait(55).set_ready("n2", False)
    assert causes(world.wait(9)) == ["PodFailed"]
    assert (causes(world.wait(1)), world.nodes()) == (["NodeUnhealthy"], ["n0", "n1", "n3"])
    assert (world.state(), spent(world)) == ("Running", (1, 0, 0, {"n2": 1}))


@pytest.mark.parametrize(("labels", "after"), [(RETRIES, 10), (ONE_POD, 60)])
def test_a_node_that_dies_later_explains_nothing(labels, after):
    world = crashed(labels).wait(after)
    world.set_ready("n2", False)
    assert causes(world.wait(10)) == ["PodFailed", "NodeUnhealthy"]


def test_a_crash_loop_beside_a_dead_peer_uses_every_retry_and_gets_them_all_back():
    world = World(5).submit(pods=3, labels=ONE_POD).wait(100)
    world.dead.add("n2")
    for _ in range(4):
        crash(world).wait(4)
    assert spent(world)[:3] == (3, 3, 3)
    world.wait(34).set_ready("n2", False)
    assert (world.wait(10).state(), spent(world)) == ("Running", (1, 0, 0, {"n2": 1}))
    assert [each.get("partOf") for each in world.gang()["incidents"]] == [None, 1, 1]


def test_a_kubelets_refusal_of_the_bad_chip_is_part_of_the_incident():
    world = crashed()
    world.reject_pod("train-worker-0", "UnexpectedAdmissionError")
    world.wait(3).break_chip("n1", 0)
    assert (world.wait(5).state(), spent(world)) == ("Running", (1, 0, 0, {"n1": 1}))


def test_a_fault_in_the_middle_of_the_new_attempts_binds():
    world = World(3).submit(labels=RETRIES)
    world.end_pod("train-worker-0", 1)
    while world.gang()["phase"] != "Binding":
        world.run_kubelets()
        world.decide()
    world.patch(POD, Key("default", "train-worker-0"), {"spec": {"nodeName": None}})
    world.restart_operator()
    world.break_chip("n1", 0)
    assert (world.settle().nodes(), causes(world)) == (["n0", "n2"], ["CardUnhealthy"])


def test_a_peers_eviction_that_is_reported_late_makes_the_restart_free():
    world = World(5).submit(pods=3, labels=ONE_POD)
    crash(world).wait(2).evict_pod("train-worker-1", 137)
    assert (world.settle().state(), causes(world)) == ("Running", ["PodDisrupted"])
    assert spent(world) == (0, 0, 0, {"n2": 1})


def test_a_fault_while_the_old_pods_stop_needs_no_second_restart():
    world = World(3).submit(labels=GRACE | {"fault-retry-times": "1"})
    world.slow_to_stop.add("train-master-0")
    crash(world).wait(5).break_chip("n1", 0)
    assert (world.wait(30).nodes(), world.gang()["attempt"]) == (["n0", "n2"], 1)
    assert spent(world) == (1, 0, 0, {"n1": 1})


def test_the_back_off_of_a_short_life_is_lifted():
    world = World(3).submit(labels=RETRIES, annotations={THRESHOLD: "5"})
    assert not crash(world, life=1).nodes()
    world.wait(2).break_chip("n1", 0)
    assert world.settle().nodes() == ["n0", "n2"]
    budget = world.gang()["budget"]
    assert (budget["shortInARow"], budget["roles"]["worker"]["startFailed"]) == (0, 0)


def test_a_new_window_has_nothing_to_give_back():
    keys = {f"yarn.container.failure.window.{k}": v for k, v in (("hours", "0"), ("minutes", "2"))}
    world = World(5).submit(pods=3, labels=RETRIES, annotations=keys).wait(118)
    crash(world).wait(4).break_chip("n1", 0)
    assert spent(world.settle()) == (1, 0, 0, {"n1": 1})


def test_a_fault_that_came_while_the_operator_was_away_counts():
    world = crashed()
    world.now += 5
    world.break_chip("n1", 0)
    world.now += 30
    world.restart_operator()
    assert (causes(world.settle()), spent(world)[1]) == (["CardUnhealthy"], 0)


LAST_RETRIES = {
    "fault-retry-times": {"labels": FORCE | {"fault-retry-times": "1"}},
    "failure threshold": {"annotations": {THRESHOLD: "1"}},
}


@pytest.mark.parametrize("options", LAST_RETRIES.values(), ids=LAST_RETRIES)
@pytest.mark.parametrize(("peer_is_dead", "state"), [(True, "Running"), (False, "Failed")])
def test_with_no_retry_left_a_crash_waits_for_a_silent_peer_to_show(options, peer_is_dead, state):
    world = crashed(**options).wait(100)
    world.dead.add("n2")
    assert "Waiting up to 60 s" in crash(world).wait(55).condition("HardwareHealthy")["message"]
    if peer_is_dead:
        world.set_ready("n2", False)
    assert world.wait(10).state() == state


def test_it_waits_no_longer_once_every_peer_has_renewed_its_lease():
    world = crash(World(3).submit(pods=3, labels=FORCE))
    assert world.wait(9).state() == "Running"
    assert world.wait(2).state() == "Failed"


def test_if_every_node_has_reported_a_crash_none_is_dead():
    world = World(2).submit(labels=FORCE)
    world.end_pod("train-master-0", 1)
    assert crash(world).wait(9).state() == "Running"
    assert world.wait(1).state() == "Failed"


def test_a_job_that_clusterd_drives_waits():
    world = World(5).submit(pods=3, labels=RETRIES | {"process-recover-enable": "on"})
    world.relay()
    assert not crash(world).wait(9).remedies()
    assert "ClusterD drives" in world.condition("HardwareHealthy")["message"]
    assert causes(world.wait(1)) == ["PodFailed"]


def test_another_controllers_later_delete_is_the_same_incident():
    world = crashed(RETRIES | {"fault-scheduling": "external-force"})
    assert world.marks("huawei.com/pod-status") == [None, "Unhealthy-pod-failed", None]
    world.delete_pod(Key("default", "train-worker-0"))
    world.wait(5).break_chip("n2", 0)
    world.wait(20).delete_pod(Key("default", "train-worker-1"))
    assert (causes(world.settle()), spent(world)) == (["CardUnhealthy"], (1, 0, 0, {"n2": 1}))
    assert world.nodes() == ["n0", "n1", "n3"]


def test_an_external_workload_gets_its_retry_back_and_is_told():
    world = Hosting(4).deploy(labels=RETRIES)
    world.restart_container(min(world.serving()))
    assert world.wait(3).incidents() == [("PodFailed", "RestartJob")]
    world.break_chip("n1", 0)
    assert world.wait(3).incidents() == [("CardUnhealthy", "RestartJob")]
    assert (len(world.serving()), world.only(GANG)["status"]["softwareRestarts"]) == (2, 0)
    assert any("retry is given back" in each for each in world.told(DEPLOYMENT.kind))


def test_describe_says_what_happened():
    world = crashed()
    world.break_chip("n2", 0)
    restarted = world.settle().condition("Restarted")
    assert restarted["message"] == (
        "Attempt 0 ended: Pod train-worker-0 on node n1 exited with code 1. A later report explains"
        " that, so the retry is given back. Chip Ascend910-0 on node n2 is faulty (code 80E01801,"
        " SeparateNPU), under pod train-worker-1. Moving off it is part of this incident."
        " Left: 3 of 3 retries for crashes (fault-retry-times)."
    )
    assert ("Warning", "CardUnhealthy") in world.events()


class MeteredWorld(World):
    def __init__(self, nodes):
        super().__init__(nodes)
        self.metrics = Metrics(self.cache, None, bool, bool)
        self.metrics.registry.unregister(self.metrics)

    def put(self, resource, raw):
        if resource == GANG and self.stored[GANG]:
            before, after = (GangStatus.model_validate(s) for s in (self.gang(), raw["status"]))
            self.metrics.gang_changed(before, after)
        return super().put(resource, raw)

    def counted(self, name):
        samples = (each for family in self.metrics.registry.collect() for each in family.samples)
        return {s.labels.popitem()[1]: s.value for s in samples if s.name == name and s.value}


@pytest.mark.parametrize(
    ("crashes", "fault", "want"),
    [
        (1, False, {"PodFailed": 1}),
        (1, True, {"CardUnhealthy": 1}),
        (2, True, {"CardUnhealthy": 1}),
    ],
)
def test_metrics_count_an_incident_and_its_cost_once_under_the_final_cause(crashes, fault, want):
    world = MeteredWorld(3).submit(labels=RETRIES)
    for _ in range(crashes):
        world.plugins_paused = True
        crash(world).wait(1).plugins_paused = False
        world.wait(1)
    if fault:
        world.break_chip("n1", 0)
    lost = sum(each["chipSecondsLost"] for each in world.wait(100).gang()["incidents"])
    assert world.counted("piton_incidents_total") == want
    assert world.counted("piton_chip_seconds_lost_total") == dict.fromkeys(want, lost)
