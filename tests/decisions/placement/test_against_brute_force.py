"""On small random clusters: a placement is valid, and a gang waits only if none would be."""

import random
from collections import Counter
from itertools import combinations, permutations, product

import pytest

from piton.api.resources import CONFIG_MAP
from tests.simulation.world import World
from tests.support.objects import role, switch_map

SEEDS = range(60)


def agrees(world, candidates, is_valid, name="train"):
    """Return whether the job was placed."""
    if nodes := world.nodes(name):
        assert is_valid(nodes), nodes
    else:
        assert not any(map(is_valid, candidates))
    return bool(nodes)


def both_outcomes(case):
    placed = Counter(case(random.Random(seed)) for seed in SEEDS)
    assert min(placed[True], placed[False]) > len(SEEDS) // 10


def test_roles_of_different_sizes():
    def case(chance):
        world, capacity = World(), {}
        for name in "abc":
            used, cpu = chance.sample(range(8), chance.randint(0, 6)), chance.randint(1, 8)
            world.add_node(name)
            world.add_foreign_pod(name, name, used, requests={"cpu": 192 - cpu})
            capacity[name] = (8 - len(used), cpu)
        leader, worker = ((chance.randint(1, 4), chance.randint(0, 4)) for _ in range(2))
        wants = [leader] + [worker] * chance.randint(1, 4)
        roles = {
            "Master": role(1, leader[0], requests={"cpu": leader[1]}),
            "Worker": role(len(wants) - 1, worker[0], requests={"cpu": worker[1]}),
        }

        def is_valid(nodes):
            return all(
                sum(want[part] for want, at in zip(wants, nodes, strict=True) if at == name)
                <= capacity[name][part]
                for name, part in product(capacity, (0, 1))
            )

        return agrees(world.submit(roles=roles), product(capacity, repeat=len(wants)), is_valid)

    both_outcomes(case)


def in_runs(nodes, size, domain):
    runs = (nodes[start : start + size] for start in range(0, len(nodes), size))
    return len(set(nodes)) == len(nodes) and all(len({domain[n] for n in run}) == 1 for run in runs)


@pytest.mark.parametrize(
    "labels", [{}, {"super-pod-affinity": "soft"}, {"app": "mindie-ms-server", "jobID": "a"}]
)
def test_super_pods(labels):
    def case(chance):
        world, domain = World(reserve_nodes=chance.randint(0, 2)), {}
        for name in "abcdefg":
            number = chance.choice([-1, 0, 0, 1, 1, 2])
            world.add_node(name, "module-a3-16", chips=16, super_pod=number)
            if chance.random() < 0.15:
                world.break_chip(name, 0)
            elif number >= 0:
                domain[name] = number
        size, blocks = chance.choice([(1, 5), (2, 1), (2, 2), (3, 1), (3, 2), (4, 1)])
        world.submit(
            pods=size * blocks, chips=16, annotations={"sp-block": str(16 * size)}, labels=labels
        )
        together = 1 if "super-pod-affinity" in labels else size
        groups = set(
            zip(world.marks("super-pod-rank"), map(domain.get, world.nodes()), strict=False)
        )
        assert len(groups) == len(dict(groups))
        candidates = permutations(domain, size * blocks)
        return agrees(world, candidates, lambda nodes: in_runs(nodes, together, domain))

    both_outcomes(case)


def test_levels_before_and_after_a_fault():
    tree = {"default": {"level1": {"label": "rack", "reservedNode": 1}, "level2": {"label": "row"}}}

    def case(chance):
        world, rack, row = World(resource_level_config=tree), {}, {}
        for name in "abcdefg":
            row[name] = chance.choice("001")
            rack[name] = row[name] + chance.choice("xy")
            world.add_node(name, labels={"rack": rack[name], "row": row[name]})
        small, large, pods = chance.choice([(1, 2, 4), (2, 2, 4), (2, 4, 4), (1, 3, 6), (2, 2, 6)])
        config = f"level1={small},level2={large}"
        asked = {"huawei.com/schedule_policy": "multilevel", "huawei.com/affinity-config": config}
        world.submit(pods=pods, annotations=asked, labels={"fault-scheduling": "force"})

        def is_valid(nodes):
            return in_runs(nodes, small, rack) and in_runs(nodes, large, row)

        if not agrees(world, permutations(rack, pods), is_valid):
            return False
        world.break_chip(victim := chance.choice(world.nodes()), 0)
        return agrees(world.settle(), permutations(rack.keys() - {victim}, pods), is_valid)

    both_outcomes(case)


@pytest.mark.parametrize("mode", ["single_layer", "1.0", "2.0"])
def test_switches_with_another_job_in_place(mode):
    large, width = {"tor-affinity": "large-model-schema"}, 3

    def case(chance):
        most_shared = chance.randint(1, 2)
        world = World(nslb_version=mode if mode[0].isdigit() else "1.0", shared_tor_num=most_shared)
        at, rows = {}, [[None] * width for _ in range(5)]
        for switch, position in product(range(5), range(width)):
            if chance.random() < 0.7:
                world.add_node(name := f"n{switch}{position}")
                at[name], rows[switch][position] = (switch, position), len(world.cache.nodes)
        world.put(
            CONFIG_MAP,
            switch_map(rows, width, tor_level=mode if mode[0] == "s" else "double_layer"),
        )
        world.submit("first", chance.choice([2, 4, 5]), labels=large)
        theirs = dict(zip(world.nodes("first"), world.marks("isSharedTor", "first"), strict=False))
        crossed = {at[node][0]: mark for node, mark in theirs.items()}
        crossed = crossed if len(crossed) > 1 else {}
        pods = chance.randint(2, 7 if mode[0].isdigit() else 4)

        def is_valid(nodes):
            switches, positions = {at[n][0] for n in nodes}, Counter(at[n][1] for n in nodes)
            if list(nodes) != sorted(set(nodes)) or len(switches) == 1:
                return list(nodes) == sorted(set(nodes))
            if mode == "single_layer" or pods < 4:
                return False
            met = [crossed[switch] for switch in switches & crossed.keys()]
            if mode == "2.0":
                return "2" not in met and len(met) <= most_shared
            return not met and all(0 <= positions[p] - pods // width <= 1 for p in range(width))

        return agrees(
            world.submit(pods=pods, labels=large),
            combinations(sorted(at.keys() - theirs.keys()), pods),
            is_valid,
        )

    both_outcomes(case)
