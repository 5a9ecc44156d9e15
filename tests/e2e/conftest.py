import pytest

from piton_sandbox import Sandbox
from tests.support.live import Operators, checked_cluster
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
    """No test here escapes the checker of the promises."""
    async with checked_cluster(sandbox, operators) as live:
        yield live


@pytest.fixture
async def proxy(cluster, sandbox, tmp_path):
    async with proxied(sandbox, tmp_path) as started:
        yield started
        await cluster.quiet()
        await cluster.operators.stop()
