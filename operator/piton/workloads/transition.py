"""The result of one step in reconciling a gang: its new status, a time to wake, and actions."""

from typing import NamedTuple, Self

from piton.cluster.actions import Action, earliest
from piton.workloads.gang_info import GangInfo


class Transition(NamedTuple):
    gang: GangInfo
    """With the status that the gang should now have."""
    wake_at: float | None = None
    actions: tuple[Action, ...] = ()
    """What to do to its pods once that status is stored."""

    def then(self, later: Self) -> "Transition":
        wake_at = earliest(self.wake_at, later.wake_at)
        return Transition(later.gang, wake_at, self.actions + later.actions)
