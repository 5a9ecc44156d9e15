"""hccl.json."""

from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, POD
from piton.policy import ranktable
from tests.support.objects import FORCE, env_of, role
from tests.support.world import START, World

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
    assert [server["server_id"] for server in world.table()["server_list"]] == [
        "192.0.2.1",
        "192.0.2.2",
    ]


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


def test_a_table_that_is_too_large_is_reported(monkeypatch):
    monkeypatch.setattr(ranktable, "_MOST_BYTES", 500)
    assert World(2).submit().condition("RankTableReady")["reason"] == "TableTooLarge"
