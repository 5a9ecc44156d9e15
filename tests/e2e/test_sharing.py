"""The two-team example of docs/sharing.md, and what is written about Queues."""

from piton.api.resources import QUEUE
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
