"""The operator is never alive and blind."""

import pytest

from tests.support.live import PODS
from tests.support.objects import FORCE
from tests.support.probes import Port
from tests.support.proxy import start_behind


@pytest.mark.parametrize("status", [410, 429, 500])
async def test_a_delete_during_an_outage_of_the_watches_is_not_lost(
    cluster, sandbox, proxy, status
):
    await sandbox.add_nodes(2)
    await start_behind(proxy, cluster)
    await cluster.run()
    proxy.upset_watches(503)
    await proxy.until_upset("pods")
    await cluster.api.delete(f"{PODS}/train-worker-0", {"gracePeriodSeconds": 0})
    proxy.upset_watches(status)
    await proxy.until_upset("pods")
    proxy.upset_watches(None)
    await cluster.running(attempt=1)


async def test_silent_watches_are_noticed_and_nothing_is_evicted_meanwhile(cluster, sandbox, proxy):
    port = Port()
    await sandbox.add_nodes(3)
    await start_behind(proxy, cluster, "--listen", port.address, "--node-lost-seconds", "27")
    await cluster.run(labels=FORCE)
    await sandbox.kill_machine("npu-0")
    await cluster.says("HardwareHealthy", "NodeNotReady")

    proxy.upset_watches("silence")
    why = await port.until("/readyz", lambda status, _: status == 503, patience=30)
    assert "is not current" in why
    # The third try comes 30 s in, when the node would have counted as lost.
    await proxy.until_upset("nodes", times=3)
    assert cluster.gang()["attempt"] == 0

    proxy.upset_watches(None)
    await cluster.running(attempt=1)
    assert await port.get("/readyz") == (200, "ok\n")
