"""Keeps the records of live jobs, and of those that the daily totals do not have yet.

The operator and the simulation both run it. It says what to store, and is told when that is done.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from piton.accounting import job_records
from piton.accounting.chip_time import brought_up_to
from piton.accounting.meters import Meters
from piton.accounting.totals import past_use, with_entries
from piton.api import names
from piton.api.accounting import DailyUsageStatus, JobRecordStatus
from piton.api.base import Json, Key
from piton.api.reasons import Reason
from piton.api.resources import DAILY_USAGE, JOB_RECORD
from piton.cluster.actions import manifest
from piton.cluster.cache.cluster_cache import ClusterCache

TOTALS_PERIOD_SECONDS = 3600
# A large gang's pods come and go for seconds, and one write will do for many of them.
_PODS_PER_SECOND_OF_REST, _LONGEST_REST_SECONDS = 100, 2
_SETTING_OUT = ("", Reason.WAITING_FOR_PODS, Reason.BINDING)
# How long a record that cannot be stored holds up the totals.
_PATIENCE_SECONDS = 30
_SHORT_WAIT_SECONDS = 120


@dataclass
class _Page:
    gang: Key
    record: JobRecordStatus
    stored: JobRecordStatus | None = None
    write_at: float = 0

    @property
    def is_unsaved(self) -> bool:
        if not self.stored:
            # Most jobs have their chips a moment later.
            record = self.record
            return bool(record.nodes or record.outcome or record.reason not in _SETTING_OUT)
        return _essence(self.stored) != _essence(self.record)


class Ledger:
    def __init__(
        self,
        cache: ClusterCache,
        records: Iterable[tuple[str, JobRecordStatus]],
        days: Mapping[str, DailyUsageStatus],
    ) -> None:
        """`days` has the latest totals, and `records` those not ended by the last `until`."""
        self._cache, self._days = cache, dict(days)
        self.totalled_until = max((each.until for each in days.values()), default=0)
        self._pages: dict[Key, dict[str, _Page]] = {}
        """By the Gang's key and UID."""
        for namespace, record in records:
            page = _Page(Key(namespace, record.gang), record, record)
            self._pages.setdefault(page.gang, {})[record.gang_uid] = page
        self._changed = set[Key]()
        self._unsaved: dict[str, _Page] = {}
        self._unsaved_days: dict[str, DailyUsageStatus] = {}
        self._closing_since: float | None = None
        self.meters = Meters(cache)

    def notice(self, gangs: Iterable[Key]) -> None:
        self._changed.update(gangs)

    def observe(self, now: float, unseen_since: float | None = None) -> None:
        """After a gap, which a new ledger has too, every gang is looked at."""
        if unseen_since is not None:
            self._changed.update(self._pages, (gang.meta.key for gang in self._cache.gangs))
        while self._changed:
            self._observe(self._changed.pop(), unseen_since, now)

    def _observe(self, key: Key, unseen_since: float | None, now: float) -> None:
        gang, new = self._cache.gangs.get(key), None
        if gang and gang.meta.uid not in self._pages.get(key, ()):
            # What lies further back is in the totals, or is from before there were any.
            since = max(self.totalled_until, now - TOTALS_PERIOD_SECONDS)
            has_pods = any(pod.occupies_node for pod in self._cache.pods.of_group(key).values())
            if has_pods or (job_records.ended_at(self._cache, gang) or math.inf) > since:
                new = _Page(key, job_records.opened(self._cache, gang, since, now))
                self._pages.setdefault(key, {})[gang.meta.uid] = new
        for uid, page in self._pages.get(key, {}).items():
            old, gap = page.record, page.record.counted_until if page is new else unseen_since
            # A leader that kept the books would have written totals by then.
            gap = gap and min(
                gap, max(self.totalled_until, old.counted_until) + TOTALS_PERIOD_SECONDS
            )
            page.record = job_records.updated(self._cache, key, old, self.totalled_until, gap, now)
            self.meters.note(key.namespace, old, page.record, now)
            if page.is_unsaved:
                self._unsaved[uid] = page

    def records_to_store(
        self, now: float, *, is_jammed: bool = False
    ) -> Iterator[tuple[Key, JobRecordStatus]]:
        """Answer each with `stored` or `failed`. None comes while the totals lag behind it."""
        due = () if self._unsaved_days else [p for p in self._unsaved.values() if p.write_at <= now]
        for page in (p for p in due if not (is_jammed and _is_short_wait(p.record, now))):
            page.write_at = math.inf
            yield job_records.record_key(page.gang, page.record), page.record

    def stored(self, record: JobRecordStatus, now: float) -> None:
        if page := self._unsaved.get(record.gang_uid):
            rest = min(record.pods // _PODS_PER_SECOND_OF_REST, _LONGEST_REST_SECONDS)
            page.stored, page.write_at = record, now + rest
            if not page.is_unsaved:
                del self._unsaved[record.gang_uid]

    def failed(self, record: JobRecordStatus, retry_at: float) -> None:
        if page := self._unsaved.get(record.gang_uid):
            page.write_at = retry_at

    def day_to_store(self, now: float) -> tuple[str, DailyUsageStatus] | None:
        """The same day comes again until `day_stored` is called."""
        if not self._unsaved_days and self._are_totals_due(now):
            self._close_totals(now)
        return next(iter(self._unsaved_days.items()), None)

    def day_stored(self, day: str) -> None:
        del self._unsaved_days[day]

    def recall_recent_use(self, now: float) -> None:
        """Fair share then goes on where the last leader left it. Call before the totals move."""
        days = self._days | self._changed_days(now)
        self._cache.recent_use.seed(past_use(days.values()), now)

    def kept_from(self, now: float) -> float:
        """A record that ended later must not expire, as the stored totals may lack it."""
        ends = (page.record.counted_until for page in self._every_page() if page.record.is_closed)
        return 0 if self._unsaved_days else min(ends, default=now)

    def _are_totals_due(self, now: float) -> bool:
        """Once an hour, or at once if a namespace is going, as its records go with it."""
        namespaces, until = self._cache.namespaces, self.totalled_until
        hour_ago = now - TOTALS_PERIOD_SECONDS
        if until <= hour_ago and any(p.record.created_at <= hour_ago for p in self._every_page()):
            return True
        going = set()
        for name in {key.namespace for key in self._pages}:
            home = namespaces.named(name)
            if going_at := home.meta.deletion_timestamp if home else len(namespaces) and now:
                if home and until < going_at:
                    return True
                going.add(name)
        pages = self._every_page() if going else ()
        return any(page.record.is_closed and page.gang.namespace in going for page in pages)

    def _close_totals(self, now: float) -> None:
        """A loss goes into its record first. Otherwise the next leader would count it again."""
        if self._closing_since is None:
            self._closing_since = now
            gangs = filter(None, map(self._cache.gangs.get, self._pages))
            self.notice(gang.meta.key for gang in gangs if job_records.is_losing(gang.status))
            self.observe(now)
            for page in self._every_page():
                if page.stored and page.stored.total.lost != page.record.total.lost:
                    page.stored, self._unsaved[page.record.gang_uid] = None, page
        pressing = (p for p in self._unsaved.values() if not _is_short_wait(p.record, now))
        waits = (p for p in pressing if p.write_at == math.inf or p.write_at <= now)
        if any(waits) and now < self._closing_since + _PATIENCE_SECONDS:
            return
        self._unsaved_days = self._changed_days(now)
        self._days = dict([*self._days.items(), *self._unsaved_days.items()][-1:])
        self.totalled_until, self._closing_since = now, None
        for page in [each for each in self._every_page() if each.record.is_closed]:
            self._forget(page)

    def _changed_days(self, now: float) -> dict[str, DailyUsageStatus]:
        until, pages = self.totalled_until, self._every_page()
        records = ((page.gang.namespace, brought_up_to(page.record, until, now)) for page in pages)
        return with_entries(self._days, records, now)

    def _forget(self, page: _Page) -> None:
        self._unsaved.pop(page.record.gang_uid, None)
        del self._pages[page.gang][page.record.gang_uid]
        if not self._pages[page.gang]:
            del self._pages[page.gang]

    def _every_page(self) -> Iterator[_Page]:
        return (page for pages in self._pages.values() for page in pages.values())


def _is_short_wait(record: JobRecordStatus, now: float) -> bool:
    """Little is lost with such a record, so it need not lengthen a rush of new jobs."""
    return not (record.nodes or record.outcome) and now < record.created_at + _SHORT_WAIT_SECONDS


def _essence(record: JobRecordStatus) -> object:
    """What cannot be worked out later from the stored record, and so calls for a write."""
    incidents = [(each.number, each.cause, each.running_at) for each in record.incidents]
    stalls = (
        [each.began_at for each in record.logbook.spells if each.stall] if record.logbook else []
    )
    holding = record.chips_held, record.chips_awaited, record.account
    return holding, record.outcome, record.is_closed, incidents, stalls


def record_manifest(key: Key, record: JobRecordStatus) -> Json:
    labels = {names.ENDED_AT: str(math.ceil(record.counted_until))} if record.is_closed else {}
    return manifest(JOB_RECORD, key, {"labels": labels}, status=record.to_wire())


def day_manifest(day: str, usage: DailyUsageStatus) -> Json:
    return manifest(DAILY_USAGE, Key("", day), status=usage.to_wire())
