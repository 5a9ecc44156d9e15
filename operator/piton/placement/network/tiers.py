"""Volcano's network topology: a gang, and each of its subgroups, goes under one HyperNode.

Unlike the other policies it ignores ranks, and pods may share a node. So it only chooses the nodes
among which the usual search runs.
"""

import heapq
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence, Set

from piton.api.topology import TopologyLimit
from piton.cluster.objects.hyper_nodes import Domain, HyperTree
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.wording import count, first_few, quoted
from piton.placement.greedy import GreedyTrial, NodePreferences
from piton.placement.ranking import EXTRA_NODES
from piton.placement.room import local_part, pods_that_fit
from piton.workloads.gang_info import GangInfo
from piton.workloads.topology import Subgroup, Topology

# Each is a search. They fail only where rules between pods take room that a count cannot see.
_MOST_DOMAINS_TRIED = 32

SeatWithin = Callable[[Sequence[Node]], GreedyTrial]


class _Room:
    """How many pods of each kind each node could take, by a count that is never too low."""

    def __init__(self, trial: GreedyTrial) -> None:
        self.trial = trial
        self._by_kind: dict[PodRequirements, dict[str, int]] = {}

    def recount(self, trial: GreedyTrial, nodes: Iterable[str]) -> None:
        self.trial = trial
        for node in nodes:
            for kind, counts in self._by_kind.items():
                counts[node] = pods_that_fit(kind, trial.needs, trial.capacities[node])[0]

    def measure(self, pods: Sequence[Pod]) -> Callable[[Set[str]], tuple[int, int]]:
        """For some nodes, the result gives how many of the pods fit, and how many like them."""
        wanted = Counter(local_part(pod.requirements) for pod in pods)
        counts = [(number, self._of(kind)) for kind, number in wanted.items()]

        def within(nodes: Set[str]) -> tuple[int, int]:
            rooms = [(n, sum(by_node.get(node, 0) for node in nodes)) for n, by_node in counts]
            return sum(map(min, rooms)), min(room for _, room in rooms)

        return within

    def likeliest(
        self, pods: Sequence[Pod], nodes: frozenset[str], preferences: NodePreferences
    ) -> frozenset[str]:
        """The few nodes to try first, as scoring a whole cluster for each subgroup is slow."""
        counts, penalties = self._of(local_part(pods[0].requirements)), preferences.penalties
        held = {seat.node for pod in pods if (seat := preferences.seats.get(pod.rank))}
        roomy = ((n not in held, penalties.get(n, 0), counts[n], n) for n in nodes if counts.get(n))
        return frozenset(node for *_, node in heapq.nsmallest(2 * len(pods) + EXTRA_NODES, roomy))

    def _of(self, kind: PodRequirements) -> dict[str, int]:
        if kind not in self._by_kind:
            capacities, needs = self.trial.capacities.items(), self.trial.needs
            self._by_kind[kind] = {n: pods_that_fit(kind, needs, c)[0] for n, c in capacities}
        return self._by_kind[kind]


def allowed_domains(
    tree: HyperTree, limit: TopologyLimit | None, anchors: Set[str]
) -> list[Domain]:
    """Those that the limit allows and that hold all of the `anchors`, the lowest tier first."""
    if not limit or not (limit.is_binding or limit.mode == "soft"):
        return tree.domains[-1:]
    highest = _highest_tier(tree, limit) if limit.is_binding else tree.domains[-1].tier
    # A member's node may have been deleted.
    anchors = anchors & tree.domains[-1].nodes
    return [each for each in tree.domains if each.tier <= highest and anchors <= each.nodes]


def _highest_tier(tree: HyperTree, limit: TopologyLimit) -> int:
    if limit.highest_tier_allowed is not None:
        return limit.highest_tier_allowed
    return tree.tiers.get(limit.highest_tier_name, -1)


def _best_first(
    domains: Iterable[Domain], room: _Room, pods: Sequence[Pod], preferences: NodePreferences
) -> list[Domain]:
    """Those with room: the lowest tier, then the one with the pods' old seats, then the fullest."""
    within, ranked = room.measure(pods), []
    held = [seat.node for pod in pods if (seat := preferences.seats.get(pod.rank))]
    penalties = preferences.penalties
    for domain in domains:
        fitting, places = within(domain.nodes)
        if fitting == len(pods):
            kept = sum(node in domain.nodes for node in held)
            lowest = sorted(penalties.get(node, 0) for node in domain.nodes) if penalties else []
            ranked.append(((domain.tier, -kept, sum(lowest[: len(pods)]), places), domain))
    return [domain for _, domain in sorted(ranked, key=lambda each: each[0])]


