"""The chart installs, and its operator gets what it needs."""

import json

import yaml

from piton.cli.configuration import load_settings
from tests.support.objects import ROOT

CHART = str(ROOT / "charts" / "piton")


async def test_the_chart_installs_over_existing_crds(sandbox, tmp_path):
    await sandbox.helm("lint", CHART)
    where = ("--namespace", "charted")
    tables = "volumes[0].name=tables,volumeMounts[0].name=tables,volumeMounts[0].mountPath=/t"
    setting = ("--set", f"settings.nodeLostSeconds=25,{tables}")
    await sandbox.helm("install", "second", CHART, *where, "--create-namespace", *setting)
    try:
        deployment = json.loads(await sandbox.kubectl("get", "deploy/second", *where, "-o", "json"))
        account = deployment["spec"]["template"]["spec"]["serviceAccountName"]
        assert deployment["spec"]["template"]["spec"]["volumes"][1]["name"] == "tables"
        identity = f"--as=system:serviceaccount:charted:{account}"
        for right in (
            ["create", "pods", "--subresource=binding"],
            ["update", "leases/piton", *where],
        ):
            assert await sandbox.kubectl("auth", "can-i", *right, identity) == "yes\n"

        stored = await sandbox.api.get("/api/v1/namespaces/charted/configmaps/second")
        (config := tmp_path / "settings.yaml").write_text(stored["data"]["settings.yaml"])
        assert load_settings(config, {}).node_lost_seconds == 25
    finally:
        await sandbox.helm("uninstall", "second", *where)


async def test_the_chart_carries_every_crd(sandbox):
    documents = yaml.safe_load_all(await sandbox.helm("template", CHART, "--include-crds"))
    kinds = {d["spec"]["names"]["kind"] for d in documents if d and d["kind"].startswith("Custom")}
    assert kinds == {"AscendJob", "PodGroup", "Queue", "Gang"}
