"""The checker of the promises can fail."""

from tests.support.live import PODS
from tests.support.objects import role
from tests.support.promises import broken_promises


async def test_it_catches_a_double_booked_chip(cluster, sandbox):
    await sandbox.add_nodes(1)
    await cluster.run(pods=1, chips=1)
    await cluster.quiet()
    clean = len(cluster.history)

    metadata = {"name": "thief", "annotations": {"huawei.com/AscendReal": "Ascend910-0"}}
    spec = role(chips=0, nodeName="npu-0")["template"]["spec"]
    await cluster.api.create(PODS, {"metadata": metadata, "spec": spec})
    await cluster.until(lambda: ("default", "thief") in cluster.seen["Pod"])
    await cluster.quiet()

    assert broken_promises(cluster.history) == [
        "promise 1: thief and train-master-0 both hold [0] on npu-0"
    ]
    del cluster.history[clean:]
