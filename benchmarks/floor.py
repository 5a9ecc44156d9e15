"""The floor: a bare client that makes only the writes which no scheduler can avoid."""

import asyncio
import json
import multiprocessing
import ssl
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import NamedTuple

import aiohttp

from piton_sandbox.api import Api

PODS = "/api/v1/namespaces/default/pods"
CALLS_AT_ONCE = 32
_BOUND_WITH = ("huawei.com/", "ascend.", "predicate-time", "distributed-job")


def unbound(pod, attempt=0):
    """One of Piton's pods as it was created, with no owner."""
    meta = pod["metadata"]
    annotations = {k: v for k, v in meta["annotations"].items() if not k.startswith(_BOUND_WITH)}
    annotations["piton.sh/attempt"] = str(attempt)
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    kept = {"name": meta["name"], "labels": meta["labels"], "annotations": annotations}
    return {"metadata": kept, "spec": spec}


def binding(pod, uid):
    """The call that binds its copy as Piton bound it."""
    meta = pod["metadata"]
    marks = {k: v for k, v in meta["annotations"].items() if k.startswith(_BOUND_WITH)}
    body = {
        "metadata": {"name": meta["name"], "uid": uid, "annotations": marks},
        "target": {"kind": "Node", "name": pod["spec"]["nodeName"]},
    }
    return "POST", f"{PODS}/{meta['name']}/binding", body


class Floor:
    def __init__(self, session):
        self._session = session

    async def start(self, pods, attempt=0):
        """Create copies of pods that Piton made, then bind them to the same nodes."""
        made = await self.call_all(("POST", PODS, unbound(pod, attempt)) for pod in pods)
        uids = {each["metadata"]["name"]: each["metadata"]["uid"] for each in made}
        await self.call_all(binding(pod, uids[pod["metadata"]["name"]]) for pod in pods)

    async def delete(self, pods, grace_seconds):
        options = {"gracePeriodSeconds": grace_seconds}
        await self.call_all(("DELETE", f"{PODS}/{p['metadata']['name']}", options) for p in pods)

    async def call_all(self, calls):
        replies = []

        async def work():
            for call in calls:
                replies.append(await self.call(*call))

        await asyncio.gather(*(work() for _ in range(CALLS_AT_ONCE)))
        return replies

    async def call(self, method, path, body):
        kind = "merge-patch+json" if method == "PATCH" else "json"
        headers = {"Content-Type": f"application/{kind}"}
        async with self._session.request(method, path, json=body, headers=headers) as response:
            response.raise_for_status()
            return json.loads(await response.read())


@asynccontextmanager
async def bare_client(access):
    """With the operator's own identity, so that API fairness treats both alike."""
    connector = aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=access.ca_file))
    headers = {"Authorization": f"Bearer {access.operator_token}"}
    async with aiohttp.ClientSession(
        access.server, connector=connector, headers=headers
    ) as session:
        yield Floor(session)


class Access(NamedTuple):
    server: str
    ca_file: Path
    operator_token: str

    async def follow(self, path, listed):
        async with Api(*self) as api, aclosing(api.follow(path, listed=listed)) as events:
            async for event in events:
                yield event


@asynccontextmanager
async def apart(sandbox, steps, *arguments):
    """Run a bare client in a process of its own, as Piton has one.

    `steps` is an async generator. It is run to its first yield, and then one further for each call
    of what this gives.
    """
    context = multiprocessing.get_context("spawn")
    (ours, theirs), access = context.Pipe(), Access(*map(vars(sandbox).get, Access._fields))
    process = context.Process(target=_serve, args=(theirs, access, steps, arguments), daemon=True)
    process.start()
    theirs.close()

    async def step():
        ours.send("go")
        await asyncio.to_thread(ours.recv)

    try:
        await step()
        yield step
    finally:
        process.kill()
        process.join()


def _serve(pipe, access, steps, arguments):
    async def serve():
        async with bare_client(access) as floor:
            await asyncio.to_thread(pipe.recv)
            async for _ in steps(floor, access, *arguments):
                pipe.send("done")
                await asyncio.to_thread(pipe.recv)

    asyncio.run(serve())


async def start_and_restart(floor, _, pods):
    yield
    yield await floor.start(pods)
    yield await floor.delete(pods, grace_seconds=1)
    yield await floor.start(pods, attempt=1)
