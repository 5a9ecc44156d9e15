"""Every recording of the real device plugin and NodeD, and what Piton must make of it."""

import json
from typing import NamedTuple

import pytest

from piton.api.base import Key, merged
from piton.api.resources import CONFIG_MAP, NODE
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import usable_chips
from piton.placement.needs import Needs
from piton.ranktable.hccl import configuration_of
from piton.reconcile.node import node_warnings
from tests.simulation.world import World
from tests.support import objects
from tests.support.objects import FORCE, SAMPLES, needs_samples

pytestmark = needs_samples
RECORDED = SAMPLES / "recorded"


class Reading(NamedTuple):
    closed: str = ""
    """The chips, as hexadecimal digits, that a new one-pod job does not get."""
    unlinked: str = ""
    """The chips that only a distributed job does not get."""
    faulty: str = ""
    slow: str = ""
    flickering: str = ""
    moves_for: str | None = None
    """Why a one-pod job that holds every chip, and minds sub-health, is moved."""


EIGHT, SIXTEEN = "01234567", "0123456789abcdef"
CARD, WHOLE_NODE, SLOW = "CardUnhealthy", "NodeUnhealthy", "SubHealthFault"
# A chip that a pod held during the recording is not on the free list, and so closed.
PLUGIN = {
    "910b-healthy": Reading(),
    "910b-separate": Reading("3", faulty="3", moves_for=CARD),
    "910b-several-codes": Reading("3", faulty="3", moves_for=CARD),
    "910b-restart-levels-and-unknown-code": Reading("01234", faulty="01234", moves_for=CARD),
    "910b-sub-healthy": Reading("2", slow="2", moves_for=SLOW),
    "910b-sub-healthy-several-codes": Reading("2", slow="2", moves_for=SLOW),
    "910b-pre-separate-idle": Reading("6", faulty="6", moves_for=CARD),
    "910b-pre-separate-in-use": Reading("01"),
    "910b-pre-separate-and-sub-healthy-in-use": Reading("01"),
    "910b-manually-separated": Reading("4", faulty="4", moves_for=CARD),
    "910b-link-down-first-20s": Reading(flickering="1"),
    "910b-link-down-first-20s-and-cqe-code": Reading(EIGHT, flickering="1"),
    "910b-link-down-after-20s": Reading(unlinked="1"),
    "910b-link-down-and-chip-code": Reading(unlinked="1"),
    "910b-link-down-fifth-time-healed": Reading("12", unlinked="0"),
    "910b-during-hot-reset": Reading("5", faulty="5", moves_for=CARD),
    "910b-dynamic-slices": Reading("012"),
    "a3-switch-healthy": Reading(),
    "a3-switch-not-handled": Reading(),
    "a3-switch-sub-healthy": Reading(SIXTEEN, moves_for=SLOW),
    "a3-switch-restart-request": Reading(SIXTEEN, moves_for=WHOLE_NODE),
    "a3-switch-separate": Reading(SIXTEEN, moves_for=WHOLE_NODE),
    "310p-dynamic-slices": Reading("0123"),
    "310p-static-slices": Reading(),
    # Chip 7 is cut, so no job of whole chips is on it.
    "310p-static-slices-faulty": Reading(faulty="7"),
}
NODED = {
    "separate": Reading(EIGHT, moves_for=WHOLE_NODE),
    "pre-separate": Reading(EIGHT),
    "not-handled": Reading(),
}
REPORTS = {f"device-plugin/{name}": reading for name, reading in PLUGIN.items()}
REPORTS |= {f"noded/{name}": reading for name, reading in NODED.items()}
# For a report that was recorded without its Node
NODES = {"a3": "a3-switch-healthy", "310p": "310p-static-slices"}

CHIP, CORE, STATIC = objects.CHIP, "huawei.com/npu-core", "huawei.com/Ascend910-5c.1cpu.16g"
# Recording and pod -> its request, which was not recorded; then its chips and its template
PODS = {
    ("pod-annotated-by-plugin-910b", "byhand-many-0"): ({CHIP: 2}, {0, 1}, None),
    ("pod-annotated-by-plugin-a3", "byhand-hand-0"): ({CHIP: 2}, {0, 1}, None),
    ("pod-after-allocate-2-chips", "m0-b3-master-0"): ({CHIP: 2}, {4, 5}, None),
    ("910b-static-slice-pod", "sb5-master-0"): ({STATIC: 1}, {7}, None),
    ("910b-dynamic-slices", "v-b5-master-0"): ({CORE: 5}, {0}, "vir05_1c_16g"),
    ("910b-dynamic-slices", "v-b40-master-0"): ({CORE: 40}, {1, 2}, None),
    ("310p-dynamic-slices", "v-p2-master-0"): ({CORE: 2}, {3}, "vir02_1c"),
    ("310p-dynamic-slices", "v-p16-master-0"): ({CORE: 16}, {1, 2}, None),
}


