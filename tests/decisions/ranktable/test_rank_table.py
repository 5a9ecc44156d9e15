"""The rank table: what hccl.json says, when it is withdrawn, and how it reaches the pods."""

import base64
import gzip
import json

import pytest

from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, POD
from piton.ranktable import delivery
from tests.simulation.world import START, World
from tests.support.objects import FORCE, SAMPLES, env_of, needs_samples, role

TABLE = Key("default", "rings-config-train")
CONFIGURATION = "ascend.kubectl.kubernetes.io/ascend-910-configuration"


def rank_ids(world):
    return [[d["rank_id"] for d in server["device"]] for server in world.table()["server_list"]]


def test_the_bytes():
    world = World(2)
    world.add_foreign_pod("other", "n0", [0, 1, 2, 3, 6, 7])
    assert world.submit(chips=2).stored[CONFIG_MAP][TABLE]["data"] == {
        "hccl.json": '{"status":"completed","server_list":['
        '{"device":[{"device_id":"4","device_ip":"10.1.0.5","rank_id":"0"},'
        '{"device_id":"5","device_ip":"10.1.0.6","rank_id":"1"}],'
        '"server_id":"192.0.2.1","host_ip":"192.0.2.1","container_ip":"172.16.0.1"},'
        '{"device":[{"device_id":"0","device_ip":"10.2.0.1","rank_id":"2"},'
        '{"device_id":"1","device_ip":"10.2.0.2","rank_id":"3"}],'
        '"server_id":"192.0.2.2","host_ip":"192.0.2.2","container_ip":"172.16.0.2"}'
        '],"server_count":"2","version":"1.0"}',
        "version": str(int(START)),
        "attempt": "0",
    }


def test_pods_that_share_a_node_go_by_uid():
    world = World(1).submit(chips=2)
    uids = [pod["metadata"]["uid"] for pod in world.pods().values()]
    assert [server["server_id"] for server in world.table()["server_list"]] == uids


def test_unequal_roles_get_dense_ranks_and_one_world_size():
    world = World(2).submit(roles={"Master": role(1, 1), "Worker": role(2, 4)})
    assert rank_ids(world) == [["0"], ["1", "2", "3", "4"], ["5", "6", "7", "8"]]
    assert {env_of(pod)["WORLD_SIZE"] for pod in world.pods().values()} == {"9"}


def test_a_chipless_leader_has_its_own_rank_and_changes_nothing_in_the_table():
    world = World(2).submit(roles={"Master": role(1, 0), "Worker": role(2, 8)})
    ranks = [pod["metadata"]["annotations"]["hccl/rankIndex"] for pod in world.pods().values()]
    assert ranks == ["2", "0", "1"]
    servers = world.table()["server_list"]
    assert [server["server_id"] for server in servers] == ["192.0.2.1", "192.0.2.2"]


def test_the_version_rises_with_each_completed_table_and_only_then():
    world = World(2).submit(labels=FORCE)
    world.break_chip("n0", 0)
    data = world.wait(5).stored[CONFIG_MAP][TABLE]["data"]
    assert data == {
        "hccl.json": '{"status":"initializing"}',
        "version": str(int(START)),
        "attempt": "1",
    }
    world.report("n0")
    assert world.settle().stored[CONFIG_MAP][TABLE]["data"]["version"] == str(int(START) + 5)


def test_a_new_pod_address_is_noticed():
    world = World(2).submit()
    world.patch(POD, Key("default", "train-worker-0"), {"status": {"podIP": "172.16.9.9"}})
    assert world.settle().table()["server_list"][1]["container_ip"] == "172.16.9.9"


def test_reapplying_the_users_config_map_does_not_lose_the_table():
    world = World(2).submit()
    world.patch(CONFIG_MAP, TABLE, {"data": {"hccl.json": '{"status":"initializing"}'}})
    assert world.settle().table()["status"] == "completed"


def test_chips_on_one_node_need_no_address():
    world = World()
    world.add_node("n0", addresses=dict.fromkeys(range(8), ""))
    assert world.submit(chips=4).table()["status"] == "completed"


def test_an_unusable_address_on_a_pod_withholds_the_table_and_names_the_node():
    world = World(2)
    world.plugins_paused = True
    marks = world.submit().pods()["worker-0"]["metadata"]["annotations"]
    spoiled = {CONFIGURATION: marks[CONFIGURATION].replace("10.2.0.3", "-1")}
    world.patch(POD, Key("default", "train-worker-0"), {"metadata": {"annotations": spoiled}})
    world.plugins_paused = False
    assert world.settle().table() == {"status": "initializing"}
    assert "Ascend910-2 on node n1" in world.condition("RankTableReady")["message"]


def test_a_table_past_the_limit_is_gzipped_and_withdrawn_whole(monkeypatch):
    plain = World(2).submit().stored[CONFIG_MAP][TABLE]["data"]["hccl.json"]
    monkeypatch.setattr(delivery, "MOST_TABLE_BYTES", 500)
    world = World(2).submit(labels=FORCE)
    packed = world.stored[CONFIG_MAP][TABLE]["binaryData"]["hccl.json.gz"]
    assert gzip.decompress(base64.b64decode(packed)).decode() == plain
    assert world.table() == {"status": "compressed"}
    assert "hccl.json.gz" in world.condition("RankTableReady")["message"]
    world.break_chip("n0", 0)
    assert not world.settle().stored[CONFIG_MAP][TABLE]["binaryData"]


