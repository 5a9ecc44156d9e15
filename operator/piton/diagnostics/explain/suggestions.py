"""Finds changes to the cluster that would let a waiting gang start, by simulating each one."""

import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Phase, chips_in
from piton.api.node_check import CheckResult
from piton.api.quantity import UNIT, Tally, tidy
from piton.cluster.health.assessment import Health, with_quarantine
from piton.cluster.health.standing import awaits_check
from piton.cluster.objects.node import Node, repelling_taint, selects
from piton.cluster.snapshot.leftovers import Leftover
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.diagnostics.explain.change import Act, Change, Step, describe_raise
from piton.placement.fit import barred_chips
from piton.placement.initial_seats import minimum_seats, next_pods, next_units, start_seats
from piton.placement.needs import needs_of
from piton.preemption.fewest import fewest_of
from piton.queueing.fair_shares import fair_shares_of
from piton.queueing.queue_limits import guarantee_room, owed_within, queue_use
from piton.queueing.turns import held_behind
from piton.workloads.gang_info import GangInfo

# A try may check every node. If the tries run out, the change works but may not be the smallest.
_MAX_NODE_CHECKS, _MIN_TRIES = 50_000, 25
# Each try first places the jobs that are ahead, unless there are more than this.
MAX_AHEAD = 12


class Suggestion(NamedTuple):
    act: Act
    target: Key
    """A node, a taint, a resource, a Queue, a pod or a gang."""
    text: str
    amount: float = 0
    queue: str = ""
    """Whose cap to raise."""


def ways_to_start(snapshot: Snapshot, gang: GangInfo) -> list[Change]:
    """Look for one change that fixes things, and one that waits. Failing both, combine the two."""
    order = list(Act).index
    fixes = sorted(_fixes(snapshot, gang), key=lambda each: (order(each.act), each.target))
    waits = _best_first(_waits(snapshot, gang), next_units(gang))
    ways = [_fewest(snapshot, gang, fixes), _fewest(snapshot, gang, waits)]
    if not any(ways):
        ways = [_fewest(snapshot, gang, fixes + waits)]
    return [Change(steps=tuple(_step(snapshot, each) for each in way)) for way in ways if way]


def _step(snapshot: Snapshot, suggestion: Suggestion) -> Step:
    act, key = suggestion.act, suggestion.target
    target = job_name(snapshot.cache, key) if act is Act.END_JOB else str(key)
    return Step(action=act, target=target, message=suggestion.text)


def ahead_of(snapshot: Snapshot, gang: GangInfo) -> list[GangInfo]:
    """The waiting gangs that now come before this one, and so get free room first."""
    if not (resource := gang.terms.resource):
        return []
    fair_shares = fair_shares_of(snapshot, resource)
    place = fair_shares.positions.get(gang.key, 0)
    in_order = sorted(fair_shares.positions, key=fair_shares.positions.__getitem__)
    return [fair_shares.gangs[key] for key in in_order[:place]]


def _simulated_ahead(snapshot: Snapshot, gang: GangInfo) -> list[GangInfo]:
    ahead = ahead_of(snapshot, gang)
    return ahead if len(ahead) <= MAX_AHEAD else []


def would_start(snapshot: Snapshot, gang: GangInfo, suggestions: Sequence[Suggestion] = ()) -> bool:
    cache = snapshot.cache
    targets = {act: set[Key]() for act in Act}
    for suggestion in suggestions:
        targets[suggestion.act].add(suggestion.target)
    with ExitStack() as undo:
        healths = {}
        for node in cache.our_nodes():
            if (changed := _after_fixes(node, targets)) is not node:
                undo.enter_context(cache.nodes.supposing(changed))
            if node.meta.key in targets[Act.REPAIR]:
                healthy = Health(
                    super_pod=snapshot.health(node).super_pod, rack=snapshot.health(node).rack
                )
                automatic = cache.quarantines(snapshot.now)
                healths[node.name] = with_quarantine(healthy, changed, automatic=automatic)
        for each in (each for each in suggestions if each.act is Act.RAISE_CAP):
            if queue := cache.queues.named(each.queue):
                caps = queue.spec.capability | {each.target.name: each.amount}
                spec = queue.spec.changed(capability=caps)
                undo.enter_context(cache.queues.supposing(replace(queue, spec=spec)))
        for each in (each for each in suggestions if each.act is Act.LOWER_GUARANTEE):
            if queue := cache.queues.get(each.target):
                amounts = queue.spec.guarantee.resource | {gang.terms.resource: each.amount}
                spec = queue.spec.changed(guarantee=queue.spec.guarantee.changed(resource=amounts))
                undo.enter_context(cache.queues.supposing(replace(queue, spec=spec)))
        cache.of_occupancy.clear()
        undo.callback(cache.of_occupancy.clear)
        gone = {uid for key in targets[Act.END_JOB] for uid in cache.pods.of_group(key)}
        gone |= {pod.uid for pod in filter(None, map(cache.pods.get, targets[Act.END_POD]))}
        ended = dict.fromkeys(targets[Act.END_JOB], GangStatus(phase=Phase.SUCCEEDED))
        supposed = Snapshot(cache, snapshot.now, healths=healths).supposing(ended, gone)
        for other in (each for each in _simulated_ahead(snapshot, gang) if each.key not in ended):
            seats = start_seats(supposed, other) if _fits(supposed, other) else None
            if seats and not isinstance(seats, Notice):
                started = other.status.changed(phase=Phase.BINDING, seats=seats)
                supposed = supposed.supposing({other.key: started}, frozenset())
        return _fits(supposed, gang)


