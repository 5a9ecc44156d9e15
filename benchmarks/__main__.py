"""Piton, the floor and the peer on one sandbox, which grows from 20 nodes to 5,000."""

import argparse
import asyncio
import sys
from pathlib import Path

from benchmarks import commands, full_cluster, gangs, long_queue, reactions, small_jobs
from benchmarks.chart import chart
from benchmarks.results import Results, verdicts
from piton_sandbox import Sandbox, Timing

PARTS = {
    "react": "fault to first eviction, on few nodes and on all",
    "jobs": "many one-pod jobs at once, and as many that must wait",
    "crash": "a crash against a chip fault, until the job is bound again",
    "queue": "a recovery beside a long queue, and the cost of joining it",
    "commands": "piton nodes, queues and explain, against kubectl",
    "gang": "start and recovery of the large job",
    "load": "fault to first eviction while the large job starts",
    "replace": "writes to replace one pod",
    "growth": "a job on all nodes against one on a tenth",
    "full": "memory and idle cost of a full cluster with a long queue",
}
FEW_NODES, SMALL_JOBS = 20, 100
# On two cores, 5,000 nodes that renewed their leases every 10 s would be the whole load.
_TIMING = Timing(lease_seconds=600)


class Run:
    def __init__(self, sandbox, args):
        self._sandbox, self._args, self._nodes = sandbox, args, []
        self.results = Results()

    async def _repeat(self, part, nodes, measure, *arguments, rounds=None, **options):
        if part in self._args.parts:
            await self._grow_to(nodes)
            for _ in range(rounds or self._args.rounds):
                await measure(self._sandbox, self.results, *arguments, **options)

    async def _grow_to(self, nodes):
        if nodes > len(self._nodes):
            print(f"{nodes:,} nodes", flush=True)
            self._nodes += await self._sandbox.add_nodes(nodes - len(self._nodes))

    async def _starts(self, part, size, *, recover=False, rounds=None):
        # The kubelets' own writes would hide the difference.
        with self._sandbox.hold_kubelets():
            nodes = size + recover
            await self._repeat(
                part, nodes, gangs.start_and_recover, size, recover=recover, rounds=rounds
            )
            await self._repeat(part, nodes, gangs.start_the_peer, size, rounds=rounds)

    async def _commands(self, sandbox, results):
        await commands.measure(sandbox, results, len(self._nodes), self._args.rounds)

    async def measure(self):
        gang, large, held = self._args.pods, self._args.nodes, self._sandbox.hold_kubelets
        with held():
            await self._repeat("react", FEW_NODES, reactions.when_idle, FEW_NODES, rounds=1)
        await self._repeat("replace", FEW_NODES, gangs.replace_one_pod, FEW_NODES // 2)
        await self._repeat("crash", FEW_NODES, reactions.crash_against_fault)
        with held():
            await self._repeat("jobs", SMALL_JOBS, small_jobs.measure, SMALL_JOBS)
        await self._starts("growth", large // 10)
        middling = large // 5
        with held():
            await self._repeat(
                "queue", middling, long_queue.measure, self._nodes, middling, rounds=1
            )
        await self._repeat("commands", middling, self._commands, rounds=1)
        await self._starts("gang", gang, recover=True)
        with held():
            await self._repeat(
                "load", gang + 3 * reactions.VICTIMS, reactions.under_load, gang, rounds=1
            )
        await self._repeat("replace", gang + 1, gangs.replace_one_pod, gang, rounds=1)
        with held():
            await self._repeat("react", large, reactions.when_idle, large, rounds=1)
        await self._starts("growth", large, rounds=self._args.large_rounds)
        idle = (self._nodes, large // 5, self._args.idle_seconds)
        await self._repeat("full", large, full_cluster.measure, *idle, rounds=1)


async def measure(args):
    async with Sandbox(progress=print, timing=_TIMING) as sandbox:
        run = Run(sandbox, args)
        await run.measure()
    return run.results


def _arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="Parts: " + "; ".join(f"{name}: {what}" for name, what in PARTS.items()),
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    add("--pods", type=int, default=1024, help="of the large job")
    add("--nodes", type=int, default=5000, help="the most that the cluster grows to")
    add("--rounds", type=int, default=3, help="to take the median of")
    add("--large-rounds", type=int, default=3, help="the same, for the job on all nodes")
    add("--idle-seconds", type=int, default=300, help="300 takes in one resync")
    add("--chart", type=Path, help="write an SVG of time against size here")
    args = parser.parse_args()
    if min(args.rounds, args.large_rounds, args.idle_seconds) < 1:
        parser.error("--rounds, --large-rounds and --idle-seconds must be at least 1")
    # The cluster never shrinks, and the figures are told apart by their sizes.
    if not SMALL_JOBS <= args.nodes // 10 < args.pods < args.nodes:
        parser.error("--nodes must be at least 1000, and --pods between a tenth of that and all")
    if args.chart and not ({"gang", "growth"} <= set(args.parts) and args.chart.parent.is_dir()):
        parser.error("--chart needs the parts gang and growth, and a directory that exists")
    return args


def main():
    args = _arguments()
    results = asyncio.run(measure(args))

    sizes = {"small": args.nodes // 10, "gang": args.pods, "large": args.nodes, "jobs": SMALL_JOBS}
    judged = list(verdicts(results, few=FEW_NODES, waiting=args.nodes // 5, **sizes))
    print("", *results.samples(), sep="\n")
    print("", "| Measure | Reached | At most | Holds |", "|---|---|---|---|", *judged, sep="\n")
    if args.chart:
        args.chart.write_text(chart(results, [sizes[each] for each in ("small", "gang", "large")]))
    if not all(each.holds for each in judged):
        sys.exit("Some targets are missed.")


if __name__ == "__main__":
    main()
