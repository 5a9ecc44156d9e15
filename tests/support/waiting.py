"""Waiting for one object on the sandbox's API server to meet a condition."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from piton_sandbox import Sandbox
from piton_sandbox.api import Json


async def until(sb: Sandbox, path: str, holds: Callable[[Json], object]) -> Json:
    collection, name = path.rsplit("/", 1)
    events = sb.api.follow(collection, fieldSelector=f"metadata.name={name}")
    async with asyncio.timeout(20), aclosing(events):
        async for _, item in events:
            if holds(item):
                return item
    raise AssertionError
