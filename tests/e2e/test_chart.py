"""The chart installs, and its operator gets what it needs."""

import asyncio
import json

import pytest
import yaml

from piton.cli.configuration import load_settings
from piton_sandbox import SandboxError
from tests.simulation.external import pod, template
from tests.support.live import IMPATIENT, JOBS
from tests.support.objects import CHIP, ROOT, state_of

CHART = str(ROOT / "charts" / "piton")
OWN = ("Gang", "JobRecord", "DailyUsage")


async def test_the_chart_installs_with_its_values(cluster, sandbox, tmp_path):
    await sandbox.helm("lint", CHART)
    where = ("--namespace", "charted")
    await sandbox.kubectl("create", "namespace", "charted")
    await sandbox.kubectl("label", "ns/charted", "pod-security.kubernetes.io/enforce=restricted")
    tables = "volumes[0].name=tables,volumeMounts[0].name=tables,volumeMounts[0].mountPath=/t"
    values = f"settings.nodeLostSeconds=25,settings.nslbVersion=2,rankTables.claimName=nfs,{tables}"
    await sandbox.helm("install", "second", CHART, *where, "--set", values)
    try:
        deployment = json.loads(await sandbox.kubectl("get", "deploy/second", *where, "-o", "json"))
        account = deployment["spec"]["template"]["spec"]["serviceAccountName"]
        assert deployment["spec"]["template"]["spec"]["volumes"][1]["name"] == "tables"
        # The restricted level admits both replicas.
        await cluster.until(lambda: len(cluster.seen["Pod"]) == 2)
        identity = f"--as=system:serviceaccount:charted:{account}"
        for right in (
            ["create", "pods", "--subresource=binding"],
            ["update", "leases/piton", *where],
        ):
            assert await sandbox.kubectl("auth", "can-i", *right, identity) == "yes\n"

        stored = await sandbox.api.get("/api/v1/namespaces/charted/configmaps/second")
        (config := tmp_path / "settings.yaml").write_text(stored["data"]["settings.yaml"])
        settings = load_settings(config, {})
        assert (settings.node_lost_seconds, settings.nslb_version, settings.listen) == (
            25,
            "2.0",
            ":8080",
        )
        assert settings.rank_table_directory == "/user/mindx-dl/ranktable"
    finally:
        await sandbox.helm("uninstall", "second", *where)


async def test_a_template_has_the_crds_only_if_it_is_asked_for_them(sandbox):
    async def crds(*flags):
        documents = filter(None, yaml.safe_load_all(await sandbox.helm("template", CHART, *flags)))
        found = (each for each in documents if each["kind"] == "CustomResourceDefinition")
        return {each["spec"]["names"]["kind"]: each["metadata"]["annotations"] for each in found}

    assert await crds() == {}
    # Not as hooks, which other tools delete before they make them.
    assert await crds("--set", "templateCrds=true") == {
        kind: {"helm.sh/resource-policy": "keep"}
        for kind in ("AscendJob", "PodGroup", "Queue", "HyperNode", *OWN)
    }


async def test_the_optional_objects_render(sandbox):
    extras = (f"{each}.enabled=true" for each in ("serviceMonitor", "alerts", "dashboard"))
    values = ",".join([*extras, "image.registry=r.example/"])
    tag = ("--set-json", "image.tag=20261225")
    text = await sandbox.helm("template", "piton", CHART, "--set", values, *tag)
    by_kind = {each["kind"]: each for each in yaml.safe_load_all(text) if each}
    assert by_kind["PrometheusRule"]["spec"]["groups"][0]["rules"]
    assert {"ServiceMonitor", "PodDisruptionBudget", "PriorityClass"} <= by_kind.keys()
    assert "r.example/piton:20261225" in text


async def rendered(sandbox, kind, *flags):
    documents = yaml.safe_load_all(await sandbox.helm("template", "piton", CHART, *flags))
    named = (each for each in documents if each and each["metadata"]["name"] == "piton")
    return next(each for each in named if each["kind"] == kind)


async def test_two_rights_are_given_only_where_the_settings_use_them(sandbox):
    async def rights(*flags):
        rules = (await rendered(sandbox, "ClusterRole", *flags))["rules"]
        return {(v, r) for rule in rules for r in rule["resources"] for v in rule["verbs"]}

    logs, jobs, usual = ("get", "pods/log"), ("create", "ascendjobs"), await rights()
    assert usual & {logs, jobs} == {logs}
    assert await rights("--set", "settings.readPodLogs=false") == usual - {logs}
    assert await rights("--set", "settings.nodeCheckTemplate=checks/pod") == usual | {jobs}


async def test_a_list_is_written_with_commas_or_as_a_list(sandbox, tmp_path):
    values = r"settings.faultyNodeConditions=A\,B,settings.closedNodeConditions={C,D}"
    stored = await rendered(sandbox, "ConfigMap", "--set", values)
    (config := tmp_path / "settings.yaml").write_text(stored["data"]["settings.yaml"])
    settings = load_settings(config, {})
    assert settings.faulty_node_conditions == ("A", "B")
    assert settings.closed_node_conditions == ("C", "D")


@pytest.mark.parametrize(
    "value",
    [
        "settings.nodeLostSecond=1",
        "settings.evictionPolicy=any",
        "replica=1",
        "image.pullPolicy=never",
        "port=70000",
        "resources.limit=1",
        "settings.rankTableDirectory=/t",
    ],
)
async def test_a_wrong_value_is_refused_by_name(sandbox, value):
    with pytest.raises(SandboxError, match=value.partition("=")[0].rpartition(".")[2]):
        await sandbox.helm("template", CHART, "--set", value)


async def test_the_operator_brings_its_own_crd_up_to_date(cluster):
    path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gangs.piton.sh"
    versions = (await cluster.api.get(path))["spec"]["versions"]
    await cluster.operators.stop()
    await cluster.api.patch(
        path, {"spec": {"versions": [versions[0] | {"additionalPrinterColumns": []}]}}
    )
    await cluster.operators.use(*IMPATIENT)
    assert (await cluster.api.get(path))["spec"]["versions"] == versions


async def test_users_cannot_forge_chips_and_the_device_plugin_still_works(cluster, sandbox):
    async def refused(*args, **options):
        try:
            await sandbox.kubectl(*args, **options)
        except SandboxError as error:
            return "says which chips a pod gets" in str(error)
        return False

    forged = json.dumps(pod("forged", template(annotations={CHIP: "Ascend910-0"})))
    await sandbox.helm("install", "guard", CHART, "--set", "replicas=0")
    await sandbox.kubectl("create", "rolebinding", "ann", "--clusterrole=edit", "--user=ann")
    try:
        # A new policy takes a moment to be enforced.
        async with asyncio.timeout(20):
            while not await refused("create", "--dry-run=server", "-f", "-", stdin=forged):
                pass
        await sandbox.add_nodes(1)
        # Two pods of one size run only if the plugin can mark the first as taken up.
        await cluster.run(chips=2)
        annotate = ("annotate", "--as=ann", "--overwrite", "pod/train-master-0")
        assert await refused(*annotate, "huawei.com/AscendReal=Ascend910-7")
        assert await refused(*annotate, "predicate-time-")
        await sandbox.kubectl(*annotate, "note=harmless")
    finally:
        await sandbox.helm("uninstall", "guard")
        await sandbox.kubectl("delete", "rolebinding", "ann")
    assert state_of(await cluster.api.get(f"{JOBS}/train")) == "Running"
