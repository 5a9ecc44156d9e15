"""ClusterD's record of the chips that it has isolated."""

import json

import pytest

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP
from tests.simulation.world import World
from tests.support.objects import FORCE, config_map

RECORD = Key("cluster-system", "clusterd-manual-info-cm")
ANYWHERE = {"subHealthyStrategy": "ignore"}
CHIP_0 = json.dumps({"Total": ["Ascend910-0"], "Detail": {"Ascend910-0": [{"FaultCode": "A1"}]}})


def isolating(world, namespace=RECORD.namespace, **by_node):
    world.put(CONFIG_MAP, config_map(namespace, RECORD.name, by_node))
    return world


def health(world):
    return world.cache.health(world.cache.nodes.named("n0"), world.now)


def chips(world):
    return [list(chips) for _, chips in world.settle().seats().values()]


@pytest.mark.parametrize("clusterd", ["absent", "dead", "not used", "omits the node"])
def test_a_chip_stays_out_without_clusterds_data(clusterd):
    world = World(1, use_cluster_info_manager="false" if clusterd == "not used" else "auto")
    if clusterd != "absent":
        world.relay(**{"other" if clusterd == "omits the node" else "n0": {}})
    if clusterd == "dead":
        world.report("n0", switch="SubHealthy")
    assert chips(isolating(world.wait(90), n0=CHIP_0).submit(pods=1, labels=ANYWHERE)) == []
    assert str(RECORD) in str(health(world).unfit_chips[0])
    world.remove(CONFIG_MAP, RECORD)
    assert chips(world) == [list(range(8))]


def test_only_total_counts_as_an_administrator_releases_a_chip_there():
    world = isolating(World(1), n0=CHIP_0).submit(pods=1)
    assert chips(isolating(world, n0=CHIP_0.replace('["Ascend910-0"]', "[]"))) == [list(range(8))]


def test_it_evicts_nobody():
    world = isolating(World(2).submit(pods=1, labels=FORCE), n0=CHIP_0)
    assert (world.wait(60).nodes(), world.remedies()) == (["n0"], [])


def test_clusterds_live_data_wins_over_its_isolation_record():
    (world := World(1)).relay()
    assert isolating(world, n0=CHIP_0).submit(pods=1).nodes() == ["n0"]


def test_a_tenant_cannot_forge_it():
    assert isolating(World(1), "default", n0=CHIP_0).submit(pods=1).nodes() == ["n0"]


@pytest.mark.parametrize(
    ("text", "named"), [("{", "n0"), ('{"Total": 3}', "Total"), ('{"Total": ["x"]}', "'x'")]
)
def test_an_unreadable_entry_closes_its_node_alone(text, named):
    world = isolating(World(2), n0=text, n1='{"Total": null}')
    assert world.submit(pods=1).nodes() == ["n1"]
    closed = str(health(world).closed)
    assert str(RECORD) in closed
    assert named in closed
