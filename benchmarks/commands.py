"""The commands that read a whole cluster, against kubectl printing the lists that they need."""

import asyncio
import os
import sys
import time
from functools import partial

from benchmarks import workload
from benchmarks.rig import GANGS, JOBS, clear, piton, until_idle, watching
from piton.api import names
from piton.api.resources import CONFIG_MAP, WATCHED
from piton.diagnostics import nodes, queues

COMMANDS = {"nodes": nodes.KINDS, "queues": queues.KINDS, "explain waits-0": WATCHED}
_PODS_PER_RUNNING_JOB, _WAITING_JOBS = 500, 20


async def measure(sandbox, results, node_count, rounds=3):
    """Every node is taken, and a few jobs wait."""
    sizes = [_PODS_PER_RUNNING_JOB] * (node_count // _PODS_PER_RUNNING_JOB)
    sizes += filter(None, [node_count % _PODS_PER_RUNNING_JOB])
    async with piton(sandbox):
        await _submit(sandbox, "runs", sizes, "runningAt")
        await _submit(sandbox, "waits", [2] * _WAITING_JOBS, "waitingSince")
        await until_idle()
        for _ in range(rounds):
            await _compare(sandbox, results)
    await clear(sandbox)


async def _submit(sandbox, prefix, sizes, until_set):
    async with watching(sandbox, GANGS) as gangs:
        for number, size in enumerate(sizes):
            await sandbox.api.create(JOBS, workload.job(size, f"{prefix}-{number}"))

        def ready():
            theirs = (gang for name, gang in gangs.objects.items() if name.startswith(prefix))
            return sum(until_set in gang["status"] for gang in theirs) == len(sizes)

        await gangs.until(ready)


async def _compare(sandbox, results):
    timed = partial(_timed, sandbox)
    for command, kinds in COMMANDS.items():
        measure = f"piton {command.split()[0]}"
        results.add(measure, "Piton", await timed(sys.executable, "-m", "piton", *command.split()))
        plurals = (f"{k.plural}.{k.group}".rstrip(".") for k in kinds if k != CONFIG_MAP)
        lists = [(",".join(plurals), "--all-namespaces")]
        lists += [("cm", "-n", ns) for ns in (names.DEVICE_INFO_NAMESPACE, names.MINDX_NAMESPACE)]
        get = (sandbox.tools / "kubectl", "get", "-o", "json")
        cache = f"--cache-dir={sandbox.logs.parent / 'kubectl-cache'}"
        results.add(measure, "kubectl", sum([await timed(*get, cache, *each) for each in lists]))


async def _timed(sandbox, *command):
    began, env = time.monotonic(), os.environ | {"KUBECONFIG": str(sandbox.kubeconfig)}
    process = await asyncio.create_subprocess_exec(
        *command, env=env, stdout=asyncio.subprocess.DEVNULL
    )
    if await process.wait():
        raise RuntimeError(f"{command} failed")
    return time.monotonic() - began
