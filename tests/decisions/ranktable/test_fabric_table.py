"""Rank table 2.0: what it copies, and what happens when it is too large."""

import json

import pytest

from piton.api.base import Key
from piton.api.devices import members_in
from piton.api.resources import NODE
from piton.ranktable import delivery
from tests.simulation.diagnosing import reviewed
from tests.simulation.world import World
from tests.support import atlas

MOUNT = {"volumes": [{"name": "table", "configMap": {"name": "rings-config-train"}}]}
FILE = {"volumes": [{"name": "ranktable", "hostPath": {"path": "/tables/default.train"}}]}


def placeholder(level):
    kind = {"net_instance_id": "CLUSTER1", "net_type": "CLOS", "net_attr": ""}
    return {"net_layer": level, **kind, "rank_addr_list": []}


def test_it_copies_the_node_s_elements_under_the_physical_id():
    world = World()
    world.add_atlas("a", super_pod=5, rack=0)
    world.add_foreign_pod("first", "a", [8], family="npu")
    listed = world.stored[NODE][Key("", "a")]["metadata"]["annotations"]["baseDeviceInfos"]
    elements = [
        each
        for level in json.loads(listed)["npu-9"]["levelList"]
        for each in level["info"].values()
    ]
    entry = {"rank_id": 0, "local_id": 9, "device_id": 9, "level_list": elements}
    whole = {"status": "completed", "version": "2.0", "rank_list": [entry], "rank_count": 1}
    assert json.dumps(world.submit(atlas.job(pods=1, chips=1)).table()) == json.dumps(whole)


# The label, each node's levels, and the last element for each: a level, or a placeholder for one.
SCALEOUT = [
    (None, [(0, 1, 2, 3), (0, 1, 2, 3)], [3, 3]),
    (None, [(0, 1, 2), (0, 1, 2)], [2, 2]),
    (None, [(0, 1), (0, 1)], [1, 1]),
    (None, [(0, 1, 2), (0, 1, 3)], [placeholder(3), 3]),
    ("uboe", [(0, 1, 3), (0, 1, 3)], [placeholder(2)] * 2),
    ("UBOE", [(0, 1, 2, 3), (0, 1, 2, 3)], [2, 2]),
    ("roce", [(0, 1, 2), (0, 1, 2)], [placeholder(3)] * 2),
]


@pytest.mark.parametrize(("label", "levels", "last"), SCALEOUT)
def test_all_chips_scale_out_over_one_network(label, levels, last):
    world = World()
    for name, own in zip("ab", levels, strict=True):
        world.add_atlas(name, super_pod=1, rack=0, levels=own)
    entries = world.submit(atlas.job(labels={"scaleout-type": label} if label else {})).table()[
        "rank_list"
    ]
    assert [(each["rank_id"], each["device_id"]) for each in entries] == list(
        enumerate([*range(8, 16)] * 2)
    )
    ends = (entries[rank]["level_list"][-1] for rank in (0, 8))
    assert [each["net_layer"] if each["rank_addr_list"] else each for each in ends] == last
    assert max(len(each["level_list"]) for each in entries) <= 3


def test_a_chip_with_no_levels_has_no_list():
    world = World()
    world.add_atlas("a", "350", levels=())
    entries = world.submit(atlas.job(pods=1, chips=1, policy="chip1-node8")).table()["rank_list"]
    assert entries == [{"rank_id": 0, "local_id": 8, "device_id": 8}]


def test_it_does_not_wait_for_pod_addresses_nor_change_with_them():
    world = World().add_racks([2])
    world.plugins_paused = True
    assert world.submit(atlas.job()).table()["status"] == "completed"
    world.plugins_paused, writes = False, len(world.writes)
    assert not [w for w in world.wait(2).writes[writes:] if w.key.name == "rings-config-train"]


def test_an_inherited_table_is_known_by_its_chips():
    one, other = (World().add_racks(racks).submit(atlas.job()).table() for racks in ([2], [1, 1]))
    reranked = one | {"rank_list": one["rank_list"][::-1]}
    assert (
        members_in(json.dumps(one))
        == members_in(json.dumps(reranked))
        != members_in(json.dumps(other))
    )


@pytest.mark.parametrize(
    ("pods", "volumes", "directory", "is_told"),
    [
        (104, MOUNT, "", True),
        (104, MOUNT, "/tables", True),
        (104, FILE, "/tables", False),
        (104, {}, "", False),
        (96, MOUNT, "", False),
    ],
)
def test_a_job_that_would_never_see_its_table_takes_no_chip(pods, volumes, directory, is_told):
    settings = {"rank_table_directory": directory} if directory else {}
    job = atlas.job(pods=pods, **volumes)
    findings = [each.message for each in reviewed(job, **settings).findings]
    assert any("Set rankTableDirectory" in each for each in findings) == is_told
    world = World(**settings).add_racks([8] * 13).submit(job)
    if is_told:
        assert (world.gang()["reason"], world.pods()) == ("RankTableTooLarge", {})
        assert "Set rankTableDirectory" in world.condition("Scheduled")["message"]
    else:
        assert world.table()["status"] == ("completed" if pods == 96 else "compressed")


@pytest.mark.parametrize("has_file", [True, False])
def test_a_table_that_overflows_even_gzipped_is_only_in_the_file(has_file, monkeypatch):
    monkeypatch.setattr(delivery, "MOST_TABLE_BYTES", 200)
    world = World(rank_table_directory="/tables").add_racks([2])
    world.submit(atlas.job(**FILE if has_file else {}))
    assert world.table() == {"status": "omitted"}
    assert world.condition("RankTableReady")["status"] == str(has_file)
    assert has_file == ('"rank_count":16' in world.files.get("train", ""))
