"""How much training time hang detection and the node checks win back, and what they cost."""

import argparse
import asyncio
import gc
import sys
from dataclasses import fields
from pathlib import Path

from benchmarks.goodput import cross_check, log_reads, pair_check
from benchmarks.goodput.assumptions import Assumptions
from benchmarks.goodput.chart import chart
from benchmarks.goodput.study import make_study
from benchmarks.goodput.tables import main_table, variant_table
from benchmarks.goodput.targets import targets_of
from piton_sandbox import Sandbox, Timing

PARTS = {
    "model": "seeded incidents, replayed in simulated time",
    "reads": "the rate and CPU of log reads, on the sandbox",
    "check": "one pair check before a large job, on the sandbox",
    "training": "the model against 10 minutes of the training example, on the sandbox",
}
# On two cores, the nodes' leases would be much of the load.
_TIMING = Timing(lease_seconds=600)


def _arguments():
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.goodput",
        description=__doc__,
        epilog="Parts: " + "; ".join(f"{name}: {what}" for name, what in PARTS.items()),
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--parts", nargs="+", choices=PARTS, default=["model"], help="what to measure")
    add("--seeds", type=_within(int, 1), default=5, help="lists of incidents")
    add("--variant-seeds", type=_within(int, 0), default=1, help="of those, for each variant")
    add("--chart", type=Path, help="write an SVG of the lost time here")
    add("--nodes", type=_within(int, 16), default=1000, help="of the sandbox, with one pod each")
    add("--sample-seconds", type=_within(int, 1), default=60, help="for which reads are counted")
    group = parser.add_argument_group("the model's assumptions")
    for each in fields(Assumptions):
        group.add_argument(
            f"--{each.name.replace('_', '-')}",
            type=_within(each.type, *each.metadata["range"]),
            default=each.default,
            metavar="N",
            help=each.metadata["help"],
        )
    args = parser.parse_args()
    if args.variant_seeds > args.seeds:
        parser.error("--variant-seeds cannot be more than --seeds")
    if args.chart and not ("model" in args.parts and args.chart.parent.is_dir()):
        parser.error("--chart needs the part model, and a directory that exists")
    return args


def _within(kind, least, most=float("inf")):
    def number(text):
        if not least <= (value := kind(text)) <= min(most, sys.maxsize):
            raise argparse.ArgumentTypeError(f"must be from {least} to {most}")
        return value

    return number


def _model(args):
    gc.set_threshold(50_000, 20, 100)
    given = Assumptions(**{each.name: getattr(args, each.name) for each in fields(Assumptions)})
    print(
        f"A model: one job on {given.job_nodes} of {len(given.node_names)} nodes for"
        f" {given.days:g} days, in simulated time. Seeds: {args.seeds}.",
        flush=True,
    )
    study = make_study(given, range(args.seeds), range(args.variant_seeds))
    print("", *main_table(study), sep="\n")
    if study.variants:
        print("", *variant_table(study), sep="\n")
    print("\nMindCluster's process-level recovery needs changes to the script, and is left out.")
    if args.chart:
        args.chart.write_text(chart(study, given.days))
    return list(targets_of(study))


async def _on_the_sandbox(args):
    targets = []
    async with Sandbox(progress=print, timing=_TIMING) as sandbox:
        await sandbox.add_nodes(args.nodes)
        if "reads" in args.parts:
            targets += await log_reads.measure(sandbox, args.nodes, args.sample_seconds)
        if "check" in args.parts:
            targets += await pair_check.measure(sandbox, args.nodes)
    return targets


def main():
    args = _arguments()
    targets = _model(args) if "model" in args.parts else []
    if {"reads", "check"}.intersection(args.parts):
        targets += asyncio.run(_on_the_sandbox(args))
    if "training" in args.parts:
        targets += asyncio.run(cross_check.measure())
    print("", "| Measure | Reached | At most | Holds |", "|---|---|---|---|", *targets, sep="\n")
    for each in (each for each in targets if not each.holds):
        print(f"Missed: {each.measure}.")
    if any(each.is_required and not each.holds for each in targets):
        sys.exit("A required target is missed.")


if __name__ == "__main__":
    main()
