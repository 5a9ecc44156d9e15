"""Elastic jobs and failure budgets."""

from piton.api.resources import QUEUE
from tests.simulation.teams import queue, team_job
from tests.support.live import IMPATIENT
from tests.support.objects import FORCE, condition, env_of

EAGER = ("--preemption", "true", "--init-stability", "0", "--growth-seconds", "1")


async def test_an_elastic_job_shrinks_grows_and_gives_pods_to_another_queue(cluster, sandbox):
    async def runs(attempt, size):
        pods = await cluster.running(attempt=attempt, size=size)
        assert {env_of(pod)["WORLD_SIZE"] for pod in pods.values()} == {str(8 * size)}
        assert len(cluster.table()["server_list"]) == size

    await cluster.operators.use(*IMPATIENT, *EAGER)
    await sandbox.add_nodes(4)
    await cluster.submit(pods=6, labels=FORCE, annotations={"piton.sh/elastic": "true"})
    await runs(0, 4)

    await sandbox.kill_machine("npu-1")
    await runs(1, 3)
    await sandbox.revive_machine("npu-1")
    await runs(2, 4)

    await cluster.api.put(QUEUE.path(), queue("guests"))
    await cluster.submit(team_job("other", "guests", 2))
    await cluster.running("other")
    await runs(3, 2)
    await cluster.says(
        "Restarted", "It shrinks from 4 to 2 pods: the chips go to job default/other"
    )
    assert cluster.gang()["restarts"] == 1


async def test_a_doomed_job_is_paused_and_then_stopped(cluster, sandbox):
    await sandbox.add_nodes(2)
    keys = {"yarn.container.failure.threshold": "1", "yarn.vcores": "max"}
    pods = await cluster.run(labels=FORCE | {"fault-retry-times": "9"}, annotations=keys)
    assert pods["master-0"]["spec"]["containers"][0]["resources"]["requests"]["memory"] == "256Mi"

    await sandbox.end_pod("default", "train-master-0", 1)
    await cluster.says("FailureBudget", "the next restart is due at")
    described = " ".join((await sandbox.kubectl("describe", "acjob", "train")).split())
    for said in (
        "Master: 1 failure, 0 of 1 left",
        "window of 360 minutes ends at",
        "restart is due",
    ):
        assert said in described

    await cluster.running(attempt=1)
    await sandbox.end_pod("default", "train-master-0", 1)
    await cluster.says("HardwareHealthy", "the job has no retry left")
    # Until it hears from the other node too, Piton waits to see if that machine is dead.
    await sandbox.end_pod("default", "train-worker-0", 1)
    assert (
        condition(await cluster.reaches("Failed"), "Failed")["reason"] == "FailureThresholdExceeded"
    )
