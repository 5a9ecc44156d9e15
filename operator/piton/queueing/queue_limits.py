"""How many more pods a gang's queue allows it, and why no more."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate

from piton.api import names
from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Phase, Seat
from piton.api.quantity import UNIT, format_quantity
from piton.api.reasons import Reason
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.queue import Queue
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.queueing.after_eviction import remaining
from piton.queueing.fair_shares import fair_shares_of, use_of
from piton.queueing.free_chips import free_units
from piton.workloads.gang_info import GangInfo

_NOTHING = GangStatus()

_Limit = tuple[int, Notice]
"""How many of the pods it allows, and what to say if that is not all."""


def affordable(
    snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod], *, ever: bool = False
) -> tuple[int, Notice | None]:
    """How many of the pods, in order, stay within every limit.

    With `ever`, the limit that follows other queues' demand is left out.
    """
    queue = snapshot.cache.queues.named(gang.group.queue)
    if not queue or not pods:
        return len(pods), None
    limits = [*_capability(snapshot, gang, queue, pods), *_allotment(snapshot, gang, queue, pods)]
    # A gang that is recovering only gets back what it had.
    if gang.terms.resource and not gang.status.is_recovering:
        limits += [] if ever else _borrowing(snapshot, gang, queue, pods)
        limits += [] if ever else _beyond_the_minimum(snapshot, gang, queue, pods)
        limits += _guarantees(snapshot, gang, pods)
    allowed, notice = min(limits, key=lambda limit: limit[0], default=(len(pods), None))
    return allowed, notice if allowed < len(pods) else None


def too_many_nodes(snapshot: Snapshot, gang: GangInfo, seats: Collection[Seat]) -> Notice | None:
    most = snapshot.cache.rules_of(gang.group).max_instances
    if most is None:
        return None
    had = snapshot.reservations.nodes_in_use(gang.group.queue)
    if not (more := {seat.node for seat in seats if seat.chips} - had) or len(had | more) <= most:
        return None
    return Notice(
        reason=Reason.QUEUE_FULL,
        message=f"Needs {count(len(more), 'more node')}; Queue {gang.group.queue} may have {most}"
        f" and uses {len(had)}. Wait for its other jobs, or raise its {names.MAX_INSTANCES}.",
    )


def _within(amounts: Sequence[int], left: int) -> int:
    """A pod that asks for none of it passes even a limit that is exceeded."""
    over = (n for n, total in enumerate(accumulate(amounts)) if total > left and amounts[n])
    return next(over, len(amounts))


def _capability(
    snapshot: Snapshot, gang: GangInfo, queue: Queue, pods: Sequence[Pod]
) -> Iterator[_Limit]:
    caps = [(name, cap, "spec.capability") for name, cap in queue.spec.capability.items()]
    if queue.rules.max_processes is not None:
        caps.append(("pods", queue.rules.max_processes * UNIT, names.MAX_PROCESSES))
    used = queue_use(snapshot, gang) if caps else Counter[str]()
    for resource, cap, field in caps:
        amounts = [dict(pod.requirements.requests, pods=UNIT).get(resource, 0) for pod in pods]
        noun = "pod" if (resource, sum(amounts)) == ("pods", UNIT) else resource
        remedy = "Wait for its other jobs, or raise" if used[resource] else "Raise"
        message = (
            f"Needs {format_quantity(sum(amounts))} {noun}; Queue {queue.name} allows"
            f" {format_quantity(cap)} and uses {format_quantity(used[resource])}."
            f" {remedy} its {field}."
        )
        yield (
            _within(amounts, cap - used[resource]),
            Notice(reason=Reason.QUEUE_FULL, message=message),
        )


def queue_use(snapshot: Snapshot, asking: GangInfo) -> Counter[str]:
    totals, by_gang = snapshot.derived(_charges)
    others = totals.get(asking.group.queue, Counter()) - by_gang.get(asking.key, Counter())
    # What is only kept for it is about to become the pods that it asks for, or recovers with.
    own = _of_pods(snapshot, asking.key, asking.status)
    return (
        others
        + own
        + _of_spares(snapshot, () if asking.status.is_recovering else asking.status.spares)
    )


def _charges(snapshot: Snapshot) -> tuple[dict[str, Counter[str]], dict[Key, Counter[str]]]:
    """By queue and by gang. Unlike a share, a hard cap counts a pod until it is gone."""
    totals: dict[str, Counter[str]] = {}
    by_gang = {}
    for group in snapshot.cache.groups:
        key, status = group.meta.key, snapshot.statuses.get(group.meta.key) or _NOTHING
        used = _of_pods(snapshot, key, status)
        for seat in status.reclaim.seats if status.reclaim and not status.seats else ():
            used.update(seat.requests or {}, pods=UNIT)
        # A gang keeps its part through a restart, as it keeps its nodes.
        if status.is_recovering and (status.seats or status.phase is Phase.STOPPING):
            used |= Counter(group.spec.min_resources | {"pods": group.spec.min_member * UNIT})
        if used := used + _of_spares(snapshot, status.spares):
            by_gang[key] = used
            totals.setdefault(group.queue, Counter()).update(used)
    return totals, by_gang


def _of_pods(snapshot: Snapshot, gang: Key, status: GangStatus) -> Counter[str]:
    seated, used = {seat.pod_uid for seat in status.claims}, Counter[str]()
    for pod in snapshot.cache.pods.of_group(gang).values():
        placed = pod.occupies_node or (not pod.node and pod.uid in seated)
        if placed and pod.uid not in snapshot.gone:
            used.update(dict(pod.requirements.requests), pods=UNIT)
    return used


def _of_spares(snapshot: Snapshot, spares: Iterable[Seat]) -> Counter[str]:
    used = Counter[str]()
    for seat in spares:
        if node := snapshot.cache.nodes.named(seat.node):
            used[node.family.resource] += len(seat.chips) * UNIT
    return used


def use_besides_holds(snapshot: Snapshot, gang: GangInfo, held_by_all: int) -> int:
    """What is only kept for this gang is about to become the pods that it asks for."""
    fair_shares = fair_shares_of(snapshot, gang.terms.resource)
    own = gang.status
    filled = {"seats": tuple(seat for seat in own.seats if seat.pod_uid), "reclaim": None}
    filled |= {"spares": ()} if own.is_recovering else {}
    counted = fair_shares.held(gang.key, remaining(snapshot).get(gang.key))
    return held_by_all - counted + fair_shares.held(gang.key, own.changed(**filled))


def _allotment(
    snapshot: Snapshot, gang: GangInfo, queue: Queue, pods: Sequence[Pod]
) -> Iterator[_Limit]:
    if (most := queue.rules.max_allotment) is None or not gang.terms.resource:
        return
    fair_shares, user = fair_shares_of(snapshot, gang.terms.resource), gang.key.namespace
    theirs = (
        fair_shares.held(key, remaining(snapshot).get(key))
        for key, each in fair_shares.gangs.items()
        if key.namespace == user and each.group.queue == queue.name
    )
    held, amounts = (
        use_besides_holds(snapshot, gang, sum(theirs)),
        [p.requirements.units for p in pods],
    )
    message = (
        f"Needs {count(sum(amounts), 'chip')}; Queue {queue.name} allows each namespace {most}, and"
        f" {user} holds {held}. Wait for its other jobs, or raise {names.MAX_ALLOTMENT}."
    )
    yield _within(amounts, most - held), Notice(reason=Reason.ALLOTMENT_FULL, message=message)


def _borrowing(
    snapshot: Snapshot, gang: GangInfo, queue: Queue, pods: Sequence[Pod]
) -> Iterator[_Limit]:
    if (limit := queue.rules.borrowing_limit) is None:
        return
    resource, amounts = gang.terms.resource, [pod.requirements.units for pod in pods]
    share = fair_shares_of(snapshot, resource).shares[queue.name]
    held = use_besides_holds(snapshot, gang, use_of(snapshot, resource).get(queue.name, 0))
    if not held and gang.starves_at <= snapshot.now:
        # Two queues whose gangs each exceed their share would otherwise both wait for ever.
        return
    message = (
        f"Needs {count(sum(amounts), 'chip')}; Queue {queue.name} may use {limit} above its share."
        f" Wait for its other jobs, or raise its {names.BORROWING_LIMIT}."
    )
    yield (
        _within(amounts, share + limit - held),
        Notice(reason=Reason.BORROWING_LIMIT, message=message),
    )


def _beyond_the_minimum(
    snapshot: Snapshot, gang: GangInfo, queue: Queue, pods: Sequence[Pod]
) -> Iterator[_Limit]:
    """A gang is evicted whole. If its further pods borrowed, the lender would evict it in turn."""
    needed = max(gang.minimum - len(gang.seated), 0)
    if not (snapshot.settings.preemption and queue.rules.is_fair) or needed >= len(pods):
        return
    resource, amounts = gang.terms.resource, [pod.requirements.units for pod in pods]
    fair_shares, use = fair_shares_of(snapshot, resource), use_of(snapshot, resource)
    shares, wanted = fair_shares.shares, fair_shares.demands
    if short := sorted(
        q for q in shares if q != queue.name and use.get(q, 0) < min(shares[q], wanted[q])
    ):
        left = shares[queue.name] - use_besides_holds(snapshot, gang, use.get(queue.name, 0))
        message = f"Queue {queue.name} has had its share, and Queue {first_few(short)} has not."
        yield max(needed, _within(amounts, left)), Notice(reason=Reason.OVER_SHARE, message=message)


def _guarantees(snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod]) -> Iterator[_Limit]:
    resource, own = gang.terms.resource, gang.group.queue
    promised = {
        queue.name: amount // UNIT
        for queue in snapshot.cache.queues
        if queue.name != own and (amount := queue.spec.guarantee.resource.get(resource, 0))
    }
    if not promised:
        return
    use, pools = use_of(snapshot, resource), fair_shares_of(snapshot, resource).pools
    # Chips on a queue's reserved nodes are out of everyone else's reach already.
    idle = {q: n - max(use.get(q, 0), pools[q].reserved) for q, n in sorted(promised.items())}
    if not (idle := {name: amount for name, amount in idle.items() if amount > 0}):
        return
    free, amounts = (
        free_units(snapshot, gang.key, resource),
        [pod.requirements.units for pod in pods],
    )
    # Where too few chips are free anyway, placement has the better explanation.
    if sum(amounts[: 1 if gang.seated else gang.minimum]) <= free:
        message = (
            f"Needs {count(sum(amounts), 'chip')}; {free} are free, but {sum(idle.values())} are"
            f" guaranteed to Queue {first_few(idle)}. To start it, free some nodes."
        )
        notice = Notice(reason=Reason.NOT_ENOUGH_CHIPS, message=message)
        yield _within(amounts, free - sum(idle.values())), notice
