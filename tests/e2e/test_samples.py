"""Every published AscendJob runs unchanged."""

import pytest
import yaml

from tests.support.live import IMPATIENT
from tests.support.objects import SAMPLES, needs_samples

pytestmark = needs_samples

# The hardware that it wants, and the chips in its rank table.
JOBS = {
    "pytorch-910-2x8.yaml": ("module", 16),
    "tensorflow-910-2x8-grace.yaml": ("module", 16),
    "mindspore-910-1x1-worker-only.yaml": ("module", 1),
    "pytorch-910b-2x8-resumable-qwen3.yaml": ("module-910b-8", 16),
    "pytorch-910b-1x8-zero-workers.yaml": ("module-910b-8", 8),
    "mindspore-910b-2x8-ranktable-process-recover.yaml": ("module-910b-8", 16),
    "pytorch-910b-card-2x2-ranktable.yaml": ("card-910b-2", 4),
    "mindspore-910b-x86-2x16-cpu-scheduler.yaml": ("module-910b-16", 32),
    "pytorch-a3-superpod-2x16-policy-annotation.yaml": ("module-a3-16", 32),
    "verl-a3-superpod-2x16-reschedule.yaml": ("module-a3-16", 32),
    "infer-310p-duo-1x8-ranktable.yaml": ("310p-duo", 8),
    "mindie-server-910b-2x8.yaml": ("module-910b-8", 16),
    "mindie-controller-no-npu.yaml": ("module-910b-8", 0),
}


def ascend_job_in(path):
    documents = filter(None, yaml.safe_load_all(path.read_text()))
    return next((each for each in documents if each["kind"] == "AscendJob"), None)


def test_none_is_left_out():
    assert {path.name for path in (SAMPLES / "jobs").glob("*.yaml") if ascend_job_in(path)} == set(
        JOBS
    )


@pytest.mark.parametrize("name", JOBS)
async def test_it_runs_and_survives_a_chip_if_it_asks_to(cluster, sandbox, tmp_path, name):
    (kind, chips), path = JOBS[name], SAMPLES / "jobs" / name
    meta = ascend_job_in(path)["metadata"]
    namespace = meta.get("namespace", "default")
    if namespace not in await sandbox.kubectl("get", "namespaces"):
        await sandbox.kubectl("create", "namespace", namespace)
    if "name: ranktable" in path.read_text():
        await cluster.operators.use(*IMPATIENT, "--rank-table-directory", str(tmp_path))
    await sandbox.add_nodes(3, kind, super_pod=0 if "a3" in kind else None)

    await sandbox.kubectl("apply", "-f", str(path))
    await cluster.running(meta["name"], namespace=namespace)
    servers = cluster.table(meta["name"], namespace)["server_list"]
    assert sum(len(server["device"]) for server in servers) == chips

    if "fault-scheduling" in meta["labels"]:
        await sandbox.fault_chip("npu-0", 0)
        await cluster.running(meta["name"], attempt=1, namespace=namespace)
        assert "npu-0" not in cluster.nodes(meta["name"])