def _fits(snapshot: Snapshot, gang: GangInfo) -> bool:
    is_behind = gang.status.is_unplaced and held_behind(snapshot, gang)
    return not is_behind and bool(minimum_seats(snapshot, gang))


def _fewest(snapshot: Snapshot, gang: GangInfo, suggestions: list[Suggestion]) -> list[Suggestion]:
    checks_per_try = (len(snapshot.cache.nodes) + 1) * (len(_simulated_ahead(snapshot, gang)) + 1)
    tries = iter(range(max(_MAX_NODE_CHECKS // checks_per_try, _MIN_TRIES)))

    def suffices(some: Sequence[Suggestion]) -> bool:
        return bool(some) and next(tries, None) is not None and would_start(snapshot, gang, some)

    return fewest_of(suggestions, suffices) or []


def _after_fixes(node: Node, targets: dict[Act, set[Key]]) -> Node:
    key = node.meta.key
    if key in targets[Act.UNCORDON]:
        # Kubernetes takes its taint off with the cordon.
        taints = tuple(each for each in node.taints if not each.key.endswith("/unschedulable"))
        node = replace(node, cordoned=False, taints=taints)
    if key in targets[Act.RELEASE]:
        node = replace(node, quarantined=frozenset(), quarantine_reasons={}, quarantine_problem="")
    if key in targets[Act.REPAIR] and not node.ready:
        taints = tuple(each for each in node.taints if not _is_set_by_kubernetes(each.key))
        node = replace(node, ready=True, taints=taints)
    if key in targets[Act.REPAIR] or key in targets[Act.END_CHECK]:
        node = replace(node, check=CheckResult())
    kept = tuple(each for each in node.taints if Key("", each.key) not in targets[Act.TOLERATE])
    return node if kept == node.taints else replace(node, taints=kept)


def _is_set_by_kubernetes(taint: str) -> bool:
    return taint.startswith("node.kubernetes.io/")


def _fixes(snapshot: Snapshot, gang: GangInfo) -> Iterator[Suggestion]:
    requirements, needs = {pod.requirements for pod in next_pods(gang)}, needs_of(gang)
    taints = set[str]()
    for node in snapshot.cache.our_nodes():
        if not any(selects(each, node) for each in requirements):
            continue
        key, health = node.meta.key, snapshot.health(node)
        if node.cordoned:
            yield Suggestion(Act.UNCORDON, key, f"kubectl uncordon {node.name}")
        if node.quarantined or node.quarantine_problem:
            reasons = first_few(sorted(set(node.quarantine_reasons.values())), "; ")
            remark = f"  # taken out for: {reasons}" if reasons else ""
            yield Suggestion(Act.RELEASE, key, f"piton release {node.name}{remark}")
        faults = [health.closed, None if needs.accepts_sub_health else health.slow]
        faults += () if health.blind else barred_chips(needs, node, health).values()
        if found := [str(each) for each in faults if each]:
            verb = "Restore the health data" if health.blind else "Repair"
            yield Suggestion(Act.REPAIR, key, f"{verb}: {first_few(found, '; ', 2)}.", len(found))
        for taint in node.taints:
            with_one_taint = replace(node, taints=(taint,))
            repels = any(repelling_taint(each, with_one_taint) for each in requirements)
            if repels and not _is_set_by_kubernetes(taint.key):
                taints.add(taint.key)
    for name in taints:
        text = f"Give the pods a toleration of taint {name}."
        yield Suggestion(Act.TOLERATE, Key("", name), text)
    yield from _raised_caps(snapshot, gang)
    yield from _lowered_guarantees(snapshot, gang)


def _raised_caps(snapshot: Snapshot, gang: GangInfo) -> Iterator[Suggestion]:
    for queue in (q for q in snapshot.cache.queues.chain(gang.group.queue) if q.spec.capability):
        needed = queue_use(snapshot, gang, queue.name)
        for pod in next_pods(gang):
            needed.update(dict(pod.requirements.requests), pods=UNIT)
        for resource, cap in queue.spec.capability.items():
            owed = round(sum(owed_within(snapshot, gang, queue.name, resource).values()) * UNIT)
            if (amount := needed[resource] + owed) > cap:
                text = describe_raise(queue, resource, amount)
                yield Suggestion(Act.RAISE_CAP, Key("", resource), text, amount, queue.name)


def _lowered_guarantees(snapshot: Snapshot, gang: GangInfo) -> Iterator[Suggestion]:
    room, resource = guarantee_room(snapshot, gang), gang.terms.resource
    if not room or next_units(gang) <= room.total:
        return
    short = next_units(gang) + sum(room.owed.values()) - room.own - room.open
    for name, owed in room.owed.items():
        old = fair_shares_of(snapshot, resource).pools[name].guarantee
        new = math.floor(tidy(old - min(owed, short)))
        text = f"Lower {resource} in spec.guarantee.resource of Queue {name} from {old} to {new}."
        yield Suggestion(Act.LOWER_GUARANTEE, Key("", name), text, new * UNIT)


def _leftover_advice(leftover: Leftover) -> str:
    pod = leftover.pod
    which = f"pod {pod.meta.key} ({count(pod.requirements.units, 'chip')})"
    if leftover.stoppable_at:
        return f"Wait for Piton to stop {which}, left by failed job {leftover.job}, or delete it."
    return f"Delete {which}, left by job {leftover.job}, which has ended."


def _waits(snapshot: Snapshot, gang: GangInfo) -> Iterator[Suggestion]:
    cache, units = snapshot.cache, Tally[Key]()
    leftovers = {each.pod.uid: each for each in snapshot.leftovers if each.pod.is_live}
    for pod in (each for each in cache.pods if each.occupies_node):
        if leftover := leftovers.get(pod.uid):
            text = _leftover_advice(leftover)
            yield Suggestion(Act.END_POD, pod.meta.key, text, pod.requirements.units)
        elif pod.group and pod.group in snapshot.statuses:
            units[pod.group] += pod.requirements.units
        elif pod.requirements.units and pod.group != gang.key:
            text = f"Wait for pod {pod.meta.key} ({count(pod.requirements.units, 'chip')}) to end."
            yield Suggestion(Act.END_POD, pod.meta.key, text, pod.requirements.units)
    for node in cache.our_nodes():
        if awaits_check(node, cache.settings) and not snapshot.health(node).closed:
            text = f"Wait for the check of node {node.name} to end."
            yield Suggestion(Act.END_CHECK, node.meta.key, text, len(node.inventory))
    is_behind = held_behind(snapshot, gang)
    ahead = {each.key for each in _simulated_ahead(snapshot, gang)}
    for key, status in snapshot.statuses.items():
        name, chips = job_name(cache, key), units[key] or chips_in(status.claims)
        if key == gang.key:
            continue
        if status.claims or key in units:
            text = f"Wait for job {name} ({count(chips, 'chip')}) to end."
            if status.is_unplaced and key not in units:
                held = count(chips, "held chip")
                text = f"Wait for job {name}, which waits too, to give up {held}."
            yield Suggestion(Act.END_JOB, key, text, chips)
        elif status.earmarks or key in ahead or (is_behind and status.is_unplaced):
            yield Suggestion(Act.END_JOB, key, f"Wait for job {name}, which goes first, to end.")


def _best_first(waits: Iterable[Suggestion], needed: float) -> list[Suggestion]:
    """Waits that free enough chips alone go smallest first, and then the rest largest first."""
    return sorted(waits, key=lambda w: (w.amount < needed, abs(w.amount - needed), w.target))
