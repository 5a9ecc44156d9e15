"""What a gang does about hardware that works, but slowly."""

from collections.abc import Sequence
from dataclasses import replace

from piton.api import names
from piton.api.gang import Notice, Seat
from piton.api.reasons import Reason
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.placement.search import relocate, spare_pod_seat
from piton.queueing.queue_limits import guarantee_room
from piton.recovery import scope
from piton.recovery.failures import RankFailure, describe
from piton.recovery.responses import FORCE_GRACE_SECONDS, HotSwitch, Response, Restart, Stay
from piton.workloads.gang_info import GangInfo


def on_sub_health(snapshot: Snapshot, gang: GangInfo, slow: Sequence[RankFailure]) -> Response:
    strategy = gang.options.strategy
    if strategy.starts_spare and not gang.external:
        return _hot_switch(snapshot, gang, slow)
    restart = _with_grace(snapshot, scope.restart(snapshot, gang, slow), saves=strategy.checkpoints)
    if restart.counted and scope.over_limit(gang, restart.failures):
        # A slow job beats a failed one.
        return Stay.despite(slow, "It has no restart left in spec.runPolicy.backoffLimit.")
    # An author who chose no strategy, or a hot switch, never asked for the job to stop and wait.
    careful = gang.terms.default_strategy or strategy.starts_spare
    return _if_it_fits(snapshot, gang, restart) if careful else restart


def _hot_switch(snapshot: Snapshot, gang: GangInfo, slow: Sequence[RankFailure]) -> Response:
    pods = {seat.rank: pod for seat, pod in gang.seated if pod}
    if given_up := [each for each in slow if pods[each.rank].asked_to_go]:
        # ClusterD asks to delete a pod when it gives up on a switch that went wrong.
        restart = _with_grace(snapshot, scope.restart(snapshot, gang, given_up), saves=False)
        return replace(restart, counted=False)
    if switch := gang.status.switch:
        if switch.made and not switch.seat:
            return Stay.despite(slow, "There is no room for the spare that ClusterD asked for.")
        return Stay(_switching(slow, switch.rank))
    if any(each.rank in (0, gang.terms.leader_rank) for each in slow):
        # The others cannot follow their rendezvous to another pod, so all start again.
        restart = _with_grace(snapshot, Restart(slow, 0), saves=gang.options.strategy.checkpoints)
        return _if_it_fits(snapshot, gang, restart)
    if scope.clusterd_drives(snapshot, gang):
        advice = "ClusterD starts the switch, and tries once. If it has given up, delete that pod."
        return Stay.despite(slow, advice)
    if (retry_at := gang.status.switch_retry_at or 0) > snapshot.now:
        stay = Stay.despite(slow, "The last spare did not run; another follows.")
        return replace(stay, wake_at=retry_at)
    if not gang.is_settled:
        return Stay.despite(slow, "It switches once all its pods are in place.")
    for failure in slow:
        seat = spare_pod_seat(snapshot, gang, pods[failure.rank])
        if seat and _escapes([seat], [failure]):
            return HotSwitch(failure, seat, _switching(slow, failure.rank))
    why = _guaranteed(snapshot, gang, pods[slow[0].rank].requirements.units)
    where = " that its network policy allows" if gang.terms.layout else ""
    return Stay.despite(slow, f"There is no spare node{where}; it switches when one appears.{why}")


def _with_grace(snapshot: Snapshot, restart: Restart, *, saves: bool) -> Restart:
    """The strategy decides on a checkpoint and the time for it, not label `fault-scheduling`."""
    grace = snapshot.settings.grace_over_time if saves else FORCE_GRACE_SECONDS
    return replace(restart, grace_seconds=grace, checkpoint=saves)


def _if_it_fits(snapshot: Snapshot, gang: GangInfo, restart: Restart) -> Restart | Stay:
    slow_ranks = {each.rank for each in restart.failures}
    moving = gang.members(None if restart.whole else slow_ranks)
    seats = relocate(snapshot, gang, moving, slow_ranks)
    fits = len(seats) == len(moving) and _escapes(seats, restart.failures)
    if fits and not gang.status.replacing:
        return replace(restart, destination=seats)
    advice = "It would not fit elsewhere; it moves when it does."
    advice += _guaranteed(snapshot, gang, sum(pod.requirements.units for pod in moving), moving)
    if gang.terms.default_strategy:
        advice += f" With label {names.SUB_HEALTHY_STRATEGY} it can leave at once, or stay."
    return Stay.despite(restart.failures, advice)


def _guaranteed(
    snapshot: Snapshot, gang: GangInfo, units: float, moving: Sequence[Pod] = ()
) -> str:
    room = guarantee_room(snapshot, gang, moving)
    if not (room and room.total < units <= room.own + room.open):
        return ""
    return f" The free chips are guaranteed to Queue {first_few(room.owed)}."


def _escapes(seats: Sequence[Seat], failures: Sequence[RankFailure]) -> bool:
    """A node that only a pod's label blames still looks healthy to placement."""
    blamed = {(f.rank, f.fault.node) for f in failures if f.fault and f.fault.chip is None}
    return blamed.isdisjoint((seat.rank, seat.node) for seat in seats)


def _switching(slow: Sequence[RankFailure], rank: int) -> Notice:
    message = f"{describe(slow)}. Starting a spare for rank {rank}."
    return Notice(reason=Reason.HOT_SWITCH, message=message)
