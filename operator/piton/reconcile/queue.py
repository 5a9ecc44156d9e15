"""What is written about Queues: the default one, each one's status, and warnings."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing

from piton.api import names
from piton.api.base import Json, Key
from piton.api.gang import Notice
from piton.api.quantity import format_quantity
from piton.api.reasons import Reason
from piton.api.resources import QUEUE
from piton.cluster.actions import Create, Patch, Plan, as_seen, manifest, staged
from piton.cluster.cache.cluster_cache import ClusterCache
from piton.cluster.objects.queue import GROUP_COUNTS, Queue
from piton.cluster.snapshot.snapshot import Snapshot
from piton.queueing.guarantees import problems_of
from piton.status.events import event

_Requests = tuple[tuple[str, int], ...]


def reconcile_queues(cache: ClusterCache, now: float) -> Plan:
    key = Key("", names.DEFAULT_QUEUE)
    default = Create(QUEUE, key, manifest(QUEUE, key, spec={"weight": 1, "reclaimable": True}))
    # Where Volcano's scheduler runs too, it writes the Queues' status.
    with closing(Snapshot(cache, now)) as snapshot:
        statuses = list(_statuses(snapshot)) if cache.settings.replaces_volcano else []
    return Plan(staged([None if cache.queues.get(key) else default, *statuses]))


def queue_warnings(cache: ClusterCache, now: float) -> dict[tuple[str, str], Create]:
    """An Event for each problem in a Queue's spec, by the Queue's UID and the problem."""
    events = {}
    with closing(Snapshot(cache, now)) as snapshot:
        for queue in cache.queues:
            for problem in problems_of(snapshot, queue):
                notice = Notice(reason=Reason.SETTING_IGNORED, message=problem.message)
                warning = event(QUEUE, queue.meta, "Warning", notice, occasion=(), now=now)
                events[queue.meta.uid, problem.message] = warning
    return events


def _statuses(snapshot: Snapshot) -> Iterator[Patch]:
    cache = snapshot.cache
    phases = Counter((each.queue, each.status.phase.lower() or "pending") for each in cache.groups)
    allocated = {queue.name: Counter({"cpu": 0, "memory": 0}) for queue in cache.queues}
    for (queue_name, requests), pods in _pods_alike(snapshot).items():
        for name in cache.queues.lineage(queue_name) if queue_name in allocated else ():
            allocated[name].update({resource: amount * pods for resource, amount in requests})
    for queue in cache.queues:
        counts = {name: phases[queue.name, name] for name in GROUP_COUNTS}
        reserved = sorted(n for n, q in snapshot.reservations.reserved.items() if q == queue.name)
        if status := _new_status(queue, dict(allocated[queue.name]), counts, reserved):
            body = {"metadata": as_seen(queue.meta), "status": status}
            yield Patch(QUEUE, queue.meta.key, body, status=True)


def _pods_alike(snapshot: Snapshot) -> Counter[tuple[str, _Requests]]:
    """The pods that are on nodes, counted by their Queue and their requests."""
    cache, pods = snapshot.cache, Counter[tuple[str, _Requests]]()
    bound = (pod for pod in cache.pods if pod.occupies_node)
    by_group = Counter((pod.group, pod.requirements.requests) for pod in bound if pod.group)
    for (key, requests), number in by_group.items():
        if group := cache.groups.get(key):
            pods[group.queue, requests] += number
    for pod, key, _, name, _ in snapshot.leftovers:
        if not cache.groups.get(key):
            pods[name, pod.requirements.requests] += 1
    return pods


def _new_status(
    queue: Queue, allocated: dict[str, int], counts: dict[str, int], reserved: list[str]
) -> Json | None:
    old = queue.status
    miscounted = queue.keeps_counts and any(getattr(old, k) != v for k, v in counts.items())
    was_reserved = (old.reservation or {}).get("nodes") or []
    if old.state and not miscounted and (old.allocated, was_reserved) == (allocated, reserved):
        return None
    amounts = {name: format_quantity(amount) for name, amount in allocated.items()}
    return {
        "state": queue.state,
        "allocated": dict.fromkeys(old.allocated) | amounts,
        "reservation": {"nodes": reserved or None},
        **counts,
    }
