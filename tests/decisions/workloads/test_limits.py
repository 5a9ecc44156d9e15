"""Past a limit a job is refused by name, and up to it the job runs."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import POD, POD_GROUP
from piton.kube.nesting import parsed
from piton.workloads import pod_limits
from tests.simulation import external, heavy
from tests.simulation.diagnosing import reviewed
from tests.simulation.external import Hosting
from tests.simulation.world import World
from tests.support.objects import FORCE, job, role


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def scripted(kib, **options):
    return job(main={"args": ["x" * 1024 * kib]}, **options)


TOO_MUCH = {
    "replicas": (job(pods=20_002), "replicas is 20001. Use 0 to 20000"),
    "annotations": (job(annotations={"notes": "x" * 200 * 1024}), "metadata.annotations has 200"),
    "a template": (scripted(513), "Master.template has 513 KiB"),
    "all pods together": (scripted(100, pods=11_001), "copied to 11000 pods"),
    "nesting": (job(overhead=nested(64)), "Master is nested more than 64 levels"),
    "maps": (job(tolerations=[{}] * 20_000), "Master.template has 20,007 maps"),
    "roles": (job(roles=heavy.numbered("R", 17, {})), "spec.replicaSpecs has 17 roles"),
    "the job's labels": (job(labels=heavy.numbered("k", 1000)), "metadata.labels has 1,001"),
} | {
    name: (job(**part.written(part.most + 1)), f"Master.template.{part.refusal}")
    for name, part in heavy.LIMITED.items()
}


@pytest.mark.parametrize(("manifest", "said"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_a_job_past_a_limit_fails_before_anything_is_made(manifest, said):
    world = World(2).submit(manifest)
    assert said in world.condition("Failed")["message"]
    assert not world.pods()


@pytest.mark.parametrize("name", ["roles", "podAffinity", "claims", "env"])
def test_piton_check_refuses_it_in_the_same_words(name):
    manifest, said = TOO_MUCH[name]
    errors = [each for each in reviewed(manifest).findings if each.severity == "error"]
    assert any(said in each.message and each.field for each in errors)


def test_a_job_just_inside_the_limits_runs():
    manifest = scripted(510, annotations={"notes": "x" * 190 * 1024})
    assert World(2).submit(manifest).state() == "Running"


APART = heavy.LIMITED["podAntiAffinity"]
TOO_MANY_TERMS = APART.written(APART.most + 1)


def edited(options):
    return {"spec": {"replicaSpecs": {"Worker": role(**options)}}}


@pytest.mark.parametrize("name", ["podAffinity", "nodeSelector", "claims", "host ports"])
def test_another_controllers_pods_past_a_limit_wait_and_are_told_why(name):
    part = heavy.LIMITED[name]
    world = Hosting(2).deploy(**part.written(part.most + 1))
    assert not world.serving()
    for pod in world.named("serve"):
        assert part.refusal in pod["status"]["conditions"][0]["message"]


def test_a_pod_past_a_limit_cannot_join_a_gang_that_runs():
    world, marks = Hosting(2), {"scheduling.k8s.io/group-name": "serve"}
    world.put(POD_GROUP, external.pod_group("serve", {"minMember": 1}))
    for name, options in {"serve-0": {}, "serve-1": TOO_MANY_TERMS}.items():
        world.put(POD, external.pod(name, external.template(annotations=marks, **options)))
        world.wait(6)
    assert list(world.serving()) == ["serve-0"]
    assert APART.refusal in world.named("serve-1")[0]["status"]["conditions"][0]["message"]


@pytest.mark.parametrize(("kinds", "bound"), [(64, 64), (65, 0)])
def test_a_gang_may_have_only_so_many_kinds_of_pod(kinds, bound):
    world, marks = Hosting(1), {"scheduling.k8s.io/group-name": "serve"}
    world.put(POD_GROUP, external.pod_group("serve", {"minMember": kinds}))
    for n in range(kinds):
        template = external.template(0, annotations=marks, requests={"cpu": f"{n + 1}m"})
        world.put(POD, external.pod(f"serve-{n}", template))
    assert len(world.settle().serving()) == bound
    assert ("spec has 65 forms of requests and rules" in world.group_says()) == (not bound)


def test_a_job_that_ran_before_a_limit_came_still_recovers(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(pod_limits, "MOST_POD_RULES", 99)
        world = World(3).submit(labels=FORCE, **TOO_MANY_TERMS)
    world.restart_operator()
    world.break_chip("n1", 0)
    assert (world.wait(5).state(), sorted(world.nodes())) == ("Running", ["n0", "n2"])


@pytest.mark.parametrize("replicas", [1, 2])
def test_a_deployment_that_ran_before_a_limit_came_still_recovers(monkeypatch, replicas):
    with monkeypatch.context() as earlier:
        earlier.setattr(pod_limits, "MOST_POD_RULES", 99)
        world = Hosting(3).deploy(replicas=replicas, labels=FORCE, **TOO_MANY_TERMS)
    world.restart_operator()
    world.delete_pod(Key("default", "serve-r1-0000"))
    assert len(world.wait(9).serving()) == replicas


def test_a_running_job_that_is_edited_past_a_limit_keeps_its_pods():
    world = World(2).submit()
    before = world.uids()
    world.edit(edited(TOO_MANY_TERMS))
    assert APART.refusal in world.condition("SpecAccepted")["message"]
    assert (world.state(), world.uids()) == ("Running", before)


def test_only_what_is_too_deep_is_cut_from_a_reply():
    brackets = json.dumps('"[{\\' * 300)
    reply = parsed(f'{{"a":{brackets},"b":{"[" * 9000}1{"]" * 9000},"c":[{{}}]}}'.encode())
    assert (reply["a"], reply["c"]) == (json.loads(brackets), [{}])
    assert json.dumps(reply["b"]) == "[" * 149 + "null" + "]" * 149
