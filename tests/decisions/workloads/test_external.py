"""External workloads: gangs whose pods other controllers make."""

import pytest

from piton.api.base import Key, format_time
from piton.api.resources import (
    BATCH_JOB,
    CONFIG_MAP,
    GANG,
    POD,
    POD_GROUP,
    REPLICA_SET,
    STATEFUL_SET,
)
from piton.cluster.actions import Bind, TableStamp, WriteTable
from piton.kube.files import write_table
from tests.simulation import external
from tests.simulation.external import VOLCANO_JOB, Hosting, pod, pod_group, reference, template
from tests.simulation.world import World
from tests.support import promises
from tests.support.objects import CHIP, FORCE

IN_GROUP = {"scheduling.k8s.io/group-name": "g"}
BY_POD = FORCE | {"pod-rescheduling": "on"}


def ranks(world, prefix="serve"):
    return sorted(world.serving(prefix).values())


def servers(world, name="serve"):
    return len(world.table(name).get("server_list", ()))


def test_a_replica_set_is_one_gang_with_ranks_and_a_table():
    world = Hosting(2).deploy(replicas=3)
    assert not world.serving()
    assert world.group_says().startswith("Inqueue NotEnoughResources: Needs 24 chips")
    assert world.told("Deployment")[0].startswith("NotEnoughChips: Needs 24 chips")
    world.add_node("n2")
    assert (ranks(world.settle()), servers(world)) == ([0, 1, 2], 3)
    assert world.only(POD_GROUP)["spec"]["minMember"] == 3
    assert world.only(POD_GROUP)["status"]["phase"] == "Running"


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({"annotations": {"huawei.com/schedule_minAvailable": "2"}}, 2),
        ({"annotations": {"scheduling.volcano.sh/group-min-member": "1"}}, 2),
        ({"chips": 0, "requests": {"cpu": "100"}}, 2),
        ({"annotations": {"huawei.com/schedule_minAvailable": "two"}}, 0),
    ],
)
def test_a_smaller_minimum(options, bound):
    assert len(Hosting(2).deploy(replicas=3, **options).serving()) == bound


def test_a_new_external_workload_counts_towards_shares_from_its_first_cycle():
    world = Hosting(2).add("a", "x", 2).deploy(replicas=1)
    assert "which uses 0 chips and has a share of 8" in world.told("Deployment")[0]


def test_scaling_restarts_nobody_and_repeats_no_rank():
    world = Hosting(4).deploy(labels=FORCE)
    first = world.serving()
    assert (ranks(world.deploy(replicas=4)), servers(world)) == ([0, 1, 2, 3], 4)
    assert (world.deploy(replicas=2).serving(), servers(world)) == (first, 2)
    assert not world.incidents()
    assert not world.deploy(replicas=0).stored[POD_GROUP]
    assert ranks(world.deploy(replicas=2)) == [0, 1]


def test_replicas_that_do_not_fit_wait_and_say_why():
    world = Hosting(2).deploy().deploy(replicas=3)
    (waiting,) = (raw for raw in world.named("serve") if not promises.node_of(raw))
    assert waiting["status"]["conditions"][0]["message"].startswith("Needs 8 chips")
    assert len(world.serving()) == 2


def test_a_deleted_replicas_successor_gets_its_rank_and_its_chips():
    world = Hosting(2).deploy(labels=FORCE).add("eager", "x")
    gone, kept = world.serving()
    world.slow_to_stop.add(gone)
    world.delete_pod(Key("default", gone))
    assert list(world.wait(29).serving()) == [kept]
    assert (ranks(world.wait(2)), world.incidents()) == ([0, 1], [])


def test_a_rolling_update_on_a_full_cluster_goes_pod_by_pod():
    world = Hosting(4).deploy(replicas=4).deploy(replicas=2, revision=2).deploy(replicas=3)
    assert (len(world.serving("serve-r1")), ranks(world, "serve-r2"), servers(world)) == (3, [0], 1)
    world.deploy(replicas=4, revision=2).deploy(replicas=0)
    assert (ranks(world), servers(world), world.incidents()) == ([0, 1, 2, 3], 4, [])


