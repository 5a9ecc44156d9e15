"""The floor: a bare client that makes only the pod writes which no scheduler can avoid."""

import asyncio
import json
import ssl
from contextlib import asynccontextmanager

import aiohttp

PODS = "/api/v1/namespaces/default/pods"
CALLS_AT_ONCE = 32


class Floor:
    def __init__(self, session):
        self._session = session
        self._uids = {}

    async def create(self, pods):
        replies = await self._all(("POST", PODS, pod) for pod in pods)
        self._uids = {each["metadata"]["name"]: each["metadata"]["uid"] for each in replies}

    async def bind(self, bindings):
        """By pod name: its node and its chip annotations."""
        await self._all(
            (
                "POST",
                f"{PODS}/{name}/binding",
                {
                    "metadata": {"name": name, "uid": self._uids[name], "annotations": annotations},
                    "target": {"kind": "Node", "name": node},
                },
            )
            for name, (node, annotations) in bindings.items()
        )

    async def delete(self, grace_seconds):
        options = {"gracePeriodSeconds": grace_seconds}
        await self._all(("DELETE", f"{PODS}/{name}", options) for name in self._uids)

    async def _all(self, calls):
        replies = []

        async def work():
            for method, path, body in calls:
                async with self._session.request(method, path, json=body) as response:
                    response.raise_for_status()
                    replies.append(json.loads(await response.read()))

        await asyncio.gather(*(work() for _ in range(CALLS_AT_ONCE)))
        return replies


@asynccontextmanager
async def bare_client(sandbox):
    """With the operator's own identity, so that API fairness treats both alike."""
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=sandbox.ca_file))
    headers = {"Authorization": f"Bearer {sandbox.operator_token}"}
    async with aiohttp.ClientSession(
        sandbox.server, connector=connector, headers=headers
    ) as session:
        yield Floor(session)
