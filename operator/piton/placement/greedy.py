"""One greedy try at seating a gang, on paper."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from piton.api.base import Key
from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.capacity import Room
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.constraints.node_rules import distaste
from piton.placement.constraints.topology_counts import Terrain
from piton.placement.fit import fit
from piton.placement.full_nodes import Crowd
from piton.placement.needs import Needs, Offer
from piton.placement.shortlist import Shortlist
from piton.placement.spread_order import find_route, within_reach
from piton.placement.tentative import Draft
from piton.placement.volumes.supply import Site

# Each site tried for a shared claim costs a look at every node.
_MOST_LOOKS_FOR_SITES = 10_000
_FEWEST_SITES = 4

_Errand = Iterator[bool]
"""Seats pods of one class. It pauses while skew closes every node that it could use."""


class Habits(NamedTuple):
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


class Trial(Draft):
    def __init__(
        self, ledger: Ledger, gang: Key, pods: Sequence[Pod], needs: Needs, nodes: Sequence[Node]
    ) -> None:
        super().__init__(ledger, gang, pods, needs, nodes)
        self.obstacle = ""
        """Why the network leaves no way, where the nodes themselves would do."""
        self.crowd: Crowd | None = None
        """The nodes that were too full to be worth a room."""
        self.shortage: Trial | None = None
        """A try that ignored the obstacle, and failed all the same."""
        self._paused: list[_Errand] = []
        self._unsited = self._mounts.shared_and_open()

    @property
    def telling(self) -> "Trial":
        """The try that says best why the gang does not fit."""
        if not self.shortage:
            return self
        self.shortage.crowd = self.crowd
        return self.shortage

    def retake(self, pods: Sequence[Pod], held: Mapping[int | None, Seat]) -> None:
        """Put pods of one class back on the seats that were held for their ranks."""
        if not held:
            return
        self._site_shared_claims(lambda copy: copy._seat_all(Habits(held, {})))
        refused = self._mounts.refused_nodes(pods[0])
        bookings = [
            _Booking(pod, Place(seat.node), seat.chips)
            for pod in pods
            if (seat := held.get(pod.rank)) and seat.node in self.rooms and seat.node not in refused
        ]
        self._run(self._keep(bookings))

    def pin(self, places: Mapping[str, Place]) -> str | None:
        """Seat pods, by UID, on exactly these nodes. Return the first node that will not do."""
        self._site_shared_claims(lambda copy: copy._seat_all(Habits({}, {}), places))
        pinned = [[pod for pod in alike if pod.uid in places] for alike in self.classes()]
        for alike in pinned:
            self._run(self._keep([_Booking(pod, places[pod.uid]) for pod in alike]))
        left = (pod for alike in pinned for pod in alike if pod.uid not in self.seats)
        return next((places[pod.uid].node for pod in left), None)

    def fill(self, pods: Sequence[Pod], leanings: Mapping[str, int]) -> None:
        """Seat as many pods of one class as fit, each on the best node that is left."""
        self._site_shared_claims(lambda copy: copy._seat_all(Habits({}, leanings)))
        if refused := self._mounts.refused_nodes(pods[0]):
            leanings = {**leanings, **dict.fromkeys(refused, 1)}
        if len(self._census.terrain_for(pods[0]).limits) > 1:
            self._avoid_dead_end(pods, leanings)
        self._run(self._take_best(pods, leanings))

    def _seat_all(self, habits: Habits, places: Mapping[str, Place] | None = None) -> None:
        if places and self.pin(places):
            return
        classes = self.classes()
        for alike in classes:
            self.retake(alike, habits.seats)
        for alike in classes:
            self.fill(alike, habits.leanings)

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
        company, terrain = self._neighbours.company_for(first), self._census.terrain_for(first)
        ours = set() if first.demand.chips else {seat.node for seat in self.seats.values()}
        rooms = self._rooms_for(first)
        shortlist = Shortlist(terrain, [room.node for room in rooms])
        offers: dict[str, Offer] = {}

        def consider(room: Room) -> None:
            node, offer = room.node, self._ask(waiting[-1], company, room)
            name = node.name
            if isinstance(offer, Offer):
                offers[name] = offer
                # A chipless pod joins its own gang if it can: one node fewer to fail.
                apart = not offer.chips and name not in ours
                order = (leanings.get(name, 0), apart, offer.order)
                shortlist.put(node, (order, distaste(first.demand, node), name))
            elif name in offers:
                shortlist.put(node, None)

        for room in rooms:
            consider(room)
        for best in self._best_in_turn(shortlist, consider):
            if best and self._shut_out(waiting[-1], company, best.node):
                shortlist.put(best.node, None)
            elif best:
                self._seat(waiting[-1], best, offers[best.node.name])
            elif terrain.limits:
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
        company, terrain = self._neighbours.company_for(first), self._census.terrain_for(first)

        def seat(pod: Pod, place: Place, chips: Sequence[int] | None) -> None:
            room = self.rooms[place.node]
            offer = None if pod.uid in self.seats else self._ask(pod, company, room, chips)
            if isinstance(offer, Offer):
                self._seat(pod, room, offer, place.annotations)

        later: dict[str, list[_Booking]] = {}
        for booking in bookings:
            if terrain.objection(self.rooms[booking.place.node].node):
                later.setdefault(booking.place.node, []).append(booking)
            else:
                seat(*booking)
        nodes = [self.rooms[name].node for name in later]
        shortlist = Shortlist(Terrain(terrain.limits), nodes)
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
        self, shortlist: Shortlist, reconsider: Callable[[Room], None]
    ) -> Iterator[Room | None]:
        """The best node each time, after whatever has been seated since the last."""
        while True:
            name, seen = shortlist.best(), len(self._history)
            yield self.rooms[name] if name else None
            for _, seat in self._history[seen:]:
                reconsider(self.rooms[seat.node])
                shortlist.note_pod_on(self.rooms[seat.node].node)

    def _avoid_dead_end(self, pods: Sequence[Pod], leanings: Mapping[str, int]) -> None:
        """If greed would strand pods between their spread constraints, seat them another way."""
        waiting = [pod for pod in pods if pod.uid not in self.seats]
        if not waiting or not within_reach(len(waiting), len(self.rooms)):
            return
        greedy = self._copy()
        greedy._run(greedy._take_best(waiting, leanings))
        if all(pod.uid in greedy.seats for pod in waiting):
            return
        pod, scratch = waiting[0], self._copy()
        company = scratch._neighbours.company_for(pod)

        def take_seat(name: str) -> bool:
            if isinstance(offer := scratch._ask(pod, company, scratch.rooms[name]), Offer):
                scratch._seat(pod, scratch.rooms[name], offer)
            return isinstance(offer, Offer)

        names = sorted(self.rooms, key=lambda name: (leanings.get(name, 0), name))
        nodes = [self.rooms[name].node for name in names]
        route = find_route(self._census.terrain_for(pod).limits, nodes, len(waiting), take_seat)
        for each, name in zip(waiting, route, strict=False):
            next(self._keep([_Booking(each, Place(name))]), None)

    def _site_shared_claims(self, seat_all: Callable[["Trial"], object]) -> None:
        """A volume cannot be moved, so rehearse until its place suits every pod that shares it."""
        claims, self._unsited = self._unsited, []
        if not claims:
            return
        shunned: set[Site] = set()
        for _ in range(max(_MOST_LOOKS_FOR_SITES // (len(self.rooms) + 1), _FEWEST_SITES)):
            copy = self._copy()
            copy._unsited, copy._mounts.supply.shunned = [], shunned
            seat_all(copy)
            if not (left := next((pod for pod in self.pods if pod.uid not in copy.seats), None)):
                for claim, pledge in copy._mounts.supply.pledges.items():
                    if any(claim == each.meta.key for each in claims):
                        self._mounts.supply.pledge(claim, pledge)
                return
            rooms = copy.rooms.values()
            roomy = [r.node for r in rooms if isinstance(fit(left.demand, self.needs, r), Offer)]
            if not (site := copy._mounts.too_narrow(claims, roomy)) or site in shunned:
                break
            shunned.add(site)
        self._mounts.supply.hopeful = True
