"""The rack policy: where a job starts, and how far its pods move after a fault."""

import random
from collections import Counter
from itertools import product

import pytest

from piton.api.base import Key
from piton.api.resources import NODE
from tests.simulation.diagnosing import reviewed
from tests.simulation.world import World
from tests.support import atlas
from tests.support.objects import FORCE, chip_fault, role

BY_POD = FORCE | {"pod-rescheduling": "on"}
SOFT = {"super-pod-affinity": "soft"}
UB_MEMORY = {"huawei.com/schedule_ubmemory": "true"}


def racks_of(world, name="train"):
    """By rank, like s1r0."""
    pods = sorted(
        world.pods(name).values(),
        key=lambda pod: int(pod["metadata"]["annotations"]["hccl/rankIndex"]),
    )
    return [node.partition("n")[0] for pod in pods if (node := pod["spec"].get("nodeName"))]


def fail(world, rank):
    node = world.gang()["seats"][rank]
    world.break_chip(node["node"], node["chips"][0])
    return world


# Pods, sp-block, ra-block, the free nodes of each super pod's racks, and each rank's rack.
STARTS = [
    (2, 16, 16, [[8, 3, 2]], ["s1r2"] * 2),
    (2, 16, 16, [[1, 1]], []),
    (2, 16, 8, [[1, 1]], ["s1r0", "s1r1"]),
    (2, 16, 8, [[1, 1], [8]], ["s2r0"] * 2),
    (4, 32, 16, [[3, 3, 1]], ["s1r0"] * 2 + ["s1r1"] * 2),
    (4, 32, 16, [[3, 1, 1, 1]], []),
    (4, 16, 16, [[3], [2]], ["s2r0"] * 2 + ["s1r0"] * 2),
    (12, 96, 32, [[8, 8, 8], [8, 5, 3]], ["s2r1"] * 4 + ["s2r0"] * 8),
]


@pytest.mark.parametrize(("pods", "sp", "ra", "free", "racks"), STARTS)
def test_where_a_job_starts(pods, sp, ra, free, racks):
    world = World(super_pod_size=4).add_racks(*free).submit(atlas.job(pods=pods, sp=sp, ra=ra))
    assert racks_of(world) == racks


def fits(super_pods, pods, block, run):
    """By brute force: try each rack for each run."""
    racks = [(s, r) for s, sizes in enumerate(super_pods) for r in range(len(sizes))]
    for choice in product(racks, repeat=pods // run):
        blocks = (choice[at : at + block // run] for at in range(0, len(choice), block // run))
        has_room = all(runs * run <= super_pods[s][r] for (s, r), runs in Counter(choice).items())
        if has_room and all(len({s for s, _ in each}) == 1 for each in blocks):
            return True
    return False


def keeps_the_rules(racks, block, run):
    runs = (racks[at : at + run] for at in range(0, len(racks), run))
    blocks = ({rack[:2] for rack in racks[at : at + block]} for at in range(0, len(racks), block))
    return all(len(set(each)) == 1 for each in (*runs, *blocks))


@pytest.mark.parametrize("seed", range(120))
def test_a_job_is_placed_exactly_when_it_fits_and_so_is_its_restart(seed):
    chance = random.Random(seed)
    free = [
        [chance.randint(0, 5) for _ in range(chance.randint(1, 3))]
        for _ in range(chance.randint(1, 2))
    ]
    run = chance.choice([1, 2, 2, 4])
    block = run * chance.randint(1, 2)
    pods = block * chance.randint(1, 2)
    labels = FORCE | chance.choice([{}, {"inferserviceid": "s"}])
    world = World().add_racks(*free)
    world.submit(atlas.job(pods=pods, sp=8 * block, ra=8 * run, labels=labels))
    racks = racks_of(world)
    assert len(racks) == pods * fits(free, pods, block, run)
    assert keeps_the_rules(racks, block, run)
    if racks:
        lost = racks[rank := chance.randrange(pods)]
        free[int(lost[1]) - 1][int(lost[3])] -= 1
        racks = racks_of(fail(world, rank).wait(5))
        assert len(racks) == pods * fits(free, pods, block, run)
        assert keeps_the_rules(racks, block, run)


def test_a_wait_says_what_counts():
    world = World().add_racks([3, 1, 1, 1]).submit(atlas.job(pods=4, ra=16))
    said = "Needs 1 block of 4 nodes, 2 to a rack; super pod 1 has 2 free. Only whole runs of 2"
    assert world.condition("Scheduled")["message"].startswith(said)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"ra": 24}, "use 1, 2, 4, 8, 16, 32 or 64"),
        ({"pods": 3, "sp": 24, "ra": 16}, "must divide a block of 3 nodes"),
        ({"pods": 1, "chips": 4, "sp": 8}, "use 4"),
        ({"chips": 4}, "each of several pods must ask for 8"),
        ({"pods": 1, "chips": 9}, "Use 1 to 8"),
        ({"pods": 3, "sp": 16}, "divides 24"),
        ({"pods": 1025}, "at most 1024"),
        ({"pods": 136, "sp": 8, "annotations": UB_MEMORY}, "allows 128 pods"),
        ({"policy": "chip2-node16-sp"}, "no policy for huawei.com/npu"),
        ({"policy": "chip8-node8-ra64"}, "Did you mean chip8-node8-ra64-sp?"),
        ({"pods": 1, "chips": 4}, None),
        ({"pods": 1, "chips": 3, "sp": 3, "ra": 2}, None),
    ],
)
def test_validity(options, said):
    errors = [
        each.message for each in reviewed(atlas.job(**options)).findings if each.severity == "error"
    ]
    assert [said in each for each in errors] == ([True] if said else [])


