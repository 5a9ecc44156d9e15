"""Role keys: size, priority, placement, and what a bad value does."""

import pytest

from piton.api.base import Key
from piton.api.resources import NODE, POD
from piton.cluster.actions import Bind, Create
from tests.simulation.teams import Shared
from tests.support.objects import FORCE, role

MAX = {"yarn.vcores": "max", "yarn.memory": "max"}
POLICY, PRIORITY = "yarn.component.placement.policy", "yarn.role.priority"


def requests(world, pod="master-0"):
    return world.pods()[pod]["spec"]["containers"][0]["resources"].get("requests", {})


def with_agents(nodes=1):
    world = Shared(nodes)
    world.add_foreign_pod("agent", "n0", requests={"cpu": "2", "memory": "4096Mi"})
    owner = {
        "apiVersion": "apps/v1",
        "kind": "DaemonSet",
        "name": "a",
        "uid": "a",
        "controller": True,
    }
    world.patch(POD, Key("default", "agent"), {"metadata": {"ownerReferences": [owner]}})
    return world


SIZES = {
    "example F": (MAX, {}, {"cpu": "47500m", "memory": "255Gi"}),
    "example F, cores alone": ({"yarn.vcores": "4"}, {}, {"cpu": "4", "memory": "256Mi"}),
    "example F, neither": ({}, {}, {}),
    "memory alone": ({"yarn.memory": "1000"}, {}, {"cpu": "1", "memory": "1000Mi"}),
    "what the author wrote wins": (MAX, {"cpu": "3"}, {"memory": "255Gi"}),
}


@pytest.mark.parametrize(("keys", "limits", "want"), SIZES.values(), ids=SIZES)
def test_requests(keys, limits, want):
    world = with_agents(2).submit(pods=4, chips=2, annotations=keys, requests=limits)
    assert (requests(world), world.state()) == (want, "Running")


def test_max_is_shown_capped_by_the_queue_and_fixed_once_there_are_pods():
    world = Shared(2).add_queue("default", {"capability": {"cpu": "100"}})
    world.submit(annotations=MAX, labels=FORCE)
    assert (
        "Each new worker requests 50 cpu and 1Ti memory" in world.condition("RolesSized")["message"]
    )
    world.add_node("small", offers={"huawei.com/Ascend910": "8", "memory": "1Gi"})
    world.delete_pod(Key("default", "train-master-0"))
    assert requests(world.settle()) == {"cpu": "50", "memory": "1Ti"}


def test_max_waits_for_a_node_to_measure():
    world = Shared().submit(pods=1, annotations=MAX)
    assert world.why("train").startswith("NoNodeToMeasure")
    world.add_node("n0")
    assert requests(world.wait(2))["cpu"] == "192"


def worker_with(keys, replicas=2, chips=8):
    return {"Master": role(1, chips), "Worker": role(replicas, chips, meta={"annotations": keys})}


@pytest.mark.parametrize(("keys", "first"), [({}, "master-0"), ({PRIORITY: "1"}, "worker-0")])
def test_a_lower_priority_is_made_bound_and_counted_first(keys, first):
    policy = {"schedulingPolicy": {"minAvailable": 1}}
    assert list(Shared(1).submit(roles=worker_with(keys), run_policy=policy).seats()) == [first]
    world = Shared(3).submit(roles=worker_with(keys))
    for kind in (Create, Bind):
        pods = (
            each.key.name
            for each in world.writes
            if isinstance(each, kind) and each.resource == POD
        )
        assert next(pods) == f"train-{first}"
    assert world.marks("volcano.sh/task-spec") == ["master", "worker", "worker"]


def restarted(policy, upset=lambda world: None):
    """The job first runs on n1 and n2, and restarts once n0 is free."""
    world = Shared(3).add("filler", "x").submit(annotations={POLICY: policy}, labels=FORCE)
    world.finish("filler")
    upset(world)
    world.delete_pod(Key("default", "train-worker-0"))
    return world.settle()


@pytest.mark.parametrize(
    ("policy", "nodes"), [("0", ["n1", "n2"]), ("2", ["n0", "n1"]), ("6", ["n0", "n1"])]
)
def test_history_is_preferred_or_ignored(policy, nodes):
    assert restarted(policy).nodes() == nodes


