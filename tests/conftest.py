import pytest

from piton.cli.run import collect_garbage_seldom
from tests.simulation.trace import tracing


def pytest_collection_finish():
    collect_garbage_seldom()


@pytest.fixture(autouse=True)
def _traced(request):
    with tracing(f"{request.path.stem}.{request.node.name}"):
        yield
