"""Whom one incident is charged to. Cause comes before exit code."""

from collections.abc import Sequence
from typing import NamedTuple

from piton.api.causes import CAUSES, Cause
from piton.api.terms import RoleTerms
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.pod_status import Ending
from piton.recovery.failures import RankFailure
from piton.workloads.gang_info import GangInfo


class Charge(NamedTuple):
    role: RoleTerms
    failure: RankFailure
    is_the_roles: bool
    node: str | None
    """The one that is charged, if any is."""
    life_seconds: float


def charge_for(gang: GangInfo, failures: Sequence[RankFailure], now: float) -> Charge | None:
    members = {seat.rank: (seat.node, pod) for seat, pod in gang.seated}
    alike = [t for t in failures if t.cause is failures[0].cause and t.rank in members]

    def ended_first(failure: RankFailure) -> tuple[float, int, int]:
        pod, role = members[failure.rank][1], gang.terms.role_of(failure.rank)
        at = (_ending(pod).finished_at or pod.failed_at) if pod else None
        return at or now, role.priority if role else 0, failure.rank

    crashed = failures[0].cause is Cause.POD_FAILED
    first = min(alike, key=ended_first) if crashed and alike else next(iter(alike), None)
    if not first or not (role := gang.terms.role_of(first.rank)):
        return None
    node, pod = members[first.rank]
    ending = _ending(pod) if pod else Ending()
    ran = (first.since or now) - (gang.status.running_at or now)
    life = ending.life_seconds if crashed and ending.life_seconds is not None else max(ran, 0)
    if crashed or ending.over_storage_limit:
        own_limit = ending.over_storage_limit or ending.exit_reason == "OOMKilled"
        return Charge(role, first, True, None if own_limit else node, life)
    under_pressure = first.cause is Cause.POD_DISRUPTED and ending.evicted_by_node
    return Charge(
        role,
        first,
        False,
        node if CAUSES[first.cause].charges_node or under_pressure else None,
        life,
    )


def _ending(pod: Pod) -> Ending:
    return pod.ending if pod.outcome else pod.restarts.last
