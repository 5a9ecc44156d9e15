"""The seats with which a waiting gang could start, within its queue's limits."""

from collections.abc import Mapping

from piton.api.gang import Notice, Seat
from piton.api.reasons import Reason
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.greedy import Trial
from piton.placement.history import strict_objection
from piton.placement.needs import Needs, needs_of
from piton.placement.search import seat_gang
from piton.placement.shortfall import explain
from piton.queueing.queue_limits import affordable, too_many_nodes
from piton.workloads.external.sizing import by_need, short_roles
from piton.workloads.gang_info import Roster


def opening_seats(ledger: Ledger, roster: Roster) -> tuple[Seat, ...] | Notice:
    """For all of its pods, or else for its minimum."""
    pods = _by_need(roster)
    allowed, over_limit = affordable(ledger, roster, pods)
    if over_limit and allowed < roster.minimum:
        # Another queue's guarantee must not hide what would stop the gang anyway.
        is_guarantee = over_limit.reason == Reason.NOT_ENOUGH_CHIPS
        if is_guarantee and not (trial := next_trial(ledger, roster)).complete:
            return _why_not(ledger, roster, trial)
        return over_limit
    for size in dict.fromkeys((allowed, roster.minimum)):
        needs, is_last = _needs(roster, size), size == roster.minimum
        trial = seat_gang(ledger, roster, pods[:size], needs, to_explain=is_last)
        over_limit = too_many_nodes(ledger, roster, trial.seats.values())
        if not over_limit and (trial.complete or _is_enough(roster, trial.seats)):
            return _by_rank(trial)
    if over_limit and trial.complete:
        return over_limit
    return _why_not(ledger, roster, trial)


def _why_not(ledger: Ledger, roster: Roster, trial: Trial) -> Notice:
    size_field = "minAvailable" if roster.terms.elastic else "replicas"
    return strict_objection(ledger, roster, trial) or explain(trial.telling, size_field)


def least_seats(
    ledger: Ledger, roster: Roster, *, leanings: Mapping[str, int] | None = None
) -> tuple[Seat, ...]:
    """For its next pods, in a supposition. With `leanings`, other queues' demand is left out."""
    pods = next_pods(roster)
    if not pods or affordable(ledger, roster, pods, ever=leanings is not None)[1]:
        return ()
    needs = _needs(roster, len(pods))
    trial = seat_gang(ledger, roster, pods, needs, leanings=leanings, to_explain=False)
    fits = trial.complete and not too_many_nodes(ledger, roster, trial.seats.values())
    return _by_rank(trial) if fits else ()


def next_trial(ledger: Ledger, roster: Roster) -> Trial:
    """For its next pods, whatever its queue allows. If it fails, every node has been asked."""
    pods = next_pods(roster)
    return seat_gang(ledger, roster, pods, _needs(roster, len(pods))).telling


def next_units(roster: Roster) -> int:
    return sum(pod.demand.units for pod in next_pods(roster))


def next_pods(roster: Roster) -> list[Pod]:
    """Its minimum, or once that runs, one more."""
    return _by_need(roster)[: max(roster.minimum - len(roster.seated), 1)]


def _needs(roster: Roster, size: int) -> Needs:
    return needs_of(roster)._replace(may_share_one_node=size == roster.terms.replicas)


def _by_rank(trial: Trial) -> tuple[Seat, ...]:
    return tuple(sorted(trial.seats.values(), key=lambda seat: seat.rank))


def _by_need(roster: Roster) -> list[Pod]:
    if roster.guest:
        return by_need(roster.group.spec, roster.candidates)
    return sorted(roster.candidates, key=roster.turn_of)


def _is_enough(roster: Roster, seats: Mapping[str, Seat]) -> bool:
    """A guest's pods may differ in any way, and one that fits nowhere must not stop the rest."""
    if not roster.guest or len(seats) < roster.minimum:
        return False
    return not short_roles(roster.group.spec, [roster.pods[uid] for uid in seats])
