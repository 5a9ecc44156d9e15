"""What Piton does not need is not fetched whole, and what it needs is never missed."""

import pytest

from piton.api.resources import CONFIG_MAP
from piton.kube import client
from piton.kube.credentials import Target
from tests.support.live import CONFIG_MAPS
from tests.support.objects import FORCE, config_map, reset_config
from tests.support.proxy import Proxy, proxied, start_behind

BULK = "x" * 500_000


class Meter(Proxy):
    """Notes the ConfigMaps that are read by name, and how much of the bulk gets through."""

    def __init__(self, session):
        super().__init__(session)
        self.reads, self.bulk_seen = [], 0

    async def handle(self, request):
        if request.method == "GET" and request.path.startswith(f"{CONFIG_MAPS}/"):
            self.reads.append(request.path.rpartition("/")[2])
        return await super().handle(request)

    def passes(self, payload):
        self.bulk_seen += payload.count(BULK.encode())
        return super().passes(payload)


@pytest.fixture
async def meter(cluster, sandbox, tmp_path):
    async with proxied(sandbox, tmp_path, Meter) as started:
        yield started
        await cluster.quiet()
        await cluster.operators.stop()


async def add_bulk(cluster, *names):
    for name in names:
        await cluster.api.create(CONFIG_MAPS, config_map("default", name, {"bulk": BULK}))


async def test_only_what_others_write_for_a_job_is_read(cluster, sandbox, meter):
    await sandbox.add_nodes(3)
    await add_bulk(cluster, "rings-config-of-no-job", "rings-unrelated")
    await cluster.api.create(CONFIG_MAPS, reset_config())
    await start_behind(meter, cluster)
    await add_bulk(cluster, "reset-config-of-no-job", "reset-unrelated")
    await cluster.run(labels=FORCE)
    await sandbox.fault_chip(cluster.nodes()[0], 0)
    await cluster.running(attempt=1)
    assert (meter.reads, meter.bulk_seen) == (["reset-config-train"], 0)

    await cluster.api.patch(f"{CONFIG_MAPS}/rings-config-train", {"data": {"hccl.json": "{}"}})
    await cluster.until(lambda: not cluster.table())
    await cluster.running(attempt=1)
    assert meter.reads == ["reset-config-train", "rings-config-train"]


async def test_large_objects_make_no_large_page(cluster, sandbox, monkeypatch):
    monkeypatch.setattr(client, "_MOST_PAGE_BYTES", 2 * len(BULK))
    names = [f"rings-bulk-{number}" for number in range(6)]
    await add_bulk(cluster, *names)
    async with client.connect(Target(str(sandbox.operator_kubeconfig))) as ours:
        pages = [page["items"] async for page in ours.pages(CONFIG_MAP, "default")]
    listed = [
        [each["metadata"]["name"] for each in page if "bulk" in each["data"]] for page in pages
    ]
    assert list(filter(None, listed)) == [[name] for name in names]
