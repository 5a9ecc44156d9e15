"""Random faults, lost events, failed writes and crashes break no promise and strand no job."""

import pytest

from tests.simulation.atlas_storm import AtlasStorm
from tests.simulation.checked_storm import CheckedStorm
from tests.simulation.rush import rush
from tests.simulation.storm import weather
from tests.support.atlas import RACKS


def test_three_seeds_of_ten_thousand_steps():
    incidents = [each for seed in range(3) for each in weather(seed).incidents_seen.values()]
    # Storms that never reached a kind of recovery would prove nothing about it.
    assert {each["action"] for each in incidents} >= {
        "RestartJob",
        "RestartPods",
        "HotSwitch",
        "RestartInPlace",
    }
    assert {each["cause"] for each in incidents} >= {"Preempted", "Shrunk", "Resized"}
    late = {each["cause"] for each in incidents if "later report" in each["message"]}
    assert late >= {"CardUnhealthy", "NodeUnhealthy"}


def test_a_storm_in_a_tree_of_queues():
    assert weather(3).evictions()


def test_a_storm_with_checks_and_hangs_takes_out_only_the_bad_node():
    # The storm itself rejects a good node's failure. Its path varies with Python's hash seed, so it
    # does not always reach a hang or the bad node.
    assert "Passed" in weather(0, kind=CheckedStorm).verdicts


def test_a_storm_in_racks_and_on_shared_chips():
    storm = weather(3, 4000, AtlasStorm)
    assert storm.recovered >= {RACKS, "chip1-softShareDev"}
    assert storm.most_sharers > 1


def test_in_a_rush_nobody_starves_and_no_eviction_loops():
    assert rush(0).evictions.total() > 5


def test_the_rush_starves_a_big_job_if_nothing_is_earmarked():
    with pytest.raises(AssertionError, match="starves"):
        rush(0, preemption=False, starvation_seconds=10**9)
