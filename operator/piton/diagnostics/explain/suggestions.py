"""Changes to the cluster that would let a waiting gang start. Each is tried before it is told."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import GangStatus, Notice, Phase
from piton.api.quantity import UNIT, format_quantity
from piton.cluster.health.assessment import Health, with_quarantine
from piton.cluster.objects.node import Node, selects
from piton.cluster.snapshot.reservations import job_name
from piton.cluster.snapshot.snapshot import Ledger
from piton.cluster.wording import count, first_few
from piton.diagnostics.explain.change import Act, Change, Step
from piton.placement.constraints.node_rules import repelling_taint
from piton.placement.fit import barred_chips
from piton.placement.initial_seats import least_seats, next_pods, next_units, opening_seats
from piton.placement.needs import needs_of
from piton.preemption.fewest import fewest_of
from piton.queueing.fair_shares import standing_of
from piton.queueing.queue_limits import queue_use
from piton.queueing.turns import held_behind
from piton.workloads.gang_info import Roster

# A try may ask every node. When they run out, the change still does, but may not be the smallest.
_LOOKS_AT_NODES, _FEWEST_TRIES = 50_000, 25
# Each try seats the jobs ahead first, unless they are more than this.
MOST_AHEAD = 12


class Lever(NamedTuple):
    act: Act
    target: Key
    """A node, a taint, a resource, a pod or a gang."""
    text: str
    amount: int = 0


def ways_to_start(ledger: Ledger, roster: Roster) -> list[Change]:
    """One that takes nobody's chips, and one that only waits. Failing both, one that does both."""
    order = list(Act).index
    mending = sorted(_mending(ledger, roster), key=lambda each: (order(each.act), each.target))
    waiting = _best_first(list(_waiting(ledger, roster)), next_units(roster))
    ways = [way for levers in (mending, waiting) if (way := _fewest(ledger, roster, levers))]
    ways = ways or [_fewest(ledger, roster, mending + waiting)]
    return [Change(steps=tuple(_step(ledger, lever) for lever in way)) for way in ways if way]


def _step(ledger: Ledger, lever: Lever) -> Step:
    target = job_name(ledger.view, lever.target) if lever.act is Act.END_JOB else str(lever.target)
    return Step(action=lever.act, target=target, message=lever.text)


def ahead_of(ledger: Ledger, roster: Roster) -> list[Roster]:
    """Those to whom free room is offered first, as the line stands now."""
    if not (resource := roster.terms.resource):
        return []
    standing = standing_of(ledger, resource)
    place = standing.positions.get(roster.key, 0)
    line = sorted(standing.positions, key=standing.positions.__getitem__)
    return [standing.rosters[key] for key in line[:place]]


def _tried_first(ledger: Ledger, roster: Roster) -> list[Roster]:
    return ahead if len(ahead := ahead_of(ledger, roster)) <= MOST_AHEAD else []


def would_start(ledger: Ledger, roster: Roster, levers: Sequence[Lever] = ()) -> bool:
    view, pulled = ledger.view, {act: set[Key]() for act in Act}
    for lever in levers:
        pulled[lever.act].add(lever.target)
    with ExitStack() as undo:
        healths = {}
        for node in view.our_nodes():
            if (changed := _changed(node, pulled)) is not node:
                undo.enter_context(view.nodes.supposing(changed))
            if node.meta.key in pulled[Act.REPAIR]:
                sound = Health(super_pod=ledger.health(node).super_pod)
                is_kept_out = view.quarantines(ledger.now)
                healths[node.name] = with_quarantine(sound, changed) if is_kept_out else sound
        caps = {each.target.name: each.amount for each in levers if each.act is Act.RAISE_CAP}
        if caps and (queue := view.queues.named(roster.group.queue)):
            spec = queue.spec.model_copy(update={"capability": queue.spec.capability | caps})
            undo.enter_context(view.queues.supposing(replace(queue, spec=spec)))
        view.of_occupancy.clear()
        undo.callback(view.of_occupancy.clear)
        gone = {uid for gang in pulled[Act.END_JOB] for uid in view.pods.of_group(gang)}
        gone |= {pod.uid for pod in filter(None, map(view.pods.get, pulled[Act.END_POD]))}
        ended = dict.fromkeys(pulled[Act.END_JOB], GangStatus(phase=Phase.SUCCEEDED))
        supposed = Ledger(view, ledger.now, healths=healths).supposing(ended, gone)
        for other in (each for each in _tried_first(ledger, roster) if each.key not in ended):
            seats = opening_seats(supposed, other) if _fits(supposed, other) else None
            if seats and not isinstance(seats, Notice):
                started = other.status.model_copy(update={"phase": Phase.BINDING, "seats": seats})
                supposed = supposed.supposing({other.key: started}, frozenset())
        return _fits(supposed, roster)


def _fits(ledger: Ledger, roster: Roster) -> bool:
    is_behind = roster.status.is_unplaced and held_behind(ledger, roster)
    return not is_behind and bool(least_seats(ledger, roster))


