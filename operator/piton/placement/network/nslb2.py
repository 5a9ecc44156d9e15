"""Crossing switches under NSLB 2.0.

A controller routes the traffic, so only the number of shared switches matters.
"""

from bisect import bisect_left
from collections.abc import Mapping

from piton.api.network import Policy
from piton.placement.network.uplinks import Network, Port, State


def cross(network: Network, pods: int) -> dict[Port, State] | None:
    chosen: dict[Port, State] = {}
    free = network.roomiest_first(_in_state(network, State.FREE))
    whole = 0
    while whole < len(free) and len(chosen) + len(network.free[free[whole]]) <= pods:
        chosen |= dict.fromkeys(network.free[free[whole]], State.EXCLUSIVE)
        whole += 1
    if rest := pods - len(chosen):
        shared = _tightest_shared(network, rest) or free[whole : whole + 1]
        chosen |= dict.fromkeys(network.ports_of(shared)[:rest], State.SHARED)
    if len(chosen) < pods and network.relaxed:
        chosen |= dict.fromkeys(_overflow(network)[: pods - len(chosen)], State.OVERLOADED)
    return chosen if len(chosen) == pods else None


def replace(network: Network, wanted: int, ours: Mapping[str, State]) -> dict[Port, State] | None:
    by_state = (State.EXCLUSIVE, State.SHARED, State.OVERLOADED)
    states = {switch: state for state in by_state for switch in ours if ours[switch] is state}
    others = [switch for switch in network.roomiest_first(network.free) if switch not in ours]
    states |= {s: State.EXCLUSIVE for s in others if network.uplinks[s].state is State.FREE}
    may_share = network.most_shared - sum(state is not State.EXCLUSIVE for state in ours.values())
    shared = [switch for switch in others if network.uplinks[switch].state is State.SHARED]
    states |= dict.fromkeys(shared[: max(may_share, 0)], State.SHARED)
    ports = {port: states[port.switch] for port in network.ports_of(states)}
    if network.relaxed:
        ports |= {port: State.OVERLOADED for port in _overflow(network) if port not in ports}
    return dict(list(ports.items())[:wanted]) if len(ports) >= wanted else None


def _in_state(network: Network, *states: State) -> list[str]:
    return [switch for switch in network.free if network.uplinks[switch].state in states]


def _tightest_shared(network: Network, pods: int) -> list[str]:
    """One shared switch that holds the pods, or else the pair with the least to spare."""
    ordered = sorted(_in_state(network, State.SHARED), key=lambda switch: len(network.free[switch]))
    sizes = [len(network.free[switch]) for switch in ordered]
    if (single := bisect_left(sizes, pods)) < len(sizes):
        return [ordered[single]]
    partners = ((one, bisect_left(sizes, pods - size, one + 1)) for one, size in enumerate(sizes))
    pairs = [pair for pair in partners if pair[1] < len(sizes) and network.most_shared > 1]
    best = min(pairs, key=lambda pair: sizes[pair[0]] + sizes[pair[1]], default=())
    return [ordered[index] for index in reversed(best)]


def _overflow(network: Network) -> list[Port]:
    """Where a normal job goes when the rules leave no room: never onto a large job's uplink."""
    busy = _in_state(network, State.SHARED, State.EXCLUSIVE)
    tolerant = (s for s in busy if Policy.LARGE_MODEL not in network.uplinks[s].policies)
    smallest_first = sorted(tolerant, key=lambda switch: len(network.free[switch]))
    return network.ports_of([*_in_state(network, State.OVERLOADED), *smallest_first])