@pytest.mark.parametrize(
    ("labels", "remedies", "survivors"),
    [
        (FORCE, [("CardUnhealthy", "RestartJob")], 0),
        (BY_POD, [("CardUnhealthy", "RestartPods")], 1),
        ({}, [], 2),
    ],
)
def test_a_chip_fault_is_handled_as_the_labels_ask(labels, remedies, survivors):
    world = Hosting(3).deploy(labels=labels)
    before = world.serving()
    world.break_chip("n0", 0)
    after = world.settle().serving()
    assert (world.incidents(), len(before.keys() & after.keys())) == (remedies, survivors)
    assert (ranks(world), servers(world)) == ([0, 1], 2)
    assert any("Ascend910-0 on node n0" in each for each in world.told("Deployment"))


def test_replicas_keep_serving_while_one_has_nowhere_to_go():
    world = Hosting(2).deploy(labels=BY_POD)
    world.break_chip("n1", 0)
    assert ranks(world.wait(400)) == [0]
    world.report("n1")
    assert ranks(world.settle()) == [0, 1]


def test_a_replica_stuck_on_a_dead_node_does_not_keep_its_rank():
    world = Hosting(3).deploy()
    world.set_ready("n0", False)
    world.delete_pod(Key("default", next(iter(world.serving()))))
    assert ranks(world.wait(11)) == [0, 1]


def test_hot_switch_is_a_restart_that_waits_for_room():
    world = Hosting(2).deploy(labels=BY_POD | {"subHealthyStrategy": "hotSwitch"})
    world.slow_chip("n1")
    assert not world.wait(5).incidents()
    assert any("hotSwitch needs an AscendJob" in each for each in world.told("Deployment"))
    world.add_node("n2")
    assert world.settle().incidents() == [("SubHealthFault", "RestartPods")]


def test_a_deployment_is_evicted_like_any_gang():
    world = Hosting(2, preemption=True).deploy(
        annotations={"scheduling.volcano.sh/queue-name": "x"}
    )
    assert (world.add("new", "y").running(), world.serving()) == (["new"], {})
    assert any("Its chips go to job default/new" in each for each in world.told("Deployment"))
    assert ranks(world.finish("new")) == [0, 1]


@pytest.mark.parametrize("policy", ["OrderedReady", "Parallel"])
def test_a_stateful_sets_ordinals_are_its_ranks(policy):
    world = Hosting(3)
    meta = {
        "name": "db",
        "namespace": "default",
        "annotations": {"huawei.com/schedule_minAvailable": "2"},
    }
    made = world.put(
        STATEFUL_SET, {"metadata": meta, "spec": {"replicas": 3, "podManagementPolicy": policy}}
    )
    world.put(POD, pod("db-2", template(), reference(STATEFUL_SET, made)))
    assert world.wait(3).serving("db") == ({"db-2": 2} if policy == "OrderedReady" else {})
    for name in ("db-0", "db-1"):
        world.put(POD, pod(name, template(), reference(STATEFUL_SET, made)))
    assert (world.settle().serving("db"), servers(world, "db")) == (
        {"db-0": 0, "db-1": 1, "db-2": 2},
        3,
    )


def test_a_bare_pod_is_a_gang_of_one():
    world = Hosting(1)
    world.put(POD, pod("bare", template(2)))
    assert world.wait(2).serving("bare") == {"bare": 0}
    world.end_pod("bare", 1)
    assert world.settle().only(POD_GROUP)["status"]["phase"] == "Completed"
    assert world.add("next", "x").running() == ["next"]


