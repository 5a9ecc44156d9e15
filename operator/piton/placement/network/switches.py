"""The switch affinity policies, under which jobs do not compete for a switch's uplinks."""

from collections import defaultdict
from collections.abc import Mapping

from piton.api import names
from piton.api.network import Policy
from piton.cluster.wording import count
from piton.placement.network import nslb1, nslb2, uplinks
from piton.placement.network.request import Answer, Request, describe_roomiest
from piton.placement.network.uplinks import Network, Port, State, Uplink, position_of
from piton.placement.tentative import Place

# Under large-model-schema, a job with fewer pods is confined to one switch.
_SMALLEST_LARGE_JOB = 4


def place(request: Request) -> Answer:
    snapshot, layout = request.snapshot, request.layout
    topology = uplinks.topology_of(snapshot)
    if not topology or topology.problem:
        return topology.problem if topology else f"ConfigMap {names.SWITCH_MAP} does not exist."
    free: dict[str, list[Port]] = {}
    for node in request.eligible:
        if at := topology.positions.get(node.address):
            free.setdefault(at.switch, []).append(Port(at.switch, at.slice, node.name))
    network = Network(
        free=dict(sorted(free.items())),
        uplinks=defaultdict(Uplink, uplinks.uplinks(snapshot, request.gang.key)),
        width=topology.nodes_per_switch,
        most_shared=snapshot.settings.shared_tor_num,
        relaxed=layout.policy is Policy.NORMAL,
    )
    is_small = layout.policy is Policy.LARGE_MODEL and layout.pods < _SMALLEST_LARGE_JOB
    confined = is_small or topology.single_layer
    nslb_2 = snapshot.settings.nslb_version == "2.0" and not topology.single_layer
    if request.fixed:
        ports = _replacements(request, network, confined=confined, nslb_2=nslb_2)
    else:
        ports = _first_places(network, layout.pods, confined=confined, nslb_2=nslb_2)
    if not ports:
        return _why_not(request, network, confined=confined)
    return {
        rank: Place(port.node, state.annotations(port.switch) if nslb_2 else None)
        for rank, (port, state) in zip(request.ranks, ports.items(), strict=True)
    }


def _first_places(
    network: Network, pods: int, *, confined: bool, nslb_2: bool
) -> Mapping[Port, State] | None:
    # A job under one switch takes no uplink, so it leaves free switches to jobs that do.
    by_state = (State.EXCLUSIVE, State.OVERLOADED, State.SHARED, State.FREE)

    def best_first(switch: str) -> tuple[int, int]:
        state = by_state.index(network.uplinks[switch].state) if nslb_2 else 0
        return state, len(network.free[switch])

    roomy = (switch for switch, ports in network.free.items() if len(ports) >= pods)
    if one := min(roomy, key=best_first, default=None):
        chosen = dict.fromkeys(network.free[one][:pods], State.FREE)
    elif confined:
        return None
    else:
        chosen = (nslb2.cross if nslb_2 else nslb1.cross)(network, pods) or {}
    # Ranks run through each switch in the order of its positions.
    return dict(sorted(chosen.items()))


def _replacements(
    request: Request, network: Network, *, confined: bool, nslb_2: bool
) -> Mapping[Port, State] | None:
    snapshot, wanted = request.snapshot, len(request.ranks)
    located = ((rank, s, position_of(snapshot, s.node)) for rank, s in request.fixed.items())
    members = {rank: (Port(*at, seat.node), State.of(seat)) for rank, seat, at in located if at}
    ours = {port.switch: state for port, state in members.values()}
    if len(uplinks.switches_of(snapshot, request.gang.status)) == 1:
        beside = network.free.get(next(iter(ours), ""), [])
        if len(beside) >= wanted:
            return dict.fromkeys(beside[:wanted], State.FREE)
        if nslb_2:
            return None
    if confined:
        return None
    if nslb_2:
        return nslb2.replace(network, wanted, ours)
    staying = [port for rank, (port, _) in members.items() if rank not in request.ranks]
    status = request.gang.status
    last = {s.rank: position_of(snapshot, s.node) for s in (*status.seats, *status.previous)}
    lost = [at.slice if (at := last.get(rank)) else None for rank in request.ranks]
    return nslb1.replace(network, lost, staying)


def _why_not(request: Request, network: Network, *, confined: bool) -> str:
    wanted = count(len(request.ranks), "node")
    if not request.eligible:
        return f"Needs {wanted}; none is free."
    if not network.free:
        return f"Needs {wanted}; no free node has its InternalIP in ConfigMap {names.SWITCH_MAP}."
    free = {switch: len(ports) for switch, ports in network.free.items()}
    roomiest = f"switch {describe_roomiest(free)}"
    if confined:
        return f"Needs {wanted} under {'its own' if request.fixed else 'one'} switch; {roomiest}."
    total = sum(free.values())
    clear = sum(nodes for switch, nodes in free.items() if not network.uplinks[switch].policies)
    if not network.relaxed and request.snapshot.settings.nslb_version == "1.0":
        wanted += ", even over the positions,"
    return (
        f"Needs {wanted} under switches that it may cross through; {total} are free,"
        f" {clear} of them under switches that no job crosses through; {roomiest}."
    )
