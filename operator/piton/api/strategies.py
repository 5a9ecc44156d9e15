"""What a job does on slow hardware. Adding a strategy is adding a row."""

from enum import StrEnum
from typing import NamedTuple


class SubHealthStrategy(StrEnum):
    IGNORE = "ignore"
    GRACE_EXIT = "graceExit"
    FORCE_EXIT = "forceExit"
    HOT_SWITCH = "hotSwitch"


class StrategyRow(NamedTuple):
    tolerates_sub_health: bool
    """The job stays on slow hardware, and may be placed on it."""
    checkpoints: bool
    """Before the job restarts elsewhere, it is asked to save its state and given time to."""
    starts_spare: bool
    """A spare pod takes over the slow rank while the job runs on."""


STRATEGIES = {
    SubHealthStrategy.IGNORE: StrategyRow(
        tolerates_sub_health=True, checkpoints=False, starts_spare=False
    ),
    SubHealthStrategy.GRACE_EXIT: StrategyRow(
        tolerates_sub_health=False, checkpoints=True, starts_spare=False
    ),
    SubHealthStrategy.FORCE_EXIT: StrategyRow(
        tolerates_sub_health=False, checkpoints=False, starts_spare=False
    ),
    SubHealthStrategy.HOT_SWITCH: StrategyRow(
        tolerates_sub_health=False, checkpoints=True, starts_spare=True
    ),
}
