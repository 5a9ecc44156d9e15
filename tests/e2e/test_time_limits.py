"""Time limits and backfill, on a real API server."""

from piton.api.names import SLA_WAITING_TIME, TIME_LIMIT


async def test_a_short_job_backfills_and_limits_make_room(cluster, sandbox):
    await sandbox.add_nodes(2)
    await cluster.run("old", 1, annotations={TIME_LIMIT: "1h"})
    await cluster.submit("big", annotations={SLA_WAITING_TIME: "1s"})
    await cluster.says("Scheduled", "only jobs that end in time start on", "big")
    await cluster.run("short", 1, annotations={TIME_LIMIT: "4s"})
    await cluster.says("Failed", "time limit of 4s", "short")

    await sandbox.kubectl("annotate", "--overwrite", "acjob/old", f"{TIME_LIMIT}=1s")
    await cluster.running("big")
    await cluster.says("Failed", "time limit of 1s", "old")
