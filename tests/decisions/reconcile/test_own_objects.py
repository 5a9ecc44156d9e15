"""A job's pods, Service, PodGroup and Gang, where the API server says no or one is lost."""

import hashlib
import json
import uuid

import pytest

from piton.api.ascendjob import MOST_REPLICAS
from piton.api.base import Key
from piton.api.gang import Budget, GangStatus, Phase, RoleFailures, Seat
from piton.api.resources import CONFIG_MAP, POD, POD_GROUP, RESOURCE_QUOTA, SERVICE, STATEFUL_SET
from piton.cluster.actions import Create
from piton.cluster.objects.records import Gang
from tests.simulation.admitting import QUOTA, Admitting
from tests.simulation.external import Hosting, pod, pod_group, reference, template
from tests.simulation.world import World
from tests.support.objects import CHIP, FORCE, chip_fault, env_of, switch_map

BY_POD = FORCE | {"pod-rescheduling": "on"}
TWO_OF_THEM = {"schedulingPolicy": {"minAvailable": 2}}
SCOPED = {"scopes": ["NotTerminating"]}


def end_all(world, name):
    for each in world.pods(name):
        world.end_pod(f"{name}-{each}")
    return world


def made(world):
    return [a.key.name for a in world.writes if isinstance(a, Create) and a.resource == POD]


@pytest.mark.parametrize("spec", [{}, SCOPED], ids=["foreseen", "learnt from a refusal"])
def test_two_gangs_do_not_split_a_quota(spec):
    world = Admitting(4).limit(32, **spec).submit("first")
    world.submit("a", 3).wait(17).submit("b", 3).wait(17)
    world.pausing.add("a")
    end_all(world, "first").wait(10).pausing.clear()
    world.wait(120)
    winner, loser = sorted("ab", key=lambda name: world.state(name) != "Running")
    assert (len(world.nodes(winner)), world.nodes(loser)) == (3, [])
    assert len(end_all(world, winner).wait(300).nodes(loser)) == 3


def test_a_job_over_its_quota_has_no_pod_and_blocks_nobody():
    world = Admitting(4).limit(16).submit("large", 3).submit("small", 2).wait(600)
    said = world.condition("Scheduled", "large")
    assert said["reason"] == "PodCreateFailed"
    assert f"quota team: they need 24 requests.{CHIP}, and it allows 16" in said["message"]
    assert made(world) == ["small-master-0", "small-worker-0"]
    end_all(world, "small").remove(RESOURCE_QUOTA, QUOTA)
    assert len(world.settle().nodes("large")) == 3


def test_the_older_of_two_gets_the_quota_and_the_other_makes_no_pod():
    world = Admitting(6).limit(8).submit("b", 3).wait(2).submit("a", 3)
    assert (len(world.limit(32).settle().nodes("b")), len(made(world))) == (3, 3)


def test_a_quota_that_is_learnt_from_a_refusal_is_given_back_and_seldom_tried():
    world = Admitting(4).limit(16, **SCOPED).submit("large", 3).wait(8)
    assert world.pods("large") == {}
    assert "exceeded quota: team" in world.condition("Scheduled", "large")["message"]
    world.wait(600).writes.clear()
    assert 0 < len(made(world.wait(600))) <= 2 * 4


def test_a_job_that_a_webhook_denies_keeps_no_quota_from_others():
    class Denying(Admitting):
        def _refuses(self, action):
            if action.resource == POD and action.key.name.startswith("bad-"):
                return 403, 'admission webhook "x" denied the request: the image is not signed'
            return super()._refuses(action)

    world = Denying(6).limit(16).submit("bad", 2).wait(5).submit("good", 2)
    assert world.wait(5).state("good") == "Running"


def test_a_restarting_job_keeps_its_quota():
    world = Admitting(5).limit(16).submit(labels=FORCE).submit("next", 1)
    world.job_controller_lags = lambda: True
    world.break_chip("n1", 0)
    world.decide(), world.run_kubelets(), world.decide()
    assert (world.pods(), world.gang("next")["reason"]) == ({}, "PodCreateFailed")
    del world.job_controller_lags
    assert (world.settle().nodes(), world.pods("next")) == (["n0", "n2"], {})


def test_a_quota_needs_room_only_for_the_minimum():
    world = Admitting(4).limit(16).submit(pods=4, run_policy=TWO_OF_THEM)
    assert list(world.wait(60).seats()) == ["master-0", "worker-0"]


