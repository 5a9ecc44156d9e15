"""The operator's port, as a kubelet and Prometheus use it."""

import asyncio
import socket

import aiohttp
from prometheus_client.parser import text_string_to_metric_families


class Port:
    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.address = f"127.0.0.1:{free.getsockname()[1]}"

    async def get(self, path):
        async with aiohttp.request("GET", f"http://{self.address}{path}") as reply:
            return reply.status, await reply.text()

    async def until(self, path, holds, patience=40):
        """There is nothing to watch, so this polls."""
        async with asyncio.timeout(patience):
            while not holds(*(answer := await self.get(path))):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
        return answer[1]


def samples_in(text):
    """By name and label values, like `piton_gangs Running default`."""
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return {" ".join([each.name, *each.labels.values()]): each.value for each in samples}
