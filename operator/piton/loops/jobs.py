"""The job loop: makes the objects that an AscendJob needs, and reports its status."""

from collections.abc import Iterator
from functools import partial

from piton.api.base import Key
from piton.decide.jobs import plan_job
from piton.loops.base import Decision, Loop
from piton.model.intake import Changes


class JobLoop(Loop):
    def notice(self, changes: Changes) -> None:
        self.work.add_all(changes.jobs)

    def review_all(self) -> None:
        self.work.add_all(job.meta.key for job in self.view.jobs)

    def decisions(self, keys: set[Key], now: float) -> Iterator[Decision]:
        return ((key, partial(plan_job, self.view, key, now)) for key in sorted(keys))