def seat_in_tiers(
    gang: GangInfo,
    new_trial: SeatWithin,
    seat_within: SeatWithin,
    preferences: NodePreferences,
    scope: Sequence[Node],
) -> GreedyTrial:
    """Seat all of the pods under one HyperNode, or else as many as the roomiest one takes."""
    empty, topology = new_trial(scope), gang.topology
    assert topology
    tree, pods, room = empty.snapshot.cache.hyper_tree, empty.pods, _Room(empty)
    anchors = _nodes_of(gang, {pod.uid for pod in gang.members()}, empty.leaving)
    domains = allowed_domains(tree, topology.limit, anchors)

    def seat_under(domain: Domain) -> GreedyTrial:
        nodes = [node for node in empty.nodes if node.name in domain.nodes]
        if not topology.subgroups:
            return seat_within(nodes)
        return _seat_subgroups(gang, topology, new_trial(nodes), preferences)

    tried: list[GreedyTrial] = []
    for domain in _best_first(domains, room, pods, preferences)[:_MOST_DOMAINS_TRIED]:
        tried.append(seat_under(domain))
        if tried[-1].complete:
            return tried[-1]
    within = room.measure(pods)
    roomiest = max(domains, key=lambda each: (within(each.nodes)[0], each.tier), default=None)
    tried += [seat_under(roomiest)] if roomiest else []
    best = max(tried, key=lambda trial: len(trial.seats), default=empty)
    # Where the whole cluster is too small, the nodes' own answers say more.
    is_limited = topology.limit and (not roomiest or roomiest.name)
    if is_limited and topology.limit and not best.complete:
        fitting = within(roomiest.nodes)[0] if roomiest else 0
        if not best.obstacle or fitting < len(pods):
            beside = " beside its running pods" if anchors else ""
            why = _shortfall(
                tree, topology.limit, roomiest, min(fitting, len(best.seats) or fitting)
            )
            best.obstacle = f"Needs room for {count(len(pods), 'pod')}{beside} {why}"
    return best


def _nodes_of(gang: GangInfo, pods: Collection[str], leaving: Set[str]) -> set[str]:
    return {s.node for s, _ in gang.seated if s.pod_uid in pods and s.pod_uid not in leaving}


def _seat_subgroups(
    gang: GangInfo, topology: Topology, trial: GreedyTrial, preferences: NodePreferences
) -> GreedyTrial:
    owner = {uid: each for each in topology.subgroups for uid in each.pods}
    seated = {pod.uid for pod in gang.members()} - trial.leaving
    room, obstacle, loose = _Room(trial), "", []
    # A subgroup's further pods must follow the first ones, so all of them are tried at once first.
    for step in topology.in_steps(trial.pods, seated):
        if not (subgroup := owner.get(step[0].uid)):
            loose += step
        elif step[0].uid not in trial.seats:
            if subgroup.lacks({*seated, *trial.seats}) > len(step):
                continue
            waiting = [p for p in trial.pods if p.uid in subgroup.pods and p.uid not in trial.seats]
            for lot in [waiting, step] if len(waiting) > len(step) else [step]:
                if not (why := _seat_lot(gang, subgroup, lot, room, preferences)):
                    break
            trial, obstacle = room.trial, obstacle or why
    trial.seat_some(loose, trial.capacities.keys(), preferences)
    if not (trial.complete or obstacle):
        short = (e for e in topology.subgroups if e.lacks({*seated, *(p.uid for p in trial.pods)}))
        if subgroup := next((e for e in short if e.pods & {p.uid for p in trial.unseated}), None):
            size = subgroup.policy.sub_group_size
            obstacle = f"Subgroup {subgroup.name} waits until {size} of its pods can be placed."
    trial.obstacle = "" if trial.complete else obstacle
    return trial


def _seat_lot(
    gang: GangInfo, subgroup: Subgroup, pods: list[Pod], room: _Room, preferences: NodePreferences
) -> str:
    """Seat all of the pods in the room's trial, or else none and say why."""
    trial, limit = room.trial, subgroup.policy.network_topology
    tree, anchors = trial.snapshot.cache.hyper_tree, _nodes_of(gang, subgroup.pods, trial.leaving)
    anchors |= {seat.node for uid, seat in trial.seats.items() if uid in subgroup.pods}
    domains = allowed_domains(tree, limit, anchors)
    for domain in _best_first(domains, room, pods, preferences)[:_MOST_DOMAINS_TRIED]:
        before = len(trial.seats)
        for nodes in dict.fromkeys((room.likeliest(pods, domain.nodes, preferences), domain.nodes)):
            if trial.seat_some(pods, nodes, preferences):
                room.recount(trial, {trial.seats[pod.uid].node for pod in pods})
                return ""
            room.recount(trial := trial.back_to(before), ())
    within = room.measure(pods)
    roomiest = max(domains, key=lambda each: (within(each.nodes)[0], each.tier), default=None)
    fitting = within(roomiest.nodes)[0] if roomiest else 0
    needs = f"Subgroup {subgroup.name} needs room for {count(len(pods), 'pod')}"
    if not limit or (roomiest and not roomiest.name):
        return f"{needs} at once, and there is room for {min(fitting, len(pods) - 1)}."
    return f"{needs} {_shortfall(tree, limit, roomiest, min(fitting, len(pods) - 1))}"


def _shortfall(tree: HyperTree, limit: TopologyLimit, roomiest: Domain | None, pods: int) -> str:
    highest, name = _highest_tier(tree, limit), limit.highest_tier_name
    if highest < 0:
        known = first_few(sorted(tree.tiers)) or "none"
        return f"in tier {quoted(name)}, but no HyperNode has that tierName (there are: {known})."
    tier = f"tier {highest}" + (f" ({name})" if limit.highest_tier_allowed is None else "")
    found = f"the roomiest, {roomiest.name}, has room for {pods}" if roomiest else "there is none"
    return f"under one HyperNode of {tier} or lower; {found}.{' '.join(_left_out(tree))}"


def _left_out(tree: HyperTree) -> Iterator[str]:
    for name in sorted(tree.problems)[:1]:
        yield f" HyperNode {name} is left out: {tree.problems[name]}."
