"""What the chart adds to Kubernetes' roles view, edit and admin."""

import asyncio

import pytest
import yaml

from piton_sandbox import SandboxError
from tests.support.objects import ROOT

ROLES = "/apis/rbac.authorization.k8s.io/v1/clusterroles"
REVIEWS = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
READ, WRITE = {"get", "list", "watch"}, {"create", "update", "patch", "delete", "deletecollection"}
JOBS, GROUPS = "mindxdl.gitee.com ascendjobs", "scheduling.volcano.sh podgroups"
GANGS, QUEUES = "piton.sh gangs", "scheduling.volcano.sh queues"
VIEWING = {JOBS: READ, GROUPS: READ, GANGS: READ}
EDITING = VIEWING | {JOBS: READ | WRITE, GROUPS: READ | WRITE}


async def rights_of(api, user, namespace):
    async def may(verb, group, resource, subresource=""):
        what = {"group": group, "resource": resource, "subresource": subresource}
        spec = {"user": user, "resourceAttributes": what | {"verb": verb, "namespace": namespace}}
        return (await api.create(REVIEWS, {"spec": spec}))["status"]["allowed"]

    kinds = (JOBS, GROUPS, GANGS, QUEUES)
    rights = {}
    for kind in (*kinds, *(f"{each} status" for each in kinds)):
        if verbs := {verb for verb in READ | WRITE if await may(verb, *kind.split())}:
            rights[kind] = verbs
    return rights


@pytest.mark.parametrize(
    ("role", "expected"), [("view", VIEWING), ("edit", EDITING), ("admin", EDITING)]
)
async def test_a_namespaces_role(sandbox, role, expected):
    await sandbox.kubectl("create", "rolebinding", "bo", f"--clusterrole={role}", "--user=bo")
    try:
        # The authorizer hears of a binding a moment after it is stored.
        async with asyncio.timeout(20):
            while not await rights_of(sandbox.api, "bo", "default"):
                pass
        assert await rights_of(sandbox.api, "bo", "default") == expected
        assert await rights_of(sandbox.api, "bo", "other") == {}
    finally:
        await sandbox.kubectl("delete", "rolebinding", "bo")


async def test_the_sandbox_has_the_charts_roles(sandbox):
    def effect(role):
        labels = role["metadata"].get("labels", {})
        return role["rules"], {key: value for key, value in labels.items() if "aggregate" in key}

    only = ("--show-only", "templates/viewers.yaml")
    rendered = await sandbox.helm("template", "piton-sandbox", ROOT / "charts/piton", *only)
    charted = {role["metadata"]["name"]: effect(role) for role in yaml.safe_load_all(rendered)}
    assert len(charted) == 3
    assert charted == {name: effect(await sandbox.api.get(f"{ROLES}/{name}")) for name in charted}


async def test_the_sandboxs_engineer_is_no_administrator(sandbox):
    await sandbox.kubectl("--context=engineer", "get", "acjob")
    with pytest.raises(SandboxError, match='User "engineer" cannot list resource "nodes"'):
        await sandbox.kubectl("--context=engineer", "get", "nodes")
