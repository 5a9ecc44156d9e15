"""Bad input is explained, and disturbs nothing else."""

import json
import sys
from contextlib import contextmanager

import pytest

from tests.support.live import IMPATIENT, JOBS
from tests.support.objects import FORCE, job, role

DEVICE_INFO = "/api/v1/namespaces/kube-system/configmaps/mindx-dl-deviceinfo-"

INVALID = {
    "no framework": (
        job(framework="pytorch", labels={"framework": "torch"}),
        "Did you mean pytorch?",
    ),
    "an illegal size": (job(chips=3, nodeSelector={"accelerator-type": "module"}), "1, 2, 4 or 8"),
    "a misspelt pod field": (job(nodeselector={"a": "b"}), 'unknown field "spec.nodeselector"'),
    "a pod that the API refuses": (job(dnsPolicy="Sometimes"), "spec.dnsPolicy"),
    "a label that is not text": (
        job(roles={"Master": role(meta={"labels": {"pod-rescheduling": True}})}),
        "Master.template.metadata.labels.pod-rescheduling",
    ),
}


@pytest.mark.parametrize(("manifest", "said"), INVALID.values(), ids=INVALID)
async def test_an_invalid_job_fails_by_name_and_others_run(cluster, sandbox, manifest, said):
    await sandbox.add_nodes(2)
    await cluster.submit(manifest)
    assert said in await cluster.says("Failed", "JobValidFailed")
    await cluster.run("good")


async def test_control_characters_reach_no_message(cluster, sandbox):
    await sandbox.add_nodes(1)
    await cluster.submit(pods=1, run_policy={"schedulingPolicy": {"queue": "a\n\x1b\u202e"}})
    await cluster.says("Scheduled", r"Queue a\n\x1b\u202e does not exist")
    described = await sandbox.kubectl("describe", "gangs")
    assert r"Queue a\n\x1b\u202e" in described
    assert "\u202e" not in described


async def test_a_malformed_report_closes_its_node_and_evicts_nobody(cluster, sandbox):
    await sandbox.add_nodes(1)
    await cluster.run(pods=1, chips=4, labels=FORCE)
    sandbox.freeze_reports("npu-0")
    await cluster.api.patch(DEVICE_INFO + "npu-0", {"data": {"DeviceInfoCfg": '{"DeviceInfo": ['}})

    (warning,) = await cluster.until(
        lambda: cluster.events_about(cluster.seen["Node"]["", "npu-0"])
    )
    assert (warning["type"], warning["reason"]) == ("Warning", "HealthDataUnreadable")
    await cluster.submit("second", pods=1, chips=4)
    await cluster.says("Scheduled", "mindx-dl-deviceinfo-npu-0: DeviceInfoCfg", "second")

    sandbox.thaw_reports("npu-0")
    await sandbox.fault_chip("npu-0", 7, level="NotHandleFault")
    await cluster.running("second")
    await cluster.running(attempt=0)


async def test_a_quota_shows_on_the_job_until_it_is_lifted(cluster, sandbox):
    await sandbox.add_nodes(2)
    await sandbox.kubectl("create", "quota", "few", "--hard=pods=1")
    try:
        await cluster.submit()
        await cluster.says("Scheduled", "quota")
        assert not any(cluster.nodes())
    finally:
        await sandbox.kubectl("delete", "quota", "few")
    await cluster.running()


async def test_a_mistyped_selector_is_named_and_can_be_corrected(cluster, sandbox):
    await sandbox.add_nodes(1)
    await cluster.submit(pods=1, nodeSelector={"accelerator-type": "module-910b8"})
    await cluster.says("Scheduled", "module-910b8, and the values that exist are module-910b-8")
    fixed = role(nodeSelector={"accelerator-type": "module-910b-8"})
    await cluster.api.patch(f"{JOBS}/train", {"spec": {"replicaSpecs": {"Master": fixed}}})
    await cluster.running()


async def test_the_default_queue_comes_back(cluster, sandbox):
    await sandbox.add_nodes(2)
    await sandbox.kubectl("delete", "queue", "default", "--wait=false")
    await cluster.run()


async def test_a_job_too_deep_for_a_parser_ends_neither_a_watch_nor_a_list(cluster, sandbox):
    await sandbox.add_nodes(2)
    deep = json.dumps(job("deep", roles={"Master": role(deep="HERE")})).replace(
        '"HERE"', "[" * 1200 + "]" * 1200
    )
    with deep_recursion():
        await sandbox.kubectl("create", "--raw", JOBS, "-f", "-", stdin=deep)
        assert "nested more than 64 levels" in await cluster.says("Failed", "LimitExceeded", "deep")
        await cluster.operators.stop()
        await cluster.operators.use(*IMPATIENT)
        await cluster.run()
        await cluster.delete_jobs()


@contextmanager
def deep_recursion():
    """For this process's own watches."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(5000)
    try:
        yield
    finally:
        sys.setrecursionlimit(limit)
