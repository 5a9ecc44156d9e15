"""Records and totals on the API server: they outlive the job, the operator and the namespace."""

import asyncio
import csv
from functools import partial

import pytest

from tests.support.command import run
from tests.support.live import IMPATIENT, JOBS
from tests.support.objects import job

TEAM, OURS = "historians", "/apis/piton.sh/v1alpha1"
HOME, RECORDS = f"/api/v1/namespaces/{TEAM}", f"{OURS}/namespaces/{TEAM}/jobrecords"


async def first(sandbox, path, holds):
    async with asyncio.timeout(40):
        async for _, raw in sandbox.api.follow(path):
            if holds(raw["status"]):
                return raw["status"]
    raise AssertionError


async def test_a_job_is_counted_once_and_its_usage_outlives_its_namespace(cluster, sandbox):
    piton = partial(run, "piton", KUBECONFIG=sandbox.kubeconfig)
    as_viewer, jobs = ("--context=engineer", "-n", TEAM), JOBS.replace("default", TEAM)
    await asyncio.gather(sandbox.add_nodes(1), cluster.ensure_namespace(TEAM))
    viewing = ("rolebinding", "viewer", "--clusterrole=view", "--user=engineer", "-n", TEAM)
    await sandbox.kubectl("create", *viewing)
    manifest = job("train", 1)
    manifest["metadata"]["namespace"] = TEAM
    await sandbox.api.create(jobs, manifest)
    await cluster.running(namespace=TEAM)
    await first(sandbox, RECORDS, lambda record: record["chipsHeld"])

    await cluster.operators.kill()
    await cluster.delete_jobs()
    await cluster.until(lambda: not cluster.pods() and not cluster.seen["Gang"])
    await cluster.operators.use(*IMPATIENT)
    record = await first(sandbox, RECORDS, lambda record: record["isClosed"])
    used = round(record["total"]["used"] / 3600, 6)

    history, timeline, own = await asyncio.gather(
        piton("history", *as_viewer, "-o", "json"),
        piton("timeline", "train", *as_viewer, "-o", "json"),
        piton("usage", *as_viewer, "-o", "json"),
    )
    (listed,) = history.json["jobs"]
    assert (listed["outcome"], listed["chipHours"], used > 0) == ("Deleted", used, True)
    assert (timeline.json["state"], len(timeline.json["unseen"])) == ("Deleted", 1)
    (team,) = own.json["teams"]
    assert (own.json["isApproximate"], team["chipHours"]) == (
        True,
        pytest.approx(used, abs=2e-6),
    )

    await sandbox.api.delete(HOME)
    days = f"{OURS}/dailyusages"
    await first(sandbox, days, lambda day: any(row["namespace"] == TEAM for row in day["rows"]))
    # Kubernetes waits 5 s before it empties a namespace.
    await sandbox.api.delete(RECORDS)
    usage = await piton("usage", "--by", "namespace", "-o", "csv")
    (row,) = (each for each in csv.DictReader(usage.out.splitlines()) if each["namespace"] == TEAM)
    assert float(row["chip_hours"]) == pytest.approx(used, abs=2e-6)
