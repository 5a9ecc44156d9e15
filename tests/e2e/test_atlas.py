"""Ascend 950 and shared chips, judged by what the device plugin's Allocate mounts."""

import json

import pytest

from piton.api.resources import QUEUE
from tests.simulation.teams import queue
from tests.support import atlas
from tests.support.live import IMPATIENT, PODS
from tests.support.objects import FORCE, SAMPLES, chips_of, needs_samples
from tests.support.promises import annotation, node_of, share_of
from tests.support.waiting import until

PUBLISHED = SAMPLES / "950-and-serving"
RECOVERING = (*IMPATIENT, "--default-fault-scheduling", "force")


async def add_rack(sandbox, nodes, rack=0):
    """Without the rack's first node, on which the two kinds of id are equal."""
    first, *others = await sandbox.add_nodes(nodes + 1, "atlas-950", super_pod=1, rack=rack)
    await sandbox.remove_nodes(first)
    return others


def mounted(cluster, pods):
    """By pod, its node and the physical ids that it got, which must be those that were booked."""
    found = []
    for pod in filter(chips_of, pods.values()):
        chips = cluster.sandbox.mounted_chips("default", pod["metadata"]["name"])
        assert tuple(chips) == chips_of(pod)
        found.append((node_of(pod), chips))
    return found


def whole_nodes(cluster, pods):
    found = mounted(cluster, pods)
    for node, chips in found:
        listed = json.loads(annotation(cluster.seen["Node"]["", node], "baseDeviceInfos"))
        assert {f"npu-{chip}" for chip in chips} == listed.keys()
        assert not {each["DeviceID"] for each in listed.values()}.intersection(chips)
    return found


def assert_table_lists(table, seats):
    assert table["version"] == "2.0"
    listed = [each["device_id"] for each in table["rank_list"]]
    assert listed == [chip for _, chips in seats for chip in chips]


@needs_samples
@pytest.mark.parametrize(
    ("sample", "name"),
    [
        ("mindspore-950-2x8-cpu-scheduler", "default-test-mindspore"),
        ("infer-950-2x8-ranktable", "default-infer-test-pytorch-npu"),
    ],
)
async def test_a_published_job_runs_and_survives_a_chip(cluster, sandbox, tmp_path, sample, name):
    await cluster.operators.use(*RECOVERING, "--rank-table-directory", str(tmp_path))
    await add_rack(sandbox, 3)
    await sandbox.kubectl("apply", "-f", PUBLISHED / f"{sample}.yaml")
    _, (node, chips) = whole_nodes(cluster, await cluster.running(name))

    await sandbox.fault_chip(node, chips[1])
    seats = whole_nodes(cluster, await cluster.running(name, attempt=1))
    assert (len(seats), node in dict(seats)) == (2, False)
    assert_table_lists(cluster.table(name), seats)
    if "ranktable" in sample:
        await cluster.quiet()
        written = (tmp_path / f"default.{name}" / "hccl.json").read_text()
        assert_table_lists(json.loads(written), seats)


@needs_samples
async def test_the_published_deployment_runs_and_its_next_pod_avoids_a_chip(cluster, sandbox):
    def running(away_from=None):
        pods = cluster.seen["Pod"].items()
        return {
            key: pod
            for key, pod in pods
            if pod["status"]["phase"] == "Running" and node_of(pod) != away_from
        }

    nodes = await add_rack(sandbox, 2)
    await sandbox.kubectl("apply", "-f", PUBLISHED / "deployment-950-1x8.yaml")
    ((node, chips),) = whole_nodes(cluster, await cluster.until(running))

    await sandbox.fault_chip(node, chips[1])
    # It has no fault-scheduling label, and the setting is only for AscendJobs.
    await cluster.quiet()
    ((_, name),) = running()
    await cluster.api.delete(f"{PODS}/{name}")
    ((other, _),) = whole_nodes(cluster, await cluster.until(lambda: running(node)))
    assert {node, other} == set(nodes)
    await cluster.until(lambda: len(cluster.seen["Pod"]) == 1)