def test_a_scheduler_without_chips_lies_outside_the_blocks():
    roles = {"Scheduler": role(1, 0), "Worker": role(2, family="npu")}
    world = World().add_racks([2]).submit(atlas.job(framework="mindspore", roles=roles, ra=16))
    assert (world.state(), world.table()["rank_count"]) == ("Running", 16)


def test_soft_affinity_takes_whole_blocks_and_then_any_nodes():
    world = (
        World().add_racks([2, 1], [1]).submit(atlas.job(pods=4, sp=16, ra=16, labels=SOFT | BY_POD))
    )
    assert racks_of(world) == ["s1r1", "s2r0", "s1r0", "s1r0"]
    world.add_atlas("s3r0n0", super_pod=3, rack=0)
    assert racks_of(fail(world, 3).wait(1)) == ["s1r1", "s2r0", "s1r0", "s3r0"]


@pytest.mark.parametrize(
    ("racks", "placed"), [([0] * 15 + [5, 5], False), ([0] * 14 + [5, 5], True)]
)
def test_ub_memory_needs_one_group_of_16_racks(racks, placed):
    world = World().add_racks(racks).submit(atlas.job(pods=10, annotations=UB_MEMORY, labels=SOFT))
    assert bool(world.nodes()) == placed


def test_a_service_s_instances_gather_in_a_rack_and_then_in_its_super_pod():
    world = World().add_racks([4, 2], [8, 3], [7, 7])
    for name in "abcdef":
        world.submit(atlas.job(name, labels={"inferserviceid": "chat"}))
    assert [racks_of(world, name)[0] for name in "abcdef"] == ["s2r0"] * 4 + ["s2r1", "s3r0"]


def test_a_service_s_block_that_fits_no_rack_is_placed_all_the_same():
    world = World().add_racks([8, 8]).submit(atlas.job(pods=10, labels={"inferserviceid": "chat"}))
    assert world.state() == "Running"


@pytest.mark.parametrize(
    "report", [{"rack": -2}, {"rack": None}, {"super_pod": -1}, {"unlinked": [8]}]
)
def test_a_node_with_no_place_or_with_a_dead_port_is_left_out(report):
    world = World().add_racks([2])
    world.report("s1r0n1", **report)
    assert not world.submit(atlas.job()).nodes()


