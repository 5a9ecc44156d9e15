"""The rack policy, for Atlas 950: each run of ranks shares a rack, and each block a super pod."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain

from piton.api.network import NODES_PER_RACK, RACKS_PER_GROUP
from piton.cluster.objects.node import Node
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import count, first_few
from piton.placement.network.request import Answer, Request, describe_roomiest
from piton.placement.network.runs import Domain, Host, arrange, best_fit
from piton.placement.network.super_pods import eligible_hosts, nodes_of_service, super_pod_of
from piton.placement.tentative import Place

_Racks = dict[Domain, list[Host]]
"""The free nodes of each rack, best first."""


def rack_of(snapshot: Snapshot, node: Node | None) -> int | None:
    """ClusterD writes 0 for a node in no rack. The node's annotation tells the two apart."""
    number = snapshot.health(node).rack if node and node.rack is not None else None
    return number if number is not None and number >= 0 else None


def domain_of(snapshot: Snapshot, node: Node | None) -> Domain | None:
    """Rack numbers repeat between super pods. They are padded so that ties break by value."""
    super_pod, rack = super_pod_of(snapshot, node), rack_of(snapshot, node)
    return None if super_pod is None or rack is None else ("", f"{super_pod:010}", f"{rack:010}")


def place(request: Request) -> Answer:
    snapshot, layout = request.snapshot, request.layout
    hosts = eligible_hosts(request, domain_of)
    fixed = _domains(snapshot, {rank: seat.node for rank, seat in request.fixed.items()})
    for scope in _rack_groups(hosts, fixed) if layout.in_rack_group else [hosts]:
        if found := _keeping_rules(request, scope, fixed):
            return {rank: Place(host.node) for rank, host in found.items()}
    if layout.soft and not layout.in_rack_group and len(hosts) >= len(request.ranks):
        return {rank: Place(host.node) for rank, host in _anywhere(request, hosts, fixed).items()}
    return _why_not(request, hosts, fixed)


def _domains(snapshot: Snapshot, nodes: Mapping[int, str]) -> dict[int, Domain]:
    """By rank. A node that sends no report keeps the place that its annotations give."""
    domains = {}
    for rank, name in nodes.items():
        if (node := snapshot.cache.nodes.named(name)) and node.rack is not None:
            noted = ("", f"{node.super_pod:010}", f"{node.rack:010}")
            domains[rank] = domain_of(snapshot, node) or noted
    return domains


def _rack_groups(hosts: Iterable[Host], fixed: Mapping[int, Domain]) -> list[list[Host]]:
    """The groups of racks that the job could be in, the fullest first."""

    def group_of(rack: Domain) -> tuple[str, int]:
        return rack[1], int(rack[2]) // RACKS_PER_GROUP

    groups, ours = dict[object, list[Host]](), set(map(group_of, fixed.values()))
    for host in hosts:
        if not ours or group_of(host.domain) in ours:
            groups.setdefault(group_of(host.domain), []).append(host)
    return sorted(groups.values(), key=lambda group: (len(group), group[0].domain))


def _keeping_rules(
    request: Request, hosts: Sequence[Host], fixed: Mapping[int, Domain]
) -> dict[int, Host] | None:
    ranks, sizes = request.ranks, (*request.layout.runs, request.layout.pods)
    held = _nodes_to_return_to(request, hosts)
    if not fixed and not held:
        ordered = _near_service(request, hosts) or _fresh(hosts, *sizes)
        return dict(zip(ranks, ordered, strict=True)) if len(ordered) == len(ranks) else None
    found = arrange(hosts, sizes, best_fit(), ranks, fixed, held)
    # In a hot switch the rank's old pod is among the fixed, but need not keep it in its rack.
    others = {rank: rack for rank, rack in fixed.items() if rank not in ranks}
    if not found and others != fixed:
        return arrange(hosts, sizes, best_fit(), ranks, others, held)
    return found


def _nodes_to_return_to(request: Request, hosts: Sequence[Host]) -> dict[int, str]:
    """Each rank's old node. Beside running ranks, failing that, another node of its old rack."""
    eligible = {host.node for host in hosts}
    seats = ((rank, request.held.get(rank)) for rank in request.ranks)
    held = {rank: seat.node for rank, seat in seats if seat and seat.node in eligible}
    if not request.fixed:
        return held
    taken, status = set(held.values()), request.gang.status
    free = _by_rack(host for host in hosts if host.node not in taken)
    last = {seat.rank: seat.node for seat in (*status.seats, *status.previous)}
    homeless = {rank: last.get(rank, "") for rank in request.ranks if rank not in held}
    for rank, rack in _domains(request.snapshot, homeless).items():
        if free.get(rack):
            held[rank] = free[rack].pop(0).node
    return held


def _by_rack(hosts: Iterable[Host]) -> _Racks:
    racks: _Racks = {}
    for host in hosts:
        racks.setdefault(host.domain, []).append(host)
    return racks


def _by_super_pod(hosts: Iterable[Host]) -> list[list[list[Host]]]:
    """Super pods and, in each, racks: both with the fewest free nodes first."""
    super_pods: dict[str, list[list[Host]]] = {}
    for rack, free in sorted(_by_rack(hosts).items()):
        super_pods.setdefault(rack[1], []).append(free)
    ordered = (sorted(racks, key=len) for racks in super_pods.values())
    return sorted(ordered, key=_nodes_in)


def _nodes_in(racks: Iterable[Sequence[Host]]) -> int:
    return sum(map(len, racks))


