"""ClusterD's record of isolated chips reaches the operator and the commands."""

import json

from tests.support.command import run
from tests.support.objects import chips_of, config_map

MAPS = "/api/v1/namespaces/cluster-system/configmaps"
RECORD = "clusterd-manual-info-cm"


async def test_an_isolated_chip_stays_out_until_it_is_released(cluster, sandbox):
    await cluster.ensure_namespace("cluster-system")
    entry = json.dumps({"Total": ["Ascend910-0"]})
    await sandbox.api.create(MAPS, config_map("cluster-system", RECORD, {"npu-0": entry}))
    try:
        await sandbox.add_nodes(1)
        await cluster.submit(pods=1)
        await cluster.says("Scheduled", RECORD)
        shown = await run("piton", "nodes", "-ojson", KUBECONFIG=sandbox.kubeconfig)
        assert shown.json["nodes"][0]["chips"][0]["fault"] == "isolated"
    finally:
        await sandbox.api.delete(f"{MAPS}/{RECORD}")
    (pod,) = (await cluster.running()).values()
    assert 0 in chips_of(pod)
