"""Whatever people write in labels, annotations and ConfigMaps, no decision raises."""

import json
import random

import pytest

from piton.api import names
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, NODE, POD, POD_GROUP, QUEUE
from tests.simulation.external import Hosting
from tests.support import objects

KEYS = sorted(
    {value for name, value in vars(names).items() if name.isupper() and isinstance(value, str)}
)
TEXTS = [
    *("", " ", "0", "1", "-1", "2", "7", "true", "false", "on", "max", "null", "force", "RESERVE"),
    *(
        "999999999",
        "9" * 30,
        "1e9",
        "\u0663",
        "\n",
        "1h",
        "999999999h",
        "0001-01-01T00:00:00+23:00",
    ),
    *(
        "{",
        "[]",
        "{}",
        '{"a":1}',
        "[" * 2000,
        "Ascend910-0",
        "Ascend910-999",
        "level1=0",
        "x" * 300,
    ),
]
VALUES = [None, True, -1, 1.5, "", "x", [], [None], [[]], {}, {"a": None}]


def garbled(rng, value):
    """Replace one part of the value, at any depth, also inside JSON that is held in a string."""
    if isinstance(value, str) and value.startswith(("{", "[")) and rng.random() < 0.9:
        try:
            return json.dumps(garbled(rng, json.loads(value)))
        except (ValueError, RecursionError):
            return ""
    if not value or not isinstance(value, dict | list) or rng.random() < 0.1:
        return rng.choice([*VALUES, *TEXTS])
    key, copy = (
        rng.choice(list(value) if isinstance(value, dict) else range(len(value))),
        value.copy(),
    )
    copy[key] = garbled(rng, value[key])
    return copy


def garble_metadata(world, rng):
    resource = rng.choice([ASCEND_JOB, ASCEND_JOB, POD, POD, POD_GROUP, NODE, QUEUE])
    if keys := list(world.stored[resource]):
        marks = {rng.choice(KEYS): rng.choice(TEXTS) for _ in range(8)}
        world.patch(
            resource, rng.choice(keys), {"metadata": {rng.choice(["labels", "annotations"]): marks}}
        )


def garble_config_map(world, rng):
    key = rng.choice(list(world.stored[CONFIG_MAP]))
    if data := world.stored[CONFIG_MAP][key].get("data"):
        field = rng.choice(list(data))
        world.patch(CONFIG_MAP, key, {"data": {field: str(garbled(rng, data[field]))}})


def garble_template(world, rng):
    key = rng.choice(list(world.stored[ASCEND_JOB]))
    template = garbled(rng, objects.role(meta={"annotations": {"yarn.vcores": "1"}})["template"])
    if isinstance(template, dict):
        world.patch(ASCEND_JOB, key, {"spec": {"replicaSpecs": {"Worker": {"template": template}}}})


class Unchecked(Hosting):
    """Skips the promise checker, which holds only for objects that nobody has tampered with."""

    def publish(self, resource, raw, *, deleted):
        self.deliver(resource, raw, deleted=deleted)

    def send(self, action):
        # The API server would refuse what a garbled template makes.
        made = getattr(action, "body", {}).get("kind") == "Pod" and self.is_garbled
        return not made and super().send(action)

    is_garbled = False


def abuse(seed):
    rng, world = random.Random(seed), Unchecked(4, preemption=True)
    world.put(CONFIG_MAP, objects.switch_map([[1, 2], [3, 4]], 2))
    world.put(CONFIG_MAP, objects.node_report("n3", "Healthy"))
    world.put(CONFIG_MAP, objects.reset_config("runs"))
    world.relay()
    world.add("runs", "x", 2, 4, labels=objects.FORCE).deploy(chips=4).add("waits", "y", 4)
    for _ in range(25):
        mishap = rng.choice([garble_metadata, garble_metadata, garble_config_map, garble_template])
        world.is_garbled |= mishap is garble_template
        mishap(world, rng)
        world.now += 7
        world.review_all()
        world.decide()


@pytest.mark.parametrize("seed", range(20))
def test_no_decision_raises(seed):
    abuse(seed)
