"""LeaderWorkerSet, the Infer Operator and AIBrix: ranks, gangs, faults and updates."""

import pytest

from piton.api import names
from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, DISRUPTION_BUDGET, POD, POD_GROUP, STATEFUL_SET
from tests.simulation.external import pod, pod_group, template
from tests.simulation.serving import (
    GROUP_NAME,
    InstanceSet,
    L,
    LeaderWorkerSet,
    Serving,
    StormService,
)
from tests.support.objects import CHIP, FORCE

GANG = pytest.mark.parametrize("gang", [True, False], ids=["gang on", "gang off"])
OME = {
    "labels": FORCE | {"pod-rescheduling": "on", "ome.io/inferenceservice": "m"},
    "annotations": {
        "huawei.com/recover_policy_path": "pod",
        "huawei.com/schedule_minAvailable": "3",
    },
}
STARTS = pytest.mark.parametrize(
    "start", [{}, {"leader_ready": True}, {"exclusive": "rack"}], ids=str
)


def in_racks(*sizes, **settings):
    world = Serving(**settings)
    for rack, size in zip("abcd", sizes, strict=False):
        for number in range(size):
            world.add_node(f"{rack}{number}", labels={"rack": rack})
    return world


def tables(world):
    names = (key.name for key in world.stored[CONFIG_MAP] if key.name.startswith("rings-config-"))
    return sorted(name.removeprefix("rings-config-") for name in names)


@GANG
def test_a_leader_has_rank_0_in_every_group_and_each_group_has_a_table(gang):
    world = Serving(6)
    LeaderWorkerSet(world, replicas=3, gang=gang)
    assert world.wait(3).serving("m-") == {
        f"m-{g}{w}": r for g in range(3) for r, w in enumerate(("", "-1"))
    }
    assert tables(world) == ["m-0", "m-1", "m-2"]
    assert world.table("m-2")["server_count"] == "2"
    assert [raw["status"]["phase"] for raw in world.stored[POD_GROUP].values()] == ["Running"] * 3


@GANG
@STARTS
def test_each_instance_stays_in_one_super_pod(gang, start):
    world = Serving()
    for number, super_pod in enumerate((1, 2, 3, 1, 2, 3)):
        world.add_node(
            f"n{number}",
            "module-a3-16",
            chips=16,
            super_pod=super_pod,
            labels={"rack": str(super_pod)},
        )
    LeaderWorkerSet(world, replicas=3, gang=gang, chips=16, annotations={"sp-block": "32"}, **start)
    places = world.wait(9).places()
    assert [int(places[f"m-{g}-1"][1]) - int(places[f"m-{g}"][1]) for g in range(3)] == [3] * 3


@GANG
@STARTS
def test_leaders_never_take_the_room_that_workers_need(gang, start):
    world = in_racks(1, 2, 1)
    LeaderWorkerSet(world, replicas=4, gang=gang, **OME, **start)
    whole = ["m-0", "m-0-1"] + ([] if "exclusive" in start else ["m-1", "m-1-1"])
    assert sorted(world.wait(20).places()) == whole


@GANG
def test_a_worker_s_seat_is_held_for_as_long_as_its_leader_loads(gang):
    world = Serving(2)
    lws = LeaderWorkerSet(world, gang=gang, leader_ready=True)
    lws.loading = True
    world.wait(5).submit(pods=1).skip(600)
    assert (world.places("m-"), world.nodes()) == ({"m-0": "n0"}, [])
    assert "yet to make 1 worker, for which n1 is held" in world.gang_of("m-0")["message"]
    lws.loading = False
    assert world.wait(2).places("m-") == {"m-0": "n0", "m-0-1": "n1"}


@GANG
def test_a_held_seat_that_fails_is_found_again(gang):
    world = Serving(3)
    lws = LeaderWorkerSet(world, gang=gang, leader_ready=True)
    lws.loading = True
    world.wait(5).break_chip("n1", 0)
    world.wait(2).submit(pods=1).wait(2)
    assert "for which n2 is held" in world.gang_of("m-0")["message"]
    assert "1 held for a served model (n2)" in world.gang()["message"]
    lws.loading = False
    assert world.wait(2).places("m-") == {"m-0": "n0", "m-0-1": "n2"}


def test_a_leader_whose_workers_cannot_follow_starts_elsewhere():
    world = in_racks(2, 2)
    lws = LeaderWorkerSet(world, leader_ready=True, exclusive="rack")
    lws.loading = True
    world.wait(5).break_chip("a1", 0)
    lws.loading = False
    assert world.wait(280, 10).places() == {"m-0": "a0"}
    assert sorted(world.wait(40).places().values()) == ["b0", "b1"]


