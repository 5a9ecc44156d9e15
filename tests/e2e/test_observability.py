"""Metrics and logs, and the dashboard and alerts that are built on them."""

import json
import re
import shutil

import pytest
import yaml

from piton_sandbox.processes import run
from tests.support.live import IMPATIENT
from tests.support.objects import CHIP, FORCE, ROOT
from tests.support.probes import Port, samples_in

FILES = ROOT / "charts" / "piton" / "files"


async def test_a_recovery_shows_in_the_metrics_and_the_log(cluster, sandbox):
    port = Port()
    operator = await cluster.operators.use(
        *IMPATIENT, "--listen", port.address, "--log-format", "json"
    )
    await sandbox.add_nodes(3)
    await cluster.run(labels=FORCE)
    await sandbox.fault_chip("npu-0", 1)
    await cluster.running(attempt=1)
    await cluster.submit("waits")
    await cluster.says("Scheduled", "NotEnoughChips", "waits")

    started = "piton_recovery_seconds_count start"
    text = await port.until("/metrics", lambda _, text: samples_in(text).get(started))
    samples = samples_in(text)
    assert [samples[f"piton_chips {CHIP} {state}"] for state in ("used", "faulty")] == [16, 1]
    assert samples["piton_incidents_total CardUnhealthy"] == samples[started] == 1
    assert samples["piton_chip_seconds_lost_total CardUnhealthy"] > 0
    assert [samples[f"piton_queue_{each}_chips default {CHIP}"] for each in ("used", "share")] == [
        16,
        23,
    ]
    assert samples["piton_gangs Waiting default"] == samples["piton_leader"] == 1
    assert await port.get("/healthz") == (200, "ok\n")

    used = re.findall(
        r"piton_\w+", (FILES / "alerts.yaml").read_text() + (FILES / "dashboard.json").read_text()
    )
    assert set(used) <= {name.partition(" ")[0] for name in samples}
    documented = (ROOT / "docs" / "reference.md").read_text()
    assert all(
        f"`{name}`" in documented for name in re.findall(r"# TYPE (piton_\w+)(?<!_created) ", text)
    )

    lines = [json.loads(line) for line in operator.log.read_text().splitlines()]
    (restart,) = (line for line in lines if "RestartJob" in line["message"])
    assert (restart["job"], restart["attempt"], restart["logger"]) == ("default/train", 1, "RM")


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on the PATH")
async def test_promtool_takes_every_query_and_the_alerts_fire(tmp_path):
    promtool = shutil.which("promtool")
    panels = json.loads((FILES / "dashboard.json").read_text())["panels"]
    queries = [target["expr"] for panel in panels for target in panel["targets"]]
    rules = [{"record": f"query{number}", "expr": each} for number, each in enumerate(queries)]
    (tmp_path / "queries.yaml").write_text(
        yaml.safe_dump({"groups": [{"name": "q", "rules": rules}]})
    )
    await run([promtool, "check", "rules", FILES / "alerts.yaml", tmp_path / "queries.yaml"], {})

    def firing(leader, current, *alerts):
        series = {"piton_leader": leader, "piton_view_current": current}
        expected = [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts]
        expr = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "input_series": [
                {"series": name, "values": f"{value}+0x9"} for name, value in series.items()
            ],
            "interval": "1m",
            "promql_expr_test": [{"expr": expr, "eval_time": "5m", "exp_samples": expected}],
        }

    cases = [firing(1, 1), firing(0, 1, "PitonHasNoLeader"), firing(1, 0, "PitonIsBlind")]
    (tmp_path / "test.yaml").write_text(
        yaml.safe_dump({"rule_files": [str(FILES / "alerts.yaml")], "tests": cases})
    )
    await run([promtool, "test", "rules", tmp_path / "test.yaml"], {})
