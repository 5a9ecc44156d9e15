"""A small Kubernetes client: plain paths in, plain dicts out."""

import asyncio
import json
import ssl
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing
from pathlib import Path
from typing import Any, Self

import aiohttp

Json = dict[str, Any]
Event = tuple[str, Json]

MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"
RECONNECT_SECONDS = 0.2


class ApiError(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(f"{status} {reason}: {message}")
        self.status = status
        self.reason = reason
        self.message = message

    @property
    def means_gone(self) -> bool:
        """For a write guarded by a UID: the object went, or another took its name."""
        return self.status == 404 or (self.status in (409, 422) and "uid" in str(self).lower())

    @classmethod
    def from_reply(cls, status: int, body: bytes) -> Self:
        try:
            reply = json.loads(body)
            return cls(status, reply.get("reason", ""), reply.get("message", ""))
        except ValueError:
            return cls(status, "", body.decode(errors="replace").strip())


class Api:
    """One identity's connection. Calls beyond `connections` queue; 0 means no limit."""

    def __init__(self, server: str, ca_file: Path, token: str, *, connections: int = 0) -> None:
        self._server = server
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                ssl=ssl.create_default_context(cafile=ca_file), limit=connections
            ),
            # On loopback, compression only costs CPU.
            headers={"Authorization": f"Bearer {token}", "Accept-Encoding": "identity"},
            timeout=aiohttp.ClientTimeout(total=None),
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def get(self, path: str, **params: object) -> Json:
        return await self._call("GET", path, params=params)

    async def create(self, path: str, body: Json) -> Json:
        return await self._call("POST", path, body)

    async def patch(self, path: str, body: Json, *, strategic: bool = False) -> Json:
        content_type = STRATEGIC_PATCH if strategic else MERGE_PATCH
        return await self._call("PATCH", path, body, content_type=content_type)

    async def replace(self, path: str, body: Json) -> Json:
        return await self._call("PUT", path, body)

    async def put(self, collection: str, body: Json) -> None:
        """Replace what may not exist yet."""
        try:
            await self.replace(f"{collection}/{body['metadata']['name']}", body)
        except ApiError as error:
            if error.status != 404:
                raise
            await self.create(collection, body)

    async def delete(self, path: str, body: Json | None = None) -> Json:
        return await self._call("DELETE", path, body)

    async def discard(self, path: str, body: Json | None = None) -> None:
        """Delete what may be gone already."""
        try:
            await self.delete(path, body)
        except ApiError as error:
            if error.status != 404:
                raise

    async def follow(
        self, path: str, *, listed: asyncio.Event | None = None, **params: object
    ) -> AsyncGenerator[Event, None]:
        """List, then watch for ever. `listed` is set once the list has been taken in.

        A broken watch resumes where it stopped. If the server has forgotten that point, the
        difference from a new list is given instead, deletions included.
        """
        known: dict[str, Json] = {}
        version = None
        was_served = False
        while True:
            try:
                if version is None:
                    listing = await self.get(path, **params)
                    version = listing["metadata"]["resourceVersion"]
                    for event in catch_up(known, listing):
                        yield event
                was_served = True
                if listed:
                    listed.set()
                async with aclosing(self._watch(path, version, params)) as events:
                    async for change, item in events:
                        version = item["metadata"]["resourceVersion"]
                        if change != "BOOKMARK":
                            _remember(known, change, item)
                            yield change, item
            except ApiError as error:
                if error.status == 410:
                    version = None
                # An API server that is starting may not know all its kinds or rights yet.
                elif error.status != 429 and error.status < 500 and not was_served:
                    raise
                await asyncio.sleep(RECONNECT_SECONDS)
            except aiohttp.ClientError:
                await asyncio.sleep(RECONNECT_SECONDS)

    async def _watch(
        self, path: str, version: str, params: Mapping[str, object]
    ) -> AsyncGenerator[Event, None]:
        query = {**params, "watch": True, "allowWatchBookmarks": True, "resourceVersion": version}
        async with self._session.get(self._server + path, params=_query(query)) as response:
            if response.status >= 400:
                raise ApiError.from_reply(response.status, await response.read())
            # aiohttp's own line reader refuses lines as long as a large ConfigMap.
            partial = b""
            async for chunk in response.content.iter_any():
                *lines, partial = (partial + chunk).split(b"\n")
                for line in lines:
                    event = json.loads(line)
                    item = event["object"]
                    if event["type"] == "ERROR":
                        raise ApiError(item["code"], item.get("reason", ""), item["message"])
                    yield event["type"], item

    async def _call(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        params: Mapping[str, object] | None = None,
        content_type: str = "application/json",
    ) -> Json:
        async with self._session.request(
            method,
            self._server + path,
            params=_query(params or {}),
            data=None if body is None else json.dumps(body).encode(),
            headers={"Content-Type": content_type},
        ) as response:
            reply = await response.read()
        if response.status >= 400:
            raise ApiError.from_reply(response.status, reply)
        if response.content_type != "application/json":
            return {"text": reply.decode(errors="replace")}  # /readyz, /metrics and logs
        parsed: Json = json.loads(reply)
        return parsed


def catch_up(known: dict[str, Json], listing: Json) -> Iterator[Event]:
    """The events that turn `known` into `listing`; `known` follows along."""
    listed = {item["metadata"]["uid"]: item for item in listing["items"]}
    # Deletions first: a new object may have taken an old one's name.
    for uid in [uid for uid in known if uid not in listed]:
        yield "DELETED", known.pop(uid)
    for uid, item in listed.items():
        # Lists of built-in kinds leave these off their items; watches do not.
        item.setdefault("apiVersion", listing["apiVersion"])
        item.setdefault("kind", listing["kind"].removesuffix("List"))
        before = known.get(uid)
        known[uid] = item
        if before is None:
            yield "ADDED", item
        elif before["metadata"]["resourceVersion"] != item["metadata"]["resourceVersion"]:
            yield "MODIFIED", item


def _remember(known: dict[str, Json], change: str, item: Json) -> None:
    if change == "DELETED":
        known.pop(item["metadata"]["uid"], None)
    else:
        known[item["metadata"]["uid"]] = item


def _query(params: Mapping[str, object]) -> dict[str, str]:
    return {
        key: str(value).lower() if isinstance(value, bool) else str(value)
        for key, value in params.items()
    }