def volcano_job(world, tasks, labels=None):
    job = world.put(VOLCANO_JOB, {"metadata": {"name": "vc", "namespace": "default"}})
    owner = reference(VOLCANO_JOB, job)
    world.put(POD_GROUP, external.volcano_group(owner, tasks, labels))

    def make_pods():
        for task, size in tasks.items():
            for index in range(size):
                if Key("default", f"vc-{task}-{index}") not in world.stored[POD]:
                    world.put(POD, external.volcano_pod(owner, task, index))
        return world.settle()

    return make_pods


def test_a_volcano_job_is_admitted_before_it_has_pods_and_holds_no_chips():
    world = Hosting(2)
    make_pods = volcano_job(world, {"worker": 2, "master": 1})
    assert world.settle().group_says().startswith("Pending JobEnqueueFailed: Needs 24 chips")
    world.add_node("n2")
    assert world.settle().group_says().startswith("Inqueue JobValidateFailed: NotEnoughPod")
    world.add("passing", "x", 3).finish("passing")
    assert make_pods().serving("vc") == {"vc-master-0": 0, "vc-worker-0": 1, "vc-worker-1": 2}
    assert servers(world, "vc") == 3


@pytest.mark.parametrize(("labels", "left"), [(FORCE, []), ({}, ["vc-w-1"])])
def test_a_lost_member_stops_its_peers_only_if_the_job_asks_for_recovery(labels, left):
    world = Hosting(2)
    make_pods = volcano_job(world, {"w": 2}, labels)
    make_pods().delete_pod(Key("default", "vc-w-0"))
    assert list(world.settle().serving("vc")) == left
    assert make_pods().serving("vc") == {"vc-w-0": 0, "vc-w-1": 1}


@pytest.mark.parametrize(
    ("labels", "pods"), [(FORCE | {"fault-retry-times": "1"}, 0), (FORCE, 2), ({}, 2)]
)
def test_a_crash_is_the_controllers_business_unless_retries_are_asked_for(labels, pods):
    world = Hosting(2)
    volcano_job(world, {"w": 2}, labels)().end_pod("vc-w-0", 1)
    assert len(world.wait(11).named("vc")) == pods


def test_a_job_that_has_ended_runs_again_if_its_controller_makes_new_pods():
    world = Hosting(1)
    make_pods = volcano_job(world, {"w": 1})
    make_pods().end_pod("vc-w-0")
    assert world.settle().only(GANG)["status"]["phase"] == "Succeeded"
    assert world.only(POD_GROUP)["status"] | {"conditions": []} == {
        "phase": "Completed",
        "conditions": [],
        "running": 0,
        "succeeded": 1,
        "failed": 0,
    }
    world.delete_pod(Key("default", "vc-w-0"))
    assert make_pods().serving("vc") == {"vc-w-0": 0}


def group_of(world, spec, *templates, **meta):
    world.put(POD_GROUP, pod_group("g", spec, **meta))
    for number, each in enumerate(templates):
        world.put(POD, pod(f"p{number}", each))
    return world.settle()


def member(chips=8, role="", **spec):
    return template(chips, {"volcano.sh/task-spec": role}, IN_GROUP, **spec)


WAITS = {
    "too few pods": ({"minMember": 2}, [member()], "JobValidateFailed: NotEnoughPod"),
    "a role is short": (
        {"minMember": 2, "minTaskMember": {"ps": 1}},
        [member(), member()],
        "1 of role ps",
    ),
    "a gated pod does not count": (
        {"minMember": 2},
        [member(), member(schedulingGates=[{"name": "quota"}])],
        "gate quota",
    ),
    "an impossible size": ({}, [member(17)], "JobValidateFailed: InvalidResourceRequest"),
    "hard topology": (
        {"networkTopology": {"highestTierAllowed": 0}},
        [member()],
        "BatchOrderFailed",
    ),
    "sub-groups": ({"subGroupPolicy": [{"name": "a", "minSubGroups": 1}]}, [member()], "1 of a"),
    "no such queue": ({"queue": "z"}, [member()], "JobEnqueueFailed: Queue z does not exist"),
    "no such node": ({}, [member(nodeSelector={"a": "b"})], "NodePredicateFailed"),
}


