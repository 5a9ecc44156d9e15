"""`piton queues`: each queue's share and use, and who waits in it."""

import math
from collections.abc import Sequence

from piton.api import resources
from piton.api.base import Time, Wire
from piton.api.gang import Phase
from piton.api.quantity import UNIT, Amount, tidy
from piton.cluster.hardware.families import BY_RESOURCE, Family
from piton.cluster.objects.queue import Queue
from piton.cluster.snapshot.snapshot import Snapshot
from piton.diagnostics.errors import NoAnswerError
from piton.diagnostics.visible_cluster import WORKLOAD_KINDS, Answer, VisibleCluster
from piton.preemption.latest_start import latest_start
from piton.queueing.fair_shares import fair_shares_of, use_of
from piton.queueing.turns import places_in
from piton.workloads.gang_info import GangInfo
from piton.workloads.lookup import all_gangs

KINDS = (
    resources.NODE,
    resources.PRIORITY_CLASS,
    resources.CONFIG_MAP,
    resources.REPLICA_SET,
    resources.STATEFUL_SET,
    resources.BATCH_JOB,
    resources.QUEUE,
    *WORKLOAD_KINDS,
)


class Account(Wire):
    """One queue's part of one resource. What could not be worked out is absent."""

    queue: str
    parent: str | None = None
    """Absent at the top level. A parent's figures include its children's."""
    resource: str
    state: str
    policy: str
    tier: int
    weight: int | None = None
    cap: Amount | None = None
    deserved: int | None = None
    used: Amount
    share: int | None = None
    demand: Amount | None = None
    """What the queue's jobs ask for, whether they run or wait."""


class Waiter(Wire):
    job: str
    queue: str
    place: int | None = None
    """Its position in the queue. Absent if it could not start even on an idle cluster."""
    resource: str
    devices: Amount
    since: Time
    reason: str
    latest_start: Time | None = None
    """Absent unless time limits give one. `piton explain` says why."""


class Queues(Answer):
    accounts: tuple[Account, ...]
    waiting: tuple[Waiter, ...]


def queue_report(visible: VisibleCluster, namespace: str = "", names: Sequence[str] = ()) -> Queues:
    """With a `namespace`, only its jobs are listed as waiting. A name includes its children."""
    cache = visible.cache
    if not visible.sees_in(namespace, resources.GANG):
        visible.require(resources.QUEUE)
    for name in names:
        if visible.sees(resources.QUEUE) and not cache.queues.named(name):
            raise NoAnswerError(f"there is no Queue {name}")
    snapshot, sees_all = Snapshot(cache, visible.now), visible.sees(*KINDS)
    gangs = snapshot.once(all_gangs).values()
    asked = {each.terms.resource for each in gangs if each.terms.resource}
    offered = {family.resource for family, total in snapshot.total_chips.items() if total}
    held = {each for q in cache.queues for each in q.status.allocated if each in BY_RESOURCE}

    def is_asked_for(queue: str) -> bool:
        return not names or any(each in names for each in cache.queues.lineage(queue))

    def place_in_tree(queue: Queue) -> list[tuple[object, ...]]:
        return [(q.rules.serving_order, q.name) for q in reversed(cache.queues.chain(queue.name))]

    accounts = tuple(
        _account(snapshot, queue, resource, sees_all=sees_all)
        for resource in sorted(asked | offered | held) or [Family.ASCEND_910.resource]
        for queue in sorted(cache.queues, key=place_in_tree)
        if is_asked_for(queue.name)
    )
    waiting = [
        _waiter(snapshot, gang, sees_all=sees_all)
        for gang in filter(_is_waiting, gangs)
        if namespace in ("", gang.key.namespace) and is_asked_for(gang.group.queue)
    ]
    waiting.sort(key=lambda each: (each.queue, each.place or math.inf, each.since, each.job))
    return Queues(accounts=accounts, waiting=tuple(waiting), unseen=visible.unseen(KINDS))


def _account(snapshot: Snapshot, queue: Queue, resource: str, *, sees_all: bool) -> Account:
    cap, rules = queue.spec.capability.get(resource), queue.rules
    account = Account(
        queue=queue.name,
        parent=next(iter(snapshot.cache.queues.lineage(queue.name)[1:]), None),
        resource=resource,
        state=queue.state,
        policy=rules.policy,
        tier=rules.tier,
        weight=rules.weight if rules.is_fair else None,
        cap=None if cap is None else tidy(cap / UNIT),
        deserved=queue.spec.deserved.get(resource, 0) // UNIT or None,
        used=tidy(queue.status.allocated.get(resource, 0) / UNIT),
    )
    if not sees_all:
        return account
    fair_shares = fair_shares_of(snapshot, resource)
    share, demand = fair_shares.shares[queue.name], fair_shares.demands[queue.name]
    used = use_of(snapshot, resource).get(queue.name, 0)
    return account.changed(share=share, demand=demand, used=used)


def _is_waiting(gang: GangInfo) -> bool:
    if gang.group.is_check:
        return False
    has_pods_to_place = gang.unseated or not gang.external
    return bool((gang.status.is_unplaced or gang.status.backlog) and has_pods_to_place)


def _waiter(snapshot: Snapshot, gang: GangInfo, *, sees_all: bool) -> Waiter:
    status, queue, resource = gang.status, gang.group.queue, gang.terms.resource
    places = snapshot.derived(places_in, queue, resource) if sees_all and resource else {}
    lacking = tidy(sum(pod.requirements.units for pod in gang.unseated))
    return Waiter(
        job=str(gang.job),
        queue=queue,
        place=places.get(gang.key),
        resource=resource,
        devices=lacking if status.phase is Phase.RUNNING else gang.terms.units,
        since=status.waiting_since or status.since or gang.group.meta.creation_timestamp,
        reason=status.wait_reason or status.reason,
        latest_start=latest_start(snapshot, gang).at if sees_all and status.earmarks else None,
    )
