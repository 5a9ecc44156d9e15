"""The views against the API server: whose rights go how far, and that they only read."""

import asyncio
from contextlib import AsyncExitStack, asynccontextmanager

import pytest
import yaml

from piton.cli.connection import read_cluster_and_files
from piton.cli.flags import SharedFlags
from tests.simulation.diagnosing import reviewed
from tests.support.command import run
from tests.support.live import IMPATIENT
from tests.support.objects import FORCE, ROOT, job

RBAC = "/apis/rbac.authorization.k8s.io/v1"
CONFIG_MAPS = "/api/v1/namespaces/default/configmaps"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"
OPERATORS_ROLE = f"{RBAC}/clusterroles/piton-sandbox-operator"


@asynccontextmanager
async def user(sandbox, tmp_path, role, *, in_namespace, more=()):
    """With one of the chart's roles, and `more` rules. Yields a function that runs piton."""
    chart = await sandbox.helm(
        "template", "t", ROOT / "charts/piton", "-s", "templates/viewers.yaml"
    )
    rules = next(
        r["rules"] for r in yaml.safe_load_all(chart) if r["metadata"]["name"] == f"t-{role}"
    )
    meta, accounts = {"name": role}, "/api/v1/namespaces/default/serviceaccounts"
    bindings = "namespaces/default/rolebindings" if in_namespace else "clusterrolebindings"
    subjects = [{"kind": "ServiceAccount", "namespace": "default", **meta}]
    made = {
        accounts: {},
        f"{RBAC}/clusterroles": {"rules": [*rules, *more]},
        f"{RBAC}/{bindings}": {"subjects": subjects, "roleRef": {"kind": "ClusterRole", **meta}},
    }
    for path, body in made.items():
        await sandbox.api.create(path, {"metadata": meta, **body})
    config = yaml.safe_load(sandbox.kubeconfig.read_text())
    token = await sandbox.api.create(f"{accounts}/{role}/token", {"spec": {}})
    config["users"][0]["user"] = {"token": token["status"]["token"]}
    (path := tmp_path / role).write_text(yaml.safe_dump(config))
    try:
        yield lambda *args, **options: run("piton", *args, KUBECONFIG=path, **options)
    finally:
        for each in made:
            await sandbox.api.delete(f"{each}/{role}")


