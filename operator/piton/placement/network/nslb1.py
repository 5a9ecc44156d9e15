"""NSLB 1.0. A node's position picks its uplink, so a job uses all positions evenly, and alone."""

from collections import Counter
from collections.abc import Sequence

from piton.placement.network.site import Port, Site
from piton.placement.network.uplinks import State


def cross(site: Site, pods: int) -> dict[Port, State] | None:
    clear = site.roomiest_first(s for s in site.free if not site.uplinks[s].policies)
    allowed = site.roomiest_first(s for s in site.free if _may_cross(site, s))
    chosen = _evenly(site, clear, pods) or _evenly(site, allowed, pods)
    if not chosen and site.relaxed:
        chosen = site.ports_of(allowed)[:pods]
    return dict.fromkeys(chosen, State.FREE) if chosen and len(chosen) == pods else None


def replace(
    site: Site, lost: Sequence[int | None], staying: Sequence[Port]
) -> dict[Port, State] | None:
    """One node for each lost position: that same one if it can be had, else one as little used."""
    ours = {port.switch for port in staying}
    if not all(_may_cross(site, switch) for switch in ours):
        return None
    allowed = (switch for switch in site.free if _may_cross(site, switch))
    free = site.ports_of(sorted(allowed, key=lambda switch: switch not in ours))
    used, chosen = Counter(port.slice for port in staying), {}
    for position in lost:
        least = min(used[each] for each in range(site.width))
        even = [port for port in free if used[port.slice] == least]
        same = [port for port in even if port.slice == position]
        port = next(iter(same or even or (free if site.relaxed else ())), None)
        if not port:
            return None
        free.remove(port)
        used[port.slice] += 1
        chosen[port] = State.FREE
    return chosen


def _may_cross(site: Site, switch: str) -> bool:
    uplink = site.uplinks[switch]
    return not uplink.policies or (site.relaxed and uplink.all_normal)


def _evenly(site: Site, switches: Sequence[str], pods: int) -> list[Port] | None:
    """With the roomiest switches first, whole ones fill up before any other is touched."""
    by_position: dict[int, list[Port]] = {position: [] for position in range(site.width)}
    for port in site.ports_of(switches):
        by_position[port.slice].append(port)
    each, extra = divmod(pods, site.width)
    order = {switch: number for number, switch in enumerate(switches)}
    more = [ports[each] for ports in by_position.values() if len(ports) > each]
    if len(more) < extra or any(len(ports) < each for ports in by_position.values()):
        return None
    more.sort(key=lambda port: order[port.switch])
    return [port for ports in by_position.values() for port in ports[:each]] + more[:extra]
