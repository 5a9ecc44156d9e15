"""Run seeds of the rush: python -m tests.support.rush 0 50"""

import sys

from tests.simulation.rush import rush
from tests.simulation.trace import tracing

if __name__ == "__main__":
    for seed in range(*map(int, sys.argv[1:])):
        for preemption in (True, False):
            with tracing(f"rush-{seed}-{preemption}"):
                world = rush(seed, preemption=preemption)
            counts = world.arrived, world.evictions.total(), max(world.evictions.values())
            print("seed {}: {} jobs, {} evictions, at most {} of one".format(seed, *counts))