def in_super_pods(*numbers):
    world = World()
    for index, number in enumerate(numbers):
        world.add_node(f"n{index}", "module-a3-16", chips=16, super_pod=number)
    return world


def groups(world):
    listed = world.table()["super_pod_list"]
    return {
        each["super_pod_id"]: [s["server_id"][-1] for s in each["server_list"]] for each in listed
    }


@pytest.mark.parametrize(
    ("block", "expected"), [("16", {"0": ["1"], "1": ["2"]}), ("32", {"0": ["1", "2"]})]
)
def test_format_1_2_groups_servers_by_block(block, expected):
    world = in_super_pods(7, 7).submit(chips=16, annotations={"sp-block": block})
    assert (world.table()["version"], groups(world)) == ("1.2", expected)
    keys = ["status", "server_list", "server_count", "version", "super_pod_list"]
    assert list(world.table()) == keys


def test_a_job_that_lands_in_one_super_pod_without_asking_gets_format_1_2():
    assert groups(in_super_pods(9, 9).submit(chips=16)) == {"0": ["1", "2"]}
    assert in_super_pods(9, 4).submit(chips=16).table()["version"] == "1.0"
    named = {"huawei.com/schedule_policy": "chip2-node16"}
    assert in_super_pods(9, 4).submit(chips=16, annotations=named).table()["version"] == "1.0"


@needs_samples
def test_format_1_2_has_the_shape_of_the_published_table():
    def shape(value):
        if isinstance(value, dict):
            return {
                key: shape(each)
                for key, each in value.items()
                if key not in ("IsMindIEEPJob", "host_ip")
            }
        return [shape(each) for each in value] if isinstance(value, list) else type(value)

    published = json.loads((SAMPLES / "cluster" / "hccl-a3-superpod-1x16.json").read_text())
    mindie = {"app": "mindie-ms-server", "jobID": "chat"}
    world = in_super_pods(1).submit(pods=1, chips=16, labels=mindie, annotations={"sp-block": "16"})
    assert shape(world.table()) == shape(published)
    assert list(groups(world)) == [published["super_pod_list"][0]["super_pod_id"]]


VOLUME = {"volumes": [{"name": "ranktable", "nfs": {}}]}


def test_the_file_is_withdrawn_before_a_bind_and_removed_with_the_job():
    world = World(3, rank_table_directory="/tables").submit(labels=FORCE, **VOLUME)
    assert json.loads(world.files["train"]) == world.table()
    world.plugins_paused = True
    world.break_chip("n0", 0)
    assert world.settle().files["train"] == '{"status":"initializing"}'
    world.remove(ASCEND_JOB, Key("default", "train"))
    assert world.settle().files["train"] is None


def test_a_table_that_cannot_reach_its_only_destination_is_not_ready():
    world = World(2).submit(**VOLUME)
    ready = world.condition("RankTableReady")
    assert (ready["status"], "rankTableDirectory" in ready["message"]) == ("False", True)
    assert ("Warning", "FileDeliveryOff") in world.events()


def test_a_restarted_operator_neither_spoils_the_file_nor_forgets_to_remove_it():
    world = World(2, rank_table_directory="/tables").submit(**VOLUME)
    world.end_pod("train-master-0")
    world.settle().remove(POD, Key("default", "train-master-0"))
    world.restart_operator()
    assert json.loads(world.settle().files["train"])["status"] == "completed"
    world.remove(ASCEND_JOB, Key("default", "train"))
    assert world.settle().files["train"] is None


@pytest.mark.parametrize(("pods", "refreshed"), [(3, 3), (65, 1)])
def test_pods_that_mount_the_table_are_changed_so_that_their_kubelet_looks(pods, refreshed):
    volume = {"name": "table", "configMap": {"name": "rings-config-train"}}
    labels = FORCE | {"pod-rescheduling": "on"}
    world = World(pods + 1).submit(pods=pods, labels=labels, volumes=[volume])

    def up_to_date():
        table = world.stored[CONFIG_MAP][Key("default", "rings-config-train")]
        return world.marks("piton.sh/table-version").count(table["data"]["version"])

    assert up_to_date() == pods
    world.break_chip(world.nodes()[-1], 0)
    world.settle()
    assert up_to_date() == refreshed


def test_pods_that_do_not_mount_the_table_are_left_alone():
    assert World(2).submit().marks("piton.sh/table-version") == [None, None]


MOUNTS = {
    "its own": ({"configMap": {"name": "rings-config-a"}}, True),
    "projected": ({"projected": {"sources": [{"configMap": {"name": "rings-config-a"}}]}}, True),
    "another job's": ({"configMap": {"name": "rings-config-a2"}}, False),
    "a path of that name": ({"hostPath": {"path": "/rings-config-a"}}, False),
}


@pytest.mark.parametrize(("volume", "mounted"), MOUNTS.values(), ids=MOUNTS)
def test_a_job_mounts_its_table_only_by_the_exact_name(volume, mounted):
    world = World(2).submit("a", volumes=[{"name": "table"} | volume])
    (group,) = world.cache.groups
    assert group.terms.table_mounted is mounted
