"""Which replays are made: the columns, and the variants of the assumptions."""

import gc
import sys
import time
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

from benchmarks.goodput.incidents import make_incidents
from benchmarks.goodput.outcome import Outcome
from benchmarks.goodput.piton_cluster import PitonCluster
from benchmarks.goodput.plain_cluster import PlainCluster
from benchmarks.goodput.replay import Replay

QUIET_DAYS = 2


class Column(StrEnum):
    MINDCLUSTER = "MindCluster-style"
    WITHOUT = "Piton without them"
    BOTH = "Piton with both"
    HANGS = "Hang detection alone"
    NODES = "Node record and check alone"
    NEITHER = "Neither, by the real decisions"


MAIN = (Column.MINDCLUSTER, Column.WITHOUT, Column.BOTH)
_FEATURES = {
    Column.BOTH: {"hangs": True, "nodes": True},
    Column.HANGS: {"hangs": True, "nodes": False},
    Column.NODES: {"hangs": False, "nodes": True},
    Column.NEITHER: {"hangs": False, "nodes": False},
}
VARIANTS = {
    "A watchdog ends hangs after 360 s": {"timeout_seconds": 360},
    "The person needs 5,400 s": {"person_seconds": 5400},
    "The check finds every bad node": {"check_finds": 1.0},
    "Checkpoints every 5 minutes": {"checkpoint_seconds": 300},
}


@dataclass(frozen=True)
class Study:
    """Each list has one outcome for each seed."""

    main: dict[Column, list[Outcome]]
    variants: dict[str, dict[Column, list[Outcome]]]
    alone: dict[Column, list[Outcome]]
    quiet: Outcome


def make_study(given, seeds, variant_seeds):
    def columns(which, given, seeds):
        return {column: [replay(column, given, seed) for seed in seeds] for column in which}

    alone = (Column.NEITHER, Column.HANGS, Column.NODES) if variant_seeds else ()
    variants = VARIANTS.items() if variant_seeds else ()
    return Study(
        main=columns(MAIN, given, seeds),
        variants={
            name: columns(MAIN, replace(given, **changes), variant_seeds)
            for name, changes in variants
        },
        alone=columns(alone, given, variant_seeds),
        quiet=replay_quiet(replace(given, days=min(given.days, QUIET_DAYS))),
    )


@cache
def replay(column, given, seed):
    began = time.process_time()
    outcome = Replay(given, _cluster(column, given), make_incidents(given, seed)).run()
    gc.collect()
    if column in _FEATURES:
        took = f"{time.process_time() - began:.0f} CPU s"
        print(f"  {column}, seed {seed}: {outcome.effective:.1%} ({took})", file=sys.stderr)
    return outcome


def replay_quiet(given):
    """No incidents, and every look of the monitor."""
    return Replay(given, PitonCluster(given, hangs=True, nodes=True, skips_looks=False), []).run()


def _cluster(column, given):
    if column in _FEATURES:
        return PitonCluster(given, **_FEATURES[column])
    # With both features off Piton does what the plain model does, which costs nothing to replay.
    # Column NEITHER checks that.
    is_piton = column is Column.WITHOUT
    return PlainCluster(given, given.piton_seconds if is_piton else given.mindcluster_seconds)
