"""How many more pods a gang's queue allows it, and why no more."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Phase, Seat
from piton.api.quantity import UNIT, tidy
from piton.api.reasons import Reason
from piton.cluster.hardware.families import describe_amount
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.queue import Queue
from piton.cluster.snapshot.snapshot import Snapshot, takes_spares
from piton.cluster.wording import count, first_few
from piton.queueing.after_eviction import remaining
from piton.queueing.fair_shares import charged_leftovers, fair_shares_of, use_of
from piton.queueing.free_chips import free_units, own_and_open
from piton.queueing.guarantees import guarantees_of, owed_beside
from piton.queueing.share_arithmetic import branch, own_part, summed_up
from piton.workloads.gang_info import GangInfo

_NOTHING = GangStatus()

_Limits = Iterator[tuple[int, Reason, str]]
"""For each limit: how many of the pods it allows, and what to say if that is not all."""


class GuaranteeRoom(NamedTuple):
    """What other queues' guarantees leave a gang, in units of its resource."""

    owed: dict[str, float]
    """By queue: the part of its guarantee that it does not use."""
    own: float
    """What the gang has already, which no guarantee takes from it."""
    open: float
    """What else is free."""

    @property
    def all_owed(self) -> float:
        return tidy(sum(self.owed.values()))

    @property
    def more(self) -> float:
        return max(tidy(self.open - self.all_owed), 0)

    @property
    def total(self) -> float:
        return tidy(self.own + self.more)


def affordable(
    snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod], *, ever: bool = False
) -> tuple[int, Notice | None]:
    """How many of the pods, in order, stay within every limit.

    With `ever`, the limits that depend on other queues' demand are left out.
    """
    if not pods or gang.group.is_check:
        return len(pods), None
    units, limits = [pod.requirements.units for pod in pods], list[tuple[int, Reason, str]]()
    if chain := snapshot.cache.queues.chain(gang.group.queue):
        for queue in chain:
            limits += _capability(snapshot, gang, queue, pods)
        limits += _allotment(snapshot, gang, chain[0], units)
        # A gang that is recovering only gets back what it had.
        if gang.terms.resource and not (ever or gang.has_had_its_turn):
            for queue in chain:
                limits += _borrowing(snapshot, gang, queue, units)
            limits += _beyond_minimum(snapshot, gang, chain[0], units)
    limits += _guarantees(snapshot, gang, pods)
    allowed, reason, message = min(limits, key=lambda each: each[0], default=(len(pods), "", ""))
    return allowed, Notice(reason=reason, message=message) if allowed < len(pods) else None


def exceeds_capability(snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod]) -> bool:
    return bool(full_queue(snapshot, gang, pods))


def full_queue(snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod]) -> str:
    """The nearest Queue whose cap has no room for the pods. Empty if all have."""
    for queue in snapshot.cache.queues.chain(gang.group.queue):
        if any(allowed < len(pods) for allowed, *_ in _capability(snapshot, gang, queue, pods)):
            return queue.name
    return ""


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


def _pods_within(amounts: Sequence[float], left: float) -> int:
    """How many of the amounts, in order, fit in `left`. A 0 fits even an exceeded limit."""
    over = (
        n for n, total in enumerate(accumulate(amounts)) if tidy(total - left) > 0 and amounts[n]
    )
    return next(over, len(amounts))


def _capability(snapshot: Snapshot, gang: GangInfo, queue: Queue, pods: Sequence[Pod]) -> _Limits:
    caps = [(name, cap, "spec.capability") for name, cap in queue.spec.capability.items()]
    if queue.rules.max_processes is not None:
        caps.append(("pods", queue.rules.max_processes * UNIT, names.MAX_PROCESSES))
    used = queue_use(snapshot, gang, queue.name) if caps else Counter[str]()
    for resource, cap, field in caps:
        amounts = [dict(pod.requirements.requests, pods=UNIT).get(resource, 0) for pod in pods]
        noun = "pod" if (resource, sum(amounts)) == ("pods", UNIT) else resource
        remedy = "Wait for its other jobs, or raise" if used[resource] else "Raise"
        left, kept = cap - used[resource], ""
        if owed := owed_within(snapshot, gang, queue.name, resource):
            # As elsewhere, a guarantee takes nothing that is held for the gang.
            held = sum(seat.amount for seat in gang.status.seats if not seat.pod_uid) * UNIT
            left = round(max(left - sum(owed.values()) * UNIT, min(held, left)))
            kept = f" Another {tidy(sum(owed.values()))} are guaranteed to Queue {first_few(owed)}."
        needed, most, in_use = (
            describe_amount(resource, n) for n in (sum(amounts), cap, used[resource])
        )
        message = (
            f"Needs {needed} {noun}; Queue {queue.name} allows {most} and uses {in_use}.{kept}"
            f" {remedy} its {field}."
        )
        yield _pods_within(amounts, left), Reason.QUEUE_FULL, message


