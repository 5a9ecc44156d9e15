"""`piton wait`: follows AscendJobs through one watch of their namespace, until all have ended."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress

import aiohttp
import click

from piton.api.base import Json
from piton.api.resources import ASCEND_JOB
from piton.api.text import plain
from piton.cli.connection import Connection
from piton.cli.job_argument import OTHER_WORKLOADS
from piton.cli.terminal import Screen
from piton.cluster.objects.records import Job
from piton.cluster.wording import first_few
from piton.kube.client import ApiError
from piton.kube.watch import events_in
from piton.kube.watch_health import WATCH_SECONDS
from piton.status.conditions import FAILED, PODS_RUNNING, SCHEDULED, SUCCEEDED
from piton.workloads.ascendjob.corrections import was_edited_since_refusal

# As with timeout(1). Click takes 2 for a wrong flag.
_TIMED_OUT = 124
_PAUSE_SECONDS = 1
# An API server that has just started may refuse everyone for a moment.
_MOST_REFUSALS = 5


class Waiter:
    def __init__(self, connection: Connection, names: Sequence[str], selector: str | None) -> None:
        self._client, self._namespace, self._names = connection.client, connection.namespace, names
        self._params = {"labelSelector": selector} if selector else {}
        if len(names) == 1:
            self._params["fieldSelector"] = f"metadata.name={names[0]}"
        self._pending: dict[str, str] = {}
        """Names by UID, as a job that is made again under its name is another job."""
        self._shown: dict[str, object] = {}
        self._failed: list[str] = []
        self._version = ""
        self._errors = 0
        """In a row, since the last watch that worked."""

    async def run(self, timeout: float | None) -> int:  # noqa: ASYNC109
        """Return the exit status."""
        jobs = await self._list()
        if absent := sorted(set(self._names) - {job.meta.name for job in jobs}):
            where = f"in namespace {self._namespace}"
            raise click.ClickException(f"no AscendJob {absent[0]} {where}. {OTHER_WORKLOADS}")
        if not jobs:
            raise click.ClickException(f"no AscendJob in namespace {self._namespace} matches -l")
        self._pending = {job.meta.uid: job.meta.name for job in jobs}
        self._catch_up(jobs)
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._follow()
        if self._failed and len(jobs) > 1:
            _warn(f"{len(self._failed)} of {len(jobs)} did not succeed: {first_few(self._failed)}.")
        if self._pending:
            _warn(f"Timed out waiting for {first_few(self._pending.values())}.")
            return _TIMED_OUT
        return int(bool(self._failed))

    async def _list(self) -> list[Job]:
        pages = [
            each async for each in self._client.pages(ASCEND_JOB, self._namespace, self._params)
        ]
        self._version = pages[-1]["metadata"]["resourceVersion"]
        jobs = (Job.parse(raw) for page in pages for raw in page["items"] or ())
        return [job for job in jobs if not self._names or job.meta.name in self._names]

    def _catch_up(self, jobs: Sequence[Job]) -> None:
        for job in jobs:
            self._see(job)
        for uid in self._pending.keys() - {job.meta.uid for job in jobs}:
            self._lose(uid)

    async def _follow(self) -> None:
        """A broken watch resumes where it was, as a job with a TTL is gone soon after its end."""
        path, refusals = ASCEND_JOB.path(self._namespace), 0
        while self._pending:
            try:
                if not self._version:
                    self._catch_up(await self._list())
                    continue
                params = self._params | {"resourceVersion": self._version}
                await self._client.watch(
                    path, self._read, WATCH_SECONDS, only_metadata=False, params=params
                )
            except ApiError as error:
                self._errors += 1
                if error.code == 410:
                    self._version = ""
                elif error.code == 401 or not error.transient:
                    refusals = refusals + 1 if self._errors > 1 else 1
                    if refusals == _MOST_REFUSALS:
                        raise
                if self._errors == _MOST_REFUSALS:
                    _warn(f"Cannot watch the cluster, and still trying: {error}")
                await asyncio.sleep(max(error.retry_after, _PAUSE_SECONDS))

    async def _read(self, response: aiohttp.ClientResponse) -> None:
        self._errors = 0
        async for event in events_in(response.content):
            raw: Json = event["object"]
            if event["type"] == "ERROR":
                raise ApiError(raw.get("code", 0), raw.get("message", ""))
            self._version, uid = raw["metadata"]["resourceVersion"], raw["metadata"].get("uid")
            if uid in self._pending:
                self._see(Job.parse(raw))
            if uid in self._pending and event["type"] == "DELETED":
                self._lose(uid)
            if not self._pending:
                return

    def _see(self, job: Job) -> None:
        if (uid := job.meta.uid) not in self._pending:
            return
        if was_edited_since_refusal(job):
            # The operator has yet to see the correction.
            return
        state, detail, text = _progress(job)
        # The counts in a waiting job's message change all the time, so only a new reason is news.
        if self._shown.get(uid) != (state, detail):
            self._shown[uid] = state, detail
            _say(job.meta.name, state, text)
        if state == FAILED:
            self._failed.append(job.meta.name)
        if state in (SUCCEEDED, FAILED):
            del self._pending[uid]

    def _lose(self, uid: str) -> None:
        self._failed.append(name := self._pending.pop(uid))
        how = "deleted, or lost its label," if "labelSelector" in self._params else "deleted"
        _say(name, "Gone", f"The job was {how} before it was seen to end.")


def _progress(job: Job) -> tuple[str, str, str]:
    """The job's state, what tells one step within that state from the next, and a sentence."""
    conditions = job.status.conditions
    if not conditions:
        return "Submitted", "", "Waiting for the operator."
    state = conditions[-1]
    causes = (each for each in conditions if each.type in (SCHEDULED, PODS_RUNNING))
    cause = next((each for each in causes if each.status == "False"), None)
    if state.type == "Created" and not cause:
        # It has its nodes, and its pods are starting.
        cause = next((each for each in conditions if each.type == SCHEDULED), None)
    if job.finished or not cause:
        return state.type, state.message, state.message
    said = "" if state.type == "Created" or state.message == cause.message else f"{state.message} "
    return state.type, said + cause.reason, said + cause.message


def _say(job: str, state: str, text: str) -> None:
    Screen().say(f"{time.strftime('%H:%M:%S')} {job} {state}: ", text, hang=9)


def _warn(text: str) -> None:
    click.echo(plain(text), err=True)
