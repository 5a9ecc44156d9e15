"""Published manifests run unchanged."""

import pytest
import yaml

from tests.support.objects import SAMPLES, needs_samples

pytestmark = needs_samples

RUNNABLE = {
    "pytorch-910-2x8.yaml": ("module", 16),
    "tensorflow-910-2x8-grace.yaml": ("module", 16),
    "mindspore-910-1x1-worker-only.yaml": ("module", 1),
    "pytorch-910b-2x8-resumable-qwen3.yaml": ("module-910b-8", 16),
    "pytorch-910b-1x8-zero-workers.yaml": ("module-910b-8", 8),
    "mindspore-910b-2x8-ranktable-process-recover.yaml": ("module-910b-8", 16),
}


@pytest.mark.parametrize("name", RUNNABLE)
async def test_it_runs_and_survives_a_chip_if_it_asks_to(cluster, sandbox, name):
    kind, chips = RUNNABLE[name]
    path = SAMPLES / "jobs" / name
    meta = next(d for d in yaml.safe_load_all(path.read_text()) if d["kind"] == "AscendJob")[
        "metadata"
    ]
    namespace = meta.get("namespace", "default")
    if namespace != "default":
        await sandbox.kubectl("create", "namespace", namespace)
    await sandbox.add_nodes(3, kind)

    await sandbox.kubectl("apply", "-f", str(path))
    await cluster.running(meta["name"], namespace=namespace)
    servers = cluster.table(meta["name"], namespace)["server_list"]
    assert sum(len(server["device"]) for server in servers) == chips

    if "fault-scheduling" in meta["labels"]:
        await sandbox.fault_chip("npu-0", 0)
        await cluster.running(meta["name"], attempt=1, namespace=namespace)
        assert "npu-0" not in cluster.nodes(meta["name"])
