"""The way over from MindCluster, under a running job."""

import json

import pytest

from piton_sandbox import ApiError
from tests.support import upstream
from tests.support.command import run
from tests.support.live import IMPATIENT, LEASE, PODS, logged, standing_by
from tests.support.objects import FORCE, ROOT, job

GROUPS = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups"


async def run_as_mindcluster_does(cluster, sandbox):
    await cluster.operators.stop()
    await sandbox.add_nodes(3)
    stored = await cluster.submit(job(labels=FORCE | {"fault-retry-times": "3"}))
    await cluster.api.create(GROUPS, upstream.pod_group(stored))
    await cluster.api.create("/api/v1/namespaces/default/services", upstream.service(stored))
    nodes = [await cluster.api.get(f"/api/v1/nodes/npu-{number}") for number in range(2)]
    for pod in upstream.pods(stored, nodes, restarts=2):
        await cluster.api.create(PODS, pod)
    await cluster.until(
        lambda: [pod["status"]["phase"] for pod in cluster.pods().values()] == ["Running"] * 2
    )
    for config_map in upstream.config_maps(stored, cluster.pods().values(), retries_left=1):
        namespace, name = config_map["metadata"]["namespace"], config_map["metadata"]["name"]
        path = f"/api/v1/namespaces/{namespace}/configmaps"
        await cluster.ensure_namespace(namespace)
        await cluster.api.discard(f"{path}/{name}")
        await cluster.api.create(path, config_map)
    await cluster.quiet()


async def test_a_running_job_is_adopted_and_then_recovered(cluster, sandbox):
    await run_as_mindcluster_does(cluster, sandbox)
    await sandbox.fault_chip("npu-0", 5, level="SubHealthFault")
    pods, table = cluster.pods(), cluster.table_data()

    await cluster.operators.use(*IMPATIENT)
    await cluster.running()
    await cluster.says("Scheduled", "adopted")
    await cluster.quiet()
    assert (cluster.pods(), cluster.table_data()) == (pods, table)
    reset = cluster.seen["ConfigMap"]["default", "reset-config-train"]["data"]["reset.json"]
    assert json.loads(reset)["RetryTime"] == upstream.RETRY_TIME
    assert (cluster.gang()["restarts"], cluster.gang()["softwareRestarts"]) == (2, 2)

    await sandbox.heal("npu-0")
    await sandbox.fault_chip("npu-1", 0)
    await cluster.running(attempt=1)
    assert "npu-1" not in cluster.nodes()
    assert int(cluster.table_data()["version"]) > int(upstream.TABLE_VERSION)


async def test_on_standby_all_is_checked_and_nothing_touched_until_the_word(cluster, sandbox):
    await run_as_mindcluster_does(cluster, sandbox)
    release = ("over", "--namespace", "piton-system")
    chart = (ROOT / "charts" / "piton", "--set", "standby=true,replicas=0,protectChips=false")
    await sandbox.helm("install", *release, *chart)
    try:
        async with standing_by(sandbox, *IMPATIENT):
            doctor = await run("piton", "doctor", "-o", "json", KUBECONFIG=sandbox.kubeconfig)
            (left,) = (each for each in doctor.json["findings"] if each["outcome"] != "ok")
            assert (doctor.status, left["check"], doctor.json["unseen"][1:]) == (0, "leader", [])
            assert not cluster.seen["Gang"]

            await sandbox.kubectl(*left["fix"].partition("kubectl ")[2].split())
            await cluster.says("Scheduled", "adopted")
            await sandbox.helm("upgrade", *release, *chart)
            lease = await cluster.api.get(LEASE)
            assert lease["spec"]["holderIdentity"]
            assert "piton.sh/standby" not in lease["metadata"]["annotations"]
    finally:
        await sandbox.helm("uninstall", *release)
    await cluster.delete_jobs()


async def test_a_dry_run_needs_no_gang_crd_and_writes_nothing(cluster, sandbox, proxy):
    await run_as_mindcluster_does(cluster, sandbox)
    proxy.missing = "/apis/piton.sh/"
    env = {"KUBECONFIG": str(proxy.kubeconfig)}
    operator = await sandbox.start_operator("--dry-run", env=env, wait=False)
    try:
        await logged(operator, "Piton adopted it as it was. Piton would")
        await sandbox.fault_chip("npu-1", 0)
        await logged(operator, "WARNING piton.controllers.dry_run: default/train: RestartJob. Chip")
    finally:
        assert await operator.stop() == 0
    assert "delete 2 Pods" in operator.log.read_text()
    assert proxy.writes == []
    with pytest.raises(ApiError, match="404"):
        await cluster.api.get(LEASE)
    await cluster.delete_jobs()
