"""What a replica does for as long as it lives: win the Lease, look at everything, then decide."""

import asyncio
import logging
import time

from piton.kube.client import ApiError, Client
from piton.kube.election import Election
from piton.kube.writer import Writer
from piton.loops.cluster import ClusterLoop
from piton.loops.gangs import GangLoop
from piton.loops.jobs import JobLoop
from piton.loops.metrics import Metrics
from piton.loops.mirror import Mirror
from piton.model.view import View

logger = logging.getLogger(__name__)


# A restart will not bring back an API server, but it is the cure for much else.
_LONGEST_SILENCE_SECONDS = 120
_LONGEST_NEGLECT_SECONDS = 120


class Replica:
    def __init__(self, client: Client, view: View, mirror: Mirror) -> None:
        self._client, self._view, self._mirror = client, view, mirror
        self._election = Election(client, view.settings.namespace or client.own_namespace)
        self.metrics = Metrics(view, client.errors, self._election.leads, mirror.is_current.is_set)
        writer = Writer(client, mirror, self._may_write, view.settings.rank_table_directory)
        jobs = JobLoop(view, writer)
        gangs = GangLoop(view, writer, jobs.work.add, self.metrics)
        jobs.wake_gang = gangs.work.add
        self._loops = (ClusterLoop(view, writer), jobs, gangs)

    async def live(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._mirror.keep_current(self._client))
            while not await self._election.win(within_seconds=self._view.settings.resync_seconds):
                # A standby's view needs the same repairs as a leader's.
                await _relist(self._client, self._mirror)
            try:
                await self._lead()
            finally:
                await self._election.resign()

    def why_not_ready(self) -> str:
        behind = ", ".join(each.plural for each in self._mirror.pulse.behind())
        return behind and f"the view of {behind} is not current"

    def why_not_alive(self) -> str:
        if silent := self._mirror.pulse.silent(_LONGEST_SILENCE_SECONDS):
            return f"the watch of {', '.join(each.plural for each in silent)} is silent"
        neglected = (
            each for each in self._loops if each.work.neglected_seconds() > _LONGEST_NEGLECT_SECONDS
        )
        return next((f"the {each.component} loop has stalled" for each in neglected), "")

    def _may_write(self) -> bool:
        return self._election.leads() and self._mirror.is_current.is_set()

    async def _lead(self) -> None:
        view, mirror = self._view, self._mirror
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._election.keep())
            # Listed after winning, so the view has every write of the leader before us.
            await mirror.relist(self._client)
            await mirror.is_current.wait()
            view.epochs.begin(time.time())
            tasks.create_task(mirror.keep_time())
            for loop in self._loops:
                mirror.listen(loop.notice)
                timed = self.metrics.rounds.labels(loop.component).observe
                tasks.create_task(loop.run(mirror.is_current, timed))
            logger.info("Piton is ready: %d nodes, %d jobs", len(view.nodes), len(view.jobs))
            while True:
                for loop in self._loops:
                    loop.review_all()
                await asyncio.sleep(view.settings.resync_seconds)
                await _relist(self._client, mirror)


async def _relist(client: Client, mirror: Mirror) -> None:
    try:
        await mirror.relist(client)
    except ApiError as error:
        logger.warning("Could not list the cluster again: %s", error)
