"""Metrics and logs, as the operator gives them."""

import json
import re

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
    served = {name.partition(" ")[0] for name in samples} | set(re.findall(r"TYPE (\w+)", text))
    assert set(used) <= served
    documented = (ROOT / "docs" / "reference.md").read_text()
    assert all(
        f"`{name}`" in documented for name in re.findall(r"# TYPE (piton_\w+)(?<!_created) ", text)
    )

    lines = [json.loads(line) for line in operator.log.read_text().splitlines()]
    (restart,) = (line for line in lines if "RestartJob" in line["message"])
    assert (restart["job"], restart["attempt"], restart["logger"]) == ("default/train", 1, "RM")
