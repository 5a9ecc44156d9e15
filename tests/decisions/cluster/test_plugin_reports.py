"""The device plugin's edge cases: ambiguous reports, hot resets, and vNPUs that it omits."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, NODE, POD, POD_GROUP
from tests.simulation.world import World
from tests.support import upstream
from tests.support.objects import FORCE, chip_fault, job, role

LINK_DOWN, RING = "81078603", range(8)
CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"
MASTER = Key("default", "train-master-0")
EXITS = FORCE | {"subHealthyStrategy": "forceExit"}


def port(chip, level, code=LINK_DOWN):
    return chip_fault(chip, level, code, network=True)


def causes(world):
    return [cause for cause, _ in world.remedies()]


FLICKERING = {
    "before the chip's own": [port(3, "NotHandleFault"), chip_fault(3, "NotHandleFault")],
    "after it": [chip_fault(3, "NotHandleFault"), port(3, "NotHandleFault")],
    "among other codes": [port(3, "NotHandleFault", f"81078607,{LINK_DOWN}")],
}


@pytest.mark.parametrize("faults", FLICKERING.values(), ids=FLICKERING)
def test_a_blamed_job_does_not_return_to_the_link_that_is_down(faults):
    world = World(2).submit(labels=FORCE)
    world.report("n1", faults=faults)
    world.patch(
        POD, Key("default", "train-worker-0"), {"metadata": {"labels": {"fault-type": "Separate"}}}
    )
    assert not world.wait(19).seats()


@pytest.mark.parametrize("order", [1, -1])
def test_a_chip_is_blamed_for_the_worst_of_its_entries(order):
    world = World(2).submit(pods=1, labels=FORCE)
    faults = [chip_fault(0, "SeparateNPU", "A1"), chip_fault(0, "NotHandleFault", "B2")]
    world.report("n0", unhealthy=[0], faults=faults[::order])
    assert "(code A1, SeparateNPU)" in world.settle().condition("Restarted")["message"]


def test_a_chip_that_waits_for_its_reset_keeps_its_pod_and_gets_no_other():
    world = World(1).submit(pods=1, chips=1, labels=FORCE)
    world.report("n0", faults=[chip_fault(0, "FreeRestartNPU")])
    assert causes(world.wait(60)) == []
    world.end_pod(MASTER.name)
    assert world.submit("next", 1, 1).seats("next") == {"master-0": ("n0", (1,))}


# What the plugin reports of chip 0's port -> why a distributed job that is on it moves
PORTS = {
    "sub-healthy": ({"faults": [port(0, "SubHealthFault")]}, ["SubHealthFault"]),
    "pre-separated": ({"faults": [port(0, "PreSeparateNPU")]}, []),
    "separated": ({"faults": [port(0, "SeparateNPU")]}, []),
    "isolated": ({"faults": [port(0, "PreSeparateNPU")], "isolated": [0]}, ["CardUnhealthy"]),
    "beside a harmless code": (
        {"faults": [port(0, "PreSeparateNPU"), chip_fault(0, "NotHandleFault")]},
        [],
    ),
}


@pytest.mark.parametrize(("report", "moves_for"), PORTS.values(), ids=PORTS)
class TestAFaultyPort:
    def test_is_nothing_to_a_one_pod_job(self, report, moves_for):
        world = World(2).submit(pods=1, labels=EXITS)
        world.report("n0", unlinked=[0], **report)
        assert (causes(world.wait(60)), world.nodes()) == ([], ["n0"])
        world.submit("other", 1).end_pod(MASTER.name)
        assert world.submit("next", 1).nodes("next") == ["n0"]

    def test_closes_its_chip_to_a_distributed_job(self, report, moves_for):
        world = World(2)
        world.report("n0", unlinked=[0], **report)
        world.submit(labels={"subHealthyStrategy": "ignore"})
        assert f"n0 Ascend910-0 [code {LINK_DOWN}" in world.condition("Scheduled")["message"]

    def test_under_a_distributed_job(self, report, moves_for):
        world = World(3).submit(labels=EXITS)
        world.report("n0", unlinked=[0], **report)
        assert causes(world.wait(60)) == moves_for

    def test_is_nothing_to_cards_which_do_not_use_it(self, report, moves_for):
        world = World(2, "card")
        world.report("n0", unlinked=[0], **report)
        assert (causes(world.submit(labels=EXITS).wait(60)), world.state()) == ([], "Running")


def test_a_chip_that_is_isolated_for_itself_is_faulty_whatever_its_port_does():
    world = World(2).submit(pods=1, labels=FORCE)
    faults = [port(0, "PreSeparateNPU"), chip_fault(0, "ManuallySeparateNPU")]
    world.report("n0", unlinked=[0], unhealthy=[0], isolated=[0], faults=faults)
    assert causes(world.settle()) == ["CardUnhealthy"]


CULPRIT = chip_fault(5, "RestartNPU", "8C03A000")
CODELESS = [chip_fault(chip, "NormalNPU", "") for chip in RING if chip != 5]
# How each release reports a hot reset for chip 5 -> whether that shows the ring
RESETS = {
    "the ring is recovering": (
        {"unhealthy": RING, "recovering": RING, "faults": [CULPRIT, *CODELESS]},
        True,
    ),
    "with no entries for the others": (
        {"unhealthy": RING, "recovering": RING, "faults": [CULPRIT]},
        True,
    ),
    "the ring is only unhealthy": ({"unhealthy": RING, "faults": [CULPRIT, *CODELESS]}, True),
    "only unhealthy, and with no entries": ({"unhealthy": RING, "faults": [CULPRIT]}, True),
    "another chip has a harmless code": (
        {"unhealthy": RING, "faults": [CULPRIT, chip_fault(1, "NotHandleFault")]},
        True,
    ),
    "the ring is only recovering": (
        {"unhealthy": [5], "recovering": RING, "faults": [CULPRIT]},
        True,
    ),
    "the reset does not show": ({"unhealthy": [5], "faults": [CULPRIT]}, False),
}


@pytest.mark.parametrize(("report", "shows"), RESETS.values(), ids=RESETS)
class TestAHotReset:
    def test_counts_against_the_chip_with_the_fault(self, report, shows):
        world = World(1)
        for _ in range(3):
            world.report("n0", **report)
            world.settle().report("n0")
            world.settle()
        annotations = world.stored[NODE][Key("", "n0")]["metadata"]["annotations"]
        assert annotations["piton.sh/quarantine"] == "Ascend910-5"

    def test_is_put_down_to_that_chip_in_the_jobs_record(self, report, shows):
        world = World(2).submit(pods=1, labels=FORCE)
        world.report("n0", **report)
        assert world.settle().gang()["incidents"][0]["chip"] == "Ascend910-5"

    def test_closes_the_ring_while_it_shows(self, report, shows):
        world = World(1)
        world.report("n0", **report)
        assert world.submit(pods=1, chips=1).state() == ("Created" if shows else "Running")
        world.report("n0")
        assert world.settle().state() == "Running"


def test_a_chip_with_a_fault_of_its_own_counts_during_anothers_reset():
    world = World(1, quarantine_faults=1)
    world.report("n0", unhealthy=RING, recovering=RING, faults=[CULPRIT, chip_fault(2)])
    assert world.settle().cache.nodes.named("n0").quarantined == {2, 5}


def with_static_slices(family, cut):
    """Two nodes, on each of which the chips `cut` make two slices each."""
    world, resource = World(), f"huawei.com/{family}-2c"
    listed = {
        f"{family}-2c-{100 + 2 * c + n}-{c}": {"IP": "127.0.0.1"} for c in cut for n in (0, 1)
    }
    annotations = {"baseDeviceInfos": json.dumps(listed | {f"{family}-0": {"IP": ""}})}
    for name in ("n0", "n1"):
        world.add_node(name, None, chips=1, family=family, offers={resource: len(listed)})
        world.patch(NODE, Key("", name), {"metadata": {"annotations": annotations}})
    return world.submit(pods=1, chips=0, requests={resource: 1}, labels=FORCE)


def described(chip, address="127.0.0.1"):
    devices = [{"device_id": str(chip), "device_ip": address}]
    return json.dumps({"host_ip": "192.0.2.1", "devices": devices})


def chips_in(table):
    return [device["device_id"] for server in table["server_list"] for device in server["device"]]


@pytest.mark.parametrize(("broken", "moves"), [(6, False), (7, True)])
def test_a_910s_static_slice_is_on_the_chip_that_its_configuration_names(broken, moves):
    world = with_static_slices("Ascend910", [6, 7])
    world.annotate(MASTER.name, **{CONFIGURATION: described(7)}).report("n0", unhealthy=[broken])
    assert causes(world.settle()) == ["CardUnhealthy"] * moves


@pytest.mark.parametrize("cut", [[7], [6, 7]])
def test_a_310ps_static_slice_leaves_when_every_chip_that_it_may_be_on_is_faulty(cut):
    world = with_static_slices("Ascend310P", cut)
    world.report("n0", unhealthy=[0])
    assert causes(world.settle()) == []
    world.report("n0", unhealthy=cut)
    assert (causes(world.settle()), world.nodes()) == (["CardUnhealthy"], ["n1"])


def test_a_static_slice_that_may_be_on_a_faulty_chip_stays_with_a_warning():
    world = with_static_slices("Ascend310P", [6, 7])
    world.report("n0", unhealthy=[7])
    assert causes(world.wait(60)) == []
    assert "chip Ascend310P-7 on node n0" in world.condition("HardwareHealthy")["message"]
    world.report("n0")
    assert world.settle().condition("HardwareHealthy").get("status") != "False"


def test_a_310ps_static_slice_is_in_the_table_if_only_one_chip_is_cut_so():
    assert chips_in(with_static_slices("Ascend310P", [7]).table()) == ["7"]
    unknown = with_static_slices("Ascend310P", [6, 7]).condition("RankTableReady")
    assert unknown["reason"] == "DevicesUnknown"


def with_dynamic_slices(family, server_type, cores, **labels):
    world = World(preset_virtual_device=False)
    labels |= {"servertype": server_type, "node.kubernetes.io/npu.chip.name": "910B3"}
    world.add_node("n0", None, family=family, labels=labels, offers={"huawei.com/npu-core": 64})
    return world.submit(
        roles={"Master": role(1, 0, requests={"huawei.com/npu-core": cores})},
        labels={"ring-controller.atlas": family.replace("Ascend", "ascend-")},
    )


@pytest.mark.parametrize(("cores", "chips"), [(2, ["0"]), (16, ["0", "1"])])
def test_a_310ps_cores_are_in_the_table_without_the_plugins_description(cores, chips):
    assert chips_in(with_dynamic_slices("Ascend310P", "Ascend310P-8", cores).table()) == chips


def test_a_910s_dynamic_slice_waits_for_the_plugins_description():
    world = with_dynamic_slices("Ascend910", "Ascend910B-20", 5)
    assert world.table() == {"status": "initializing"}
    world.annotate(MASTER.name, **{CONFIGURATION: described(0, "10.1.0.1")})
    assert chips_in(world.table()) == ["0"]


def inherited(family, key):
    """MindCluster's pod on two chips, with its configuration under `key`, or with none."""
    world = World(1)
    stored = world.put(ASCEND_JOB, job(pods=1, chips=2))
    (pod,) = upstream.pods(stored, [world.stored[NODE][Key("", "n0")]])
    marks = pod["metadata"]["annotations"]
    text = marks.pop(CONFIGURATION)
    marks |= {key: text} if key else {}
    world.add_node("n0", None, family=family)
    for kind, raw in ((ASCEND_JOB, stored), (POD_GROUP, upstream.pod_group(stored)), (POD, pod)):
        world.put(kind, json.loads(json.dumps(raw).replace("Ascend910", family)))
    world.run_kubelets()
    # What MindCluster did is not for Piton to answer for.
    world.checker.broken.clear()
    return world.settle()


@pytest.mark.parametrize(
    ("family", "key"), [("Ascend910", CONFIGURATION.replace("910", "npu")), ("Ascend310P", None)]
)
def test_an_adopted_pod_without_the_910_key_is_in_the_table(family, key):
    assert chips_in(inherited(family, key).table()) == ["0", "1"]


def test_a_template_cannot_bring_a_configuration_of_its_own():
    key = CONFIGURATION.replace("910", "npu")
    world = World(1).submit(pods=1, meta={"annotations": {key: described(3)}})
    assert world.marks(key) == [None]


def test_no_slice_is_cut_on_demand_from_a_duo():
    duo = {"infer-card-type": "card-300i-duo"}
    world = with_dynamic_slices("Ascend310P", "Ascend310P-8", 2, **duo)
    assert not world.seats()
    assert "300I Duo" in world.condition("Scheduled")["message"]
