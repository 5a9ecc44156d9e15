"""Reads a pod's log. Its text must never reach our own."""

import asyncio
import logging

from piton.api.logs import LogRead
from piton.kube.client import ApiError, Client

logger = logging.getLogger(__name__)


async def read_log(client: Client, read: LogRead, seconds: float) -> bytes | None:
    """None if it failed. It is not retried, as the next look comes soon."""
    try:
        async with asyncio.timeout(seconds):
            return await client.get_bytes(read.path, read.params)
    except (ApiError, TimeoutError) as error:
        logger.debug("Could not read the log of %s: %s", read.pod, error)
        return None
