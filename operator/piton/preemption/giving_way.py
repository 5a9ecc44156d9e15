"""A running gang gives up what a waiting gang's stored plan asks of it."""

from collections.abc import Sequence

from piton.api.base import Key
from piton.api.gang import Cause, Victim
from piton.cluster.snapshot.snapshot import Ledger
from piton.recovery.failures import Trouble
from piton.recovery.holds import as_hold
from piton.recovery.responses import Restart
from piton.workloads.gang_info import Roster
from piton.workloads.lookup import roster_of


def give_up_spares(ledger: Ledger, roster: Roster) -> Roster:
    asked = {each.spare for each in _asked_of(ledger, roster)}
    return roster.changed(spares=tuple(s for s in roster.status.spares if s.node not in asked))


def eviction(ledger: Ledger, roster: Roster) -> Restart | None:
    requests = [each for each in _asked_of(ledger, roster) if not each.spare]
    if not requests:
        return None
    if not (asked := next((each for each in requests if not each.ranks), None)):
        return _shrink(ledger, roster, requests)
    cause = Cause.MOVED if asked.destination else Cause.PREEMPTED
    return Restart(
        [Trouble(cause, -1, asked.message)],
        ledger.view.settings.grace_over_time,
        checkpoint=True,
        destination=asked.destination,
    )


def _shrink(ledger: Ledger, roster: Roster, requests: Sequence[Victim]) -> Restart | None:
    """The pods that stay keep their places, and close up their ranks."""
    leaving = {rank for each in requests for rank in each.ranks}
    kept = sorted((s for s in roster.status.seats if s.rank not in leaving), key=lambda s: s.rank)
    if not roster.terms.elastic or len(kept) not in roster.asked.sizes:
        # It was edited since. It stops whole only if a new plan says so.
        return None
    holds = [as_hold(roster, s).model_copy(update={"rank": rank}) for rank, s in enumerate(kept)]
    text = f"it shrinks from {roster.terms.replicas} to {len(kept)} pods: {requests[0].message}"
    return Restart(
        [Trouble(Cause.SHRUNK, -1, text)],
        ledger.view.settings.grace_over_time,
        checkpoint=True,
        destination=holds,
        size=len(kept),
    )


def _asked_of(ledger: Ledger, roster: Roster) -> list[Victim]:
    """The plan must be stored, or a crash could lose the hold. It must also still stand."""
    return [
        victim
        for taker, victim in ledger.once(_stored_requests).get(roster.key, ())
        if victim.attempt == roster.status.attempt
        and (status := ledger.status_of(taker))
        and status.reclaim
        and victim in status.reclaim.victims
    ]


def _stored_requests(ledger: Ledger) -> dict[Key, list[tuple[Key, Victim]]]:
    view = ledger.view
    requests: dict[Key, list[tuple[Key, Victim]]] = {}
    for gang in view.gangs if view.settings.preemption else ():
        taker = roster_of(view, gang.meta.key, ledger.now) if gang.status.reclaim else None
        if taker and taker.status.reclaim and not taker.terms.suspended:
            for victim in taker.status.reclaim.victims:
                requests.setdefault(victim.gang, []).append((taker.key, victim))
    return requests
