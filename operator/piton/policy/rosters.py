"""The roster of any group, whoever makes its pods."""

from piton.api.base import Key
from piton.model.ledger import Ledger
from piton.model.records import owning_job
from piton.model.roster import Roster
from piton.model.view import View
from piton.policy.guests.rosters import guest_roster


def roster_of(view: View, key: Key, now: float) -> Roster | None:
    """None unless the group exists, is ours, and is still to be run."""
    group = view.groups.get(key)
    if not group or owning_job(group.meta):
        return Roster.of(view, key)
    return guest_roster(view, group, now)


def all_rosters(ledger: Ledger) -> dict[Key, Roster]:
    """As they were when the round began. Ask through `ledger.once`."""
    rosters = (roster_of(ledger.view, group.meta.key, ledger.now) for group in ledger.view.groups)
    return {roster.key: roster for roster in rosters if roster}