def recorded(name, kind):
    content = json.loads((RECORDED / f"{name}.json").read_text())
    return [
        raw for raw in (content if isinstance(content, list) else [content]) if raw["kind"] == kind
    ]


def world_for(name, offers=None):
    """Node n0 is the one that the recording was made on, or one like it, and healthy."""
    like = NODES.get(name.partition("/")[2].partition("-")[0], "910b-healthy")
    (node,) = recorded(name, "Node") or recorded(f"device-plugin/{like}", "Node")
    listed = list(json.loads(node["metadata"]["annotations"]["baseDeviceInfos"]))
    family, whole = listed[0].partition("-")[0], sum(each.count("-") == 1 for each in listed)
    world = World()
    world.add_node("n0", None, chips=whole, family=family, offers=offers)
    world.patch(NODE, Key("", "n0"), merged(node, {"metadata": {"name": "n0"}}))
    return world, family, whole


def replay(world, name):
    (report,) = recorded(name, "ConfigMap")
    prefix = report["metadata"]["name"].partition("info-")[0]
    world.put(CONFIG_MAP, merged(report, {"metadata": {"name": f"{prefix}info-n0"}}))
    return world


def digits(chips):
    return "".join(f"{chip:x}" for chip in sorted(chips))


def test_every_recording_has_a_case():
    files = (file for each in ("device-plugin", "noded") for file in (RECORDED / each).iterdir())
    names = [f"{file.parent.name}/{file.stem}" for file in files]
    pods = {(n.partition("/")[2], p["metadata"]["name"]) for n in names for p in recorded(n, "Pod")}
    assert pods == PODS.keys()
    reports = {n for n in names if recorded(n, "ConfigMap") or not recorded(n, "Pod")}
    assert reports == REPORTS.keys()


@pytest.mark.parametrize(("name", "want"), REPORTS.items(), ids=REPORTS)
def test_a_report(name, want):
    world, family, whole = world_for(name)
    node = replay(world, name).cache.nodes.named("n0")
    assert not node_warnings(world.cache, "n0", world.now)
    capacity = Snapshot(world.cache, world.now).capacity(node, Key("", ""))
    health = capacity.health
    alone, distributed = (
        set() if health.closed or health.slow else usable_chips(Needs(distributed=each), capacity)
        for each in (False, True)
    )

    world, *_ = world_for(name)
    world.submit(
        pods=1, chips=whole, family=family, labels=FORCE | {"subHealthyStrategy": "forceExit"}
    )
    assert world.state() == "Running"
    remedies = replay(world, name).wait(30).remedies()

    assert want == Reading(
        closed=digits(node.inventory.keys() - alone),
        unlinked=digits(alone - distributed),
        faulty=digits(health.faulty_chips),
        slow=digits(health.sub_healthy_chips),
        flickering=digits(health.flickering_chips),
        moves_for=remedies[0][0] if remedies else None,
    )


@pytest.mark.parametrize(
    ("name", "chips", "super_pod"),
    [("910b-healthy", 8, -2), ("a3-switch-healthy", 16, 3), ("310p-static-slices", 7, -2)],
)
def test_a_node(name, chips, super_pod):
    world, *_ = world_for(f"device-plugin/{name}")
    node = replay(world, f"device-plugin/{name}").cache.nodes.named("n0")
    assert (list(range(chips)), super_pod) == (sorted(node.inventory), node.super_pod)
    assert world.cache.health(node, world.now).super_pod == super_pod


def test_a_static_slice_shares_the_fate_of_its_chip():
    name, request = "device-plugin/310p-static-slices-faulty", "huawei.com/Ascend310P-2c"
    world, *_ = world_for(name, offers={request: 3})
    assert world.submit(pods=1, chips=0, requests={request: 1}, labels=FORCE).nodes() == ["n0"]
    assert (replay(world, name).settle().remedies()[0][0], world.nodes()) == (CARD, [])


@pytest.mark.parametrize(("which", "case"), PODS.items(), ids=[pod for _, pod in PODS])
def test_a_pod(which, case):
    name, (requests, chips, template) = f"device-plugin/{which[0]}", case
    (raw,) = (pod for pod in recorded(name, "Pod") if pod["metadata"]["name"] == which[1])
    spec = objects.role(1, 0, requests=requests)["template"]["spec"] | {"nodeName": "n0"}
    pod = Pod.parse(raw | {"spec": spec, "status": {"phase": "Running"}}, 0)
    assert (pod.chips, pod.slice and pod.slice.template.name) == (chips, template)
    assert not pod.awaits_device_plugin
    configuration = configuration_of(pod, world_for(name)[0].cache.nodes.named("n0"))
    assert {int(device.device_id) for device in configuration.devices} == chips