def running(labels=BY_POD, ra=16, sp=32, pods=4, **options):
    """Ranks 0 and 1 are in rack 0, and 2 and 3 in rack 1."""
    world = World().add_racks([2] * (pods // 2))
    world.submit(atlas.job(pods=pods, sp=sp, ra=ra, labels=labels, **options))
    assert racks_of(world)[:4] == ["s1r0", "s1r0", "s1r1", "s1r1"]
    return world


def add_idle(world, rack, nodes, super_pod=1):
    for at in range(nodes):
        world.add_atlas(f"s{super_pod}r{rack}n{at + 4}", super_pod=super_pod, rack=rack)


def moved(world, before):
    return [short for short, uid in world.uids().items() if before[short] != uid]


@pytest.mark.parametrize("ra", [8, 16])
def test_a_replacement_stays_in_its_rack(ra):
    world = running(ra=ra)
    add_idle(world, 1, 2)
    add_idle(world, 2, 1)
    before = world.uids()
    assert moved(fail(world, 3).wait(1), before) == ["worker-2"]
    assert racks_of(world)[3] == "s1r1"


@pytest.mark.parametrize("labels", [BY_POD, FORCE | {"process-recover-enable": "on"}])
def test_after_3_seconds_its_rack_run_moves(labels):
    world = running(labels)
    add_idle(world, 2, 2)
    before = world.uids()
    assert "in rack 1 of super pod 1" in fail(world, 3).wait(2).gang()["message"]
    assert moved(world, before) == ["worker-2"]
    assert moved(world.wait(2), before) == ["worker-1", "worker-2"]
    assert racks_of(world) == ["s1r0", "s1r0", "s1r2", "s1r2"]


def test_after_6_seconds_its_block_moves_and_after_12_the_job():
    world = running(pods=8)
    before = world.uids()
    assert len(moved(fail(world, 7).wait(5), before)) == 2
    assert len(moved(world.wait(2), before)) == 4
    assert (len(moved(world.wait(4), before)), world.gang()["attempt"]) == (4, 0)
    assert world.wait(2).gang()["attempt"] == 1


def test_a_block_that_moves_may_change_super_pods():
    world = running(pods=8)
    add_idle(world, 0, 4, super_pod=2)
    assert racks_of(fail(world, 7).wait(7))[3:] == ["s1r1", *["s2r0"] * 4]
    assert world.gang()["attempt"] == 0


def test_a_rack_run_with_rank_0_takes_the_whole_job_with_it():
    world = running()
    add_idle(world, 2, 2)
    assert fail(world, 1).wait(4).gang()["attempt"] == 1
    assert racks_of(world) == ["s1r2", "s1r2", "s1r1", "s1r1"]


def test_under_recover_policy_path_pod_nobody_else_moves():
    world = running(annotations={"huawei.com/recover_policy_path": "pod"})
    add_idle(world, 2, 2)
    before = world.uids()
    assert moved(fail(world, 3).wait(20), before) == ["worker-2"]


@pytest.mark.parametrize(
    ("ra", "spare_rack", "switches"), [(16, 1, True), (16, 2, False), (8, 2, True)]
)
def test_a_hot_switch_keeps_the_rules(ra, spare_rack, switches):
    world = running(FORCE | {"subHealthyStrategy": "hotSwitch"}, ra=ra)
    add_idle(world, spare_rack, 1)
    world.report("s1r1n1", faults=[chip_fault(8, "SubHealthFault", family="npu")])
    assert ("s1r1n1" not in world.wait(20).nodes()) == switches


def test_a_warm_spare_is_kept_where_it_could_be_used():
    world = running(annotations={"piton.sh/spare-nodes": "2"})
    add_idle(world, 1, 1)
    add_idle(world, 2, 1)
    assert [seat["node"] for seat in world.wait(120).gang()["spares"]] == ["s1r1n4"]


def test_an_elastic_job_grows_by_rack_runs():
    job = atlas.job(pods=8, ra=16, labels={"piton.sh/elastic": "true"})
    job["spec"]["runPolicy"] = {"schedulingPolicy": {"minAvailable": 2}}
    world = World().add_racks([3, 3, 1]).submit(job).wait(15)
    assert racks_of(world) == ["s1r0", "s1r0", "s1r1", "s1r1"]


def test_a_member_whose_node_is_deleted_does_not_free_the_others_from_their_rack():
    world = running()
    add_idle(world, 1, 1)
    add_idle(world, 2, 1)
    world.remove(NODE, Key("", "s1r1n1"))
    assert racks_of(world.wait(90))[2:] == ["s1r1", "s1r1"]


def test_an_edit_of_ra_block_waits_for_the_next_attempt():
    world = running().edit({"metadata": {"annotations": {"ra-block": "32"}}})
    add_idle(world, 1, 1)
    add_idle(world, 2, 4)
    assert racks_of(fail(world, 3).wait(20)) == ["s1r0", "s1r0", "s1r1", "s1r1"]
    assert racks_of(fail(world, 0).wait(5)) == ["s1r2"] * 4
