"""Runs a job's network policy, and seats its pods exactly where that says."""

from collections.abc import Mapping

from piton.api.gang import Seat
from piton.api.network import Layout, Policy
from piton.model.ledger import Ledger
from piton.model.node import Node
from piton.model.roster import Roster
from piton.policy.placement.fit import usable_chips
from piton.policy.placement.network import levels, superpods, switches
from piton.policy.placement.network.request import Request
from piton.policy.placement.network.traffic import position_of
from piton.policy.placement.trial import Habits, Trial

_POLICIES = {
    Policy.SUPER_POD: superpods.place,
    Policy.LEVELS: levels.place,
    Policy.LARGE_MODEL: switches.place,
    Policy.NORMAL: switches.place,
}


def lay_out(ledger: Ledger, roster: Roster, layout: Layout, trial: Trial, habits: Habits) -> Trial:
    """All of the pods with chips get a node, or none does."""
    classes = trial.classes()
    pods = sorted((pod for pod in trial.pods if pod.demand.chips), key=lambda pod: pod.rank or 0)
    moving = {pod.uid for pod in pods if pod.node}
    fixed = {s.rank: s for s, _ in roster.seated if s.chips and s.pod_uid not in moving}
    if pods:
        eligible = _eligible(trial, fixed, habits)
        free = {
            node.name: len(usable_chips(trial.needs, trial.rooms[node.name])) for node in eligible
        }
        held = {rank or 0: seat for rank, seat in habits.seats.items()}
        request = Request(ledger, roster, layout, pods, eligible, free, fixed, held)
        is_whole = len({*fixed, *request.ranks}) == layout.pods
        answer = _POLICIES[layout.policy](request) if is_whole else "Waiting for all of its pods."
        if isinstance(answer, str):
            trial.obstacle = answer
            return trial
        if not trial.pin({pod.uid: answer[pod.rank or 0] for pod in pods}):
            trial.obstacle = "The nodes that suit its network policy break its pod affinity."
            return trial
    for alike in classes:
        trial.retake(alike, habits.seats)
        trial.fill(alike, habits.leanings)
    return trial


def neighbourhood(ledger: Ledger, layout: Layout, node: Node | None) -> object:
    """The smallest part of the network that the node is in. Within one, nodes can swap."""
    if layout.by_switch:
        position = position_of(ledger, node.name) if node else None
        return position.switch if position else None
    if layout.policy is Policy.SUPER_POD:
        return superpods.domain_of(ledger, node)
    return levels.domain_of(ledger.view.settings, node, len(layout.runs))


def _eligible(trial: Trial, fixed: Mapping[int, Seat], habits: Habits) -> list[Node]:
    """Nodes that suit every role with chips, best first."""
    refused = {seat.node for seat in fixed.values()}
    for alike in trial.classes():
        if alike[0].demand.chips:
            refused.update(trial.objections(alike[0]))
    ours = {seat.node for seat in habits.seats.values()}

    def preference(name: str) -> tuple[object, ...]:
        health = trial.rooms[name].health
        slow = bool(health.slow or health.slow_chips)
        return habits.leanings.get(name, 0), slow, name not in ours, name

    return [trial.rooms[name].node for name in sorted(trial.rooms.keys() - refused, key=preference)]