def test_an_elastic_job_runs_with_what_its_quota_allows():
    world = Admitting(4).limit(24)
    world.submit(pods=4, annotations={"piton.sh/elastic": "true"}, run_policy=TWO_OF_THEM)
    assert len(world.wait(60).nodes()) == 3


@pytest.mark.parametrize("first", ["train-master-0", "train-worker-0"])
def test_no_leftover_worker_starts_once_the_job_is_finishing(first):
    world = World(2).submit(pods=3, success_policy="", run_policy=TWO_OF_THEM)
    world.end_pod(first)
    assert list(world.wait(60).seats()) == ["master-0", "worker-0"]
    for name in ("train-master-0", "train-worker-0"):
        world.end_pod(name)
    assert (world.settle().state(), list(world.pods())) == ("Succeeded", ["master-0", "worker-0"])


def test_all_workers_runs_the_leftover_too():
    world = World(2).submit(pods=3, success_policy="AllWorkers", run_policy=TWO_OF_THEM)
    world.end_pod("train-worker-0")
    assert "worker-1" in world.settle().seats()


LEADERS = {
    "pytorch": ("master", "MASTER_ADDR"),
    "mindspore": ("scheduler", "MS_SCHED_HOST"),
    "tensorflow": ("chief", "CM_CHIEF_IP"),
}


@pytest.mark.parametrize("framework", LEADERS)
@pytest.mark.parametrize(("is_taken", "attempt"), [(False, 0), (True, 1)])
def test_a_service_that_is_made_again(framework, is_taken, attempt):
    role, variable = LEADERS[framework]
    world, key = Admitting(4), Key("default", f"train-{role}-0")
    old = world.submit(pods=3, framework=framework, labels=BY_POD).stored[SERVICE][key]["spec"]
    world.wait(5).taken.update([old["clusterIP"]] * is_taken)
    world.remove(SERVICE, key)
    world.restart_operator()
    world.settle().break_chip(world.seats()["worker-1"][0], 0)
    new = world.wait(40).stored[SERVICE][key]["spec"]["clusterIP"]
    assert {env_of(world.pods()[f"worker-{n}"])[variable] for n in (0, 1)} == {new}
    assert (new != old["clusterIP"], world.gang()["attempt"]) == (is_taken, attempt)
    assert (world.state(), world.gang()["restarts"]) == ("Running", 1)


def test_another_frameworks_variable_is_not_the_leaders_address():
    env = [{"name": "MS_SCHED_HOST", "value": "x"}, {"name": "MASTER_ADDR", "value": "127.0.0.1"}]
    world = Admitting(4).submit(framework="mindspore", main={"env": env}).wait(5)
    world.remove(SERVICE, Key("default", "train-scheduler-0"))
    assert (world.wait(5).state(), world.remedies()) == ("Running", [])


def test_waiting_pods_are_made_again_for_a_new_address():
    world, key = Admitting(2).submit("first").submit().wait(1), Key("default", "train-master-0")
    world.taken.add(world.stored[SERVICE][key]["spec"]["clusterIP"])
    world.remove(SERVICE, key)
    new = world.settle().stored[SERVICE][key]["spec"]["clusterIP"]
    assert {env_of(each)["MASTER_ADDR"] for each in world.pods().values()} == {new}
    assert world.gang()["attempt"] == 0


_FORBIDDEN, _INVALID = 'pods "train-master-0" is forbidden: ', 'Pod "train-master-0" is invalid: '
_HOOK = 'admission webhook "gate.example.com" denied the request: '
ANSWERS = {
    "a policy": (422, f"{_FORBIDDEN}ValidatingAdmissionPolicy 'freeze' denied request", "Running"),
    "a webhook": (422, f"{_HOOK}{_INVALID}not today", "Running"),
    "a webhook's parser": (400, f"{_HOOK}it cannot be handled as a Pod", "Running"),
    "a LimitRange's default": (
        422,
        f'{_INVALID}spec.containers[0].resources.requests: Invalid value: "4": must be less than'
        " or equal to cpu limit of 1",
        "Running",
    ),
    "a cluster without privileged pods": (
        422,
        f"{_INVALID}spec.containers[0].securityContext.privileged: Forbidden: disallowed by"
        " cluster policy",
        "Running",
    ),
    "a bad value": (422, f"{_INVALID}spec.dnsPolicy: Unsupported value", "Failed"),
    "a bad type": (400, 'Pod in version "v1" cannot be handled as a Pod: json', "Failed"),
}