def test_of_leaders_that_are_smaller_than_their_workers_one_gives_way():
    world = Serving(2)
    LeaderWorkerSet(world, replicas=2, gang=False, leader_ready=True, leader={"chips": 4})
    assert any(name.count("-") == 2 for name in world.wait(360, 3).places())


def test_held_seats_are_reclaimed_like_used_ones():
    world = Serving(2, preemption=True)
    lws = LeaderWorkerSet(world, size=3, leader_ready=True, leader={"chips": 0}, queue="x")
    lws.loading = True
    world.wait(5).add("train", "y").wait(60)
    assert len(world.nodes()) == 1


def test_a_leader_of_too_many_workers_is_refused():
    world = Serving(1)
    LeaderWorkerSet(world, size=20_000, leader_ready=True)
    assert "before 19999 workers" in world.wait(3).gang_of("m-0")["message"]


def test_a_leader_without_chips_holds_chips_for_its_workers_on_other_nodes():
    world = Serving(2)
    world.add_node("cpu", chips=0, labels={"pool": "cpu"})
    leader = {"chips": 0, "nodeSelector": {"pool": "cpu"}}
    LeaderWorkerSet(world, replicas=2, size=3, leader_ready=True, leader=leader)
    assert world.wait(5).places() == {"m-0": "cpu", "m-0-1": "n0", "m-0-2": "n1"}


def test_leaders_do_not_fill_their_queue_s_cap():
    world = Serving(4).add_queue("x", {"capability": {CHIP: 16}})
    lws = LeaderWorkerSet(world, replicas=2, leader_ready=True, queue="x")
    lws.loading = True
    world.wait(5)
    lws.loading = False
    assert sorted(world.wait(5).places()) == ["m-0", "m-0-1"]


def test_volcano_s_own_groups_do_not_split_an_instance():
    world = Serving(3)
    LeaderWorkerSet(world, replicas=2, gang=False)
    world.run_kubelets()
    world.run_kubelets()
    for key, raw in list(world.stored[POD].items()):
        (owner,) = raw["metadata"]["ownerReferences"]
        world.put(POD_GROUP, pod_group(name := f"podgroup-{owner['uid']}", {"minMember": 1}, owner))
        world.patch(POD, key, {"metadata": {"annotations": {"scheduling.k8s.io/group-name": name}}})
    assert sorted(world.wait(5).places()) == ["m-0", "m-0-1"]


@GANG
@STARTS
@pytest.mark.parametrize("keys", [OME, {"labels": FORCE}], ids=["OME", "force"])
def test_a_fault_stays_in_its_instance_which_returns_before_a_waiting_job(gang, start, keys):
    world = in_racks(3, 2)
    LeaderWorkerSet(world, replicas=2, gang=gang, **keys, **start)
    world.wait(6).submit(pods=2)
    before, places = world.pod_uids(), world.places()
    hit = next(g for g in range(2) if places[f"m-{g}"][0] == "a")
    world.break_chip(places[f"m-{hit}-1"], 0)
    assert world.wait(10).replaced_since(before) == [f"m-{hit}", f"m-{hit}-1"]
    assert (len(world.places("m-")), world.nodes()) == (4, [])
    assert any(each.startswith("CardUnhealthy") for each in world.told("LeaderWorkerSet"))


@GANG
@STARTS
def test_a_rolling_update_finishes_on_a_full_cluster_with_a_job_waiting(gang, start):
    world = in_racks(2, 2)
    lws = LeaderWorkerSet(world, replicas=2, gang=gang, **start)
    world.wait(6).submit(pods=1)
    world.slow_to_stop = {"m-0-1", "m-1-1"}
    lws.revision = "r2"
    revisions = [
        raw["metadata"]["labels"][L + "template-revision-hash"]
        for raw in world.wait(90).named("m-")
    ]
    assert (revisions, len(world.places("m-")), world.nodes()) == (["r2"] * 4, 4, [])
    lws.replicas = 1
    assert world.wait(70).state() == "Running"


def test_a_rolling_update_finishes_in_a_full_queue():
    world = Serving(6).add_queue("default", {"capability": {CHIP: 32}})
    lws = LeaderWorkerSet(world, replicas=2)
    world.wait(6).submit(pods=1)
    world.slow_to_stop = {"m-0", "m-1"}
    lws.revision = "r2"
    assert (len(world.wait(90).places("m-")), world.nodes()) == (4, [])


def test_one_slow_pod_does_not_keep_its_instance_s_chips_for_long():
    world = Serving(2)
    lws = LeaderWorkerSet(world, terminationGracePeriodSeconds=3600)
    world.wait(3).slow_to_stop = {"m-0"}
    lws.replicas = 0
    assert world.wait(2).submit(pods=1).wait(200, 10).nodes() == []
    assert world.wait(120, 10).nodes() == ["n1"]


