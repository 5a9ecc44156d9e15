"""Claims that wait for their first pod, with Kubernetes' own volume controllers."""

import pytest

from piton.api.resources import STORAGE_CLASS, VOLUME, VOLUME_CLAIM
from tests.differential import volumes
from tests.support.waiting import until

CLAIMS = VOLUME_CLAIM.path("default")


@pytest.fixture
async def api(cluster):
    yield cluster.api
    await cluster.delete_jobs()
    # Their finalizers come off by themselves once the pods are gone.
    for path in (CLAIMS, VOLUME.path(), STORAGE_CLASS.path()):
        await cluster.api.delete(path)


async def test_each_pod_gets_a_free_local_volume(cluster, sandbox, api):
    await sandbox.add_nodes(3)
    await api.create(STORAGE_CLASS.path(), volumes.storage_class("local"))
    for node in ("npu-1", "npu-2"):
        disk = volumes.volume(f"disk-of-{node}", "local", terms=volumes.on_node(node))
        await api.create(VOLUME.path(), disk)

    pods = await cluster.run(**volumes.scratch("local"))
    for pod in pods.values():
        claim = await api.get(f"{CLAIMS}/{pod['metadata']['name']}-scratch")
        assert claim["spec"]["volumeName"] == f"disk-of-{pod['spec']['nodeName']}"


async def test_a_shared_claim_is_provisioned_on_the_second_try(cluster, sandbox, api):
    await sandbox.add_nodes(3)
    await api.create(STORAGE_CLASS.path(), volumes.storage_class("files", volumes.DRIVER))
    await api.create(CLAIMS, volumes.claim("data", "files", mode="ReadWriteMany"))
    await cluster.submit(**volumes.mounting("data"))

    def selected(claim):
        return claim["metadata"].get("annotations", {}).get(volumes.SELECTED_NODE)

    first = selected(await until(sandbox, f"{CLAIMS}/data", selected))
    await api.patch(f"{CLAIMS}/data", {"metadata": {"annotations": {volumes.SELECTED_NODE: None}}})
    claim = await until(sandbox, f"{CLAIMS}/data", selected)
    assert selected(claim) != first
    assert not any(cluster.nodes())

    owner = ("default", "data", claim["metadata"]["uid"])
    await api.create(
        VOLUME.path(), volumes.volume("made", "files", mode="ReadWriteMany", kept_for=owner)
    )
    await cluster.running(attempt=1)
    assert selected(claim) in cluster.nodes()
