"""The health decision table, row by row: may a pod land, and what becomes of a running one?"""

import hashlib
import json

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from piton.api.base import Key
from piton.api.health import check_code
from piton.api.resources import CONFIG_MAP, NODE
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import usable_chips
from piton.placement.needs import Needs
from piton.reconcile.node import node_warnings
from tests.simulation.world import World
from tests.support import objects
from tests.support.objects import CHIP, FORCE, SAMPLES, chip_fault, needs_samples

N0 = Key("", "n0")
DEVICE_INFO = Key("kube-system", "mindx-dl-deviceinfo-n0")
ALL, NONE = set(range(8)), set()


def noded(status, level="SeparateFault"):
    return lambda world: world.put(CONFIG_MAP, objects.node_report("n0", status, level))


def plugin(**lists):
    return lambda world: world.report("n0", **lists)


def node(**patch):
    return lambda world: world.patch(NODE, N0, patch)


def usable(world, name="n0", **needs):
    capacity = Snapshot(world.cache, world.now).capacity(world.cache.nodes.named(name), Key("", ""))
    return NONE if capacity.health.closed else usable_chips(Needs(**needs), capacity)


# The running pod has chip 0. Columns: what happens; the chips that a new single-pod job that
# ignores sub-health can then get; and why the running pod is restarted, if it is.
TABLE = {
    "not Ready": (lambda world: world.set_ready("n0", False), NONE, "NodeUnhealthy"),
    "deleted": (lambda world: world.remove(NODE, N0), NONE, "NodeUnhealthy"),
    "cordoned": (node(spec={"unschedulable": True}), NONE, None),
    "NodeD UnHealthy": (noded("UnHealthy"), NONE, "NodeUnhealthy"),
    "annotated UnHealthy": (
        node(metadata={"annotations": {"NodeHealthyStatus": "UnHealthy"}}),
        NONE,
        "NodeUnhealthy",
    ),
    "annotated otherwise": (
        node(metadata={"annotations": {"NodeHealthyStatus": "SubHealthy"}}),
        ALL,
        None,
    ),
    "switch UnHealthy": (plugin(switch="UnHealthy"), NONE, "NodeUnhealthy"),
    "NodeD PreSeparate": (noded("PreSeparate", "PreSeparateFault"), NONE, None),
    "an older NodeD's SubHealthy": (noded("SubHealthy", "PreSeparateFault"), NONE, None),
    "NodeD Healthy with harmless faults": (noded("Healthy", "NotHandleFault"), ALL, None),
    "switch PreSeparate": (plugin(switch="PreSeparate"), NONE, None),
    "switch SubHealthy": (plugin(switch="SubHealthy"), ALL, None),
    "its chip Unhealthy": (plugin(unhealthy=[0]), ALL - {0}, "CardUnhealthy"),
    "another chip Unhealthy": (plugin(unhealthy=[1]), ALL - {1}, None),
    "its chip isolated by hand": (plugin(isolated=[0]), ALL - {0}, "CardUnhealthy"),
    "its chip Recovering": (plugin(recovering=[0]), ALL - {0}, None),
    "its chip NetworkUnhealthy": (plugin(unlinked=[0]), ALL, None),
    "its chip SubHealthFault": (plugin(faults=[chip_fault(0, "SubHealthFault")]), ALL, None),
    "its chip PreSeparateNPU": (plugin(faults=[chip_fault(0, "PreSeparateNPU")]), ALL - {0}, None),
    "its chip NotHandleFault": (plugin(faults=[chip_fault(0, "NotHandleFault")]), ALL, None),
    "a chip held back from the free list": (plugin(free=range(7)), ALL - {7}, None),
    "report deleted": (lambda world: world.remove(CONFIG_MAP, DEVICE_INFO), NONE, None),
    "report not JSON": (plugin(data={"DeviceInfoCfg": "{"}), NONE, None),
    "switch data not JSON": (plugin(unhealthy=[0], data={"SwitchInfoCfg": "?"}), NONE, None),
    "NodeD status unknown": (noded("Unhealthy"), NONE, None),
    "inventory unreadable": (node(metadata={"annotations": {"baseDeviceInfos": "["}}), NONE, None),
}
IGNORE = {"subHealthyStrategy": "ignore"}


