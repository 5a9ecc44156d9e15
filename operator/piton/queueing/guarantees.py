"""Which of the Queues' guarantees count. `queue_limits.guarantee_room` enforces those."""

from collections.abc import Iterator

from piton.api.codes import Code
from piton.api.quantity import UNIT
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.queue import DEVICES, GUARANTEE, Queue, QueueProblem
from piton.cluster.snapshot.snapshot import Snapshot


def guarantees_of(snapshot: Snapshot, resource: str) -> dict[str, int]:
    """By queue. One that the cluster is too small for is left out, or a typo would stop everyone.

    The smallest go first, as the mistake is most likely in the largest.
    """
    asked = sorted((n, q.name) for q in snapshot.cache.queues if (n := _asked(q, resource)))
    left, kept = _cluster_size(snapshot, resource) if asked else 0, {}
    for amount, name in asked:
        if amount <= left:
            kept[name] = amount
            left -= amount
    return kept


def problems_of(snapshot: Snapshot, queue: Queue) -> Iterator[QueueProblem]:
    """The Queue's own problems, and those that it has on this cluster."""
    yield from queue.problems
    for resource in (each for each in DEVICES if _asked(queue, each)):
        if queue.name in (kept := snapshot.once(guarantees_of, resource)):
            continue
        amount, size = _asked(queue, resource), _cluster_size(snapshot, resource)
        others = f", of which {sum(kept.values())} are guaranteed to other queues"
        message = (
            f"spec.guarantee.resource asks for {amount} {resource}, but the cluster has {size}"
            f"{others if amount <= size else ''}. It is ignored until you lower it or add nodes."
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