def owed_within(snapshot: Snapshot, gang: GangInfo, queue: str, resource: str) -> dict[str, float]:
    """The parts of a parent's cap that are kept for the guarantees of its other children."""
    if resource != gang.terms.resource or not snapshot.cache.queues.children(queue):
        return {}
    totals, _ = snapshot.derived(_capped_use)
    use = {name: tidy(amounts[resource] / UNIT) for name, amounts in totals.items()}
    return owed_beside(snapshot, resource, use, gang.group.queue, under=queue)


def queue_use(snapshot: Snapshot, asking: GangInfo, queue: str) -> Counter[str]:
    """What counts against the cap of the gang's Queue, or of one above it."""
    totals, by_gang = snapshot.derived(_capped_use)
    others = totals.get(queue, Counter()) - by_gang.get(asking.key, Counter())
    instance = asking.external.instance if asking.external else None
    for kept in snapshot.derived(_kept_for_services) if instance else ():
        is_ours = instance and kept.service == (asking.key.namespace, instance.service)
        if is_ours and queue in snapshot.cache.queues.lineage(kept.queue):
            others -= kept.amounts
    # The gang's holds, and its spares while it recovers, are about to become the pods it asks for.
    own = _use_of_pods(snapshot, asking.key, asking.status)
    spares = () if asking.status.is_recovering else asking.status.spares
    return others + own + _use_of_spares(snapshot, spares)


def _capped_use(snapshot: Snapshot) -> tuple[dict[str, Counter[str]], dict[Key, Counter[str]]]:
    """By queue and by gang. Unlike a share, a hard cap counts a pod until it is gone."""
    totals: dict[str, Counter[str]] = {}
    by_gang = {}
    for group in snapshot.cache.groups:
        key, status = group.meta.key, snapshot.active.get(group.meta.key) or _NOTHING
        used = _use_of_pods(snapshot, key, status)
        for seat in status.reclaim.seats if status.reclaim and not status.seats else ():
            used.update(seat.requests or {}, pods=UNIT)
        # Otherwise leaders could fill the cap, and all wait for their workers.
        if _holds_for_workers(status):
            used += _use_of_holds(snapshot, key, status.seats)
        # A gang keeps its part of the cap through a restart, as it keeps its nodes.
        if status.is_recovering and (status.seats or status.phase is Phase.STOPPING):
            shares = any(seat.share for seat in (*status.seats, *status.previous))
            least = group.least_resources(in_shares=shares)
            used |= Counter(least | {"pods": group.spec.min_member * UNIT})
        if used := used + _use_of_spares(snapshot, status.spares):
            by_gang[key] = used
            totals.setdefault(group.queue, Counter()).update(used)
    for pod, key, _, queue, _ in snapshot.leftovers:
        if not snapshot.cache.groups.get(key):
            totals.setdefault(queue, Counter()).update(dict(pod.requirements.requests), pods=UNIT)
    for kept in snapshot.derived(_kept_for_services):
        totals.setdefault(kept.queue, Counter()).update(kept.amounts)
    for queue, used in [(name, amounts.copy()) for name, amounts in totals.items()]:
        for above in snapshot.cache.queues.lineage(queue)[1:]:
            totals.setdefault(above, Counter()).update(used)
    return totals, by_gang


def _holds_for_workers(status: GangStatus) -> bool:
    is_seated = status.phase in (Phase.BINDING, Phase.RUNNING)
    return bool(status.service) and is_seated and not (status.vacated_at or status.replacing)


class _Kept(NamedTuple):
    service: tuple[str, str | None]
    """With its namespace."""
    queue: str
    amounts: Counter[str]


