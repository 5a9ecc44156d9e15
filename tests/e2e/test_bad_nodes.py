"""Nodes that are bad without a report from MindCluster: the pair check, and chosen conditions."""

import pytest
import yaml

from tests.support.live import IMPATIENT
from tests.support.objects import FORCE, config_map
from tests.support.promises import check_result, is_live, node_of

NAMESPACE = "piton-checks"
CHECKING = (*IMPATIENT, "--node-check-template", f"{NAMESPACE}/node-check")
TEMPLATE = {
    "metadata": {"annotations": {"sandbox.piton.sh/run-seconds": "1"}},
    "spec": {"containers": [{"name": "ascend", "image": "check"}]},
}


@pytest.fixture
async def template(cluster):
    await cluster.ensure_namespace(NAMESPACE)
    stored = config_map(NAMESPACE, "node-check", {"pod.yaml": yaml.safe_dump(TEMPLATE)})
    await cluster.api.put(f"/api/v1/namespaces/{NAMESPACE}/configmaps", stored)


def node_named(cluster, name):
    return cluster.seen["Node"]["", name]


def live_checks(cluster):
    """The nodes of each pair's job."""
    pairs = {}
    for (namespace, _), pod in cluster.seen["Pod"].items():
        if namespace == NAMESPACE and is_live(pod):
            pairs.setdefault(pod["metadata"]["labels"]["job-name"], set()).add(node_of(pod))
    return pairs


async def kill_during_a_round(cluster, node, earlier=None):
    """The node's check ends while there is no operator. Return the name of its job."""

    def bound():
        pairs = live_checks(cluster).items()
        return [job for job, nodes in pairs if nodes > {node} and job != earlier]

    [job] = await cluster.until(bound)
    log = cluster.operators.current.log
    await cluster.operators.kill()
    assert "Traceback" not in log.read_text()
    await cluster.until(lambda: job not in live_checks(cluster))
    await cluster.operators.use(*CHECKING)
    return job


@pytest.mark.usefixtures("template")
async def test_a_node_that_crashes_jobs_is_taken_out_and_a_rebooted_one_is_checked(
    cluster, sandbox
):
    await sandbox.add_nodes(4)
    await cluster.operators.use(*CHECKING)
    await cluster.run(labels=FORCE | {"fault-retry-times": "5"})
    bad = cluster.nodes()[1]
    await sandbox.fault_silent(bad)

    first = await kill_during_a_round(cluster, bad)
    await kill_during_a_round(cluster, bad, earlier=first)
    await cluster.until(lambda: len(cluster.reasons_about(node_named(cluster, bad))) == 2)
    assert cluster.reasons_about(node_named(cluster, bad)) == ["NodeCheckFailed", "NodeSuspected"]
    await cluster.running(attempt=2)
    assert bad not in cluster.nodes()
    results = {name: check_result(node) for (_, name), node in cluster.seen["Node"].items()}
    assert [name for name, each in results.items() if each.get("verdict") == "Failed"] == [bad]
    assert len(results[bad]["partners"]) == 2

    await cluster.delete_jobs()
    rebooted = cluster.seen["Node"]["", min(results.keys() - {bad})]
    await sandbox.reboot_machine(rebooted["metadata"]["name"])
    await cluster.until(lambda: cluster.reasons_about(rebooted, "Normal") == ["NodeCheckPassed"])
    # A passed pair's job is cleared away.
    await cluster.until(lambda: not cluster.seen["AscendJob"])
    assert "Traceback" not in cluster.operators.current.log.read_text()


async def test_a_chosen_condition_moves_a_job_and_closes_the_node_while_it_lasts(cluster, sandbox):
    async def set_condition(node, kind, status):
        change = {"status": {"conditions": [{"type": kind, "status": status}]}}
        patch = ("--subresource=status", "--patch", yaml.safe_dump(change))
        await sandbox.kubectl("patch", "node", node, *patch)

    await sandbox.add_nodes(3)
    await cluster.operators.use(
        *IMPATIENT, "--faulty-node-conditions", "XfsShutdown,KernelDeadlock"
    )
    await cluster.run(labels=FORCE)
    kept, sick = cluster.nodes()
    await set_condition(kept, "FrequentKubeletRestart", "True")
    await set_condition(sick, "KernelDeadlock", "True")
    await cluster.running(attempt=1)
    [incident] = cluster.gang()["incidents"]
    assert (incident["cause"], incident["node"]) == ("NodeUnhealthy", sick)
    assert "KernelDeadlock" in incident["message"]
    assert kept in cluster.nodes()

    await cluster.submit("next", pods=1)
    await cluster.says("Scheduled", "unhealthy", "next")
    await set_condition(sick, "KernelDeadlock", "False")
    await cluster.running("next")
    assert cluster.nodes("next") == [sick]
