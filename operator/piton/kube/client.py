"""JSON over the connection that kubernetes-asyncio configures, with retries.

That library's typed API costs three times the CPU of a call, and cannot read a Binding's reply.
"""

import asyncio
import json
import random
import re
import time
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial
from typing import Any, TypeVar, cast
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import tenacity
from kubernetes_asyncio import client
from pydantic_core import to_json

from piton.api import names
from piton.api.base import Json
from piton.api.resources import Resource
from piton.kube.credentials import NoClusterError, Target, load_credentials
from piton.kube.nesting import parsed, versions_in

_T = TypeVar("_T")
_Call = TypeVar("_Call", bound=Callable[..., Any])
# The API server gives a write 34 s, and its own error names the webhook that hung.
_TIMEOUT = aiohttp.ClientTimeout(total=35)
_NO_ANSWER = "the API server did not answer"
_HUNG_WEBHOOK = re.compile(r"failed calling webhook.*(deadline exceeded|Timeout exceeded| timeout)")
_ATTEMPTS = 6
_RELOAD_SECONDS = 1
_RESOURCE_IN_PATH = re.compile(r"/(?:api|apis/[^/]+)/[^/]+(?:/namespaces/[^/]+)?/([^/]+)")
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "strategic-merge": "application/strategic-merge-patch+json",
    "apply": "application/apply-patch+yaml",  # An apply must be YAML, and JSON is valid YAML.
}
_PAGE_SIZE = 250
# Parsed, a page takes ten times its size. No object is larger than 1.5 MiB.
_MOST_PAGE_BYTES = 4 * 2**20
_AS_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
_FIRST_PAUSE_SECONDS = 0.2
_BACKOFF = tenacity.wait_random_exponential(multiplier=_FIRST_PAUSE_SECONDS, max=5)


