"""The real kopf against a stub API server: what `handlers/kopf_adapter.py` relies on.

The numbered headings are those of the adapter's list. Run this before widening kopf's pin.
"""

import asyncio
import gc
import json
import threading
from collections import defaultdict
from contextlib import asynccontextmanager
from functools import partial

import aiohttp
import kopf
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from piton.api import names, resources
from piton.api.base import key_of
from piton.api.resources import ASCEND_JOB, CONFIG_MAP, GANG, NODE, POD, SERVICE, WATCHED
from piton.api.settings import Settings
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers import reflector
from piton.handlers import kopf_adapter
from piton.handlers.process import HANDLERS
from piton.kube import watch
from piton.kube.client import connect
from piton.kube.credentials import Target
from piton.kube.sources import Source, sources_of

# kopf leaves signal handlers on its event loop, and after a crash a timer that kills the process.
pytestmark = pytest.mark.asyncio(loop_scope="function")

PATIENCE_SECONDS = 10
KOPFS_LIST, OUR_LIST, WATCH = "kopf's list", "our list", "watch"
# kopf would watch CRDs too, if it were allowed to scan.
SERVED = (*WATCHED, resources.DEFINITION)
SOURCES = sources_of(WATCHED)
REPORTS, TENANTS = (
    Source(CONFIG_MAP, names.DEVICE_INFO_NAMESPACE),
    Source(CONFIG_MAP, only_metadata=True),
)


