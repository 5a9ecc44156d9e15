"""Reads job records and daily totals for a command, as far as the user's rights go."""

import time
from collections.abc import AsyncIterator

from piton.accounting.chip_time import day_of, midnight_before
from piton.api import names
from piton.api.accounting import DAY_SECONDS
from piton.api.base import Json, key_of
from piton.api.resources import DAILY_USAGE, JOB_RECORD, Resource
from piton.api.settings import Settings
from piton.cli.connection import Connection
from piton.cli.job_argument import JobArgument
from piton.diagnostics.books import VisibleBooks
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.history import Choice, History, history_of
from piton.diagnostics.past_timeline import past_timeline
from piton.diagnostics.timeline import Timeline, timeline_of, with_evidence
from piton.diagnostics.usage import Question, Usage, usage_from_records, usage_of
from piton.diagnostics.visible_cluster import JOB_KINDS, VisibleCluster
from piton.kube.client import ApiError, or_none


class _ForbiddenError(NoAnswerError):
    pass


async def read_history(cluster: Connection, choice: Choice) -> History:
    visible, books = await _read_jobs(cluster, everywhere=not choice.namespace), VisibleBooks()
    async for page in _records(cluster, choice.namespace, choice.since):
        books.add_records(page)
    visible.now = time.time()
    return history_of(visible, books, choice)


async def read_usage(cluster: Connection, question: Question) -> Usage:
    visible, books = await _read_jobs(cluster, kinds=()), VisibleBooks()
    since, first_day = midnight_before(question.since), day_of(question.since)
    try:
        # Only a record that was open after the totals' end has anything to add to them.
        totalled_until = await _recent_end_of_totals(cluster, visible.now)
        async for page in _records(cluster, question.namespace, max(since, totalled_until)):
            books.add_records(page)
        async for page in _pages(cluster, DAILY_USAGE):
            books.add_days(raw for raw in page if key_of(raw).name >= first_day)
        answer = usage_of
    except _ForbiddenError:
        question, answer = question._replace(namespace=cluster.namespace), usage_from_records
        books = VisibleBooks()
        async for page in _records(cluster, question.namespace, since):
            books.add_records(page)
    visible.now = time.time()
    return answer(visible, books, question)


async def read_timeline(cluster: Connection, job: JobArgument) -> Timeline:
    defaults, everywhere = Settings.from_published("{}"), job.flags.all_namespaces
    visible = await cluster.read(JOB_KINDS, defaults, all_namespaces=everywhere)
    try:
        subject = job.find(visible)
    except NoAnswerError as not_found:
        is_ambiguous = everywhere and any(each.key.name == job.name for each in visible.subjects())
        if is_ambiguous or not all(visible.sees_in(cluster.namespace, k) for k in JOB_KINDS):
            raise
        return await _recorded_timeline(cluster, visible, job, not_found)
    stored = await cluster.config_map(subject.evidence_key)
    evidence = None if stored is None else stored.get("data") or {}
    return with_evidence(timeline_of(visible, subject), subject, evidence)


async def _recorded_timeline(
    cluster: Connection, visible: VisibleCluster, job: JobArgument, not_found: NoAnswerError
) -> Timeline:
    books, everywhere = VisibleBooks(), job.flags.all_namespaces and visible.sees(*JOB_KINDS)
    try:
        async for page in _records(cluster, "" if everywhere else cluster.namespace):
            books.add_records(r for r in page if (r.get("status") or {}).get("job") == job.name)
    except NoAnswerError as error:
        raise NoAnswerError(f"{not_found} Its record cannot be read: {error}") from None
    if timeline := past_timeline(visible, books, ascend_job=job.ascend_job):
        return timeline
    raise NoAnswerError(" ".join((str(not_found), *books.notes())))


async def _read_jobs(
    cluster: Connection, kinds: tuple[Resource, ...] = JOB_KINDS, *, everywhere: bool = False
) -> VisibleCluster:
    visible = await cluster.read(kinds, None, all_namespaces=everywhere)
    # The settings only say whether the history is off, and no figure rests on them.
    visible.settings_caveat = ""
    return visible


async def _recent_end_of_totals(cluster: Connection, now: float) -> float:
    """0 unless it is today or yesterday. That costs only time, as more records are then read."""
    books = VisibleBooks()
    for day in (day_of(now), day_of(now - DAY_SECONDS)):
        raw = await or_none(cluster.client.call("GET", DAILY_USAGE.path(name=day)), (403, 404))
        books.add_days([raw] if raw else [])
    return books.totalled_until


async def _records(
    cluster: Connection, namespace: str, since: float = 0
) -> AsyncIterator[list[Json]]:
    """The open ones come first, so that a job that ends meanwhile is not missed."""
    selectors = (f"!{names.ENDED_AT}", f"{names.ENDED_AT}>{max(int(since) - 1, 0)}")
    for selector in selectors if since else ("",):
        async for page in _pages(cluster, JOB_RECORD, namespace, selector):
            yield page


async def _pages(
    cluster: Connection, kind: Resource, namespace: str = "", selector: str = ""
) -> AsyncIterator[list[Json]]:
    try:
        async for page in cluster.client.pages(kind, namespace, {"labelSelector": selector}):
            yield page["items"] or []
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        if error.code == 404 or not await cluster.is_served(kind):
            missing = f"the {kind.kind} CRD is not installed. Run: piton doctor"
            raise NoAnswerError(missing) from None
        place = f"namespace {namespace}" if namespace else "all namespaces. Choose one with -n"
        raise _ForbiddenError(f"you may not list {kind.plural} in {place}") from None
