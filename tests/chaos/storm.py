"""One run: jobs, faults and disturbances together, then repairs and the time to finish."""

import asyncio
import logging
import time
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, field
from random import Random

from piton_sandbox import Sandbox
from piton_sandbox.workers import cancel
from tests.chaos import tenant, usage
from tests.chaos.clock import ClearClock
from tests.chaos.disturbances import Disturbances
from tests.chaos.hardware import Hardware
from tests.chaos.jobs import Jobs
from tests.chaos.memory import LONG_ENOUGH_SECONDS, Memory
from tests.chaos.recording import recorded
from tests.chaos.replicas import two_replicas

FAULTS_PER_MINUTE = 60
# The end of a long run spares the leader, as only a long life shows a leak.
SPARED_SHARE = 0.4
_PATIENCE_SECONDS = 120

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Plan:
    seed: int
    minutes: float
    has_tenant: bool = False

    @property
    def hurried(self):
        """Too short for long outages, long rests and long jobs."""
        return self.minutes < 1

    @property
    def nodes(self):
        """Half as many jobs run at once, which keeps most of them busy."""
        return 12 if self.hurried else 24

    @property
    def judges_memory(self):
        return self.minutes * 60 * SPARED_SHARE > LONG_ENOUGH_SECONDS

    @property
    def judges_usage(self):
        """A job that vanishes in an outage is charged by a guess, which evens out only in time."""
        return self.minutes >= 5

    def random(self, stream):
        return Random(f"{self.seed} {stream}")


@dataclass
class Record:
    """All that a run is judged by."""

    plan: Plan
    began: float = 0
    calmed: float = 0
    history: list = field(default_factory=list)
    replayed: int = 0
    faults: list = field(default_factory=list)
    outages: list = field(default_factory=list)
    releases: int = 0
    disturbances: Counter = field(default_factory=Counter)
    disturbed: list = field(default_factory=list)
    clock: ClearClock = field(default_factory=ClearClock)
    outcomes: dict = field(default_factory=dict)
    memory: Memory = field(default_factory=Memory)
    chip_seconds: float = 0
    """By `piton usage`."""
    logs: list = field(default_factory=list)
    errors: list = field(default_factory=list)
    """Why the run did not come to its end."""


async def run(plan, directory):
    async with (
        Sandbox(directory) as sandbox,
        recorded(sandbox) as cluster,
        two_replicas(sandbox, directory) as replicas,
    ):
        storm = _Storm(plan, cluster, replicas, await _add_nodes(sandbox, plan.nodes))
        try:
            async with tenant.moved_in(cluster) if plan.has_tenant else nullcontext():
                await storm.blow()
        except* Exception as errors:
            logger.exception("The run was cut short")
            storm.record.errors += map(repr, errors.exceptions)
        return storm.summed_up()


async def _add_nodes(sandbox, count):
    """Half are Ascend 910, a third are in two racks, and the rest are shared."""
    nodes = await sandbox.add_nodes(count // 2)
    for rack in range(2):
        nodes += await sandbox.add_nodes(count // 6, "atlas-950", prefix="racked", rack=rack)
    return nodes + await sandbox.add_nodes(
        count // 6, "atlas-350-8", prefix="shared", slices="soft"
    )


class _Storm:
    def __init__(self, plan, cluster, replicas, nodes):
        self._plan, self._cluster, self._replicas = plan, cluster, replicas
        self._jobs = Jobs(cluster, plan.random("jobs"), 3 if plan.hurried else 20)
        self._hardware = Hardware(cluster, nodes, plan.random("faults"))
        self._disturbances = Disturbances(cluster, replicas, hurried=plan.hurried)
        self._calm = asyncio.Event()
        self.record = Record(
            plan,
            history=cluster.history,
            faults=self._hardware.faults,
            outages=self._disturbances.outages,
            disturbances=self._disturbances.done,
            disturbed=self._disturbances.spans,
            clock=self._disturbances.clock,
            outcomes=self._jobs.outcomes,
        )

    def summed_up(self):
        self.record.replayed = self._cluster.api.replayed
        self.record.releases = self._hardware.releases
        self.record.logs = [process.log for process in self._replicas.processes()]
        return self.record

    async def blow(self):
        async with asyncio.TaskGroup() as tasks:
            lasting = (
                self._cluster.record(),
                self._hardware.release_quarantines(),
                *(each.keep_running() for each in self._replicas),
            )
            lasting = [tasks.create_task(each) for each in lasting]
            await self._cluster.until(lambda: len(self._cluster.seen["Node"]) == self._plan.nodes)
            await self._replicas.until_led()
            working = (
                self._jobs.one_after_another(self._calm) for _ in range(self._plan.nodes // 2)
            )
            working = [tasks.create_task(each) for each in working]
            await asyncio.wait([tasks.create_task(each) for each in self._weather()])
            # A job that has not ended by then is reported as such.
            await asyncio.wait(working, timeout=_PATIENCE_SECONDS)
            if None not in self.record.outcomes.values():
                sandbox = self._cluster.sandbox
                self.record.chip_seconds = await usage.reported_seconds(sandbox, _PATIENCE_SECONDS)
            await cancel(*working, *lasting)

    def _weather(self):
        plan, calm = self._plan, self._calm
        yield self._keep_time()
        yield self._hardware.break_things(FAULTS_PER_MINUTE, calm)
        yield self._disturbances.disturb_processes(plan.random("processes"), calm)
        yield self._disturbances.disturb_connections(plan.random("connections"), calm)
        yield self.record.memory.measure(self._replicas, calm)
        if plan.has_tenant:
            yield tenant.keep_trying(self._cluster, calm)

    async def _keep_time(self):
        seconds, self.record.began = self._plan.minutes * 60, time.monotonic()
        await asyncio.sleep(seconds * (1 - SPARED_SHARE))
        self._disturbances.spare_the_leader = self._plan.judges_memory
        await asyncio.sleep(seconds * SPARED_SHARE)
        # On a slow machine the run gets longer, not milder.
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while not (self._disturbances.each_was_done() and self._a_job_was_hit()):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        self.record.calmed = time.monotonic()
        self._calm.set()

    def _a_job_was_hit(self):
        gangs = (each.raw for each in self._cluster.history if each.kind == "Gang")
        return any(gang["status"]["incidents"] for gang in gangs)
