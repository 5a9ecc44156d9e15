"""What the real ClusterD wrote, and what Piton must make of each recording."""

import json

import pytest
import yaml

from piton.api.resources import CONFIG_MAP
from tests.simulation.diagnosing import visible_cluster_of
from tests.simulation.world import World
from tests.support.objects import SAMPLES, clusterd_shard, device_lists, needs_samples

pytestmark = needs_samples
RECORDED = SAMPLES / "recorded" / "clusterd"


def cluster(*nodes, **options):
    """Each node's own report is clean, so that what is found comes from the recording."""
    world = World()
    for node in nodes:
        world.add_node(node, **options)
    return world


def given(world, recording):
    for raw in recording if isinstance(recording, list) else [recording]:
        world.put(CONFIG_MAP, raw)
    return world


def health(world, node):
    """The operator and the commands must agree."""
    caches = (world.cache, visible_cluster_of(world).cache)
    operators, commands = (each.health(each.nodes.named(node), world.now) for each in caches)
    assert operators == commands
    return operators


def chips(world, node):
    """The chips that are closed to new pods, faulty under running ones, and sub-healthy."""
    found = health(world, node)
    assert not found.closed
    return [sorted(each) for each in (found.unfit_chips, found.faulty_chips, found.slow_chips)]


def public_faults_and_noded(recording):
    world = given(cluster("npu-0", "npu-1", "npu-2", "r-2"), recording)
    assert chips(world, "npu-0") == [[1, 3], [1, 3], [2]]
    assert health(world, "npu-1").closed.state == "unhealthy"
    assert health(world, "npu-2").closed.state == "due to be isolated"
    assert chips(world, "r-2") == [[], [], []]


def manual_isolation(recording):
    assert chips(given(cluster("npu-3"), recording), "npu-3") == [[5], [5], []]


def isolation_record(recording):
    assert chips(given(cluster("npu-3"), recording), "npu-3") == [[5], [], []]


def relaying_plugin_faults(recording):
    world = cluster("manual-0", "sub-0", "link-0", "linkchip-0", "linkused-0", "flap-0")
    for node in ("dp-0", "inf-0", "stat-0"):
        world.add_node(node, "", family="Ascend310P")
    given(world, recording)
    want = {
        "manual-0": [[4], [4], []],
        "sub-0": [[], [], [2]],
        "dp-0": [[0], [0], []],
        "inf-0": [[], [], []],
        "stat-0": [[7], [7], []],
        # A port's fault leaves the chip to jobs of one pod.
        **{node: [[], [], []] for node in ("link-0", "linkchip-0", "linkused-0", "flap-0")},
    }
    assert {node: chips(world, node) for node in want} == want


def switch_separate(recording):
    world = cluster("sp-0", "sp-1")
    world.relay()
    given(world, recording)
    assert "0x00f103b0" in health(world, "sp-0").closed.code
    assert not health(world, "sp-0").broken
    world.report("sp-0", switch="UnHealthy")
    assert health(world, "sp-0").broken
    assert chips(world, "sp-1") == [[], [], []]


def quiet_cluster(recording):
    own, shard = recording
    world = given(cluster("npu-3"), shard)
    for _ in range(4):
        given(world.wait(200), own).wait(100)
        assert world.cache.clusterd.alive(world.now)
        assert chips(world, "npu-3") == [[5], [5], []]


def shard_shuffle(writes):
    nodes = ("big-0", "big-9", "big-26")
    world, heard_of = cluster(*nodes), set()
    for write in writes:
        entry = {"DeviceList": device_lists(unhealthy=[5])}
        entries = {f"mindx-dl-deviceinfo-{node}": entry for node in write["watchedNodesInIt"]}
        given(world, clusterd_shard(write["configMap"].removeprefix("cluster-info-"), entries))
        heard_of.update(write["watchedNodesInIt"])
        world.wait(3)
        healths = {n: world.cache.health(world.cache.nodes.named(n), world.now) for n in nodes}
        assert {n for n in nodes if healths[n].unfit_chips} == heard_of


def job_summary(recording):
    def ranks(table):
        devices = (server["device"] for server in table["server_list"])
        return [[(each["device_id"], each["rank_id"]) for each in listed] for listed in devices]

    world = given(cluster("npu-0", "npu-1"), recording).submit("pr1")
    theirs = json.loads(recording["data"]["hccl.json"])
    assert world.state("pr1").lower() == recording["data"]["job_status"]
    assert ranks(world.table("pr1")) == ranks(theirs)
    assert world.nodes("pr1") == [server["server_name"] for server in theirs["server_list"]]


READINGS = {
    "cluster-info-public-faults-and-noded": public_faults_and_noded,
    "cluster-info-manual-isolation": manual_isolation,
    "manual-isolation-record": isolation_record,
    "cluster-info-relaying-plugin-faults": relaying_plugin_faults,
    "cluster-info-switch-separate": switch_separate,
    "quiet-cluster": quiet_cluster,
    "shard-shuffle": shard_shuffle,
    "job-summary-running": job_summary,
}


def test_every_recording_has_a_reading():
    assert {path.stem for path in RECORDED.iterdir()} == READINGS.keys()


@pytest.mark.parametrize("name", READINGS)
def test_the_reading(name):
    READINGS[name](json.loads((RECORDED / f"{name}.json").read_text()))


def test_the_isolated_chip_is_not_given_out():
    record = yaml.safe_load((SAMPLES / "failing" / "isolated-chip.yaml").read_text())
    assert given(World(1), record).submit(pods=1).nodes() == []
