"""Runs kopf, with every workaround that Piton needs. No other module imports kopf.

We rely on these facts about kopf, and tests/contract/test_kopf.py has tests for each:

1. It makes every call through the aiohttp session that we log in with, and never writes.
   It has one watch for each kind, so we point that of ConfigMaps at the device plugin's namespace.
2. It lists with `limit`, reads the reply with `json()`, and watches from that version.
3. It reads a watch with `content.iter_chunked()`, and resumes from the last BOOKMARK.
4. It lists again after a 410 event. Any other error event would stop it.
5. It does not report what was deleted before such a list, so the reflector must list too.
6. It retries a connection error, a 429 or a 5xx for as long as `error_backoffs` lasts.
   It would spin on a 401 and exit on a 404, so we turn those into connection errors.
7. It runs an async handler on the event loop, and asks `diffbase_storage` for each object's copy.
   It leaves the object in a reference cycle, and needs nothing from it after the handler.
8. It runs the cleanup handler after its main tasks end and before it closes the session. It may
   leave its discovery running, and a watch's generators open.
"""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator, Mapping
from functools import partial
from itertools import chain, repeat
from typing import Any, cast

import aiohttp
import kopf
from pydantic_core import to_json

from piton.api import names
from piton.api.base import Json
from piton.api.resources import (
    ASCEND_JOB,
    CONFIG_MAP,
    GANG,
    NODE,
    POD,
    POD_GROUP,
    SERVICE,
    Resource,
    watched_at,
)
from piton.controllers.reflector import Reflector, WatchEvent
from piton.kube.client import Client
from piton.kube.nesting import parsed
from piton.kube.sources import Source
from piton.kube.watch import Watch, events_in
from piton.kube.watch_health import WATCH_SECONDS, WatchHealth

Handler = Callable[[Reflector, WatchEvent], None]
FastPath = Callable[[Json], bool]
"""Sees a raw event before kopf does, and returns True if kopf need not see it."""

# kopf spends six times as much on an event as its handler does, and these kinds come in bursts.
_BURSTY = (POD, GANG, POD_GROUP, SERVICE)
_DEVICE_REPORTS = Source(CONFIG_MAP, names.DEVICE_INFO_NAMESPACE)
_BOOKMARK_SECONDS = 1
_PAUSE_AFTER_ERROR_SECONDS = 1
_GONE = b'{"type":"ERROR","object":{"code":410}}\n'
_BOOKMARK = b'{"type":"BOOKMARK","object":{"metadata":{"resourceVersion":"%b"}}}\n'
# Python raises these as plain RuntimeErrors, so only the text tells them from a bug.
_CLOSED_TWICE = re.compile(
    r"generator didn't stop after athrow\(\)"
    r"|(aclose|athrow)\(\): asynchronous generator is already running"
)


async def run_kopf(
    client: Client,
    reflector: Reflector,
    handlers: Mapping[Resource, Handler],
    main: Coroutine[Any, Any, None],
) -> None:
    """Watch the reflector's kinds and run `main`, until `main` ends or a signal stops kopf."""
    asyncio.get_running_loop().set_exception_handler(log_loop_error)
    registry, stop = kopf.OperatorRegistry(), asyncio.Event()
    main_task = asyncio.create_task(_beside_other_watches(client, reflector, handlers, main))
    main_task.add_done_callback(lambda _: stop.set())
    not_kopfs = asyncio.all_tasks()
    fast_paths: dict[Resource, FastPath] = {}
    for resource in (each.resource for each in reflector.watch_health.watched if _is_kopfs(each)):
        handle = _register(registry, resource, partial(handlers[resource], reflector))
        if resource in _BURSTY:
            fast_paths[resource] = handle
        elif resource in (NODE, CONFIG_MAP):
            fast_paths[resource] = partial(reflector.record_repeat, resource)
        elif resource == ASCEND_JOB:
            fast_paths[resource] = partial(_if_update, handle)

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        session = session_for_kopf(client, reflector.watch_health, fast_paths)
        return kopf.AiohttpSession(server=str(client.configuration.host), aiohttp_session=session)

    async def stop_main() -> None:
        main_task.cancel()
        await asyncio.wait([main_task])

    @kopf.on.cleanup(registry=registry)
    async def clean_up(**_: Any) -> None:
        await stop_main()
        # If kopf is stopped during discovery, those tasks would go on with a closed session.
        for task in asyncio.all_tasks() - not_kopfs - {asyncio.current_task()}:
            task.cancel()

    try:
        await kopf.operator(
            registry=registry,
            settings=_settings(),
            clusterwide=True,
            standalone=True,
            # Unused without peering. The default needs a user name, which a container may not have.
            identity=cast(Any, names.FIELD_MANAGER),
            stop_flag=stop,
        )
    finally:
        # kopf skips its cleanup handlers if it is stopped while it starts.
        await stop_main()
    if main_task.done() and not main_task.cancelled():
        main_task.result()


def _source_at(path: str) -> Source | None:
    """What kopf's call to that path lists or watches."""
    if not (resource := watched_at(path)):
        return None
    return _DEVICE_REPORTS if resource == CONFIG_MAP else Source(resource)


def _is_kopfs(source: Source) -> bool:
    return source == _source_at(source.resource.path())


async def _beside_other_watches(
    client: Client,
    reflector: Reflector,
    handlers: Mapping[Resource, Handler],
    main: Coroutine[Any, Any, None],
) -> None:
    """Run `main` and the watches that are not kopf's, until one of them ends."""

    def handle(source: Source, event: Json) -> None:
        change = WatchEvent(source.resource, event["type"], event["object"], source.only_metadata)
        handlers[source.resource](reflector, change)

    health = reflector.watch_health
    others = (source for source in health.watched if not _is_kopfs(source))
    watches = (Watch(client, source, health, partial(handle, source)).run() for source in others)
    tasks = [asyncio.create_task(each) for each in (main, *watches)]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        for task in tasks:
            if not task.cancelled():
                task.result()


