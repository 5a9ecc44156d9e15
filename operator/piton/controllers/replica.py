"""One replica of the operator: it wins the Lease, lists the cluster, then runs the controllers."""

import asyncio
import logging
import time

from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.accountant import Accountant
from piton.controllers.base import Controller
from piton.controllers.cluster import ClusterController
from piton.controllers.dry_run import run_dry
from piton.controllers.gangs import GangController
from piton.controllers.jobs import JobController
from piton.controllers.log_poller import LogPoller
from piton.controllers.metrics import Metrics
from piton.controllers.reflector import Reflector
from piton.kube.client import ApiError, Client
from piton.kube.confirmation import Confirmer
from piton.kube.definition import apply_definition
from piton.kube.election import Election, LeadershipLostError
from piton.kube.writer import Writer

logger = logging.getLogger(__name__)

# Liveness fails after this long. A restart cures most stalls, though not an API server's outage.
_LONGEST_STALL_SECONDS = 120
_RELIST_PAUSE_SECONDS = 1


class Replica:
    def __init__(
        self, client: Client, cache: ClusterCache, reflector: Reflector, namespace: str
    ) -> None:
        self._client, self._cache, self._reflector = client, cache, reflector
        self._election = Election(client, namespace, cache.settings)
        self.metrics = Metrics(cache, client, self._election.leads, reflector.is_current.is_set)
        self._controllers: tuple[Controller, ...] = ()
        """Made anew for each term as leader, and empty on a standby."""

    async def run(self, *, dry_run: bool) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._reflector.keep_current())
            tasks.create_task(self._resync())
            if dry_run:
                await run_dry(self._cache, self._reflector)
            else:
                await self._stand_for_election()

    async def _stand_for_election(self) -> None:
        while True:
            try:
                await self._election.acquire()
                await self._lead()
            except* LeadershipLostError as lost:
                logger.warning("No longer the leader: %s", lost.exceptions[0])
            finally:
                self._end_term()
                await self._election.resign()

    def why_not_ready(self) -> str:
        behind = ", ".join(map(str, self._reflector.watch_health.behind()))
        return behind and f"the view of {behind} is not current"

    def why_not_alive(self) -> str:
        if self._reflector.stale_seconds() > _LONGEST_STALL_SECONDS:
            return f"the watches have stalled: {self.why_not_ready() or 'nothing checks them'}"
        for controller in self._controllers:
            if controller.work.neglected_seconds() > _LONGEST_STALL_SECONDS:
                return f"the {controller.component} loop has stalled"
        return ""

    async def _lead(self) -> None:
        cache, reflector = self._cache, self._reflector
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._election.renew())
            while not await self._prepare_to_lead():  # noqa: ASYNC110
                await asyncio.sleep(_RELIST_PAUSE_SECONDS)
            await reflector.is_current.wait()
            writer = self._begin_term()
            tasks.create_task(reflector.keep_time())
            poller = LogPoller(self._client, cache, reflector)
            reflector.listeners.append(poller.notice)
            tasks.create_task(poller.run())
            if cache.settings.history_days:
                accountant = Accountant(self._client, cache, writer, reflector.is_current)
                reflector.listeners.append(accountant.notice)
                self.metrics.ledger = lambda: accountant.ledger
                tasks.create_task(accountant.run(self._election.unled_since))
            for controller in self._controllers:
                timed = self.metrics.cycle_seconds.labels(controller.component).observe
                tasks.create_task(controller.run(reflector.is_current, timed))
                controller.review_all()
            logger.info("Piton is ready: %d nodes, %d jobs", len(cache.nodes), len(cache.jobs))

    async def _prepare_to_lead(self) -> bool:
        try:
            await apply_definition(self._client, overwrite=True)
        except ApiError as error:
            logger.warning("Could not apply Piton's CRDs yet: %s", error)
            return False
        # The first lists may still be running, and this one would repeat them.
        await self._reflector.is_current.wait()
        # Listed after winning, so that the cache has every write of the previous leader.
        return await self._reflector.relist()

    def _begin_term(self) -> Writer:
        client, cache, reflector = self._client, self._cache, self._reflector

        def may_write() -> bool:
            # A write that hung on storage, in its thread, can outlast the term that began it.
            is_same_term = self._controllers is controllers
            return is_same_term and self._election.leads() and reflector.is_current.is_set()

        confirm = Confirmer(client, reflector).confirm
        writer = Writer(client, reflector, confirm, may_write, cache.settings.rank_table_directory)
        jobs = JobController(cache, writer)
        gangs = GangController(cache, writer, jobs.work.add, self.metrics)
        jobs.wake_gang = gangs.work.add
        # They are woken in this order, so that a recovery starts as early as it can.
        controllers = self._controllers = (gangs, jobs, ClusterController(cache, writer))
        reflector.listeners = [controller.notice for controller in controllers]
        cache.epochs.begin(time.time())
        return writer

    def _end_term(self) -> None:
        """Forget our own plans and writes, as another replica may act before we lead again."""
        self._controllers, self._reflector.listeners = (), []
        self._cache.in_flight.clear()
        self._cache.refusals.clear()
        self._cache.progress.clear()
        self.metrics.ledger = lambda: None
        self._cache.table_files.clear()

    async def _resync(self) -> None:
        """List everything periodically, on a standby too, in case an event was lost."""
        while True:
            await asyncio.sleep(self._cache.settings.resync_seconds)
            await self._reflector.relist()
            for controller in self._controllers:
                controller.review_all()
