"""The commands that read a whole cluster, against kubectl printing the lists that they need.

`python -m benchmarks.commands` measures `piton history` and `piton usage`, which need no nodes.
"""

import asyncio
import os
import sys
import time
from functools import partial

from benchmarks import workload
from benchmarks.results import Results, Verdict
from benchmarks.rig import GANGS, JOBS, clear, piton, until_idle, watching
from piton.accounting.chip_time import day_of, midnight_before
from piton.accounting.ledger import day_manifest, record_manifest
from piton.api import names
from piton.api.accounting import DAY_SECONDS, DailyUsageStatus, JobRecordStatus, UsageRow
from piton.api.base import Key
from piton.api.resources import CONFIG_MAP, DAILY_USAGE, JOB_RECORD, WATCHED
from piton.diagnostics import nodes, queues
from piton_sandbox import Sandbox
from piton_sandbox.workers import for_each

COMMANDS = {"nodes": nodes.KINDS, "queues": queues.KINDS, "explain waits-0": WATCHED}
_PODS_PER_RUNNING_JOB, _WAITING_JOBS = 500, 20
_RECORDS, _DAYS, _NAMESPACES = 20_000, 365, 200
_USAGE = "usage --by namespace --since 365d"
_OVER_THE_BOOKS = {
    "usage, with totals alone": (_USAGE, DAILY_USAGE),
    "usage, beside the records": (_USAGE, DAILY_USAGE),
    "history": ("history -A", JOB_RECORD),
}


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
        results.add(measure, "kubectl", sum([await _kubectl(sandbox, *each) for each in lists]))


async def _kubectl(sandbox, *what):
    cache = f"--cache-dir={sandbox.logs.parent / 'kubectl-cache'}"
    return await _timed(sandbox, sandbox.tools / "kubectl", "get", "-o", "json", cache, *what)


async def _timed(sandbox, *command):
    began, env = time.monotonic(), os.environ | {"KUBECONFIG": str(sandbox.kubeconfig)}
    process = await asyncio.create_subprocess_exec(
        *command, env=env, stdout=asyncio.subprocess.DEVNULL
    )
    if await process.wait():
        raise RuntimeError(f"{command} failed")
    return time.monotonic() - began


def _day(midnight):
    figures = {"resource": "huawei.com/Ascend910", "used": 1234567.891, "waited": 23456.789}
    rows = (
        UsageRow(namespace=f"team-{n}", queue=f"q{n % 20}", lost={"Hung": 9.5 * n}, **figures)
        for n in range(_NAMESPACES)
    )
    until = min(midnight + DAY_SECONDS, time.time())
    return day_manifest(day_of(midnight), DailyUsageStatus(until=until, rows=tuple(rows)))


def _record(number):
    """Of a two-pod job that ran for an hour. One in five had a fault."""
    name, began = f"train-{number}", time.time() - 2 * DAY_SECONDS - number * 100
    ended, nodes = began + 3600, [f"npu-{number % 500}", f"npu-{number % 500 + 1}"]
    times = dict.fromkeys(("detectedAt", "stoppedAt", "reboundAt", "runningAt"), began + 60)
    fault = {"number": 1, "attempt": 0, "cause": "CardUnhealthy", "action": "RestartJob", **times}
    fault |= {"message": "Chip 3 is unhealthy.", "node": nodes[0], "chipSecondsLost": 320}
    spell = {"phase": "Running", "attempt": 0, "beganAt": began, "endedAt": ended}
    status = {
        **{"job": name, "kind": "AscendJob", "gang": name, "gangUID": f"{number:036}"},
        **{"queue": "default", "resource": "huawei.com/Ascend910", "pods": 2, "chips": 16},
        **{"createdAt": began, "startedAt": began, "endedAt": ended, "countedUntil": ended},
        **{"state": "Succeeded", "outcome": "Succeeded", "message": "All pods have succeeded."},
        **{"nodes": nodes, "total": {"used": 57600}, "isClosed": True},
        "entries": [{"since": began, "queue": "default", "used": 57600}],
        "incidents": [] if number % 5 else [fault],
        "logbook": {"spells": [spell], "firstRanAt": began},
    }
    return record_manifest(Key("default", name), JobRecordStatus.model_validate(status))


async def _measure_the_books(rounds=3):
    results = Results()
    async with Sandbox(progress=print) as sandbox:
        create, today = sandbox.api.create, midnight_before(time.time())
        for age in range(_DAYS):
            await create(DAILY_USAGE.path(), _day(today - age * DAY_SECONDS))
        for number, (measure, (command, kind)) in enumerate(_OVER_THE_BOOKS.items()):
            records = range(_RECORDS if number == 1 else 0)
            await for_each(records, lambda n: create(JOB_RECORD.path("default"), _record(n)))
            for _ in range(rounds):
                results.add(measure, "kubectl", await _kubectl(sandbox, kind.plural, "-A"))
                ours = await _timed(sandbox, sys.executable, "-m", "piton", *command.split())
                results.add(measure, "Piton", ours)
    return [
        Verdict(f"piton {each}: times kubectl", results.ratio(each, "kubectl"), 1.5)
        for each in _OVER_THE_BOOKS
    ]


if __name__ == "__main__":
    judged = asyncio.run(_measure_the_books())
    print("", "| Measure | Reached | At most | Holds |", "|---|---|---|---|", *judged, sep="\n")
    sys.exit(int(not all(each.holds for each in judged)))