def _if_update(handle: FastPath, event: Json) -> bool:
    """Most updates of a job are our own status writes coming back."""
    return event["type"] == "MODIFIED" and handle(event)


def _register(
    registry: kopf.OperatorRegistry, resource: Resource, handler: Callable[[WatchEvent], None]
) -> FastPath:
    """Have kopf call the handler, and return a way to call it without kopf."""

    def handle(event: Json) -> bool:
        handler(WatchEvent(resource, event["type"], event["object"]))
        return True

    @kopf.on.event(resource.group, resource.version, resource.plural, registry=registry)
    async def on_event(event: kopf.RawEvent, **_: Any) -> None:
        # Async keeps the cache on one thread. No return value: kopf would write it to status.
        kopfs = cast(Json, event["object"])
        handle({"type": event["type"], "object": dict(kopfs)})
        # Else each large job would stay in memory until the next of our rare garbage collections.
        kopfs.clear()

    return handle


class _NoDiffs(kopf.MultiDiffBaseStorage):
    """kopf copies every object to compute a diff, even for handlers that never ask for one."""

    def build(self, *, body: kopf.Body, extra_fields: Any = None) -> kopf.BodyEssence:
        return {}


class _EndlessBackoffs:
    """When its backoffs run out, kopf exits after a 500, and loses deletes after a 429."""

    def __iter__(self) -> Iterator[float]:
        return chain((0.5, 1, 2), repeat(4))


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.persistence.diffbase_storage = _NoDiffs(storages=[])
    settings.watching.chunk_size = 1  # kopf lists only to learn a resourceVersion.
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = WATCH_SECONDS + 5
    settings.networking.request_timeout = 30
    settings.networking.error_backoffs = _EndlessBackoffs()
    settings.queueing.idle_timeout = 0.1  # kopf's idle worker for each object costs memory.
    return settings


def session_for_kopf(
    client: Client, health: WatchHealth, fast_paths: Mapping[Resource, FastPath]
) -> aiohttp.ClientSession:
    """kopf does not say whether its watches are alive, so we read that from its HTTP traffic."""

    async def add_token(_: object, __: object, call: aiohttp.TraceRequestStartParams) -> None:
        # kopf would keep the token that it started with.
        call.headers.update(await client.authorization_header())

    async def redirect(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        request.server_hostname = client.configuration.tls_server_name
        if (url := request.url).path.endswith(everywhere := CONFIG_MAP.path()):
            path = url.path.removesuffix(everywhere) + _DEVICE_REPORTS.path
            request.url = url.with_path(path).with_query(url.query)
        return await send(request)

    async def on_failure(_: object, __: object, call: aiohttp.TraceRequestExceptionParams) -> None:
        if source := _source_at(call.url.path):
            health.broken(source)

    async def on_response(response: aiohttp.ClientResponse) -> None:
        source = _source_at(response.url.path)
        if response.status == 401:
            await client.reload_credentials()
        # An API server that is starting answers 404 for the kinds of CRDs.
        if response.status == 401 or (response.status == 404 and source):
            response.release()
            raise aiohttp.ClientConnectionError(f"{response.status} {response.reason}")
        if source and response.ok and "watch" in response.url.query:
            health.opened(source, response.content)
            stream = _WatchStream(response.content, fast_paths.get(source.resource))
            response.content = cast(aiohttp.StreamReader, stream)
        elif source:
            # After a list or a refused watch, kopf may have missed events.
            health.broken(source)
            if response.ok:
                response.json = partial(_empty_list, response)  # type: ignore[method-assign]

    trace = aiohttp.TraceConfig()
    trace.on_request_start.append(add_token)
    trace.on_request_exception.append(on_failure)
    return client.new_session(
        trace_configs=[trace], raise_for_status=on_response, middlewares=[redirect]
    )


async def _empty_list(response: aiohttp.ClientResponse) -> Json:
    """Give kopf only the version to watch from. The reflector lists once that watch is open."""
    version = parsed(await response.read())["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version}, "items": []}


class _WatchStream:
    """A watch's body for kopf: whole events of bounded depth, less those of the fast path."""

    def __init__(self, content: aiohttp.StreamReader, fast_path: FastPath | None) -> None:
        self._content, self._fast_path = content, fast_path

    def __getattr__(self, name: str) -> object:
        return getattr(self._content, name)

    async def iter_chunked(self, _: int) -> AsyncIterator[bytes]:
        # All that kopf needs from the fast path's events is where to resume, and a sign of life.
        version, told_at = "", time.monotonic()
        async for event in events_in(self._content):
            if event["type"] == "ERROR":
                if event["object"].get("code") != 410:
                    await asyncio.sleep(_PAUSE_AFTER_ERROR_SECONDS)
                yield _GONE
                return
            version = event["object"]["metadata"]["resourceVersion"]
            if event["type"] != "BOOKMARK" and not (self._fast_path and self._fast_path(event)):
                yield to_json(event) + b"\n"
            elif time.monotonic() - told_at > _BOOKMARK_SECONDS:
                told_at = time.monotonic()
                yield _BOOKMARK % version.encode()
        if version:
            yield _BOOKMARK % version.encode()


def log_loop_error(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """If kopf stops during an event, it leaves that watch's nested generators open. asyncio then
    closes them all at once, which raises harmless errors. Log every error but those."""
    if not _CLOSED_TWICE.fullmatch(str(context.get("exception"))):
        loop.default_exception_handler(context)
