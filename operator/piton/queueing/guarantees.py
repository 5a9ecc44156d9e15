"""Which guarantees count, and what they keep from other queues. `queue_limits` enforces that."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping

from piton.api.codes import Code
from piton.api.quantity import UNIT, tidy
from piton.cluster.hardware.families import BY_RESOURCE
from piton.cluster.objects.queue import DEVICES, GUARANTEE, Queue, QueueProblem
from piton.cluster.objects.queue_tree import QueueTree
from piton.cluster.snapshot.snapshot import Snapshot


def guarantees_of(snapshot: Snapshot, resource: str) -> dict[str, int]:
    """By queue. One that alone exceeds the cluster is left out, or a typo would stop everyone.

    If the rest exceed it together, or a parent's cap, the oldest Queues get theirs first.
    A parent is guaranteed at least what its children are.
    """
    queues = snapshot.cache.queues
    asking = [each for each in queues if _asked(each, resource) > 0]
    size = _cluster_size(snapshot, resource) if asking else 0
    kept, of_children = Counter[str](), Counter[str]()
    for queue in sorted(asking, key=lambda q: (q.meta.creation_timestamp or math.inf, q.name)):
        if (amount := _asked(queue, resource)) > size:
            continue
        chain, ceiling = queues.chain(queue.name), size
        for each in reversed(chain):
            ceiling -= of_children[_parent(queues, each.name)] - kept[each.name]
            ceiling = min(
                ceiling, math.ceil(each.spec.capability.get(resource, ceiling * UNIT) / UNIT)
            )
        amount = min(amount, ceiling)
        for each in chain:
            parent = _parent(queues, each.name)
            of_children[parent] += max(amount - kept[each.name], 0)
            kept[each.name], amount = max(amount, kept[each.name]), of_children[parent]
    return +kept


def owed_beside(
    snapshot: Snapshot, resource: str, use: Mapping[str, float], queue: str, under: str = ""
) -> dict[str, float]:
    """The unused guarantees that the queue's jobs must leave: those of its siblings, of its
    parent's siblings and so on. With `under`, only those that lie below that queue."""
    queues, guarantees = snapshot.cache.queues, snapshot.once(guarantees_of, resource)
    lineage = queues.lineage(queue)
    parents = lineage[: lineage.index(under) + 1] if under else (*lineage, "")

    def owed(name: str) -> float:
        own = max(guarantees.get(name, 0) - use.get(name, 0), 0)
        # With preemption, a child whose sibling has used up their parent's guarantee can reclaim.
        children = () if snapshot.settings.preemption else queues.children(name)
        return tidy(max(own, sum(map(owed, children))))

    beside = (n for n in sorted(guarantees) if n not in lineage and _parent(queues, n) in parents)
    return {name: amount for name in beside if (amount := owed(name))}


def problems_of(snapshot: Snapshot, queue: Queue) -> Iterator[QueueProblem]:
    """All of the Queue's problems on this cluster."""
    queues = snapshot.cache.queues
    yield from queues.problems_of(queue)
    for resource in (each for each in DEVICES if _asked(queue, each)):
        amount = _asked(queue, resource)
        if (kept := snapshot.once(guarantees_of, resource).get(queue.name, 0)) >= amount:
            continue
        size = _cluster_size(snapshot, resource)
        older = f", of which {size - kept} are guaranteed to older Queues" if amount <= size else ""
        why, fix = f"the cluster has {size}{older}", "add nodes"
        if amount <= size and (full := _full_ancestor(snapshot, queue, resource)):
            why, fix = f"that does not fit the capability of Queue {full}", "raise that"
        effect = f"counts as {kept}" if kept else "is ignored"
        message = (
            f"spec.guarantee.resource asks for {amount} {resource}, but {why}."
            f" It {effect} until you lower it or {fix}."
        )
        yield QueueProblem(Code.GUARANTEE_TOO_LARGE, (*GUARANTEE, resource), message)


def _full_ancestor(snapshot: Snapshot, queue: Queue, resource: str) -> str:
    """The nearest one whose whole capability is guaranteed."""
    kept = snapshot.once(guarantees_of, resource)
    for each in snapshot.cache.queues.chain(queue.name)[1:]:
        if each.spec.capability.get(resource, math.inf) < (kept.get(each.name, 0) + 1) * UNIT:
            return each.name
    return ""


def _parent(queues: QueueTree, name: str) -> str:
    return (*queues.lineage(name), "")[1]


def _asked(queue: Queue, resource: str) -> int:
    amount = queue.spec.guarantee.resource.get(resource, 0)
    return math.ceil(min(amount, queue.spec.capability.get(resource, amount)) / UNIT)


def _cluster_size(snapshot: Snapshot, resource: str) -> int:
    """Faulty chips and silent nodes count, so that no outage cancels a guarantee."""
    if family := BY_RESOURCE.get(resource):
        return snapshot.total_chips[family]
    return sum(node.allocatable.get(resource, 0) for node in snapshot.cache.our_nodes()) // UNIT