@pytest.mark.parametrize(("code", "message", "state"), ANSWERS.values(), ids=ANSWERS)
def test_only_a_template_that_can_never_be_valid_fails_a_job(code, message, state):
    world = Admitting(1)
    world.denial = code, message
    conditions = world.submit(pods=1).wait(5).job()["status"]["conditions"]
    assert message in conditions[-1]["message"]
    world.denial = None
    assert world.wait(5).state() == state


def one_by_one(world, name, replicas, chips=16, **marks):
    """Make a StatefulSet and its pods, as its controller does under OrderedReady."""
    meta = {"name": name, "namespace": "default", **marks}
    spec = {"replicas": replicas, "podManagementPolicy": "OrderedReady"}
    owner = world.put(STATEFUL_SET, {"metadata": meta, "spec": spec})
    return grown(world, owner, chips)


def grown(world, owner, chips=16):
    name = owner["metadata"]["name"]
    for each in (f"{name}-{n}" for n in range(owner["spec"]["replicas"])):
        if Key("default", each) not in world.stored[POD]:
            world.put(POD, pod(each, template(chips), reference(STATEFUL_SET, owner)))
        if each not in world.wait(3).serving(name):
            break
    return [each["spec"].get("nodeName") for each in world.named(f"{name}-")]


def super_pods(*sizes):
    world = Hosting()
    for number, size in enumerate(sizes):
        for index in range(size):
            world.add_node(f"{'abc'[number]}{index}", "module-a3-16", chips=16, super_pod=number)
    return world


ORDERED = {
    "one block": ((2,), 2, "hard", ["a0", "a1"]),
    "the first pod leaves room for its block": ((1, 2), 2, "hard", ["b0", "b1"]),
    "two blocks": ((2, 1, 2), 4, "hard", ["a0", "a1", "c0", "c1"]),
    "no room for the block": ((1, 1), 2, "hard", [None]),
    "soft, with room": ((2, 1, 2), 4, "soft", ["a0", "a1", "c0", "c1"]),
    "soft, without": ((1, 1), 2, "soft", ["a0", "b0"]),
}


@pytest.mark.parametrize(("sizes", "replicas", "affinity", "nodes"), ORDERED.values(), ids=ORDERED)
def test_an_ordered_stateful_set_keeps_its_blocks(sizes, replicas, affinity, nodes):
    marks = {"annotations": {"sp-block": "32"}, "labels": {"super-pod-affinity": affinity}}
    world = super_pods(*sizes)
    assert one_by_one(world, "s", replicas, **marks) == nodes
    blocks = [each["metadata"]["annotations"].get("super-pod-rank") for each in world.named("s-")]
    assert len(set(blocks)) == len({node and node[0] for node in nodes})
    assert (world.table("s")["status"] == "completed") == all(nodes)


@pytest.mark.parametrize("labels", [FORCE, BY_POD], ids=["whole", "by pod"])
def test_an_ordered_stateful_set_comes_back_one_by_one(labels):
    world = super_pods(4)
    one_by_one(world, "s", 2, annotations={"sp-block": "32"}, labels=labels)
    for node in ("a0", "a1"):
        world.report(node, unhealthy=[0], faults=[chip_fault(0)])
    assert grown(world.wait(3), world.only(STATEFUL_SET)) == ["a2", "a3"]


def test_an_ordered_stateful_set_stays_under_one_switch():
    world = Hosting(5)
    world.put(CONFIG_MAP, switch_map([[1, 2, None], [3, 4, 5]], 3))
    labels = {"tor-affinity": "large-model-schema"}
    assert one_by_one(world, "s", 3, 8, labels=labels) == ["n2", "n3", "n4"]


def test_an_unreadable_pod_group_is_named_with_its_field():
    world = Hosting(1)
    world.put(POD_GROUP, pod_group("g", {"minMember": 1, "minResources": {"cpu": "-1"}}))
    world.put(POD, pod("p", template(annotations={"scheduling.k8s.io/group-name": "g"})))
    (said,) = world.wait(10).only(POD)["status"]["conditions"]
    assert said["reason"] == "PodGroupUnreadable"
    assert "PodGroup g is unreadable: spec.minResources.cpu: '-1' is not a" in said["message"]
    world.patch(POD_GROUP, Key("default", "g"), {"spec": {"minResources": {"cpu": "1"}}})
    assert world.settle().serving("p") == {"p": 0}