def _kept_for_services(snapshot: Snapshot) -> list[_Kept]:
    """Seats that wait for an instance's successor keep their part of the cap too."""
    vacancies = () if snapshot.after_checks else snapshot.cache.vacancies
    vacant = [(each.gang, each.status, each.seats) for each in vacancies]
    for key, status in snapshot.active.items():
        if status.service and status.vacated_at:
            vacant.append((key, status, status.seats))
    return [
        _Kept((key.namespace, s.service), s.queue or "", _use_of_holds(snapshot, key, seats))
        for key, s, seats in vacant
    ]


def _use_of_holds(snapshot: Snapshot, gang: Key, seats: Iterable[Seat]) -> Counter[str]:
    """A pod that is still on its seat counts instead."""
    pods, used = snapshot.cache.pods.of_group(gang).values(), Counter[str]()
    there = {(p.rank, p.node) for p in pods if p.occupies_node and p.uid not in snapshot.gone}
    for seat in seats:
        if not seat.pod_uid and (seat.rank, seat.node) not in there:
            used.update(seat.requests or {}, pods=UNIT)
    return used


def _use_of_pods(snapshot: Snapshot, gang: Key, status: GangStatus) -> Counter[str]:
    seated, used = {seat.pod_uid: seat.share for seat in status.claims}, Counter[str]()
    for pod in snapshot.cache.pods.of_group(gang).values():
        placed = pod.occupies_node or (not pod.node and pod.uid in seated)
        if placed and pod.uid not in snapshot.gone:
            used.update(dict(pod.requirements.sharing(seated.get(pod.uid)).requests), pods=UNIT)
    return used


def _use_of_spares(snapshot: Snapshot, spares: Iterable[Seat]) -> Counter[str]:
    used = Counter[str]()
    for seat in spares:
        if node := snapshot.cache.nodes.named(seat.node):
            used[node.family.resource] += len(seat.chips) * UNIT
    return used


def use_besides_holds(snapshot: Snapshot, gang: GangInfo, held_by_all: float) -> float:
    """The total without what is only kept for this gang, which its new pods are about to fill."""
    fair_shares, status = fair_shares_of(snapshot, gang.terms.resource), gang.status
    seats = tuple(seat for seat in status.seats if seat.pod_uid)
    spares = () if status.is_recovering else status.spares
    filled = status.changed(seats=seats, spares=spares, reclaim=None)
    counted = fair_shares.held(gang.key, remaining(snapshot).get(gang.key))
    return tidy(held_by_all - counted + fair_shares.held(gang.key, filled))


def _allotment(snapshot: Snapshot, gang: GangInfo, queue: Queue, units: list[float]) -> _Limits:
    if (most := queue.rules.max_allotment) is None or not gang.terms.resource:
        return
    fair_shares, user = fair_shares_of(snapshot, gang.terms.resource), gang.key.namespace
    theirs = (
        fair_shares.held(key, remaining(snapshot).get(key))
        for key, each in fair_shares.gangs.items()
        if key.namespace == user and each.group.queue == queue.name
    )
    left = (
        each.pod.requirements.units
        for each in charged_leftovers(snapshot, gang.terms.resource)
        if (each.job.namespace, each.queue) == (user, queue.name)
    )
    held = use_besides_holds(snapshot, gang, sum(theirs) + sum(left))
    message = (
        f"Needs {count(sum(units), 'chip')}; Queue {queue.name} allows each namespace {most}, and"
        f" {user} holds {held}. Wait for its other jobs, or raise {names.MAX_ALLOTMENT}."
    )
    yield _pods_within(units, most - held), Reason.ALLOTMENT_FULL, message


def _borrowing(snapshot: Snapshot, gang: GangInfo, queue: Queue, units: list[float]) -> _Limits:
    if (limit := queue.rules.borrowing_limit) is None:
        return
    resource = gang.terms.resource
    share = fair_shares_of(snapshot, resource).shares[queue.name]
    held = use_besides_holds(snapshot, gang, use_of(snapshot, resource).get(queue.name, 0))
    if not held and gang.starves_at <= snapshot.now:
        # Two queues whose gangs each exceed their share would otherwise both wait for ever.
        return
    message = (
        f"Needs {count(sum(units), 'chip')}; Queue {queue.name} may use {limit} above its share."
        f" Wait for its other jobs, or raise its {names.BORROWING_LIMIT}."
    )
    yield _pods_within(units, share + limit - held), Reason.BORROWING_LIMIT, message


