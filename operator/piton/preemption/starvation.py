"""A gang that has waited too long has the nodes that are nearest to empty set aside for it."""

from piton.api.gang import GangStatus
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.initial_seats import least_seats
from piton.queueing.admission import NO_ROOM
from piton.queueing.fair_shares import standing_of
from piton.workloads.external.sizing import is_replica
from piton.workloads.gang_info import Roster


def could_ever_fit(ledger: Ledger, roster: Roster) -> bool:
    return bool(least_seats(ledger.once(_emptied), roster, leanings={}))


def earmarks(ledger: Ledger, roster: Roster) -> tuple[str, ...] | None:
    """Chosen afresh each time, so that a node which has emptied takes the place of a busy one.

    None if no drain would make room.
    """
    if not _is_starved(ledger, roster, roster.status) or _is_outranked(ledger, roster):
        return ()
    busy, marked = ledger.fences.chips_given(besides=roster.key), set(roster.status.earmarks)
    for node in ledger.view.our_nodes():
        taken = max(busy[node.name], len(ledger.view.pods.tenancy(node.name).used))
        # Between equals, the earmark stays where it is.
        busy[node.name] = 2 * taken + (node.name not in marked)
    seats = least_seats(ledger.once(_drained), roster, leanings=busy)
    if not seats:
        return None
    with_devices = {pod.uid for pod in roster.candidates if pod.demand.units}
    return tuple(sorted({seat.node for seat in seats if seat.pod_uid in with_devices}))


def _is_starved(ledger: Ledger, roster: Roster, status: GangStatus) -> bool:
    return status.wait_reason in NO_ROOM and not status.reclaim and roster.starves_at <= ledger.now


def _is_outranked(ledger: Ledger, asking: Roster) -> bool:
    """Only one gang earmarks at a time, or they would drain the cluster between them."""
    standing = standing_of(ledger, asking.terms.resource)
    for key in standing.by_seniority:
        if key == asking.key:
            return False
        other = standing.rosters[key]
        status = ledger.status_of(key) or other.status
        if _is_starved(ledger, other, status) and not status.outlasted:
            return True
    return True


def _emptied(ledger: Ledger) -> Ledger:
    """As if every job had ended. What other schedulers run without chips, such as agents, stays."""
    statuses = dict.fromkeys(ledger.statuses, GangStatus())
    return ledger.supposing(statuses, {pod.uid for pod in _workers(ledger)}, reserving_anew=True)


def _drained(ledger: Ledger) -> Ledger:
    """As it would be after waiting long enough. The replicas of a service never end."""
    ending = {pod.uid for pod in _workers(ledger) if not (is_replica(pod) and pod.is_live)}
    return ledger.supposing(dict.fromkeys(ledger.statuses, GangStatus()), ending)


def _workers(ledger: Ledger) -> list[Pod]:
    ours = ledger.view.settings.scheduler_name
    return [pod for pod in ledger.view.pods if pod.demand.units or pod.scheduler == ours]
