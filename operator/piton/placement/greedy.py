"""One greedy try at seating a gang, on paper."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.capacity import NodeCapacity
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.constraints.node_rules import preference_penalty
from piton.placement.constraints.topology_counts import DomainRules
from piton.placement.fit import fit
from piton.placement.full_nodes import FullNodeCache
from piton.placement.needs import Needs, NodeFit
from piton.placement.shortlist import Shortlist
from piton.placement.spread_order import find_route, within_reach
from piton.placement.tentative import TentativePlacement
from piton.placement.volumes.supply import Site

# Each site tried for a shared claim costs a look at every node.
_MOST_LOOKS_FOR_SITES = 10_000
_FEWEST_SITES = 4

_Errand = Iterator[bool]
"""Seats pods of one class. It pauses while skew closes every node that it could use."""


class NodePreferences(NamedTuple):
    """What a gang's past says about where it should go."""

    seats: Mapping[int | None, Seat]
    leanings: Mapping[str, int]
    """By node. Lower is better, and 0 is no opinion."""


class Place(NamedTuple):
    node: str
    annotations: dict[str, str] | None = None


class _Booking(NamedTuple):
    pod: Pod
    place: Place
    chips: Sequence[int] | None = None


class GreedyTrial(TentativePlacement):
    def __init__(
        self,
        snapshot: Snapshot,
        gang: Key,
        pods: Sequence[Pod],
        needs: Needs,
        nodes: Sequence[Node],
    ) -> None:
        super().__init__(snapshot, gang, pods, needs, nodes)
        self.obstacle = ""
        """Why the network leaves no way, where the nodes themselves would do."""
        self.full_nodes: FullNodeCache | None = None
        """The nodes that were too full to be worth a room."""
        self.shortage: GreedyTrial | None = None
        """A try that ignored the obstacle, and failed all the same."""
        self._paused: list[_Errand] = []
        self._unsited = self._mounts.shared_and_open()

    @property
    def telling(self) -> "GreedyTrial":
        """The try that says best why the gang does not fit."""
        if not self.shortage:
            return self
        self.shortage.full_nodes = self.full_nodes
        return self.shortage

    def retake(self, pods: Sequence[Pod], held: Mapping[int | None, Seat]) -> None:
        """Put pods of one class back on the seats that were held for their ranks."""
        if not held:
            return
        self._site_shared_claims(lambda copy: copy._seat_all(NodePreferences(held, {})))
        refused = self._mounts.refused_nodes(pods[0])
        bookings = [
            _Booking(pod, Place(seat.node), seat.chips)
            for pod in pods
            if (seat := held.get(pod.rank))
            and seat.node in self.capacities
            and seat.node not in refused
        ]
        self._run(self._keep(bookings))

    def pin(self, places: Mapping[str, Place]) -> str | None:
        """Seat pods, by UID, on exactly these nodes. Return the first node that will not do."""
        self._site_shared_claims(lambda copy: copy._seat_all(NodePreferences({}, {}), places))
        pinned = [[pod for pod in alike if pod.uid in places] for alike in self.classes()]
        for alike in pinned:
            self._run(self._keep([_Booking(pod, places[pod.uid]) for pod in alike]))
        left = (pod for alike in pinned for pod in alike if pod.uid not in self.seats)
        return next((places[pod.uid].node for pod in left), None)

    def fill(self, pods: Sequence[Pod], leanings: Mapping[str, int]) -> None:
        """Seat as many pods of one class as fit, each on the best node that is left."""
        self._site_shared_claims(lambda copy: copy._seat_all(NodePreferences({}, leanings)))
        if refused := self._mounts.refused_nodes(pods[0]):
            leanings = {**leanings, **dict.fromkeys(refused, 1)}
        if len(self._topology_counts.domain_rules_for(pods[0]).limits) > 1:
            self._avoid_dead_end(pods, leanings)
        self._run(self._take_best(pods, leanings))

    def _seat_all(
        self, preferences: NodePreferences, places: Mapping[str, Place] | None = None
    ) -> None:
        if places and self.pin(places):
            return
        classes = self.classes()
        for alike in classes:
            self.retake(alike, preferences.seats)
        for alike in classes:
            self.fill(alike, preferences.leanings)

    def _run(self, errand: _Errand) -> None:
        """A pod of one class can reopen a domain for another, so they take turns."""
        self._paused.insert(0, errand)
        seated = -1
        while self._paused and seated < len(self.seats):
            seated = len(self.seats)
            self._paused = [each for each in self._paused if next(each, False)]

    def _take_best(self, pods: Sequence[Pod], leanings: Mapping[str, int]) -> _Errand:
        waiting = [pod for pod in reversed(pods) if pod.uid not in self.seats]
        if not waiting:
            return
        first = waiting[-1]
        affinity, domain_rules = (
            self._affinity_index.domains_for(first),
            self._topology_counts.domain_rules_for(first),
        )
        ours = set() if first.requirements.chips else {seat.node for seat in self.seats.values()}
        capacities = self._capacities_for(first)
        shortlist = Shortlist(domain_rules, [capacity.node for capacity in capacities])
        node_fits: dict[str, NodeFit] = {}

        def consider(capacity: NodeCapacity) -> None:
            node, node_fit = capacity.node, self._ask(waiting[-1], affinity, capacity)
            name = node.name
            if isinstance(node_fit, NodeFit):
                node_fits[name] = node_fit
                # A chipless pod joins its own gang if it can: one node fewer to fail.
                apart = not node_fit.chips and name not in ours
                order = (leanings.get(name, 0), apart, node_fit.order)
                shortlist.put(node, (order, preference_penalty(first.requirements, node), name))
            elif name in node_fits:
                shortlist.put(node, None)

        for capacity in capacities:
            consider(capacity)
        for best in self._best_in_turn(shortlist, consider):
            if best and self._shut_out(waiting[-1], affinity, best.node):
                shortlist.put(best.node, None)
            elif best:
                self._seat(waiting[-1], best, node_fits[best.node.name])
            elif domain_rules.limits:
                yield True
            else:
                return
            # During a pause, a pod may have got back to its held seat.
            while waiting and waiting[-1].uid in self.seats:
                waiting.pop()
            if not waiting:
                return

    def _keep(self, bookings: Sequence[_Booking]) -> _Errand:
        """Seat each pod where it is booked, in an order that skew allows."""
        if not bookings:
            return
        first = bookings[0].pod
        affinity, domain_rules = (
            self._affinity_index.domains_for(first),
            self._topology_counts.domain_rules_for(first),
        )

        def seat(pod: Pod, place: Place, chips: Sequence[int] | None) -> None:
            capacity = self.capacities[place.node]
            node_fit = None if pod.uid in self.seats else self._ask(pod, affinity, capacity, chips)
            if isinstance(node_fit, NodeFit):
                self._seat(pod, capacity, node_fit, place.annotations)

        later: dict[str, list[_Booking]] = {}
        for booking in bookings:
            if domain_rules.failure(self.capacities[booking.place.node].node):
                later.setdefault(booking.place.node, []).append(booking)
            else:
                seat(*booking)
        nodes = [self.capacities[name].node for name in later]
        shortlist = Shortlist(DomainRules(domain_rules.limits), nodes)
        for node in nodes:
            shortlist.put(node, ((), 0, node.name))
        for best in self._best_in_turn(shortlist, lambda _: None):
            if not later:
                return
            if not best:
                yield True
                continue
            seat(*later[best.node.name].pop())
            if not later[best.node.name]:
                del later[best.node.name]
                shortlist.put(best.node, None)

    def _best_in_turn(
        self, shortlist: Shortlist, reconsider: Callable[[NodeCapacity], None]
    ) -> Iterator[NodeCapacity | None]:
        """The best node each time, after whatever has been seated since the last."""
        while True:
            name, seen = shortlist.best(), len(self._history)
            yield self.capacities[name] if name else None
            for _, seat in self._history[seen:]:
                reconsider(self.capacities[seat.node])
                shortlist.note_pod_on(self.capacities[seat.node].node)

    def _avoid_dead_end(self, pods: Sequence[Pod], leanings: Mapping[str, int]) -> None:
        """If greed would strand pods between their spread constraints, seat them another way."""
        waiting = [pod for pod in pods if pod.uid not in self.seats]
        if not waiting or not within_reach(len(waiting), len(self.capacities)):
            return
        greedy = self._copy()
        greedy._run(greedy._take_best(waiting, leanings))
        if all(pod.uid in greedy.seats for pod in waiting):
            return
        pod, scratch = waiting[0], self._copy()
        affinity = scratch._affinity_index.domains_for(pod)

        def take_seat(name: str) -> bool:
            if isinstance(
                node_fit := scratch._ask(pod, affinity, scratch.capacities[name]), NodeFit
            ):
                scratch._seat(pod, scratch.capacities[name], node_fit)
            return isinstance(node_fit, NodeFit)

        names = sorted(self.capacities, key=lambda name: (leanings.get(name, 0), name))
        nodes = [self.capacities[name].node for name in names]
        route = find_route(
            self._topology_counts.domain_rules_for(pod).limits, nodes, len(waiting), take_seat
        )
        for each, name in zip(waiting, route, strict=False):
            next(self._keep([_Booking(each, Place(name))]), None)

    def _site_shared_claims(self, seat_all: Callable[["GreedyTrial"], object]) -> None:
        """A volume cannot be moved, so rehearse until its place suits every pod that shares it."""
        claims, self._unsited = self._unsited, []
        if not claims:
            return
        shunned: set[Site] = set()
        for _ in range(max(_MOST_LOOKS_FOR_SITES // (len(self.capacities) + 1), _FEWEST_SITES)):
            copy = self._copy()
            copy._unsited, copy._mounts.supply.shunned = [], shunned
            seat_all(copy)
            if not (left := next((pod for pod in self.pods if pod.uid not in copy.seats), None)):
                for claim, assignment in copy._mounts.supply.assignments.items():
                    if any(claim == each.meta.key for each in claims):
                        self._mounts.supply.assignment(claim, assignment)
                return
            capacities = copy.capacities.values()
            roomy = [
                r.node
                for r in capacities
                if isinstance(fit(left.requirements, self.needs, r), NodeFit)
            ]
            if not (site := copy._mounts.too_narrow(claims, roomy)) or site in shunned:
                break
            shunned.add(site)
        self._mounts.supply.hopeful = True
