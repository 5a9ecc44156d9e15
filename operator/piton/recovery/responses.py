"""The answers that a started gang can give to its members' troubles."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from piton.api.causes import Cause
from piton.api.gang import Notice, Seat
from piton.cluster.wording import first_few
from piton.recovery.failures import RankFailure

# Even a forced delete leaves a second, so that the kubelet confirms the process is gone.
FORCE_GRACE_SECONDS = 1


@dataclass(frozen=True)
class Stay:
    notice: Notice | None = None
    wake_at: float | None = None
    reported: Mapping[int, Cause] = field(default_factory=dict)
    """By rank: pods to mark for another controller, which does the deleting."""


@dataclass(frozen=True)
class Restart:
    failures: Sequence[RankFailure]
    """The first one is blamed."""
    grace_seconds: int
    whole: bool = True
    """Otherwise only the troubled pods are replaced."""
    counted: bool = False
    """It spends backoffLimit."""
    checkpoint: bool = False
    """The training processes are asked to save their state first."""
    continues: bool = False
    """It is part of the last incident, not a new one."""
    destination: Sequence[Seat] | None = None
    """Where the pods would go, if that is known already."""
    size: int | None = None
    """How many pods an elastic job is to have, with `destination` for all of them."""

    @property
    def cause(self) -> Cause:
        return self.failures[0].cause


@dataclass(frozen=True)
class HotSwitch:
    """Start a spare pod, and retire the troubled one once the spare runs."""

    failure: RankFailure
    to: Seat
    notice: Notice


@dataclass(frozen=True)
class Fail:
    notice: Notice
    failures: Sequence[RankFailure]


@dataclass(frozen=True)
class Succeed:
    pass


Response = Stay | Restart | HotSwitch | Fail | Succeed


def describe(failures: Sequence[RankFailure]) -> str:
    text = first_few((each.text for each in failures), "; ")
    return text[0].upper() + text[1:]


def left_running(failures: Sequence[RankFailure], advice: str) -> Notice:
    message = f"{describe(failures)}. The job is left running. {advice}"
    return Notice(reason=failures[0].cause, message=message)
