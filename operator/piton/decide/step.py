"""What each phase of a gang hands back."""

from typing import NamedTuple

from piton.model.actions import Delete
from piton.model.roster import Roster


class Step(NamedTuple):
    roster: Roster
    """With the status that the gang should now have."""
    wake_at: float | None = None
    deletes: tuple[Delete, ...] = ()
