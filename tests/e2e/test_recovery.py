"""Smaller restarts, maintenance, spares, quarantine, ClusterD's view, and the records."""

import asyncio
import json
import sys
from contextlib import asynccontextmanager

from piton_sandbox.node_objects import LEASES, silent_conditions
from piton_sandbox.timing import micro_timestamp
from tests.support.live import IMPATIENT, JOBS, PODS, logged
from tests.support.objects import FORCE, GRACE

BY_POD = FORCE | {"pod-rescheduling": "on"}


def uid(pod):
    return pod["metadata"]["uid"]


async def release(sandbox, *args):
    process = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "piton", "release", *args),
        env={"KUBECONFIG": str(sandbox.kubeconfig)},
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
    output, _ = await process.communicate()
    return process.returncode, output.decode()


@asynccontextmanager
async def misjudged(sandbox, node):
    """Marked silent with a fresh Lease, and dead afterwards."""

    async def renew():
        spec = {"leaseDurationSeconds": 4, "renewTime": micro_timestamp()}
        await sandbox.api.patch(f"{LEASES}/{node}", {"spec": spec})

    async def keep_renewing():
        while True:
            await renew()

    # The test plays the kubelet, as the simulated one would soon put Ready right.
    await sandbox.kill_machine(node, at_once=False)
    await renew()
    kubelet = asyncio.create_task(keep_renewing())
    try:
        marked = {"status": {"conditions": silent_conditions()}}
        await sandbox.api.patch(f"/api/v1/nodes/{node}/status", marked)
        yield
    finally:
        kubelet.cancel()


