"""Random faults, lost events, failed writes and crashes break no promise and strand no job."""

from tests.support.chaos import weather


def test_three_seeds_of_ten_thousand_steps():
    actions = {action for seed in range(3) for action in weather(seed).incidents_seen.values()}
    # Storms that never reached a kind of recovery would prove nothing about it.
    assert actions >= {"RestartJob", "RestartPods", "HotSwitch"}
