"""Finds seats for a whole gang: one greedy trial, and more for the known cases where it fails."""

from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice, permutations, product

from piton.api.gang import Seat
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.full_nodes import FullNodeCache
from piton.placement.greedy import GreedyTrial, NewTrial, NodePreferences
from piton.placement.history import pinned, preferences_of
from piton.placement.needs import Needs, needs_of
from piton.placement.network.plan import lay_out
from piton.placement.network.tiers import SeatWithin, seat_in_tiers
from piton.placement.network.uplinks import crossing_obstacle, scopes_without_crossing
from piton.placement.ranking import EXTRA_NODES, likeliest_nodes
from piton.placement.room import local_part, pods_that_fit
from piton.placement.selection import selected_among
from piton.placement.single_kind import alike, mixing_obstacle
from piton.placement.tentative import Place
from piton.queueing.queue_limits import affordable, guarantee_room, too_many_nodes
from piton.workloads.gang_info import GangInfo

_MOST_CLASS_ORDERS = 6
_MOST_DOMAINS = 128
_MOST_NODES_FOR_LONE_POD = 16


def seat_gang(
    snapshot: Snapshot,
    gang: GangInfo,
    pods: Sequence[Pod],
    needs: Needs,
    blamed: Container[int] = (),
    *,
    penalties: Mapping[str, int] | None = None,
    to_explain: bool = True,
) -> GreedyTrial:
    """Return a complete trial, or else the one that seated the most pods.

    `blamed` ranks avoid their old nodes. `penalties`, by node, replace the gang's own preferences.
    Without `to_explain`, a trial that fails may have skipped the nodes that are plainly full.
    """
    if penalties is None:
        preferences = preferences_of(snapshot, gang, blamed)
    else:
        preferences = NodePreferences({}, penalties)
    moving = {pod.uid for pod in pods if pod.node}
    fewest_chips = min(pod.requirements.chips for pod in pods)
    idle = snapshot.nodes_with_idle(fewest_chips, moving)
    ordinary, likeliest = is_ordinary(snapshot, gang, pods), None
    if penalties is not None:
        # The caller will take any nodes with low penalties, so the lowest few are tried first.
        ordered = sorted(idle, key=lambda node: penalties.get(node.name, 0)) if penalties else idle
        selected = selected_among(snapshot, ordered, {pod.requirements for pod in pods})
        likeliest = list(islice(selected, 2 * len(pods) + EXTRA_NODES))
        # No node is left to try if it selects no others.
        idle = idle if next(selected, None) else likeliest
    elif ordinary and not (moving or preferences.seats or preferences.penalties):
        likeliest = likeliest_nodes(snapshot, gang, pods, needs)
    scopes = [likeliest] if likeliest and len(likeliest) < len(idle) else []
    scopes.append(idle)
    if to_explain and not ordinary and len(every := snapshot.cache.our_nodes()) > len(idle):
        scopes.append(every)
    for nodes in scopes:
        if (trial := _seat_among(nodes, snapshot, gang, pods, needs, preferences)).complete:
            break
    if to_explain and ordinary:
        trial.full_nodes = FullNodeCache(snapshot, gang, fewest_chips)
    return trial


def is_ordinary(snapshot: Snapshot, gang: GangInfo, pods: Sequence[Pod]) -> bool:
    """Whether a full node would give this gang the same failure as any other of its queue."""
    particular = gang.terms.layout or gang.topology or pinned(snapshot, gang, pods)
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
    layout, pins = gang.terms.layout, pinned(snapshot, gang, pods)

    def new_trial(scope: Sequence[Node], needs: Needs = needs) -> GreedyTrial:
        trial = GreedyTrial(snapshot, gang.key, pods, needs, scope)
        if pins:
            trial.pin({uid: at for uid, at in pins.items() if at.node in trial.capacities})
        return trial

    def honours_pins(trial: GreedyTrial) -> bool:
        seats = trial.seats
        return all(uid in seats and seats[uid].node == at.node for uid, at in pins.items())

    def seat_anywhere(scope: Sequence[Node]) -> GreedyTrial:
        if layout:
            return lay_out(gang, layout, partial(new_trial, scope), preferences)
        best = _best_trial(partial(new_trial, scope), preferences)
        if not pins and (together := _shares_on_one_node(gang, best, new_trial, preferences)):
            return together
        narrower = () if best.complete else _narrower_scopes(best)
        retries = (_best_trial(partial(new_trial, *each), preferences) for each in narrower)
        return next((trial for trial in retries if trial.complete and honours_pins(trial)), best)

    in_tiers = partial(seat_in_tiers, gang, new_trial, seat_anywhere, preferences)
    seat_within: SeatWithin = in_tiers if gang.topology else seat_anywhere
    if pins and not honours_pins(stuck := new_trial(nodes)):
        return stuck
    best = seat_within(nodes)
    if not (obstacle := _obstacle(gang, best)):
        return best
    for allowed in (nodes, *scopes_without_crossing(snapshot, gang)):
        for trial in map(seat_within, alike(gang, allowed)):
            if trial.complete and not _obstacle(gang, trial) and honours_pins(trial):
                return trial
    blocked = new_trial(nodes)
    blocked.obstacle = obstacle
    blocked.ignoring_obstacle = None if best.complete else best
    return blocked