@pytest.fixture
async def one_runs_and_one_waits(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.run("runs", labels=FORCE)
    await sandbox.fault_chip("npu-0", 3)
    await cluster.running("runs", attempt=1)
    await cluster.submit("waits", 1)
    await cluster.says("Scheduled", "NotEnoughChips", "waits")


async def test_listing_is_enough_for_whole_answers(
    cluster, sandbox, tmp_path, one_runs_and_one_waits
):
    await cluster.operators.use(*IMPATIENT, "--default-sub-healthy-strategy", "ignore")
    await sandbox.heal("npu-0")
    await sandbox.fault_chip("npu-0", 3, level="SubHealthFault")
    await cluster.running("waits")
    await sandbox.add_nodes(1)
    await sandbox.fault_chip("npu-3", 0, level="SubHealthFault")
    tenants = {"metadata": {"name": "piton"}, "spec": {"renewTime": "2099-01-01T00:00:00.000000Z"}}
    await sandbox.api.create(LEASES, tenants)
    async with AsyncExitStack() as stack:
        stack.push_async_callback(sandbox.api.delete, f"{LEASES}/piton")
        viewer = user(sandbox, tmp_path, "view-cluster", in_namespace=False)
        piton = await stack.enter_async_context(viewer)
        manifest = yaml.safe_dump(job("new", 1)).encode()
        (told,) = (await piton("explain", "-f", "-", "-o", "json", stdin=manifest)).json["jobs"]
        # It would not land on slow hardware under the default settings.
        assert [seat["node"] for seat in told["seats"]] == ["npu-3"]
        assert told["unseen"] == ["The settings are those on Lease piton-system/piton, one of 2."]


async def test_of_a_tenants_config_maps_only_a_named_scaling_rule_is_read(sandbox):
    def read():
        flags = SharedFlags(kubeconfig=str(sandbox.kubeconfig))
        marks = {"app": "mindie-ms-server", "jobID": "chat", "mind-cluster/group-name": "g"}
        in_file = job("new", 1, labels=marks | {"mind-cluster/scaling-rule": "rule"})
        visible, _ = read_cluster_and_files(flags, lambda _: [reviewed(in_file)])
        kept = (each.meta for each in visible.cache.scaling_rules)
        return [meta.name for meta in kept if meta.namespace == "default"]

    async with AsyncExitStack() as stack:
        for name in ("rule", "unrelated"):
            await sandbox.api.create(CONFIG_MAPS, {"metadata": {"name": name}})
            stack.push_async_callback(sandbox.api.discard, f"{CONFIG_MAPS}/{name}")
        assert await asyncio.to_thread(read) == ["rule"]


async def test_a_namespaces_user_is_told_what_can_be_told(
    sandbox, tmp_path, one_runs_and_one_waits
):
    async with user(sandbox, tmp_path, "view-jobs", in_namespace=True) as piton:
        told = (await piton("explain", "acjob/waits", "-o", "json")).json
        assert (told["reason"], told["nodes"]) == ("NotEnoughChips", [])
        assert "You may not list all nodes" in told["unseen"][0]
        history = (await piton("timeline", "default/runs", "-o", "json")).json
        assert (history["incidents"][0]["chip"], history["unseen"]) == ("Ascend910-3", [])
        page = await piton("timeline", "--html", "runs", cwd=tmp_path)
        assert (page.status, "Ascend910-3" in (tmp_path / "runs-timeline.html").read_text()) == (
            0,
            True,
        )
        assert "default/waits" in (await piton("queues")).out
        doctor = await piton("doctor")
        assert (doctor.status, "7 not checked" in doctor.out) == (0, True)
        for args, said in [
            (["nodes"], "you may not list nodes"),
            (["explain", "wait"], "Did you mean waits?"),
            (["timeline", "runs", "-n", "other"], "you may not list ascendjobs in namespace other"),
            (["explain", "-f", ROOT / "examples/pytorch.yaml"], "the whole cluster must be seen"),
        ]:
            result = await piton(*args)
            assert (result.status, result.out, result.err.count("\n")) == (1, "", 1)
            assert said in result.err


async def test_the_evidence_is_read_with_the_users_own_rights(cluster, sandbox, tmp_path):
    await sandbox.add_nodes(1)
    await cluster.run(pods=1)
    await sandbox.log("default", "train-master-0", "ValueError: no data")
    await sandbox.end_pod("default", "train-master-0", 3)
    await cluster.reaches("Failed")
    await cluster.until(cluster.evidence)
    said = "| ValueError: no data"
    assert said in (await run("piton", "timeline", "train", KUBECONFIG=sandbox.kubeconfig)).out
    to_get = {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]}
    for more, told in (([to_get], said), ([], "Note: You may not read ConfigMap default/piton-")):
        async with user(sandbox, tmp_path, "view-jobs", in_namespace=True, more=more) as piton:
            result = await piton("timeline", "train")
            assert (result.status, told in result.out) == (0, True), result


async def test_the_doctor_reads_the_checks_template(sandbox, tmp_path):
    (config := tmp_path / "settings.yaml").write_text("nodeCheckTemplate: default/pair")
    await sandbox.api.create(CONFIG_MAPS, {"metadata": {"name": "pair"}})
    try:
        result = await run("piton", "doctor", "--config", config, KUBECONFIG=sandbox.kubeconfig)
    finally:
        await sandbox.api.discard(f"{CONFIG_MAPS}/pair")
    assert (result.status, "default/pair has no key pod.yaml" in result.out) == (1, True)


async def test_the_doctor_finds_a_missing_right_and_a_missing_leader(cluster, sandbox):
    await sandbox.add_nodes(1)
    await cluster.operators.current.stop()
    rules = (await sandbox.api.get(OPERATORS_ROLE))["rules"]
    fewer = [rule for rule in rules if "pods/status" not in rule["resources"]]
    await sandbox.api.patch(OPERATORS_ROLE, {"rules": fewer})
    try:
        result, nodes = await asyncio.gather(
            *(
                run("piton", v, "-o", "json", KUBECONFIG=sandbox.kubeconfig)
                for v in ("doctor", "nodes")
            )
        )
    finally:
        await sandbox.api.patch(OPERATORS_ROLE, {"rules": rules})
        await cluster.operators.stop()
    assert (result.status, "No operator leads" in nodes.json["unseen"][0]) == (1, True)
    # Other tests leave their Queues behind.
    findings = (each for each in result.json["findings"] if each["check"] != "queues")
    assert [each["message"] for each in findings if each["outcome"] != "ok"] == [
        "ServiceAccount piton-system/piton may not patch pods/status.",
        "No replica leads, so nothing is placed or recovered.",
    ]


async def test_as_a_kubectl_plugin_with_completion(cluster, sandbox):
    await cluster.submit("resnet")
    kubectl = sandbox.tools / "kubectl"
    found = await run(
        kubectl, "__complete", "piton", "explain", "re", KUBECONFIG=sandbox.kubeconfig
    )
    assert found.out.split() == ["resnet", ":4"]
    assert "kubectl piton nodes" in (await run(kubectl, "piton", "nodes", "--help")).out
