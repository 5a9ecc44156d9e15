"""The job controller makes the objects that an AscendJob needs, and reports its status."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from piton.api.base import Key
from piton.api.gang import GangStatus
from piton.cluster.actions import Plan
from piton.cluster.cache.changes import Changes
from piton.controllers.base import Controller
from piton.controllers.work_queue import Batch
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
        status = self._status_of(key)
        return {"job": str(key), "attempt": status.attempt if status else 0}

    def notice(self, changes: Changes) -> None:
        self.work.add_all(changes.jobs, filter(self._is_recovering, changes.jobs))

    def _is_recovering(self, key: Key) -> bool:
        return bool((status := self._status_of(key)) and status.is_recovering)

    def _status_of(self, key: Key) -> GangStatus | None:
        job = self.cache.jobs.get(key)
        return self.cache.gang_status(job.group) if job else None

    def status_after(self, key: Key, plan: Plan) -> GangStatus | None:
        return self._status_of(key)

    def review_all(self) -> None:
        self.work.add_all(job.meta.key for job in self.cache.jobs)

    def decisions(self, batch: Batch, now: float) -> Iterator[Decision]:
        """Recoveries go first, and namespaces take turns."""
        seen, turns = Counter[str](), []
        for key in sorted(batch.keys):
            seen[key.namespace] += 1
            turns.append((key not in batch.urgent, seen[key.namespace], key))
        return ((key, partial(reconcile_job, self.cache, key, now)) for *_, key in sorted(turns))
