"""A history of the cluster that has no gap where the API server restarted."""

import asyncio
import math
from contextlib import aclosing, asynccontextmanager

import yaml

from piton_sandbox import ApiError
from piton_sandbox.api import Api, catch_up
from piton_sandbox.workers import cancel
from tests.chaos.tenant import HOME
from tests.support.live import _WATCHED, LiveCluster

GONE = 410


class GapError(Exception):
    pass


class ReplayingApi(Api):
    """A new API server cannot watch from before its start, but etcd still has those revisions."""

    replayed = 0

    async def _watch(self, path, version, params):
        try:
            async with aclosing(super()._watch(path, version, params)) as events:
                async for change, raw in events:
                    version = raw["metadata"]["resourceVersion"]
                    raw["metadata"].pop("managedFields", None)
                    yield change, raw
        except ApiError as error:
            if error.status != GONE:
                raise
            async for event in self._replay(path, int(version)):
                yield event

    async def _replay(self, path, after):
        """Each write is one revision, so the differences between their lists are the events."""
        newest = (await self.get(path, limit=1))["metadata"]["resourceVersion"]
        known = {raw["metadata"]["uid"]: raw for raw in (await self._at(path, after))["items"]}
        for revision in range(after + 1, int(newest) + 1):
            for change, raw in catch_up(known, await self._at(path, revision)):
                self.replayed += 1
                yield change, raw | {"metadata": raw["metadata"] | _version(revision)}
        yield "BOOKMARK", {"metadata": _version(newest)}

    async def _at(self, path, revision):
        try:
            return await self.get(path, resourceVersion=revision, resourceVersionMatch="Exact")
        except ApiError as error:
            if error.status == GONE:
                raise GapError(f"etcd has forgotten revision {revision} of {path}") from None
            raise


def _version(revision):
    return {"resourceVersion": str(revision)}


class RecordedCluster(LiveCluster):
    def __init__(self, sandbox, api):
        super().__init__(sandbox, operators=None)
        self.api = api
        self.api_server_up = asyncio.Lock()
        """Held to write, and to restart it: the run's own writes must not be cut short."""

    async def record(self):
        # A replay lists every revision, which the tenant's large ConfigMaps would make very slow.
        others = f"{_WATCHED['ConfigMap']}?fieldSelector=metadata.namespace!={HOME}"
        paths = _WATCHED | {"ConfigMap": others}
        following = [asyncio.create_task(self._follow(*each)) for each in paths.items()]
        try:
            await asyncio.gather(*following)
        finally:
            await cancel(*following)


@asynccontextmanager
async def recorded(sandbox):
    token = yaml.safe_load(sandbox.kubeconfig.read_text())["users"][0]["user"]["token"]
    async with ReplayingApi(sandbox.server, sandbox.ca_file, token) as api:
        yield RecordedCluster(sandbox, api)


def in_order(history):
    """By revision. A change happened no later than any that follows it was seen."""
    ordered, latest = [], math.inf
    for change in sorted(history, key=lambda c: -int(c.raw["metadata"]["resourceVersion"])):
        latest = min(latest, change.seen_at)
        ordered.append(change._replace(seen_at=latest))
    return ordered[::-1]


def gaps(history):
    """Every write to a Gang raises its generation by one, so a missed one shows."""
    generations = {}
    for change in history:
        if change.kind == "Gang" and not change.deleted:
            meta = change.raw["metadata"]
            last = generations.get(meta["uid"], 0)
            if meta["generation"] > last + 1:
                yield f"Gang {meta['name']} went from generation {last} to {meta['generation']}"
            generations[meta["uid"]] = meta["generation"]
