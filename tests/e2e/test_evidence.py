"""What a crash leaves behind, and that a log's text goes nowhere else."""

import json
import time

from tests.support.live import IMPATIENT
from tests.support.objects import FORCE
from tests.support.promises import owner

SECRET = "token=swordfish"
EVIDENCE = "piton-evidence-train"


def first_version(cluster, kind, holds):
    changes = (each.raw for each in cluster.history if each.kind == kind and holds(each))
    return min(int(raw["metadata"]["resourceVersion"]) for raw in changes)


def holders_of(cluster, text):
    every = [(each.kind, each.raw) for each in cluster.history]
    every += [(kind, raw) for kind, seen in cluster.seen.items() for raw in seen.values()]
    return {(kind, raw["metadata"]["name"]) for kind, raw in every if text in json.dumps(raw)}


async def crash(sandbox):
    await sandbox.log("default", "train-worker-0", f"Refused: {SECRET}")
    await sandbox.end_pod("default", "train-worker-0", 3)


async def test_a_crash_leaves_evidence_in_one_place_and_waits_little_for_it(cluster, sandbox):
    await sandbox.add_nodes(2)
    operator = await cluster.operators.use(*IMPATIENT, "--log-level", "debug")
    await cluster.run(
        labels=FORCE | {"fault-retry-times": "2"},
        main={"terminationMessagePolicy": "FallbackToLogsOnError"},
    )
    await sandbox.log("default", "train-master-0", "step 7")
    await crash(sandbox)
    await cluster.running(attempt=1)

    kept = await cluster.until(cluster.evidence)
    facts = json.loads(kept["crash-1.json"])
    first = facts["pods"][0]
    assert (facts["failedFirst"], first["pod"], first["exitCode"]) == (1, "train-worker-0", 3)
    assert SECRET in first["terminationMessage"]
    assert SECRET in kept["crash-1.rank-1.log"]
    assert "step 7" in kept["crash-1.rank-0.log"]
    assert owner(cluster.seen["ConfigMap"]["default", EVIDENCE]) == cluster.job()["metadata"]["uid"]
    written = first_version(cluster, "ConfigMap", lambda c: c.raw["metadata"]["name"] == EVIDENCE)
    assert written < first_version(
        cluster, "Pod", lambda c: c.deleted or "deletionTimestamp" in c.raw["metadata"]
    )

    await sandbox.fail_logs(cluster.nodes()[0], "stall")
    began = time.monotonic()
    await crash(sandbox)
    await cluster.until(lambda: cluster.gang()["attempt"] == 2)
    # It is to wait 2 s. Any other read of a log is given 10 s.
    assert time.monotonic() - began < 9
    await cluster.running(attempt=2)
    await cluster.until(lambda: "crash-2.json" in cluster.evidence())
    assert SECRET in cluster.evidence()["crash-2.rank-1.log"]
    assert "crash-2.rank-0.log" not in cluster.evidence()

    # With no retry left, the job fails and its status tells of the crash.
    await sandbox.heal(cluster.nodes()[0])
    await crash(sandbox)
    await cluster.reaches("Failed")
    await cluster.until(lambda: SECRET in cluster.evidence().get("crash-3.rank-1.log", ""))
    await cluster.quiet()
    assert holders_of(cluster, SECRET) == {("Pod", "train-worker-0"), ("ConfigMap", EVIDENCE)}
    assert SECRET not in operator.log.read_text()
    assert "Traceback" not in operator.log.read_text()

    await cluster.delete_jobs()
    await cluster.until(lambda: not cluster.evidence())
