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
from piton.loops.mirror import Mirror
from piton.model.view import View

logger = logging.getLogger(__name__)


async def lead(client: Client, view: View, mirror: Mirror) -> None:
    election = Election(client, view.settings.namespace or client.own_namespace)
    writer = Writer(client, mirror, election.leads, view.settings.rank_table_directory)
    jobs = JobLoop(view, writer)
    gangs = GangLoop(view, writer, jobs.work.add)
    jobs.wake_gang = gangs.work.add
    loops = (ClusterLoop(view, writer), jobs, gangs)
    while not await election.win(within_seconds=view.settings.resync_seconds):
        # A standby's view needs the same repairs as a leader's.
        await _relist(client, mirror)
    try:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(election.keep())
            # Listed after winning, so the view has every write of the leader before us.
            await mirror.relist(client)
            view.epochs.begin(time.time())
            tasks.create_task(mirror.keep_time())
            for loop in loops:
                mirror.listen(loop.notice)
                tasks.create_task(loop.run())
            logger.info("Piton is ready: %d nodes, %d jobs", len(view.nodes), len(view.jobs))
            while True:
                for loop in loops:
                    loop.review_all()
                await asyncio.sleep(view.settings.resync_seconds)
                await _relist(client, mirror)
    finally:
        await election.resign()


async def _relist(client: Client, mirror: Mirror) -> None:
    try:
        await mirror.relist(client)
    except ApiError as error:
        logger.warning("Could not list the cluster again: %s", error)