@pytest.mark.parametrize(("happen", "chips", "_"), TABLE.values(), ids=TABLE)
def test_where_new_pods_land(happen, chips, _):
    world = World(1)
    happen(world)
    for number in range(8):
        world.submit(f"job{number}", 1, 1, labels=IGNORE)
    given_out = {
        chip for n in range(8) for _, got in world.seats(f"job{n}").values() for chip in got
    }
    assert given_out == chips


@pytest.mark.parametrize(("happen", "_", "cause"), TABLE.values(), ids=TABLE)
def test_what_becomes_of_a_running_pod(happen, _, cause):
    world = World(2).submit(pods=1, chips=1, labels=FORCE | IGNORE)
    happen(world)
    world.wait(60)
    assert [each["cause"] for each in world.gang()["incidents"]] == ([cause] if cause else [])
    assert world.state() == "Running"


@pytest.mark.parametrize(
    ("happen", "chips"),
    [
        (plugin(unlinked=[2]), ALL - {2}),
        (plugin(unlinked=None), NONE),
        (plugin(faults=[chip_fault(2, "SubHealthFault")]), ALL - {2}),
    ],
    ids=["a link down", "no list of links", "one sub-healthy chip leaves the others"],
)
def test_chips_for_a_distributed_job_that_minds_sub_health(happen, chips):
    world = World(1)
    happen(world)
    assert usable(world, distributed=True) == chips


def test_a_sub_healthy_switch_closes_the_node_by_default():
    world = World(1)
    world.report("n0", switch="SubHealthy")
    world.submit(pods=1)
    message = world.condition("Scheduled")["message"]
    assert "1 sub-healthy (n0 [code [0x00f1ff09,na,L2,na], switch])" in message


@pytest.mark.parametrize(
    ("happen", "moves"),
    [
        (plugin(switch="SubHealthy"), True),
        (plugin(faults=[chip_fault(0, "SubHealthFault")]), True),
        (plugin(faults=[chip_fault(1, "SubHealthFault")]), False),
        (noded("SubHealthy", "PreSeparateFault"), False),
    ],
    ids=["switch", "its chip", "another chip", "an older NodeD"],
)
def test_which_running_pods_are_sub_healthy(happen, moves):
    world = World(2).submit(pods=1, chips=1, labels=FORCE | {"subHealthyStrategy": "forceExit"})
    happen(world)
    assert world.settle().nodes() == ["n1" if moves else "n0"]


def test_stale_data_closes_the_node_and_evicts_nobody():
    world = World(1).submit(pods=1, chips=1)
    world.break_chip("n0", 0)
    world.wait(901).edit({"metadata": {"labels": FORCE}}).submit("late", 1, 1)
    assert world.gang()["attempt"] == 0
    assert "without fresh health data" in world.condition("Scheduled", "late")["message"]
    world.report("n0")
    assert world.settle().state("late") == "Running"


def test_a_restarted_operator_knows_how_old_the_data_is():
    world = World(1).wait(901)
    world.restart_operator()
    assert usable(world) == NONE


def test_a_report_in_the_wrong_namespace_counts_for_nothing():
    world = World(1)
    forged = objects.device_report("n0", unhealthy=ALL)
    forged["metadata"]["namespace"] = "default"
    world.put(CONFIG_MAP, forged)
    assert usable(world) == ALL


def test_a_wrong_check_code_warns_and_the_data_counts():
    world = World(1)
    assert not node_warnings(world.cache, "n0", world.now)
    config = {"DeviceInfo": {"DeviceList": {f"{CHIP}-Unhealthy": "Ascend910-3"}}, "CheckCode": "0"}
    world.report("n0", data={"DeviceInfoCfg": json.dumps(config)})
    warnings = node_warnings(world.cache, "n0", world.now)
    assert [each.reason for each in warnings] == ["HealthCheckCodeWrong"]
    assert usable(world) == ALL - {3}


