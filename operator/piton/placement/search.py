"""Seats for a whole gang. Greed is nearly always enough; the known traps get a second try."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice, permutations, product

from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import usable_chips
from piton.placement.full_nodes import FullNodeCache
from piton.placement.greedy import GreedyTrial, NodePreferences, Place
from piton.placement.history import pinned, preferences_of
from piton.placement.needs import Needs, needs_of
from piton.placement.network.plan import lay_out
from piton.placement.network.uplinks import lawful_scopes, trespass
from piton.placement.ranking import EXTRA_NODES, likeliest_nodes
from piton.placement.single_kind import by_kind, mixture
from piton.queueing.queue_limits import affordable, too_many_nodes
from piton.workloads.gang_info import GangInfo

_MOST_ORDERS = 6
_MOST_PINS = 16


def seat_gang(
    snapshot: Snapshot,
    gang: GangInfo,
    pods: Sequence[Pod],
    needs: Needs,
    blamed: Container[int] = (),
    *,
    leanings: Mapping[str, int] | None = None,
    to_explain: bool = True,
) -> GreedyTrial:
    """Return a complete trial, or else the one that seated the most pods.

    Without `to_explain`, one that fails may not have asked the nodes that are plainly full.
    """
    preferences = (
        preferences_of(snapshot, gang, blamed)
        if leanings is None
        else NodePreferences({}, leanings)
    )
    moving = {pod.uid for pod in pods if pod.node}
    idle = snapshot.nodes_with_idle(min(pod.requirements.chips for pod in pods), moving)
    is_plain, likeliest = _is_plain(snapshot, gang, pods), None
    if leanings is not None:
        # Any place will do if the gang leans to it, so the likeliest few are tried first.
        leaning = sorted(idle, key=lambda node: leanings.get(node.name, 0)) if leanings else idle
        likeliest = leaning[: 2 * len(pods) + EXTRA_NODES]
    elif is_plain and not (moving or preferences.seats or preferences.leanings):
        likeliest = likeliest_nodes(snapshot, gang, pods, needs)
    scopes = [likeliest] if likeliest and len(likeliest) < len(idle) else []
    scopes.append(idle)
    if to_explain and not is_plain and len(every := snapshot.cache.our_nodes()) > len(idle):
        scopes.append(every)
    for nodes in scopes:
        if (trial := _seat_among(nodes, snapshot, gang, pods, needs, preferences)).complete:
            break
    if to_explain and is_plain:
        trial.full_nodes = FullNodeCache(
            snapshot, gang, min(pod.requirements.chips for pod in pods)
        )
    return trial


def _is_plain(snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod]) -> bool:
    """A full node would tell it just what it tells any other gang of its queue."""
    particular = gang.terms.layout or pinned(snapshot, gang, pods)
    mounts = any(pod.requirements.mounts for pod in pods)
    return gang.is_newcomer and snapshot is snapshot.actual and not (particular or mounts)


def _seat_among(
    nodes: Sequence[Node],
    snapshot: Snapshot,
    gang: GangInfo,
    pods: Sequence[Pod],
    needs: Needs,
    preferences: NodePreferences,
) -> GreedyTrial:
    layout, places = gang.terms.layout, pinned(snapshot, gang, pods)

    def fresh(needs: Needs, nodes: Sequence[Node]) -> Callable[[], GreedyTrial]:
        def start() -> GreedyTrial:
            trial = GreedyTrial(snapshot, gang.key, pods, needs, nodes)
            if places:
                trial.pin(
                    {uid: each for uid, each in places.items() if each.node in trial.capacities}
                )
            return trial

        return start

    def honours_pins(trial: GreedyTrial) -> bool:
        return all(
            uid in trial.seats and trial.seats[uid].node == at.node for uid, at in places.items()
        )

    if places and not honours_pins(stuck := fresh(needs, nodes)()):
        return stuck

    def within(scope: Sequence[Node]) -> GreedyTrial:
        if layout:
            return lay_out(snapshot, gang, layout, fresh(needs, scope), preferences)
        best = _best(fresh(needs, scope), preferences)
        tries = (_best(fresh(each, part), preferences) for part, each in _narrower_scopes(best))
        narrower = filter(honours_pins, tries)
        return best if best.complete else next((each for each in narrower if each.complete), best)

    def failure(trial: GreedyTrial) -> str:
        seats, minds_switches = trial.seats.values(), not (layout and layout.by_switch)
        return mixture(snapshot, gang, seats) or (
            trespass(snapshot, gang, seats) if minds_switches else ""
        )

    best = within(nodes)
    if not (obstacle := failure(best)):
        return best
    for scope in (
        part for lawful in (nodes, *lawful_scopes(snapshot, gang)) for part in by_kind(lawful)
    ):
        if (trial := within(scope)).complete and not failure(trial) and honours_pins(trial):
            return trial
    barred = fresh(needs, nodes)()
    barred.obstacle, barred.shortage = obstacle, None if best.complete else best
    return barred


def relocate(
    snapshot: Snapshot, gang: GangInfo, members: Sequence[Pod], blamed: Container[int] = ()
) -> list[Seat]:
    """Where these members would go if they restarted now. Those that fit nowhere are left out."""
    if not members:
        return []
    needs = needs_of(gang)._replace(
        spans_nodes=gang.terms.distributed,
        may_share_one_node=len(members) == gang.terms.replicas,
    )
    return list(seat_gang(snapshot, gang, members, needs, blamed, to_explain=False).seats.values())


def spare_seat(snapshot: Snapshot, gang: GangInfo, like: Pod) -> Seat | None:
    """A seat for one more pod like this one, while every member stays where it is."""
    twin = replace(like, node="")
    if not affordable(snapshot, gang, [twin])[0]:
        return None
    seats = relocate(snapshot, gang, [twin], {like.rank or 0})
    return seats[0] if seats and not too_many_nodes(snapshot, gang, seats) else None


def _best(fresh_trial: Callable[[], GreedyTrial], preferences: NodePreferences) -> GreedyTrial:
    """One role can take the only nodes that suit another, and so can a held seat."""
    best = trial = fresh_trial()
    orders = list(islice(permutations(trial.classes()), _MOST_ORDERS))
    with_and_without = [preferences.seats, {}] if preferences.seats else [{}]
    for number, (seats, order) in enumerate(product(with_and_without, orders)):
        trial = fresh_trial() if number else trial
        for alike in order:
            trial.retake(alike, seats)
        for alike in order:
            trial.fill(alike, preferences.leanings)
        if trial.complete:
            return trial
        best = max(best, trial, key=lambda each: len(each.seats))
    return _with_leader_pinned(fresh_trial, preferences, orders[0]) or best


def _with_leader_pinned(
    fresh_trial: Callable[[], GreedyTrial],
    preferences: NodePreferences,
    classes: Sequence[Sequence[Pod]],
) -> GreedyTrial | None:
    """A lone pod takes more room from the rest on one node than on another. Try each."""
    if len(classes) != 2 or min(map(len, classes)) != 1:
        return None
    (lone,), rest = sorted(classes, key=len)
    alone = fresh_trial()
    alone.fill(rest, preferences.leanings)
    if len(alone.seats) < len(rest):
        return None
    failures = fresh_trial().failures(lone)
    for node in islice(
        (name for name in sorted(alone.capacities) if name not in failures), _MOST_PINS
    ):
        trial = fresh_trial()
        trial.pin({lone.uid: Place(node)})
        trial.fill(rest, preferences.leanings)
        if trial.complete:
            return trial
    return None


def _narrower_scopes(failed: GreedyTrial) -> Iterator[tuple[list[Node], Needs]]:
    chips = sum(pod.requirements.chips for pod in failed.pods)
    needs, capacities = (
        failed.needs,
        [capacity for _, capacity in sorted(failed.capacities.items())],
    )
    ours = dict.fromkeys(failed.capacities, 0)
    for seat in failed.seats.values():
        ours[seat.node] += len(seat.chips)

    # Under pod affinity the first pod picks the domain for all, and may pick one too small.
    keys = sorted({term.topology_key for pod in failed.pods for term in pod.requirements.affinity})
    domains: dict[object, list[Node]] = {}
    for capacity in capacities if keys else ():
        domains.setdefault(tuple(map(capacity.node.labels.get, keys)), []).append(capacity.node)
    for nodes in domains.values():
        free = (len(usable_chips(needs, failed.capacities[n.name])) + ours[n.name] for n in nodes)
        if sum(free) >= chips:
            yield nodes, needs

    # Chips that all sit in one node do not need addresses.
    for capacity in capacities if needs.spans_nodes and needs.may_share_one_node else ():
        if capacity.node.unaddressed and len(capacity.node.inventory) >= chips:
            yield [capacity.node], needs._replace(spans_nodes=False)
