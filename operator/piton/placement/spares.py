"""Warm spares: idle nodes that a running job keeps, so that a fault finds it a place at once."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from piton.api.gang import Seat
from piton.api.network import Layout, Policy
from piton.api.quantity import UNIT
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.snapshot import Snapshot
from piton.placement.fit import usable_chips
from piton.placement.greedy import GreedyTrial
from piton.placement.needs import needs_of
from piton.placement.network import levels, super_pods
from piton.placement.network.uplinks import position_of, switches_of, uplinks
from piton.placement.single_kind import mixture
from piton.queueing.queue_limits import affordable, too_many_nodes
from piton.workloads.gang_info import GangInfo


def warm_spares(snapshot: Snapshot, gang: GangInfo) -> tuple[Seat, ...]:
    status, wanted = gang.status, gang.options.spare_nodes
    in_use = {seat.node for seat in status.claims if seat.rank != Seat.NO_RANK}
    held = [seat for seat in status.spares if seat.node not in in_use][:wanted]
    if not wanted or not gang.is_settled:
        return tuple(held)
    nodes = filter(None, (snapshot.cache.nodes.named(seat.node) for seat in held))
    spares = _of_use(snapshot, gang, _fitting(snapshot, gang, list(nodes)))
    if len(spares) < wanted:
        taken = in_use | {seat.node for seat in spares}
        others = _fitting(
            snapshot, gang, [n for n in snapshot.cache.our_nodes() if n.name not in taken]
        )
        spares += _of_use(snapshot, gang, [*spares, *others], keep=len(spares))[len(spares) :]
    return _within_limits(snapshot, gang, spares[:wanted], {seat.node for seat in held})


def _within_limits(
    snapshot: Snapshot, gang: GangInfo, spares: Sequence[Seat], had: set[str]
) -> tuple[Seat, ...]:
    """A spare counts towards its queue as a pod that fills its node would."""
    kept = [seat for seat in spares if seat.node in had]
    new, resource = [seat for seat in spares if seat.node not in had], gang.terms.resource
    sizes = (len(seat.chips) for seat in new)
    like = (
        Pod(gang.group.meta, PodRequirements(((resource, n * UNIT),), resource, n, n))
        for n in sizes
    )
    new = new[: affordable(snapshot, gang, list(like))[0]]
    while too_many_nodes(snapshot, gang, new):
        new.pop()
    return (*kept, *new)


def _of_use(
    snapshot: Snapshot, gang: GangInfo, spares: list[Seat], keep: int | None = None
) -> list[Seat]:
    """Those that could replace a member. After the first `keep`, they are spread evenly."""
    spares = [seat for seat in spares if not mixture(snapshot, gang, [seat])]
    if not (layout := gang.terms.layout):
        return spares

    home_of = homes(snapshot, gang, layout)

    def home(seat: Seat) -> object:
        return home_of(seat.node)

    ours, seen = {home(seat) for seat in gang.status.seats if seat.chips}, Counter[object]()
    turns = []
    for number, seat in enumerate(each for each in spares if home(each) in ours):
        seen[home(seat)] += 1
        turns.append((0 if keep is None or number < keep else seen[home(seat)], number, seat))
    return [seat for *_, seat in sorted(turns)]


def _fitting(snapshot: Snapshot, gang: GangInfo, nodes: Sequence[Node]) -> list[Seat]:
    """The idle ones on which the job's largest pod would fit, by name."""
    largest = max(reversed(gang.members()), key=lambda pod: pod.requirements.chips, default=None)
    if not largest or not largest.requirements.chips or not nodes:
        return []
    needs = needs_of(gang)._replace(spans_nodes=gang.terms.distributed)
    trial = GreedyTrial(snapshot, gang.key, [replace(largest, node="")], needs, nodes)
    failures = trial.failures(largest)
    return [
        Seat(rank=Seat.NO_RANK, node=name, chips=tuple(sorted(capacity.node.inventory))).holding(
            largest.requirements.requests
        )
        for name, capacity in sorted(trial.capacities.items())
        if name not in failures
        and len(usable_chips(needs, capacity)) == len(capacity.node.inventory)
    ]


Home = Callable[[str], object]


def homes(snapshot: Snapshot, gang: GangInfo, layout: Layout) -> Home:
    """By node name, something that is equal for two nodes if one can replace the other."""
    cache = snapshot.cache
    if layout.policy is Policy.SUPER_POD:
        return lambda name: super_pods.domain_of(snapshot, cache.nodes.named(name))
    if layout.policy is Policy.LEVELS:
        return lambda name: levels.domain_of(
            cache.settings, cache.nodes.named(name), len(layout.runs)
        )
    ours, crossed = switches_of(snapshot, gang.status), uplinks(snapshot, gang.key)

    def under_switches(name: str) -> object:
        at = position_of(snapshot, name)
        if not at or len(ours) == 1:
            return at and at.switch
        if at.switch in crossed and at.switch not in ours:
            return None
        return at.slice if cache.settings.nslb_version == "1.0" else "any"

    return under_switches
