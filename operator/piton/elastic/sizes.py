"""The largest size of an elastic gang that fits, and that its share allows."""

from bisect import bisect_left, bisect_right
from typing import NamedTuple

from piton.api.gang import Seat
from piton.api.terms import Terms
from piton.cluster.snapshot.snapshot import Snapshot
from piton.elastic.placeholder_pods import PlaceholderPods
from piton.placement.history import avoided_nodes
from piton.placement.idle_room import FEW_PODS, idle_room
from piton.placement.needs import needs_of
from piton.placement.search import seat_gang
from piton.queueing.fair_shares import fair_shares_of
from piton.queueing.queue_limits import affordable, guarantee_room, too_many_nodes
from piton.recovery.holds import as_hold
from piton.workloads.gang_info import GangInfo


class Fit(NamedTuple):
    size: int
    seats: tuple[Seat, ...]
    """A hold for each rank."""


def largest_fit(snapshot: Snapshot, gang: GangInfo, *, above: int = 0, most: int) -> Fit | None:
    """The gang uses a node that it avoids only to reach its smallest size."""
    if most > FEW_PODS:
        # Each size that is tried costs a placeholder for every pod.
        most = min(most, idle_room(snapshot.cache, gang).pods)
    sizes = gang.asked.sizes
    sizes = sizes[bisect_right(sizes, above) : bisect_right(sizes, most)]
    shunned = avoided_nodes(gang) - {seat.node for seat, _ in gang.seated}
    placeholders, tried = PlaceholderPods(snapshot, gang), dict[int, tuple[Seat, ...]]()

    def fails(size: int) -> bool:
        if size not in tried:
            tried[size] = seats_for(snapshot, placeholders.at_size(size))
        is_needless = size > gang.asked.sizes[0] and any(s.node in shunned for s in tried[size])
        return not tried[size] or is_needless

    if not sizes or fails(sizes[0]):
        return None
    size = sizes[bisect_left(sizes, True, key=fails) - 1] if fails(sizes[-1]) else sizes[-1]
    return Fit(size, tried[size])


def seats_for(snapshot: Snapshot, sized: GangInfo | None) -> tuple[Seat, ...]:
    """A resize restarts every pod, so the seats of the gang's running pods count as free."""
    if not sized:
        return ()
    pods = list(sized.pods.values())
    if affordable(snapshot, sized, [pod for pod in pods if not pod.node])[1]:
        return ()
    # A pod on unfit chips needs others too.
    room = guarantee_room(snapshot, sized, pods)
    if room and sum(pod.requirements.units for pod in pods) > room.total:
        return ()
    needs = needs_of(sized)._replace(spans_nodes=sized.terms.distributed, may_share_one_node=True)
    trial = seat_gang(snapshot, sized, pods, needs, to_explain=False)
    if not trial.complete or too_many_nodes(snapshot, sized, trial.seats.values()):
        return ()
    return tuple(sorted((as_hold(sized, s) for s in trial.seats.values()), key=lambda s: s.rank))


def fair_size(snapshot: Snapshot, gang: GangInfo) -> int:
    """The size that the job's share allows. Without preemption, it would never give more back."""
    terms = gang.asked
    due = fair_shares_of(snapshot, terms.resource).due.get(gang.key) if terms.step_units else None
    return terms.replicas if due is None else size_within(terms, due)


def size_within(terms: Terms, units: float) -> int:
    """The largest size that needs no more than `units`, or else the smallest size."""
    steps = int(max(units - terms.least_units, 0)) // terms.step_units if terms.step_units else 0
    return terms.sizes[min(steps, len(terms.sizes) - 1)]
