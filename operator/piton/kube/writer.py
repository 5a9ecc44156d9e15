"""Carries out plans, and feeds each reply into the cache so that decisions see their own writes."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Protocol

from piton.api import names
from piton.api.base import Json, Key
from piton.api.resources import EVENT, GANG, POD, SERVICE, Resource
from piton.cluster.actions import (
    Action,
    Bind,
    Create,
    Delete,
    KeepEvidence,
    Patch,
    Plan,
    Read,
    Refusal,
    Replace,
    Stage,
    WriteTable,
)
from piton.kube.client import ApiError, Client, or_none, persist
from piton.kube.evidence import keep_evidence
from piton.kube.files import write_table
from piton.kube.write_limiter import CALLS_AT_ONCE, Flow, NotSentError, Priority, WriteLimiter

logger = logging.getLogger(__name__)

_ADDRESS_RELEASE_SECONDS = 1


class Cache(Protocol):
    """The part of `controllers.reflector.Reflector` that this package uses."""

    def observe(self, resource: Resource, raw: Json) -> None: ...
    def forget(self, resource: Resource, key: Key, uid: str) -> None: ...
    async def read(self, resource: Resource, key: Key) -> None: ...
    def known_uid(self, resource: Resource, key: Key) -> str | None: ...
    def can_bind(self, bind: Bind) -> bool: ...
    def is_lost(self, node: str) -> bool: ...
    def observe_lease(self, node: str, raw: Json) -> None: ...
    def observe_event(self, event: Json) -> None: ...
    def has_succeeded(self, pod_uid: str) -> bool: ...
    def observe_bind(self, bind: Bind) -> None: ...
    def observe_table(self, action: WriteTable) -> None: ...
    def abandon(self, pod_uid: str) -> None: ...


class OutdatedError(Exception):
    """The facts behind the plan have changed, or we may no longer write. Decide again."""


class RefusedError(Exception):
    def __init__(self, verb: str, kind: str, name: str, cause: ApiError) -> None:
        self.refusal = Refusal(verb, kind, name, cause.code, str(cause)[:1000])
        self.timed_out = cause.timed_out
        super().__init__(str(self.refusal))


class Writer:
    def __init__(
        self,
        client: Client,
        cache: Cache,
        confirm: Callable[[Plan], Awaitable[None]],
        may_write: Callable[[], bool],
        table_directory: str,
    ) -> None:
        self._client, self._cache = client, cache
        self._table_directory = table_directory
        self._confirm, self._may_write = confirm, may_write
        self.limiter = WriteLimiter()
        self._inline_status: dict[Resource, bool] = {}
        self._late_evidence: set[asyncio.Task[None]] = set()

    def carry_out(self, plan: Plan) -> Awaitable[None]:
        """If the plan is urgent, other writes pause from this call until its first delete."""
        return self._run_stages(
            plan, self.limiter.pause_others() if plan.is_urgent else lambda: None
        )

    async def keep_books(self, resource: Resource, key: Key, body: Json | None) -> None:
        """Store an object that only we write and nobody waits for, or with no body, delete it."""
        flow = Flow(Priority.ORDINARY, key.namespace, "apply" if body else "delete", resource.kind)
        async with self.limiter.lane(flow, blocks_a_job=False):
            if body:
                await self._write("PATCH", resource.path(*key), body, "apply", force="true")
            else:
                await or_none(self._write("DELETE", resource.path(*key), {}))

    async def _run_stages(self, plan: Plan, resume: Callable[[], None]) -> None:
        try:
            await self._confirm(plan)
            for stage in plan.stages:
                await self._run_stage(plan, stage, resume)
        finally:
            resume()

    async def _run_stage(self, plan: Plan, stage: Stage, resume: Callable[[], None]) -> None:
        waiting = iter(enumerate(stage))
        errors: dict[int, Exception] = {}
        refused: set[Flow] = set()
        # One pod goes ahead, so a job whose pods hang leaves room for its namespace's other jobs.
        first_pod, tried_first_pod = next(filter(_creates_pod, stage), None), asyncio.Event()

        async def work() -> None:
            for number, action in waiting:
                if _creates_pod(action) and action is not first_pod:
                    await tried_first_pod.wait()
                flow = _flow(action, plan)
                try:
                    if flow not in refused:
                        await self._send_with_retries(action, plan, flow)
                    if isinstance(action, Delete):
                        resume()
                except (OutdatedError, RefusedError) as error:
                    errors[number] = error
                    if isinstance(error, RefusedError) and _would_recur(error, action):
                        refused.add(flow)
                finally:
                    if action is first_pod:
                        tried_first_pod.set()

        await asyncio.gather(*(work() for _ in range(min(len(stage), CALLS_AT_ONCE))))
        if errors:
            # The same situation must give the same message, whichever reply came first.
            try:
                raise errors[min(errors)]
            finally:
                # Their tracebacks lead back here, and that cycle would keep the whole plan.
                errors.clear()

    async def _send_with_retries(self, action: Action, plan: Plan, flow: Flow) -> None:
        verb, kind = flow.verb, flow.kind
        if isinstance(action, KeepEvidence):
            task = asyncio.create_task(self._keep_evidence(action, flow))
            self._late_evidence.add(task)
            task.add_done_callback(self._late_evidence.discard)
            # The plan then goes on, and so does the write of whatever has been read.
            await asyncio.wait([task], timeout=action.seconds)
            return
        try:
            await persist(partial(self._attempt, action, plan, flow))
            logger.debug("%s %s %s", verb, kind, action.key)
        except ApiError as error:
            refusal = RefusedError(verb, kind, action.key.name, error)
            if action.resource == EVENT:
                # An Event only repeats a condition, so it is never worth holding up a job.
                logger.log(logging.DEBUG if error.code == 409 else logging.WARNING, "%s", refusal)
            elif await self._refresh_after_error(action, error):
                raise OutdatedError from error
            else:
                raise refusal from error

    async def _keep_evidence(self, action: KeepEvidence, flow: Flow) -> None:
        async def write(method: str, path: str, body: Json) -> None:
            async with self.limiter.lane(flow):
                await self._write(method, path, body)

        try:
            await keep_evidence(self._client, action, write)
        except (ApiError, OutdatedError) as error:
            # A webhook's refusal may quote the logs that it was sent.
            why = f"status {error.code}" if isinstance(error, ApiError) else "no longer the leader"
            logger.warning("Could not keep the evidence in ConfigMap %s: %s", action.key, why)

    async def _attempt(self, action: Action, plan: Plan, flow: Flow) -> None:
        """A node's health may have changed since the decision, so check it before each try."""
        async with self.limiter.lane(flow, blocks_a_job=action not in plan.reports):
            if action.resource == GANG and not all(map(self._cache.is_lost, plan.lost_nodes)):
                raise OutdatedError
            if isinstance(action, Bind) and not self._cache.can_bind(action):
                raise OutdatedError
            await self._send(action)

    def _guard(self) -> None:
        """Called just before each change, as leadership can end at any moment."""
        if not self._may_write():
            raise OutdatedError

    async def _write(
        self, method: str, path: str, body: Json, patch: str = "merge", **params: str
    ) -> Json:
        self._guard()
        # The default manager is the user agent. Behind a proxy, our writes would look foreign.
        params |= {} if method == "DELETE" else {"fieldManager": names.FIELD_MANAGER}
        return await self._client.call_once(method, path, body, patch, self._guard, **params)

    async def _send(self, action: Action) -> None:
        path = action.resource.path(*action.key)
        match action:
            case Create():
                self._cache.observe(action.resource, await self._create(action))
            case Replace() | Patch():
                self._cache.observe(action.resource, await self._update(action, path))
            case Bind():
                await self._write("POST", f"{path}/binding", _binding(action))
                self._cache.observe_bind(action)
            case Delete():
                await self._delete(action, path)
            case WriteTable():
                await self._write_table(action)
            case Read():
                await self._cache.read(action.resource, action.key)

    async def _create(self, action: Create) -> Json:
        resource, path = action.resource, action.resource.path(action.key.namespace)
        if resource == SERVICE and "clusterIP" in action.body["spec"]:
            # The API server frees a deleted Service's address only after announcing the delete.
            if created := await or_none(self._write("POST", path, action.body), (422,)):
                return created
            await asyncio.sleep(_ADDRESS_RELEASE_SECONDS)
        # Otherwise a misspelt field in a pod template is silently dropped.
        strict = {"fieldValidation": "Strict"} if resource == POD else {}
        return await self._write("POST", path, action.body, **strict)

    async def _write_table(self, action: WriteTable) -> None:
        try:
            # In a thread, as shared storage can hang.
            await asyncio.to_thread(write_table, self._table_directory, action, self._guard)
        except OSError as error:
            cause = ApiError(0, str(error))
            raise RefusedError("write", action.resource.kind, action.key.name, cause) from error
        self._cache.observe_table(action)

    async def _update(self, action: Replace | Patch, path: str) -> Json:
        method = "PATCH" if isinstance(action, Patch) else "PUT"
        if action.status and not await self._status_is_inline(action.resource):
            path += "/status"
        patch = "strategic-merge" if isinstance(action, Patch) and action.strategic else "merge"
        return await self._write(method, path, action.body, patch)

    async def _status_is_inline(self, resource: Resource) -> bool:
        """No release of Volcano gives PodGroup a status subresource, but a later one may."""
        if resource not in self._inline_status:
            found = await self._client.call_once("GET", resource.root)
            served = {each["name"] for each in found["resources"]}
            self._inline_status[resource] = f"{resource.plural}/status" not in served
        return self._inline_status[resource]

    async def _delete(self, action: Delete, path: str) -> None:
        options: Json = {"preconditions": {"uid": action.uid}, "propagationPolicy": "Background"}
        if action.version is not None:
            options["preconditions"]["resourceVersion"] = str(action.version)
        if action.grace_seconds is not None:
            options["gracePeriodSeconds"] = action.grace_seconds
        if action.unconfirmed:
            self._guard()
            self._cache.abandon(action.uid)
        # With no version precondition, a conflict means that another object now has the name.
        already_gone = (404, 409) if action.version is None else (404,)
        reply = await or_none(self._write("DELETE", path, options), already_gone) or {}
        meta = reply.get("metadata", {})
        if meta.get("finalizers") or meta.get("deletionGracePeriodSeconds"):
            self._cache.observe(action.resource, reply)
        else:
            self._cache.forget(action.resource, action.key, action.uid)

    async def _refresh_after_error(self, action: Action, error: ApiError) -> bool:
        """Read the object after a conflict or a lost reply. True if our cache was only stale."""
        stale = error.code == 409 or (error.code == 404 and not isinstance(action, Create))
        # A webhook may refuse with any code, and only the message shows that it was one.
        stale = stale and not str(error).startswith("admission webhook")
        if isinstance(error, NotSentError) or not (stale or error.transient):
            return False
        known = self._cache.known_uid(action.resource, action.key)
        try:
            reply = await self._client.call_once("GET", action.resource.path(*action.key))
        except ApiError as second:
            if second.code == 404 and known:
                self._cache.forget(action.resource, action.key, known)
            return stale and second.code == 404
        self._cache.observe(action.resource, reply)
        return stale


def _flow(action: Action, plan: Plan) -> Flow:
    priority = Priority.RECOVERY if plan.is_recovery else Priority.ORDINARY
    verb, kind = type(action).__name__.lower(), action.resource.kind
    return Flow(Priority.URGENT if plan.is_urgent else priority, action.key.namespace, verb, kind)


def _would_recur(error: RefusedError, action: Action) -> bool:
    """A quota or a hung webhook that stops one pod would stop the next thousand too."""
    return isinstance(action, Create) or error.timed_out


def _creates_pod(action: Action) -> bool:
    return isinstance(action, Create) and action.resource == POD


def _binding(bind: Bind) -> Json:
    meta = {"name": bind.key.name, "uid": bind.uid, "annotations": bind.annotations}
    return {
        "apiVersion": "v1",
        "kind": "Binding",
        # Names are reused across attempts. The UID keeps a late bind off the wrong pod.
        "metadata": meta | ({"resourceVersion": str(bind.version)} if bind.version else {}),
        "target": {"kind": "Node", "name": bind.node},
    }
