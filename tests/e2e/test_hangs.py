"""Logs are read through the API server, and a job that falls silent is reported or restarted."""

import json

from tests.support.live import JOBS, PODS
from tests.support.objects import FORCE, condition
from tests.support.proxy import start_behind

SETTINGS = ("--hang-seconds", "2", "--hang-pause-seconds", "2")
LOG_SECONDS, ON_HANG = "sandbox.piton.sh/log-seconds", "piton.sh/on-hang"
TALKATIVE = {
    "labels": FORCE | {"fault-retry-times": "3"},
    "meta": {"annotations": {LOG_SECONDS: "0.1"}},
}


async def print_every(cluster, seconds):
    for name in cluster.pods():
        change = {"metadata": {"annotations": {LOG_SECONDS: seconds}}}
        await cluster.api.patch(f"{PODS}/train-{name}", change)


async def test_a_silent_job_is_reported_once_and_restarted_when_it_asks(cluster, sandbox, proxy):
    await sandbox.add_nodes(3)
    await start_behind(proxy, cluster, *SETTINGS)
    await cluster.run(pods=3, **TALKATIVE)
    await cluster.says("Progressing", "log output")
    # Only a sweep reads this rank.
    await sandbox.log("default", "train-worker-0", "waiting in all_reduce")
    await print_every(cluster, "0")

    message = await cluster.says("Progressing", "Hung")
    assert condition(cluster.job(), "Progressing")["status"] == "False"
    assert f"Set {ON_HANG}: restart" in message
    await cluster.until(lambda: cluster.reasons_about(cluster.job()) and cluster.evidence())
    assert "waiting in all_reduce" in cluster.evidence()["hang-0.rank-1.log"]

    await cluster.recorded("train", lambda record: "'stall'" in str(record.get("logbook")))
    await cluster.operators.kill()
    await start_behind(proxy, cluster, *SETTINGS)
    proxy.writes.clear()
    # Enough for the new leader to reach the limit, and to sweep.
    await proxy.until_logs_read(18)
    assert proxy.writes == []
    assert (cluster.reasons_about(cluster.job()), cluster.gang()["attempt"]) == (["Hung"], 0)

    await cluster.api.patch(f"{JOBS}/train", {"metadata": {"labels": {ON_HANG: "restart"}}})
    await cluster.running(attempt=1)
    await cluster.until(lambda: condition(cluster.job(), "Progressing").get("reason") != "Hung")
    [incident] = cluster.gang()["incidents"]
    assert (incident["cause"], cluster.gang()["softwareRestarts"]) == ("Hung", 1)
    await cluster.until(lambda: "incident" in json.loads(cluster.evidence()["hang-0.json"]))
    assert "waiting in all_reduce" in cluster.evidence()["hang-0.rank-1.log"]


async def test_neither_failed_reads_nor_a_new_leader_restart_a_job(cluster, sandbox, proxy):
    nodes = await sandbox.add_nodes(2)
    await start_behind(proxy, cluster, *SETTINGS)
    keys = {ON_HANG: "restart", "piton.sh/progress-text": "step", "piton.sh/pause-seconds": "600"}
    await cluster.run(annotations=keys, **TALKATIVE)
    await cluster.says("Progressing", "progress text")
    for node, how in zip(nodes, ("drop", "runtime"), strict=True):
        await sandbox.fail_logs(node, how)
    await print_every(cluster, "0")
    # It says so only once the reads have failed for as long as the limit.
    await cluster.says("Progressing", "cannot be read")
    assert condition(cluster.job(), "Progressing")["status"] == "Unknown"

    await cluster.operators.kill()
    for node in nodes:
        await sandbox.heal(node)
    await start_behind(proxy, cluster, *SETTINGS)
    # The new leader finds last lines that are older than the limit.
    await proxy.until_logs_read(2)
    await sandbox.log("default", "train-master-0", "step after the silence")
    await print_every(cluster, "0.1")
    await proxy.until_logs_read(4)
    await cluster.says("Progressing", "ProgressSeen")
    assert (cluster.gang()["incidents"], cluster.evidence()) == ([], {})
    assert "Hung" not in cluster.reasons_about(cluster.job())
