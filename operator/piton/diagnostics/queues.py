"""`piton queues`: each queue's share and use, and who waits in it."""

import math
from collections.abc import Iterator, Sequence

from piton.api import resources
from piton.api.base import Time, Wire
from piton.api.gang import Phase
from piton.api.quantity import UNIT
from piton.cluster.hardware.chips import BY_RESOURCE, Family
from piton.cluster.objects.queue import Queue
from piton.cluster.snapshot.snapshot import Ledger
from piton.diagnostics.visible_cluster import WHO_HAS_WHAT, Answer, NoAnswerError, Sight
from piton.queueing.fair_shares import standing_of, use_of
from piton.queueing.turns import places_in
from piton.workloads.gang_info import Roster
from piton.workloads.lookup import all_rosters

KINDS = (
    resources.NODE,
    resources.PRIORITY_CLASS,
    resources.CONFIG_MAP,
    resources.REPLICA_SET,
    resources.STATEFUL_SET,
    resources.QUEUE,
    *WHO_HAS_WHAT,
)


class Account(Wire):
    """One queue's part of one resource. What could not be worked out is absent."""

    queue: str
    resource: str
    state: str
    policy: str
    tier: int
    weight: int | None = None
    cap: int | None = None
    used: int
    share: int | None = None
    demand: int | None = None
    """What its jobs ask for, whether they run or wait."""


class Waiter(Wire):
    job: str
    queue: str
    place: int | None = None
    """In its queue's line. A job that could not start even on an idle cluster has none."""
    resource: str
    devices: int
    since: Time
    reason: str


class Queues(Answer):
    accounts: tuple[Account, ...]
    waiting: tuple[Waiter, ...]


def queues(sight: Sight, namespace: str = "", names: Sequence[str] = ()) -> Queues:
    """With a namespace, only its jobs are listed as waiting."""
    if not sight.sees_in(namespace, resources.GANG):
        sight.insist_on(resources.QUEUE)
    for name in (each for each in names if sight.sees(resources.QUEUE)):
        if not sight.view.queues.named(name):
            raise NoAnswerError(f"there is no Queue {name}")
    ledger, sees_all = Ledger(sight.view, sight.now), sight.sees(*KINDS)
    rosters = ledger.once(all_rosters).values()
    asked = {each.terms.resource for each in rosters if each.terms.resource}
    offered = {family.resource for family, total in ledger.total_chips.items() if total}
    held = {each for q in sight.view.queues for each in q.status.allocated if each in BY_RESOURCE}
    accounts = (
        _account(ledger, queue, resource, sees_all=sees_all)
        for resource in sorted(asked | offered | held) or [Family.ASCEND_910.resource]
        for queue in sorted(sight.view.queues, key=lambda each: (each.rules.standing, each.name))
        if not names or queue.name in names
    )
    theirs = (
        each
        for each in rosters
        if namespace in ("", each.key.namespace) and (not names or each.group.queue in names)
    )
    waiting = (waiter for each in theirs for waiter in _waiter(ledger, each, sees_all=sees_all))
    return Queues(
        accounts=tuple(accounts),
        waiting=tuple(
            sorted(waiting, key=lambda w: (w.queue, w.place or math.inf, w.since, w.job))
        ),
        unseen=sight.unseen(KINDS),
    )


def _account(ledger: Ledger, queue: Queue, resource: str, *, sees_all: bool) -> Account:
    cap, rules = queue.spec.capability.get(resource), queue.rules
    account = Account(
        queue=queue.name,
        resource=resource,
        state=queue.state,
        policy=rules.policy,
        tier=rules.tier,
        weight=rules.weight if rules.is_fair else None,
        cap=None if cap is None else cap // UNIT,
        used=queue.status.allocated.get(resource, 0) // UNIT,
    )
    if not sees_all:
        return account
    standing, used = standing_of(ledger, resource), use_of(ledger, resource).get(queue.name, 0)
    figures = {"share": standing.shares[queue.name], "demand": standing.demands[queue.name]}
    return account.model_copy(update=figures | {"used": used})


def _waiter(ledger: Ledger, roster: Roster, *, sees_all: bool) -> Iterator[Waiter]:
    status, queue, resource = roster.status, roster.group.queue, roster.terms.resource
    has_pods_to_place = roster.unseated or not roster.guest
    if not ((status.is_unplaced or status.backlog) and has_pods_to_place):
        return
    places = ledger.derived(places_in, queue, resource) if sees_all and resource else {}
    lacking = sum(pod.demand.units for pod in roster.unseated)
    yield Waiter(
        job=str(roster.job),
        queue=queue,
        place=places.get(roster.key),
        resource=resource,
        devices=lacking if status.phase is Phase.RUNNING else roster.terms.units,
        since=status.waiting_since or status.since or roster.group.meta.creation_timestamp,
        reason=status.wait_reason or status.reason,
    )
