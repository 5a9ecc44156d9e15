"""The time to decide where a gang goes, under each network policy, as the cluster grows."""

import gc
import sys
import time

from piton.api.base import Key
from piton.api.gang import Phase
from piton.api.network import NODES_PER_RACK
from piton.api.resources import ASCEND_JOB, CONFIG_MAP
from piton.reconcile.cycle import plan_once
from piton.reconcile.job import reconcile_job
from tests.simulation.world import World
from tests.support import atlas, objects

SMALL, LARGE = 512, 5120
TARGET_GROWTH = 12
TARGET_RACKS_TO_SUPER_PODS = 1.2
ROUNDS = 5
NODES_PER_SUPER_POD, NODES_PER_SWITCH, SUPER_PODS_PER_ROW = 48, 64, 4
TREE = {"default": {"level1": {"label": "super-pod"}, "level2": {"label": "row"}}}
LEVELS = {
    "huawei.com/schedule_policy": "multilevel",
    "huawei.com/affinity-config": "level1=8,level2=32",
}
LARGE_MODEL = {"tor-affinity": "large-model-schema"}

# The job's labels and annotations, the NSLB version, and the switch level.
POLICIES = {
    "none": ({}, {}, "1.0", None),
    "super pods": ({}, {"sp-block": "256"}, "1.0", None),
    "super pods, soft": ({"super-pod-affinity": "soft"}, {"sp-block": "256"}, "1.0", None),
    "multilevel": ({}, LEVELS, "1.0", None),
    "single layer": (LARGE_MODEL, {}, "1.0", "single_layer"),
    "NSLB 1.0": (LARGE_MODEL, {}, "1.0", "double_layer"),
    "NSLB 2.0": (LARGE_MODEL, {}, "2.0", "double_layer"),
}


def cluster(nodes):
    world = World(resource_level_config=TREE)
    for number in range(nodes):
        super_pod = number // NODES_PER_SUPER_POD
        labels = {"super-pod": str(super_pod), "row": str(super_pod // SUPER_PODS_PER_ROW)}
        world.add_node(
            f"n{number:04}", "module-a3-16", chips=16, super_pod=super_pod, labels=labels
        )
    return world.settle()


def racks(nodes):
    """Super pods as large as those of `cluster`, so that only the policy and the nodes differ."""
    whole, rest = divmod(nodes, NODES_PER_SUPER_POD)
    sizes = [NODES_PER_SUPER_POD] * whole + [rest]
    super_pods = ([NODES_PER_RACK] * (size // NODES_PER_RACK) for size in sizes)
    return World().add_racks(*super_pods).settle()


def seconds_to_decide(world, policy, pods):
    labels, annotations, version, level = POLICIES[policy]
    world.cache.settings = world.settings.model_copy(update={"nslb_version": version})
    # Narrow switches make a 64-pod gang cross them. A single layer needs it to fit under one.
    width = NODES_PER_SWITCH if level == "single_layer" else NODES_PER_SWITCH // 4
    switches = [range(first, first + width) for first in range(1, len(world.cache.nodes), width)]
    world.put(CONFIG_MAP, objects.switch_map(switches, width, tor_level=level or "double_layer"))
    job = objects.job("bench", pods, 16, labels=labels, annotations=annotations)
    return seconds_to_place(world, policy, job, pods)


def seconds_to_place(world, policy, job, pods):
    world.put(ASCEND_JOB, job)
    key = Key("default", "bench")

    def decide():
        group = world.cache.jobs.get(key).group
        return plan_once(world.cache, {group}, world.now)[group]

    world.carry_out(reconcile_job(world.cache, key, world.now))
    world.carry_out(decide())
    while not world.pods("bench"):
        world.carry_out(reconcile_job(world.cache, key, world.now))
    times = []
    for _ in range(ROUNDS):
        gc.collect()
        began = time.process_time()
        plan = decide()
        times.append(time.process_time() - began)
    if plan.gang.phase is not Phase.BINDING or len(plan.binds) != pods:
        sys.exit(f"{policy}: the gang was not placed: {plan.gang.message}")
    for resource, stored in list(world.stored.items()):
        for name in [each for each in stored if "bench" in each.name]:
            world.remove(resource, name)
    return min(times)


def racks_to_super_pods(large, pods=1024):
    """Blocks are 16 nodes in both. The rack job also keeps each 4 in a rack."""
    in_racks = seconds_to_place(
        racks(LARGE), "racks", atlas.job("bench", pods, sp=128, ra=32), pods
    )
    in_super_pods = seconds_to_decide(large, "super pods", pods)
    print(
        f"\n{pods:,} pods on {LARGE:,} nodes: {1000 * in_racks:.0f} ms in Atlas 950 racks,"
        f" {1000 * in_super_pods:.0f} ms in A3 super pods. Ratio {in_racks / in_super_pods:.2f}"
        f" (target {TARGET_RACKS_TO_SUPER_PODS})"
    )
    return in_racks / in_super_pods


def main():
    # As the operator sets it.
    gc.set_threshold(50_000, 20, 100)
    small, large = cluster(SMALL), cluster(LARGE)
    print(f"\nCPU ms for one decision, with its binds; best of {ROUNDS}")
    print(f"{'':18}{'64 pods on':>24}{'':8}{'1,024 pods on':>16}")
    print(f"{'':18}{SMALL:>12,}{LARGE:>12,}{'growth':>8}{LARGE:>16,}")
    growths = []
    for policy in POLICIES:
        few, many = (1000 * seconds_to_decide(world, policy, 64) for world in (small, large))
        fits = policy != "single layer"
        big = f"{1000 * seconds_to_decide(large, policy, 1024):.0f}" if fits else "cannot fit"
        growths.append(many / few)
        print(f"{policy:18}{few:12.0f}{many:12.0f}{many / few:8.1f}{big:>16}", flush=True)
    ratio = racks_to_super_pods(large)
    if max(growths) > TARGET_GROWTH:
        sys.exit(f"Ten times the nodes took over {TARGET_GROWTH} times as long.")
    if ratio > TARGET_RACKS_TO_SUPER_PODS:
        sys.exit(f"Racks took over {TARGET_RACKS_TO_SUPER_PODS} times as long as super pods.")


if __name__ == "__main__":
    main()
