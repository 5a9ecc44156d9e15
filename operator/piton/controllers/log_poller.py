"""Runs the progress monitor's looks, outside the decision loops and their write lanes."""

import asyncio
import logging
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from piton.api.base import Key
from piton.api.logs import LogRead
from piton.cluster.cache.changes import Changes
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.controllers.reflector import Reflector
from piton.kube.client import Client
from piton.kube.logs import read_log
from piton.progress.log_reader import Reading
from piton.progress.monitor import ProgressMonitor

logger = logging.getLogger(__name__)

_READ_SECONDS = 10
# Changes come in bursts, and following a gang costs as much as it has pods.
_LONGEST_SLEEP_SECONDS = 0.25


class LogPoller:
    def __init__(self, client: Client, cache: ClusterCache, reflector: Reflector) -> None:
        self._client, self._reflector = client, reflector
        self._monitor = ProgressMonitor(cache, time.time, reflector.observe_progress)
        self._monitor.notice(cache.gangs.active)

    def notice(self, changes: Changes) -> None:
        self._monitor.notice(changes.gangs)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as looks:
            while await self._reflector.is_current.wait():
                pause = _LONGEST_SLEEP_SECONDS
                try:
                    if look := self._monitor.next_look():
                        looks.create_task(self._carry_out(*look))
                    pause = min(self._monitor.due_at - time.time(), pause)
                except Exception:
                    # A bug that one gang trips must not stop the others.
                    logger.exception("Could not follow a gang's progress")
                await asyncio.sleep(pause)

    async def _carry_out(self, key: Key, look: Reading[None]) -> None:
        try:
            with closing(look), suppress(StopIteration):
                reads = next(look)
                while True:
                    reads = look.send(await self._read(reads))
        except Exception:
            logger.exception("Could not look at the progress of %s", key)

    async def _read(self, reads: Sequence[LogRead]) -> list[bytes | None]:
        return await asyncio.gather(*(read_log(self._client, r, _READ_SECONDS) for r in reads))
