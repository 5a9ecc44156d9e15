"""What a cluster holds before the operator starts: CRDs, namespaces and its identity."""

import asyncio
from contextlib import aclosing
from pathlib import Path

import yaml

from piton_sandbox.api import Api, Json
from piton_sandbox.credentials import ENGINEER
from piton_sandbox.errors import SandboxError

MANIFESTS = Path(__file__).with_name("manifests")
OPERATOR_NAMESPACE = "piton-system"
OPERATOR_ACCOUNT = "piton"
TOKEN_SECONDS = 365 * 24 * 3600
CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
RBAC = "/apis/rbac.authorization.k8s.io/v1"


async def install_crds(api: Api) -> None:
    crds = _read_crds()
    for crd in crds:
        await api.create(CRDS, crd)
    waiting = {crd["metadata"]["name"] for crd in crds}
    async with asyncio.timeout(60), aclosing(api.follow(CRDS)) as events:
        async for _, crd in events:
            conditions = crd["status"].get("conditions") or []
            if any(c["type"] == "Established" and c["status"] == "True" for c in conditions):
                waiting.discard(crd["metadata"]["name"])
            if not waiting:
                return


def _read_crds() -> list[Json]:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    files = sorted((MANIFESTS / "crds").rglob("*.yaml"))
    if not files:
        raise SandboxError(f"No CRDs in {MANIFESTS / 'crds'}. Reinstall piton-operator.")
    return [crd for file in files for crd in yaml.load_all(file.read_text(), loader) if crd]


async def create_namespaces(api: Api) -> None:
    for name in ("mindx-dl", OPERATOR_NAMESPACE):
        await api.create("/api/v1/namespaces", {"metadata": {"name": name}})


async def create_operator_account(api: Api) -> str:
    """Give the operator the rights that the chart gives it, and return its token."""
    accounts = f"/api/v1/namespaces/{OPERATOR_NAMESPACE}/serviceaccounts"
    await api.create(accounts, {"metadata": {"name": OPERATOR_ACCOUNT}})
    await _grant(api, RBAC, "ClusterRole", MANIFESTS / "rules/cluster-rules.yaml")
    if (rules := MANIFESTS / "rules/namespace-rules.yaml").exists():
        await _grant(api, f"{RBAC}/namespaces/{OPERATOR_NAMESPACE}", "Role", rules)
    request = {"spec": {"expirationSeconds": TOKEN_SECONDS}}
    reply = await api.create(f"{accounts}/{OPERATOR_ACCOUNT}/token", request)
    return str(reply["status"]["token"])


async def create_user_roles(api: Api) -> None:
    """The chart's roles for people, and one person who has `edit` in namespace default."""
    joins = "rbac.authorization.k8s.io/aggregate-to-"
    for name, file, labels in (
        ("view-jobs", "job-viewer", {f"{joins}view": "true"}),
        ("edit-jobs", "job-editor", {f"{joins}edit": "true"}),
        ("view-cluster", "viewer", {}),
    ):
        metadata = {"name": f"piton-sandbox-{name}", "labels": labels}
        rules = yaml.safe_load((MANIFESTS / f"rules/{file}-rules.yaml").read_text())
        await api.create(f"{RBAC}/clusterroles", {"metadata": metadata, "rules": rules})
    binding = {
        "metadata": {"name": f"piton-sandbox-{ENGINEER}"},
        "subjects": [{"kind": "User", "name": ENGINEER}],
        "roleRef": {"kind": "ClusterRole", "name": "edit"},
    }
    await api.create(f"{RBAC}/namespaces/default/rolebindings", binding)


async def _grant(api: Api, scope: str, kind: str, file: Path) -> None:
    # Not "piton": a chart installed into the sandbox will want that name.
    metadata = {"name": "piton-sandbox-operator"}
    subject = {"kind": "ServiceAccount", "name": OPERATOR_ACCOUNT, "namespace": OPERATOR_NAMESPACE}
    rules = yaml.safe_load(file.read_text())  # noqa: ASYNC240 (a few lines, once)
    await api.create(f"{scope}/{kind.lower()}s", {"metadata": metadata, "rules": rules})
    await api.create(
        f"{scope}/{kind.lower()}bindings",
        {"metadata": metadata, "subjects": [subject], "roleRef": {"kind": kind, **metadata}},
    )
