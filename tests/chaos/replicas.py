"""Two operators, each behind its own link, and started again whenever they exit."""

import asyncio
import math
import time
from contextlib import AsyncExitStack, asynccontextmanager

from piton_sandbox.operator_process import READY_LINE
from tests.chaos.network import Link
from tests.support.live import IMPATIENT
from tests.support.proxy import proxied

_POLL_SECONDS = 0.1
_RENEW_DEADLINE_SECONDS = 10
_PATIENCE_SECONDS = 120


class Replica:
    def __init__(self, sandbox, link):
        self._sandbox = sandbox
        self.link = link
        self.lives = []

    @property
    def process(self):
        return self.lives[-1]

    async def keep_running(self):
        """As a kubelet would, but with no liveness probe to rescue an operator that hangs."""
        while True:
            if not self.lives or self.process.returncode is not None:
                env = {"KUBECONFIG": str(self.link.kubeconfig)}
                self.link.renewed_at = -math.inf
                started = await self._sandbox.start_operator(*IMPATIENT, env=env, wait=False)
                self.lives.append(started)
            await asyncio.sleep(_POLL_SECONDS)


class Replicas(list):
    def leader(self):
        last = max(self, key=lambda each: each.link.renewed_at)
        holds = time.monotonic() - last.link.renewed_at < _RENEW_DEADLINE_SECONDS
        alive = holds and last.process.returncode is None
        return last if alive and READY_LINE in last.process.log.read_bytes() else None

    def standby(self):
        return min(self, key=lambda each: each.link.renewed_at)

    async def until_led(self, *, not_by=None, since=-math.inf):
        for _ in range(round(_PATIENCE_SECONDS / _POLL_SECONDS)):
            leader = self.leader()
            if leader and leader.process is not not_by and leader.link.renewed_at > since:
                return leader
            await asyncio.sleep(_POLL_SECONDS)
        raise AssertionError(f"no replica took the lead in {_PATIENCE_SECONDS} s")

    def processes(self):
        return [process for replica in self for process in replica.lives]


@asynccontextmanager
async def two_replicas(sandbox, directory):
    async with AsyncExitStack() as stack:
        replicas = Replicas()
        for name in ("replica-a", "replica-b"):
            (directory / name).mkdir(exist_ok=True)
            link = await stack.enter_async_context(proxied(sandbox, directory / name, Link))
            replicas.append(Replica(sandbox, link))
        try:
            yield replicas
        finally:
            for process in replicas.processes():
                await process.kill()
