"""Slices, super pods, switches and rank table delivery, on simulated nodes of each sort."""

import base64
import gzip
import json
import stat

import pytest

from tests.support.live import CONFIG_MAPS, IMPATIENT
from tests.support.objects import FORCE, config_map, role

CORE = "huawei.com/npu-core"


def marks(pods, key):
    return [pod["metadata"]["annotations"].get(key) for pod in pods.values()]


async def test_every_family_in_one_cluster(cluster, sandbox):
    sizes = {"half": 2, "module-910b-16": 12, "module-a3-16": 6}
    for kind in (*sizes, "310", "310p"):
        await sandbox.add_nodes(1, kind, prefix=f"k{kind}")
    for kind, chips in sizes.items():
        await cluster.run(kind, pods=1, chips=chips, nodeSelector={"accelerator-type": kind})
    for name, family in (("small", "Ascend310"), ("plus", "Ascend310P")):
        await cluster.run(name, pods=1, chips=3, family=family, labels=FORCE)
        assert sandbox.mounted_chips("default", f"{name}-master-0") == [0, 1, 2]
    await sandbox.fault_chip("k310p-0", 1)
    await cluster.running("plus", attempt=1)
    await cluster.says("Restarted", "Ascend310P-1", "plus")


async def test_dynamic_slices_share_a_chip_that_is_then_not_given_whole(cluster, sandbox):
    await cluster.operators.use(*IMPATIENT, "--preset-virtual-device", "false")
    await sandbox.add_nodes(1, "310p", slices="dynamic")
    given = []
    for name, cores in {"a": 4, "b": 2, "c": 8}.items():
        pods = await cluster.run(
            name, 1, 0, requests={CORE: cores}, labels={"ring-controller.atlas": "ascend-310P"}
        )
        given += marks(pods, CORE)
        given += [device["device_id"] for device in cluster.table(name)["server_list"][0]["device"]]
    assert given == ["0-vir04_3c", "0", "0-vir02_1c", "0", "1", "1"]


@pytest.mark.parametrize(
    ("kind", "family", "size"),
    [("310p", "Ascend310P", "2c"), ("module-910b-8", "Ascend910", "5c.1cpu.16g")],
)
async def test_a_static_slice_leaves_a_faulty_chip(cluster, sandbox, kind, family, size):
    await sandbox.add_nodes(2, kind, slices=size)
    await cluster.run(pods=1, chips=0, requests={f"huawei.com/{family}-{size}": 1}, labels=FORCE)
    assert cluster.table()["server_list"][0]["device"][0]["device_id"] == "7"
    await sandbox.fault_chip("npu-0", 7)
    (pod,) = (await cluster.running(attempt=1)).values()
    assert pod["spec"]["nodeName"] == "npu-1"


async def test_a_block_moves_whole_to_another_super_pod(cluster, sandbox):
    for number in (0, 1):
        await sandbox.add_nodes(2, "module-a3-16", prefix=f"sp{number}", super_pod=number)
    await sandbox.start_clusterd()
    pods = await cluster.run(chips=16, labels=FORCE, annotations={"sp-block": "32"})
    assert marks(pods, "super-pod-id") == ["0", "0"]
    await sandbox.fault_chip("sp0-1", 9)
    assert marks(await cluster.running(attempt=1), "super-pod-id") == ["1", "1"]
    (group,) = cluster.table()["super_pod_list"]
    assert (cluster.table()["version"], len(group["server_list"])) == ("1.2", 2)

    await cluster.submit("next", chips=16, annotations={"sp-block": "32"})
    await cluster.says("Scheduled", "Needs 1 block of 2 nodes; super pod 0 has 1 free", "next")


async def test_nslb_2_annotates_the_pods(cluster, sandbox):
    await cluster.operators.use(*IMPATIENT, "--nslb-version", "2.0")
    for number in (1, 2):
        await sandbox.add_nodes(3, prefix=f"tor{number}", switch=f"192.0.2.{number}")
    pods = await cluster.run(pods=4, labels={"tor-affinity": "large-model-schema"})
    assert marks(pods, "isSharedTor") == ["2", "2", "2", "1"]
    assert marks(pods, "sharedTorIp") == [None, None, None, "192.0.2.2"]


async def test_a_scaling_rule_holds_an_instance_back(cluster, sandbox):
    group = {"group_name": "p", "group_num": "1", "server_num_per_group": "1"}
    rule = {"elastic_scaling.json": json.dumps({"elastic_scaling_list": [{"group_list": [group]}]})}
    labels = {
        "app": "mindie-ms-server",
        "jobID": "chat",
        "mind-cluster/group-name": "p",
        "mind-cluster/scaling-rule": "steps",
    }
    await sandbox.add_nodes(2)
    await cluster.submit("p0", 1, labels=labels)
    await cluster.says("Scheduled", "no such ConfigMap", "p0")
    await cluster.api.create(CONFIG_MAPS, config_map("default", "steps", rule))
    await cluster.running("p0")
    await cluster.submit("p1", 1, labels=labels)
    await cluster.says("Scheduled", "no room for more of group p", "p1")


async def test_the_table_as_a_file(cluster, sandbox, tmp_path):
    volumes = [{"name": "ranktable", "emptyDir": {}}]
    await sandbox.add_nodes(3)
    await cluster.submit(labels=FORCE, volumes=volumes)
    await cluster.says("RankTableReady", "rankTableDirectory")
    await cluster.reaches("Running")

    await cluster.operators.use(*IMPATIENT, "--rank-table-directory", str(tmp_path))
    await sandbox.fault_chip("npu-0", 0)
    await cluster.running(attempt=1)
    await cluster.quiet()
    directory = tmp_path / "default.train"
    written = {path.name: path.read_text() for path in directory.iterdir()}
    assert written == {key: cluster.table_data()[key] for key in ("hccl.json", "version")}
    assert stat.S_IMODE((directory / "hccl.json").stat().st_mode) == 0o644

    (tmp_path / "default.linked").symlink_to(directory)
    await cluster.submit("linked", pods=1, chips=1, volumes=volumes)
    await cluster.says("RankTableReady", "is a symbolic link", "linked")
    await cluster.delete_jobs()
    await cluster.quiet()
    assert [path.name for path in directory.iterdir()] == ["version"]


async def test_a_table_past_one_mebibyte(cluster, sandbox):
    """Addresses of absurd length stand in for the thousand nodes that it would take."""
    await sandbox.add_nodes(6)
    for node in range(6):
        for chip in range(8):
            await sandbox.set_chip_address(
                f"npu-{node}", chip, f"fe80::{node}:{chip}%{'e' * 25_000}"
            )
    await cluster.submit(roles={"Master": role(), "Worker": role(5)})
    await cluster.says("RankTableReady", "hccl.json.gz")
    stored = await cluster.api.get(f"{CONFIG_MAPS}/rings-config-train")
    text = gzip.decompress(base64.b64decode(stored["binaryData"]["hccl.json.gz"]))
    assert (len(text) > 2**20, json.loads(text)["server_count"]) == (True, "6")
