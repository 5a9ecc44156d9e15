"""Which jobs cross each switch, meaning that they send traffic up through it to the spine."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import NamedTuple

from piton.api import names
from piton.api.base import Key
from piton.api.gang import GangStatus, Seat
from piton.api.network import Policy
from piton.cluster.objects.node import Node
from piton.cluster.objects.switch_topology import Position, SwitchTopology
from piton.cluster.snapshot.snapshot import Snapshot
from piton.cluster.wording import first_few
from piton.workloads.gang_info import GangInfo


class State(Enum):
    """An uplink's use under NSLB 2.0, as annotations isSharedTor and isHealthy, where 1 is bad."""

    FREE = ("0", "0")
    EXCLUSIVE = ("2", "0")
    SHARED = ("1", "0")
    OVERLOADED = ("1", "1")

    @classmethod
    def of(cls, seat: Seat) -> "State":
        marks = seat.annotations or {}
        value = (marks.get(names.IS_SHARED_TOR), marks.get(names.IS_HEALTHY))
        # A job that crosses without saying so has not asked to be alone.
        return next((s for s in (cls.EXCLUSIVE, cls.OVERLOADED) if s.value == value), cls.SHARED)

    def annotations(self, switch: str) -> dict[str, str]:
        shared, health = self.value
        marks = {names.IS_SHARED_TOR: shared, names.IS_HEALTHY: health}
        return marks | ({names.SHARED_TOR_IP: switch} if shared == "1" else {})


@dataclass
class Uplink:
    """The jobs that cross through one switch."""

    policies: list[Policy | None] = field(default_factory=list)
    states: set[State] = field(default_factory=set)

    @property
    def state(self) -> State:
        worst_first = (State.OVERLOADED, State.EXCLUSIVE, State.SHARED)
        return next((state for state in worst_first if state in self.states), State.FREE)

    @property
    def all_normal(self) -> bool:
        return all(policy is Policy.NORMAL for policy in self.policies)


class Port(NamedTuple):
    switch: str
    slice: int
    node: str


class Network(NamedTuple):
    """The switches as one job sees them."""

    free: Mapping[str, list[Port]]
    """By switch, best node first."""
    uplinks: Mapping[str, Uplink]
    width: int
    """Nodes under one switch."""
    most_shared: int
    relaxed: bool
    """The job would rather share an uplink than wait."""

    def roomiest_first(self, switches: Iterable[str]) -> list[str]:
        return sorted(switches, key=lambda switch: -len(self.free[switch]))

    def ports_of(self, switches: Iterable[str]) -> list[Port]:
        return [port for switch in switches for port in self.free.get(switch, ())]


def topology_of(snapshot: Snapshot) -> SwitchTopology | None:
    return snapshot.cache.switch_topologies.get(names.SWITCH_MAP)


def position_of(snapshot: Snapshot, node_name: str) -> Position | None:
    topology, node = topology_of(snapshot), snapshot.cache.nodes.named(node_name)
    return topology.positions.get(node.address) if topology and node else None


def switches_of(snapshot: Snapshot, status: GangStatus) -> dict[str, Seat]:
    """One seat under each of a gang's switches. A rank that is being replaced keeps its switch."""
    lost = (seat for seat in status.previous if seat.rank in status.replacing)
    seats = (seat for seat in (*lost, *status.claims) if seat.chips and seat.rank != Seat.NO_RANK)
    return {at.switch: seat for seat in seats if (at := position_of(snapshot, seat.node))}


def uplinks(snapshot: Snapshot, besides: Key | None) -> dict[str, Uplink]:
    """A job crosses if it has seats under more than one switch, held ones included."""
    found: dict[str, Uplink] = {}
    for group in snapshot.cache.groups:
        status = snapshot.status_of(group.meta.key) if group.meta.key != besides else None
        if not status or status.is_over:
            continue
        under = switches_of(snapshot, status)
        layout = group.terms.layout if group.terms else status.layout
        for switch, seat in under.items() if len(under) > 1 else ():
            uplink = found.setdefault(switch, Uplink())
            uplink.policies.append(layout.policy if layout else None)
            uplink.states.add(State.of(seat))
    return found


def _reserved_switches(snapshot: Snapshot, besides: Key) -> set[str]:
    """The switches that a job has to itself. Even a job with no policy must not cross them."""
    topology = topology_of(snapshot)
    if not topology or topology.problem or topology.single_layer:
        return set()
    crossed = uplinks(snapshot, besides).items()
    if snapshot.settings.nslb_version == "1.0":
        return {switch for switch, uplink in crossed if Policy.LARGE_MODEL in uplink.policies}
    return {switch for switch, uplink in crossed if uplink.state is State.EXCLUSIVE}


def crossing_obstacle(snapshot: Snapshot, gang: GangInfo, new: Collection[Seat]) -> str:
    """A sentence on the reserved switches that the new seats would cross, or "" if none."""
    if gang.terms.layout and gang.terms.layout.by_switch:
        # Switch affinity has its own rules about uplinks.
        return ""
    if not gang.terms.distributed or not (reserved := _reserved_switches(snapshot, gang.key)):
        return ""
    moving = {seat.rank for seat in new}
    staying = [seat for seat, _ in gang.seated if seat.rank not in moving]
    entered = (_crossed(snapshot, (*staying, *new)) - _crossed(snapshot, staying)) & reserved
    if not entered:
        return ""
    switches = first_few(sorted(entered))
    return f"It would cross through switch {switches}, which another job has to itself."


def scopes_without_crossing(snapshot: Snapshot, gang: GangInfo) -> Iterator[list[Node]]:
    """The nodes under no reserved switch, and then the nodes under each reserved switch."""
    reserved = _reserved_switches(snapshot, gang.key)
    if not reserved:
        return
    scopes: dict[str, list[Node]] = {"": []}
    for node in snapshot.cache.our_nodes():
        at = position_of(snapshot, node.name)
        scopes.setdefault(at.switch if at and at.switch in reserved else "", []).append(node)
    yield from (nodes for _, nodes in sorted(scopes.items()))


def _crossed(snapshot: Snapshot, seats: Iterable[Seat]) -> set[str]:
    positions = (position_of(snapshot, seat.node) for seat in seats if seat.chips)
    switches = {at.switch for at in positions if at}
    return switches if len(switches) > 1 else set()
