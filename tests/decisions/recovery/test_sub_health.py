"""The four sub-health strategies, with and without somewhere to go."""

import hashlib
import json

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, NODE, POD
from piton.cluster.actions import Delete
from tests.simulation.world import World
from tests.support.objects import (
    FORCE,
    GRACE,
    apart_from,
    chip_fault,
    env_of,
    pod_term,
    reset_config,
)

RESET = Key("default", "reset-config-train")
HOT = {"subHealthyStrategy": "hotSwitch"}
DRIVEN = FORCE | HOT | {"process-recover-enable": "on"}
OLD = "train-worker-0"


def reset(world):
    data = world.stored[CONFIG_MAP][RESET]["data"]
    assert data["checkCode"] in ("", hashlib.sha256(data["reset.json"].encode()).hexdigest())
    return json.loads(data["reset.json"])


def slowed(nodes, labels, node="n1", **options):
    world = World(nodes)
    world.put(CONFIG_MAP, reset_config())
    world.submit(labels=labels, terminationGracePeriodSeconds=360, **options)
    world.slow_chip(node)
    return world


def spare_of(world):
    (name,) = (name for name in world.pods() if "-hot-" in name)
    return f"train-{name}"


def marks(world, pod):
    return world.stored[POD][Key("default", pod)]["metadata"]["annotations"]


# Strategy, mode, nodes; then the job's state, its nodes, and the grace that its pods got.
CASES = {
    "ignore stays": ("ignore", FORCE, 3, "Running", ["n0", "n1"], set()),
    "graceExit is graceful under force": ("graceExit", FORCE, 3, "Running", ["n0", "n2"], {360}),
    "graceExit leaves with no spare": ("graceExit", GRACE, 2, "Restarting", [], {360}),
    "forceExit forces under grace": ("forceExit", GRACE, 3, "Running", ["n0", "n2"], {1}),
    "forceExit leaves with no spare": ("forceExit", FORCE, 2, "Restarting", [], {1}),
    "hotSwitch takes the spare": ("hotSwitch", GRACE, 3, "Running", ["n0", "n2"], {1}),
    "hotSwitch waits for a spare": ("hotSwitch", FORCE, 2, "Running", ["n0", "n1"], set()),
    "the default leaves if it fits": (None, FORCE, 3, "Running", ["n0", "n2"], {360}),
    "the default stays if it does not": (None, FORCE, 2, "Running", ["n0", "n1"], set()),
    "nothing moves without a mode": ("forceExit", {}, 3, "Running", ["n0", "n1"], set()),
}


@pytest.mark.parametrize(
    ("strategy", "mode", "size", "state", "nodes", "graces"), CASES.values(), ids=CASES
)
def test_strategies(strategy, mode, size, state, nodes, graces):
    world = slowed(size, mode | ({"subHealthyStrategy": strategy} if strategy else {})).settle()
    assert (world.state(), world.nodes()) == (state, nodes)
    assert {grace for _, grace in world.graces()} == graces
    stays_unwillingly = "n1" in nodes and strategy != "ignore"
    assert (
        "80CD8008" in world.condition("HardwareHealthy").get("message", "")
    ) == stays_unwillingly


@pytest.mark.parametrize("labels", [FORCE, FORCE | HOT], ids=["default", "hotSwitch"])
def test_it_moves_when_a_node_appears(labels):
    world = slowed(2, labels).wait(100)
    world.add_node("n2")
    assert world.settle().nodes() == ["n0", "n2"]
    assert not world.condition("HardwareHealthy")


def test_a_slow_job_is_not_failed_for_its_backoff_limit():
    world = slowed(4, FORCE, run_policy={"backoffLimit": 1}).settle()
    world.slow_chip("n2")
    assert (world.settle().state(), world.nodes()) == ("Running", ["n0", "n2"])


