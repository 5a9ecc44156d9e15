"""Gangs: whole or not at all, in order, within Kubernetes' rules, and with a reason to wait."""

import pytest

from piton.api import core
from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, NAMESPACE, NODE, POD, PRIORITY_CLASS, QUEUE
from piton.cluster.objects.requirements import requests_of
from tests.simulation.world import World
from tests.support.objects import CHIP, apart_from, job, pod_term, role, together_with

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
OURS = {"job-name": "train"}


def waits(world, name="train"):
    assert not world.seats(name)
    scheduled = world.condition("Scheduled", name)
    return f"{scheduled['reason']}: {scheduled['message']}"


def node_terms(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def wants(key, operator, *values, on="matchExpressions"):
    return {on: [{"key": key, "operator": operator, "values": list(values)}]}


def taint(effect):
    return {"taints": [{"key": "team", "value": "a", "effect": effect}]}


def tolerating(**toleration):
    return {"tolerations": [toleration]}


# The node, the pod, and whether it may land.
ONE_NODE = {
    "selector met": ({"labels": {"a": "1"}}, {"nodeSelector": {"a": "1"}}, True),
    "selector not met": ({"labels": {"a": "1"}}, {"nodeSelector": {"a": "2"}}, False),
    "terms are ORed": ({}, node_terms(wants("a", "Exists"), wants("a", "DoesNotExist")), True),
    "an empty term matches nothing": ({}, node_terms({}), False),
    "NotIn matches a missing label": ({}, node_terms(wants("a", "NotIn", "1")), True),
    "Gt compares numbers": ({"labels": {"a": "10"}}, node_terms(wants("a", "Gt", "9")), True),
    "Lt of a word": ({"labels": {"a": "x"}}, node_terms(wants("a", "Lt", "9")), False),
    "by name": ({}, node_terms(wants("metadata.name", "NotIn", "n", on="matchFields")), False),
    "NoSchedule": (taint("NoSchedule"), {}, False),
    "NoExecute": (
        taint("NoExecute"),
        tolerating(key="team", value="a", effect="NoSchedule"),
        False,
    ),
    "PreferNoSchedule": (taint("PreferNoSchedule"), {}, True),
    "tolerated": (taint("NoExecute"), tolerating(key="team", value="a"), True),
    "wrong value": (taint("NoSchedule"), tolerating(key="team", value="b"), False),
    "tolerates all": (
        taint("NoSchedule") | {"unschedulable": True},
        tolerating(operator="Exists"),
        True,
    ),
    "cordoned": ({"unschedulable": True}, {}, False),
    "all the CPU": ({}, {"requests": {"cpu": "192"}}, True),
    "a millicore more": ({}, {"requests": {"cpu": "192001m"}}, False),
    "too much memory": ({}, {"requests": {"memory": "1025Gi"}}, False),
    "a resource that it lacks": ({}, {"requests": {"example.com/nic": 1}}, False),
    "none of a resource that it lacks": ({}, {"requests": {"example.com/nic": 0}}, True),
}


@pytest.mark.parametrize(("node", "pod", "lands"), ONE_NODE.values(), ids=ONE_NODE)
def test_kubernetes_rules(node, pod, lands):
    world = World()
    world.add_node("n", **node)
    assert bool(world.submit(pods=1, **pod).seats()) == lands


def test_requests_count_sidecars_init_containers_and_overhead():
    def asking(cpu, **more):
        return {"name": "c", "resources": {"requests": {"cpu": cpu}}, **more}

    spec = {
        "initContainers": [asking(1, restartPolicy="Always"), asking(4)],
        "containers": [asking(2)],
        "overhead": {"cpu": 0.25},
    }
    assert requests_of(core.PodSpec.model_validate(spec)) == {"cpu": 5250}


def test_other_schedulers_pods_and_the_pod_limit_count():
    world = World(2)
    world.add_foreign_pod("hog", "n0", requests={"cpu": "190"})
    world.patch(NODE, Key("", "n1"), {"status": {"allocatable": {"pods": "1"}}})
    said = waits(world.submit(chips=1, requests={"cpu": "4"}))
    assert "1 with under 4 cpu left (n0); 1 at the pod limit (n1)" in said


def test_a_pod_that_does_not_name_its_chips_closes_the_node():
    world = World(1)
    world.add_foreign_pod("stranger", "n0", requests={CHIP: 1})
    assert "pod default/stranger" in waits(world.submit(pods=1, chips=1))


@pytest.mark.parametrize(
    ("pod", "nodes"),
    [
        ({}, ["n0", "n0"]),
        ({"hostNetwork": True, "main": {"ports": [{"containerPort": 2222}]}}, ["n0", "n1"]),
        ({"main": {"ports": [{"containerPort": 80, "hostPort": 8080}]}}, ["n0", "n1"]),
        ({"affinity": apart_from(pod_term(OURS))}, ["n0", "n1"]),
        ({"affinity": apart_from(pod_term(OURS, "zone"))}, ["n0", "n2"]),
        ({"affinity": apart_from(pod_term(OURS, "no-such-key"))}, ["n0", "n0"]),
        ({"affinity": apart_from(pod_term(OURS, namespaces=["other"]))}, ["n0", "n0"]),
    ],
)
def test_what_keeps_pods_apart(pod, nodes):
    world = World()
    for name, zone in {"n0": "a", "n1": "a", "n2": "b"}.items():
        world.add_node(name, labels={"zone": zone})
    assert world.submit(chips=1, **pod).nodes() == nodes


def test_an_existing_pods_anti_affinity_applies_to_newcomers():
    world = World(2)
    world.put(NAMESPACE, {"metadata": {"name": "default", "labels": {"tier": "batch"}}})
    shy = apart_from(pod_term(OURS, namespaceSelector={"matchLabels": {"tier": "batch"}}))
    world.add_foreign_pod("shy", "n0", namespace="other", affinity=shy)
    assert world.submit(pods=1).nodes() == ["n1"]


def test_affinity_waits_for_its_pod_and_then_joins_it():
    world = World(2).submit(pods=1, affinity=together_with(pod_term({"app": "cache"})))
    assert "2 ruled out by pod affinity" in waits(world)
    world.add_foreign_pod("cache", "n1", labels={"app": "cache"})
    assert world.settle().nodes() == ["n1"]


def test_a_gang_that_wants_one_zone_finds_the_one_that_is_large_enough():
    world = World()
    for name, zone in {"n0": "a", "n1": "b", "n2": "b"}.items():
        world.add_node(name, labels={"zone": zone})
    assert world.submit(affinity=together_with(pod_term(OURS, "zone"))).nodes() == ["n1", "n2"]


def test_a_role_leaves_another_the_only_node_that_suits_it():
    roles = {"Master": role(), "Worker": role(nodeSelector={"kubernetes.io/hostname": "n0"})}
    assert World(2).submit(roles=roles).nodes() == ["n1", "n0"]


def test_a_chipless_pod_can_use_a_node_without_npus_or_health_data():
    world = World()
    world.add_node("cpu", chips=0)
    assert world.submit(pods=1, chips=0).state() == "Running"


def test_a_gang_that_does_not_fit_takes_nothing_and_lets_others_pass():
    world = World(3)
    world.break_chip("n2", 4)
    world.submit("big", pods=3).wait(1).submit("small", pods=1)
    assert world.nodes("small") == ["n0"]
    assert waits(world.wait(25), "big").startswith(
        "NotEnoughChips: Needs 24 chips and has room for 8; 1 of 3 pods fit. Nodes: 1 busy (n0);"
        " 1 with unfit chips (n2 Ascend910-4 [code 80E01801, SeparateNPU])."
        " To start it, free some nodes, repair the hardware named or lower replicas."
    )


def test_a_long_list_of_nodes_ends_in_a_count():
    world = World(7).submit("first", pods=7).submit()
    assert "7 busy (n0, n1, n2 and 4 more)" in waits(world)


def test_priority_goes_first_and_then_age():
    world = World(1).submit("running", 1)
    world.put(PRIORITY_CLASS, {"metadata": {"name": "high"}, "value": 10})
    urgent = {"schedulingPolicy": {"priorityClass": "high"}}
    for name, run_policy in {"older": None, "newer": None, "urgent": urgent}.items():
        world.wait(1).submit(name, 1, run_policy=run_policy)
    for ending, next_up in (("running", "urgent"), ("urgent", "older"), ("older", "newer")):
        world.end_pod(f"{ending}-master-0")
        assert world.settle().state(next_up) == "Running"


def test_pods_beyond_the_minimum_join_as_room_appears():
    world = World(2).submit(pods=3, run_policy={"schedulingPolicy": {"minAvailable": 2}})
    assert list(world.seats()) == ["master-0", "worker-0"]
    assert world.table() == {"status": "initializing"}
    world.add_node("n2")
    assert world.settle().table()["server_count"] == "3"
    assert world.gang()["attempt"] == 0


CLAIM = {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "x"}}]}
SPREAD = {"topologySpreadConstraints": [{"topologyKey": "rack", "maxSkew": 1}]}
WAITS = {
    "too big": (job(pods=3), "Needs 24 chips and the whole cluster has 16"),
    "a label that no node has": (job(nodeSelector={"rack": "7"}), "no node has a label rack"),
    "a value that no node has": (
        job(nodeSelector={"accelerator-type": "half"}, chips=4),
        "accelerator-type=half, and the values that exist are module-910b-8",
    ),
    "a volume claim": (job(**CLAIM), "claim x does not exist"),
    "topology spread": (job(**SPREAD), "2 without the label rack to spread by"),
    "a resource claim": (job(resourceClaims=[{"name": "x"}]), "resourceClaims"),
    "no switch map": (job(labels={"tor-affinity": "normal-schema"}), "basic-tor-node-cm does not"),
    "another scheduler": (job(schedulerName="default-scheduler"), "wait for scheduler default-"),
    "no such queue": (job(run_policy={"schedulingPolicy": {"queue": "q"}}), "there are: default"),
    "no such class": (
        job(run_policy={"schedulingPolicy": {"priorityClass": "p"}}),
        "PriorityClass p",
    ),
}


