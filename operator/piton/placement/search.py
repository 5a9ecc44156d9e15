"""Seats for a whole gang. Greed is nearly always enough; the known traps get a second try."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, permutations, product

from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Ledger
from piton.placement.fit import usable_chips
from piton.placement.full_nodes import Crowd
from piton.placement.greedy import Habits, Place, Trial
from piton.placement.history import habits_of, pinned
from piton.placement.needs import Needs, needs_of
from piton.placement.network.plan import lay_out
from piton.placement.network.uplinks import lawful_scopes, trespass
from piton.placement.ranking import EXTRA_NODES, likeliest_nodes
from piton.placement.single_kind import by_kind, mixture
from piton.queueing.queue_limits import affordable, too_many_nodes
from piton.workloads.gang_info import Roster

_MOST_ORDERS = 6
_MOST_PINS = 16


def seat_gang(
    ledger: Ledger,
    roster: Roster,
    pods: Sequence[Pod],
    needs: Needs,
    blamed: Container[int] = (),
    *,
    leanings: Mapping[str, int] | None = None,
    to_explain: bool = True,
) -> Trial:
    """Return a complete trial, or else the one that seated the most pods.

    Without `to_explain`, one that fails may not have asked the nodes that are plainly full.
    """
    habits = habits_of(ledger, roster, blamed) if leanings is None else Habits({}, leanings)
    moving = {pod.uid for pod in pods if pod.node}
    idle = ledger.nodes_with_idle(min(pod.demand.chips for pod in pods), moving)
    is_plain, likeliest = _is_plain(ledger, roster, pods), None
    if leanings is not None:
        # Any place will do if the gang leans to it, so the likeliest few are tried first.
        leaning = sorted(idle, key=lambda node: leanings.get(node.name, 0)) if leanings else idle
        likeliest = leaning[: 2 * len(pods) + EXTRA_NODES]
    elif is_plain and not (moving or habits.seats or habits.leanings):
        likeliest = likeliest_nodes(ledger, roster, pods, needs)
    scopes = [likeliest] if likeliest and len(likeliest) < len(idle) else []
    scopes.append(idle)
    if to_explain and not is_plain and len(every := ledger.view.our_nodes()) > len(idle):
        scopes.append(every)
    for nodes in scopes:
        if (trial := _seat_among(nodes, ledger, roster, pods, needs, habits)).complete:
            break
    if to_explain and is_plain:
        trial.crowd = Crowd(ledger, roster, min(pod.demand.chips for pod in pods))
    return trial


def _is_plain(ledger: Ledger, roster: Roster, pods: Sequence[Pod]) -> bool:
    """A full node would tell it just what it tells any other gang of its queue."""
    particular = roster.terms.layout or pinned(ledger, roster, pods)
    mounts = any(pod.demand.mounts for pod in pods)
    return roster.is_newcomer and ledger is ledger.actual and not (particular or mounts)


def _seat_among(
    nodes: Sequence[Node],
    ledger: Ledger,
    roster: Roster,
    pods: Sequence[Pod],
    needs: Needs,
    habits: Habits,
) -> Trial:
    layout, places = roster.terms.layout, pinned(ledger, roster, pods)

    def fresh(needs: Needs, nodes: Sequence[Node]) -> Callable[[], Trial]:
        def start() -> Trial:
            trial = Trial(ledger, roster.key, pods, needs, nodes)
            if places:
                trial.pin({uid: each for uid, each in places.items() if each.node in trial.rooms})
            return trial

        return start

    def honours_pins(trial: Trial) -> bool:
        return all(
            uid in trial.seats and trial.seats[uid].node == at.node for uid, at in places.items()
        )

    if places and not honours_pins(stuck := fresh(needs, nodes)()):
        return stuck

    def within(scope: Sequence[Node]) -> Trial:
        if layout:
            return lay_out(ledger, roster, layout, fresh(needs, scope), habits)
        best = _best(fresh(needs, scope), habits)
        tries = (_best(fresh(each, part), habits) for part, each in _narrower_scopes(best))
        narrower = filter(honours_pins, tries)
        return best if best.complete else next((each for each in narrower if each.complete), best)

    def objection(trial: Trial) -> str:
        seats, minds_switches = trial.seats.values(), not (layout and layout.by_switch)
        return mixture(ledger, roster, seats) or (
            trespass(ledger, roster, seats) if minds_switches else ""
        )

    best = within(nodes)
    if not (obstacle := objection(best)):
        return best
    for scope in (
        part for lawful in (nodes, *lawful_scopes(ledger, roster)) for part in by_kind(lawful)
    ):
        if (trial := within(scope)).complete and not objection(trial) and honours_pins(trial):
            return trial
    barred = fresh(needs, nodes)()
    barred.obstacle, barred.shortage = obstacle, None if best.complete else best
    return barred


def relocate(
    ledger: Ledger, roster: Roster, members: Sequence[Pod], blamed: Container[int] = ()
) -> list[Seat]:
    """Where these members would go if they restarted now. Those that fit nowhere are left out."""
    if not members:
        return []
    needs = needs_of(roster)._replace(
        spans_nodes=roster.terms.distributed,
        may_share_one_node=len(members) == roster.terms.replicas,
    )
    return list(seat_gang(ledger, roster, members, needs, blamed, to_explain=False).seats.values())


def spare_seat(ledger: Ledger, roster: Roster, like: Pod) -> Seat | None:
    """A seat for one more pod like this one, while every member stays where it is."""
    twin = replace(like, node="")
    if not affordable(ledger, roster, [twin])[0]:
        return None
    seats = relocate(ledger, roster, [twin], {like.rank or 0})
    return seats[0] if seats and not too_many_nodes(ledger, roster, seats) else None


def _best(fresh_trial: Callable[[], Trial], habits: Habits) -> Trial:
    """One role can take the only nodes that suit another, and so can a held seat."""
    best = trial = fresh_trial()
    orders = list(islice(permutations(trial.classes()), _MOST_ORDERS))
    with_and_without = [habits.seats, {}] if habits.seats else [{}]
    for number, (seats, order) in enumerate(product(with_and_without, orders)):
        trial = fresh_trial() if number else trial
        for alike in order:
            trial.retake(alike, seats)
        for alike in order:
            trial.fill(alike, habits.leanings)
        if trial.complete:
            return trial
        best = max(best, trial, key=lambda each: len(each.seats))
    return _with_leader_pinned(fresh_trial, habits, orders[0]) or best


def _with_leader_pinned(
    fresh_trial: Callable[[], Trial], habits: Habits, classes: Sequence[Sequence[Pod]]
) -> Trial | None:
    """A lone pod takes more room from the rest on one node than on another. Try each."""
    if len(classes) != 2 or min(map(len, classes)) != 1:
        return None
    (lone,), rest = sorted(classes, key=len)
    alone = fresh_trial()
    alone.fill(rest, habits.leanings)
    if len(alone.seats) < len(rest):
        return None
    objections = fresh_trial().objections(lone)
    for node in islice(
        (name for name in sorted(alone.rooms) if name not in objections), _MOST_PINS
    ):
        trial = fresh_trial()
        trial.pin({lone.uid: Place(node)})
        trial.fill(rest, habits.leanings)
        if trial.complete:
            return trial
    return None


def _narrower_scopes(failed: Trial) -> Iterator[tuple[list[Node], Needs]]:
    chips = sum(pod.demand.chips for pod in failed.pods)
    needs, rooms = failed.needs, [room for _, room in sorted(failed.rooms.items())]
    ours = dict.fromkeys(failed.rooms, 0)
    for seat in failed.seats.values():
        ours[seat.node] += len(seat.chips)

    # Under pod affinity the first pod picks the domain for all, and may pick one too small.
    keys = sorted({term.topology_key for pod in failed.pods for term in pod.demand.affinity})
    domains: dict[object, list[Node]] = {}
    for room in rooms if keys else ():
        domains.setdefault(tuple(map(room.node.labels.get, keys)), []).append(room.node)
    for nodes in domains.values():
        free = (len(usable_chips(needs, failed.rooms[n.name])) + ours[n.name] for n in nodes)
        if sum(free) >= chips:
            yield nodes, needs

    # Chips that all sit in one node do not need addresses.
    for room in rooms if needs.spans_nodes and needs.may_share_one_node else ():
        if room.node.unaddressed and len(room.node.inventory) >= chips:
            yield [room.node], needs._replace(spans_nodes=False)
