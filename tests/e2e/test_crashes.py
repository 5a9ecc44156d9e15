"""The operator dies or misses an event, and nothing is lost."""

import asyncio
from itertools import count

import pytest

from tests.support.live import PODS
from tests.support.objects import FORCE, chips_of, condition
from tests.support.promises import node_of
from tests.support.proxy import start_behind


async def outlive_a_kill(proxy, cluster, writes, upset, attempt):
    """Return whether the operator made that many writes, and so was killed."""
    proxy.kill_after(writes, await start_behind(proxy, cluster))
    await upset
    finished = asyncio.create_task(cluster.running(attempt=attempt))
    killed = asyncio.create_task(proxy.killed.wait())
    await asyncio.wait([finished, killed], return_when=asyncio.FIRST_COMPLETED)
    if not killed.done():
        await cluster.quiet()
    killed.cancel()
    if was_killed := await proxy.disarm():
        await cluster.operators.stop()
        await start_behind(proxy, cluster)
        await finished
        await cluster.quiet()
    await finished
    return was_killed


def end_state(cluster):
    gang, job = cluster.gang(), cluster.job()
    (group,) = cluster.seen["PodGroup"].values()
    return {
        "pods": {name: (node_of(pod), chips_of(pod)) for name, pod in cluster.pods().items()},
        "table": [server["device"] for server in cluster.table()["server_list"]],
        "gang": (gang["phase"], gang["attempt"], gang["restarts"], len(gang["incidents"])),
        "group": (group["status"]["phase"], group["status"]["running"]),
        "counts": gang.get("budget", {}).get("roles"),
        "job": [
            (each["type"], each["status"], each["message"].partition(" ends at ")[0])
            for each in job["status"]["conditions"]
        ],
        "replicas": job["status"]["replicaStatuses"],
    }


@pytest.mark.timeout(600)
async def test_a_kill_after_any_single_write_changes_nothing(cluster, sandbox, proxy):
    undisturbed = None
    # No write is the 0th, so the first round is the one to compare with.
    for writes in count():
        await sandbox.add_nodes(3)
        in_start = await outlive_a_kill(proxy, cluster, writes, cluster.submit(labels=FORCE), 0)
        started = end_state(cluster)
        in_restart = await outlive_a_kill(proxy, cluster, writes, sandbox.fault_chip("npu-0", 2), 1)
        states = started, end_state(cluster)
        undisturbed = undisturbed or states
        assert states == undisturbed, f"after a kill at write {writes}"
        await cluster.clear()
        await cluster.quiet()
        if writes and not in_start and not in_restart:
            break
    assert writes > 15
    assert undisturbed[1]["counts"]["master"]["nodeFailed"] == 1


async def test_an_unchanged_cluster_causes_no_writes(cluster, sandbox, proxy):
    await sandbox.add_nodes(3)
    await cluster.run(labels=FORCE)
    await cluster.submit("waits")
    await cluster.says("Scheduled", "NotEnoughChips", "waits")
    await cluster.recorded("train", lambda record: record["chipsHeld"] == 16)
    await cluster.recorded("waits", lambda record: record["chipsAwaited"] == 16)
    await cluster.quiet()

    await start_behind(proxy, cluster, "--resync-seconds", "1")
    await proxy.until_listed("ascendjobs", times=5)
    assert proxy.writes == []


async def test_a_delete_that_the_watch_missed_is_found(cluster, sandbox, proxy):
    await sandbox.add_nodes(2)
    await start_behind(proxy, cluster, "--resync-seconds", "1")
    pods = await cluster.run()
    proxy.deaf_to = pods["worker-0"]["metadata"]["uid"].encode()
    await cluster.api.delete(f"{PODS}/train-worker-0", {"gracePeriodSeconds": 0})
    await cluster.until(lambda: condition(cluster.job(), "Restarted"))
    proxy.deaf_to = None
    await cluster.running(attempt=1)


async def test_a_slow_write_holds_up_no_other_gang_and_its_binds_are_checked_again(
    cluster, sandbox, proxy
):
    await sandbox.add_nodes(3)
    await start_behind(proxy, cluster)
    held = proxy.hold('"phase":"Binding"')
    await cluster.submit(pods=1)
    await held.caught.wait()
    await sandbox.fault_chip("npu-0", 0)
    await cluster.until(
        lambda: (
            "piton.sh/fault-history" in cluster.seen["Node"]["", "npu-0"]["metadata"]["annotations"]
        )
    )
    await cluster.run("other", pods=1)
    await held.deliver()
    await cluster.running(attempt=1)
    assert "npu-0" not in {node_of(each.raw) for each in cluster.history if each.kind == "Pod"}
