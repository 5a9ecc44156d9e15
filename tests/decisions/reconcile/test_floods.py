"""A huge job that cannot run costs a few pods, and one plan builds only so many."""

import random

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, NODE, POD
from piton.cluster.actions import Create
from piton.diagnostics.explain.explanation import explain_job
from piton.elastic.placeholder_pods import PlaceholderPods
from piton.placement import idle_room
from piton.placement.idle_room import FEW_PODS
from piton.reconcile.job import reconcile_job
from piton.workloads.ascendjob import manifests, resolved_job
from tests.simulation.admitting import Admitting
from tests.simulation.diagnosing import about
from tests.simulation.teams import Shared
from tests.simulation.world import World
from tests.support import objects
from tests.support.objects import CHIP, FORCE, apart_from, pod_term, role

TRAIN = Key("default", "train")
ELASTIC = {"piton.sh/elastic": "true"}
TAINTED = {"taints": [{"key": "team", "effect": "NoSchedule"}]}
PORT = {"ports": [{"containerPort": 9000, "hostPort": 9000}]}


def policy(**fields):
    return {"schedulingPolicy": fields}


# Without it, a job that wants more chips than there are is not even admitted.
UNDERSTATED = {"minResources": {"cpu": "1"}}


def counted(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
    return calls


def made(world):
    return [a.key.name for a in world.writes if isinstance(a, Create) and a.resource == POD]


def apart(key="kubernetes.io/hostname"):
    return apart_from(pod_term({"job-name": "train"}, key))


def with_nodes(number, world=None, **options):
    world = world or World()
    for _ in range(number):
        world.add_node(f"n{len(world.stored[NODE])}", **options)
    return world


# On three nodes: what the pods ask, what the nodes have, how many pods fit, and what is said.
NEVER = {
    "chips": ({"chips": 2}, {}, 12, f"3 held to 4 pods by {CHIP}"),
    "chips a pod": ({"chips": 8}, {"chips": 4, "kind": None}, 0, "Nodes, for a master: 3 "),
    "cpu": ({"requests": {"cpu": "64"}}, {}, 9, "3 held to 3 pods by cpu"),
    "memory": ({"requests": {"memory": "2Ti"}}, {}, 0, "3 with under 2Ti memory left"),
    "the pod limit": ({}, {"offers": {CHIP: "8", "pods": "2"}}, 6, "2 pods by the pod limit"),
    "an extended resource": ({"requests": {"a.io/rdma": 1}}, {}, 0, "3 not offering a.io/rdma"),
    "a selector": ({"nodeSelector": {"pool": "b"}}, {"labels": {"pool": "a"}}, 0, "exist are a"),
    "a taint": ({}, TAINTED, 0, "tolerate the taint"),
    "a host port": ({"main": PORT}, {}, 3, "3 held to 1 pod by host port 9000"),
    "anti-affinity": ({"affinity": apart()}, {}, 3, "1 pod by pod anti-affinity"),
}


@pytest.mark.parametrize(("asks", "nodes", "fitting", "said"), NEVER.values(), ids=NEVER)
def test_a_job_that_never_fits_makes_a_few_pods(asks, nodes, fitting, said):
    world = with_nodes(3, **nodes)
    world.submit(pods=10_000, run_policy=policy(**UNDERSTATED), **{"chips": 1} | asks).wait(60)
    message = world.condition("Scheduled")["message"]
    assert f"At most {fitting} of 10000 pods would fit" in message
    assert said in message
    assert len(made(world)) == FEW_PODS
    reasons = {pod["status"]["conditions"][0]["reason"] for pod in world.pods().values()}
    assert reasons == {"Unschedulable"}


def test_understating_what_it_needs_gets_no_job_past_its_queue():
    world = Shared(8).add_queue("x", {"capability": {CHIP: "20"}})
    world.submit(pods=40, chips=1, run_policy=policy(queue="x", **UNDERSTATED))
    assert world.why("train").startswith("QueueFull: At most 20 of 40 pods would fit")
    assert len(world.pods()) == FEW_PODS
    assert len(world.add_queue("x").settle().nodes()) == 40


@pytest.mark.parametrize("marks", [{}, ELASTIC], ids=["fixed", "elastic"])
def test_it_goes_on_when_nodes_are_added(marks):
    world = World(8)
    asks = {"requests": {"cpu": "96"}, "run_policy": policy(minAvailable=20)}
    world.submit(pods=20, chips=1, annotations=marks, **asks)
    assert "At most 18 of 20" in with_nodes(1, world).wait(30).condition("Scheduled")["message"]
    assert len(made(world)) == FEW_PODS
    assert (with_nodes(1, world).settle().state(), len(made(world))) == ("Running", 20)


def test_it_keeps_no_quota_from_others():
    world = Admitting(5).limit(40).submit(pods=40, chips=1, requests={"memory": "2Ti"})
    assert world.submit("small", 2).state("small") == "Running"


def test_a_small_minimum_gets_the_pods_that_could_run_and_a_few_more():
    world = World(2).submit(pods=10_000, chips=4, run_policy=policy(minAvailable=2))
    assert (len(world.nodes()), len(made(world))) == (4, 4 + FEW_PODS)
    assert (len(with_nodes(5, world).settle().nodes()), len(made(world))) == (14, 14 + FEW_PODS)


def test_workers_that_run_in_turn_all_get_their_pods():
    world = World(1).submit(pods=40, chips=2, run_policy=policy(minAvailable=2))
    for _ in range(10):
        for name, pod in world.pods().items():
            if pod.get("status", {}).get("phase") == "Running":
                world.end_pod(f"train-{name}")
        world.settle()
    assert (world.state(), len(made(world))) == ("Succeeded", 40)


@pytest.mark.parametrize("is_running", [False, True], ids=["waiting", "running"])
def test_an_edit_floods_nothing_and_can_be_undone(is_running):
    world = World(2) if is_running else World(2).submit("first")
    world.submit(pods=2).writes.clear()
    world.edit({"spec": {"replicaSpecs": {"Worker": {"replicas": 10_000}}}})
    assert len(made(world)) == FEW_PODS
    assert "At most 2 of 10001" in world.condition("Scheduled")["message"]
    world.edit({"spec": {"replicaSpecs": {"Worker": {"replicas": 1}}}})
    assert (len(world.pods()), len(world.nodes())) == (2, 2 * is_running)


@pytest.mark.parametrize("framework", ["pytorch", "mindspore"])
def test_a_recovering_job_gets_all_its_pods_whatever_became_of_the_nodes(framework):
    roles = {"Scheduler": role(1, 0), "Worker": role(24, 1)} if framework == "mindspore" else None
    world = World(3).submit(pods=24, chips=1, labels=FORCE, framework=framework, roles=roles)
    before = world.uids()
    world.patch(NODE, Key("", "n2"), {"spec": {"unschedulable": True}})
    world.break_chip("n2", 0)
    after = world.wait(5).uids()
    assert after.keys() == before.keys()
    assert not set(after.values()) & set(before.values())


def test_what_a_webhook_adds_can_make_a_job_fit():
    class Tolerating(World):
        def perform(self, action):
            if isinstance(action, Create) and action.resource == POD:
                action.body["spec"]["tolerations"] = [{"operator": "Exists"}]
            return super().perform(action)

    world = with_nodes(3, Tolerating(), **TAINTED).submit(pods=24, chips=1)
    assert world.state() == "Running"
    assert not [reason for kind, reason in world.events() if kind == "Warning"]


def test_a_huge_elastic_job_tries_no_size_beyond_the_cluster(monkeypatch):
    tried = counted(monkeypatch, PlaceholderPods, "at_size")
    world = Shared(2).add_queue("x", policy="FIXED_SHARE")
    world.submit(pods=20_000, chips=4, annotations=ELASTIC, run_policy=policy(queue="x"))
    assert (len(world.nodes()), max(size for _, size in tried)) == (4, 4)


def test_explain_names_the_size_that_would_start():
    world = World(3).submit(pods=10_000, chips=1, run_policy=policy(**UNDERSTATED))
    answer = about(explain_job, world)
    assert "from 9999 to 23" in answer.changes[0].steps[0].message
    assert not answer.notes


def test_the_count_stops_at_the_jobs_size_and_waits_for_a_node_to_change(monkeypatch):
    world, asked = World(100), counted(monkeypatch, idle_room, "selects")
    world.submit("small", FEW_PODS)
    assert not asked
    world.submit("ordinary", 20)
    assert 0 < len(asked) <= 20 + 3
    world.submit(pods=20, requests={"memory": "2Ti"})
    asked.clear()
    assert (world.submit("another", 2).state("another"), asked) == ("Running", [])


@pytest.mark.parametrize("seed", range(40))
def test_a_job_is_held_back_only_if_placement_would_fail(seed, monkeypatch):
    def outcome(few):
        monkeypatch.setattr(idle_room, "FEW_PODS", few)
        draw, world = random.Random(seed), World()
        for number in range(draw.randint(2, 5)):
            offers = {CHIP: "8", "cpu": draw.choice(["4", "8"]), "pods": draw.choice(["3", "9"])}
            labels = {"zone": draw.choice("abcd")} if draw.random() < 0.9 else {}
            with_nodes(1, world, offers=offers, labels=labels, unschedulable=number == 4)
        extras = [{}, {}, {}, {"main": PORT}, {"affinity": apart()}, {"affinity": apart("zone")}]
        roles = {
            name: role(pods, draw.choice([1, 2, 4]), requests=cpu, **draw.choice(extras))
            for name, pods in (("Master", 1), ("Worker", draw.randint(2, 6)))
            for cpu in [{"cpu": draw.choice("1124")}]
        }
        return world.submit(roles=roles, run_policy=policy(**UNDERSTATED)).seats()

    assert outcome(few=2) == outcome(few=100)


def plans_until_all_are_made(world, job):
    """The sizes of the job controller's plans. No node is needed, as the count is switched off."""
    world.job_controller_lags = lambda: bool(world.stored[POD])
    world.put(ASCEND_JOB, job)
    while not world.stored[POD]:
        world.decide()
    sizes = [len(made(world))]
    while (plan := reconcile_job(world.cache, TRAIN, world.now)).stages:
        world.carry_out(plan)
        sizes.append(len(made(world)) - sum(sizes))
    return list(filter(None, sizes))


def test_a_plan_builds_only_so_many_pods_and_each_once(monkeypatch):
    monkeypatch.setattr(idle_room, "FEW_PODS", 20_000)
    built = counted(monkeypatch, manifests, "pod")
    job = objects.job(pods=1100, run_policy=policy(**UNDERSTATED))
    assert (plans_until_all_are_made(World(), job), len(built)) == ([1024, 76], 1100)


def test_a_plan_builds_fewer_pods_of_a_large_template(monkeypatch):
    monkeypatch.setattr(idle_room, "FEW_PODS", 20_000)
    job = objects.job(pods=25, main={"args": ["x" * 400_000]}, run_policy=policy(**UNDERSTATED))
    assert plans_until_all_are_made(World(), job) == [10, 10, 5]


class Refusing(Admitting):
    """It has room for 20,000 pods, and counts the pods that it refuses."""

    def __init__(self, monkeypatch):
        super().__init__(1)
        monkeypatch.setattr(idle_room, "FEW_PODS", 20_001)
        self.refusals = 0

    def _refuses(self, action):
        answer = super()._refuses(action)
        self.refusals += bool(answer)
        return answer


def deny(world):
    world.denial = 403, 'admission webhook "x" denied the request'
    return world


# What refuses, the job's minimum, and how many pods a retry builds.
REFUSALS = {
    "a quota for less than the minimum": (lambda world: world.limit(5), 20_000, 0),
    "a quota for the minimum": (lambda world: world.limit(5), 2, 1),
    "a scoped quota": (lambda world: world.limit(5, scopes=["NotTerminating"]), 2, 1),
    "a webhook or a policy": (deny, 20_000, 1),
}


@pytest.mark.parametrize(("refusing", "minimum", "probes"), REFUSALS.values(), ids=REFUSALS)
def test_a_retry_is_one_probe(refusing, minimum, probes, monkeypatch):
    world = refusing(Refusing(monkeypatch))
    world.submit(pods=20_000, chips=1, run_policy=policy(minAvailable=minimum, **UNDERSTATED))
    built, walked = (
        counted(monkeypatch, manifests, "pod"),
        counted(monkeypatch, resolved_job, "Slot"),
    )
    world.refusals = 0
    world.review_all()
    world.decide()
    assert (len(built), world.refusals) == (probes, probes)
    assert len(walked) < 20
    assert world.condition("Scheduled")["reason"] == "PodCreateFailed"


def test_a_scoped_quota_below_the_minimum_is_tried_pod_by_pod(monkeypatch):
    world = Refusing(monkeypatch).limit(5, scopes=["NotTerminating"])
    world.submit(pods=20_000, chips=1, run_policy=policy(**UNDERSTATED))
    built, retry_at = counted(monkeypatch, manifests, "pod"), world.gang()["quotaRetryAt"]
    world.refusals = 0
    while world.gang()["quotaRetryAt"] == retry_at:
        world.wait(1)
    assert (len(built), world.refusals, world.pods()) == (5 + 1, 1, {})
