"""How long no replica decides, after the leader is stopped or killed."""

import argparse
import asyncio
import sys
import time

from piton_sandbox import Operator, Sandbox
from tests.support.live import logged
from tests.support.probes import Port

TARGETS = {"SIGTERM": (Operator.stop, 2), "SIGKILL": (Operator.kill, 20)}


async def measure(nodes, rounds):
    """From the signal until the standby has listed the cluster again and runs its loops."""
    seconds = {name: [] for name in TARGETS}
    async with Sandbox() as sandbox:
        await sandbox.add_nodes(nodes)
        leader = await sandbox.start_operator()
        for name in [*TARGETS] * rounds:
            port = Port()
            standby = await sandbox.start_operator("--listen", port.address, wait=False)
            await logged(standby, "Standing by")
            await port.until("/readyz", lambda status, _: status == 200)
            began = time.monotonic()
            ending = asyncio.create_task(TARGETS[name][0](leader))
            await standby.ready()
            seconds[name].append(time.monotonic() - began)
            await ending
            leader = standby
    return seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=256)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    missed = False
    for name, seconds in asyncio.run(measure(options.nodes, options.rounds)).items():
        target = TARGETS[name][1]
        print(f"{name}: {min(seconds):.1f} to {max(seconds):.1f} s (target {target} s)")
        missed |= max(seconds) > target
    sys.exit(missed)


if __name__ == "__main__":
    main()