@pytest.mark.parametrize(("spec", "pods", "why"), WAITS.values(), ids=WAITS)
def test_a_group_says_why_it_waits(spec, pods, why):
    world = group_of(Hosting(2), spec, *pods)
    assert why in world.group_says()
    assert not world.serving("p")
    assert world.wait(5).stored[POD][Key("default", "p0")]["status"]["conditions"][0]["message"]


def test_the_minimum_has_each_roles_own():
    spec = {"minMember": 2, "minTaskMember": {"z": 1}}
    world = group_of(Hosting(2), spec, member(role="a"), member(role="a"), member(role="z"))
    assert "p2" in world.serving("p")


def test_a_pod_that_fits_nowhere_does_not_stop_the_rest():
    world = group_of(Hosting(2), {"minMember": 1}, member(nodeSelector={"a": "b"}), member())
    assert list(world.serving("p")) == ["p1"]


def test_a_group_that_is_stuck_with_some_pods_running_is_unknown():
    world = group_of(Hosting(2), {"minMember": 2}, member(), member())
    world.break_chip("n1", 0)
    world.delete_pod(Key("default", "p1"))
    world.put(POD, pod("p2", member()))
    assert world.settle().group_says().startswith("Unknown NotEnoughResources")


def test_a_pod_waits_for_the_group_that_it_names():
    world = Hosting(1)
    world.put(POD, pod("p", member()))
    (said,) = world.wait(2).stored[POD][Key("default", "p")]["status"]["conditions"]
    assert said["reason"] == "PodGroupNotFound"
    assert group_of(world, {}).serving("p") == {"p": 0}


def test_each_of_an_owners_groups_has_its_own_table():
    world = Hosting(2)
    owner = reference(
        VOLCANO_JOB, world.put(VOLCANO_JOB, {"metadata": {"name": "set", "namespace": "default"}})
    )
    for name in ("set-0", "set-1"):
        world.put(POD_GROUP, pod_group(name, {"minMember": 1}, owner))
        world.put(
            POD, pod(name, template(annotations={"scheduling.k8s.io/group-name": name}), owner)
        )
    assert [servers(world.settle(), name) for name in ("set-0", "set-1")] == [1, 1]


def test_a_namesake_does_not_get_an_ascend_jobs_table():
    world = Hosting(3).add("serve", "x").deploy()
    assert (len(world.serving("serve-r1")), servers(world)) == (2, 1)


def test_pods_that_are_running_already_are_left_as_they_are():
    world = Hosting(3).deploy(labels=FORCE)
    before = world.serving()
    world.remove(GANG, next(iter(world.stored[GANG])))
    world.remove(CONFIG_MAP, Key("default", "rings-config-serve"))
    assert (world.settle().serving(), servers(world)) == (before, 2)


def test_beside_volcano_only_groups_that_are_ours_are_written():
    world = Hosting(2, scheduler_name="piton")
    world.put(POD_GROUP, pod_group("empty", {"minResources": {CHIP: "1"}}))
    world.put(POD_GROUP, pod_group("marked", {}, annotations={"piton.sh/scheduler": "piton"}))
    group_of(world, {}, member()).deploy(schedulerName="piton")
    written = [key.name for key, raw in world.stored[POD_GROUP].items() if "status" in raw]
    assert [name.partition("-")[0] for name in written] == ["marked", "podgroup"]
    assert (len(world.serving()), world.serving("p")) == (2, {})


def test_another_scheduler_that_writes_our_group_is_reported_once():
    world = group_of(Hosting(1), {}, member()).wait(2)
    entry = {
        "manager": "vc-scheduler",
        "time": format_time(world.now),
        "fieldsV1": {"f:status": {"f:conditions": {}}},
    }
    for _ in range(2):
        patch = {"metadata": {"managedFields": [entry]}, "status": {"phase": "Unknown"}}
        world.patch(POD_GROUP, Key("default", "g"), patch)
        assert world.settle().only(POD_GROUP)["status"]["phase"] == "Running"
    (warning,) = (each for each in world.told("PodGroup") if each.startswith("Competing"))
    assert "vc-scheduler also writes" in warning