def test_grace_exit_signals_before_it_deletes_and_withdraws_the_signal_before_the_next_start():
    world = slowed(3, FORCE)
    world.slow_to_stop.add("train-master-0")
    world.writes.clear()
    assert reset(world.settle())["GracefulExit"] == 1
    order = [
        each.key == RESET for each in world.writes if each.key == RESET or isinstance(each, Delete)
    ]
    assert order == [True, False, False]
    assert reset(world.wait(360))["GracefulExit"] == 0
    assert list(reset(world)) == [
        *("RankList", "UpdateTime", "RetryTime", "FaultFlushing", "GracefulExit"),
        "RestartFaultProcess",
    ]


def test_a_hot_switch_keeps_the_rank_and_the_survivors_and_tells_them():
    world = World(3)
    world.put(CONFIG_MAP, reset_config())
    apart = apart_from(pod_term({"job-name": "train"}))
    before = world.submit(labels=FORCE | HOT, affinity=apart).pods()
    world.plugins_paused = True
    world.slow_chip("n1")

    spare = spare_of(world.settle())
    assert world.nodes() == ["n0", "n1", "n2"]
    assert world.table()["server_list"][1]["server_id"] == "192.0.2.2"
    assert world.job()["status"]["replicaStatuses"]["Worker"] == {"active": 1}

    world.plugins_paused = False
    after = world.settle().pods()
    assert list(after) == ["master-0", spare.removeprefix("train-")]
    assert after["master-0"] == before["master-0"]
    assert env_of(list(after.values())[1]) == env_of(before["worker-0"])
    assert "podType" not in marks(world, spare)
    assert world.table()["server_list"][1]["server_id"] == "192.0.2.3"
    assert reset(world)["RetryTime"] == 1
    assert (world.remedies(), world.gang()["restarts"]) == ([("SubHealthFault", "HotSwitch")], 0)


def test_names_do_not_grow_with_each_switch():
    world = slowed(4, FORCE | HOT).settle()
    first = spare_of(world)
    world.slow_chip("n2")
    assert spare_of(world.settle()) != first
    assert len(spare_of(world)) == len(first)
    assert reset(world)["RetryTime"] == 2


def test_rank_0_holds_its_replacement_and_then_restarts_gracefully():
    world = slowed(3, FORCE | HOT, "n0")
    world.slow_to_stop.add(OLD)
    assert reset(world.settle())["GracefulExit"] == 1
    assert world.submit("latecomer", 1).wait(360).nodes() == ["n2", "n1"]
    assert (world.gang()["attempt"], world.gang()["restarts"]) == (1, 0)


@pytest.mark.parametrize(
    "mishap",
    [
        lambda world: world.end_pod(spare_of(world), 1),
        lambda world: world.delete_pod(Key("default", spare_of(world))),
        lambda world: world.break_chip("n2", 0),
        lambda world: world.wait(600),
    ],
    ids=["it crashes", "it is deleted", "its chip breaks", "it never starts"],
)
def test_a_spare_that_fails_costs_the_job_nothing_and_another_follows(mishap):
    world = World(4).submit(labels=FORCE | HOT)
    before, world.plugins_paused = world.uids(), True
    world.slow_chip("n1")
    mishap(world.settle())
    assert (world.settle().uids(), world.remedies()) == (before, [])
    world.plugins_paused = False
    assert world.wait(60).remedies() == [("SubHealthFault", "HotSwitch")]


def test_a_switch_is_called_off_if_the_chip_recovers():
    world = World(3).submit(labels=FORCE | HOT)
    before, world.plugins_paused = world.uids(), True
    world.slow_chip("n1")
    world.settle().report("n1")
    assert world.settle().uids() == before


def test_a_real_fault_during_a_switch_is_handled_at_once():
    world = World(4).submit(labels=FORCE | HOT)
    world.plugins_paused = True
    world.slow_chip("n1")
    world.settle().break_chip("n0", 0)
    assert world.settle().nodes() == ["n2", "n3"]
    assert world.remedies() == [("CardUnhealthy", "RestartJob")]