@pytest.mark.parametrize(("manifest", "said"), WAITS.values(), ids=WAITS)
def test_a_wait_says_why(manifest, said):
    world = World(2).submit(manifest)
    assert said in waits(world)
    assert world.state() == "Created"


def test_a_queue_must_be_open_and_within_its_capability():
    world, key = World(3), Key("", "team")
    queue = {"metadata": {"name": "team"}, "spec": {"capability": {CHIP: 16}}}
    world.put(QUEUE, queue | {"status": {"state": "Closed"}})
    in_team = {"schedulingPolicy": {"queue": "team"}}
    assert waits(world.submit(run_policy=in_team)).startswith("QueueClosed")
    world.patch(QUEUE, key, {"status": {"state": "Open"}})
    world.wait(1).submit("over", 1, run_policy=in_team)
    assert world.state() == "Running"
    assert "Queue team allows 16 and uses 16" in waits(world, "over")


def test_equal_pods_on_one_node_are_bound_one_at_a_time():
    world = World(1)
    world.plugins_paused = True
    for name, chips in {"a": 2, "b": 2, "c": 1}.items():
        world.put(ASCEND_JOB, job(name, 1, chips))
    world.settle()
    assert [bool(world.seats(name)) for name in "abc"] == [True, False, True]
    world.plugins_paused = False
    assert world.settle().seats("b") == {"master-0": ("n0", (2, 3))}


