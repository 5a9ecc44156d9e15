"""The two-team example of docs/sharing.md, and what is written about Queues."""

import json
import time

from piton.api.base import format_time
from piton.api.resources import POD, QUEUE
from tests.support.objects import CHIP, ROOT
from tests.support.waiting import until

EXAMPLE = ROOT / "examples" / "two-teams"
FLAGS = "--preemption true --eviction-policy SHRINK_BY_INVESTMENT --init-stability 0"


async def test_a_team_gets_its_share_back(cluster, sandbox):
    await cluster.operators.use(*FLAGS.split())
    assert FLAGS in (ROOT / "docs" / "sharing.md").read_text()
    await sandbox.add_nodes(4)
    await sandbox.kubectl("apply", "-f", EXAMPLE / "queues.yaml", "-f", EXAMPLE / "research.yaml")
    await cluster.running("pretrain")
    await cluster.running("ablation")

    await sandbox.kubectl("apply", "-f", EXAMPLE / "product.yaml")
    await cluster.serving("chat", 1)
    await cluster.says("Restarted", "Its chips go to job default/chat of Queue product", "ablation")
    why = "number 1 of 1 waiting in Queue research, which uses 24 chips and has a share of 24"
    await cluster.says("Scheduled", why, "ablation")
    assert cluster.gang("pretrain")["attempt"] == 0
    said = (
        c
        for each in cluster.history
        if each.kind == "Pod"
        for c in each.raw["status"].get("conditions", ())
    )
    assert ("DisruptionTarget", "PreemptionByScheduler") in {
        (c["type"], c.get("reason")) for c in said
    }

    def is_counted(queue):
        status = queue.get("status", {})
        counts = status.get("allocated", {}).get(CHIP), status.get("running"), status.get("inqueue")
        return counts == ("24", 1, 1)

    await until(sandbox, QUEUE.path(name="research"), is_counted)
    await sandbox.kubectl("annotate", "queue", "research", "piton.sh/share-weight=lots")
    await cluster.until(
        lambda: any(
            'share-weight is "lots"' in e["message"] for e in cluster.seen["Event"].values()
        )
    )

    await sandbox.kubectl("delete", "-f", EXAMPLE / "product.yaml")
    await cluster.running("ablation", attempt=1)


async def test_a_failed_jobs_pod_is_stopped_for_a_waiting_job_and_kept(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.run("old")
    await sandbox.end_pod("default", "old-worker-0", 1)
    await cluster.reaches("Failed", "old")
    await cluster.submit("new")
    await cluster.says("Scheduled", "left by failed job default/old", "new")

    long_ago = json.dumps({"status": {"completionTime": format_time(time.time() - 300)}})
    await sandbox.kubectl(
        "patch", "acjob/old", "--subresource=status", "--type=merge", "-p", long_ago
    )
    await cluster.running("new")
    kept = await sandbox.api.get(POD.path("default", "old-master-0"))
    assert (kept["status"]["phase"], kept["status"]["reason"]) == ("Failed", "DeadlineExceeded")
    assert "deletionTimestamp" not in kept["metadata"]