def _whole_blocks(racks: Iterable[Sequence[Host]], run: int, block: int) -> list[Host]:
    """The nodes of one super pod that make up whole runs, and of those, whole blocks."""
    in_runs = [host for free in racks for host in free[: len(free) // run * run]]
    return in_runs[: len(in_runs) // block * block]


def _fresh(hosts: Sequence[Host], run: int, block: int, pods: int) -> list[Host]:
    """By rank: in one rack, else in one super pod, else in several. Too few if it does not fit."""
    super_pods = _by_super_pod(hosts)
    for free in chain.from_iterable(super_pods) if pods <= NODES_PER_RACK else ():
        if len(free) >= pods:
            return free[:pods]
    for racks in super_pods:
        if _nodes_in(racks) >= pods and len(usable := _whole_blocks(racks, run, block)) >= pods:
            return usable[:pods]
    # As in MindCluster, the last ranks go to the roomiest super pod.
    ordered: list[Host] = []
    for racks in sorted(super_pods, key=_nodes_in, reverse=True):
        ordered[:0] = _whole_blocks(racks, run, block)[: pods - len(ordered)]
    return ordered


def _near_service(request: Request, hosts: Sequence[Host]) -> list[Host]:
    """Each block in one rack, near the other instances of its service. Empty if that fails."""
    if not request.gang.options.service:
        return []
    snapshot, block, free = request.snapshot, request.layout.block, _by_rack(hosts)
    nodes = map(snapshot.cache.nodes.named, nodes_of_service(request))
    kin = {rack for node in nodes if (rack := domain_of(snapshot, node))}
    ordered: list[Host] = []
    for _ in range(request.layout.pods // block):
        if not (rack := _nearest(free, kin, block)):
            return []
        ordered += free[rack][:block]
        free[rack] = free[rack][block:]
        kin.add(rack)
    return ordered


def _nearest(free: _Racks, kin: set[Domain], block: int) -> Domain | None:
    idle_racks, nodes, near = Counter[str](), Counter[str](), {rack[1] for rack in kin}
    for (_, super_pod, _), hosts in free.items():
        idle_racks[super_pod] += len(hosts) >= NODES_PER_RACK
        nodes[super_pod] += len(hosts)

    def distance(rack: Domain) -> tuple[object, ...]:
        super_pod, room = rack[1], len(free[rack])
        if rack in kin:
            return 0, -room, rack
        return 2 - (super_pod in near), -idle_racks[super_pod], -room, -nodes[super_pod], rack

    return min((rack for rack in free if len(free[rack]) >= block), key=distance, default=None)


def _anywhere(
    request: Request, hosts: Sequence[Host], fixed: Mapping[int, Domain]
) -> dict[int, Host]:
    """Under soft affinity: whole blocks while they fit, and the other pods rack by rack."""
    ranks, layout, by_node = request.ranks, request.layout, {host.node: host for host in hosts}
    if fixed:
        placed = {r: by_node[node] for r, node in _nodes_to_return_to(request, hosts).items()}
    else:
        blocks = _fresh(hosts, layout.runs[0], layout.block, len(ranks))
        placed = dict(zip(ranks[len(ranks) - len(blocks) :], blocks, strict=True))
    taken, ours = set(placed.values()), {rack[1] for rack in fixed.values()}
    racks = _by_rack(host for host in hosts if host not in taken)
    ordered = sorted(racks, key=lambda rack: (rack[1] not in ours, -len(racks[rack]), rack))
    rest = chain.from_iterable(racks[rack] for rack in ordered)
    return placed | dict(zip((rank for rank in ranks if rank not in placed), rest, strict=False))


def _why_not(request: Request, hosts: Sequence[Host], fixed: Mapping[int, Domain]) -> str:
    layout, ranks = request.layout, request.ranks
    run, block = layout.runs
    for size, depth in ((run, 3), (block, 2)):
        for first in sorted({rank // size * size for rank in ranks}):
            members = range(first, first + size)
            at = next((fixed[r][:depth] for r in members if r in fixed and r not in ranks), None)
            needed = sum(rank in members for rank in ranks)
            racks = _by_rack(host for host in hosts if host.domain[:depth] == at) if at else {}
            free = len(_whole_blocks(racks.values(), min(run, needed), 1))
            if at and free < needed:
                whole = " in whole rack runs" if needed >= run > 1 else ""
                where = f"{_name(at)}, which has {free} free{whole}"
                return f"Ranks {first} to {members[-1]} need {count(needed, 'node')} in {where}."
    wanted = f"{count(len({rank // block for rank in ranks}), 'block')} of {count(block, 'node')}"
    wanted += f", {run} to a rack" if run > 1 else ""
    wanted += f", within one group of {RACKS_PER_GROUP} racks" if layout.in_rack_group else ""
    if layout.soft and not layout.in_rack_group:
        wanted = count(len(ranks), "node")
    if not hosts:
        lack = (
            "no free node reports a SuperPodID and RackID" if request.eligible else "none is free"
        )
        return f"Needs {wanted}; {lack}."
    usable = {
        _name(racks[0][0].domain[:2]): len(_whole_blocks(racks, run, 1))
        for racks in _by_super_pod(hosts)
    }
    if layout.in_rack_group:
        groups = (_by_rack(group).values() for group in _rack_groups(hosts, {}))
        most = max(len(_whole_blocks(racks, run, 1)) for racks in groups)
        return f"Needs {wanted}; the roomiest group has {most} free."
    if nowhere := [node.name for node in request.eligible if not domain_of(request.snapshot, node)]:
        wanted += f", and {first_few(nowhere)} reports no SuperPodID or RackID"
    counted = f" Only whole runs of {run} in a rack count, of {len(hosts)} free nodes."
    return f"Needs {wanted}; {describe_roomiest(usable)}.{counted if run > 1 else ''}"


def _name(domain: Domain) -> str:
    super_pod = f"super pod {int(domain[1])}"
    return f"rack {int(domain[2])} of {super_pod}" if domain[2:] else super_pod
