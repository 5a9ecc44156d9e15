"""Tells a job's own hang from a stall of the storage or network that all jobs share."""

from collections.abc import Iterable
from enum import Enum, auto

from piton.progress.signals import Clock

_FEWEST_JOBS = 3


class Company(Enum):
    ALONE = auto()
    UNKNOWN = auto()
    """Too many jobs have not been looked at since the silence began."""
    STALL = auto()


def company_of(silent: Clock, every: Iterable[Clock], now: float, horizon: float) -> Company:
    """`every` has the most silent clock of each armed job, the silent one's too.

    A job that fell silent over `horizon` seconds earlier has a hang of its own, and does not count.
    """
    # A stall reaches each job at the end of its step, so progress early in the silence says little.
    midpoint = (silent.heard_at + now) / 2
    clocks = [each for each in every if each.heard_at > silent.heard_at - horizon]

    def are_most(number: int) -> bool:
        return number >= _FEWEST_JOBS and 2 * number > len(clocks)

    if are_most(sum(each.heard_at < midpoint and each.silence > 0 for each in clocks)):
        return Company.STALL
    is_unknown = are_most(sum(each.not_before < midpoint for each in clocks))
    return Company.UNKNOWN if is_unknown else Company.ALONE
