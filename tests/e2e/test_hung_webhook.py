"""A pod webhook that hangs in one namespace delays nobody else, and is named on its jobs."""

from piton.kube.write_limiter import CALLS_WHILE_UNANSWERED
from tests.support.live import JOBS
from tests.support.objects import FORCE, condition, job
from tests.support.webhook import NAME, hanging_webhook

TENANT = "hung"
STUCK = [f"stuck-{number}" for number in range(8)]


async def submit_stuck_jobs(cluster):
    for name in STUCK:
        raw = job(name, pods=32, chips=0, namespace=TENANT)
        await cluster.api.create(JOBS.replace("default", TENANT), raw)


def told(cluster):
    said = (condition(cluster.job(name, TENANT), "Scheduled") for name in STUCK)
    return [each for each in said if NAME in each.get("message", "")]


async def test_a_recovery_elsewhere_ends_while_the_first_calls_still_hang(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.ensure_namespace(TENANT)
    await cluster.run(labels=FORCE)
    async with hanging_webhook(cluster.api, TENANT, timeout_seconds=30) as webhook:
        await submit_stuck_jobs(cluster)
        await webhook.called.wait()
        await cluster.quiet()
        await sandbox.fault_chip(cluster.nodes()[0], 0)
        await cluster.running(attempt=1)
        assert not told(cluster)
        assert webhook.hanging == webhook.calls == CALLS_WHILE_UNANSWERED
        await cluster.delete_jobs()


async def test_every_job_names_the_webhook_after_its_first_timeout(cluster, sandbox):
    await sandbox.add_nodes(3)
    await cluster.ensure_namespace(TENANT)
    async with hanging_webhook(cluster.api, TENANT, timeout_seconds=3) as webhook:
        await submit_stuck_jobs(cluster)
        await cluster.until(lambda: len(told(cluster)) == len(STUCK))
        # The calls that timed out, and the retries that hang now.
        assert webhook.calls <= 2 * CALLS_WHILE_UNANSWERED
        await cluster.delete_jobs()
