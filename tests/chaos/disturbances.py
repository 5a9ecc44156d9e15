"""What is done to the operator: to its processes, its API server and its connections."""

import asyncio
import logging
import os
import signal
import time
from collections import Counter
from contextlib import ExitStack, asynccontextmanager

from tests.chaos.clock import RECONNECT_SECONDS, ClearClock, sleep_unless
from tests.chaos.hardware import Fault
from tests.chaos.network import ALL_BUT_THE_LEASE, CUT, EVERYTHING, REFUSE, SLOW, STALL, WATCHES
from tests.support.live import LEASE

KILL, TERMINATE, PAUSE, RESTART = "SIGKILL", "SIGTERM", "SIGSTOP", "API server restart"
OF_PROCESSES, OF_CONNECTIONS = (KILL, TERMINATE, PAUSE, RESTART), (CUT, STALL, SLOW, REFUSE)
# Past the Lease, and past the time in which a silent watch must be noticed.
_LONG_SECONDS = (16, 32)
_LONG_SHARE = 0.15

logger = logging.getLogger(__name__)


class Disturbances:
    """Each track deals its kinds in shuffled rounds, so even a short run has them all."""

    def __init__(self, cluster, replicas, *, hurried):
        self._cluster, self._replicas, self._hurried = cluster, replicas, hurried
        self.done = Counter()
        self.clock = ClearClock()
        self.spans = []
        """From each disturbance's start until a leader has had time to get over it."""
        self.outages = []
        """Of the API server, which the device plugin needs too."""
        self.spare_the_leader = False
        """Its connections still suffer, but it keeps the Lease, and so lives on."""

    def each_was_done(self):
        return all(self.done[kind] for kind in (*OF_PROCESSES, *OF_CONNECTIONS))

    async def disturb_processes(self, random, until):
        for kind in self._rounds(random, OF_PROCESSES):
            leader = await self._next_moment(random.uniform(4, 18), until)
            if until.is_set():
                return
            if self.spare_the_leader:
                await self._replicas.standby().process.kill()
                self.done["SIGKILL of the standby"] += 1
                await sleep_unless(30, until)
                continue
            logger.info("%s, while %s leads", kind, leader.process.log.name)
            async with self._noted():
                await self._disturb_process(kind, leader, random.random())
            self.done[kind] += 1

    async def disturb_connections(self, random, until):
        for kind in self._rounds(random, OF_CONNECTIONS):
            leader = await self._next_moment(random.uniform(4, 18), until)
            if until.is_set():
                return
            is_long = random.random() < _LONG_SHARE
            seconds = (
                1 if self._hurried else random.uniform(*(_LONG_SECONDS if is_long else (1, 5)))
            )
            traffic = random.choice((WATCHES, EVERYTHING, EVERYTHING))
            if (self.spare_the_leader or self._hurried) and traffic == EVERYTHING:
                traffic = ALL_BUT_THE_LEASE
            links = [each.link for each in random.choice(([leader], self._replicas))]
            logger.info("%s of %s on %d links for %.1f s", kind, traffic, len(links), seconds)
            async with self._noted():
                await self._disturb_links(links, kind, traffic, seconds, until)

    @asynccontextmanager
    async def _noted(self):
        """Only what the run does excuses a delay. A Lease lost to the tenant does not."""
        began = time.monotonic()
        try:
            yield
            if not self._hurried:
                await self._replicas.until_led(since=time.monotonic())
        finally:
            self.spans.append((began, time.monotonic() + RECONNECT_SECONDS))

    async def _disturb_process(self, kind, leader, chance):
        process = leader.process
        if kind == KILL:
            await process.kill()
            if self._hurried:
                # A short run can wait out one Lease, and that is the paused leader's.
                await self._cluster.api.discard(LEASE)
        elif kind == TERMINATE:
            await asyncio.wait_for(process.stop(), 60)
        elif kind == PAUSE:
            os.kill(process.pid, signal.SIGSTOP)
            await self._replicas.until_led(not_by=process)
            await asyncio.sleep(2 * chance)
            if process.returncode is None:
                os.kill(process.pid, signal.SIGCONT)
        else:
            await self._restart_api_server(0 if self._hurried else 8 * chance**2)

    async def _restart_api_server(self, down_seconds):
        async with self._cluster.api_server_up:
            self.outages.append(outage := Fault(RESTART, None, None, None, time.monotonic()))
            with self.clock.stopped():
                await self._cluster.sandbox.restart_api_server(down_seconds)
            outage.ended = time.monotonic()

    async def _disturb_links(self, links, kind, traffic, seconds, until):
        felt_before = sum(link.felt[kind] for link in links)
        with self.clock.stopped(), ExitStack() as stack:
            for link in links:
                stack.enter_context(link.troubled(kind, traffic))
            await sleep_unless(seconds, until)
        if sum(link.felt[kind] for link in links) > felt_before:
            self.done[kind] += 1

    async def _next_moment(self, seconds, until):
        """Let a leader work for that long, and return it while it has a write in flight."""
        leader = await self._replicas.until_led()
        await sleep_unless(seconds / 20 if self._hurried else seconds, until)
        leader.link.writing.clear()
        await sleep_unless(1, leader.link.writing)
        return await self._replicas.until_led()

    def _rounds(self, random, kinds):
        while due := [kind for kind in kinds if not (self._hurried and self.done[kind])]:
            yield from random.sample(due, len(due))