@needs_samples
async def test_the_published_sharing_job_runs_and_survives_a_chip(cluster, sandbox):
    name = "default-infer-test-pytorch-npu"
    (node,) = await sandbox.add_nodes(1, "atlas-350-8", slices="soft")
    await sandbox.kubectl("apply", "-f", PUBLISHED / "infer-950-soft-share-2x50.yaml")
    assert mounted(cluster, await cluster.running(name)) == [(node, [8])] * 2

    await sandbox.fault_chip(node, 8)
    seats = mounted(cluster, await cluster.running(name, attempt=1))
    assert seats == [(node, [9])] * 2
    assert_table_lists(cluster.table(name), seats)
    assert sandbox.allocated_env("default", f"{name}-worker-0")["ASCEND_VISIBLE_DEVICES"] == "1"


async def test_a_job_leaves_its_rack_whole_when_a_chip_fails(cluster, sandbox):
    small, large = await add_rack(sandbox, 2, rack=0), await add_rack(sandbox, 3, rack=1)
    await cluster.submit(atlas.job(sp=16, ra=16, labels=FORCE))
    seats = whole_nodes(cluster, await cluster.running())
    assert dict(seats).keys() == set(small)
    assert_table_lists(cluster.table(), seats)

    node, chips = seats[1]
    await sandbox.fault_chip(node, chips[1])
    seats = whole_nodes(cluster, await cluster.running(attempt=1))
    assert dict(seats).keys() < set(large)
    assert_table_lists(cluster.table(), seats)
    (incident,) = cluster.gang()["incidents"]
    assert (incident["node"], incident["chip"]) == (node, f"npu-{chips[1]}")


async def test_equal_quotas_are_not_swapped_and_all_leave_a_broken_chip(cluster, sandbox):
    async def seats(attempts):
        running = {name: await cluster.running(name, each) for name, each in attempts.items()}
        for name, pods in running.items():
            assert [share_of(pod) for pod in pods.values()] == [(30, *shares[name])]
        return {name: mounted(cluster, pods)[0][1] for name, pods in running.items()}

    shares = {"a": (1024, "fixed-share"), "b": (4096, "elastic"), "c": (2048, "fixed-share")}
    (node,) = await sandbox.add_nodes(1, "atlas-350-8", slices="soft")
    # All wait before any is admitted. Allocate tells pods apart by their cores alone.
    with sandbox.hold_kubelets():
        for name, share in shares.items():
            await cluster.submit(atlas.sharing_job(name, 1, 30, *share, labels=FORCE, family="npu"))
        await cluster.until(lambda: any(map(node_of, cluster.seen["Pod"].values())))
        await cluster.quiet()
        assert sum(bool(node_of(pod)) for pod in cluster.seen["Pod"].values()) == 1
    before = await seats(dict.fromkeys(shares, 0))
    assert before["a"] == before["c"] != before["b"]

    await sandbox.fault_chip(node, *before["a"])
    after = await seats({"a": 1, "b": 0, "c": 1})
    assert after["b"] == before["b"]
    assert after["a"] == after["c"] not in before.values()


async def test_the_api_server_takes_a_fraction_of_a_chip(cluster, sandbox):
    (node,) = await sandbox.add_nodes(1, slices="soft")
    await cluster.api.create(QUEUE.path(), queue("sharers"))
    try:
        policy = {"schedulingPolicy": {"queue": "sharers"}}
        await cluster.submit(atlas.sharing_job(cores=25, labels=FORCE, run_policy=policy))
        await cluster.running()
        await sandbox.fault_chip(node, 0)
        await cluster.running(attempt=1)

        assert cluster.job()["status"]["chips"] == 0.25
        assert [each["chips"] for each in cluster.gang()["incidents"]] == [0.25]
        await cluster.recorded("train", lambda r: r["chips"] == r["chipsHeld"] == 0.25)

        def allocated(raw):
            return raw.get("status", {}).get("allocated", {}).get("huawei.com/Ascend910")

        assert allocated(await until(sandbox, QUEUE.path(name="sharers"), allocated)) == "250m"
    finally:
        await cluster.delete_jobs()
        await cluster.api.delete(QUEUE.path(name="sharers"))
