"""Which of the Queues' guarantees count. `queue_limits.guarantee_room` enforces those."""

import math
from collections.abc import Iterator

from piton.api.codes import Code
from piton.api.quantity import UNIT
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.queue import DEVICES, GUARANTEE, Queue, QueueProblem
from piton.cluster.snapshot.snapshot import Snapshot


def guarantees_of(snapshot: Snapshot, resource: str) -> dict[str, int]:
    """By queue. One that alone exceeds the cluster is left out, or a typo would stop everyone.

    If the rest exceed it together, the oldest Queues get theirs first.
    """
    asking = [each for each in snapshot.cache.queues if _asked(each, resource)]
    left = size = _cluster_size(snapshot, resource) if asking else 0
    kept = {}
    for queue in sorted(asking, key=lambda q: (q.meta.creation_timestamp or math.inf, q.name)):
        if left and (amount := _asked(queue, resource)) <= size:
            kept[queue.name] = min(amount, left)
            left -= kept[queue.name]
    return kept


def problems_of(snapshot: Snapshot, queue: Queue) -> Iterator[QueueProblem]:
    """The Queue's own problems, and those that it has on this cluster."""
    yield from queue.problems
    for resource in (each for each in DEVICES if _asked(queue, each)):
        amount = _asked(queue, resource)
        if (kept := snapshot.once(guarantees_of, resource).get(queue.name, 0)) == amount:
            continue
        size = _cluster_size(snapshot, resource)
        older = f", of which {size - kept} are guaranteed to older Queues" if amount <= size else ""
        effect = f"counts as {kept}" if kept else "is ignored"
        message = (
            f"spec.guarantee.resource asks for {amount} {resource}, but the cluster has {size}"
            f"{older}. It {effect} until you lower it or add nodes."
        )
        yield QueueProblem(Code.GUARANTEE_TOO_LARGE, (*GUARANTEE, resource), message)


def _asked(queue: Queue, resource: str) -> int:
    amount = queue.spec.guarantee.resource.get(resource, 0)
    return min(amount, queue.spec.capability.get(resource, amount)) // UNIT


def _cluster_size(snapshot: Snapshot, resource: str) -> int:
    """Faulty chips and silent nodes count, so that no outage cancels a guarantee."""
    if family := BY_RESOURCE.get(resource):
        return snapshot.total_chips[family]
    return sum(node.allocatable.get(resource, 0) for node in snapshot.cache.our_nodes()) // UNIT
