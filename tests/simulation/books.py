"""A `World` whose operator keeps the books, and a count of chip time that is made apart from it."""

from collections import Counter

from piton.accounting.chip_time import brought_up_to
from piton.accounting.ledger import Ledger, day_manifest, record_manifest
from piton.accounting.totals import with_entries
from piton.api.accounting import DailyUsage, JobRecord
from piton.api.base import Key
from piton.api.resources import ASCEND_JOB, DAILY_USAGE, JOB_RECORD, POD
from tests.simulation.training import Training
from tests.support import objects, promises


class KilledError(Exception):
    pass


class Books(Training):
    def __init__(self, *args, **settings):
        self.ledger, self._seen, self.is_down = None, set(), False
        self.true_seconds, self._held, self._counted_at = 0, 0, 0
        self.book_writes = []
        self.kills_after = None
        """How many more of the books' writes the operator survives."""
        super().__init__(*args, **{"health_stale_seconds": 10**9} | settings)
        self.open_ledger(self.now)

    def publish(self, resource, raw, *, deleted):
        super().publish(resource, raw, deleted=deleted)
        if resource == POD:
            self._count_truly()

    def _count_truly(self):
        self.true_seconds += self._held * (self.now - self._counted_at)
        live = filter(promises.is_live, self.stored[POD].values())
        self._held, self._counted_at = sum(len(objects.chips_of(pod)) for pod in live), self.now
        return self.true_seconds

    def open_ledger(self, unled_since):
        days = self.days()
        until = max((each.until for each in days.values()), default=0)
        records = self.records().items()
        kept = [(k.namespace, r) for k, r in records if not r.is_closed or r.counted_until >= until]
        self.ledger = Ledger(self.cache, kept, dict(sorted(days.items())))
        self.ledger.recall_recent_use(self.now)
        self.ledger.observe(self.now, unled_since)

    def fail_over(self, seconds=0, meanwhile=lambda: None):
        died_at = self.now
        self.now += seconds / 2
        meanwhile()
        self.collect_garbage()
        self.run_kubelets()
        self.now += seconds / 2
        self.restart_operator()
        self.open_ledger(died_at)
        return self.settle()

    def settle(self):
        super().settle()
        try:
            self._keep_books()
        except KilledError:
            self.kills_after = None
            self.fail_over()
        return self

    def _keep_books(self):
        ledger = self.ledger
        self._seen |= {gang.meta.key for gang in self.cache.gangs}
        ledger.notice(self._seen)
        ledger.observe(self.now)
        for _ in range(2):
            for key, record in list(ledger.records_to_store(self.now)):
                self._store(JOB_RECORD, record_manifest(key, record))
                ledger.stored(record, self.now)
            while due := ledger.day_to_store(self.now):
                self._store(DAILY_USAGE, day_manifest(*due))
                ledger.day_stored(due[0])

    def _store(self, resource, body):
        self.put(resource, body)
        self.book_writes.append((self.now, resource.kind))
        if self.kills_after is not None:
            self.kills_after -= 1
            if self.kills_after < 0:
                raise KilledError

    def idle(self, seconds):
        for _ in range(seconds // 300):
            self.wait(300, step=300).settle()
        return self.wait(seconds % 300, step=300).settle()

    def delete(self, name="train"):
        self.remove(ASCEND_JOB, Key(self.job(name)["metadata"]["namespace"], name))
        self.collect_garbage()

    def records(self):
        stored = self.stored[JOB_RECORD].items()
        return {key: JobRecord.model_validate(raw).status for key, raw in stored}

    def record(self, name="train"):
        (found,) = (each for each in self.records().values() if each.job == name)
        return found

    def days(self):
        stored = self.stored[DAILY_USAGE].items()
        return {key.name: DailyUsage.model_validate(raw).status for key, raw in stored}

    def usage(self):
        """By day, from what is stored alone, as `piton usage` works it out."""
        days = self.days()
        until = max((each.until for each in days.values()), default=0)
        records = self.records().items()
        latest = ((key.namespace, brought_up_to(each, until, self.now)) for key, each in records)
        return days | with_entries(days, latest, self.now)

    def total(self, field):
        rows = [row for day in self.usage().values() for row in day.rows]
        if field != "lost":
            return sum(getattr(row, field) for row in rows)
        lost = Counter()
        for row in rows:
            lost.update(row.lost)
        return {cause: seconds for cause, seconds in lost.items() if seconds}

    def truly_used(self):
        return self._count_truly()