def test_a_pod_group_that_turns_unreadable_stops_no_recovery():
    world = World(3).submit(labels=FORCE)
    (key,) = world.stored[POD_GROUP]
    world.patch(POD_GROUP, key, {"spec": {"minResources": {"cpu": "-1"}}})
    world.restart_operator()
    world.break_chip("n1", 0)
    assert world.settle().nodes() == ["n0", "n2"]
    assert ("Warning", "PodGroupUnreadable") in world.events()


@pytest.mark.parametrize(
    "forged",
    [
        {"replicas": 2**31, "elastic": {"least": 1}},
        {"elastic": {"least": -(2**31)}},
        {"elastic": {"least": 1, "step": 0}},
        {"windowMinutes": 10**30},
        {"units": -(10**6)},
        {"leastUnits": 10**400},
    ],
)
def test_terms_that_no_job_could_have_are_not_acted_on_and_are_put_right(forged):
    world = World(3).submit(labels=FORCE)
    (key,), before = world.stored[POD_GROUP], world.uids()
    terms = world.stored[POD_GROUP][key]["metadata"]["annotations"]["piton.sh/terms"]
    marks = {"piton.sh/terms": json.dumps(json.loads(terms) | forged)}
    world.patch(POD_GROUP, key, {"metadata": {"annotations": marks}})
    assert world.cache.groups.get(key).terms is None
    world.settle()
    assert world.stored[POD_GROUP][key]["metadata"]["annotations"]["piton.sh/terms"] == terms
    assert (world.state(), world.uids()) == ("Running", before)


def _largest_gang():
    """Kubernetes' most nodes, with names and UIDs that hardly compress, and every list full."""

    def digest(*what):
        return hashlib.sha256(repr(what).encode()).hexdigest()

    nodes = [f"npu-{digest(n)[:32]}.training.cluster.internal" for n in range(5000)]

    def seat(rank, attempt, **more):
        number = int(digest(rank, attempt)[:8], 16)
        marks = {"super-pod-rank": str(rank // 48), "super-pod-id": str(number % 5000 // 48)}
        chips = tuple(range(number % 4 * 4, number % 4 * 4 + 4))
        return Seat(rank=rank, node=nodes[number % 5000], chips=chips, annotations=marks, **more)

    ranks = range(MOST_REPLICAS + 1)
    requests = (("cpu", 48_000), ("memory", 2**38 * 1000), (CHIP, 4000))
    seats = tuple(seat(rank, 1).holding(requests) for rank in ranks)
    return GangStatus(
        phase=Phase.STOPPING,
        seats=seats,
        previous=tuple(seat(rank, 0) for rank in ranks),
        retiring=tuple(str(uuid.UUID(digest(rank, "uid")[:32])) for rank in ranks),
        replacing=tuple(ranks),
        history={f"worker-{each.rank}": each.node for each in seats},
        budget=Budget(roles={"worker": RoleFailures(nodes=dict.fromkeys(nodes, 1))}),
    )


def test_the_largest_job_can_record_a_restart():
    status = _largest_gang()
    stored = json.dumps(status.to_wire())
    assert len(stored) < 1.5 * 2**20 - 64 * 1024, "etcd takes 1.5 MiB"
    assert json.loads(stored)["phase"] == "Stopping"
    assert Gang.parse({"metadata": {"name": "g"}, "status": json.loads(stored)}).status == status


def test_a_job_recovers_from_a_packed_gang(monkeypatch):
    world = World(3).submit(labels=FORCE)
    assert len(world.gang()["seats"]) == 2
    monkeypatch.setattr("piton.api.packing.MOST_PLAIN_BYTES", 0)
    # The checker of the promises reads the budget.
    monkeypatch.setattr("piton.api.gang._BULKY", ("seats", "previous", "retiring"))
    world.slow_to_stop.add("train-master-0")
    world.break_chip("n1", 0)
    assert "seats" not in world.settle().gang()
    world.restart_operator()
    assert (world.wait(5).nodes(), world.gang()["restarts"]) == (["n0", "n2"], 1)
