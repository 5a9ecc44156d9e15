"""One greedy trial at seating a gang: each pod in turn takes the best node that is left."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from piton.api.gang import Seat
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.placement.constraints.node_rules import preference_penalty
from piton.placement.constraints.pod_affinity import AffinityDomains
from piton.placement.constraints.topology_counts import DomainRules
from piton.placement.fit import fit
from piton.placement.full_nodes import FullNodeCache
from piton.placement.needs import NodeFit
from piton.placement.shortlist import Shortlist
from piton.placement.spread_order import MOST_STEPS, find_order
from piton.placement.tentative import Place, TentativePlacement
from piton.placement.volumes.supply import Location

# Each location tried for a shared volume costs a check of every node.
_MOST_NODE_CHECKS = 10_000
_FEWEST_LOCATIONS = 4
# Each class scores every node, up to this many. A further class of one pod scores a sample.
_MOST_CLASSES_SCORED_IN_FULL, _NODES_SAMPLED = 8, 32

_Task = Iterator[bool]
"""Seats pods of one class. It yields True to pause while maxSkew closes all of its nodes."""
NewTrial = Callable[[], "GreedyTrial"]


class NodePreferences(NamedTuple):
    """Where a gang would rather go."""

    seats: Mapping[int | None, Seat]
    """By rank, the seats to take back."""
    penalties: Mapping[str, int]
    """By node. Lower is better, and 0 is neutral."""


class GreedyTrial(TentativePlacement):
    def __post_init__(self) -> None:
        super().__post_init__()
        self.obstacle = ""
        """Why the gang cannot be placed as a whole, though single nodes might do."""
        self.ignoring_obstacle: GreedyTrial | None = None
        """A trial that ignored the obstacle, and failed all the same."""
        self.full_nodes: FullNodeCache | None = None
        """The nodes that were left out for having too few idle chips."""
        self._classes_scored = self._next_node = 0
        self._paused: list[_Task] = []
        self._scope: Container[str] | None = None
        self._unlocated_claims = self.mounts.undecided_shared_claims()

    def for_explaining(self) -> "GreedyTrial":
        """The trial that says best why the gang does not fit."""
        trial = self.ignoring_obstacle or self
        trial.full_nodes = self.full_nodes
        return trial

    def seat_all(self, classes: Sequence[Sequence[Pod]], preferences: NodePreferences) -> None:
        for alike in classes:
            self.retake(alike, preferences.seats)
        for alike in classes:
            self.fill(alike, preferences.penalties)

    def seat_some(
        self, pods: Sequence[Pod], nodes: Container[str], preferences: NodePreferences
    ) -> bool:
        """Seat these pods on those nodes, as far as they fit. Return whether all do."""
        uids, self._scope = {pod.uid for pod in pods}, nodes
        held = {rank: seat for rank, seat in preferences.seats.items() if seat.node in nodes}
        self.seat_all(self.classes(pods), preferences._replace(seats=held))
        self._scope, self._paused = None, []
        return uids <= self.seats.keys()

    def retake(self, pods: Sequence[Pod], held: Mapping[int | None, Seat]) -> None:
        """Put pods of one class back on the seats that were held for their ranks."""
        if not held:
            return
        self._locate_shared_volumes(NodePreferences(held, {}), {})
        refused = self.mounts.refused_nodes(pods[0])
        places = []
        for pod in pods:
            seat = held.get(pod.rank)
            if seat and seat.node in self.capacities and seat.node not in refused:
                places.append((pod, Place(seat.node, chips=seat.chips)))
        self._run(self._take_places(places))

    def pin(self, places: Mapping[str, Place]) -> str | None:
        """Seat pods, by UID, on exactly these nodes. Return the first node that will not do."""
        self._locate_shared_volumes(NodePreferences({}, {}), places)
        pinned = [[pod for pod in alike if pod.uid in places] for alike in self.classes()]
        for alike in pinned:
            self._run(self._take_places([(pod, places[pod.uid]) for pod in alike]))
        left = (pod for alike in pinned for pod in alike if pod.uid not in self.seats)
        return next((places[pod.uid].node for pod in left), None)

    def fill(self, pods: Sequence[Pod], penalties: Mapping[str, int]) -> None:
        """Seat as many pods of one class as fit, each on the best node that is left."""
        self._locate_shared_volumes(NodePreferences({}, penalties), {})
        if refused := self.mounts.refused_nodes(pods[0]):
            penalties = {**penalties, **dict.fromkeys(refused, 1)}
        if len(self._topology.rules_for(pods[0]).limits) > 1 and self._scope is None:
            self._avoid_dead_end(pods, penalties)
        self._run(self._take_best(pods, penalties))

    def _run(self, task: _Task) -> None:
        """A pod of one class can reopen a domain for another, so the paused tasks take turns."""
        self._paused.insert(0, task)
        seated = -1
        while self._paused and seated < len(self.seats):
            seated = len(self.seats)
            self._paused = [each for each in self._paused if next(each, False)]

    def _take_best(self, pods: Sequence[Pod], penalties: Mapping[str, int]) -> _Task:
        waiting = [pod for pod in reversed(pods) if pod.uid not in self.seats]
        if not waiting:
            return
        first = waiting[-1]
        affinity, rules = self._affinity.domains_for(first), self._topology.rules_for(first)
        ours = set() if first.requirements.units else {seat.node for seat in self.seats.values()}
        candidates = self._nodes_to_score(
            first, affinity, may_sample=len(waiting) == 1 and not rules.limits
        )
        shortlist = Shortlist(rules, [capacity.node for capacity in candidates])
        fits: dict[str, NodeFit] = {}

        def score(capacity: NodeCapacity) -> None:
            node, answer = capacity.node, self._fit(waiting[-1], affinity, capacity)
            name = node.name
            if isinstance(answer, NodeFit):
                fits[name] = answer
                # A chipless pod joins its own gang if it can: one node fewer to fail.
                apart = not answer.chips and name not in ours
                order = (penalties.get(name, 0), apart, answer.order)
                shortlist.put(node, (order, preference_penalty(first.requirements, node), name))
            elif name in fits:
                shortlist.put(node, None)

        for capacity in candidates:
            score(capacity)
        for best in self._best_nodes(shortlist, score):
            if best and self._filter_by_peers(waiting[-1], affinity, best.node):
                shortlist.put(best.node, None)
            elif best:
                self._seat(waiting[-1], Place(best.node.name), fits[best.node.name])
            elif rules.limits:
                yield True
            else:
                return
            # During a pause, a pod may have got back to its held seat.
            while waiting and waiting[-1].uid in self.seats:
                waiting.pop()
            if not waiting:
                return

    def _nodes_to_score(
        self, pod: Pod, affinity: AffinityDomains, *, may_sample: bool
    ) -> list[NodeCapacity]:
        """As in kube-scheduler, each sample goes on from where the last one began."""
        nodes, fitting = list(self._candidates_for(pod)), list[NodeCapacity]()
        if self._scope is not None:
            return [capacity for capacity in nodes if capacity.node.name in self._scope]
        self._classes_scored += 1
        if not (nodes and may_sample and self._classes_scored > _MOST_CLASSES_SCORED_IN_FULL):
            return nodes
        start = self._next_node % len(nodes)
        for number, capacity in enumerate(nodes[start:] + nodes[:start], start):
            if isinstance(self._fit(pod, affinity, capacity), NodeFit):
                self._next_node = self._next_node if fitting else number
                fitting.append(capacity)
            if len(fitting) == _NODES_SAMPLED:
                break
        return fitting

    def _take_places(self, places: Sequence[tuple[Pod, Place]]) -> _Task:
        """Seat each pod at its given place, in an order that maxSkew allows."""
        if not places:
            return
        first, _ = places[0]
        affinity, rules = self._affinity.domains_for(first), self._topology.rules_for(first)
        later: dict[str, list[tuple[Pod, Place]]] = {}
        for pod, place in places:
            if rules.failure(self.capacities[place.node].node):
                later.setdefault(place.node, []).append((pod, place))
            elif pod.uid not in self.seats:
                self._try_seat(pod, affinity, place)
        nodes = [self.capacities[name].node for name in later]
        shortlist = Shortlist(DomainRules(rules.limits), nodes)
        for node in nodes:
            shortlist.put(node, ((), 0, node.name))
        for best in self._best_nodes(shortlist, lambda _: None):
            if not later:
                return
            if not best:
                yield True
                continue
            pod, place = later[best.node.name].pop()
            if pod.uid not in self.seats:
                self._try_seat(pod, affinity, place)
            if not later[place.node]:
                del later[place.node]
                shortlist.put(best.node, None)

    def _best_nodes(
        self, shortlist: Shortlist, rescore: Callable[[NodeCapacity], None]
    ) -> Iterator[NodeCapacity | None]:
        """Yield the best node again and again, allowing each time for the pods seated since."""
        while True:
            name, seen = shortlist.best(), len(self._history)
            yield self.capacities[name] if name else None
            for _, seat in self._history[seen:]:
                rescore(self.capacities[seat.node])
                shortlist.note_pod_on(self.capacities[seat.node].node)

    def _avoid_dead_end(self, pods: Sequence[Pod], penalties: Mapping[str, int]) -> None:
        """If the greedy order would strand pods between spread constraints, find another order."""
        waiting = [pod for pod in pods if pod.uid not in self.seats]
        if not waiting or len(waiting) * len(self.capacities) > MOST_STEPS:
            return
        greedy = self._copy()
        greedy._run(greedy._take_best(waiting, penalties))
        if all(pod.uid in greedy.seats for pod in waiting):
            return
        first, scratch = waiting[0], self._copy()
        try_seat = partial(scratch._try_seat, first, scratch._affinity.domains_for(first))
        names = sorted(self.capacities, key=lambda name: (penalties.get(name, 0), name))
        nodes = [self.capacities[name].node for name in names]
        order = find_order(self._topology.rules_for(first).limits, nodes, len(waiting), try_seat)
        for pod, name in zip(waiting, order, strict=False):
            next(self._take_places([(pod, Place(name))]), None)

    def _locate_shared_volumes(
        self, preferences: NodePreferences, places: Mapping[str, Place]
    ) -> None:
        """A volume cannot move, so try locations on copies until one suits all of its pods."""
        claims, self._unlocated_claims = self._unlocated_claims, []
        if not claims:
            return
        rejected: set[Location] = set()
        for _ in range(max(_MOST_NODE_CHECKS // (len(self.capacities) + 1), _FEWEST_LOCATIONS)):
            copy = self._copy()
            copy._unlocated_claims, copy.mounts.supply.rejected = [], rejected
            if not (places and copy.pin(places)):
                copy.seat_all(copy.classes(), preferences)
            if not copy.unseated:
                for claim, assignment in copy.mounts.supply.assignments.items():
                    if any(claim == each.meta.key for each in claims):
                        self.mounts.supply.assign(claim, assignment)
                return
            pod_fit = partial(fit, copy.unseated[0].requirements, self.needs)
            roomy = [c.node for c in copy.capacities.values() if isinstance(pod_fit(c), NodeFit)]
            location = copy.mounts.supply.too_narrow(claims, roomy)
            if not location or location in rejected:
                break
            rejected.add(location)
        self.mounts.supply.optimistic = True
