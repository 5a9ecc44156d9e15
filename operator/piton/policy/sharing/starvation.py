"""A gang that has waited too long has the nodes that are nearest to empty set aside for it."""

import math
from collections import Counter

from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Phase
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.policy.admission import NO_ROOM
from piton.policy.placement.opening import opening_seats
from piton.policy.sharing.standing import standing_of


def starves_at(roster: Roster) -> float:
    status = roster.status
    if status.unplaceable or not status.waiting_since:
        return math.inf
    return status.waiting_since + roster.options.starvation_seconds


def could_ever_fit(ledger: Ledger, roster: Roster) -> bool:
    return not isinstance(opening_seats(ledger.once(_emptied), roster, ever=True), Notice)


def earmarks(ledger: Ledger, roster: Roster) -> tuple[str, ...]:
    """Chosen afresh each time, so that a node which has emptied takes the place of a busy one."""
    if starves_at(roster) > ledger.now or _most_starved(ledger, roster) != roster.key:
        return ()
    busy = Counter[str]()
    for node in ledger.view.our_nodes():
        room = ledger.room(node, roster.key)
        taken = len(room.used | room.held | room.slices.keys())
        # Between equals, the earmark stays where it is.
        busy[node.name] = 2 * taken + (node.name not in roster.status.earmarks)
    seats = opening_seats(ledger.once(_emptied), roster, leanings=busy, ever=True)
    if isinstance(seats, Notice):
        return ()
    with_devices = {pod.uid for pod in roster.candidates if pod.demand.units}
    return tuple(sorted({seat.node for seat in seats if seat.pod_uid in with_devices}))


def _most_starved(ledger: Ledger, asking: Roster) -> Key | None:
    """Only one gang earmarks at a time, or they would drain the cluster between them."""
    standing = standing_of(ledger, asking.terms.resource)

    def is_starved(key: Key) -> bool:
        roster = standing.rosters[key]
        status = asking.status if key == asking.key else ledger.status_of(key) or roster.status
        lacks_room = status.phase is Phase.WAITING and status.reason in NO_ROOM
        return lacks_room and not status.reclaim and starves_at(roster) <= ledger.now

    best = min(
        (each for each in standing.line if is_starved(each.key)),
        key=lambda each: (standing.pools[each.queue].rules.standing, each.precedence),
        default=None,
    )
    return best.key if best else None


def _emptied(ledger: Ledger) -> Ledger:
    """As if every job had ended. What other schedulers run without chips, such as agents, stays."""
    ours = ledger.view.settings.scheduler_name
    jobs = {pod.uid for pod in ledger.view.pods if pod.demand.units or pod.scheduler == ours}
    return ledger.supposing(dict.fromkeys(ledger.statuses, GangStatus()), jobs)