@pytest.mark.parametrize("policy", ["1", "5"])
def test_a_strict_pod_waits_for_its_node_until_that_heals_or_is_deleted(policy):
    world = restarted(policy, lambda world: world.break_chip("n2", 3)).wait(400)
    assert "StrictPlacement: Pod train-worker-0 must go back to node n2" in world.why("train")
    assert "Ascend910-3" in world.why("train")
    world.restart_operator()
    world.report("n2")
    assert world.settle().nodes() == ["n1", "n2"]
    world.remove(NODE, Key("", "n2"))
    assert world.wait(11).nodes() == ["n1", "n0"]


def test_anti_affinity_keeps_a_roles_pods_apart():
    assert set(Shared(2).submit(roles=worker_with({}, 2, 2)).nodes()) == {"n0"}
    world = Shared(1).submit(roles=worker_with({POLICY: "4"}, 2, 2))
    assert not world.nodes()
    world.add_node("n1")
    assert sorted(world.settle().nodes()) == ["n0", "n0", "n1"]


BAD = {
    "a word": ({"annotations": {"yarn.memory": "4Gi"}}, 'yarn.memory on the job is "4Gi"'),
    "unquoted": ({"roles": worker_with({"yarn.memory": 4096})}, "Put the value in quotes"),
    "one that makes the job look invalid": (
        {
            "annotations": {"piton.sh/elastic": "True"},
            "run_policy": {"schedulingPolicy": {"minAvailable": 4}},
        },
        "Use true or false",
    ),
    "negative": (
        {"annotations": {"yarn.container.failure.threshold": "-1"}},
        'threshold on the job is "-1"',
    ),
    "an impossible mask": ({"annotations": {POLICY: "3"}}, "Use 0, 1, 2, 4, 5 or 6"),
    "a role's key on the job": ({"annotations": {PRIORITY: "1"}}, "Move it to one role's template"),
    "the job's key on a role": (
        {"roles": worker_with({"yarn.container.failure.window.days": "1"})},
        "Move it to the job's",
    ),
    "one priority twice": ({"meta": {"annotations": {PRIORITY: "2"}}}, "a priority of its own"),
    "instances of a fixed job": (
        {"roles": worker_with({"yarn.component.instances": "1"})},
        "Use 2, its replicas",
    ),
    "max without chips": ({"chips": 0, "annotations": MAX}, "no whole chips to measure by"),
    "elastic, misspelt": ({"annotations": {"piton.sh/elastic": "yes"}}, "Use true or false"),
    "elastic under ClusterD": (
        {"annotations": {"piton.sh/elastic": "true", "recover-strategy": "retry"}},
        "ClusterD cannot resize",
    ),
    "strict under a network policy": (
        {"annotations": {POLICY: "1"}, "labels": {"tor-affinity": "normal-schema"}},
        "A network policy",
    ),
}


@pytest.mark.parametrize(("options", "why"), BAD.values(), ids=BAD)
def test_a_bad_value_blocks_a_new_job(options, why):
    world = Shared(3).submit(**options)
    assert why in world.why("train")
    assert (world.state(), world.pods()) == ("Created", {})


def test_a_blocked_job_runs_once_it_is_corrected():
    world = Shared(2).submit(annotations={"yarn.memory": "lots"})
    assert world.edit({"metadata": {"annotations": {"yarn.memory": "1"}}}).state() == "Running"


def test_on_a_running_job_the_last_good_value_stays_and_no_edit_restarts_a_pod():
    world = Shared(2).submit(annotations={"yarn.vcores": "2"}, labels=FORCE)
    uids = world.uids()
    world.edit({"metadata": {"annotations": {"yarn.vcores": "3", POLICY: "4"}}})
    world.edit({"metadata": {"annotations": {"yarn.vcores": "many"}}}).restart_operator()
    assert (world.settle().uids(), ("Warning", "InvalidRoleKey") in world.events()) == (uids, True)
    world.delete_pod(Key("default", "train-master-0"))
    assert requests(world.settle())["cpu"] == "3"


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"annotations": {"yarn.vcore": "1"}}, "Did you mean yarn.vcores?"),
        ({"annotations": {"yarn.placement.escalate.seconds": "30"}}, "does nothing"),
        ({"labels": {"yarn.vcores": "1"}}, "Make it an annotation"),
    ],
)
def test_a_key_that_does_nothing_is_named(options, warning):
    assert warning in Shared(2).submit(**options).condition("SpecAccepted")["message"]
