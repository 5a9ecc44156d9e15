"""The job controller makes the objects that an AscendJob needs, and reports its status."""

from collections.abc import Callable, Iterator
from functools import partial

from piton.api.base import Key
from piton.cluster.cache.changes import Changes
from piton.controllers.base import Controller
from piton.reconcile.cycle import Decision
from piton.reconcile.job import reconcile_job


class JobController(Controller):
    component = "jobs"
    wake_gang: Callable[[Key], None]

    def finished(self, key: Key, *, refusal_changed: bool) -> None:
        super().finished(key, refusal_changed=refusal_changed)
        if refusal_changed and (job := self.cache.jobs.get(key)):
            # A gang starts without the pods that cannot be created, if it has its minimum.
            self.wake_gang(job.group)

    def about(self, key: Key) -> dict[str, object]:
        job = self.cache.jobs.get(key)
        status = self.cache.gang_status(job.group) if job else None
        return {"job": str(key), "attempt": status.attempt if status else 0}

    def notice(self, changes: Changes) -> None:
        self.work.add_all(changes.jobs)

    def review_all(self) -> None:
        self.work.add_all(job.meta.key for job in self.cache.jobs)

    def decisions(self, keys: set[Key], now: float) -> Iterator[Decision]:
        return ((key, partial(reconcile_job, self.cache, key, now)) for key in sorted(keys))
