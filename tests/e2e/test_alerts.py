"""The chart's alerts and dashboard, in promtool and in a real Prometheus."""

import asyncio
import json
import platform
import shutil
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlencode

import aiohttp
import pytest
import yaml

from piton_sandbox.processes import run
from tests.support.live import IMPATIENT
from tests.support.objects import FORCE, ROOT
from tests.support.probes import Port

CHART = ROOT / "charts" / "piton"
RULES = CHART / "files" / "alerts.yaml"
JOB = 'namespace="team",job_name="bert",queue="q"'
# By case: a value for each minute, and what fires after the last of them.
CASES = {
    "all is well": ({}, 20, None),
    "no leader": ({"piton_leader": "0+0x5"}, 5, 'alertname="PitonHasNoLeader"'),
    "blind": ({"piton_view_current": "0+0x5"}, 5, 'alertname="PitonIsBlind"'),
    "failed": ({f"piton_job_failed{{{JOB}}}": "1"}, 0, f'alertname="PitonJobFailed",{JOB}'),
    "failed, then deleted": ({f"piton_job_failed{{{JOB}}}": "1 stale"}, 3, None),
    "hung": ({f"piton_job_hung{{{JOB}}}": "1"}, 0, f'alertname="PitonJobHangs",{JOB}'),
    "two faults": ({f"piton_job_recent_restarts{{{JOB}}}": "1 2"}, 1, None),
    "three faults": (
        {f"piton_job_recent_restarts{{{JOB}}}": "1 2 3"},
        2,
        f'alertname="PitonJobKeepsRestarting",{JOB}',
    ),
    "blocked for a while": ({f"piton_job_blocked{{{JOB}}}": "1+0x14"}, 14, None),
    "blocked through a failover": (
        {
            f'piton_job_blocked{{{JOB},instance="a"}}': "1+0x7 stale",
            f'piton_job_blocked{{{JOB},instance="b"}}': "_x9 1+0x7",
        },
        15,
        f'alertname="PitonJobCannotStart",{JOB}',
    ),
}


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the PATH")
async def test_each_alert_fires_when_it_should(tmp_path):
    def case(series, minute, firing):
        series = {"piton_leader": "1+0x20", "piton_view_current": "1+0x20"} | series
        query = {
            "expr": 'count by (alertname,namespace,job_name,queue) (ALERTS{alertstate="firing"})',
            "eval_time": f"{minute}m",
            "exp_samples": [{"labels": f"{{{firing}}}", "value": 1}] if firing else [],
        }
        inputs = [{"series": name, "values": values} for name, values in series.items()]
        return {"interval": "1m", "input_series": inputs, "promql_expr_test": [query]}

    tests = [case(*each) | {"name": name} for name, each in CASES.items()]
    (file := tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(RULES)], "tests": tests})
    )
    await run([shutil.which("promtool"), "check", "rules", RULES], {})
    await run([shutil.which("promtool"), "test", "rules", file], {})


@asynccontextmanager
async def prometheus(sandbox, directory, target):
    """Set up as the Prometheus Operator would from the chart, but with no alert held back."""
    values = ("--set", "serviceMonitor.enabled=true,alerts.enabled=true")
    rendered = filter(None, yaml.safe_load_all(await sandbox.helm("template", CHART, *values)))
    specs = {each["kind"]: each.get("spec") for each in rendered}
    for group in specs["PrometheusRule"]["groups"]:
        for rule in group["rules"]:
            rule.pop("for", None)
    (directory / "rules.yaml").write_text(yaml.safe_dump(specs["PrometheusRule"]))
    scrape = {
        "job_name": "piton-metrics",
        "honor_labels": specs["ServiceMonitor"]["endpoints"][0].get("honorLabels", False),
        "static_configs": [{"targets": [target.address], "labels": {"namespace": "piton-system"}}],
    }
    often = {"scrape_interval": "500ms", "evaluation_interval": "500ms"}
    config = {"global": often, "rule_files": ["rules.yaml"], "scrape_configs": [scrape]}
    (directory / "prometheus.yml").write_text(yaml.safe_dump(config))
    program, port = await sandbox.install("prometheus==2.34.0") / "prometheus", Port()
    process = await asyncio.create_subprocess_exec(
        program, f"--web.listen-address={port.address}", "--log.level=error", cwd=directory
    )
    try:
        async with asyncio.timeout(40):
            while True:
                with suppress(aiohttp.ClientConnectionError):
                    await port.until("/-/ready", lambda status, _: status == 200)
                    break
                await asyncio.sleep(0.1)
        yield port
    finally:
        process.kill()
        await process.wait()


async def has_data(server, query):
    path = f"/api/v1/query?{urlencode({'query': query})}"
    await server.until(path, lambda _, text: json.loads(text)["data"]["result"])


def teams_alerts(text):
    labels = (each["labels"] for each in json.loads(text)["data"]["alerts"])
    keys = ("alertname", "namespace", "job_name", "queue")
    return {tuple(map(each.get, keys)) for each in labels if "job_name" in each}


@pytest.mark.skipif(platform.machine() != "x86_64", reason="conda-forge has no other Prometheus")
async def test_prometheus_tells_a_team_of_its_jobs(cluster, sandbox, tmp_path):
    operator = Port()
    await cluster.operators.use(*IMPATIENT, "--listen", operator.address)
    async with prometheus(sandbox, tmp_path, operator) as server:
        # A counter's increase shows only if it was scraped beforehand.
        await has_data(server, "piton_incidents_total")
        await sandbox.add_nodes(5)
        await cluster.run(labels=FORCE)
        for attempt in (1, 2, 3):
            await sandbox.fault_chip(cluster.nodes()[0], 0)
            await cluster.running(attempt=attempt)
        await cluster.submit("waits")
        await cluster.submit("invalid", success_policy="some")
        await cluster.submit("huge", 9)
        expected = {
            ("PitonJobKeepsRestarting", "default", "train", "default"),
            ("PitonJobFailed", "default", "invalid", "default"),
            ("PitonJobCannotStart", "default", "huge", "default"),
        }
        await server.until("/api/v1/alerts", lambda _, text: teams_alerts(text) == expected)

        panels = json.loads((CHART / "files" / "dashboard.json").read_text())["panels"]
        for query in (target["expr"] for panel in panels for target in panel["targets"]):
            await has_data(server, query)