def test_a_rolling_update_keeps_its_chips_under_a_backlog():
    world = Hosting(2).deploy().add("eager", "x")
    world.deploy(replicas=0, revision=2).deploy(replicas=1).deploy(replicas=1, revision=2)
    world.deploy(replicas=0).deploy(replicas=2, revision=2)
    assert (ranks(world.wait(40), "serve-r2"), world.running()) == ([0, 1], [])


def test_a_scale_up_within_its_share_goes_before_jobs_that_would_borrow():
    world = Hosting(4).deploy(replicas=1).add("a", "x").add("b", "x").add("c", "x").add("d", "x")
    assert len(world.deploy(replicas=2).finish("a").serving()) == 2


def test_nothing_is_earmarked_that_a_service_will_never_leave():
    world = Hosting(2).deploy(replicas=1, chips=1).add("a", "x", 1, 4, on="n1")
    world.add("never", "y", 2).add("big", "y").skip(600)
    assert (world.gang("never")["earmarks"], world.gang("big")["earmarks"]) == ([], ["n1"])
    assert "Deployments or StatefulSets would never leave" in world.why("never")


def test_a_group_that_is_being_deleted_gives_up_its_earmarks():
    world = group_of(Hosting(2).add("a", "x"), {"minMember": 2}, member(), member()).skip(600)
    assert not world.add("b", "x").nodes("b")
    world.patch(
        POD_GROUP, Key("default", "g"), {"metadata": {"deletionTimestamp": format_time(world.now)}}
    )
    assert world.settle().nodes("b") == ["n1"]


@pytest.mark.parametrize(
    "spec", [{"minMember": 2, "minTaskMember": {"ps": 1}}, {"minMember": 2**31 - 1}]
)
def test_a_group_that_never_gets_its_pods_holds_up_no_preemption(spec):
    world = group_of(Hosting(2, preemption=True).add("a", "x", 2), spec, member(), member())
    assert world.add("new", "y").running() == ["new"]


def test_a_group_evicts_only_for_the_cheapest_minimum():
    world = Hosting(4, preemption=True).add("a", "x").add("b", "x").add("c", "x").add("d", "x")
    assert group_of(world, {"minMember": 2}, member(), member(), member(0)).evicted() == ["d"]


def test_pods_that_are_seen_before_their_replica_set_has_grown_wait_for_it():
    world = Hosting(2).deploy(replicas=0)
    world.run_kubelets = lambda: None
    owner = reference(REPLICA_SET, world.only(REPLICA_SET))
    for number in range(4):
        world.put(POD, pod(f"serve-{number}", template(), owner))
    assert not world.wait(3).serving()


def test_a_services_further_replica_earmarks_a_node_or_reclaims_one():
    for preemption in (False, True):
        world = (
            Hosting(2, preemption=preemption).deploy(replicas=1).add_queue("default", priority=1)
        )
        world.add("a", "x", 1, 4).add("b", "x", 1, 4).deploy(replicas=2)
        if not preemption:
            assert "uses 8 chips and has a share of 16" in world.told("Deployment")[-1]
            assert not world.skip(600).finish("a").add("c", "x", 1, 4).nodes("c")
            world.finish("b")
        assert len(world.serving()) == 2


def test_a_surge_pod_evicts_nobody_and_leaves_the_old_table_until_it_has_a_seat():
    world = Hosting(2, preemption=True).deploy(replicas=1).add_queue("default", priority=1)
    assert not world.add("a", "x").deploy(replicas=1, revision=2).wait(20).evicted()
    assert servers(world) == 1


def test_replicas_have_a_table_while_further_ones_find_no_room():
    assert servers(Hosting(3).deploy().deploy(replicas=5)) == 3


