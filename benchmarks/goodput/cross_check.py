"""Holds the model against real training, with one incident of each kind and short limits.

The example's pods take one chip each, so no pair check runs: a person finds the bad nodes.
"""

import asyncio
import time
from dataclasses import replace
from tempfile import TemporaryDirectory

from benchmarks.goodput.assumptions import DAY, Assumptions
from benchmarks.goodput.example_job import ExampleJob
from benchmarks.goodput.incidents import Incident, Kind
from benchmarks.goodput.piton_cluster import PitonCluster
from benchmarks.goodput.replay import Replay
from benchmarks.goodput.targets import Target
from piton_sandbox import Sandbox

_SECONDS, _HANG_SECONDS, _STEPS_BETWEEN, _STEPS_TIMED = 600, 20, 50, 30
_GIVEN = Assumptions(
    days=_SECONDS / DAY,
    job_nodes=3,
    spare_nodes=5,
    not_ready_seconds=0,
    person_after=1,
    person_seconds=0,
    step_seconds=1,
    checkpoint_seconds=20,
    pause_seconds=0,
    rebind_seconds=0,
    stop_seconds=1,
)
_INCIDENTS = [
    Incident(number * _STEPS_BETWEEN, kind, number % _GIVEN.job_nodes, seed=number)
    for number, kind in enumerate(Kind, start=1)
]


async def measure():
    with TemporaryDirectory(prefix="piton-goodput-") as storage:
        async with Sandbox(progress=print, processes=True) as sandbox:
            await sandbox.add_nodes(len(_GIVEN.node_names))
            await sandbox.start_operator("--hang-seconds", str(_HANG_SECONDS))
            job = ExampleJob(sandbox)
            real, given = await _train(job, await job.manifest(storage, _GIVEN))
    cluster = PitonCluster(given, hangs=True, nodes=False, hang_seconds=_HANG_SECONDS)
    model = Replay(given, cluster, _INCIDENTS).run().effective
    print(
        f"  Effective training time: {real:.1%}, and {model:.1%} in the model, with"
        f" {given.start_seconds:.1f} s to start and {given.start_up_seconds:.1f} s of start-up"
    )
    return [Target("Points between the model and real training", 100 * abs(real - model), 5)]


async def _train(job, manifest):
    """The model is given only what the first start shows, before any incident."""
    began = time.monotonic()
    await job.submit(manifest)
    started_at = await job.until_logged("launcher:")
    training_at = await job.until_logged("starting after")
    step_seconds = (await job.until_logged(" loss ", _STEPS_TIMED) - training_at) / _STEPS_TIMED
    for incident in _INCIDENTS:
        await job.until_logged(" loss ", incident.after_seconds)
        print(f"  {time.monotonic() - began:.0f} s: {incident.kind.name.lower()}", flush=True)
        await job.suffer(incident)
    await asyncio.sleep(began + _SECONDS - time.monotonic())
    seconds = time.monotonic() - began
    return job.steps()[-1] * step_seconds / seconds, replace(
        _GIVEN,
        days=seconds / DAY,
        start_seconds=started_at - began,
        start_up_seconds=training_at - started_at,
    )
