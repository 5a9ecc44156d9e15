"""Switch affinity: jobs do not compete for a switch's links to the spine."""

from collections import defaultdict
from collections.abc import Mapping

from piton.api import names
from piton.api.network import Policy
from piton.cluster.wording import count
from piton.placement.greedy import Place
from piton.placement.network import nslb1, nslb2
from piton.placement.network.request import Answer, Request
from piton.placement.network.site import Port, Site
from piton.placement.network.uplinks import (
    State,
    Uplink,
    position_of,
    switches_of,
    topology_of,
    uplinks,
)

_SMALLEST_LARGE_JOB = 4
_SWITCHES_TOLD = 3


def place(request: Request) -> Answer:
    snapshot, layout = request.snapshot, request.layout
    topology = topology_of(snapshot)
    if not topology or topology.problem:
        return topology.problem if topology else f"ConfigMap {names.SWITCH_MAP} does not exist."
    free: dict[str, list[Port]] = {}
    for node in request.eligible:
        if at := topology.positions.get(node.address):
            free.setdefault(at.switch, []).append(Port(at.switch, at.slice, node.name))
    site = Site(
        free=dict(sorted(free.items())),
        uplinks=defaultdict(Uplink, uplinks(snapshot, request.gang.key)),
        width=topology.nodes_per_switch,
        most_shared=snapshot.settings.shared_tor_num,
        relaxed=layout.policy is Policy.NORMAL,
    )
    filler = layout.policy is Policy.LARGE_MODEL and layout.pods < _SMALLEST_LARGE_JOB
    confined = filler or topology.single_layer
    second_version = snapshot.settings.nslb_version == "2.0" and not topology.single_layer
    if request.fixed:
        ports = _replacements(request, site, confined=confined, second_version=second_version)
    else:
        ports = _first_places(site, layout.pods, confined=confined, second_version=second_version)
    if not ports:
        return _why_not(request, site, confined=confined)
    return {
        rank: Place(port.node, state.annotations(port.switch) if second_version else None)
        for rank, (port, state) in zip(request.ranks, ports.items(), strict=True)
    }


def _first_places(
    site: Site, pods: int, *, confined: bool, second_version: bool
) -> Mapping[Port, State] | None:
    # A job under one switch takes no uplink, so it leaves free switches to jobs that do.
    by_state = (State.EXCLUSIVE, State.OVERLOADED, State.SHARED, State.FREE)

    def preference(switch: str) -> tuple[int, int]:
        state = by_state.index(site.uplinks[switch].state) if second_version else 0
        return state, len(site.free[switch])

    roomy = (switch for switch, ports in site.free.items() if len(ports) >= pods)
    if one := min(roomy, key=preference, default=None):
        chosen = dict.fromkeys(site.free[one][:pods], State.FREE)
    elif confined:
        return None
    else:
        chosen = (nslb2.cross if second_version else nslb1.cross)(site, pods) or {}
    # Ranks run through each switch in the order of its positions.
    return dict(sorted(chosen.items()))


def _replacements(
    request: Request, site: Site, *, confined: bool, second_version: bool
) -> Mapping[Port, State] | None:
    snapshot, wanted = request.snapshot, len(request.ranks)
    located = (
        (rank, seat, position_of(snapshot, seat.node)) for rank, seat in request.fixed.items()
    )
    members = {rank: (Port(*at, seat.node), State.of(seat)) for rank, seat, at in located if at}
    ours = {port.switch: state for port, state in members.values()}
    if len(switches_of(snapshot, request.gang.status)) == 1:
        at_home = site.free.get(next(iter(ours), ""), [])
        if len(at_home) >= wanted:
            return dict.fromkeys(at_home[:wanted], State.FREE)
        if second_version:
            return None
    if confined:
        return None
    if second_version:
        return nslb2.replace(site, wanted, ours)
    staying = [port for rank, (port, _) in members.items() if rank not in request.ranks]
    status = request.gang.status
    last = {s.rank: position_of(snapshot, s.node) for s in (*status.seats, *status.previous)}
    lost = [at.slice if (at := last.get(rank)) else None for rank in request.ranks]
    return nslb1.replace(site, lost, staying)


def _why_not(request: Request, site: Site, *, confined: bool) -> str:
    wanted = count(len(request.ranks), "node")
    if not request.eligible:
        return f"Needs {wanted}; none is free."
    if not site.free:
        return f"Needs {wanted}; no free node has its InternalIP in ConfigMap {names.SWITCH_MAP}."
    (switch, most), *others = sorted(site.free.items(), key=lambda each: -len(each[1]))[
        :_SWITCHES_TOLD
    ]
    free = f"switch {switch} has {len(most)} free" + "".join(
        f", the next has {len(p)}" for _, p in others
    )
    if confined:
        return f"Needs {wanted} under {'its own' if request.fixed else 'one'} switch; {free}."
    total = sum(map(len, site.free.values()))
    clear = sum(
        len(ports) for switch, ports in site.free.items() if not site.uplinks[switch].policies
    )
    positions = (
        ""
        if site.relaxed or request.snapshot.settings.nslb_version != "1.0"
        else ", even over the positions,"
    )
    return (
        f"Needs {wanted}{positions} under switches that it may cross through; {total} are free,"
        f" {clear} of them under switches that no job crosses through; {free}."
    )