class ApiError(Exception):
    """The API server refused a call, or with code 0, gave no usable answer."""

    def __init__(self, code: int, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.code in (0, 401, 429) or self.code >= 500

    @property
    def timed_out(self) -> bool:
        text = str(self)
        return self.code == 504 or text == _NO_ANSWER or bool(_HUNG_WEBHOOK.search(text))


def _retry_delay(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return _BACKOFF(state) + (error.retry_after if isinstance(error, ApiError) else 0)


def _retrying(if_error: Callable[[ApiError], bool]) -> Callable[[_Call], _Call]:
    decorator = tenacity.retry(
        retry=tenacity.retry_if_exception(lambda e: isinstance(e, ApiError) and if_error(e)),
        stop=tenacity.stop_after_attempt(_ATTEMPTS),
        wait=_retry_delay,
        reraise=True,
    )
    return cast("Callable[[_Call], _Call]", decorator)


retrying = _retrying(lambda error: error.transient)


def _may_pass_soon(error: ApiError) -> bool:
    return error.transient and not error.timed_out


async def persist(attempt: partial[Coroutine[Any, Any, None]]) -> None:
    """Retry a plan's call, but not after a timeout, so that its cause shows at once."""
    # The first try skips tenacity, which adds a third to a write's cost.
    try:
        await attempt()
    except ApiError as error:
        if not _may_pass_soon(error):
            raise
        await asyncio.sleep(error.retry_after + random.uniform(0, _FIRST_PAUSE_SECONDS))
        await _retrying(_may_pass_soon)(attempt)()


async def or_none(call: Awaitable[_T], codes: tuple[int, ...] = (404,)) -> _T | None:
    """Return the call's result, or None if the API server answers with one of these codes."""
    try:
        return await call
    except ApiError as error:
        if error.code not in codes:
            raise
        return None


class _GuardedBody(aiohttp.BytesPayload):
    """Calls `guard` just before the body is sent, as leadership can end while we connect."""

    def __init__(self, body: Json, guard: Callable[[], None]) -> None:
        super().__init__(to_json(body))
        self._guard = guard

    async def write_with_length(self, writer: Any, content_length: int | None) -> None:
        self._guard()
        await super().write_with_length(writer, content_length)


class Client:
    def __init__(
        self, api: client.ApiClient, own_namespace: str, target: Target | None = None
    ) -> None:
        self.configuration = api.configuration
        self.own_namespace = own_namespace
        self.calls = Counter[tuple[str, ...]]()
        """By method and resource, for the metrics."""
        self.errors = Counter[int]()
        """By status code, for the metrics."""
        self._connector = api.rest_client.pool_manager.connector
        self._session = self.new_session()
        self._credentials = api.configuration
        self._target = target
        self._reloaded_at = -float("inf")

    async def authorization_header(self) -> dict[str, str]:
        """Ask for it on every call, so that a rotated token is picked up."""
        token = (await self._credentials.get_api_key_with_prefix("BearerToken") or "").strip()
        return {"Authorization": token} if token else {}

    async def reload_credentials(self) -> None:
        """Call after a 401: the library rereads a pod's token each minute, a kubeconfig's never."""
        if time.monotonic() - self._reloaded_at > _RELOAD_SECONDS:
            self._reloaded_at = time.monotonic()
            with suppress(NoClusterError):
                self._credentials, _ = await load_credentials(self._target)

    def new_session(self, **options: Any) -> aiohttp.ClientSession:
        """The library's session is slow: it looks for a proxy and a .netrc on every call."""
        return aiohttp.ClientSession(
            connector=self._connector,
            connector_owner=False,
            headers={"User-Agent": names.FIELD_MANAGER},
            proxy=self.configuration.proxy or _proxy_from_environment(str(self.configuration.host)),
            **options,
        )

    async def aclose(self) -> None:
        await self._session.close()

    @retrying
    async def call(self, method: str, path: str, body: Json | None = None, **params: str) -> Json:
        return await self.call_once(method, path, body, **params)

    async def call_once(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        patch: str = "merge",
        guard: Callable[[], None] = lambda: None,
        /,
        **params: str,
    ) -> Json:
        content_type = _PATCH_TYPES[patch] if method == "PATCH" else "application/json"
        data = None if body is None else _GuardedBody(body, guard)
        headers, read = {"Content-Type": content_type}, aiohttp.ClientResponse.read
        return _json(await self._exchange(method, path, headers, read, params=params, data=data))

    async def get_bytes(self, path: str, params: dict[str, str]) -> bytes:
        return await self._exchange("GET", path, {}, aiohttp.ClientResponse.read, params=params)

    async def watch(
        self,
        path: str,
        read: Callable[[aiohttp.ClientResponse], Awaitable[None]],
        seconds: int,
        *,
        only_metadata: bool,
        params: dict[str, str],
    ) -> None:
        query = {"watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        headers = {"Accept": _AS_METADATA.format("")} if only_metadata else {}
        timeout = aiohttp.ClientTimeout(connect=seconds, sock_read=seconds + 5)
        await self._exchange("GET", path, headers, read, params=params | query, timeout=timeout)

    async def _exchange(
        self,
        method: str,
        path: str,
        headers: dict[str, str],
        read: Callable[[aiohttp.ClientResponse], Awaitable[_T]],
        **options: Any,
    ) -> _T:
        if "watch" not in options["params"]:
            found = _RESOURCE_IN_PATH.match(path)
            resource = found[1] if found else ""
            is_log = resource == "pods" and path.endswith("/log") and path.count("/") == 7
            self.calls[method, "pods/log" if is_log else resource] += 1
        try:
            async with self._session.request(
                method,
                f"{self.configuration.host}{path}",
                headers=headers | await self.authorization_header(),
                server_hostname=self.configuration.tls_server_name,
                timeout=options.pop("timeout", _TIMEOUT),
                **options,
            ) as response:
                if response.ok:
                    return await read(response)
                payload = await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            self.errors[0] += 1
            raise ApiError(0, str(error) or _NO_ANSWER) from error
        self.errors[response.status] += 1
        if response.status == 401:
            await self.reload_credentials()
        retry_after = response.headers.get("Retry-After", "")
        raise ApiError(
            response.status, _message(payload), int(retry_after) if retry_after.isdigit() else 0
        )

    async def release(self, *, patient: bool = True) -> tuple[int, ...]:
        """The Kubernetes version, like (1, 21). Only a patient call is retried."""
        version = await (self.call if patient else self.call_once)("GET", "/version")
        return tuple(map(int, re.findall(r"\d+", version["gitVersion"])[:2]))

    async def version_of(self, path: str, params: dict[str, str]) -> str:
        """The resourceVersion from which to watch a collection."""
        headers, read = {"Accept": _AS_METADATA.format("List")}, aiohttp.ClientResponse.read
        payload = await self._exchange("GET", path, headers, read, params=params | {"limit": "1"})
        return str(_json(payload)["metadata"]["resourceVersion"])

    async def pages(
        self,
        resource: Resource,
        namespace: str = "",
        params: dict[str, str] | None = None,
        *,
        only_versions: bool = False,
    ) -> AsyncIterator[Json]:
        """One consistent list, in pieces small enough not to stall the event loop."""
        path, params, limit = resource.path(namespace), dict(params or {}), _PAGE_SIZE
        while True:
            page, size = await self._page(path, params | {"limit": str(limit)}, only_versions)
            if not page:
                limit = max(limit // 8, 1)
                continue
            yield page
            if not (token := page["metadata"].get("continue")):
                return
            params["continue"] = token
            limit = max(min(limit * _MOST_PAGE_BYTES * 3 // 4 // size, _PAGE_SIZE), 1)

    @retrying
    async def _page(
        self, path: str, params: dict[str, str], only_versions: bool
    ) -> tuple[Json | None, int]:
        """A page and its size. Only a count can be asked for, so one too large is broken off."""

        async def read(response: aiohttp.ClientResponse) -> bytes | None:
            payload = bytearray()
            async for chunk in response.content.iter_any():
                payload += chunk
                if len(payload) > _MOST_PAGE_BYTES and params["limit"] != "1":
                    return None
            return bytes(payload)

        headers = {"Accept": _AS_METADATA.format("List")} if only_versions else {}
        if (payload := await self._exchange("GET", path, headers, read, params=params)) is None:
            return None, 0
        return _json(payload, versions_in if only_versions else parsed), len(payload)


def _json(payload: bytes, parse: Callable[[bytes], Json] = parsed) -> Json:
    try:
        return parse(payload)
    except ValueError:
        raise ApiError(0, f"the answer is not JSON: {_message(payload)}") from None


def _proxy_from_environment(server: str) -> str | None:
    url = urlsplit(server)
    return None if proxy_bypass(url.hostname or "") else getproxies().get(url.scheme)


def _message(payload: bytes) -> str:
    try:
        return str(json.loads(payload)["message"])
    except (ValueError, KeyError, TypeError):
        return payload[:200].decode(errors="replace").strip()


@asynccontextmanager
async def connect(target: Target | None = None) -> AsyncIterator[Client]:
    configuration, namespace = await load_credentials(target)
    configuration.connection_pool_maxsize = 0  # The writer bounds its own calls.
    try:
        api = client.ApiClient(configuration)
    except OSError as error:
        raise NoClusterError(f"the kubeconfig's certificates are not usable: {error}") from None
    async with api, aclosing(Client(api, namespace, target)) as ours:
        yield ours
