"""NSLB 2.0. A controller routes the traffic, so only the number of shared switches matters."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence

from piton.api.network import Policy
from piton.placement.network.site import Port, Site
from piton.placement.network.uplinks import State


def cross(site: Site, pods: int) -> dict[Port, State] | None:
    chosen: dict[Port, State] = {}
    free = site.roomiest_first(_in_state(site, State.FREE))
    whole = 0
    while whole < len(free) and len(chosen) + len(site.free[free[whole]]) <= pods:
        chosen |= dict.fromkeys(site.free[free[whole]], State.EXCLUSIVE)
        whole += 1
    if rest := pods - len(chosen):
        shared = _tightest(site, _in_state(site, State.SHARED), rest) or free[whole : whole + 1]
        chosen |= dict.fromkeys(site.ports_of(shared)[:rest], State.SHARED)
    if len(chosen) < pods and site.relaxed:
        chosen |= dict.fromkeys(_overflow(site)[: pods - len(chosen)], State.OVERLOADED)
    return chosen if len(chosen) == pods else None


def replace(site: Site, wanted: int, ours: Mapping[str, State]) -> dict[Port, State] | None:
    by_state = (State.EXCLUSIVE, State.SHARED, State.OVERLOADED)
    node_fits = {switch: state for state in by_state for switch in ours if ours[switch] is state}
    others = [switch for switch in site.roomiest_first(site.free) if switch not in ours]
    node_fits |= {s: State.EXCLUSIVE for s in others if site.uplinks[s].state is State.FREE}
    may_share = site.most_shared - sum(state is not State.EXCLUSIVE for state in ours.values())
    shared = [switch for switch in others if site.uplinks[switch].state is State.SHARED]
    node_fits |= dict.fromkeys(shared[: max(may_share, 0)], State.SHARED)
    ports = {
        port: state for switch, state in node_fits.items() for port in site.free.get(switch, ())
    }
    if site.relaxed:
        ports |= {port: State.OVERLOADED for port in _overflow(site) if port not in ports}
    return dict(list(ports.items())[:wanted]) if len(ports) >= wanted else None


def _in_state(site: Site, *states: State) -> list[str]:
    return [switch for switch in site.free if site.uplinks[switch].state in states]


def _tightest(site: Site, shared: Sequence[str], pods: int) -> list[str]:
    """One shared switch that holds the pods, or else the pair with the least to spare."""
    ordered = sorted(shared, key=lambda switch: len(site.free[switch]))
    sizes = [len(site.free[switch]) for switch in ordered]
    if (single := bisect_left(sizes, pods)) < len(sizes):
        return [ordered[single]]
    partners = ((one, bisect_left(sizes, pods - size, one + 1)) for one, size in enumerate(sizes))
    pairs = [pair for pair in partners if pair[1] < len(sizes) and site.most_shared > 1]
    best = min(pairs, key=lambda pair: sizes[pair[0]] + sizes[pair[1]], default=())
    return [ordered[index] for index in reversed(best)]


def _overflow(site: Site) -> list[Port]:
    """Where a normal job goes when the rules leave no room: never onto a large job's uplink."""
    busy = _in_state(site, State.SHARED, State.EXCLUSIVE)
    tolerant = (s for s in busy if Policy.LARGE_MODEL not in site.uplinks[s].policies)
    smallest_first = sorted(tolerant, key=lambda switch: len(site.free[switch]))
    return site.ports_of([*_in_state(site, State.OVERLOADED), *smallest_first])
