"""Users' text is escaped wherever Piton writes it, and that causes no further writes.

`World.settle` fails if the operator keeps writing.
"""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, EVENT, GANG, POD, POD_GROUP
from piton.cluster.actions import Refusal
from tests.simulation import external
from tests.simulation.external import Hosting
from tests.support.objects import FORCE, job, role

FORGED, SHOWN = "a\n\x1b[2J\u202e名", r"a\n\x1b[2J\u202e名"
GROUP = {"scheduling.k8s.io/group-name": "serve"}


def policy(**fields):
    return lambda world: world.submit(run_policy={"schedulingPolicy": fields})


def edited_role(world):
    world.submit().edit({"spec": {"replicaSpecs": {FORGED: role()}}})


def webhook(world):
    world.refused.add("train-master-0")
    world.cache.refusals[Key("default", "train")] = Refusal("create", "Pod", "x", 403, FORGED)
    world.submit()


def stalled(world):
    world.submit().stall_pod("train-master-0", "CreateContainerConfigError", FORGED)


def evicted(world):
    world.submit(labels=FORCE | {"fault-retry-times": "1"})
    world.end_pod("train-master-0", 1, reason="Evicted", message=FORGED)


def declared(spec, owner=None, **options):
    def start(world):
        world.put(POD_GROUP, external.pod_group("serve", {"minMember": 1} | spec, owner))
        world.put(POD, external.pod("serve-0", external.template(annotations=GROUP, **options)))

    return start


OWNER = {"apiVersion": "v1", "kind": FORGED, "name": FORGED, "uid": "u", "controller": True}
WAYS_IN = {
    "a role": lambda world: world.submit(job(roles={FORGED: role()})),
    "a role added to a running job": edited_role,
    "a queue": policy(queue=FORGED),
    "a very long queue": policy(queue=FORGED * 9000),
    "a PriorityClass": policy(priorityClass=FORGED),
    "a label's value": lambda world: world.submit(labels={"fault-scheduling": FORGED}),
    "a node selector": lambda world: world.submit(nodeSelector={"a": FORGED}),
    "a webhook": webhook,
    "a waiting container": stalled,
    "a kubelet": evicted,
    "a PodGroup's queue": declared({"queue": FORGED}),
    "a PodGroup's role": declared({"minTaskMember": {FORGED: 1}}),
    "a PodGroup's owner": declared({"queue": FORGED}, OWNER),
    "a Deployment's label": lambda world: world.deploy(labels={"pod-rescheduling": FORGED}),
}


def said(world):
    """Every Event, and every status that Piton writes, as one text."""
    owners = (ASCEND_JOB, GANG, POD_GROUP)
    parts = [raw.get("status") for kind in owners for raw in world.stored[kind].values()]
    parts += [raw.get("status", {}).get("conditions") for raw in world.stored[POD].values()]
    return json.dumps([parts, list(world.stored[EVENT].values())])


@pytest.mark.parametrize("start", WAYS_IN.values(), ids=WAYS_IN)
def test_users_text_is_shown_only_escaped(start):
    world = Hosting(2)
    start(world)
    text = said(world.wait(70))
    assert json.dumps(SHOWN)[1:-1] in text
    assert json.dumps(FORGED)[1:-1] not in text
