"""What a gang does about hardware that works, but slowly."""

from collections.abc import Sequence
from dataclasses import replace

from piton.api import names
from piton.api.gang import Notice, Seat
from piton.api.reasons import Reason
from piton.api.settings import SubHealthStrategy
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.search import relocate, spare_seat
from piton.recovery import scope
from piton.recovery.failures import Trouble
from piton.recovery.responses import (
    FORCE_GRACE_SECONDS,
    Fail,
    Relieve,
    Response,
    Restart,
    Stay,
    left_running,
    told,
)
from piton.workloads.gang_info import Roster


def on_sub_health(ledger: Ledger, roster: Roster, slow: Sequence[Trouble]) -> Response:
    strategy = roster.options.sub_health
    switches = strategy is SubHealthStrategy.HOT_SWITCH
    if switches and not roster.guest:
        return _hot_switch(ledger, roster, slow)
    graceful = strategy is not SubHealthStrategy.FORCE_EXIT
    restart = _leaving(ledger, scope.restart(ledger, roster, slow), graceful=graceful)
    if isinstance(scope.within_limit(roster, restart), Fail):
        # A slow job beats a failed one.
        return Stay(left_running(slow, "It has no restart left in spec.runPolicy.backoffLimit."))
    # Its author never asked to trade a slow job for a waiting one.
    careful = roster.terms.default_strategy or switches
    return _if_it_fits(ledger, roster, restart) if careful else restart


def _hot_switch(ledger: Ledger, roster: Roster, slow: Sequence[Trouble]) -> Response:
    pods = {seat.rank: pod for seat, pod in roster.seated if pod}
    if given_up := [each for each in slow if pods[each.rank].asked_to_go]:
        # ClusterD's way out of a switch that went wrong.
        restart = _leaving(ledger, scope.restart(ledger, roster, given_up), graceful=False)
        return replace(restart, counted=False)
    if switch := roster.status.switch:
        if switch.made and not switch.seat:
            return Stay(
                left_running(slow, "There is no room for the spare that ClusterD asked for.")
            )
        return Stay(_switching(slow, switch.rank))
    if any(each.rank in (0, roster.terms.leader_rank) for each in slow):
        # The others cannot follow their rendezvous to another pod, so all start again.
        return _if_it_fits(ledger, roster, _leaving(ledger, Restart(slow, 0), graceful=True))
    if scope.clusterd_drives(ledger, roster):
        advice = "ClusterD starts the switch, and tries once. If it has given up, delete that pod."
        return Stay(left_running(slow, advice))
    if (retry_at := roster.status.switch_retry_at or 0) > ledger.now:
        return Stay(left_running(slow, "The last spare did not run; another follows."), retry_at)
    if not roster.is_settled:
        return Stay(left_running(slow, "It switches once all its pods are in place."))
    for trouble in slow:
        seat = spare_seat(ledger, roster, pods[trouble.rank])
        if seat and _escapes([seat], [trouble]):
            return Relieve(trouble, seat, _switching(slow, trouble.rank))
    return Stay(left_running(slow, "There is no spare node; it switches when one appears."))


def _leaving(ledger: Ledger, restart: Restart, *, graceful: bool) -> Restart:
    """The strategy decides how gently, whatever `fault-scheduling` says."""
    grace = ledger.view.settings.grace_over_time if graceful else FORCE_GRACE_SECONDS
    return replace(restart, grace_seconds=grace, checkpoint=graceful)


def _if_it_fits(ledger: Ledger, roster: Roster, restart: Restart) -> Restart | Stay:
    moving = roster.members(None if restart.whole else {each.rank for each in restart.troubles})
    seats = relocate(ledger, roster, moving, {each.rank for each in restart.troubles})
    fits = len(seats) == len(moving) and _escapes(seats, restart.troubles)
    if fits and not roster.status.replacing:
        return replace(restart, destination=seats)
    advice = "It would not fit elsewhere; it moves when it does."
    if roster.terms.default_strategy:
        advice += f" With label {names.SUB_HEALTHY_STRATEGY} it can leave at once, or stay."
    return Stay(left_running(restart.troubles, advice))


def _escapes(seats: Sequence[Seat], troubles: Sequence[Trouble]) -> bool:
    """A node that only a pod's label blames still looks healthy to placement."""
    blamed = {
        (each.rank, each.fault.node) for each in troubles if each.fault and each.fault.chip is None
    }
    return blamed.isdisjoint((seat.rank, seat.node) for seat in seats)


def _switching(slow: Sequence[Trouble], rank: int) -> Notice:
    return Notice(
        reason=Reason.HOT_SWITCH, message=f"{told(slow)}. Starting a spare for rank {rank}."
    )
