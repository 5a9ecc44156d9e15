"""The operator's memory on Atlas 950, whose nodes and pods each carry some 11 KB of addresses."""

import argparse
import asyncio
import sys

from benchmarks import workload
from benchmarks.rig import JOBS, piton, until_idle, watching
from piton_sandbox import Sandbox, Timing
from tests.support import atlas

TARGET_MIB = 300


def job(pods):
    made = workload.job(pods)
    made["metadata"]["annotations"] = {atlas.POLICY: atlas.RACKS, "ra-block": "64"}
    for role in made["spec"]["replicaSpecs"].values():
        spec, chips = role["template"]["spec"], {atlas.NPU: 8}
        del spec["nodeSelector"]
        spec["containers"][0]["resources"] = {"requests": chips, "limits": chips}
    return made


async def measure(nodes, pods):
    """Return the peak."""
    # On two cores, Leases at the usual pace would be much of the load.
    async with Sandbox(timing=Timing(lease_seconds=600)) as sandbox:
        await sandbox.add_nodes(nodes, "atlas-950")
        async with piton(sandbox) as meter, watching(sandbox) as watch:

            async def report(stage):
                await until_idle()
                settled, peak = meter.resident_mib(), (await meter.read()).peak_mib
                print(f"{stage:32}{settled:6.0f} MiB settled{peak:6.0f} MiB at peak", flush=True)
                return peak

            def all_run():
                phases = (pod["status"]["phase"] for pod in watch.objects.values())
                return sum(phase == "Running" for phase in phases) == pods

            await report(f"{nodes:,} Atlas 950 nodes")
            await sandbox.api.create(JOBS, job(pods))
            await watch.until(all_run)
            return await report(f"and a job of {pods:,} pods")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=512, help="a multiple of 8")
    options = parser.parse_args()
    if asyncio.run(measure(options.nodes, options.pods)) >= TARGET_MIB:
        sys.exit(f"The peak was not under {TARGET_MIB} MiB.")


if __name__ == "__main__":
    main()