def test_the_last_pod_of_a_batch_job_starts_alone():
    world = Hosting(2)
    owner = reference(
        VOLCANO_JOB, world.put(VOLCANO_JOB, {"metadata": {"name": "b", "namespace": "default"}})
    )
    made = template(annotations={"huawei.com/schedule_minAvailable": "2"})
    for name in ("b-0", "b-1"):
        world.put(POD, pod(name, made, owner))
    for name in world.wait(3).serving("b"):
        world.end_pod(name)
    world.settle().put(POD, pod("b-2", made, owner))
    assert list(world.settle().serving("b")) == ["b-2"]


def test_only_pods_that_come_back_at_no_cost_are_moved_to_make_room():
    world = Hosting(2, preemption=True)
    owner = reference(
        VOLCANO_JOB, world.put(VOLCANO_JOB, {"metadata": {"name": "b", "namespace": "default"}})
    )
    world.put(POD, pod("b-0", template(4), owner))
    world.wait(3).add("pinned", "x", 1, 4, on="n1").add("new", "y")
    assert list(world.wait(130).serving("b")) == ["b-0"]


def test_an_owners_name_cannot_lead_to_another_jobs_table_file(tmp_path):
    world = World(1, rank_table_directory=str(tmp_path))
    owner = {
        "apiVersion": "v1",
        "kind": "X",
        "name": "x/../b.train",
        "uid": "u",
        "controller": True,
    }
    volume = {"name": "ranktable", "emptyDir": {}}
    world.put(POD, external.pod("stray", external.template(volumes=[volume]), owner))
    assert list(world.wait(5).files) == ["podgroup-u"]
    with pytest.raises(OSError, match="is not a name"):
        write_table(
            str(tmp_path), WriteTable(Key("a", owner["name"]), "{}", TableStamp("", 0)), print
        )


def batch_job(world, parallelism, annotations):
    meta = {"name": "batch", "namespace": "default", "annotations": annotations}
    owner = reference(
        BATCH_JOB, world.put(BATCH_JOB, {"metadata": meta, "spec": {"parallelism": parallelism}})
    )
    for number in range(parallelism):
        world.put(POD, pod(f"batch-{number}", template(), owner))
    return world.wait(3)


@pytest.mark.parametrize(
    ("nodes", "asked", "bound"), [(2, "3", 0), (3, "3", 3), (3, "9", 3), (2, "2", 2)]
)
def test_a_batch_job_s_own_annotations_are_read(nodes, asked, bound):
    marks = {"huawei.com/schedule_minAvailable": asked, "scheduling.volcano.sh/queue-name": "x"}
    world = batch_job(Hosting(nodes), 3, marks | {"piton.sh/time-limit": "1h"})
    assert (len(world.serving("batch")), world.only(POD_GROUP)["spec"]["queue"]) == (bound, "x")
    assert not bound or world.only(GANG)["status"]["held"]["limit"] == 3600


@pytest.mark.parametrize("pods", [1, 2])
def test_a_bare_pod_whose_bind_fails_gets_another_seat_and_a_late_bind_is_void(pods):
    world, late = Hosting(3), []
    perform = world.perform

    def lose_binds(action):
        is_lost = isinstance(action, Bind) and action.node == f"n{pods - 1}"
        late.extend([action] * is_lost)
        return not is_lost and perform(action)

    world.perform = lose_binds
    world.put(POD_GROUP, pod_group("g", {"minMember": pods}))
    for number in range(pods):
        world.put(
            POD, pod(f"bare-{number}", template(annotations={"scheduling.k8s.io/group-name": "g"}))
        )
    while not late:
        world.decide()
    world.break_chip(f"n{pods - 1}", 0)
    assert (len(world.wait(5).serving("bare")), world.graces()) == (pods, [])
    assert world.incidents() == [("BindFailed", "RestartPods")]
    assert late[0].version < int(world.named(f"bare-{pods - 1}")[0]["metadata"]["resourceVersion"])