def test_a_bind_that_cannot_finish_is_rolled_back_and_tried_elsewhere():
    world = World(2)
    world.plugins_paused = True
    world.submit("stuck", 1, 2).submit(pods=2, chips=2).wait(119)
    assert world.gang()["phase"] == "Binding"
    world.wait(2)
    world.plugins_paused = False
    world.wait(2)
    assert "did not take up" in world.condition("Restarted")["message"]
    assert (world.state(), world.gang()["restarts"]) == ("Running", 0)


def test_a_seat_that_goes_bad_before_its_bind_rolls_the_gang_back():
    world = World(1)
    world.plugins_paused = True
    world.submit(pods=2, chips=2)
    world.break_chip("n0", 3)
    world.settle()
    world.plugins_paused = False
    assert world.wait(2).seats() == {"master-0": ("n0", (0, 1)), "worker-0": ("n0", (2, 4))}
    assert world.gang()["attempt"] == 1


def test_chips_just_given_back_need_not_wait_for_the_plugins_list():
    world = World(1).submit("first", 1).submit(pods=1)
    world.report("n0", free=[])
    world.remove(ASCEND_JOB, Key("default", "first"))
    world.remove(POD, Key("default", "first-master-0"))
    assert world.settle().state() == "Running"


def test_the_bind_carries_all_that_the_device_plugin_reads():
    pod = World(1).submit(chips=4, pods=2).pods()["worker-0"]
    marks = pod["metadata"]["annotations"]
    chips = ",".join(f"Ascend910-{chip}" for chip in (4, 5, 6, 7))
    assert marks[CHIP] == marks["huawei.com/AscendReal"] == chips
    assert marks["distributed-job"] == "true"
    assert marks["ascend.kubectl.kubernetes.io/ascend-910-configuration"].startswith(
        f'{{"pod_name":"train-worker-0","server_id":"{pod["metadata"]["uid"]}",'
        '"server_ip":"192.0.2.1","host_ip":"192.0.2.1","super_pod_id":-2,"rack_id":0,"devices":'
        '[{"device_id":"4","device_ip":"10.1.0.5","super_device_id":"0"},'
    )


def test_a_bind_cut_short_is_finished_however_long_the_operator_was_away():
    world = World(2)
    send = world.send
    world.send = lambda action: getattr(action, "node", "") != "n1" and send(action)
    world.put(ASCEND_JOB, job())
    for _ in range(5):
        world.decide()
    assert world.nodes() == ["n0"]
    world.send, world.now = send, world.now + 600
    world.restart_operator()
    assert (world.settle().nodes(), world.gang()["attempt"]) == (["n0", "n1"], 0)


def test_unreadable_data_holds_a_bind_back_and_evicts_nobody():
    world = World(1)
    world.plugins_paused = True
    world.submit(chips=4).report("n0", data={"DeviceInfoCfg": "?"})
    world.plugins_paused = False
    assert list(world.wait(30).seats()) == ["master-0"]
    world.report("n0")
    assert (world.settle().state(), world.gang()["attempt"]) == ("Running", 0)


def test_jobs_of_one_second_go_in_the_order_that_they_came():
    world = World(1).submit("running", 1).submit("z", 1).wait(0.1).submit("a", 1)
    world.end_pod("running-master-0")
    assert world.settle().state("z") == "Running"


def test_a_wait_notices_when_the_plugin_never_lists_chips_that_were_given_back():
    world = World(2).submit("first", 1).submit("second", 1).submit()
    world.report("n0", free=[])
    world.end_pod("first-master-0")
    assert "has room for 8" in waits(world.wait(29))
    assert "does not list as free (n0)" in waits(world.wait(25))
