"""An operator with flags of its own, and its calls by resource."""

import socket
from collections import Counter
from contextlib import asynccontextmanager

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.rig import Meter


class CallMeter(Meter):
    async def calls(self):
        """By resource. Without the Lease's."""
        async with aiohttp.request("GET", f"http://127.0.0.1:{self._port}/metrics") as reply:
            families = text_string_to_metric_families(await reply.text())
        counts = Counter()
        for name, labels, value, *_ in (each for family in families for each in family.samples):
            if name == "piton_api_calls_total" and labels["resource"] != "leases":
                counts[labels["resource"]] += int(value)
        return counts


@asynccontextmanager
async def piton_with(sandbox, *flags):
    await sandbox.publish_reports()
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    operator = await sandbox.start_operator("--listen", f"127.0.0.1:{port}", *flags)
    try:
        yield CallMeter(operator.pid, port)
    except TimeoutError as error:
        error.add_note(f"The operator's log ends:\n{operator.log.read_text()[-4000:]}")
        raise
    finally:
        await operator.stop()