def _beyond_minimum(
    snapshot: Snapshot, gang: GangInfo, queue: Queue, units: list[float]
) -> _Limits:
    """A gang is evicted whole. If its further pods borrowed, the lender would evict it in turn."""
    needed = max(gang.minimum - len(gang.seated), 0)
    if not (snapshot.settings.preemption and queue.rules.is_fair) or needed >= len(units):
        return
    resource = gang.terms.resource
    fair_shares, use = fair_shares_of(snapshot, resource), use_of(snapshot, resource)
    shares, wanted = fair_shares.shares, fair_shares.demands
    pools, left = fair_shares.pools, dict[str, float]()
    # A parent evicts nobody: its children do.
    for name in sorted(each for each in pools if each != queue.name and not pools[each].is_parent):
        if use.get(name, 0) < min(shares[name], wanted[name]):
            # That queue can evict the gang only if it is above its share at all of these levels.
            levels = branch(pools, queue.name, name)
            left[name] = max(shares[level] - use.get(level, 0) for level in levels)
    if left:
        short, most = first_few(left), min(left.values()) - use_besides_holds(snapshot, gang, 0)
        message = f"Queue {queue.name} has had its share, and Queue {short} has not."
        yield max(needed, _pods_within(units, most)), Reason.OVER_SHARE, message


def guarantee_room(
    snapshot: Snapshot, gang: GangInfo, moving: Sequence[Pod] = ()
) -> GuaranteeRoom | None:
    """The one rule for every path that takes chips. None if no other queue is owed any."""
    resource = gang.terms.resource
    if not snapshot.once(guarantees_of, resource).keys() - {gang.group.queue}:
        return None
    # The snapshot shows a recovering gang the spares of others as free.
    spares_are_unused = takes_spares(snapshot.status_of(gang.key))
    owed = unused_guarantees(snapshot, resource, gang.group.queue, spares_are_unused)
    return GuaranteeRoom(owed, *own_and_open(snapshot, gang, moving)) if owed else None


def unused_guarantees(
    snapshot: Snapshot, resource: str, queue: str = "", spares_are_unused: bool = False
) -> dict[str, float]:
    """Those that a job of this queue must leave. With no queue, those of the top level."""
    fair_shares, use = fair_shares_of(snapshot, resource), use_of(snapshot, resource)
    pools = fair_shares.pools
    own = {name: use.get(own_part(pools, name), 0) for name in pools}
    for key, status in remaining(snapshot).items() if spares_are_unused else ():
        if status.spares and (gang := fair_shares.gangs.get(key)):
            own[gang.group.queue] -= sum(len(seat.chips) for seat in status.spares)
    # Chips on a queue's reserved nodes are out of everyone else's reach already.
    taken = {name: max(amount, pools[name].reserved) for name, amount in own.items()}
    return owed_beside(snapshot, resource, summed_up(pools, taken), queue)


def _guarantees(snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod]) -> _Limits:
    if not (room := guarantee_room(snapshot, gang)):
        return
    units = costs = [pod.requirements.units for pod in pods]
    left = room.total
    if gang.status.replacing and not gang.external:
        # Replacements are seated one by one, so a hold pays only for its own rank.
        holds = {seat.rank: seat.amount for seat in gang.status.seats if not seat.pod_uid}
        costs = [0 if pod.rank in holds else pod.requirements.units for pod in pods]
        left = max(left - sum(holds.values()), room.more)
    # Where too few chips are free anyway, placement has the better explanation.
    least = sum(units[: 1 if gang.seated or gang.external else gang.minimum])
    if tidy(least) <= free_units(snapshot, gang):
        message = (
            f"Needs {count(sum(units), 'chip')}; {tidy(room.own + room.open)} are free, but"
            f" {room.all_owed} are guaranteed to Queue {first_few(room.owed)}. To start"
            " it, add, repair or free nodes, or lower that Queue's spec.guarantee."
        )
        yield _pods_within(costs, left), Reason.NOT_ENOUGH_CHIPS, message
