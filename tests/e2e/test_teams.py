"""A namespace's default queue, under a parent that has a cap and admits only some namespaces."""

import yaml

from piton.api.resources import QUEUE
from tests.simulation.teams import nested, queue
from tests.support.objects import CHIP
from tests.support.waiting import until

DEFAULT_QUEUE = "scheduling.volcano.sh/queue-name"


async def test_a_job_goes_to_its_namespaces_queue_and_stays(cluster, sandbox, tmp_path):
    await sandbox.add_nodes(3)
    queues = queue("lab", nested(cap=16), namespaces="other"), queue("unit", nested("lab"))
    (tmp_path / "queues.yaml").write_text(yaml.safe_dump_all(queues))
    await sandbox.kubectl("apply", "-f", tmp_path / "queues.yaml")
    try:
        await sandbox.kubectl("annotate", "namespace", "default", f"{DEFAULT_QUEUE}=unit")
        await cluster.submit()
        await cluster.says("Scheduled", "Queue lab, which is above Queue unit, does not admit")
        await sandbox.kubectl("annotate", "queue", "lab", "piton.sh/namespaces-")
        await cluster.running()
        await cluster.submit("next", 1)
        await cluster.says("Scheduled", "Queue lab allows 16 and uses 16", "next")
    finally:
        await sandbox.kubectl("annotate", "namespace", "default", f"{DEFAULT_QUEUE}-")
    await cluster.running("next")
    assert [cluster.gang(name)["queue"] for name in ("train", "next")] == ["unit", "default"]

    def counts_its_child(parent):
        return parent.get("status", {}).get("allocated", {}).get(CHIP) == "16"

    await until(sandbox, QUEUE.path(name="lab"), counts_its_child)
    await sandbox.kubectl("delete", "queue", "unit", "lab")
