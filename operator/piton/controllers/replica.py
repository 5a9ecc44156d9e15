"""What a replica does for as long as it lives: win the Lease, look at everything, then decide."""

import asyncio
import logging
import time

from piton.cluster.cache.cluster_cache import View
from piton.controllers.base import Loop
from piton.controllers.cluster import ClusterLoop
from piton.controllers.dry_run import rehearse
from piton.controllers.gangs import GangLoop
from piton.controllers.jobs import JobLoop
from piton.controllers.metrics import Metrics
from piton.controllers.reflector import Mirror
from piton.kube.client import ApiError, Client
from piton.kube.definition import apply_definition
from piton.kube.election import Election, LeadershipLostError
from piton.kube.writer import Writer

logger = logging.getLogger(__name__)


# A restart will not bring back an API server, but it is the cure for much else.
_LONGEST_STALL_SECONDS = 120
_RELIST_PAUSE_SECONDS = 1


class Replica:
    def __init__(self, client: Client, view: View, mirror: Mirror, namespace: str) -> None:
        self._client, self._view, self._mirror = client, view, mirror
        self._election = Election(client, namespace, view.settings)
        self.metrics = Metrics(view, client, self._election.leads, mirror.is_current.is_set)
        self._loops: tuple[Loop, ...] = ()
        """Of the term that this replica is serving as leader, if any."""

    async def live(self, *, dry_run: bool) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._mirror.keep_current(self._client))
            tasks.create_task(self._resync())
            await (rehearse(self._view, self._mirror) if dry_run else self._stand_for_election())

    async def _stand_for_election(self) -> None:
        while True:
            try:
                await self._election.win()
                await self._lead()
            except* LeadershipLostError as lost:
                logger.warning("No longer the leader: %s", lost.exceptions[0])
            finally:
                self._end_term()
                await self._election.resign()

    def why_not_ready(self) -> str:
        behind = ", ".join(each.plural for each in self._mirror.pulse.behind())
        return behind and f"the view of {behind} is not current"

    def why_not_alive(self) -> str:
        if self._mirror.stale_seconds() > _LONGEST_STALL_SECONDS:
            return f"the watches have stalled: {self.why_not_ready() or 'nothing checks them'}"
        neglected = (
            each for each in self._loops if each.work.neglected_seconds() > _LONGEST_STALL_SECONDS
        )
        return next((f"the {each.component} loop has stalled" for each in neglected), "")

    async def _lead(self) -> None:
        view, mirror = self._view, self._mirror
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._election.keep())
            while not await self._get_ready():  # noqa: ASYNC110
                await asyncio.sleep(_RELIST_PAUSE_SECONDS)
            await mirror.is_current.wait()
            self._begin_term()
            tasks.create_task(mirror.keep_time())
            for loop in self._loops:
                timed = self.metrics.rounds.labels(loop.component).observe
                tasks.create_task(loop.run(mirror.is_current, timed))
                loop.review_all()
            logger.info("Piton is ready: %d nodes, %d jobs", len(view.nodes), len(view.jobs))

    async def _get_ready(self) -> bool:
        try:
            await apply_definition(self._client, overwrite=True)
        except ApiError as error:
            logger.warning("Could not apply the Gang CRD yet: %s", error)
            return False
        # Listed after winning, so the view has every write of the leader before us.
        return await self._relist()

    def _begin_term(self) -> None:
        view, mirror = self._view, self._mirror

        def may_write() -> bool:
            # A thread that hung on storage can outlast its term.
            return self._loops is loops and self._election.leads() and mirror.is_current.is_set()

        writer = Writer(self._client, mirror, may_write, view.settings.rank_table_directory)
        jobs = JobLoop(view, writer)
        gangs = GangLoop(view, writer, jobs.work.add, self.metrics)
        jobs.wake_gang = gangs.work.add
        # The first is woken first.
        loops = self._loops = (gangs, jobs, ClusterLoop(view, writer))
        mirror.listeners = [loop.notice for loop in loops]
        view.epochs.begin(time.time())

    def _end_term(self) -> None:
        """Forget what only a leader knows: another may act before we lead again."""
        self._loops, self._mirror.listeners = (), []
        self._view.in_flight.clear()
        self._view.refusals.clear()
        self._view.table_files.clear()

    async def _resync(self) -> None:
        """A standby's view needs the same repairs as a leader's."""
        while True:
            await asyncio.sleep(self._view.settings.resync_seconds)
            await self._relist()
            for loop in self._loops:
                loop.review_all()

    async def _relist(self) -> bool:
        try:
            await self._mirror.relist(self._client)
        except ApiError as error:
            logger.warning("Could not list the cluster again: %s", error)
            return False
        return True
