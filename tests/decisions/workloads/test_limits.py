"""Past a limit a job is refused by name, and up to it the job runs."""

import json

import pytest

from piton.kube.nesting import parsed
from tests.simulation.world import World
from tests.support.objects import job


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
}


@pytest.mark.parametrize(("manifest", "said"), TOO_MUCH.values(), ids=TOO_MUCH)
def test_a_job_past_a_limit_fails_before_anything_is_made(manifest, said):
    world = World(2).submit(manifest)
    assert said in world.condition("Failed")["message"]
    assert not world.pods()


def test_a_job_just_inside_the_limits_runs():
    manifest = scripted(510, annotations={"notes": "x" * 190 * 1024})
    assert World(2).submit(manifest).state() == "Running"


def test_only_what_is_too_deep_is_cut_from_a_reply():
    brackets = json.dumps('"[{\\' * 300)
    reply = parsed(f'{{"a":{brackets},"b":{"[" * 9000}1{"]" * 9000},"c":[{{}}]}}'.encode())
    assert (reply["a"], reply["c"]) == (json.loads(brackets), [{}])
    assert json.dumps(reply["b"]) == "[" * 149 + "null" + "]" * 149