def _shares_on_one_node(
    gang: GangInfo,
    spread: GreedyTrial,
    new_trial: Callable[[Sequence[Node]], GreedyTrial],
    preferences: NodePreferences,
) -> GreedyTrial | None:
    """A starting gang's shares go to the fullest node that has room for them all, if any."""
    asked = [pod.requirements for pod in spread.pods if pod.requirements.share]
    used = {seat.node for seat in spread.seats.values() if seat.share}
    if len(used) < 2 or gang.seated:
        return None
    snapshot, roomy = spread.snapshot, []
    for node in (each for each in spread.nodes if each.is_shared):
        capacity = snapshot.capacity(node, gang.key, spread.leaving)
        pods, order = pods_that_fit(asked[0], spread.needs, capacity)
        if pods >= len(asked):
            roomy.append((preferences.penalties.get(node.name, 0), order, node.name, node))
    # A pod without chips may need another node.
    others = [each for each in spread.nodes if not each.is_shared and len(asked) < len(spread.pods)]
    scopes = ([node, *others] for *_, node in sorted(roomy)[:_MOST_NODES_FOR_LONE_POD])
    trials = (_best_trial(partial(new_trial, scope), preferences) for scope in scopes)
    return next((trial for trial in trials if trial.complete), None)


def _obstacle(gang: GangInfo, trial: GreedyTrial) -> str:
    """Why the trial's seats may not be used together, or "" if they may."""
    snapshot, seats = trial.snapshot, trial.seats.values()
    return mixing_obstacle(snapshot, gang, seats) or crossing_obstacle(snapshot, gang, seats)


def relocate(
    snapshot: Snapshot, gang: GangInfo, members: Sequence[Pod], blamed: Container[int] = ()
) -> list[Seat]:
    """Where these members would go if they restarted now. A pod that fits nowhere is left out,
    and all are if the move would take what another queue is guaranteed."""
    room = guarantee_room(snapshot, gang, members)
    if not members or (room and sum(pod.requirements.units for pod in members) > room.total):
        return []
    needs = needs_of(gang)._replace(
        spans_nodes=gang.terms.distributed, may_share_one_node=len(members) == gang.terms.replicas
    )
    return list(seat_gang(snapshot, gang, members, needs, blamed, to_explain=False).seats.values())


def spare_pod_seat(snapshot: Snapshot, gang: GangInfo, like: Pod) -> Seat | None:
    """A seat for one more pod like this one, while every member stays where it is."""
    twin = replace(like, node="")
    if not affordable(snapshot, gang, [twin])[0]:
        return None
    seats = relocate(snapshot, gang, [twin], {like.rank or 0})
    return seats[0] if seats and not too_many_nodes(snapshot, gang, seats) else None


def _best_trial(new_trial: NewTrial, preferences: NodePreferences) -> GreedyTrial:
    """A class or a held seat can take the only nodes that suit another, so try several orders."""
    best = trial = new_trial()
    orders = list(islice(permutations(trial.classes()), _MOST_CLASS_ORDERS))
    with_and_without = [preferences.seats, {}] if preferences.seats else [{}]
    for number, (seats, order) in enumerate(product(with_and_without, orders)):
        trial = new_trial() if number else trial
        trial.seat_all(order, preferences._replace(seats=seats))
        if trial.complete:
            return trial
        best = max(best, trial, key=lambda each: len(each.seats))
    return _with_lone_pod_pinned(new_trial, preferences.penalties, orders[0]) or best


def _with_lone_pod_pinned(
    new_trial: NewTrial, penalties: Mapping[str, int], classes: Sequence[Sequence[Pod]]
) -> GreedyTrial | None:
    """A lone pod, such as a leader, costs the rest more room on some nodes. Try it on each."""
    if len(classes) != 2 or min(map(len, classes)) != 1:
        return None
    (lone,), rest = sorted(classes, key=len)
    without_lone = new_trial()
    without_lone.fill(rest, penalties)
    if len(without_lone.seats) < len(rest):
        return None
    fitting = without_lone.capacities.keys() - new_trial().failures(lone).keys()
    for node in sorted(fitting)[:_MOST_NODES_FOR_LONE_POD]:
        trial = new_trial()
        trial.pin({lone.uid: Place(node)})
        trial.fill(rest, penalties)
        if trial.complete:
            return trial
    return None


def _roomy_domains(failed: GreedyTrial) -> list[list[Node]]:
    """The domains of the gang's pod affinity that have room for it. Of very many, the largest."""
    keys = sorted({term.topology_key for pod in failed.pods for term in pod.requirements.affinity})
    wanted = Counter(local_part(pod.requirements) for pod in failed.pods) if keys else {}
    domains: dict[object, list[Node]] = {}
    for _, capacity in sorted(failed.capacities.items()) if keys else ():
        domains.setdefault(tuple(map(capacity.node.labels.get, keys)), []).append(capacity.node)
    roomy = []
    for nodes in domains.values():
        fresh = [failed.snapshot.capacity(node, failed.gang, failed.leaving) for node in nodes]
        room = {r: [pods_that_fit(r, failed.needs, each)[0] for each in fresh] for r in wanted}
        if all(sum(room[r]) >= number for r, number in wanted.items()):
            roomy.append((sum(map(any, zip(*room.values(), strict=True))), nodes))
    if len(roomy) > _MOST_DOMAINS:
        roomy.sort(key=lambda each: -each[0])
    return [nodes for _, nodes in roomy[:_MOST_DOMAINS]]


def _narrower_scopes(failed: GreedyTrial) -> Iterator[tuple[list[Node], Needs]]:
    """Subsets of the nodes in which a gang that failed on all of them might fit after all."""
    needs, chips = failed.needs, sum(pod.requirements.chips for pod in failed.pods)
    nodes = [capacity.node for _, capacity in sorted(failed.capacities.items())]

    # Under pod affinity the first pod picks the domain for all, and may pick one too small.
    yield from ((domain, needs) for domain in _roomy_domains(failed))

    # Chips that all sit in one node do not need addresses.
    for node in nodes if needs.spans_nodes and needs.may_share_one_node else ():
        if node.unaddressed and len(node.inventory) >= chips:
            yield [node], needs._replace(spans_nodes=False)
