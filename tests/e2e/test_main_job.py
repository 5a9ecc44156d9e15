"""A job starts, loses hardware, and runs again."""

import asyncio

import pytest

from tests.support.live import CONFIG_MAPS, IMPATIENT, JOBS, PODS
from tests.support.objects import FORCE, GRACE, chips_of, config_map, env_of, role
from tests.support.promises import node_of


async def test_a_job_starts_whole_with_its_environment_and_rank_table(cluster, sandbox):
    await sandbox.add_nodes(2)
    pods = await cluster.run()

    service = await cluster.api.get("/api/v1/namespaces/default/services/train-master-0")
    assert service["spec"]["selector"].items() <= pods["master-0"]["metadata"]["labels"].items()
    assert env_of(pods["worker-0"])["MASTER_ADDR"] == service["spec"]["clusterIP"]
    assert [env_of(pod)["RANK"] for pod in pods.values()] == ["0", "1"]
    servers = cluster.table()["server_list"]
    assert [(s["server_id"], s["container_ip"]) for s in servers] == [
        (pod["status"]["hostIP"], pod["status"]["podIP"]) for pod in pods.values()
    ]
    (group,) = cluster.seen["PodGroup"].values()
    assert group["spec"]["minResources"] == {"huawei.com/Ascend910": "16"}
    await cluster.until(
        lambda: next(iter(cluster.seen["PodGroup"].values()))["status"]["running"] == 2
    )
    assert (await sandbox.kubectl("get", "acjob", "--no-headers")).split()[:3] == [
        "train",
        "Running",
        "JobRunning",
    ]


@pytest.mark.parametrize("labels", [FORCE, GRACE], ids=["force", "grace"])
async def test_a_broken_chip_moves_the_job_and_describe_says_why(cluster, sandbox, labels):
    await sandbox.add_nodes(3)
    await cluster.run(labels=labels)
    version = int(cluster.table_data()["version"])

    await sandbox.fault_chip("npu-0", 5, code="80CB8009")
    await cluster.running(attempt=1)

    assert cluster.nodes() == ["npu-2", "npu-1"]
    assert int(cluster.table_data()["version"]) > version
    await cluster.quiet()
    status, events = (await sandbox.kubectl("describe", "acjob", "train")).split("Events:")
    for part in (status, events):
        assert "Chip Ascend910-5 on node npu-0 is faulty (code 80CB8009, SeparateNPU)" in part
    assert [each["reason"] for each in cluster.events_about(cluster.job())].count(
        "CardUnhealthy"
    ) == 1


async def test_noded_moves_the_job(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run(labels=FORCE)
    await sandbox.fault_node("npu-1", code="0300AA01")
    await cluster.running(attempt=1)
    assert cluster.nodes() == ["npu-0", "npu-2"]
    assert "0300AA01" in await cluster.says("Restarted", "NodeUnhealthy")


async def test_a_dead_machine_cannot_hold_the_job(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run(labels=GRACE, terminationGracePeriodSeconds=900)
    await sandbox.kill_machine("npu-1")
    await cluster.running(attempt=1)
    assert cluster.nodes() == ["npu-0", "npu-2"]


async def test_healthy_nodes_are_held_until_the_hardware_is_back(cluster, sandbox):
    await cluster.operators.use(*IMPATIENT, "--publish-rate-ms", "0", "--publish-slop-ms", "0")
    await sandbox.add_nodes(2)
    await cluster.run(labels=FORCE)
    await cluster.submit("rival", pods=1)
    await cluster.says("Scheduled", "2 busy", "rival")

    await sandbox.fault_chip("npu-1", 0, level="ManuallySeparateNPU")
    await cluster.says("Scheduled", "1 held for a restarting job (npu-0)", "rival")
    await cluster.says("Scheduled", "npu-1 Ascend910-0")
    await sandbox.heal("npu-1")

    await cluster.running(attempt=1)
    assert cluster.nodes("rival") == [None]


async def test_without_the_label_the_job_stays_and_with_it_moves(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run()
    await sandbox.fault_chip("npu-0", 1)
    await cluster.says("HardwareHealthy", "fault-scheduling")
    assert cluster.nodes() == ["npu-0", "npu-1"]

    await cluster.api.patch(f"{JOBS}/train", {"metadata": {"labels": FORCE}})
    await cluster.running(attempt=1)
    assert cluster.nodes() == ["npu-2", "npu-1"]


async def test_a_member_deleted_by_hand_restarts_the_job_once(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.run()
    await cluster.api.delete(f"{PODS}/train-worker-0")
    await cluster.running(attempt=1)
    await cluster.quiet()
    assert (cluster.gang()["attempt"], cluster.gang()["restarts"]) == (1, 0)


async def test_pods_that_share_a_node_are_each_handed_their_own_chips(cluster, sandbox):
    await sandbox.add_nodes(2, "module")
    names = ["a", "b", "c", "d"]
    for name in names:
        await cluster.submit(name, pods=2, chips=2)
    for name in names:
        for pod in (await cluster.running(name)).values():
            chips = chips_of(pod)
            assert tuple(sandbox.mounted_chips("default", pod["metadata"]["name"])) == chips
            assert len({chip // 4 for chip in chips}) == 1


async def test_a_users_own_rank_table_is_filled_and_stays_theirs(cluster, sandbox):
    await sandbox.add_nodes(2)
    stale = {"hccl.json": '{"status":"completed"}', "notes": "mine", "version": "9999999999"}
    await cluster.api.create(CONFIG_MAPS, config_map("default", "rings-config-train", stale))
    roles = {"Scheduler": role(1, 0), "Worker": role(2, 8)}
    pods = await cluster.run(framework="mindspore", roles=roles)

    assert node_of(pods["scheduler-0"]) == "npu-0"
    assert cluster.table()["server_count"] == "2"
    assert cluster.table_data().items() >= {"notes": "mine", "version": "10000000000"}.items()
    assert (
        "ownerReferences"
        not in cluster.seen["ConfigMap"]["default", "rings-config-train"]["metadata"]
    )


async def test_a_chip_without_an_address_is_named_and_never_ranked(cluster, sandbox):
    await sandbox.add_nodes(2)
    await sandbox.set_chip_address("npu-1", 6, "")
    await cluster.submit()
    await cluster.says("Scheduled", "npu-1 Ascend910-6 [no address in baseDeviceInfos]")
    await sandbox.set_chip_address("npu-1", 6, "192.0.2.77")
    await cluster.running()
    assert cluster.table()["server_list"][1]["device"][6]["device_ip"] == "192.0.2.77"


async def test_a_burst_of_jobs_is_reported_in_full_once_it_has_passed(cluster, sandbox):
    await sandbox.add_nodes(48)
    names = [f"small-{number}" for number in range(48)]
    await asyncio.gather(*(cluster.submit(name, pods=1) for name in names))
    for name in names:
        await cluster.running(name)
    groups = cluster.seen["PodGroup"].values()
    await cluster.until(lambda: all(each.get("status", {}).get("running") for each in groups))
