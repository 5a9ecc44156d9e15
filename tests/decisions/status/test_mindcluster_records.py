"""What MindCluster's tools find in `vcjob-fault-npu-cm`."""

import pytest

from piton.status.mindcluster_records import fault_node
from tests.simulation.world import World
from tests.support.objects import chip_fault

LEVELS = ("fault_level", "fault_handling", "large_model_fault_level")
REPORTS = {
    "RestartNPU": {"unhealthy": [3], "faults": [chip_fault(3, "RestartNPU")]},
    "PreSeparateNPU": {"unlinked": [3], "faults": [chip_fault(3, "PreSeparateNPU", network=True)]},
    "ManuallySeparateNPU": {"unhealthy": [3], "isolated": [3]},
    "": {"unhealthy": [3]},
}


@pytest.mark.parametrize(("level", "report"), REPORTS.items(), ids=REPORTS)
def test_a_faulty_chip_has_its_level_under_all_three_names(level, report):
    (world := World(1)).report("n0", **report)
    (entry,) = fault_node(world.cache, world.cache.nodes.named("n0"), world.now)["FaultDeviceList"]
    assert (entry["npu_name"], *map(entry.get, LEVELS)) == ("Ascend910-3", level, level, level)