class Stub:
    """An API server with discovery, lists and watches. Its watches send only what a test gives."""

    def __init__(self):
        self.objects = defaultdict(dict)
        self.version = 100
        self.token = "first"
        self.refusals = defaultdict(list)
        """By sort of call, the statuses with which the next ones are answered."""
        self.requests, self.calls, self.watches = [], [], {}
        self.changed, self.may_discover = asyncio.Event(), asyncio.Event()
        self.may_discover.set()

    def store(self, kind, name, namespace="default", **fields):
        self.version += 1
        meta = {"name": name, "uid": f"uid-{name}", "resourceVersion": str(self.version)}
        meta |= {"namespace": namespace} if kind.namespaced else {}
        raw = {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": meta, "spec": {}}
        self.objects[kind][name] = raw | fields
        return raw | fields

    def send(self, kind, event_type, raw):
        self.watches[kind].put_nowait(line_of(event_type, raw))

    def end_watch(self, kind):
        self.watches.pop(kind).put_nowait(None)

    def count(self, sort):
        return sum(each == sort for each, _ in self.calls)

    async def answer(self, request):
        self.requests.append(request)
        self.changed.set()
        if request.headers.get("Authorization") != f"Bearer {self.token}":
            response = web.json_response({}, status=401)
        elif source := source_of(request):
            response = await self._list_or_watch(request, source)
        else:
            await self.may_discover.wait()
            response = web.json_response(discovery(request.path))
        # When kopf stops, it waits for every task begun since its start, even this server's.
        response.force_close()
        return response

    async def _list_or_watch(self, request, source):
        query, kind = request.query, source.resource
        sort = WATCH if "watch" in query else KOPFS_LIST if query["limit"] == "1" else OUR_LIST
        if self.refusals[sort]:
            return web.json_response({}, status=self.refusals[sort].pop())
        self.calls.append((sort, query.get("resourceVersion")))
        if sort != WATCH:
            items = [each for each in self.objects[kind].values() if source.covers(key_of(each))]
            meta = {"resourceVersion": str(self.version)}
            if sort == KOPFS_LIST and len(items) > 1 and "continue" not in query:
                items, meta = items[:1], meta | {"continue": "more"}
            return web.json_response({"metadata": meta, "items": items})
        chunks = self.watches[source if kind == CONFIG_MAP else kind] = asyncio.Queue()
        response = web.StreamResponse(headers={"Connection": "close"})
        await response.prepare(request)
        while chunk := await chunks.get():
            await response.write(chunk)
        return response


def source_of(request):
    asked = request.path, request.query.get("fieldSelector")
    return next((s for s in SOURCES if (s.path, s.params.get("fieldSelector")) == asked), None)


def line_of(event_type, raw):
    return json.dumps({"type": event_type, "object": raw}).encode() + b"\n"


def discovery(path):
    if path == "/api":
        return {"versions": ["v1"]}
    if path == "/apis":
        versions = {each.group: {"version": each.version} for each in SERVED if each.group}
        groups = [{"name": g, "versions": [v], "preferredVersion": v} for g, v in versions.items()]
        return {"groups": groups}
    common = {"singularName": "", "verbs": ["list", "watch", "patch"]}
    return {
        "resources": [
            {"name": each.plural, "kind": each.kind, "namespaced": each.namespaced, **common}
            for each in SERVED
            if each.root == path
        ]
    }


class Operator:
    """kopf, the adapter, the real handlers and a reflector, with no controllers."""

    def __init__(self, kubeconfig):
        self.stub, self.cache = Stub(), ClusterCache(Settings.from_published("{}"))
        self.handled = []
        """The handler's name and the object's, for each call of a handler."""
        self.threads = set()
        self.seen_by_kopf = []
        self.logins = 0
        self._kubeconfig = kubeconfig

    def write_kubeconfig(self):
        config = {
            "current-context": "c",
            "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
            "clusters": [{"name": "c", "cluster": {"server": self._server}}],
            "users": [{"name": "c", "user": {"token": self.stub.token}}],
        }
        self._kubeconfig.write_text(json.dumps(config))

    @asynccontextmanager
    async def watching(self, *kinds, until=None):
        """Enters once the cache is current. Leaves by ending `main`, and raises what kopf does."""
        async with RawTestServer(self.stub.answer) as server:
            self._server = str(server.make_url(""))
            self.write_kubeconfig()
            async with connect(Target(str(self._kubeconfig))) as client:
                self.reflector = reflector.Reflector(client, self.cache, (1, 30), kinds)
                self.reflector.listeners = [lambda _: self.stub.changed.set()]
                handlers = {kind: partial(self._handle, HANDLERS[kind]) for kind in kinds}
                self.main = asyncio.create_task(self.reflector.keep_current())
                self.kopf = asyncio.create_task(
                    kopf_adapter.run_kopf(client, self.reflector, handlers, self._run_main())
                )
                try:
                    await (self.until(until) if until else self.until_current())
                    yield self.stub
                finally:
                    self.main.cancel()
                    await self.kopf

    async def _run_main(self):
        await self.main

    def _handle(self, handler, to, event):
        self.handled.append((handler.__name__, event.object["metadata"]["name"]))
        self.threads.add(threading.current_thread())
        handler(to, event)

    async def until(self, holds):
        async with asyncio.timeout(PATIENCE_SECONDS):
            while not holds():
                self.stub.changed.clear()
                await self.stub.changed.wait()

    async def until_current(self):
        await asyncio.wait_for(self.reflector.is_current.wait(), PATIENCE_SECONDS)

    async def reopen_watch(self, kind):
        """End the watch as its timeout would, and return the version that the next starts from."""
        self.stub.end_watch(kind)
        await self.until(lambda: kind in self.stub.watches)
        return next(version for sort, version in reversed(self.stub.calls) if sort == WATCH)

    async def add(self, kind, name):
        self.stub.send(kind, "ADDED", self.stub.store(kind, name))
        await self.until(lambda: any(name == each for _, each in self.handled))

    def nodes(self):
        return {node.name for node in self.cache.nodes}


@pytest.fixture
def operator(tmp_path, monkeypatch):
    operator = Operator(tmp_path / "kubeconfig")
    backoffs, build = kopf_adapter._EndlessBackoffs.__iter__, kopf_adapter._NoDiffs.build

    def noting_build(self, *, body, **options):
        operator.seen_by_kopf.append(body.meta.name)
        return build(self, body=body, **options)

    def counting_session(*args, session_for_kopf=kopf_adapter.session_for_kopf):
        operator.logins += 1
        return session_for_kopf(*args)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(kopf_adapter._NoDiffs, "build", noting_build)
    monkeypatch.setattr(kopf_adapter, "session_for_kopf", counting_session)
    # As many retries as in production, without the waits.
    monkeypatch.setattr(
        kopf_adapter._EndlessBackoffs, "__iter__", lambda self: (0 for _ in backoffs(self))
    )
    monkeypatch.setattr(kopf_adapter, "_PAUSE_AFTER_ERROR_SECONDS", 0)
    monkeypatch.setattr(watch, "_PAUSE_AFTER_ERROR_SECONDS", 0)
    monkeypatch.setattr(reflector, "_WATCH_LAG_SECONDS", 0)
    monkeypatch.setattr(reflector, "_CHECK_SECONDS", 0.01)
    return operator


# 1. The session


async def test_kopf_calls_only_through_our_session_and_never_writes(operator):
    async with operator.watching(NODE) as stub:
        await operator.add(NODE, "a")
        await operator.reopen_watch(NODE)
    assert {(each.method, each.headers["User-Agent"]) for each in stub.requests} == {
        ("GET", names.FIELD_MANAGER)
    }
    discovered = {"/api", "/apis", *(each.root for each in SERVED)}
    assert {each.path for each in stub.requests} - discovered == {NODE.path()}


async def test_no_call_for_config_maps_covers_tenants_whole(operator):
    async with operator.watching(CONFIG_MAP) as stub:
        wide = [each for each in stub.requests if each.path == CONFIG_MAP.path()]
    assert len(wide) == 3
    assert all("as=PartialObjectMetadata" in each.headers["Accept"] for each in wide)


# 2. Lists


async def test_kopf_takes_only_the_version_from_its_list(operator):
    for name in "abc":
        operator.stub.store(NODE, name)
    async with operator.watching(NODE) as stub:
        assert stub.calls == [(KOPFS_LIST, None), (WATCH, "103"), (OUR_LIST, None)]
        assert (operator.nodes(), operator.seen_by_kopf) == ({"a", "b", "c"}, [])


# 3. Watches, bookmarks and the fast path


@pytest.mark.parametrize("kind", [NODE, POD], ids=["through kopf", "fast path"])
async def test_a_watch_resumes_from_the_servers_bookmark_with_no_list(operator, kind):
    async with operator.watching(kind) as stub:
        stub.send(kind, "BOOKMARK", {"metadata": {"resourceVersion": "777"}})
        assert await operator.reopen_watch(kind) == "777"
        assert (stub.count(KOPFS_LIST), operator.handled) == (1, [])
        assert operator.reflector.is_current.is_set()


@pytest.mark.parametrize(
    ("kind", "handler"),
    [(POD, "pod_changed"), (GANG, "gang_changed"), (SERVICE, "service_changed")],
    ids=["pods", "gangs", "services"],
)
async def test_the_fast_path_calls_the_named_handler_and_kopf_resumes_after(
    operator, kind, handler
):
    async with operator.watching(kind):
        await operator.add(kind, "a")
        assert await operator.reopen_watch(kind) == "101"
    assert (operator.handled, operator.seen_by_kopf) == ([(handler, "a")], [])


async def test_a_health_report_goes_through_kopf_unless_it_repeats_the_last(operator):
    name = f"{names.DEVICE_INFO_PREFIX}a"
    report = partial(operator.stub.store, CONFIG_MAP, name, names.DEVICE_INFO_NAMESPACE)
    async with operator.watching(CONFIG_MAP) as stub:
        stub.send(REPORTS, "ADDED", report())
        await operator.until(lambda: operator.handled)
        stub.send(REPORTS, "MODIFIED", report())
        assert await operator.reopen_watch(REPORTS) == "102"
    assert [each.meta.resource_version for each in operator.cache.reports] == [102]
    assert (operator.handled, operator.seen_by_kopf) == ([("config_map_changed", name)], [name])


@pytest.mark.parametrize("kind", [NODE, ASCEND_JOB], ids=["heartbeat", "job's status"])
async def test_an_object_comes_through_kopf_but_not_its_frequent_updates(operator, kind):
    async with operator.watching(kind) as stub:
        await operator.add(kind, "a")
        stub.send(kind, "MODIFIED", stub.store(kind, "a"))
        assert await operator.reopen_watch(kind) == "102"
    (stored,) = (*operator.cache.nodes, *operator.cache.jobs)
    assert (stored.meta.resource_version, operator.seen_by_kopf) == (102, ["a"])


async def test_a_watch_beside_kopfs_calls_the_named_handler_and_resumes_with_no_list(operator):
    async with operator.watching(CONFIG_MAP) as stub:
        lists = stub.count(OUR_LIST)
        stub.send(TENANTS, "ADDED", stub.store(CONFIG_MAP, "a"))
        assert await operator.reopen_watch(TENANTS) == "101"
        assert stub.count(OUR_LIST) == lists
    assert operator.handled == [("config_map_changed", "a")]


async def test_an_event_that_is_cut_short_is_dropped_and_asked_for_again(operator):
    async with operator.watching(NODE) as stub:
        stub.watches[NODE].put_nowait(line_of("ADDED", stub.store(NODE, "a"))[:30])
        assert await operator.reopen_watch(NODE) == "100"


@pytest.mark.parametrize("depth", [195, 5000])
async def test_a_deeply_nested_object_does_not_end_the_watch(operator, depth):
    async with operator.watching(NODE) as stub:
        line = line_of("ADDED", stub.store(NODE, "a", extra="nested"))
        stub.watches[NODE].put_nowait(line.replace(b'"nested"', b"[" * depth + b"]" * depth))
        await operator.until(lambda: operator.nodes() == {"a"})


# 4 and 5. Error events, and the deletes that they hide


@pytest.mark.parametrize("code", [410, 500])
async def test_kopf_lists_again_after_an_error_event(operator, code):
    async with operator.watching(NODE) as stub:
        stub.send(NODE, "ERROR", {"code": code})
        await operator.until(lambda: stub.count(WATCH) == 2)
        assert stub.count(KOPFS_LIST) == 2


async def test_our_list_finds_the_delete_that_kopf_loses(operator):
    async with operator.watching(NODE) as stub:
        await operator.add(NODE, "a")
        del stub.objects[NODE]["a"]
        stub.send(NODE, "ERROR", {"code": 410})
        await operator.until(lambda: not operator.nodes())
        await operator.until_current()
    assert operator.handled == [("node_changed", "a")]


async def test_our_list_finds_what_a_watch_beside_kopfs_loses(operator):
    operator.stub.store(CONFIG_MAP, "old")
    async with operator.watching(CONFIG_MAP) as stub:
        del stub.objects[CONFIG_MAP]["old"]
        stub.store(CONFIG_MAP, "new")
        stub.send(TENANTS, "ERROR", {"code": 410})
        await operator.until(lambda: [key.name for key in operator.cache.unread] == ["new"])


async def test_a_resync_lists_objects_whole_only_if_the_watch_has_missed_one(operator):
    async def whole_lists_in_a_resync():
        stub.requests.clear()
        assert await operator.reflector.relist()
        return sum("Metadata" not in each.headers["Accept"] for each in stub.requests)

    operator.stub.store(NODE, "a")
    async with operator.watching(NODE) as stub:
        assert await whole_lists_in_a_resync() == 0
        stub.store(NODE, "b")
        assert (await whole_lists_in_a_resync(), operator.nodes()) == (1, {"a", "b"})


# 6. Refused calls


async def test_a_401_takes_up_the_rotated_token(operator):
    async with operator.watching(NODE) as stub:
        stub.token = "second"
        operator.write_kubeconfig()
        await operator.reopen_watch(NODE)
        await operator.add(NODE, "a")


@pytest.mark.parametrize("status", [401, 404, 429, 500])
async def test_a_refused_watch_is_retried_for_as_long_as_it_takes_and_then_we_list(
    operator, status
):
    async with operator.watching(NODE) as stub:
        stub.refusals[WATCH] = [status] * 20
        await operator.reopen_watch(NODE)
        await operator.until(lambda: stub.count(OUR_LIST) == 2)
        # On a 401 of its own, kopf would log in again and again with no backoff.
        assert (stub.count(KOPFS_LIST), operator.logins) == (1, 1)


async def test_a_404_for_a_list_is_retried(operator):
    operator.stub.refusals[KOPFS_LIST] = [404]
    async with operator.watching(GANG) as stub:
        assert not stub.refusals[KOPFS_LIST]


# 7. Handlers


async def test_kopf_calls_the_named_handler_on_the_event_loop_and_copies_nothing(operator):
    async with operator.watching(NODE) as stub:
        await operator.add(NODE, "a")
        stub.send(NODE, "DELETED", stub.objects[NODE].pop("a"))
        await operator.until(lambda: not operator.nodes())
    assert operator.handled == [("node_changed", "a")] * 2
    assert operator.threads == {threading.current_thread()}
    assert operator.seen_by_kopf == ["a", "a"]


async def test_kopfs_reference_cycles_keep_no_object(operator):
    gc.collect()
    gc.disable()
    try:
        async with operator.watching(ASCEND_JOB):
            await operator.add(ASCEND_JOB, "a")
        assert {len(each) for each in gc.get_objects() if type(each) is kopf.Body} == {0}
    finally:
        gc.enable()
    assert [job.meta.name for job in operator.cache.jobs] == ["a"]


async def test_kopf_watches_every_kind_that_has_a_handler(operator):
    async with operator.watching(*HANDLERS) as stub:
        assert set(stub.watches) == set(WATCHED) - {CONFIG_MAP} | set(sources_of([CONFIG_MAP]))


# 8. Stopping


async def test_main_is_cancelled_when_kopf_stops_by_itself(operator):
    cancelled = []

    async def crash_kopf():
        async with operator.watching(NODE) as stub:
            stub.refusals[WATCH] = [400]
            stub.end_watch(NODE)
            await asyncio.wait([operator.kopf], timeout=PATIENCE_SECONDS)
            cancelled.append(operator.main.cancelled())

    with pytest.raises(Exception) as raised:  # noqa: PT011 - kopf does not export this type.
        await crash_kopf()
    assert (raised.value.status, cancelled) == (400, [True])


async def test_an_error_in_main_stops_kopf_and_is_raised(operator):
    async def crash_main():
        async with operator.watching(NODE):
            operator.reflector.watch_health.silent = lambda: 1 / 0
            await asyncio.wait([operator.kopf], timeout=PATIENCE_SECONDS)

    with pytest.raises(ZeroDivisionError):
        await crash_main()


async def test_discovery_is_stopped_before_its_session_is_closed(operator, monkeypatch):
    def discovering():
        tasks = (each for each in asyncio.all_tasks() if not each.cancelling())
        return [each for each in tasks if "scanning" in each.get_coro().cr_code.co_filename]

    async def close(session, really=aiohttp.ClientSession.close):
        left.extend(discovering())
        await really(session)

    left = []
    monkeypatch.setattr(aiohttp.ClientSession, "close", close)
    operator.stub.may_discover.clear()
    async with operator.watching(NODE, until=lambda: len(operator.stub.requests) == 2):
        assert discovering()
    assert not left


async def test_the_filter_for_abandoned_watches_outlasts_kopf(operator):
    """The errors come when the event loop closes. tests/cli/test_logs.py provokes them."""
    async with operator.watching(NODE):
        pass
    assert asyncio.get_running_loop().get_exception_handler() is kopf_adapter.log_loop_error
