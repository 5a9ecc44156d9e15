"""Crossing switches under NSLB 1.0, where a node's position under its switch picks its uplink.

A job therefore uses all positions evenly, and has its switches' uplinks to itself.
"""

from collections import Counter
from collections.abc import Sequence

from piton.placement.network.uplinks import Network, Port, State


def cross(network: Network, pods: int) -> dict[Port, State] | None:
    clear = network.roomiest_first(s for s in network.free if not network.uplinks[s].policies)
    allowed = network.roomiest_first(s for s in network.free if _may_cross(network, s))
    chosen = _evenly(network, clear, pods) or _evenly(network, allowed, pods)
    if not chosen and network.relaxed:
        chosen = network.ports_of(allowed)[:pods]
    return dict.fromkeys(chosen, State.FREE) if chosen and len(chosen) == pods else None


def replace(
    network: Network, lost: Sequence[int | None], staying: Sequence[Port]
) -> dict[Port, State] | None:
    """A node for each lost one, at a least used position: the same position if possible."""
    ours = {port.switch for port in staying}
    if not all(_may_cross(network, switch) for switch in ours):
        return None
    allowed = (switch for switch in network.free if _may_cross(network, switch))
    free = network.ports_of(sorted(allowed, key=lambda switch: switch not in ours))
    used, chosen = Counter(port.slice for port in staying), {}
    for position in lost:
        least = min(used[each] for each in range(network.width))
        even = [port for port in free if used[port.slice] == least]
        same = [port for port in even if port.slice == position]
        port = next(iter(same or even or (free if network.relaxed else ())), None)
        if not port:
            return None
        free.remove(port)
        used[port.slice] += 1
        chosen[port] = State.FREE
    return chosen


def _may_cross(network: Network, switch: str) -> bool:
    uplink = network.uplinks[switch]
    return not uplink.policies or (network.relaxed and uplink.all_normal)


def _evenly(network: Network, switches: Sequence[str], pods: int) -> list[Port] | None:
    """Spread the pods evenly over the positions, filling the switches in the order given."""
    by_position: dict[int, list[Port]] = {position: [] for position in range(network.width)}
    for port in network.ports_of(switches):
        by_position[port.slice].append(port)
    each, extra = divmod(pods, network.width)
    order = {switch: number for number, switch in enumerate(switches)}
    more = [ports[each] for ports in by_position.values() if len(ports) > each]
    if len(more) < extra or any(len(ports) < each for ports in by_position.values()):
        return None
    more.sort(key=lambda port: order[port.switch])
    return [port for ports in by_position.values() for port in ports[:each]] + more[:extra]
