"""Runs the ledger: stores job records and daily totals, and deletes the expired ones."""

import asyncio
import logging
import time

from piton.accounting import retention
from piton.accounting.ledger import TOTALS_PERIOD_SECONDS, Ledger, day_manifest, record_manifest
from piton.api.accounting import DAY_SECONDS, JobRecordStatus
from piton.api.base import Key
from piton.api.resources import DAILY_USAGE, JOB_RECORD
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.work_queue import Rest
from piton.kube import books
from piton.kube.client import ApiError, Client
from piton.kube.writer import OutdatedError, Writer

logger = logging.getLogger(__name__)

_TICK_SECONDS, _TOTALS_TICK_SECONDS = 0.1, 1
_REST = Rest(per_second_of_work=20, longest_seconds=1)
_RETRY_SECONDS, _RETRY_AFTER_REFUSAL_SECONDS = 1, 60
# A change shortly before a gap may not have been stored.
_UNSAVED_SECONDS = 2
# While jobs' own writes queue, records are stored this seldom.
_LONGEST_JAM_SECONDS = 5
_DAYS_OF_RECENT_USE = 8


class Accountant:
    def __init__(
        self, client: Client, cache: ClusterCache, writer: Writer, is_current: asyncio.Event
    ) -> None:
        self._client, self._cache, self._writer = client, cache, writer
        self._is_current = is_current
        self.ledger: Ledger | None = None

    def notice(self, changes: Changes) -> None:
        if self.ledger:
            self.ledger.notice(changes.gangs)

    async def run(self, unled_since: float) -> None:
        ledger = self.ledger = await self._open_ledger()
        ledger.recall_recent_use(time.time())
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._store_totals(ledger))
            tasks.create_task(self._keep_expiring(ledger))
            await self._store_records(ledger, unled_since, tasks)

    async def _open_ledger(self) -> Ledger:
        while True:
            try:
                latest = (await books.stored_days(self._client))[-_DAYS_OF_RECENT_USE:]
                read = {day: await books.read_day(self._client, day) for day in latest}
                days = {day: usage for day, usage in read.items() if usage}
                until = max((each.until for each in days.values()), default=0)
                found = {
                    key: record async for key, record in books.records_since(self._client, until)
                }
            except ApiError as error:
                logger.warning("No history is kept, as its records cannot be read: %s", error)
                await asyncio.sleep(_pause_after(error))
            else:
                records = ((key.namespace, record) for key, record in found.items())
                return Ledger(self._cache, records, days)

    async def _store_records(self, ledger: Ledger, since: float, tasks: asyncio.TaskGroup) -> None:
        unseen_since: float | None = since - _UNSAVED_SECONDS
        written_at = time.time()
        while True:
            if not self._is_current.is_set():
                unseen_since = unseen_since or time.time() - _UNSAVED_SECONDS
                await self._is_current.wait()
            now = time.time()
            try:
                ledger.observe(now, unseen_since)
                unseen_since = None
            except Exception:
                # A bug that one gang trips must not stop the others.
                logger.exception("Could not bring a job's record up to date")
            is_jammed = self._writer.limiter.is_jammed
            if not is_jammed or now > written_at + _LONGEST_JAM_SECONDS:
                written_at = now
                for key, record in ledger.records_to_store(now, is_jammed=is_jammed):
                    tasks.create_task(self._store_record(ledger, key, record))
            await asyncio.sleep(max(_TICK_SECONDS, _REST.after(time.time() - now)))

    async def _store_record(self, ledger: Ledger, key: Key, record: JobRecordStatus) -> None:
        try:
            await self._writer.keep_books(JOB_RECORD, key, record_manifest(key, record))
        except (ApiError, OutdatedError) as error:
            home = self._cache.namespaces.named(key.namespace)
            if (
                (pause := _pause_after(error)) > _RETRY_SECONDS
                and home
                and not home.meta.terminating
            ):
                logger.warning("Could not store JobRecord %s: %s", key, error)
            ledger.failed(record, time.time() + pause)
        else:
            ledger.stored(record, time.time())

    async def _store_totals(self, ledger: Ledger) -> None:
        while await self._is_current.wait():
            await asyncio.sleep(_TOTALS_TICK_SECONDS)
            try:
                while due := ledger.day_to_store(time.time()):
                    await self._writer.keep_books(DAILY_USAGE, Key("", due[0]), day_manifest(*due))
                    ledger.day_stored(due[0])
            except (ApiError, OutdatedError) as error:
                logger.warning("Could not store the day's totals: %s", error)
                await asyncio.sleep(_pause_after(error))

    async def _keep_expiring(self, ledger: Ledger) -> None:
        while True:
            try:
                await self._expire(ledger.kept_from(now := time.time()), now)
            except (ApiError, OutdatedError) as error:
                logger.warning("Could not delete the expired history: %s", error)
            await asyncio.sleep(TOTALS_PERIOD_SECONDS)

    async def _expire(self, kept_from: float, now: float) -> None:
        client, settings, write = self._client, self._cache.settings, self._writer.keep_books
        oldest = min(now - settings.history_days * DAY_SECONDS, kept_from)
        for key in await books.ended_before(client, oldest):
            await write(JOB_RECORD, key, None)
        ended = await books.ended_before(client, kept_from)
        for key in retention.surplus_records(ended, settings.history_records):
            await write(JOB_RECORD, key, None)
        # The latest day stays, as it says how far the totals go.
        for day in retention.expired_days((await books.stored_days(client))[:-1], settings, now):
            await write(DAILY_USAGE, Key("", day), None)


def _pause_after(error: Exception) -> float:
    is_refusal = isinstance(error, ApiError) and (not error.transient or error.timed_out)
    return _RETRY_AFTER_REFUSAL_SECONDS if is_refusal else _RETRY_SECONDS