def test_a_new_leader_in_a_user_s_group_leaves_the_older_instance_alone():
    world = Serving(4)
    world.put(POD_GROUP, pod_group("mine", {"minMember": 2}))
    lws = LeaderWorkerSet(world, gang=False, annotations={GROUP_NAME: "mine"})
    world.wait(5)
    lws.replicas = 2
    assert world.wait(5).serving("m-") == {"m-0": 0, "m-0-1": 1, "m-1": 2, "m-1-1": 3}
    assert tables(world) == ["mine"]


def test_the_groups_that_an_earlier_release_made_by_stateful_set_are_removed():
    world = Serving(2)
    LeaderWorkerSet(world, gang=False)
    for raw in world.wait(3).named("m-"):
        (owner,) = raw["metadata"]["ownerReferences"]
        group = pod_group(f"podgroup-{owner['uid']}", {"minMember": 1}, owner)
        group["metadata"]["labels"] = {names.AUTOMATIC: "true", names.SCHEDULER: "volcano"}
        world.put(POD_GROUP, group)
    assert [key.name for key in world.wait(3).stored[POD_GROUP]] == ["podgroup-m-0-r1"]


def test_a_leader_that_returns_before_its_old_group_is_collected_waits_for_the_new_one():
    world = Serving(4)
    lws = LeaderWorkerSet(world)
    old = world.wait(3).find("m-0")
    world.is_paused, world.collect_garbage = True, lambda: None
    world.remove(POD, Key("default", "m-0"))
    world.now += 1
    world.put(
        POD,
        pod("m-0", lws.template_of(lws.leader, 0, 0, "r1"), old["metadata"]["ownerReferences"][0]),
    )
    assert "m-0" not in world.wait(5).places()
    del world.collect_garbage
    world.is_paused = False
    assert world.wait(5).serving("m-") == {"m-0": 0, "m-0-1": 1}


def test_labels_that_would_name_a_path_make_no_instance():
    world = Serving(1)
    keys = {L + "name": "A_b", L + "group-index": "0", L + "worker-index": "0"}
    owner = world.make(STATEFUL_SET, "set", replicas=1)
    world.put(POD, pod("set-0", template(labels=keys, annotations={L + "size": "2"}), owner))
    assert (world.wait(3).places(), tables(world)) == ({"set-0": "n0"}, ["set"])


def protect(world, allowed):
    spec = {"selector": {"matchLabels": {L + "name": "m"}}}
    raw = {"metadata": {"name": "m", "namespace": "default"}, "spec": spec}
    world.put(DISRUPTION_BUDGET, raw | {"status": {"disruptionsAllowed": allowed}})


@pytest.mark.parametrize(("allowed", "left"), [(2, 2), (1, 4)])
def test_preemption_takes_a_whole_instance_and_never_more_than_its_budget(allowed, left):
    world = Serving(4, preemption=True)
    LeaderWorkerSet(world, replicas=2, queue="x")
    protect(world.wait(3), allowed)
    world.add("train", "y").wait(60)
    assert (len(world.places("m-")), len(world.nodes())) == (left, left == 2)


@pytest.mark.parametrize(("allowed", "moves"), [(2, True), (1, False)])
def test_defragmentation_moves_a_whole_instance_within_its_budget(allowed, moves):
    world = Serving(2, preemption=True)
    world.add_foreign_pod("filler", "n0", range(4))
    LeaderWorkerSet(world, chips=2, queue="x", nodeSelector={})
    protect(world.wait(3), allowed)
    world.add_foreign_pod("other", "n1", range(4))
    world.remove(POD, Key("default", "filler"))
    world.add("train", "x").wait(120)
    assert set(world.places("m-").values()) == {"n1" if moves else "n0"}
    assert (len(world.places("m-")), world.nodes()) == (2, ["n0"] * moves)


@GANG
def test_the_infer_operator_s_table_is_named_after_the_workload(gang):
    world = Serving(4)
    InstanceSet(world, 2, gang=gang)
    assert tables(world.wait(4)) == ["my-test-0-prefill-0", "my-test-0-prefill-1"]
    assert world.serving("my-test-0-prefill-1") == {
        "my-test-0-prefill-1-0": 0,
        "my-test-0-prefill-1-1": 1,
    }