def _fewest(ledger: Ledger, roster: Roster, levers: list[Lever]) -> list[Lever]:
    looks = (len(ledger.view.nodes) + 1) * (len(_tried_first(ledger, roster)) + 1)
    tries = iter(range(max(_LOOKS_AT_NODES // looks, _FEWEST_TRIES)))

    def suffices(some: Sequence[Lever]) -> bool:
        return bool(some) and next(tries, None) is not None and would_start(ledger, roster, some)

    return fewest_of(levers, suffices) or []


def _changed(node: Node, pulled: dict[Act, set[Key]]) -> Node:
    key = node.meta.key
    if key in pulled[Act.UNCORDON]:
        # Kubernetes takes its taint off with the cordon.
        taints = tuple(each for each in node.taints if not each.key.endswith("/unschedulable"))
        node = replace(node, cordoned=False, taints=taints)
    if key in pulled[Act.RELEASE]:
        node = replace(node, quarantined=frozenset(), quarantine_problem="")
    if key in pulled[Act.REPAIR] and not node.ready:
        taints = tuple(each for each in node.taints if not _follows_state(each.key))
        node = replace(node, ready=True, taints=taints)
    kept = tuple(each for each in node.taints if Key("", each.key) not in pulled[Act.TOLERATE])
    return node if kept == node.taints else replace(node, taints=kept)


def _follows_state(taint: str) -> bool:
    return taint.startswith("node.kubernetes.io/")


def _mending(ledger: Ledger, roster: Roster) -> Iterator[Lever]:
    demands, needs = {pod.demand for pod in next_pods(roster)}, needs_of(roster)
    taints = set[str]()
    for node in ledger.view.our_nodes():
        if not any(selects(demand, node) for demand in demands):
            continue
        key, health = node.meta.key, ledger.health(node)
        if node.cordoned:
            yield Lever(Act.UNCORDON, key, f"kubectl uncordon {node.name}")
        if node.quarantined or node.quarantine_problem:
            yield Lever(Act.RELEASE, key, f"piton release {node.name}")
        faults = [health.closed, None if needs.accepts_sub_health else health.slow]
        faults += () if health.blind else barred_chips(needs, node, health).values()
        if found := [str(each) for each in faults if each]:
            verb = "Restore the health data" if health.blind else "Repair"
            yield Lever(Act.REPAIR, key, f"{verb}: {first_few(found, '; ', 2)}.", len(found))
        alone = (replace(node, taints=(each,)) for each in node.taints)
        found_taints = (repelling_taint(demand, each) for each in alone for demand in demands)
        taints.update(each.key for each in found_taints if each and not _follows_state(each.key))
    for taint in taints:
        yield Lever(Act.TOLERATE, Key("", taint), f"Give the pods a toleration of taint {taint}.")
    yield from _caps(ledger, roster)


def _caps(ledger: Ledger, roster: Roster) -> Iterator[Lever]:
    if not (queue := ledger.view.queues.named(roster.group.queue)) or not queue.spec.capability:
        return
    needed = queue_use(ledger, roster)
    for pod in next_pods(roster):
        needed.update(dict(pod.demand.requests), pods=UNIT)
    for resource, cap in queue.spec.capability.items():
        if (amount := needed[resource]) > cap:
            text = (
                f"Raise {resource} in spec.capability of Queue {queue.name}"
                f" from {format_quantity(cap)} to {format_quantity(amount)}."
            )
            yield Lever(Act.RAISE_CAP, Key("", resource), text, amount)


def _waiting(ledger: Ledger, roster: Roster) -> Iterator[Lever]:
    view, units = ledger.view, Counter[Key]()
    for pod in (each for each in view.pods if each.occupies_node):
        if pod.group and pod.group in ledger.statuses:
            units[pod.group] += pod.demand.units
        elif pod.demand.units and pod.group != roster.key:
            text = f"Wait for pod {pod.meta.key} ({count(pod.demand.units, 'chip')}) to end."
            yield Lever(Act.END_POD, pod.meta.key, text, pod.demand.units)
    is_behind, ahead = held_behind(ledger, roster), {e.key for e in _tried_first(ledger, roster)}
    for key, status in ledger.statuses.items():
        name, chips = job_name(view, key), units[key] or sum(len(s.chips) for s in status.claims)
        if key == roster.key:
            continue
        if status.claims or key in units:
            text = f"Wait for job {name} ({count(chips, 'chip')}) to end."
            if status.is_unplaced and key not in units:
                text = (
                    f"Wait for job {name}, which waits too, to give up {count(chips, 'held chip')}."
                )
            yield Lever(Act.END_JOB, key, text, chips)
        elif status.earmarks or key in ahead or (is_behind and status.is_unplaced):
            yield Lever(Act.END_JOB, key, f"Wait for job {name}, which goes first, to end.")


def _best_first(levers: list[Lever], needed: int) -> list[Lever]:
    """The smallest that might do alone, then the largest of the rest."""
    return sorted(
        levers, key=lambda each: (each.amount < needed, abs(each.amount - needed), each.target)
    )
