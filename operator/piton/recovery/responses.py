"""The responses that a started gang can give to its members' failures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from piton.api.causes import Cause
from piton.api.gang import Notice, Seat
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery.failures import RankFailure, describe

# Even a forced delete leaves a second, so that the kubelet confirms the process is gone.
FORCE_GRACE_SECONDS = 1


@dataclass(frozen=True)
class Stay:
    notice: Notice | None = None
    wake_at: float | None = None
    reported: Mapping[int, Cause] = field(default_factory=dict)
    """By rank: pods to mark for another controller, which does the deleting."""

    @staticmethod
    def despite(failures: Sequence[RankFailure], advice: str) -> "Stay":
        message = f"{describe(failures)}. The job is left in place. {advice}"
        return Stay(Notice(reason=failures[0].cause, message=message))


@dataclass(frozen=True)
class Restart:
    failures: Sequence[RankFailure]
    """The first one is blamed."""
    grace_seconds: int
    whole: bool = True
    """If false, only the pods that failed are replaced."""
    counted: bool = False
    """The restart spends backoffLimit."""
    checkpoint: bool = False
    """The training processes are asked to save their state first."""
    continues: bool = False
    """The restart is part of the last incident, not a new one."""
    destination: Sequence[Seat] | None = None
    """Where the pods would go, if that is known already."""
    size: int | None = None
    """How many pods an elastic job is to have, with `destination` for all of them."""

    @property
    def cause(self) -> Cause:
        return self.failures[0].cause


@dataclass(frozen=True)
class HotSwitch:
    """Start a spare pod, and retire the slow one once the spare runs."""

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


def planned_restart(
    snapshot: Snapshot, cause: Cause, text: str, seats: Sequence[Seat], size: int | None = None
) -> Restart:
    """A restart for which no member has failed, so the job has time to save a checkpoint."""
    failure, grace = RankFailure(cause, Seat.NO_RANK, text), snapshot.settings.grace_over_time
    return Restart([failure], grace, checkpoint=True, destination=seats, size=size)
