"""A gang that has waited too long has the nodes that are nearest to empty set aside for it."""

import math

from piton.api.gang import GangStatus, Phase
from piton.model.ledger import Ledger
from piton.model.roster import Roster
from piton.policy.admission import NO_ROOM
from piton.policy.placement.opening import least_seats
from piton.policy.sharing.standing import standing_of


def starves_at(roster: Roster) -> float:
    status = roster.status
    if status.unplaceable or not status.waiting_since:
        return math.inf
    return status.waiting_since + roster.options.starvation_seconds


def could_ever_fit(ledger: Ledger, roster: Roster) -> bool:
    return bool(least_seats(ledger.once(_emptied), roster, leanings={}))


def earmarks(ledger: Ledger, roster: Roster) -> tuple[str, ...]:
    """Chosen afresh each time, so that a node which has emptied takes the place of a busy one."""
    if not _is_starved(ledger, roster, roster.status) or _is_outranked(ledger, roster):
        return ()
    busy, marked = ledger.fences.chips_given(besides=roster.key), set(roster.status.earmarks)
    for node in ledger.view.our_nodes():
        taken = max(busy[node.name], len(ledger.view.pods.tenancy(node.name).used))
        # Between equals, the earmark stays where it is.
        busy[node.name] = 2 * taken + (node.name not in marked)
    seats = least_seats(ledger.once(_emptied), roster, leanings=busy)
    with_devices = {pod.uid for pod in roster.candidates if pod.demand.units}
    return tuple(sorted({seat.node for seat in seats if seat.pod_uid in with_devices}))


def _is_starved(ledger: Ledger, roster: Roster, status: GangStatus) -> bool:
    lacks_room = status.phase is Phase.WAITING and status.reason in NO_ROOM
    return lacks_room and not status.reclaim and starves_at(roster) <= ledger.now


def _is_outranked(ledger: Ledger, asking: Roster) -> bool:
    """Only one gang earmarks at a time, or they would drain the cluster between them."""
    standing = standing_of(ledger, asking.terms.resource)
    for key in standing.by_seniority:
        if key == asking.key:
            return False
        other = standing.rosters[key]
        if _is_starved(ledger, other, ledger.status_of(key) or other.status):
            return True
    return True


def _emptied(ledger: Ledger) -> Ledger:
    """As if every job had ended. What other schedulers run without chips, such as agents, stays."""
    ours = ledger.view.settings.scheduler_name
    jobs = {pod.uid for pod in ledger.view.pods if pod.demand.units or pod.scheduler == ours}
    return ledger.supposing(dict.fromkeys(ledger.statuses, GangStatus()), jobs)
