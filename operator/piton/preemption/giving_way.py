"""The victim's side: a running gang gives up what a waiting gang's stored reclaim asks of it."""

from collections.abc import Sequence

from piton.api.base import Key
from piton.api.causes import Cause
from piton.api.gang import Victim
from piton.cluster.snapshot.snapshot import Snapshot
from piton.recovery.holds import as_hold
from piton.recovery.responses import Restart, planned_restart
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import gang_of


def give_up_spares(snapshot: Snapshot, gang: GangInfo) -> GangInfo:
    asked = {each.spare for each in _asked_of(snapshot, gang)}
    return gang.changed(spares=tuple(s for s in gang.status.spares if s.node not in asked))


def eviction(snapshot: Snapshot, gang: GangInfo) -> Restart | None:
    requests = [each for each in _asked_of(snapshot, gang) if not each.spare]
    if not requests:
        return None
    if not (asked := next((each for each in requests if not each.ranks), None)):
        return _shrink(snapshot, gang, requests)
    cause = Cause.MOVED if asked.destination else Cause.PREEMPTED
    return planned_restart(snapshot, cause, asked.message, asked.destination)


def _shrink(snapshot: Snapshot, gang: GangInfo, requests: Sequence[Victim]) -> Restart | None:
    """The ranks that stay keep their seats, and are numbered again from 0."""
    leaving = {rank for each in requests for rank in each.ranks}
    kept = sorted((s for s in gang.status.seats if s.rank not in leaving), key=lambda s: s.rank)
    if not gang.terms.elastic or len(kept) not in gang.asked.sizes:
        # The job was edited since it was asked. It stops whole only if a new reclaim says so.
        return None
    holds = [as_hold(gang, s).changed(rank=rank) for rank, s in enumerate(kept)]
    text = f"it shrinks from {gang.terms.replicas} to {len(kept)} pods: {requests[0].message}"
    return planned_restart(snapshot, Cause.SHRUNK, text, holds, size=len(kept))


def _asked_of(snapshot: Snapshot, gang: GangInfo) -> list[Victim]:
    """A reclaim must be stored, or an operator crash could lose its holds, and not withdrawn."""
    return [
        victim
        for taker, victim in snapshot.once(_stored_requests).get(gang.key, ())
        if victim.attempt == gang.status.attempt
        and (status := snapshot.status_of(taker))
        and status.reclaim
        and victim in status.reclaim.victims
    ]


def _stored_requests(snapshot: Snapshot) -> dict[Key, list[tuple[Key, Victim]]]:
    cache = snapshot.cache
    requests: dict[Key, list[tuple[Key, Victim]]] = {}
    for gang in cache.gangs if cache.settings.preemption else ():
        taker = gang_of(cache, gang.meta.key, snapshot.now) if gang.status.reclaim else None
        if taker and taker.status.reclaim and not taker.terms.suspended:
            for victim in taker.status.reclaim.victims:
                requests.setdefault(victim.gang, []).append((taker.key, victim))
    return requests