@pytest.mark.parametrize(
    "volume",
    [
        {"name": "table", "configMap": {"name": "rings-config-pg-my-test-0-prefill-0"}},
        {"name": "ranktable", "hostPath": {"path": "/tables/default.pg-my-test-0-prefill-0/"}},
    ],
)
def test_a_pod_that_mounts_the_group_s_name_keeps_it(volume):
    world = Serving(2)
    InstanceSet(world, volumes=[volume])
    assert tables(world.wait(3)) == ["pg-my-test-0-prefill-0"]


def test_inferserviceid_on_pods_draws_roles_into_one_super_pod():
    world = Serving()
    for number, super_pod in enumerate((1, 1, 1, 2, 2)):
        world.add_node(f"n{number}", "module-a3-16", chips=16, super_pod=super_pod)
    keys = {
        "labels": {"inferserviceid": "u"},
        "annotations": {"huawei.com/schedule_policy": "chip2-node16-sp"},
    }
    InstanceSet(world, size=2, chips=16, **keys)
    InstanceSet(world.wait(3), size=1, role="decode", chips=16, **keys)
    assert sorted(world.wait(3).places().values()) == ["n0", "n1", "n2"]


def test_the_groups_that_a_scale_down_leaves_hold_nothing():
    world = Serving(4).add_queue("default", {"capability": {CHIP: 32}})
    role = InstanceSet(world, 2)
    world.wait(3).submit(pods=2)
    role.replicas = 1
    assert (world.wait(35).state(), len(world.stored[POD_GROUP])) == ("Running", 3)
    assert not world.gang_of("my-test-0-prefill-1")["seats"]


@GANG
def test_under_external_force_the_operator_restarts_one_instance(gang):
    world = Serving(5)
    InstanceSet(world, 2, gang=gang, labels={"fault-scheduling": "external-force"})
    world.wait(4).submit(pods=2)
    before = world.pod_uids()
    world.break_chip(world.places()["my-test-0-prefill-1-1"], 0)
    assert world.wait(10).replaced_since(before) == [
        "my-test-0-prefill-1-0",
        "my-test-0-prefill-1-1",
    ]
    assert (len(world.places("my-")), world.graces()) == (4, [])


def test_part_of_an_infer_operator_s_instance_is_never_evicted():
    world = Serving(3)
    InstanceSet(world, **OME)
    world.wait(3).is_paused = True
    world.break_chip("n1", 0)
    assert len(world.wait(2).graces()) == 2


def storm(size, nodes, **options):
    world = Serving(nodes)
    service = StormService(world, {"prefill": 2, "decode": 1}, size, **options)
    return world.wait(4), service


@pytest.mark.parametrize(
    ("size", "nodes", "gangs", "bound"), [(1, 3, 1, 3), (1, 2, 1, 0), (2, 6, 3, 6), (2, 5, 3, 4)]
)
def test_a_storm_service_s_gangs(size, nodes, gangs, bound):
    world, _ = storm(
        size, nodes, annotations={"huawei.com/schedule_minAvailable": "3"} if size == 1 else {}
    )
    assert (len(world.stored[POD_GROUP]), len(world.places())) == (gangs, bound)


def test_pod_sets_that_share_a_group_start_and_fail_each_by_itself():
    world = Serving(5)
    world.put(POD_GROUP, pod_group("mine", {"minMember": 2}))
    StormService(world, {"p": 3}, 2, labels=FORCE, annotations={GROUP_NAME: "mine"})
    before, bound = world.wait(5).pod_uids(), sorted(world.places())
    assert bound == [f"storm-p-{n}-r1-{k}" for n in range(2) for k in "yz"]
    world.break_chip(world.places()[bound[0]], 0)
    assert (world.wait(20).replaced_since(before), len(world.places())) == (bound[:2], 4)


def test_a_pod_set_s_ranks_are_its_indices():
    assert storm(2, 6)[0].serving("storm-decode") == {
        "storm-decode-0-r1-z": 0,
        "storm-decode-0-r1-y": 1,
    }


@pytest.mark.parametrize(
    ("size", "replaced"),
    [(1, ["storm-decode-0-r1"]), (2, ["storm-decode-0-r1-y", "storm-decode-0-r1-z"])],
)
def test_a_fault_takes_the_pod_set_or_the_one_pod(size, replaced):
    world, _ = storm(size, 3 * size + 1, labels=FORCE)
    before = world.pod_uids()
    world.break_chip(world.places()[replaced[0]], 0)
    assert (world.wait(10).replaced_since(before), len(world.places())) == (replaced, 3 * size)


@pytest.mark.parametrize("size", [1, 2])
def test_a_storm_service_s_update_finishes_on_a_full_cluster(size):
    world, service = storm(size, 3 * size)
    world.submit(pods=1)
    service.revision = "r2"
    assert ["-r2" in name for name in world.wait(40).places()] == [True] * 3 * size
