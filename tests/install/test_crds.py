"""The chart makes the CRDs that a cluster lacks, and never changes or deletes one.

It has a cluster of its own, because the garbage collector is slow to get over a deleted CRD.
"""

import json

import pytest
import yaml

from piton_sandbox import Sandbox
from tests.support.objects import ROOT

CHART = ROOT / "charts" / "piton"
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
OURS = {
    crd["metadata"]["name"]: crd
    for crd in (yaml.safe_load(path.read_text()) for path in (ROOT / "crds").rglob("*.yaml"))
}
QUEUES = "queues.scheduling.volcano.sh"


@pytest.fixture(scope="module")
async def sandbox():
    async with Sandbox() as started:
        yield started


@pytest.fixture
async def helm(sandbox, major, monkeypatch):
    await sandbox.kubectl("delete", "crds", "--all")
    if major == 3:
        tools = await sandbox.install("kubernetes-helm==3.19.0", "kubernetes-client==1.34.3")
        monkeypatch.setattr(sandbox, "tools", tools)
    assert (await sandbox.helm("version", "--short")).startswith(f"v{major}.")
    return sandbox.helm


def someone_elses(name):
    """The same kind, with another schema, other columns and no status subresource."""
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": OURS[name]["spec"]["versions"][0]["name"], "served": True, "storage": True}
    versions = [version | {"schema": {"openAPIV3Schema": schema}}]
    return OURS[name] | {"spec": OURS[name]["spec"] | {"versions": versions}}


async def apply(sandbox, *names):
    crds = {"apiVersion": "v1", "kind": "List", "items": [*map(someone_elses, names)]}
    await sandbox.kubectl("apply", "-f", "-", stdin=json.dumps(crds))


async def stored(sandbox):
    """Once they are established, nothing else writes to them."""
    while True:
        crds = (await sandbox.api.get(CRDS))["items"]
        states = (
            {c["type"]: c["status"] for c in crd["status"]["conditions"] or ()} for crd in crds
        )
        if all(each.get("Established") == "True" for each in states):
            return {crd["metadata"]["name"]: crd for crd in crds}


@pytest.mark.parametrize("major", [3, 4])
async def test_crds_that_were_applied_with_kubectl_stay_as_they_are(sandbox, helm):
    # The Gangs' stands for that of another release of Piton.
    await apply(sandbox, *OURS.keys() - {QUEUES})
    before = await stored(sandbox)
    await helm("install", "piton", CHART)
    installed = await stored(sandbox)
    assert installed == before | {QUEUES: installed[QUEUES]}
    assert installed[QUEUES]["spec"]["versions"] == OURS[QUEUES]["spec"]["versions"]

    # Volcano is installed later, over the one that the chart made.
    await apply(sandbox, QUEUES)
    before = await stored(sandbox)
    await helm("upgrade", "piton", CHART, "--set", "replicas=1")
    await helm("rollback", "piton", "1")
    await helm("uninstall", "piton")
    assert await stored(sandbox) == before


@pytest.mark.parametrize("major", [4])
async def test_an_empty_cluster_gets_them_all_and_keeps_them(sandbox, helm):
    await helm("install", "piton", CHART)
    made = await stored(sandbox)
    assert {name: crd["spec"]["versions"] for name, crd in made.items()} == {
        name: crd["spec"]["versions"] for name, crd in OURS.items()
    }
    await helm("uninstall", "piton")
    assert await stored(sandbox) == made
