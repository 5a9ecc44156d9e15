"""Volumes."""

from piton.model.actions import Action
from piton.model.ledger import Ledger
from piton.model.roster import Roster


def volume_writes(ledger: Ledger, roster: Roster) -> list[Action]:
    return []
