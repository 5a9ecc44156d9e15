import asyncio

import pytest

from piton_sandbox import Sandbox
from tests.support.live import IMPATIENT, LiveCluster, Operators
from tests.support.promises import broken_promises
from tests.support.proxy import proxied


@pytest.fixture(scope="package")
async def sandbox():
    async with Sandbox() as started:
        yield started


@pytest.fixture(scope="package")
def operators(sandbox):
    return Operators(sandbox)


@pytest.fixture(autouse=True)
async def cluster(sandbox, operators):
    """An empty cluster with an operator. No test here escapes the checker of the promises."""
    operator = await operators.use(*IMPATIENT)
    logged_before = len(operator.log.read_text())
    live = LiveCluster(sandbox, operators)
    recording = asyncio.create_task(live.record())
    await live.until(lambda: live.seen["ConfigMap"] and live.seen["Service"])
    try:
        yield live
        await live.quiet()
        assert not broken_promises(live.history)
        assert "Traceback" not in operator.log.read_text()[logged_before:]
    finally:
        await live.clear()
        recording.cancel()


@pytest.fixture
async def proxy(cluster, sandbox, tmp_path):
    async with proxied(sandbox, tmp_path) as started:
        yield started
        await cluster.quiet()
        await cluster.operators.stop()
