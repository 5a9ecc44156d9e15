"""Chooses warm spares: idle nodes that a running job keeps, to recover onto without waiting."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from piton.api.gang import Seat
from piton.api.network import Layout, Policy
from piton.api.quantity import UNIT
from piton.cluster.objects.node import Node
from piton.cluster.objects.pod import Pod
from piton.cluster.objects.requirements import PodRequirements
from piton.cluster.snapshot.snapshot import Snapshot, takes_spares
from piton.placement.fit import usable_chips
from piton.placement.greedy import GreedyTrial
from piton.placement.needs import needs_of
from piton.placement.network import levels, racks, super_pods
from piton.placement.network.tiers import allowed_domains
from piton.placement.network.uplinks import position_of, switches_of, uplinks
from piton.placement.single_kind import mixing_obstacle
from piton.queueing.queue_limits import affordable, guarantee_room, too_many_nodes
from piton.workloads.gang_info import GangInfo


def warm_spares(snapshot: Snapshot, gang: GangInfo) -> tuple[Seat, ...]:
    """Spares beyond the job's own size have no chips, so they keep out no other job."""
    status, wanted = gang.status, gang.options.spare_nodes
    in_use = {seat.node for seat in status.claims if seat.rank != Seat.NO_RANK}
    held = [seat for seat in status.spares if seat.node not in in_use][:wanted]
    if not (wanted and gang.is_settled and gang.terms.resource):
        return tuple(held)
    nodes = filter(None, (snapshot.cache.nodes.named(seat.node) for seat in held))
    firm = {seat.node for seat in held if seat.chips}
    spares = _useful(snapshot, gang, _fitting(snapshot, gang, list(nodes)))
    spares.sort(key=lambda seat: seat.node not in firm)
    size = min(len(in_use), wanted)
    others = (each for key, each in snapshot.active.items() if key != gang.key)
    theirs = {seat.node: seat for each in others for seat in each.spares}
    if len(spares) < wanted:
        taken = in_use | {seat.node for seat in (*spares, *theirs.values()) if seat.chips}
        unused = [node for node in snapshot.nodes_with_idle(1) if node.name not in taken]
        fitting = _fitting(snapshot, gang, unused)
        spares += _useful(snapshot, gang, [*spares, *fitting], keep=len(spares))[len(spares) :]
    kept = _within_limits(snapshot, gang, spares[:size], firm)
    beyond = [s for s in spares[size:] if s.node not in theirs and len(kept) == size]
    return (*kept, *(Seat(rank=Seat.NO_RANK, node=seat.node) for seat in beyond))[:wanted]


def _within_limits(
    snapshot: Snapshot, gang: GangInfo, spares: Sequence[Seat], had: set[str]
) -> tuple[Seat, ...]:
    """A spare counts towards its queue as a pod that fills its node would."""
    kept = [seat for seat in spares if seat.node in had]
    new = [seat for seat in spares if seat.node not in had]
    resource, sizes = gang.terms.resource, (len(seat.chips) for seat in new)
    asked = (PodRequirements(((resource, n * UNIT),), resource, n, n) for n in sizes)
    allowed, _ = affordable(snapshot, gang, [Pod(gang.group.meta, each) for each in asked])
    new = new[:allowed]
    # What the gang has already, such as its other spares, pays for no new one.
    room = guarantee_room(snapshot, gang) if spares else None
    while room and sum(len(seat.chips) for seat in new) > room.more:
        new.pop()
    # A fault, or a recovery that counted on this spare, may have left a guarantee short.
    short = sum(room.owed.values()) - room.open if room and not takes_spares(gang.status) else 0
    while kept and short > 0:
        short -= len(kept.pop().chips)
    while too_many_nodes(snapshot, gang, new):
        new.pop()
    return (*kept, *new)


def _useful(
    snapshot: Snapshot, gang: GangInfo, spares: list[Seat], keep: int | None = None
) -> list[Seat]:
    """The spares that could replace a member. After the first `keep`, domains take turns."""
    spares = [seat for seat in spares if not mixing_obstacle(snapshot, gang, [seat])]
    if gang.topology:
        members = {seat.node for seat, _ in gang.seated}
        domains = allowed_domains(snapshot.cache.hyper_tree, gang.topology.limit, members)
        spares = [seat for seat in spares if any(seat.node in each.nodes for each in domains)]
    if not (layout := gang.terms.layout):
        return spares
    domain_of = _domain_finder(snapshot, gang, layout)
    ours = {domain_of(seat.node) for seat in gang.status.seats if seat.chips}
    seen, turns = Counter[object](), []
    for number, seat in enumerate(each for each in spares if domain_of(each.node) in ours):
        domain = domain_of(seat.node)
        seen[domain] += 1
        turns.append((0 if keep is None or number < keep else seen[domain], number, seat))
    return [seat for *_, seat in sorted(turns)]


def _fitting(snapshot: Snapshot, gang: GangInfo, nodes: Sequence[Node]) -> list[Seat]:
    """A seat on each wholly idle node that the job's largest pod fits, sorted by node name."""
    largest = max(reversed(gang.members()), key=lambda pod: pod.requirements.chips, default=None)
    if not largest or not largest.requirements.chips or not nodes:
        return []
    needs = needs_of(gang)._replace(spans_nodes=gang.terms.distributed)
    trial = GreedyTrial(snapshot, gang.key, [replace(largest, node="")], needs, nodes)
    failures, spares = trial.failures(largest), []
    for name, capacity in sorted(trial.capacities.items()):
        chips = capacity.node.inventory
        if name not in failures and len(usable_chips(needs, capacity)) == len(chips):
            seat = Seat(rank=Seat.NO_RANK, node=name, chips=tuple(sorted(chips)))
            spares.append(seat.holding(largest.requirements.requests))
    return spares


def _domain_finder(snapshot: Snapshot, gang: GangInfo, layout: Layout) -> Callable[[str], object]:
    """A function of a node's name, which is equal for two nodes if one can replace the other."""
    cache = snapshot.cache
    if layout.policy is Policy.SUPER_POD:
        return lambda name: super_pods.domain_of(snapshot, cache.nodes.named(name))
    if layout.policy is Policy.RACKS:
        # A run of one node may move to another rack of its super pod.
        find = racks.domain_of if layout.runs[0] > 1 else super_pods.domain_of
        return lambda name: find(snapshot, cache.nodes.named(name))
    if layout.policy is Policy.LEVELS:
        return lambda name: levels.domain_of(snapshot, cache.nodes.named(name), len(layout.runs))
    ours, crossed = switches_of(snapshot, gang.status), uplinks(snapshot, gang.key)

    def under_switches(name: str) -> object:
        at = position_of(snapshot, name)
        if not at or len(ours) == 1:
            return at and at.switch
        if at.switch in crossed and at.switch not in ours:
            return None
        return at.slice if cache.settings.nslb_version == "1.0" else "any"

    return under_switches
