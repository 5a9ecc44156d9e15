"""How a job ends, pauses and is edited."""

from tests.support.live import JOBS
from tests.support.objects import FORCE, condition, env_of


async def test_success_cleans_up_and_the_job_expires(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.run(run_policy={"cleanPodPolicy": "All"})
    for pod in ("train-master-0", "train-worker-0"):
        await sandbox.end_pod("default", pod)

    job = await cluster.reaches("Succeeded")
    assert job["status"]["replicaStatuses"] == {
        "Master": {"succeeded": 1},
        "Worker": {"succeeded": 1},
    }
    await cluster.until(lambda: not cluster.pods() and not cluster.seen["PodGroup"])
    await cluster.until(lambda: ("default", "train-master-0") not in cluster.seen["Service"])
    assert cluster.gang()["phase"] == "Succeeded"

    await cluster.api.patch(
        f"{JOBS}/train", {"spec": {"runPolicy": {"ttlSecondsAfterFinished": 2}}}
    )
    await cluster.until(lambda: not cluster.job() and not cluster.seen["Gang"])


async def test_a_crash_fails_the_job_and_names_the_pod(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.run(run_policy={"cleanPodPolicy": "Running"})
    await sandbox.end_pod("default", "train-worker-0", 3)
    await cluster.says("Failed", "Pod train-worker-0 on node npu-1 exited with code 3")
    await cluster.until(lambda: list(cluster.pods()) == ["worker-0"])


async def test_exit_code_restarts_until_the_backoff_limit(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.run(restart="ExitCode", run_policy={"backoffLimit": 1})
    await sandbox.end_pod("default", "train-worker-0", 137)
    await cluster.running(attempt=1)
    await sandbox.end_pod("default", "train-worker-0", 137)
    await cluster.says("Failed", "BackoffLimitExceeded")
    await cluster.until(lambda: "master-0" not in cluster.pods())


async def test_on_failure_restarts_the_container_in_place(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.run(restart="OnFailure", labels=FORCE)
    await sandbox.end_pod("default", "train-worker-0", 1)
    await cluster.until(
        lambda: cluster.pods()["worker-0"]["status"]["containerStatuses"][0]["restartCount"]
    )
    await cluster.running(attempt=0)


async def test_the_deadline_stops_the_pods(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.submit(run_policy={"activeDeadlineSeconds": 2})
    await cluster.says("Failed", "DeadlineExceeded")
    await cluster.until(lambda: not cluster.pods())


async def test_suspending_lends_the_chips_and_resuming_takes_a_new_attempt(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.run()
    await cluster.api.patch(f"{JOBS}/train", {"spec": {"runPolicy": {"suspend": True}}})
    assert "startTime" not in (await cluster.reaches("Suspended"))["status"]
    await cluster.run("guest")

    await cluster.api.patch(f"{JOBS}/train", {"spec": {"runPolicy": {"suspend": False}}})
    await cluster.says("Scheduled", "2 busy")
    await cluster.api.delete(f"{JOBS}/guest")
    await cluster.running(attempt=1)
    assert not condition(cluster.job(), "Restarted")


async def test_changing_replicas_restarts_at_the_new_size(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run()
    await cluster.api.patch(
        f"{JOBS}/train", {"spec": {"replicaSpecs": {"Worker": {"replicas": 2}}}}
    )
    pods = await cluster.running(attempt=1)
    assert [env_of(pod)["WORLD_SIZE"] for pod in pods.values()] == ["24"] * 3


async def test_a_job_made_again_under_its_name_takes_nothing_from_the_old_one(cluster, sandbox):
    await sandbox.add_nodes(4)
    slow = {"annotations": {"sandbox.piton.sh/stop-seconds": "1"}}
    await cluster.run(meta=slow)
    await cluster.api.delete(f"{JOBS}/train")
    uid = (await cluster.submit())["metadata"]["uid"]
    await cluster.until(lambda: cluster.job().get("metadata", {}).get("uid") == uid)
    pods = await cluster.running()
    assert {env_of(pod)["MINDX_TASK_ID"] for pod in pods.values()} == {uid}


async def test_deleting_pitons_own_objects_does_not_disturb_a_running_job(cluster, sandbox):
    await sandbox.add_nodes(2)
    before = {pod["metadata"]["uid"] for pod in (await cluster.run()).values()}
    await sandbox.kubectl("delete", "gangs,podgroups", "--all", "--wait=false")
    await sandbox.kubectl("delete", "configmap", "rings-config-train", "--wait=false")
    await cluster.quiet()
    await cluster.until(lambda: cluster.gang().get("phase") == "Running")
    assert {pod["metadata"]["uid"] for pod in (await cluster.running()).values()} == before