def test_check_code_is_that_of_gos_encoding():
    device = {
        "DeviceType": "PSU",
        "DeviceId": 1,
        "FaultCode": ["0300AA01"],
        "FaultLevel": "SeparateFault",
    }
    node_info = {"FaultDevList": [device], "NodeStatus": "UnHealthy"}
    assert check_code(node_info).startswith("8eddf67b80fe")
    assert check_code("<") == hashlib.sha256(b'"\\u003c"').hexdigest()


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(
                ["DeviceInfo", "DeviceList", "NodeInfo", "NodeStatus", f"{CHIP}-Fault"]
            ),
            inner,
        )
    ),
)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(JSON)
def test_no_report_raises_or_evicts(value):
    world = World(1).submit(pods=1, labels=FORCE)
    text = json.dumps(value)
    world.report("n0", data={"DeviceInfoCfg": text, "SwitchInfoCfg": text})
    world.put(
        CONFIG_MAP, objects.config_map("mindx-dl", "mindx-dl-nodeinfo-n0", {"NodeInfo": text})
    )
    assert world.settle().gang()["attempt"] == 0


def load_sample(world, name):
    for raw in yaml.safe_load_all((SAMPLES / "cluster" / name).read_text()):
        world.put(NODE if raw["kind"] == "Node" else CONFIG_MAP, raw)


@needs_samples
class TestPublishedSamples:
    def test_chip_fault_and_link_down(self):
        world = World()
        world.add_node("npu-node-1")
        world.submit(pods=1, chips=5, labels=FORCE)
        load_sample(world, "deviceinfo-chip-fault-and-link-down.yaml")
        assert world.settle().seats() == {"master-0": ("npu-node-1", (0, 1, 2, 3, 5))}
        assert "Ascend910-4" in world.condition("Restarted")["message"]
        assert usable(world, "npu-node-1") == {6, 7}

    def test_cpu_fault(self):
        world = World()
        world.add_node("npu-node-2")
        world.submit(pods=1, labels=FORCE)
        load_sample(world, "nodeinfo-cpu-fault.yaml")
        message = world.settle().condition("Restarted")["message"]
        assert "unhealthy (code 00000011, CPU 1)" in message
        assert usable(world, "npu-node-2") == NONE

    def test_public_fault(self):
        world = World()
        for name in ("localhost.localdomain", "node173"):
            world.put(NODE, objects.node(name))
        load_sample(world, "cluster-info-device-public-fault.yaml")
        assert usable(world, "localhost.localdomain") == {3, 4, 5, 6, 7}
        assert usable(world, "node173") == {2, 3, 4, 5, 6, 7}
        assert not world.cache.health(world.cache.nodes.named("node173"), world.now).faulty_chips

    def test_two_healthy_nodes(self):
        world = World()
        load_sample(world, "cluster-info-two-healthy-nodes.yaml")
        for name in ("kwok-node-0", "kwok-node-1001"):
            world.put(NODE, objects.node(name))
            assert usable(world, name) == ALL

    def test_simulated_a3_node(self):
        world, name = World(), "kwok-node-910csuperpod-0-1"
        load_sample(world, "node-a3-superpod-simulated.yaml")
        world.set_ready(name, True)
        assert usable(world, name) == set(range(16))

    def test_labels_alone_give_no_chips(self):
        world = World()
        load_sample(world, "node-910b3-labels-only.yaml")
        world.set_ready("npu-node-3", True)
        assert usable(world, "npu-node-3") == NONE


def test_only_a_report_that_repeats_the_last_is_renewed():
    world = World(1).settle()

    def renewed(version, **lists):
        raw = objects.device_report("n0", **lists)
        uid = world.cache.reports_of("n0")[0].meta.uid
        raw["metadata"] |= {"uid": uid, "resourceVersion": version}
        return world.cache_writer.renew(CONFIG_MAP, raw, world.now + 60)

    assert not renewed("98", unhealthy=[3])
    assert not world.cache.reports_of("n0")[0].devices.unhealthy
    assert renewed("99")
    assert world.cache.reports_of("n0")[0].written_at == world.now + 60
    assert not world.cache_writer.take_changes().capacity