async def test_a_node_marked_silent_keeps_its_job_while_its_lease_is_renewed(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run(labels=FORCE)
    async with misjudged(sandbox, "npu-1"):
        await cluster.says("HardwareHealthy", "as long as the kubelet renews its Lease")
        assert cluster.gang()["attempt"] == 0
    await cluster.running(attempt=1)


async def test_a_stopping_pod_keeps_its_grace_while_its_nodes_lease_is_renewed(cluster, sandbox):
    def graces():
        return [p["metadata"].get("deletionGracePeriodSeconds") for p in cluster.pods().values()]

    await sandbox.add_nodes(1)
    await cluster.run(pods=1, meta={"annotations": {"sandbox.piton.sh/stop-seconds": "30"}})
    await cluster.api.patch(f"{JOBS}/train", {"spec": {"runPolicy": {"suspend": True}}})
    await cluster.until(lambda: graces() == [30])
    async with misjudged(sandbox, "npu-0"):
        await logged(cluster.operators.current, "Node npu-0 still renews its Lease")
        assert graces() == [30]
    await cluster.until(lambda: not graces())


async def test_one_pod_is_replaced_and_the_others_run_on(cluster, sandbox):
    await sandbox.add_nodes(4)
    before = await cluster.run(pods=3, labels=BY_POD)
    version = cluster.table_data()["version"]
    await sandbox.fault_chip("npu-1", 0)
    await cluster.until(lambda: cluster.table_data()["version"] != version)
    after = await cluster.running(attempt=0)
    assert [name for name in after if uid(after[name]) != uid(before[name])] == ["worker-0"]
    assert cluster.table()["server_list"][1]["container_ip"] == after["worker-0"]["status"]["podIP"]
    await cluster.says("Restarted", "Attempt 0 replaces rank 1")


async def test_survivors_do_not_wait_for_a_replacement_that_cannot_come(cluster, sandbox):
    await cluster.operators.use(*IMPATIENT, "--pod-reschedule-seconds", "1")
    await sandbox.add_nodes(2)
    await cluster.run(labels=BY_POD)
    await sandbox.fault_chip("npu-1", 0)
    await cluster.says("Restarted", "All pods restarted, as rank 1 found no place in 1 s")
    await sandbox.heal("npu-1")
    await cluster.running(attempt=1)
    assert cluster.gang()["restarts"] == 1


async def test_an_external_controller_is_told_and_does_the_deleting(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run(labels={"fault-scheduling": "external-grace"})
    await sandbox.fault_node("npu-1")
    marks = await cluster.until(
        lambda: cluster.pods()["worker-0"]["metadata"]["annotations"].get("huawei.com/pod-status")
    )
    assert marks == "Unhealthy-NodeUnhealthy"
    await cluster.api.delete(f"{PODS}/train-worker-0")
    await cluster.running(attempt=1)


async def test_a_rolling_drain_costs_no_retry(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run(labels=GRACE | {"fault-retry-times": "1"}, run_policy={"backoffLimit": 1})
    for attempt, node in enumerate(("npu-0", "npu-1", "npu-2"), start=1):
        await sandbox.kubectl("drain", node)
        await cluster.running(attempt=attempt)
        await sandbox.kubectl("uncordon", node)
    assert (cluster.gang()["restarts"], cluster.gang()["softwareRestarts"]) == (0, 0)


async def test_a_deleted_node_and_a_rebooted_one(cluster, sandbox):
    await sandbox.add_nodes(4)
    await cluster.run(labels=GRACE)
    await sandbox.kill_machine("npu-1", at_once=False)
    await cluster.api.delete("/api/v1/nodes/npu-1")
    await cluster.running(attempt=1)
    await cluster.says("Restarted", "Node npu-1 is deleted")

    await sandbox.kill_machine("npu-0", at_once=False)
    await sandbox.revive_machine("npu-0")
    await cluster.running(attempt=2)
    await cluster.says("Restarted", "Node npu-0 is back from a restart")


async def test_a_warm_spare_is_used_and_refilled(cluster, sandbox):
    await sandbox.add_nodes(4)
    await cluster.run(labels=FORCE, annotations={"piton.sh/spare-nodes": "1"})
    await cluster.says("SparesReady", "1 spare node: npu-2.")
    await sandbox.fault_chip("npu-1", 0)
    await cluster.running(attempt=1)
    await cluster.says("SparesReady", "1 spare node: npu-3.")
    await sandbox.kubectl("cordon", "npu-3")
    await cluster.says("SparesReady", "Holding 0 of 1")


async def test_quarantine_outlives_the_operator_until_it_is_released(cluster, sandbox):
    def history():
        return cluster.seen["Node"]["", "npu-0"]["metadata"]["annotations"].get(
            "piton.sh/fault-history", ""
        )

    await sandbox.add_nodes(1)
    for _ in range(3):
        await sandbox.fault_chip("npu-0", 4, level="RestartNPU", reset_ring=True)
        await cluster.until(lambda: "true" in history())
        await sandbox.heal("npu-0")
        await cluster.until(lambda: "true" not in history())
    await cluster.operators.stop()
    await cluster.operators.use(*IMPATIENT)
    await sandbox.fault_chip("npu-0", 6, level="ManuallySeparateNPU")
    await cluster.submit(pods=1, chips=7)
    await cluster.says("Scheduled", "npu-0 Ascend910-4 [in quarantine until: piton release npu-0]")

    code, said = await release(sandbox, "npu-0")
    assert (code, said.splitlines()[0]) == (0, "Released Ascend910-4 on npu-0.")
    assert "Ascend910-6" in said
    assert "the device plugin, until you delete it from ManuallySeparateNPU" in said
    await cluster.running()
    assert await release(sandbox, "npu-9") == (1, 'Error: nodes "npu-9" not found\n')


async def test_clusterds_view_and_the_fallback(cluster, sandbox):
    await sandbox.add_nodes(5)
    await sandbox.start_clusterd(nodes_per_shard=2)
    await cluster.run(labels=FORCE)

    await sandbox.public_fault("npu-1", 0, code="220001001", level="ManuallySeparateNPU")
    await cluster.running(attempt=1)
    await cluster.says("Restarted", "220001001")
    assert "kept out by ClusterD" in (await release(sandbox, "npu-1"))[1]

    await sandbox.fault_switch("npu-2")
    await cluster.running(attempt=2)
    assert cluster.nodes() == ["npu-0", "npu-3"]

    sandbox.hide_faults("npu-3")
    await sandbox.fault_chip("npu-3", 1)
    await cluster.run("witness", pods=1, chips=1)
    await cluster.quiet()
    assert cluster.gang()["attempt"] == 2

    await sandbox.stop_clusterd(delete=True)
    await cluster.running(attempt=3)
    await sandbox.heal("npu-1")


async def test_mindclusters_records_follow_the_job(cluster, sandbox):
    def stored(namespace, name, key):
        return json.loads(
            cluster.seen["ConfigMap"].get((namespace, name), {}).get("data", {}).get(key) or "null"
        )

    await cluster.ensure_namespace("volcano-system")
    await sandbox.add_nodes(3)
    await cluster.run(labels=FORCE | {"fault-retry-times": "3"})
    await sandbox.fault_chip("npu-1", 5)
    await cluster.running(attempt=1)
    await sandbox.end_pod("default", "train-worker-0", 1)
    await cluster.running(attempt=2)

    key = f"default/train-{uid(cluster.job())}"
    summary = ("volcano-system", "vcjob-fault-npu-cm")
    reasons = ("mindx-dl", "job-reschedule-reason", "recent-reschedule-records")
    left = {key: {"UUID": uid(cluster.job()), "Times": 2}}
    await cluster.until(lambda: stored(*summary, "remain-retry-times") == left)
    await cluster.until(
        lambda: (stored(*reasons) or {}).get(key, {}).get("TotalRescheduleTimes") == 2
    )
    assert [each["ReasonOfTask"] for each in stored(*reasons)[key]["RescheduleRecords"]] == [
        [
            {
                "RescheduleReason": reason,
                "PodName": "train-worker-0",
                "NodeName": node,
                "NodeRankIndex": "1",
            }
        ]
        for reason, node in (("pod-failed", "npu-2"), ("CardUnhealthy", "npu-1"))
    ]
    (faulty,) = stored(*summary, "fault-node")
    assert (faulty["NodeName"], faulty["UnhealthyNPU"]) == ("npu-1", ["Ascend910-5"])

    await cluster.clear()
    await cluster.until(lambda: not stored(*reasons) and not stored(*summary, "fault-node"))


async def test_a_crash_restarts_at_once_and_the_next_operator_gives_the_retry_back(
    cluster, sandbox
):
    patient = ("--fault-settle-seconds", "600")
    operator = await cluster.operators.use(*patient)
    await sandbox.add_nodes(3)
    await cluster.run(labels=FORCE | {"fault-retry-times": "1"}, run_policy={"backoffLimit": 1})
    await sandbox.end_pod("default", "train-worker-0", 1)
    await cluster.running(attempt=1)
    assert cluster.gang()["softwareRestarts"] == 1

    await operator.kill()
    await cluster.operators.stop()
    await sandbox.fault_chip("npu-1", 5)
    await cluster.operators.use(*patient)
    await cluster.running(attempt=2)
    await cluster.says("Restarted", "the retry is given back. Chip Ascend910-5 on node npu-1")
    gang = cluster.gang()
    assert (gang["restarts"], gang["softwareRestarts"], len(gang["incidents"])) == (1, 0, 1)