@pytest.mark.parametrize(("size", "nodes"), [(3, ["n0", "n2"]), (2, ["n0", "n1"])])
def test_a_pod_that_clusterd_blames_does_not_restart_onto_its_own_node(size, nodes):
    world = World(size).submit(labels=FORCE)
    world.patch(POD, Key("default", OLD), {"metadata": {"labels": {"fault-type": "SubHealth"}}})
    assert (world.settle().nodes(), world.gang()["attempt"]) == (nodes, size - 2)


@pytest.mark.parametrize(
    "mishap",
    [
        lambda world: world.end_pod(spare_of(world), 1, reason="UnexpectedAdmissionError"),
        lambda world: world.patch(NODE, Key("", "n2"), {"spec": {"unschedulable": True}}),
    ],
    ids=["refused", "cordoned"],
)
def test_the_next_spare_tries_another_node(mishap):
    world = World(4).submit(labels=FORCE | HOT)
    world.plugins_paused = True
    world.slow_chip("n1")
    mishap(world.settle())
    world.settle().plugins_paused = False
    assert world.wait(60).nodes() == ["n0", "n3"]


def test_a_request_that_a_dead_clusterd_left_on_a_healthy_pod_starts_nothing():
    world = World(3).submit(labels=DRIVEN)
    assert len(world.annotate(OLD, inHotSwitchFlow="true", needOperatorOpe="create").pods()) == 2


def test_clusterd_drives_even_where_its_reports_are_not_used_but_never_rank_0():
    world = World(3, use_cluster_info_manager=False).submit(labels=DRIVEN)
    world.slow_chip("n1")
    world.relay()
    assert world.settle().nodes() == ["n0", "n1"]
    world.report("n1")
    world.slow_chip("n0")
    assert world.settle().nodes() == ["n2", "n1"]


class TestDrivenByClusterD:
    @pytest.fixture
    def world(self):
        world = slowed(3, DRIVEN)
        slow = {"faults": [chip_fault(0, "SubHealthFault")]}
        world.relay(n0={}, n1=slow, n2={})
        assert list(world.settle().pods()) == ["master-0", "worker-0"]
        return world.annotate(OLD, inHotSwitchFlow="true", needOperatorOpe="create")

    def test_the_handshake(self, world):
        spare = spare_of(world)
        assert (
            marks(world, spare).items()
            >= {
                "inHotSwitchFlow": "true",
                "podType": "backup",
                "backupSourcePodName": OLD,
                "hccl/rankIndex": "1",
            }.items()
        )
        assert "needOperatorOpe" not in marks(world, OLD)
        assert marks(world, OLD)["backupNewPodName"] == spare
        assert world.wait(700).nodes() == ["n0", "n1", "n2"]

        world.slow_to_stop.add(OLD)
        world.annotate(OLD, needVolcanoOpe="delete")
        assert (marks(world, OLD)["inHotSwitchFlow"], marks(world, spare)["podType"]) == (
            "true",
            "backup",
        )
        assert world.wait(1).nodes() == ["n0", "n2"]
        assert marks(world, spare).keys() & {
            "podType",
            "backupSourcePodName",
            "inHotSwitchFlow",
        } == {"inHotSwitchFlow"}
        assert world.table()["server_list"][1]["server_id"] == "192.0.2.3"
        assert reset(world) == {"status": "initializing"}

    def test_it_cancels(self, world):
        assert list(world.annotate(spare_of(world), needOperatorOpe="delete").pods()) == [
            "master-0",
            "worker-0",
        ]
        assert world.wait(700).remedies() == []

    def test_the_spare_is_deleted(self, world):
        world.delete_pod(Key("default", spare_of(world)))
        assert not marks(world.settle(), OLD).keys() & {"inHotSwitchFlow", "backupNewPodName"}

    def test_it_gives_up_through_rank_0(self, world):
        blame = {"annotations": {"needVolcanoOpe": "delete"}, "labels": {"fault-type": "SubHealth"}}
        world.patch(POD, Key("default", "train-master-0"), {"metadata": blame})
        assert world.settle().remedies() == [("SubHealthFault", "RestartJob")]

    def test_it_dies_and_we_finish(self, world):
        world.report("n0", free=[])
        assert world.wait(90).nodes() == ["n0", "n2"]
